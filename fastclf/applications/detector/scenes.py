"""Whole pictures with the true boxes of their objects, and the table that lists those boxes."""

import os
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from fastclf.applications.detector.image_files import picture_files
from fastclf.applications.detector.images import Image, grey, size_text
from fastclf.core.arrays import Floats
from fastclf.data.column import Column
from fastclf.data.conversion import convert
from fastclf.data.frames import Frame
from fastclf.data.scan import is_file_source
from fastclf.data.source_rows import locating
from fastclf.data.spelling import find_column
from fastclf.data.text import as_documents
from fastclf.data.values import ColumnType
from fastclf.errors import DataError, DataWarning, ParameterError, quote

BOUNDS = "xmin", "ymin", "xmax", "ymax"


class Scene(NamedTuple):
    """A picture, which is read only when it is needed."""

    name: str
    picture: Any
    boxes: Floats = np.empty((0, len(BOUNDS)))
    """The `BOUNDS` of each object in it."""

    def greys(self) -> Floats:
        with locating(self.name):
            image = grey(self.picture)
        is_outside = ((self.boxes[:, :2] >= image.shape[::-1]) | (self.boxes[:, 2:] <= 0)).any(axis=1)
        is_outside |= (self.boxes[:, 2:] - self.boxes[:, :2] > 2 * max(image.shape)).any(axis=1)
        if is_outside.any():
            problem = (
                f"the box {self.boxes[is_outside][0].tolist()} lies outside the picture's {size_text(image.shape)}."
            )
            raise DataError(f"{problem} Give {', '.join(BOUNDS)} in pixels.", place=self.name)
        return image


def scenes_of(pictures: Any, argument: str) -> list[Scene]:
    """Return the pictures of a list, a dict by name, a folder or a glob pattern, with no boxes."""
    if isinstance(pictures, str | os.PathLike) and (Path(pictures).is_dir() or "*" in str(pictures)):
        pictures = picture_files(os.fspath(pictures))
    shape = getattr(pictures, "shape", ())
    is_one_picture = isinstance(pictures, str | Image.Image) or len(shape) == 2 or shape[2:] in [(3,), (4,)]
    if is_one_picture or not isinstance(pictures, Iterable):
        raise ParameterError(f"{argument} must be a list of pictures, or a folder of them, and not one.")
    if isinstance(pictures, Mapping):
        return [Scene(str(name), picture) for name, picture in pictures.items()]
    return [Scene(str(each if isinstance(each, str | os.PathLike) else i), each) for i, each in enumerate(pictures)]


def _read_table(boxes: Any) -> Frame:
    if not is_file_source(boxes):
        return Frame.of(boxes)
    from fastclf.batch.column_roles import ColumnRequest
    from fastclf.batch.training import read_frame

    return read_frame(boxes, ColumnRequest(text=["file"], requires_memory="A table of boxes"))


def _path_parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(name.strip().replace("\\", "/")).parts


def _scene_indices(scenes: Sequence[Scene], files: Sequence[str]) -> list[int]:
    """Match each name to the picture whose path ends in the most of it. A name with no extension matches a stem."""
    by_ending = defaultdict[tuple[str, ...], list[int]](list)
    for i, scene in enumerate(scenes):
        parts = _path_parts(scene.name)
        for ending in {*(parts[start:] for start in range(len(parts))), (PurePosixPath(*parts).stem,)}:
            by_ending[ending].append(i)
    indices = []
    longest_names: dict[int, tuple[str, ...]] = {}
    for row, file in enumerate(files):
        parts = _path_parts(file)
        matches = next(filter(None, (by_ending.get(parts[start:]) for start in range(len(parts)))), [])
        if len(matches) != 1:
            problem = (
                f"matches {len(matches):,} pictures. Give its folder too"
                if matches
                else "is not among the pictures. Correct it, or drop the row"
            )
            raise DataError(f"{quote(file)} {problem}.", "file", row)
        shorter, longer = sorted([longest_names.get(matches[0], parts), parts], key=len)
        if len(shorter) > 1 and longer[-len(shorter) :] != shorter:
            problem = f"{quote('/'.join(shorter))} and {quote('/'.join(longer))} both match {scenes[matches[0]].name}."
            raise DataError(f"{problem} Drop the rows of the other folder.", "file", row)
        longest_names[matches[0]] = longer
        indices.append(matches[0])
    _warn_of_another_folder(scenes, longest_names)
    return indices


def _warn_of_another_folder(scenes: Sequence[Scene], names: Mapping[int, tuple[str, ...]]) -> None:
    """Warn once if the table's path for a scene, given by the scene's index, puts it in another folder."""
    for i, parts in names.items():
        folder, own_folder = parts[-2:-1], _path_parts(scenes[i].name)[-2:-1]
        if folder and own_folder and folder != own_folder:
            message = (
                f"The boxes of {quote('/'.join(parts))} are used for {scenes[i].name}, which is in another folder."
            )
            warnings.warn(f"{message} Check that the table is for these pictures.", DataWarning, stacklevel=3)
            return


def with_boxes(scenes: Sequence[Scene], boxes: Any) -> list[Scene]:
    """Give each scene its rows of a table of boxes. A row with no coordinates stands for a picture with no object."""
    table = _read_table(boxes)
    with table.locating():
        columns = {
            name: table.values(table.all_names.index(find_column(name, table.all_names, "for the boxes")))
            for name in ("file", *BOUNDS)
        }
        indices = np.array(_scene_indices(scenes, as_documents(columns["file"], "file")), np.intp)
        bounds = np.column_stack(
            [convert(columns[name], Column(name, ColumnType.NUMBER))[0] for name in BOUNDS]
        ).astype(float)
        has_box = ~np.isnan(bounds).all(axis=1)
        if len(missing_cells := np.argwhere(has_box[:, None] & np.isnan(bounds))):
            row, corner = missing_cells[0].tolist()
            raise DataError("the value is missing. Give all four corners, or none.", BOUNDS[corner], row)
        sizes = bounds[:, 2:] - bounds[:, :2]
        is_wrong = has_box & ~((sizes >= 1) & np.isfinite(sizes)).all(axis=1)
        if is_wrong.any():
            problem = "xmax and ymax must each be at least one pixel more than xmin and ymin. Give corners in pixels."
            raise DataError(problem, row=int(is_wrong.argmax()))
        if not has_box.any():
            raise DataError("the table has no box.")
    rows_by_scene = defaultdict[int, list[int]](list)
    for row in np.flatnonzero(has_box).tolist():
        rows_by_scene[indices[row]].append(row)
    return [scene._replace(boxes=bounds[rows_by_scene[i]]) for i, scene in enumerate(scenes)]
