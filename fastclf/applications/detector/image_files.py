"""Find, read and write picture files, for the detector's commands."""

import warnings
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from fastclf.applications.detector.images import Image, grey, grey_patches, resized, size_text
from fastclf.core.arrays import Array, Floats
from fastclf.data.source_rows import locating
from fastclf.errors import DataError, DataWarning, ParameterError, listing
from fastclf.io.atomic import replacing
from fastclf.io.paths import as_path, expand, name_of
from fastclf.io.remote import is_url


def refuse_url(path: str) -> None:
    if is_url(as_path(path)):
        raise ParameterError(f"Pictures must be local files, and {name_of(path)} is a URL. Use a local path.")


def picture_files(path: str) -> list[str]:
    """Return the picture files that a path, a folder or a glob pattern names.

    In a folder or a pattern, a file without a picture's extension is skipped, with a warning.
    """
    refuse_url(path)
    if (files := expand(path)) == [path]:
        return files
    suffixes = {suffix for suffix, format in Image.registered_extensions().items() if format in Image.OPEN}
    pictures = [file for file in files if Path(file).suffix.lower() in suffixes]
    if not pictures:
        raise DataError("there is no picture here.", place=path)
    if others := sorted(set(files).difference(pictures)):
        warnings.warn(f"Left out {listing(others, 3)}: not named as a picture.", DataWarning, stacklevel=2)
    return pictures


def read_grey(file: str) -> Floats:
    with locating(file):
        return grey(file)


def read_patches(files: Sequence[str], shape: tuple[int, int] | None) -> Floats:
    """Read the files as greyscale patches, resized to `shape` (rows, columns) or by default to the majority's shape."""
    if shape is not None:
        return np.array([resized(read_grey(file), *shape) for file in files])
    patches = list(map(read_grey, files))
    [(shape, n_with_shape)] = Counter(patch.shape for patch in patches).most_common(1)
    if 2 * n_with_shape <= len(patches):
        raise DataError("The patches differ in size. Pass --size, such as 24x24, to bring them all to one.")
    if mismatched := [file for file, patch in zip(files, patches, strict=True) if patch.shape != shape]:
        examples = listing(mismatched, 3)
        message = f"{len(mismatched):,} patch(es) were resized to the others' {size_text(shape)}: {examples}."
        warnings.warn(message, DataWarning, stacklevel=2)
    return np.array([resized(patch, *shape) for patch in patches])


def read_patch_array(path: str) -> tuple[Floats, Array | None]:
    """Return the patches of a .npy file, or of the array "images" of a .npz file, with any array "labels" there."""
    refuse_url(path)
    with locating(path), Path(path).open("rb") as file:
        try:
            loaded = np.load(file)
            arrays = {"images": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        except (ValueError, EOFError, BadZipFile, zlib.error):
            raise DataError("this is not a NumPy file of numbers, or it is damaged.") from None
        if "images" not in arrays and len(arrays) != 1:
            raise DataError(f'there is no array "images", but only {listing(arrays)}.')
        return grey_patches(arrays.get("images", next(iter(arrays.values())))), arrays.get("labels")


def picture_format(path: str) -> str:
    """Return Pillow's name for the format that the path's extension stands for."""
    if (suffix := Path(path).suffix.lower()) not in (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp", ".gif"):
        raise ParameterError(f"fastclf cannot write the picture {path}. End its name in .png or .jpg.")
    return Image.registered_extensions()[suffix]


def write_picture(picture: Image.Image, path: str) -> None:
    with replacing(path) as stream:
        picture.save(stream, picture_format(path))
