"""Convert pictures to float32 greyscale arrays from 0 to 1, and view them at other scales and angles."""

import math
import operator
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastclf.core.arrays import Array, Floats, Integers
from fastclf.core.extras import requires_extra
from fastclf.core.limits import MAX_PIXELS
from fastclf.errors import DataError

with requires_extra("image", "The detector"):
    from PIL import Image as Image
    from PIL import ImageOps

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
"""The weights of red, green and blue in a grey level."""


def open_picture(path: str | PathLike[str]) -> Image.Image:
    """Open a picture file, and apply its EXIF orientation as a viewer would."""
    with (
        Path(path).open("rb") as file,
        warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
    ):
        try:
            image = Image.open(file)
            if image.width * image.height <= MAX_PIXELS:
                return ImageOps.exif_transpose(image)
        except Image.DecompressionBombError:
            pass
        except (OSError, ValueError, SyntaxError):
            raise DataError("this is not a picture that Pillow reads, or it is damaged.", place=str(path)) from None
    raise DataError(f"the picture has over {MAX_PIXELS:,} pixels, the limit. Shrink or crop it.", place=str(path))


def pixels(image: Any) -> Array:
    """Return ``pixels[row, column]`` or ``pixels[row, column, channel]``, from a path, a Pillow image or an array."""
    if isinstance(image, str | PathLike | Image.Image):
        image = ImageOps.exif_transpose(image) if isinstance(image, Image.Image) else open_picture(image)
        if not image.mode.startswith(("I", "F")) and (image.mode != "L" or image.has_transparency_data):
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    array = np.asarray(image)
    if (
        array.dtype.kind not in "biuf"
        or not array.size
        or array.ndim < 2
        or array.shape[2:] not in [(), (1,), (3,), (4,)]
    ):
        raise DataError(
            "A picture is a path, a Pillow image, or numbers as (rows, columns) or (rows, columns, 3 or 4); "
            f"not {array.dtype} of shape {array.shape}."
        )
    return array


def _white_level(array: Array) -> float:
    """Return the value that stands for white: 255 for bytes, and 1 for booleans.

    For other dtypes it is inferred from the values, since a camera may store 12-bit values in 16 bits.
    """
    if array.dtype.kind == "b" or array.dtype == np.uint8:
        return 1 if array.dtype.kind == "b" else 255
    low, high = float(array.min()), float(array.max())
    if not -1e15 < low <= high < 1e15:
        raise DataError("The picture holds NaN, infinity or a huge number. Its values should lie between 0 and 1.")
    if high <= 2 or high < -10 * low:
        return 1
    return next((white for white in (255, 1023, 4095, 16383) if high < 1.2 * white), 65535)


def scaled_channels(array: Array, has_channels: bool) -> Iterator[Floats]:
    """Yield the grey channel, or red, green and blue, scaled from 0 to 1. Transparent pixels become white."""
    white = np.float32(_white_level(array))
    channels = np.moveaxis(array, -1, 0) if has_channels else array[None]
    for channel in channels[:3]:
        scaled = np.ascontiguousarray(channel, np.float32) / white
        yield scaled if len(channels) < 4 else 1 + (scaled - 1) * (channels[3].astype(np.float32) / white)


def _to_greyscale(array: Array, has_channels: bool) -> Floats:
    if not has_channels or array.shape[-1] == 1:
        return next(scaled_channels(array, has_channels))
    return reduce(operator.add, map(operator.mul, scaled_channels(array, has_channels), LUMA))


def grey(image: Any) -> Floats:
    """Return a picture as a float32 greyscale array from 0 to 1."""
    array = pixels(image)
    return _to_greyscale(array, array.ndim == 3)


def grey_patches(patches: Any) -> Floats:
    """Return greyscale ``patches[patch, row, column]``, from an array of patches or a list of pictures of one size."""
    if isinstance(patches, np.ndarray) and patches.ndim in (3, 4) and len(patches):
        pixels(patches[0])  # raises if the dtype or the shape is not that of a picture
        return _to_greyscale(patches, patches.ndim == 4)
    if isinstance(patches, str | PathLike) or not isinstance(patches, Iterable) or getattr(patches, "ndim", 1) == 2:
        raise DataError("patches must be a list of pictures, or an array of shape (patches, rows, columns).")
    arrays = list(map(pixels, patches))
    if not arrays:
        raise DataError("There are no patches.")
    for i, array in enumerate(arrays):
        if array.shape[:2] != arrays[0].shape[:2]:
            problem = f"it is {size_text(array.shape)}, but the first is {size_text(arrays[0].shape)}. Use one size."
            raise DataError(problem, place=f"patch {i}")
    can_stack = len({(array.dtype, array.ndim) for array in arrays}) == 1
    return grey_patches(np.array(arrays)) if can_stack else np.array(list(map(grey, arrays)))


def size_text(shape: tuple[int, ...]) -> str:
    """Format a (rows, columns) shape as "width × height pixels"."""
    return f"{shape[1]} × {shape[0]} pixels"


def resized(image: Floats, height: int, width: int) -> Floats:
    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR))


class Windows(NamedTuple):
    """Some windows, and the part of a `View` that holds them."""

    greys: Floats
    """The greyscale pixels of that part."""
    tops: Integers
    lefts: Integers
    """With `tops`, each window's top left corner in `greys`."""
    centres: Floats
    """Each window's centre as (x, y), in the original picture."""


@dataclass(frozen=True)
class View:
    """A picture, shrunk by `scale` and rotated so that an object at `angle` degrees anticlockwise stands upright.

    Only the parts that `windows` is asked for are actually rotated.
    """

    shrunk: Image.Image
    scale: float
    angle: float

    @classmethod
    def each(cls, image: Floats, scales: Iterable[float], angles: Iterable[float]) -> Iterator["View"]:
        """Yield a view of the picture for every combination of scale and angle."""
        whole = Image.fromarray(image)
        for scale in scales:
            size = [int(side / scale + 1e-9) for side in whole.size]
            box = 0, 0, min(size[0] * scale, whole.width), min(size[1] * scale, whole.height)
            shrunk = whole.resize((size[0], size[1]), Image.Resampling.BILINEAR, box)
            yield from (cls(shrunk, scale, angle) for angle in angles)

    def tiles(self, height: int, width: int, step: int, side: int) -> Iterator[tuple[Integers, Integers]]:
        """Yield the tops and lefts of a grid of windows over the view, in tiles of up to `side` × `side` windows."""
        corners = (np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * self.shrunk.size) @ rotation_matrix(self.angle)
        (left, top), (right, bottom) = np.ceil(corners.min(axis=0)).astype(int), corners.max(axis=0).astype(int)
        tops, lefts = np.arange(top, bottom - height + 1, step), np.arange(left, right - width + 1, step)
        for i in range(0, len(tops), side):
            yield from ((tops[i : i + side], lefts[j : j + side]) for j in range(0, len(lefts), side))

    def windows(self, tops: Integers, lefts: Integers, height: int, width: int) -> Windows | None:
        """Return those windows of a tile that lie wholly within the picture, or None if none do."""
        rotation = rotation_matrix(self.angle)
        top, left = int(tops[0]), int(lefts[0])
        all_tops, all_lefts = (grid.ravel() for grid in np.meshgrid(tops, lefts, indexing="ij"))
        x, y = (a * (all_lefts + width / 2) + b * (all_tops + height / 2) for a, b in rotation)
        margin = np.abs(rotation) @ [width / 2, height / 2] - 1e-6
        inside = (
            (x >= margin[0])
            & (x <= self.shrunk.width - margin[0])
            & (y >= margin[1])
            & (y <= self.shrunk.height - margin[1])
        )
        if not inside.any():
            return None
        size = int(lefts[-1]) - left + width, int(tops[-1]) - top + height
        mapping = np.column_stack([rotation, rotation @ [left, top]]).ravel().tolist()
        sampling = Image.Resampling.BILINEAR if self.angle % 90 else Image.Resampling.NEAREST
        greys = np.asarray(self.shrunk.transform(size, Image.Transform.AFFINE, mapping, sampling))
        return Windows(
            greys, all_tops[inside] - top, all_lefts[inside] - left, np.column_stack([x, y])[inside] * self.scale
        )


def rotation_matrix(angle: float) -> Floats:
    """Return the matrix that rotates (x, y) anticlockwise as seen on screen, where y increases downwards."""
    cos, sin = (round(function(math.radians(angle)), 15) for function in (math.cos, math.sin))
    return np.array([[cos, sin], [-sin, cos]])
