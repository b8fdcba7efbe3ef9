"""Tests of the `fastclf tagger` commands, and of reading CoNLL-U."""

import gzip
import json
from pathlib import Path

import pytest

import fastclf
from fastclf.applications.tagger.tokenizer import tokens_of
from fastclf.cli import tagger as tagger_commands
from fastclf.io import lines
from tests.samples import toy_treebank


def line(number, word, tag="_", misc="_"):
    """Return one word's line of CoNLL-U. Its XPOS field is the tag in lower case."""
    return f"{number}\t{word}\t_\t{tag}\t{tag.lower()}\t_\t_\t_\t_\t{misc}\n"


TREEBANK = "".join(
    f"# sent_id = {n}\n{line('1-2', 'both')}"
    + "".join(map(line, range(1, 9), *words_and_their_tags))
    + f"{line('1.1', 'none')}\n"
    for n, words_and_their_tags in enumerate(zip(*toy_treebank(), strict=True))
)


@pytest.fixture(autouse=True)
def tagger(cli, monkeypatch):
    monkeypatch.setattr(lines, "READ_BYTES", 100)
    monkeypatch.setattr(tagger_commands, "BATCH_WORDS", 50)
    Path("a.conllu").write_text(TREEBANK, "utf-8")
    cli("tagger", "fit", "a.conllu", "-o", "t.fclf")


def words_and_tags(conllu):
    return [tuple(row.split("\t")[1:4:2]) for row in conllu.splitlines() if row[:1].isdigit()]


def test_only_the_tags_of_a_treebank_change(cli):
    assert cli("tagger", "predict", "t.fclf", "-", stdin=TREEBANK.replace("\tVERB\t", "\t_\t")).out == TREEBANK
    cli("tagger", "predict", "t.fclf", "a.conllu", "-o", "out.conllu.gz")
    assert gzip.decompress(Path("out.conllu.gz").read_bytes()).decode() == TREEBANK
    found = cli("tagger", "predict", "t.fclf", "-", "--probabilities", stdin=line(1, "Bob", misc="A=b|TagProb=0")).out
    assert found.startswith("1\tBob\t_\tPROPN\t_\t_\t_\t_\t_\tA=b|TagProb=0.9")


def test_a_tagger_remembers_its_column(cli):
    cli("tagger", "fit", "a.conllu", "-o", "x.fclf", "--column", "XPOS", "--set", "C=10")
    assert "\tBob\t_\t_\tpropn\t" in cli("tagger", "predict", "x.fclf", "-", stdin="Bob").out
    result = json.loads(cli("tagger", "evaluate", "x.fclf", "a.conllu", "--json").out)
    assert (result["accuracy"], result["rows"]) == (1, sum(map(len, toy_treebank()[0])))
    cli("tagger", "evaluate", "x.fclf", "a.conllu", "--require", "log_loss<=0", code=6)


def test_a_line_of_text_is_a_sentence(cli):
    found = cli("tagger", "predict", "t.fclf", "-", stdin="Bob  hit\tthe ball\n\n#1 (hit)\n").out
    assert words_and_tags(found)[:4] == [("Bob", "PROPN"), ("hit", "VERB"), ("the", "DET"), ("ball", "NOUN")]
    assert [word for word, _ in words_and_tags(found)[4:]] == ["#1", "(", "hit", ")"]
    assert "# sent_id = 3\n# text = #1 (hit)\n" in found
    assert "\t(hit)\t" in cli("tagger", "predict", "t.fclf", "-", "--format", "tokens", stdin="a (hit)").out


@pytest.mark.parametrize(
    ("chunk", "expected"),
    [
        ("don't", "do n't"),
        ('"Bob\'s",', '" Bob \'s " ,'),
        ("O'Neil", "O'Neil"),
        ("U.S.!!", "U.S. !!"),
        ("no.", "no ."),
        ("$3.50...", "$ 3.50 ..."),
        ("-5%", "-5 %"),
        (":)", ":)"),
    ],
)
def test_punctuation_and_known_endings_are_tokens(chunk, expected):
    assert tokens_of(chunk, {"n't", "'s", "don't", "U.S.", "no", "no.", ":)"}.__contains__) == expected.split()


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.rstrip().encode(),
        lambda text: ("\n" + text.replace("\n\n", "\n \t\n\n").replace("_\n", "_ \t\n")).encode(),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_a_treebank_reads_the_same_however_it_was_saved(saved):
    Path("b").write_bytes(saved(TREEBANK))
    assert fastclf.read_conllu("b") == toy_treebank()


@pytest.mark.parametrize("command", [["fit", "-o", "new"], ["evaluate", "t.fclf"], ["predict", "-o", "new", "t.fclf"]])
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (line(2, "hit", "VERB").replace("\t", " "), "10 fields with tabs between them, but this has 1"),
        ("2\thit\tVERB\n", "but this has 3"),
        (line("two", "hit", "VERB"), 'the ID is "two", where 2 is expected'),
        (line(1, "hit", "VERB"), "Put an empty line before each sentence"),
        (line(2, "", "VERB"), "FORM is empty"),
        (line(2, "hit\udce9", "VERB"), "--encoding"),
    ],
)
def test_a_malformed_line_is_an_error_with_its_line_number(cli, command, bad, message):
    Path("bad").write_bytes((TREEBANK + line(1, "Bob", "PROPN") + bad).encode(errors="surrogateescape"))
    error = cli("tagger", *command, "bad", code=3).err
    assert f"bad, line {TREEBANK.count(chr(10)) + 2}: " in error
    assert message in error
    assert not Path("new").exists()


def test_invalid_uses_give_clear_errors(cli):
    assert "line 1: the word has no UPOS" in cli("tagger", "fit", "-", "-o", "new", stdin=line(1, "a"), code=3).err
    assert "no word to tag" in cli("tagger", "predict", "t.fclf", "-", stdin="\n", code=3).err
    assert "the limit" in cli("tagger", "predict", "t.fclf", "-", stdin="a " * 100_002, code=3).err
    assert "Use fastclf tagger predict" in cli("predict", "t.fclf", "a.conllu", code=2).err
    assert "no table" in cli("tagger", "predict", "t.fclf", "a.conllu", "-o", "a.parquet", code=2).err
    assert "is an input" in cli("tagger", "predict", "t.fclf", "a.conllu", "-o", "a.conllu", code=2).err


def test_the_english_web_treebank(cli, public_data, monkeypatch):
    monkeypatch.setattr(lines, "READ_BYTES", 1 << 19)
    monkeypatch.setattr(tagger_commands, "BATCH_WORDS", 10_000)
    cli("tagger", "fit", public_data / "en_ewt-ud-train.conllu.gz", "-o", "t.fclf")
    result = json.loads(cli("tagger", "evaluate", "t.fclf", public_data / "en_ewt-ud-test.conllu.gz", "--json").out)
    assert result["rows"] == 25_094
    assert result["accuracy"] >= 0.946
    found = words_and_tags(cli("tagger", "predict", "t.fclf", "-", stdin="Bob hit the ball\nThe movie was a hit").out)
    assert [tag for word, tag in found if word == "hit"] == ["VERB", "NOUN"]


def test_a_word_may_lack_its_xpos_but_not_every_word(tmp_path):
    path = tmp_path / "t.conllu"
    path.write_text("1\tGo\tgo\tVERB\tVB\t_\t0\troot\t_\t_\n2\t!\t!\tPUNCT\t_\t_\t1\tpunct\t_\t_\n")
    assert fastclf.read_conllu(path, "xpos") == ([["Go", "!"]], [["VB", "_"]])
    path.write_text(path.read_text().replace("VB", "_"))
    with pytest.raises(fastclf.errors.DataError, match="no word has an XPOS tag"):
        fastclf.read_conllu(path, "xpos")
