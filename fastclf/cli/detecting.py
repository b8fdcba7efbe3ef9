"""The commands of `fastclf detector`."""

import os
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import fastclf
from fastclf.cli import options
from fastclf.cli.console import progress_bar, say
from fastclf.cli.settings import with_settings
from fastclf.errors import ParameterError, quote
from fastclf.estimators.presets import preset
from fastclf.io.paths import STANDARD_STREAM
from fastclf.kernels.threads import limit_threads

_SCANNING = "The scan"


@dataclass(frozen=True)
class Scanning:
    """The fields of `Scan`."""

    angles: Annotated[
        str, Option(help="How the object may lean, anticlockwise: such as -30,0,30.", rich_help_panel=_SCANNING)
    ] = "0"
    min_size: Annotated[
        float | None, Option(help="The least width, in pixels. By default, a patch's.", rich_help_panel=_SCANNING)
    ] = None
    max_size: Annotated[float | None, Option(help="The greatest width.", rich_help_panel=_SCANNING)] = None
    scale_step: Annotated[float, Option(help="From one width to the next.", rich_help_panel=_SCANNING)] = 1.2
    step: Annotated[
        int, Option(help="Pixels of the window, from one place to the next.", rich_help_panel=_SCANNING)
    ] = 2
    min_score: Annotated[float, Option(help="The least log-odds of a box.", rich_help_panel=_SCANNING)] = 0.0
    overlap: Annotated[
        float, Option(help="The share of a box that a better one may cover.", rich_help_panel=_SCANNING)
    ] = 0.3
    max_boxes: Annotated[int | None, Option(help="For each picture.", rich_help_panel=_SCANNING)] = None

    def degrees(self) -> list[float]:
        try:
            return list(map(float, self.angles.replace(",", " ").split()))
        except ValueError:
            raise ParameterError(f"--angles takes degrees between commas, not {quote(self.angles)}.") from None


def _shape(size: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"([1-9]\d{0,2})(?: *[xX×,] *([1-9]\d{0,2}))?", size.strip())):
        raise ParameterError(f"--size takes a width and a height below 1,000, such as 24x32, not {quote(size)}.")
    return int(found[2] or found[1]), int(found[1])


def fit(
    positives: Annotated[str, Argument(help="A folder, or a pattern, of patches that show the object.")],
    negatives: Annotated[str, Argument(help="The same, of patches that do not.")],
    output: options.ModelOutput,
    model: options.Family = "qda",
    settings: options.Settings = None,
    size: Annotated[str | None, Option(metavar="WIDTHxHEIGHT", help="Bring every patch to this size.")] = None,
    backgrounds: Annotated[
        str | None, Option(metavar="FOLDER", help="Whole pictures without the object, to learn from its mistakes.")
    ] = None,
    threads: options.Threads = None,
) -> None:
    """Learn what an object looks like from patches, and save the detector."""
    from fastclf.io.pictures import picture_files, read_patches

    options.protect_inputs(output, positives, negatives, backgrounds)
    classifier = preset(model, "--model")
    if "scale" in classifier.get_params():  # the features have one unit already
        classifier.set_params(scale=False)
    detector = fastclf.SlidingWindowDetector(classifier)
    own = [each for each in settings or () if each.partition("=")[0].strip() in detector.get_params()]
    with_settings(classifier, model, [each for each in settings or () if each not in own])
    with_settings(detector, "detector", own)
    shown, others = picture_files(positives), picture_files(negatives)
    for file in {Path(file).resolve() for file in shown}.intersection(Path(file).resolve() for file in others):
        raise ParameterError(f"{file} is among both the positives and the negatives. Give each a folder of its own.")
    with limit_threads(threads), progress_bar() as progress:
        progress(f"learning from {len(shown) + len(others):,} patches", None)
        patches = read_patches([*shown, *others], None if size is None else _shape(size))
        labels = [True] * len(shown) + [False] * len(others)
        detector.fit(patches, labels, picture_files(backgrounds) if backgrounds else ()).save(output)
    height, width = detector.window_
    say(
        f"Fitted {model} on {len(shown):,} positive and {len(others):,} negative patches "
        f"of {width} × {height}. Saved to {output}."
    )


def predict(
    model: options.ModelPath,
    images: Annotated[str, Argument(help="A picture; or a folder or a pattern of them.")],
    output: Annotated[str, Option("--output", "-o", help="A table of the boxes, such as boxes.csv.")] = STANDARD_STREAM,
    picture: Annotated[
        str | None, Option(help="Draw the boxes here: a file such as found.png or, for several pictures, a folder.")
    ] = None,
    threads: options.Threads = None,
    *,
    scanning: Scanning,
) -> None:
    """Find the object in pictures. A box has the x and y of its centre, its size, its angle and its score."""
    import polars as pl

    from fastclf.io.output import Format, warn_of_guarded, writing
    from fastclf.io.pictures import picture_files, read_grey, write_picture
    from fastclf.models.detector.boxes import Box, drawn
    from fastclf.models.detector.scan import Scan, detect

    options.protect_inputs(output, model, images)
    fitted, format, files = options.read_model_for(model, "images"), Format.of(output), picture_files(images)
    scan = Scan(**asdict(scanning))._replace(angles=scanning.degrees()).checked()
    drawings = _drawings(picture, images, files) if picture else {}
    for drawing in drawings.values():
        options.protect_inputs(drawing, model, images)
    if picture and Path(picture).resolve() == Path(output).resolve():
        raise ParameterError("--picture and -o need a name each.")
    with limit_threads(threads), writing(output, format) as writer, progress_bar(output != STANDARD_STREAM) as progress:
        for i, file in enumerate(files):
            progress(file, i / len(files))
            boxes = detect(fitted, read_grey(file), scan, file)
            rows = pl.DataFrame(boxes, dict.fromkeys(Box._fields, pl.Float64), orient="row")
            writer.write(format.render(rows.select(pl.repeat(file, len(boxes)).alias("image"), pl.all().round(3))))
            if picture:
                Path(drawings[file]).parent.mkdir(parents=True, exist_ok=True)
                write_picture(drawn(file, boxes), drawings[file])
    warn_of_guarded(writer.n_guarded)
    if output != STANDARD_STREAM:
        say(f"Wrote {writer.n_rows:,} box(es) in {len(files):,} picture(s) to {output}.")


def _drawings(picture: str, images: str, files: list[str]) -> dict[str, str]:
    """Where each picture's drawing goes. In a folder, it keeps its own name and place."""
    from fastclf.io.pictures import picture_format, refuse_url

    refuse_url(picture)
    is_folder = Path(picture).is_dir() or picture.endswith(("/", os.sep))
    if files == [images] and not is_folder:
        picture_format(picture)
        return {images: picture}
    if Path(picture).suffix and not is_folder:
        raise ParameterError(f"With a folder or a pattern of pictures, --picture names a folder, not {picture}.")
    root = os.path.commonpath([Path(file).absolute().parent for file in files])
    return {file: f"{Path(picture, Path(file).absolute().relative_to(root))}.png" for file in files}
