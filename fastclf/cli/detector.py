"""The commands of `fastclf detector`."""

import os
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import fastclf
from fastclf.cli import options
from fastclf.cli.console import progress_bar, say
from fastclf.cli.settings import with_settings
from fastclf.errors import ParameterError, quote
from fastclf.estimators.presets import preset
from fastclf.io.paths import STANDARD_STREAM
from fastclf.kernels.threads import limit_threads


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
    scale_step: Annotated[float, _scanning_option("FACTOR", "The ratio of each width to the one before.")] = 1.2
    step: Annotated[
        int, _scanning_option("PIXELS", "The stride of the sliding window, in the window's own pixels.")
    ] = 2
    min_score: Annotated[float, _scanning_option("SCORE", "The lowest log-odds of a box that is reported.")] = 0.0
    overlap: Annotated[
        float, _scanning_option("FRACTION", "Non-maximum suppression: drop a box that overlaps a better one by more.")
    ] = 0.3
    max_boxes: Annotated[int | None, _scanning_option("N", "The most boxes to report for each picture.")] = None

    def degrees(self) -> list[float]:
        try:
            return list(map(float, self.angles.replace(",", " ").split()))
        except ValueError:
            raise ParameterError(f"--angles takes degrees separated by commas, not {quote(self.angles)}.") from None


def _patch_shape(size: str) -> tuple[int, int]:
    """Parse --size, which is WIDTHxHEIGHT or one number for a square, into (height, width)."""
    if not (found := re.fullmatch(r"([1-9]\d{0,2})(?: *[xX×,] *([1-9]\d{0,2}))?", size.strip())):
        raise ParameterError(f"--size takes a width and a height below 1,000, such as 24x32, not {quote(size)}.")
    return int(found[2] or found[1]), int(found[1])


def fit(
    positives: Annotated[
        str, Argument(metavar="POSITIVES", help="A folder or a pattern of image patches that show the object.")
    ],
    negatives: Annotated[
        str, Argument(metavar="NEGATIVES", help="A folder or a pattern of image patches that do not.")
    ],
    output: options.ModelOutput,
    model: options.ModelName = "qda",
    settings: options.Settings = None,
    size: Annotated[str | None, Option(metavar="WIDTHxHEIGHT", help="Resize every patch to this size.")] = None,
    backgrounds: Annotated[
        str | None, Option(metavar="FOLDER", help="Whole pictures without the object, for hard negative mining.")
    ] = None,
    threads: options.Threads = None,
) -> None:
    """Train a detector on image patches, and save it."""
    from fastclf.applications.detector.image_files import picture_files, read_patches

    options.protect_inputs(output, positives, negatives, backgrounds)
    classifier = preset(model, "--model")
    if "scale" in classifier.get_params():  # the features are all on the same scale already
        classifier.set_params(scale=False)
    detector = fastclf.SlidingWindowDetector(classifier)
    detector_settings = [
        setting for setting in settings or () if setting.partition("=")[0].strip() in detector.get_params()
    ]
    with_settings(classifier, model, [setting for setting in settings or () if setting not in detector_settings])
    with_settings(detector, "detector", detector_settings)
    positive_files, negative_files = picture_files(positives), picture_files(negatives)
    if both := {Path(file).resolve() for file in positive_files}.intersection(
        Path(file).resolve() for file in negative_files
    ):
        problem = f"{min(both)} is among both the positives and the negatives."
        raise ParameterError(f"{problem} Give each a folder of its own.")
    with limit_threads(threads), progress_bar() as progress:
        progress(f"learning from {len(positive_files) + len(negative_files):,} patches", None)
        patches = read_patches([*positive_files, *negative_files], None if size is None else _patch_shape(size))
        labels = [True] * len(positive_files) + [False] * len(negative_files)
        detector.fit(patches, labels, picture_files(backgrounds) if backgrounds else ()).save(output)
    height, width = detector.window_
    say(
        f"Fitted {model} on {len(positive_files):,} positive and {len(negative_files):,} negative patches "
        f"of {width} × {height}. Saved to {output}."
    )


def predict(
    model: options.ModelPath,
    images: Annotated[str, Argument(metavar="PICTURES", help="A picture; or a folder or a pattern of them.")],
    output: Annotated[
        str, Option("--output", "-o", metavar="FILE", help="A table of the boxes, such as boxes.csv.")
    ] = STANDARD_STREAM,
    picture: Annotated[
        str | None,
        Option(
            metavar="FILE", help="Draw the boxes here: a file such as found.png or, for several pictures, a folder."
        ),
    ] = None,
    threads: options.Threads = None,
    *,
    scanning: Scanning,
) -> None:
    """Find the object in pictures. A box has the x and y of its centre, its size, its angle and its score."""
    import polars as pl

    from fastclf.applications.detector.boxes import Box, drawn
    from fastclf.applications.detector.image_files import picture_files, read_grey, write_picture
    from fastclf.applications.detector.scan import Scan, detect
    from fastclf.io.output import Format, warn_of_escaped_formulas, writing

    options.protect_inputs(output, model, images)
    fitted = options.read_model_for(model, "images")
    format = Format.of(output)
    files = picture_files(images)
    scan = Scan(**asdict(scanning))._replace(angles=scanning.degrees()).checked()
    drawings = _drawing_paths(picture, images, files) if picture else {}
    for drawing in drawings.values():
        options.protect_inputs(drawing, model, images)
    if picture and Path(picture).resolve() == Path(output).resolve():
        raise ParameterError("--picture and -o name the same file. Give them different names.")
    with limit_threads(threads), writing(output, format) as writer, progress_bar(output != STANDARD_STREAM) as progress:
        for i, file in enumerate(files):
            progress(file, i / len(files))
            boxes = detect(fitted, read_grey(file), scan, file)
            rows = pl.DataFrame(boxes, dict.fromkeys(Box._fields, pl.Float64), orient="row")
            writer.write(format.render(rows.select(pl.repeat(file, len(boxes)).alias("image"), pl.all().round(3))))
            if picture:
                Path(drawings[file]).parent.mkdir(parents=True, exist_ok=True)
                write_picture(drawn(file, boxes), drawings[file])
    warn_of_escaped_formulas(writer.n_escaped, has_verbatim_flag=False)
    if output != STANDARD_STREAM:
        say(f"Wrote {writer.n_rows:,} box(es) in {len(files):,} picture(s) to {output}.")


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
