"""The public data sets, which are not in the repository."""

import os
from pathlib import Path


def public_file(name: str) -> Path:
    """Return the path of a data file in the folder FASTCLF_DATA.

    A missing file raises `FileNotFoundError`. The workload is then left out, and the report says so.
    """
    if not (path := Path(os.environ.get("FASTCLF_DATA", "."), name)).is_file():
        raise FileNotFoundError(f"{name} is not in FASTCLF_DATA")
    return path
