"""A folder of output files, on a local disk or at a URL."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fastclf.io import remote
from fastclf.io.atomic import replacing
from fastclf.io.paths import FileState, as_path


@dataclass(frozen=True)
class Folder:
    """A local or remote folder. Its methods name files by their relative paths, with forward slashes."""

    path: str

    @classmethod
    def of(cls, given: str) -> Self:
        """Return the folder with an absolute path or a URL, which other machines can use too."""
        path = as_path(given)
        return cls(path.rstrip("/") if remote.is_url(path) else str(Path(path).absolute()))

    def __truediv__(self, name: str) -> str:
        return f"{self.path}/{name}"

    def is_file(self) -> bool:
        """Tell whether the path names an existing file instead of a folder."""
        with suppress(FileNotFoundError):
            return FileState.of(self.path) is not None
        return False

    def names(self) -> list[str]:
        """Return the relative paths of what is in the folder and its subfolders. A folder's ends with a slash."""
        if remote.is_url(self.path):
            return list(remote.files_below(self.path))
        entries = [*Path(self.path).glob("*"), *Path(self.path).glob("*/*")]
        return [entry.relative_to(self.path).as_posix() + ("/" if entry.is_dir() else "") for entry in entries]

    def size(self, name: str) -> int | None:
        state = FileState.of(self / name)
        return state and state.size

    def read(self, name: str) -> bytes:
        if not remote.is_url(self.path):
            return Path(self / name).read_bytes()
        with remote.storage(self / name) as (file_system, path):
            return file_system.cat_file(path)

    def write(self, name: str, content: bytes) -> None:
        with replacing(self / name) as stream:
            stream.write(content)

    def make_subfolder(self, name: str) -> None:
        """Create a subfolder, and this folder if necessary.

        In object storage, which has no folders, nothing is created: not even a missing bucket.
        """
        if not remote.is_url(self.path):
            Path(self / name).mkdir(parents=True, exist_ok=True)
        elif not remote.is_object_store(self.path):
            with remote.storage(self / name) as (file_system, path):
                file_system.makedirs(path, exist_ok=True)

    def remove(self, name: str) -> None:
        if not remote.is_url(self.path):
            Path(self / name).unlink(missing_ok=True)
            return
        with suppress(FileNotFoundError), remote.storage(self / name) as (file_system, path):
            file_system.rm_file(path)
