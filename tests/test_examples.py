import re
import runpy
from pathlib import Path

import polars as pl
import pytest
from matplotlib import pyplot

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def draw(tmp_path, monkeypatch):
    """Return a function that runs an example in a fresh folder, and returns the axes of the figure that it saved."""
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")

    def run(name):
        figure = runpy.run_path(str(EXAMPLES / f"{name}.py"))["figure"]
        assert pyplot.imread(f"{name}.png").std() > 0.05
        return figure.axes

    yield run
    pyplot.close("all")


def accuracies(axes):
    return [float(ax.get_title().split()[-1]) for ax in axes]


def test_a_larger_k_has_a_shorter_boundary(draw):
    pictures = [ax.images[0].get_array() for ax in draw("knn_regions")]
    lengths = [(p[1:] != p[:-1]).sum() + (p[:, 1:] != p[:, :-1]).sum() for p in pictures]
    assert lengths[0] > lengths[1] > lengths[2]


def test_xor_needs_a_basis(draw):
    plain, polynomial, radial = accuracies(draw("xor_bases"))
    assert plain < 0.8 < 0.97 < min(polynomial, radial)


def test_a_high_degree_overfits(draw):
    training, test = (line.get_ydata() for line in draw("polynomial_degree")[0].lines)
    assert training[-1] < training[2] < training[0]
    assert test[2] < min(test[0], test[-1])


def test_qda_beats_lda_on_unequal_covariances(draw):
    lda, qda = accuracies(draw("lda_qda"))
    assert qda > lda


def test_a_higher_temperature_flattens_the_colours(draw):
    cold, plain, hot = (ax.images[0].get_array().std(axis=(0, 1)).sum() for ax in draw("softmax_temperature"))
    assert cold > plain > hot


def test_the_demo_compares_the_models_and_writes_the_report(python, tmp_path):
    printed = python(EXAMPLES / "penguins.py", cwd=tmp_path)
    assert "baseline" in printed
    assert "Gentoo" in (tmp_path / "demo/report.html").read_text("utf-8")


def test_the_spam_filter_names_the_informative_words(python, public_data):
    assert "text: claim" in python(EXAMPLES / "spam_filter.py", public_data / "sms_spam.tsv")


def test_the_tagger_tags_hit_as_a_verb_and_as_a_noun(python, public_data):
    printed = python(
        EXAMPLES / "parts_of_speech.py", *(public_data / f"en_ewt-ud-{n}.conllu.gz" for n in ("train", "dev"))
    )
    assert printed.index("hit/VERB") < printed.index("hit/NOUN")


def test_the_face_is_found_three_times(python, public_data, tmp_path):
    printed = python(EXAMPLES / "face_detection.py", public_data / "faces", cwd=tmp_path)
    centres = [int(coordinate) for line in printed.splitlines() for coordinate in re.findall(r"\d+", line)[:2]]
    assert centres == pytest.approx([225, 120, 112, 60, 161, 154], abs=12)
    assert pyplot.imread(tmp_path / "face_detection.png").shape == (512, 1280, 3)


def test_embeddings_classify_banking_questions(python, public_data, tmp_path):
    for name, step in (("train", 5), ("test", 10)):
        pl.read_csv(public_data / f"banking77_{name}.csv.gz")[::step].write_csv(tmp_path / f"{name}.csv")
    printed = python(EXAMPLES / "text_embeddings.py", "train.csv", "test.csv", cwd=tmp_path)
    probe, knn = map(float, re.findall(r"accuracy (\S+)", printed))
    assert min(probe, knn) > 0.8


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("switching/*.py")), ids=lambda path: path.stem)
def test_a_script_prints_the_same_with_scikit_learns_imports(python, public_data, tmp_path, script):
    pl.read_csv(public_data / "letter.csv.gz")[:4000].write_csv(tmp_path / "letter.csv")
    data = public_data / "sms_spam.tsv" if script.stem == "text" else "letter.csv"
    (tmp_path / "theirs.py").write_text(script.read_text().replace("from fastclf.", "from sklearn."))
    outputs = [python(path, data, cwd=tmp_path, MPLBACKEND="agg") for path in (script, "theirs.py")]
    ours, theirs = (re.findall(r"[\d.]*\d|[^\s\d]+", output) for output in outputs)
    assert len(ours) > 10
    for found, expected in zip(ours, theirs, strict=True):
        assert found == expected or float(found) == pytest.approx(float(expected), abs=0.0021)
