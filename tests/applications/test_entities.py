"""Named entities: column files, entity scores, tag schemes and extra token columns."""

import gzip
import json
import pickle
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval import metrics as seqeval
from seqeval.metrics.sequence_labeling import get_entities

import fastclf
from fastclf import SequenceTagger, read_conll
from fastclf.applications.tagger.sentences import Sentences
from fastclf.errors import DataError, DataWarning, ParameterError
from fastclf.metrics.entities import EntityScores, EntityTags
from tests.samples import seeds

WORDS = [["Juan", "Pérez", "vive", "en", "Lima"], ["#1", "is", "Ana"], ["1996", "#"]]
TAGS = [["B-PER", "I-PER", "O", "O", "B-LOC"], ["O", "O", "B-PER"], ["O", "O"]]


def column_text(separator="\t", blank="", start="", middle=(), end="\n"):
    sentences = (
        "".join(separator.join([word, *middle, tag]) + end for word, tag in zip(*sentence, strict=True))
        for sentence in zip(WORDS, TAGS, strict=True)
    )
    return start + f"{blank}{end}".join(sentences)


@pytest.mark.parametrize(
    "text",
    [
        column_text(),
        column_text(" "),
        column_text("   ", blank="  "),
        column_text(blank="\t", end="\r\n") + "\n\n",
        column_text(" ", start="-DOCSTART- -X- -X- O\n\n", middle=("NN", "I-NP")),
        column_text(start="\ufeff-DOCSTART-\tO\n"),
        column_text(start="# sent_id = 1\n# a comment\n", end="\t\n"),
        column_text(middle=tuple("abcdefgh")),
        column_text().replace("#1\t", "#1 "),
        column_text().replace("#1\t", "#1\t\t"),
        column_text(" ", start="# newdoc\n").replace("\n\n", "\n\n\ufeff-DOCSTART- O\n\n"),
    ],
)
def test_column_files_are_read_as_they_are_published(text, cli):
    Path("rows.txt.gz").write_bytes(gzip.compress(text.encode()))
    assert read_conll("rows.txt.gz") == (WORDS, TAGS)
    cli("tagger", "fit", "rows.txt.gz", "-o", "model")
    assert json.loads(cli("tagger", "evaluate", "model", "rows.txt.gz", "--json").out)["entity_f1"] == 1
    cli("tagger", "predict", "model", "rows.txt.gz", "-o", "tagged.txt")
    assert read_conll("tagged.txt") == read_conll("tagged.txt", -2) == (WORDS, TAGS)
    assert "true tags with --column" in cli("tagger", "evaluate", "model", "tagged.txt", code=3).err


def numbered(first, middle=()):
    return "\n".join(
        "".join(
            "\t".join([str(i), word, *middle, tag]) + "\n"
            for i, (word, tag) in enumerate(zip(*each, strict=True), first)
        )
        for each in zip(WORDS, TAGS, strict=True)
    )


@pytest.mark.parametrize("middle", [(), tuple("abcdef")])
def test_token_numbers_may_come_and_go(middle, cli):
    texts = {"plain.conll": column_text(middle=middle), "0.conll": numbered(0, middle), "1.conll": numbered(1, middle)}
    for name, text in texts.items():
        Path(name).write_text(text, "utf-8")
    for train in texts:
        cli("tagger", "fit", train, "-o", "model")
        for test in texts:
            cli("tagger", "evaluate", "model", test, "--require=accuracy>=1")
            cli("tagger", "predict", "model", test, "-o", "tagged.conll")
            assert read_conll("tagged.conll") == (WORDS, TAGS)


def test_a_hashtag_with_no_tag_is_not_dropped_in_silence(tmp_path):
    (tmp_path / "rows").write_text("a\tO\n\n#nyc\nb\tO\n")
    with pytest.warns(DataWarning, match='line 3: "#nyc" is taken for a comment'):
        read_conll(tmp_path / "rows")


@pytest.mark.parametrize(("tags", "stray"), [(["B-X", "I-X", "0"], '"0"'), (["B_X", "O", "O"], '"B_X"')])
def test_a_tag_that_hides_the_entities_is_named(tags, stray):
    with pytest.warns(DataWarning, match=f"{stray} are neither O"):
        SequenceTagger().fit([list("abc")], [tags])


def test_a_first_column_of_numbers_is_not_the_words(tmp_path):
    path = tmp_path / "rows.iob2"
    path.write_text("# text = New York is\n1\tNew York\tB-LOC\t-\n2\tis\tO\t-\n")
    assert read_conll(path, 3) == ([["New York", "is"]], [["B-LOC", "O"]])
    assert read_conll(path, 3, token_column=1)[0] == [["1", "2"]]


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("a O\nb O\nc\n", (), "line 3: the line has 1 column"),
        ("a O\nb O\nNew York B-LOC\n", (), "line 3.*needs tabs"),
        ("a\nb\n", (), "line 1: the token has no tag"),
        ("a\tO\nNew York\t\nb\tO\n", (), "line 2: the token has no tag"),
        ("a\tX\tO\nNew York\tX\nb\tX\tO\n", (), "line 2: the line has 2 column"),
        ("a O\n", (3,), "only 2"),
        ("a O\n", ("upos",), "a number from 1"),
        ("a O\n", (1,), "only one of"),
    ],
)
def test_a_faulty_column_file_is_refused_with_its_line(text, arguments, message, tmp_path):
    (tmp_path / "rows").write_text(text)
    with pytest.raises((DataError, ParameterError), match=message):
        read_conll(tmp_path / "rows", *arguments)


@pytest.mark.filterwarnings("ignore::seqeval.metrics.v1.UndefinedMetricWarning")
@given(seeds, st.sampled_from(["BI", "BIES", "I"]))
def test_entity_scores_equal_seqevals(seed, prefixes):
    rng = np.random.default_rng(seed)
    tags = np.array(["O", *(f"{prefix}-{name}" for prefix, name in product(prefixes, ["PER", "creative-work"]))])
    starts = np.r_[0, rng.integers(0, 9, 30).cumsum()]
    truth = rng.integers(len(tags), size=starts[-1])
    predicted = np.where(rng.random(len(truth)) < 0.8, truth, rng.integers(len(tags), size=len(truth)))
    scores = EntityScores()
    scores.add(EntityTags.of(tags.tolist()), truth, predicted, starts)
    lists = [Sentences([], starts).split(tags[each].tolist()) for each in (truth, predicted)]
    report = seqeval.classification_report(*lists, output_dict=True)
    for row in [*scores.by_type(), {"type": "micro avg", "support": scores.true.total(), **scores.scores()}]:
        assert [row[name] for name in ("precision", "recall", "f1", "support")] == pytest.approx(
            [*report[row["type"]].values()]
        )


def random_entities(rng, scheme, n_sentences=40):
    """Return random words and valid tags that have nothing to do with them."""
    tags = []
    for _ in range(n_sentences):
        sentence = []
        for name, length in zip(rng.choice(["", "A", "B"], 3), rng.integers(1, 4, 3), strict=True):
            prefixes = ["B", *"I" * (length - 1)]
            if scheme == "IOB1" and not (sentence and sentence[-1].endswith(name)):
                prefixes[0] = "I"
            elif scheme in ("BIOES", "BILOU"):
                prefixes[-1] = {"BIOES": "SE", "BILOU": "UL"}[scheme][int(length > 1)]
            sentence += [f"{prefix}-{name}" if name else "O" for prefix in prefixes]
        tags.append(sentence)
    return [rng.integers(60, size=len(sentence)).astype(str).tolist() for sentence in tags], tags


def is_allowed(scheme, before, after):
    continues = before[0] in "BI" and before[1:] == after[1:]
    if scheme in ("IOB2", "IOB1"):
        return continues or after[0] != "IB"[scheme == "IOB1"]
    return continues if after[0] in "IEL" else before[0] not in "BI"


@given(seeds, st.sampled_from(["IOB2", "IOB1", "BIOES", "BILOU"]))
def test_decoding_never_breaks_the_scheme(seed, scheme):
    rng = np.random.default_rng(seed)
    tagger = SequenceTagger(C=1e4, tol=0.05).fit(*random_entities(rng, scheme))
    assert tagger.summary().facts["tag scheme"] == scheme.replace("BILOU", "BIOES")
    new = [rng.integers(60, size=n).astype(str).tolist() for n in rng.integers(0, 6, 200)]
    for tags, spans, marginals in zip(
        tagger.predict(new), tagger.predict_spans(new), tagger.predict_marginals(new), strict=True
    ):
        assert all(is_allowed(scheme, *pair) for pair in zip(["O", *tags], [*tags, "O"], strict=True))
        bioes = [tag.replace("L-", "E-").replace("U-", "S-") for tag in tags]
        assert spans == [(start, end + 1, name) for name, start, end in get_entities(bioes)]
        assert all(p < 1e-9 for first in marginals[:1] for tag, p in first.items() if not is_allowed(scheme, "O", tag))


def test_other_tags_have_no_entities():
    tagger = SequenceTagger().fit([["a", "b"]], [["B", "E"]])
    assert "entity_f1" not in tagger.evaluate([["a"]], [["B"]]).as_dict()
    with pytest.raises(ParameterError, match="B-PER"):
        tagger.predict_spans([["a"]])


def flagged(seed, n_sentences=60):
    """Return tokens whose tag only the second column reveals."""
    rng = np.random.default_rng(seed)
    tokens = [[(f"w{rng.integers(999)}", bool(rng.random() < 0.3)) for _ in range(5)] for _ in range(n_sentences)]
    return tokens, [["B-LOC" if flag else "O" for _, flag in sentence] for sentence in tokens]


def test_extra_columns_are_features_and_are_saved(tmp_path):
    SequenceTagger().fit(*flagged(0)).save(tmp_path / "model")
    tagger = fastclf.load(tmp_path / "model")
    assert tagger.evaluate(*flagged(1)).entity_f1 == 1
    assert {"bias=", "extra1[0]=True"} <= set(tagger.feature_names_)
    with pytest.raises(DataError, match=r"sentence 0, token 0.*0 extra column"):
        tagger.predict([["Lima"]])


def test_the_command_line_learns_from_the_columns_between_words_and_tags(cli):
    for seed, name in enumerate(["train.txt", "test.txt"]):
        rows = (zip(*sentence, strict=True) for sentence in zip(*flagged(seed), strict=True))
        Path(name).write_text(
            "\n".join("".join(f"{word} {flag} {tag}\n" for (word, flag), tag in each) for each in rows)
        )
    assert "Column(s) 2 are features" in cli("tagger", "fit", "train.txt", "-o", "model").err
    assert "Whole entities" in cli("tagger", "evaluate", "model", "test.txt", "--require=entity_f1>=1").out
    assert (
        cli("tagger", "predict", "model", "-", stdin="Lima True\nes False\n").out == "Lima True B-LOC\nes False O\n\n"
    )
    assert "--features none" in cli("tagger", "predict", "model", "-", stdin="Lima is large\n", code=2).err
    assert "all new to the tagger" in cli("tagger", "predict", "model", "-", stdin="Lima B-LOC\nes O\n").err
    sentences, tags = pickle.loads(pickle.dumps(read_conll("test.txt")))
    assert fastclf.load("model").predict(sentences) == tags
    cli("tagger", "fit", "train.txt", "--features=none", "-o", "plain")
    cli("tagger", "evaluate", "plain", "test.txt", "--require=entity_f1>=0.9", code=6)


def test_predict_tells_columns_from_sentences(cli):
    Path("train.txt").write_text(column_text(), "utf-8")
    cli("tagger", "fit", "train.txt", "-o", "model")

    def predicted(text):
        return cli("tagger", "predict", "model", "-", stdin=text).out

    assert predicted("Juan B-PER\nvive O\n") == "Juan B-PER B-PER\nvive O O\n\n"
    assert predicted("Juan vive\nen Lima\n") == "Juan\tB-PER\nvive\tO\n\nen\tO\nLima\tB-LOC\n\n"
    assert predicted("Juan\nvive\n\nen\nLima\n") == predicted("Juan vive\nen Lima\n")
    for text, doubt in [("Juan NNP\n" * 4, "--format conll"), ("1\tJuan vive en Lima\n" * 2, "look like sentences")]:
        assert doubt in cli("tagger", "predict", "model", "-", stdin=text).err


def test_one_key_of_misc_is_read_and_written_alone(cli):
    notes = ["NER=B-PER", "SpaceAfter=No|NER=B-PER|X=1", "SpaceAfter=No", "_"]
    text = "".join(f"{i}\tw{i}\t_\tX\t_\t_\t0\t_\t_\t{note}\n" for i, note in enumerate(notes, 1))
    Path("rows.conllu").write_text(text)
    assert fastclf.read_conllu("rows.conllu", "misc:NER")[1] == [["B-PER", "B-PER", "O", "O"]]
    with pytest.warns(DataWarning, match="misc:NER"):
        fastclf.read_conllu("rows.conllu", "misc")
    assert "spelling" in cli("tagger", "fit", "rows.conllu", "--column=misc:NE", "-o", "model", code=3).err
    cli("tagger", "fit", "rows.conllu", "--column=misc:NER", "--features=upos", "-o", "model")
    written = [line.split("\t")[-1] for line in cli("tagger", "predict", "model", "rows.conllu").out.splitlines()]
    assert written == [*notes[:2], "SpaceAfter=No|NER=O", "NER=O", ""]


@pytest.mark.parametrize("stray", ["Paris,", "Paris.", "(Paris)"])
def test_a_stray_token_does_not_stop_punctuation_being_split(stray, cli):
    sentences = [["in", "Paris", ",", "Mr.", "he", "ran"]] * 20 + [["in", stray, "Mr"]]
    SequenceTagger().fit(sentences, [["X" if word.isalpha() else "P" for word in each] for each in sentences]).save(
        "model"
    )
    lines = cli("tagger", "predict", "model", "-", stdin=f"Mr. {stray}").out.splitlines()
    assert {"Mr.", "Paris"} <= {line.split("\t")[1] for line in lines if "\t" in line}


def test_features_may_be_nested_or_ready_made(tmp_path):
    def features(tokens, i):
        return {"letters": list(tokens[i]), "word": {"text": tokens[i], "size": {"n": 0.5}}, "vector": [0.25, 0]}

    tagger = SequenceTagger(features).fit([["ab", "c"]], [["X", "Y"]])
    names = {"letters:a", "letters:b", "letters:c", "word:text=ab", "word:text=c", "word:size:n", "vector:[0]"}
    assert set(tagger.feature_names_) == names
    for tokens in ([features(["ab", "c"], i) for i in range(2)], [["a", "b"], ["c"]]):
        SequenceTagger().fit([tokens], [["X", "Y"]]).save(tmp_path / "model")
        assert fastclf.load(tmp_path / "model").predict([tokens[:1], tokens[1:]]) == [["X"], ["Y"]]


def test_the_defaults_suit_rare_entities(public_data, cli):
    cli("tagger", "fit", public_data / "wnut17_train.conll.gz", "-o", "model")
    result = json.loads(cli("tagger", "evaluate", "model", public_data / "wnut17_dev.conll.gz", "--json").out)
    sentences, tags = read_conll(public_data / "wnut17_dev.conll.gz")
    assert result["rows"] == 15_733
    assert (
        0.235 <= result["entity_f1"] == pytest.approx(seqeval.f1_score(tags, fastclf.load("model").predict(sentences)))
    )
