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
    from fastclf.applications.tagger.reading import AnySentence, Layout
    from fastclf.models.base import Fitted

BATCH_WORDS = 100_000
"""The number of words that are read, tagged and written at a time."""

TaggedFile = Annotated[
    str, Argument(metavar="DATA", help="A CoNLL-U or CoNLL column file; a folder or a pattern of them; or -.")
]
ColumnOverride = Annotated[
    str | None, Option(metavar="FIELD", help="The column or CoNLL-U field of the tags. By default, as in training.")
]

Located = tuple["AnySentence", "Layout"]


def _batches(sentences: Iterable[Located]) -> Iterator[list[Located]]:
    """Group sentences into lists of about `BATCH_WORDS` words. The last list may be empty."""
    batch = []
    n_words = 0
    for sentence, layout in sentences:
        batch.append((sentence, layout))
        n_words += len(sentence.rows)
        if n_words >= BATCH_WORDS:
            yield batch
            batch = []
            n_words = 0
    yield batch


def _read_tagger(model: str) -> "Fitted":
    fitted = options.read_model_for(model, "sentences")
    tagger: Any = fitted.model
    if tagger.tokens_are_features:
        raise ParameterError(
            f"{name_of(model)} was fitted on dicts of features, which no file has. Use it from Python."
        )
    return fitted


def _refuse_plain_text(chunk: str) -> list[str]:
    from fastclf.applications.tagger.matching import NEEDS_COLUMNS

    raise ParameterError(f"This looks like plain text. {NEEDS_COLUMNS} If it has them, pass --format conll.")


def fit(
    data: TaggedFile,
    output: options.ModelOutput,
    column: Annotated[
        str | None,
        Option(
            metavar="FIELD",
            help="The tags to learn. In a column file, a number from 1; by default the last. In CoNLL-U: upos (the "
            "default), xpos, feats, deprel, misc, or one key such as misc:NER.",
        ),
    ] = None,
    token_column: Annotated[
        str | None, Option(metavar="N", help="The column of the words. By default the first, unless it numbers them.")
    ] = None,
    features: Annotated[
        str | None,
        Option(
            metavar="A,B|none",
            help="Extra columns to learn from. By default, those between the words and the tags; in CoNLL-U, none.",
        ),
    ] = None,
    settings: options.Settings = None,
    threads: options.Threads = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Train a tagger on tagged sentences, and save it."""
    from fastclf.applications.tagger.reading import Layout, is_column_number, read_tagged
    from fastclf.data.source_rows import locating
    from fastclf.io.model_file import write_model

    options.protect_inputs(output, data)
    tagger = with_settings(fastclf.SequenceTagger(), "tagger", settings)
    extras = (
        None if features is None else [each for each in features.split(",") if each.strip().lower() not in ("", "none")]
    )
    with limit_threads(threads), progress_bar() as progress, locating(name_of(data)):
        sentences, tags, layout = read_tagged(data, Layout(token_column, column, extras), encoding, format=None)
        n_words = sum(map(len, sentences))
        progress(f"learning from {n_words:,} words", None)
        tagger.fit(sentences, tags)
    model = replace(
        tagger.fitted_.model,
        file_columns=[layout.word, *(layout.extras or ())],
        file_width=layout.width,
        file_is_numbered=layout.is_numbered,
    )
    is_last = column is None and is_column_number(layout.tag)  # a later file's last column may have another number
    write_model(replace(tagger.fitted_, model=model, target="-1" if is_last else layout.tag), output)
    used = (
        f" Column(s) {', '.join(layout.extras)} are features too, so every file to tag needs them."
        if layout.extras
        else ""
    )
    tag_list = listing(tagger.classes_.tolist())
    say(
        f"Fitted a tagger on {len(sentences):,} sentences, {n_words:,} words; tags {tag_list}.{used} Saved to {output}."
    )


def predict(
    model: options.ModelPath,
    data: Annotated[
        str, Argument(metavar="DATA", help="CoNLL-U, CoNLL columns, or text with a sentence on each line; or -.")
    ],
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="The file to write.")] = STANDARD_STREAM,
    column: Annotated[
        str | None, Option(metavar="FIELD", help="The CoNLL-U field to write the tags in. By default, as in training.")
    ] = None,
    probabilities: Annotated[
        bool,
        Option("--probabilities", help="Add each tag's probability: as a column, or in CoNLL-U's MISC as TagProb."),
    ] = False,
    format: Annotated[
        Literal["conllu", "conll", "text", "tokens"] | None,
        Option(
            metavar="conllu|conll|text|tokens",
            help="The format of DATA; tokens are split at spaces alone. By default it is detected.",
        ),
    ] = None,
    threads: options.Threads = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Tag every word. A column file gains a column of tags, and CoNLL-U gets them in a field."""
    from fastclf.applications.tagger.formats import PlainText
    from fastclf.applications.tagger.matching import matching_layout
    from fastclf.applications.tagger.reading import is_column_number, read_files, with_layouts
    from fastclf.applications.tagger.sentences import Sentences
    from fastclf.applications.tagger.tokenizer import tokens_of
    from fastclf.io.output import writing_text

    options.protect_inputs(output, model, data)
    fitted = _read_tagger(model)
    tagger: Any = fitted.model
    tag_names = list(map(str, fitted.classes.tolist()))
    n_words = 0
    for name in tag_names:
        if not name.strip() or not name.isprintable():
            raise ParameterError(
                f"{name_of(model)} has the tag {quote(name)}, which CoNLL-U cannot hold. Use it from Python."
            )
    tokenise = str.split if format == "tokens" else partial(tokens_of, knows=tagger.knows)
    plain_text = PlainText(
        tokenise, tag_names, tagger.n_extra_columns, as_columns=is_column_number(column or fitted.target)
    )
    if tagger.n_extra_columns:
        plain_text = plain_text._replace(tokenise=_refuse_plain_text)
    files = read_files(data, encoding, format, plain_text)
    with limit_threads(threads), writing_text(output) as write:
        for batch in _batches(with_layouts(files, partial(matching_layout, fitted, column, has_tags=False))):
            sentences = Sentences.of(layout.tokens(sentence) for sentence, layout in batch)
            tag_probabilities: list[Any] = [None] * len(batch)
            if probabilities:
                tags, marginals = tagger.tags_and_marginals(sentences)
                tag_probabilities = sentences.split(marginals[range(len(tags)), tags].tolist())
            else:
                tags = tagger.tags(sentences)
            results = zip(batch, sentences.split([tag_names[k] for k in tags.tolist()]), tag_probabilities, strict=True)
            write(
                "".join(
                    sentence.tagged(str(layout.tag), sentence_tags, probability)
                    for (sentence, layout), sentence_tags, probability in results
                )
            )
            n_words += len(tags)
        if not n_words:
            raise DataError("there is no word to tag.", place=name_of(data))
    if output != STANDARD_STREAM:
        say(f"Wrote {n_words:,} tagged words to {output}.")


def evaluate(
    model: options.ModelPath,
    data: TaggedFile,
    column: ColumnOverride = None,
    as_json: options.Json = False,
    require: options.Require = None,
    threads: options.Threads = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Measure a tagger on tagged sentences: word by word and, with tags such as B-PER, entity by entity."""
    from fastclf.applications.tagger.evaluation import TaggerScorecard
    from fastclf.applications.tagger.matching import matching_layout
    from fastclf.applications.tagger.reading import read_files, with_layouts
    from fastclf.applications.tagger.sentences import Sentences
    from fastclf.data.source_rows import locating

    check_requirements = options.requirement_check(require)
    fitted = _read_tagger(model)
    scorecard = TaggerScorecard(fitted)
    layout_of = partial(matching_layout, fitted, column, has_tags=True)
    with limit_threads(threads), locating(name_of(data)):
        for batch in _batches(with_layouts(read_files(data, encoding), layout_of)):
            true_tags = [tag for sentence, layout in batch for tag in sentence.tags(str(layout.tag))]
            scorecard.add(Sentences.of(layout.tokens(sentence) for sentence, layout in batch), true_tags)
        result = scorecard.result()
    show(result, as_json)
    check_requirements(result)
