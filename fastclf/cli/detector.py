"""The commands of `fastclf detector`."""

import os
import re
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import fastclf
from fastclf.cli import options
from fastclf.cli.console import progress_bar, say, show
from fastclf.cli.settings import with_settings
from fastclf.errors import DataError, DataWarning, ParameterError, quote
from fastclf.estimators.presets import preset
from fastclf.io.paths import STANDARD_STREAM
from fastclf.kernels.threads import limit_threads

if TYPE_CHECKING:
    from fastclf.applications.detector.scan import Scan

Pictures = Annotated[str, Argument(metavar="PICTURES", help="A picture; or a folder or a pattern of them.")]
_BOXES_HELP = "A table of the objects in the pictures, with the columns file, xmin, ymin, xmax and ymax."


def _scanning_option(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel="Scanning")


@dataclass(frozen=True)
class Scanning:
    """The options of the sliding-window search. They have the same names as the fields of the detector's `Scan`."""

    angles: Annotated[str, _scanning_option("DEGREES", "The rotations to try, anticlockwise, as in -30,0,30.")] = "0"
    min_size: Annotated[
        float | None,
        _scanning_option("PIXELS", "The smallest width of the object. By default, that of a training patch."),
    ] = None
    max_size: Annotated[float | None, _scanning_option("PIXELS", "The largest width of the object.")] = None
    scale_step: Annotated[
        float | None, _scanning_option("FACTOR", "The ratio of each width to the one before. By default, 1.1.")
    ] = None
    step: Annotated[
        int | None, _scanning_option("PIXELS", "The stride, in the window's own pixels. By default, about a cell.")
    ] = None
    min_score: Annotated[
        float | None, _scanning_option("SCORE", "The lowest log-odds of a box. By default, the model's threshold.")
    ] = None
    overlap: Annotated[
        float, _scanning_option("FRACTION", "Non-maximum suppression: drop a box that overlaps a better one by more.")
    ] = 0.3
    max_boxes: Annotated[int | None, _scanning_option("N", "The most boxes to report for each picture.")] = None

    def scan(self) -> "Scan":
        from fastclf.applications.detector.scan import Scan

        try:
            degrees = list(map(float, self.angles.replace(",", " ").split()))
        except ValueError:
            raise ParameterError(f"--angles takes degrees separated by commas, not {quote(self.angles)}.") from None
        return Scan(**asdict(self))._replace(angles=degrees).checked()


def _patch_shape(size: str) -> tuple[int, int]:
    """Parse --size, which is WIDTHxHEIGHT or one number for a square, into (height, width)."""
    if not (found := re.fullmatch(r"([1-9]\d{0,2})(?: *[xX×,] *([1-9]\d{0,2}))?", size.strip())):
        raise ParameterError(f"--size takes a width and a height below 1,000, such as 24x32, not {quote(size)}.")
    return int(found[2] or found[1]), int(found[1])


def _detector(model: str, settings: Sequence[str] | None) -> Any:
    """Return the detector and its classifier, each with those of the settings that it has."""
    from fastclf.applications.detector.training import default_classifier

    classifier = preset(model, "--model")
    if "scale" in classifier.get_params():  # the features are all on the same scale already
        classifier.set_params(scale=False)
    if model.strip().lower() == "logistic":
        classifier = default_classifier()
    detector = fastclf.SlidingWindowDetector(classifier)
    own = [setting for setting in settings or () if setting.partition("=")[0].strip() in detector.get_params()]
    with_settings(classifier, model, [setting for setting in settings or () if setting not in own])
    return with_settings(detector, "detector", own)


def _labelled_patches(positives: str, negatives: str | None, shape: tuple[int, int] | None) -> tuple[Any, Any]:
    """Read patches from picture files or from NumPy files. Return them, and whether each shows the object."""
    import numpy as np

    from fastclf.applications.detector.image_files import picture_files, read_patch_array, read_patches
    from fastclf.applications.detector.images import grey_patches

    sources = [(path, is_object) for path, is_object in ((positives, True), (negatives, False)) if path]
    files = {path: picture_files(path) for path, _ in sources if not path.lower().endswith((".npy", ".npz"))}
    if all(path in files for path, _ in sources):
        resolved = [{Path(file).resolve() for file in files[path]} for path, _ in sources]
        if negatives and (both := resolved[0] & resolved[1]):
            raise ParameterError(
                f"{min(both)} is among both the positives and the negatives. Give each a folder of its own."
            )
        labels = [is_object for path, is_object in sources for _ in files[path]]
        return read_patches([file for path, _ in sources for file in files[path]], shape), np.array(labels)
    patches: list[Any] = []
    flags: list[Any] = []
    for path, is_object in sources:
        own, given = (read_patches(files[path], shape), None) if path in files else read_patch_array(path)
        if given is not None and (given.shape != own.shape[:1] or not np.isin(given, (-1, 0, 1)).all()):
            raise DataError(
                'the array "labels" must have 1 for each patch of the object, and 0 for any other.', place=path
            )
        shape = shape or own.shape[1:]
        patches.append(grey_patches(own, shape))
        flags.append(np.full(len(own), is_object) if given is None else given > 0)
    return np.concatenate(patches), np.concatenate(flags)


def fit(
    positives: Annotated[
        str,
        Argument(
            metavar="POSITIVES",
            help="Patches that show the object: a folder, a pattern, or a NumPy file. With --boxes, whole pictures.",
        ),
    ],
    output: options.ModelOutput,
    negatives: Annotated[
        str | None, Argument(metavar="[NEGATIVES]", help="Patches that do not. With --backgrounds they are optional.")
    ] = None,
    boxes: Annotated[str | None, Option(metavar="FILE", help=_BOXES_HELP)] = None,
    backgrounds: Annotated[
        str | None, Option(metavar="FOLDER", help="Whole pictures without the object, for hard negative mining.")
    ] = None,
    model: options.ModelName = "logistic",
    settings: options.Settings = None,
    size: Annotated[
        str | None, Option(metavar="WIDTHxHEIGHT", help="The size of the window. Patches are resized to it.")
    ] = None,
    threads: options.Threads = None,
) -> None:
    """Train a detector on patches, or on pictures with a table of boxes, and save it."""
    from fastclf.applications.detector.image_files import picture_files

    options.protect_inputs(output, positives, negatives, backgrounds, boxes)
    if boxes and negatives:
        raise ParameterError("With --boxes, the pictures give the negatives. Add more with --backgrounds.")
    detector = _detector(model, settings)
    shape = None if size is None else _patch_shape(size)
    with limit_threads(threads), progress_bar() as progress:
        progress("reading the pictures", None)
        background_files = picture_files(backgrounds) if backgrounds else []
        if boxes:
            files = picture_files(positives)
            detector.set_params(size=shape or detector.size).fit(
                files, None, background_files, boxes=boxes, progress=progress
            )
            learned_from = f"the boxes of {len(files):,} pictures, with a window"
        else:
            patches, labels = _labelled_patches(positives, negatives, shape)
            if labels.all() and not backgrounds:
                raise ParameterError(
                    "A detector needs examples without the object. Give NEGATIVES, --backgrounds or --boxes."
                )
            detector.fit(patches, labels, background_files, progress=progress)
            learned_from = f"{labels.sum():,} positive and {len(labels) - labels.sum():,} negative patches"
    detector.save(output)
    height, width = detector.window_
    threshold = f"Its threshold is {detector.threshold_:.2f}."
    say(f"Fitted {model} on {learned_from} of {width} × {height}. {threshold} Saved to {output}.")


def predict(
    model: options.ModelPath,
    images: Pictures,
    output: Annotated[
        str, Option("--output", "-o", metavar="FILE", help="A table of the boxes, such as boxes.csv.")
    ] = STANDARD_STREAM,
    picture: Annotated[
        str | None,
        Option(
            metavar="FILE", help="Draw the boxes here: a file such as found.png or, for several pictures, a folder."
        ),
    ] = None,
    rejects: Annotated[
        str | None, Option(metavar="FILE", help="List pictures that cannot be read in this table, and go on.")
    ] = None,
    threads: options.Threads = None,
    *,
    scanning: Scanning,
) -> None:
    """Find the object in pictures. A box has the x and y of its centre, its size, its angle and its score."""
    import polars as pl

    from fastclf.applications.detector.boxes import Box, drawn
    from fastclf.applications.detector.image_files import picture_files, read_grey, write_picture
    from fastclf.applications.detector.scan import detect
    from fastclf.io.output import Format, warn_of_escaped_formulas, writing

    options.protect_inputs(output, model, images)
    fitted = options.read_model_for(model, "images")
    format = Format.of(output)
    options.protect_inputs(rejects, model, images)
    if rejects and Path(rejects).resolve() in (Path(name).resolve() for name in (output, picture) if name):
        raise ParameterError("--rejects names a file that the command already uses. Choose another name.")
    rejects_format = Format.of(rejects or "")
    rejected: list[tuple[str, str]] = []
    files = picture_files(images)
    scan = scanning.scan()
    drawings = _drawing_paths(picture, images, files) if picture else {}
    for drawing in drawings.values():
        options.protect_inputs(drawing, model, images)
    if picture and Path(picture).resolve() == Path(output).resolve():
        raise ParameterError("--picture and -o name the same file. Give them different names.")
    with (
        limit_threads(threads),
        writing(rejects, rejects_format) if rejects else nullcontext() as listed,
        writing(output, format) as writer,
        progress_bar(output != STANDARD_STREAM) as progress,
    ):
        for i, file in enumerate(files):
            progress(file, i / len(files))
            try:
                image = read_grey(file)
            except (DataError, OSError) as error:
                problem = error.problem if isinstance(error, DataError) else f"{error.strerror}."
                if not rejects and isinstance(error, OSError):
                    raise
                if not rejects:
                    raise DataError(f"{problem} To go on without it, pass --rejects FILE.", place=file) from None
                rejected.append((file, problem))
                image = None
            boxes = [] if image is None else detect(fitted, image, scan, file)
            rows = pl.DataFrame(boxes, dict.fromkeys(Box._fields, pl.Float64), orient="row")
            writer.write(format.render(rows.select(pl.repeat(file, len(boxes)).alias("image"), pl.all().round(3))))
            if picture and image is not None:
                Path(drawings[file]).parent.mkdir(parents=True, exist_ok=True)
                write_picture(drawn(file, boxes), drawings[file])
        if listed:
            listed.write(
                rejects_format.render(pl.DataFrame(rejected, {"file": pl.String, "problem": pl.String}, orient="row"))
            )
    if rejected:
        warnings.warn(
            f"Left out {len(rejected):,} picture(s) that cannot be read. {rejects} lists them.",
            DataWarning,
            stacklevel=1,
        )
    warn_of_escaped_formulas(writer.n_escaped, has_verbatim_flag=False)
    if output != STANDARD_STREAM:
        say(f"Wrote {writer.n_rows:,} box(es) in {len(files) - len(rejected):,} picture(s) to {output}.")


def evaluate(
    model: options.ModelPath,
    images: Pictures,
    boxes: Annotated[str, Option(metavar="FILE", help=_BOXES_HELP)],
    iou: Annotated[
        float, Option(metavar="FRACTION", help="The least intersection over union that counts as a match.")
    ] = 0.5,
    plot: Annotated[str | None, Option(metavar="FILE.png", help="Also draw the precision-recall curve.")] = None,
    as_json: options.Json = False,
    threads: options.Threads = None,
    *,
    scanning: Scanning,
) -> None:
    """Measure a detector on pictures with known boxes: average precision, and the precision-recall curve."""
    from fastclf.applications.detector import evaluation
    from fastclf.applications.detector.image_files import picture_files, picture_format
    from fastclf.applications.detector.scenes import scenes_of, with_boxes
    from fastclf.io.atomic import replacing

    options.protect_inputs(plot, model, images, boxes)
    if plot:
        from fastclf.report.detection import detection_figure

        picture_format(plot)
    fitted = options.read_model_for(model, "images")
    with limit_threads(threads), progress_bar() as progress:
        scenes = with_boxes(scenes_of(picture_files(images), "PICTURES"), boxes)
        result = evaluation.evaluate(fitted, scenes, scanning.scan(), iou, progress)
    if plot:
        with replacing(plot) as stream:
            detection_figure(result).save(stream, picture_format(plot))
        say(f"Drew the curve in {plot}.")
    show(result, as_json)


def _drawing_paths(picture: str, images: str, files: list[str]) -> dict[str, str]:
    """Return, for each input picture, the path at which to save it with its boxes drawn.

    If `picture` is a folder, each drawing keeps its input's name and relative path, with .png appended.
    """
    from fastclf.applications.detector.image_files import picture_format, refuse_url

    refuse_url(picture)
    is_folder = Path(picture).is_dir() or picture.endswith(("/", os.sep))
    if files == [images] and not is_folder:
        picture_format(picture)
        return {images: picture}
    if Path(picture).suffix and not is_folder:
        raise ParameterError(f"With a folder or a pattern of pictures, --picture names a folder, not {picture}.")
    root = os.path.commonpath([Path(file).absolute().parent for file in files])
    return {file: f"{Path(picture, Path(file).absolute().relative_to(root))}.png" for file in files}
