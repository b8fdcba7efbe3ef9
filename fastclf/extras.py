"""Packages that only some features need."""

from collections.abc import Iterator
from contextlib import contextmanager

from fastclf.errors import MissingExtraError


@contextmanager
def needing(extra: str, feature: str) -> Iterator[None]:
    """Around the imports of an extra, so that a missing one gives its install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'{feature} needs {error.name}, which comes with the "{extra}" extra. '
            f'In the fastclf folder, run: pip install ".[{extra}]"'
        ) from error
