"""Import optional dependencies, which pip installs as extras."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fastclf.errors import MissingExtraError


@contextmanager
def requires_extra(extra: str, feature: str) -> Iterator[None]:
    """Wrap the imports of an extra, so that a missing package raises an error with the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'{feature} needs {error.name}, which comes with the "{extra}" extra. '
            f'In the fastclf folder, run: pip install ".[{extra}]"'
        ) from error


def if_imported(module: str, name: str) -> Any:
    """Return a module's attribute without importing it, which would slow every start.

    The result is None if the module has not been imported, or if another thread is still importing it and has not
    yet defined the attribute.
    """
    return getattr(sys.modules.get(module), name, None)
