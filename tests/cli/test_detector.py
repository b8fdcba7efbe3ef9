"""Tests of the `fastclf detector` commands."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

import fastclf
from tests.samples import ARROW, arrow_patches

FIT = "detector", "fit", "yes", "no", "-o", "d.fclf"


def save(greys, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.rint(greys * 255).astype(np.uint8)).save(path)


@pytest.fixture(autouse=True)
def pictures(cli):
    for i, (patch, label) in enumerate(zip(*arrow_patches(n_each=80), strict=True)):
        save(patch, f"{'yes' if label else 'no'}/{i}.{'PNG' if i % 2 else 'pgm'}")
    save(np.pad(ARROW, [(30, 10), (50, 24)]), "scenes/=one.png")
    save(np.zeros((40, 40)), "scenes/more/none.jpg")


def test_predict_writes_the_boxes_and_draws_them(cli):
    assert "80 positive and 160 negative patches of 16 × 20" in cli(*FIT, "--set", "cell_size=4").err
    found = cli("detector", "predict", "d.fclf", "scenes/=one.png", "--max-boxes", 1, "--picture", "found.png").out
    [row] = pl.read_csv(found.encode()).rows()
    [box] = fastclf.load("d.fclf").detect("scenes/=one.png", max_boxes=1)
    assert row[:6] == ("scenes/=one.png", 58, 40, 16, 20, 0)
    assert row[1:] == pytest.approx(box, abs=1e-3)
    assert Image.open("found.png").getpixel((58, 30)) == (0, 255, 64)
    assert "Detector" in cli("describe", "d.fclf").out


def test_a_folder_of_pictures_gives_one_table_and_a_folder_of_drawings(cli, monkeypatch):
    cli(*FIT, "--model", "logistic", "--set", "C=10", "--set", "mirror=false", "--backgrounds", "scenes/more")
    cli("detector", "predict", "d.fclf", "scenes", "--angles=-10,0,10", "-o", "boxes.parquet", "--picture", "drawn")
    assert set(pl.read_parquet("boxes.parquet")["image"]) == {"scenes/=one.png"}
    assert sorted(map(str, Path("drawn").rglob("*.png"))) == ["drawn/=one.png.png", "drawn/more/none.jpg.png"]
    monkeypatch.chdir("scenes")
    assert "\n'=one.png," in cli("detector", "predict", "../d.fclf", "=one.png").out
    assert cli("detector", "predict", "../d.fclf", "more").out == "image,x,y,width,height,angle,score\n"


def test_odd_files_among_the_patches_are_reported(cli):
    Path("yes/Thumbs.db").write_text("not a picture")
    save(np.kron(ARROW, np.ones((2, 2))), "yes/large.png")
    stderr = cli(*FIT).err
    assert 'Left out "yes/Thumbs.db"' in stderr
    assert "1 patch(es) were resized" in stderr
    assert "of 24 × 30" in cli(*FIT, "--size", "24x30").err
    Path("no/cut.png").write_bytes(Path("yes/1.PNG").read_bytes()[:100])
    assert "no/cut.png: this is not a picture" in cli(*FIT, code=3).err


def test_invalid_uses_give_clear_errors(cli):
    assert "both the positives and the negatives" in cli("detector", "fit", "yes", "yes", "-o", "d", code=2).err
    assert "--size takes" in cli(*FIT, "--size", "big", code=2).err
    cli(*FIT)
    predict = "detector", "predict", "d.fclf", "scenes/=one.png"
    assert "is an input" in cli(*predict, "--picture", "scenes/=one.png", code=2).err
    assert "End its name in .png" in cli(*predict, "--picture", "found.txt", code=2).err
    assert "--angles takes degrees" in cli(*predict, "--angles", "left", code=2).err
    assert "Use fastclf detector predict" in cli("tagger", "predict", "d.fclf", "-", code=2).err
    Image.new("1", (13_000, 12_000)).save("vast.png")
    assert "the limit" in cli(*predict[:3], "vast.png", code=3).err
