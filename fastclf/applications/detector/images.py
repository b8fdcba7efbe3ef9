"""Convert pictures to float32 greyscale arrays from 0 to 1, and view them at other scales and angles."""

import math
import operator
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from fastclf.core.arrays import Array, Booleans, Floats, Integers
from fastclf.core.extras import requires_extra
from fastclf.core.limits import MAX_PIXELS
from fastclf.errors import DataError
from fastclf.kernels.resample import Taps, resample

with requires_extra("image", "The detector"):
    from PIL import Image as Image
    from PIL import ImageOps

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
"""The weights of red, green and blue in a grey level."""


_UNIT_SQUARE = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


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


OUTLIER_FRACTION = 0.002
"""The fraction of the pixels at each end, such as a sensor's hot pixels, that plays no part in judging the range."""


def _black_and_range(array: Array) -> tuple[float, float]:
    """Return the value that stands for black, and how far white is above it.

    Bytes run to 255. For other dtypes the range is inferred from the spread of the values, since a camera may store
    12 bits in 16, and may add or subtract a constant.
    """
    if array.dtype.kind == "b" or array.dtype == np.uint8:
        return 0, 1 if array.dtype.kind == "b" else 255
    least, greatest = float(array.min()), float(array.max())
    if not -1e15 < least <= greatest < 1e15:
        raise DataError("The picture holds NaN, infinity or a huge number. Its values should lie between 0 and 1.")
    if least >= 0 and greatest <= 1:
        return 0, 1
    sample = array.reshape(-1)[:: array.size >> 18 | 1].astype(float)
    low, high = np.quantile(sample, [OUTLIER_FRACTION, 1 - OUTLIER_FRACTION], method="nearest").tolist()
    if low == high:  # a small object on a plain ground
        low, high = least, greatest
    spread = high - low
    if array.dtype.kind == "f" and spread < 20:  # fractions, or standardised values
        span = 1.0 if spread <= 1.2 else spread
    else:
        span = next((levels for levels in (255, 1023, 4095, 16383, 65535) if spread < 1.2 * levels), spread)
    return (0 if low >= 0 and high < 1.2 * span else low), span


def scaled_channels(array: Array, has_channels: bool) -> Iterator[Floats]:
    """Yield the grey channel, or red, green and blue, scaled from 0 to 1. Transparent pixels become white."""
    channels = np.moveaxis(array, -1, 0) if has_channels else array[None]
    black, span = _black_and_range(array[..., :3] if has_channels else array)
    opacity = None
    if len(channels) == 4:
        opaque = next(level for level in (1, 255, 65535, np.inf) if channels[3].max() <= level)
        opacity = channels[3].astype(np.float32) / np.float32(255 if array.dtype == np.uint8 else opaque)
    for channel in channels[:3]:
        scaled = np.ascontiguousarray(channel - black if black else channel, np.float32) / np.float32(span)
        if array.dtype != np.uint8:
            scaled.clip(-0.5, 1.5, out=scaled)
        yield scaled if opacity is None else 1 + (scaled - 1) * opacity


def _to_greyscale(array: Array, has_channels: bool) -> Floats:
    if not has_channels or array.shape[-1] == 1:
        return next(scaled_channels(array, has_channels))
    return reduce(operator.add, map(operator.mul, scaled_channels(array, has_channels), LUMA))


def grey(image: Any) -> Floats:
    """Return a picture as a float32 greyscale array from 0 to 1."""
    array = pixels(image)
    return _to_greyscale(array, array.ndim == 3)


def grey_patches(patches: Any, shape: tuple[int, int] | None = None) -> Floats:
    """Return greyscale ``patches[patch, row, column]``, from an array of patches or a list of pictures.

    They must have one size, unless `shape` gives one to resize them to.
    """
    if isinstance(patches, np.ndarray) and patches.ndim in (3, 4) and len(patches):
        pixels(patches[0])  # raises if the dtype or the shape is not that of a picture
        greys = _to_greyscale(patches, patches.ndim == 4)
        return greys if shape in (None, greys.shape[1:]) else np.array([resized(each, *shape or ()) for each in greys])
    if isinstance(patches, str | PathLike) or not isinstance(patches, Iterable) or getattr(patches, "ndim", 1) == 2:
        raise DataError("patches must be a list of pictures, or an array of shape (patches, rows, columns).")
    arrays = list(map(pixels, patches))
    if not arrays:
        raise DataError("There are no patches.")
    if shape is not None:
        return np.array([resized(grey(array), *shape) for array in arrays])
    for i, array in enumerate(arrays):
        if array.shape[:2] != arrays[0].shape[:2]:
            problem = f"it is {size_text(array.shape)}, but the first is {size_text(arrays[0].shape)}. Use one size."
            raise DataError(problem, place=f"patch {i}")
    can_stack = len({(array.dtype, array.ndim) for array in arrays}) == 1
    return grey_patches(np.array(arrays)) if can_stack else np.array(list(map(grey, arrays)))


def size_text(shape: tuple[int, ...]) -> str:
    """Format a (rows, columns) shape as "width × height pixels"."""
    return f"{shape[1]} × {shape[0]} pixels"


def cropped(image: Floats, bounds: Sequence[float], height: int, width: int) -> Floats:
    """Return the part of a picture within (xmin, ymin, xmax, ymax), resized. Beyond its edges, their pixels repeat."""
    left, top, right, bottom = bounds
    columns, rows = (
        np.arange(math.floor(low) - 1, math.ceil(high) + 1) for low, high in ((left, right), (top, bottom))
    )
    part = Image.fromarray(image[np.ix_(rows.clip(0, image.shape[0] - 1), columns.clip(0, image.shape[1] - 1))])
    box = left - columns[0], top - rows[0], right - columns[0], bottom - rows[0]
    return np.asarray(part.resize((width, height), Image.Resampling.BILINEAR, box))


def resized(image: Floats, height: int, width: int) -> Floats:
    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR))


@dataclass(frozen=True)
class View:
    """A picture, shrunk by `scale` and rotated so that an object at `angle` degrees anticlockwise stands upright.

    Only the parts that `region` is asked for are actually computed.
    """

    source: Floats
    """The picture, or a copy at a half, a quarter and so on of its size."""
    rows: Taps
    columns: Taps
    scale: float
    angle: float

    @classmethod
    def each(cls, image: Floats, scales: Iterable[float], angles: Iterable[float]) -> Iterator["View"]:
        """Yield a view of the picture for every combination of scale and angle. The scales must ascend."""
        source = image
        source_scale = 1
        for scale in scales:
            while scale >= 3 * source_scale:  # shrinking takes time in proportion to the source's size
                source = np.asarray(Image.fromarray(source).reduce(2))
                source_scale *= 2
            sides = zip(source.shape, image.shape, strict=True)
            rows, columns = (Taps.of(own, int(whole / scale + 1e-9), scale / source_scale) for own, whole in sides)
            yield from (cls(source, rows, columns, scale, angle) for angle in angles)

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of the shrunk picture, before it is rotated."""
        return len(self.columns.starts), len(self.rows.starts)

    def tiles(self, height: int, width: int, step: int, side: int) -> Iterator[tuple[Integers, Integers]]:
        """Yield the tops and lefts of a grid of windows over the view, in tiles of up to `side` × `side` windows."""
        corners = (_UNIT_SQUARE * self.size) @ rotation_matrix(self.angle)
        (left, top), (right, bottom) = np.ceil(corners.min(axis=0)).astype(int), corners.max(axis=0).astype(int)
        tops, lefts = np.arange(top, bottom - height + 1, step), np.arange(left, right - width + 1, step)
        for i in range(0, len(tops), side):
            yield from ((tops[i : i + side], lefts[j : j + side]) for j in range(0, len(lefts), side))

    def region(self, tops: Integers, lefts: Integers, height: int, width: int) -> Floats:
        """Return the pixels of a tile, from its first window to its last."""
        top, left = int(tops[0]), int(lefts[0])
        size = int(lefts[-1]) - left + width, int(tops[-1]) - top + height
        if not self.angle:
            return resample(
                self.source, self.rows, self.columns, slice(top, top + size[1]), slice(left, left + size[0])
            )
        rotation = rotation_matrix(self.angle)
        corners = (_UNIT_SQUARE * size + [left, top]) @ rotation.T
        low = (np.floor(corners.min(axis=0)).astype(int) - 1).clip(0, np.subtract(self.size, 1))
        high = np.maximum(np.ceil(corners.max(axis=0)).astype(int) + 1, low + 1)
        upright = resample(self.source, self.rows, self.columns, slice(low[1], high[1]), slice(low[0], high[0]))
        mapping = np.column_stack([rotation, rotation @ [left, top] - low]).ravel().tolist()
        sampling = Image.Resampling.BILINEAR if self.angle % 90 else Image.Resampling.NEAREST
        return np.asarray(Image.fromarray(upright).transform(size, Image.Transform.AFFINE, mapping, sampling))

    def centres(self, tops: Integers, lefts: Integers, height: int, width: int) -> tuple[Floats, Booleans]:
        """Return each window's centre as (x, y) in the original picture, and whether it lies wholly within that."""
        rotation = rotation_matrix(self.angle)
        centres = np.column_stack([a * (lefts + width / 2) + b * (tops + height / 2) for a, b in rotation])
        margin = np.abs(rotation) @ [width / 2, height / 2] - 1e-6
        return centres * self.scale, ((centres >= margin) & (centres <= self.size - margin)).all(axis=1)


def rotation_matrix(angle: float) -> Floats:
    """Return the matrix that rotates (x, y) anticlockwise as seen on screen, where y increases downwards."""
    cos, sin = (round(function(math.radians(angle)), 15) for function in (math.cos, math.sin))
    return np.array([[cos, sin], [-sin, cos]])
