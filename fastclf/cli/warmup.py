"""The command that prepares an installation."""

import fastclf
from fastclf.cli.console import progress_bar, say


def warmup() -> None:
    """Compile every kernel for this CPU now, so that no first use has to wait."""
    from fastclf.kernels.cache import cache_folder

    folder = cache_folder()
    with progress_bar() as progress:
        fastclf.warmup(progress)
    say(f"The kernels are compiled, and kept under {folder}.")
