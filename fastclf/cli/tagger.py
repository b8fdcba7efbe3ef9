"""The commands of `fastclf tagger`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

import fastclf
from fastclf.cli import options
from fastclf.cli.console import progress_bar, say, show
from fastclf.cli.settings import with_settings
from fastclf.errors import DataError, ParameterError, listing, quote
from fastclf.io.paths import STANDARD_STREAM, name_of
from fastclf.kernels.threads import limit_threads

if TYPE_CHECKING:
    from fastclf.applications.tagger.conllu import Sentence

BATCH_WORDS = 100_000
"""The number of words that are read, tagged and written at a time."""

Treebank = Annotated[str, Argument(metavar="DATA", help="A CoNLL-U file; a folder or a pattern of them; or -.")]
ColumnOverride = Annotated[
    str | None, Option(metavar="FIELD", help="The CoNLL-U field of the tags. By default, the same as in training.")
]


def _batches(sentences: Iterable["Sentence"]) -> Iterator[list["Sentence"]]:
    """Group sentences into lists of about `BATCH_WORDS` words. The last list may be empty."""
    batch = []
    n_words = 0
    for sentence in sentences:
        batch.append(sentence)
        n_words += len(sentence.rows)
        if n_words >= BATCH_WORDS:
            yield batch
            batch = []
            n_words = 0
    yield batch


def fit(
    data: Treebank,
    output: options.ModelOutput,
    column: Annotated[
        str, Option(metavar="FIELD", help="The CoNLL-U field to learn: upos, xpos, feats, deprel or misc.")
    ] = "upos",
    settings: options.Settings = None,
    threads: options.Threads = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Train a tagger on a treebank, and save it."""
    from fastclf.applications.tagger.conllu import tag_field
    from fastclf.data.source_rows import locating
    from fastclf.io.model_file import write_model

    options.protect_inputs(output, data)
    tagger = with_settings(fastclf.SequenceTagger(), "tagger", settings)
    with limit_threads(threads), progress_bar() as progress, locating(name_of(data)):
        sentences, tags = fastclf.read_conllu(data, column, encoding=encoding)
        n_words = sum(map(len, sentences))
        progress(f"learning from {n_words:,} words", None)
        tagger.fit(sentences, tags)
    write_model(replace(tagger.fitted_, target=tag_field(column)), output)
    tag_list = listing(tagger.classes_.tolist())
    say(f"Fitted a tagger on {len(sentences):,} sentences, {n_words:,} words; tags {tag_list}. Saved to {output}.")


def predict(
    model: options.ModelPath,
    data: Annotated[str, Argument(metavar="DATA", help="CoNLL-U, or text with a sentence on each line; or -.")],
    output: Annotated[
        str, Option("--output", "-o", metavar="FILE", help="The CoNLL-U file to write.")
    ] = STANDARD_STREAM,
    column: ColumnOverride = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add each tag's probability to the MISC field, as TagProb.")
    ] = False,
    format: Annotated[
        Literal["conllu", "text", "tokens"] | None,
        Option(
            metavar="conllu|text|tokens",
            help="The format of DATA; tokens are split at spaces alone. By default it is detected.",
        ),
    ] = None,
    threads: options.Threads = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Tag every word, and write CoNLL-U."""
    from fastclf.applications.tagger.conllu import read_sentences, tag_field
    from fastclf.applications.tagger.sentences import Sentences
    from fastclf.applications.tagger.tokenizer import tokens_of
    from fastclf.io.output import writing_text

    options.protect_inputs(output, model, data)
    fitted = options.read_model_for(model, "sentences")
    tagger: Any = fitted.model
    field = tag_field(column or fitted.target or "upos")
    tag_names = list(map(str, fitted.classes.tolist()))
    n_words = 0
    for name in tag_names:
        if not name.strip() or not name.isprintable():
            raise ParameterError(
                f"{name_of(model)} has the tag {quote(name)}, which CoNLL-U cannot hold. Use it from Python."
            )
    tokenise = str.split if format == "tokens" else partial(tokens_of, knows=tagger.knows)
    with limit_threads(threads), writing_text(output) as write:
        for batch in _batches(read_sentences(data, encoding, tokenise, format)):
            sentences = Sentences.of(sentence.tokens for sentence in batch)
            tag_probabilities: list[Any] = [None] * len(batch)
            if probabilities:
                tags, marginals = tagger.tags_and_marginals(sentences)
                tag_probabilities = sentences.split(marginals[range(len(tags)), tags].tolist())
            else:
                tags = tagger.tags(sentences)
            results = zip(batch, sentences.split([tag_names[k] for k in tags.tolist()]), tag_probabilities, strict=True)
            write(
                "".join(
                    sentence.tagged(field, sentence_tags, probability)
                    for sentence, sentence_tags, probability in results
                )
            )
            n_words += len(tags)
        if not n_words:
            raise DataError("there is no word to tag.", place=name_of(data))
    if output != STANDARD_STREAM:
        say(f"Wrote {n_words:,} tagged words to {output}.")


def evaluate(
    model: options.ModelPath,
    data: Treebank,
    column: ColumnOverride = None,
    as_json: options.Json = False,
    require: options.Require = None,
    threads: options.Threads = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Measure a tagger on a treebank, word by word."""
    from fastclf.applications.tagger.conllu import read_sentences, tag_field
    from fastclf.applications.tagger.model import evaluation_of
    from fastclf.applications.tagger.sentences import Sentences
    from fastclf.data.source_rows import locating

    check_requirements = options.requirement_check(require)
    fitted = options.read_model_for(model, "sentences")
    tagger: Any = fitted.model
    field = tag_field(column or fitted.target or "upos")
    scorecard = fitted.scorecard()
    with limit_threads(threads), locating(name_of(data)):
        for batch in _batches(read_sentences(data, encoding)):
            true_tags = [tag for sentence in batch for tag in sentence.tags(field)]
            tagger.score_into(scorecard, Sentences.of(sentence.tokens for sentence in batch), true_tags)
        result = evaluation_of(scorecard)
    show(result, as_json)
    check_requirements(result)
