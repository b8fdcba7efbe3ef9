"""Find the columns of a tagger's training file in another file, which it is to tag or be scored on."""

import warnings
from typing import cast

from fastclf.applications.tagger.conll import ColumnSentence
from fastclf.applications.tagger.model import Tagger
from fastclf.applications.tagger.reading import AnySentence, Layout, is_column_number
from fastclf.errors import DataError, DataWarning, quote
from fastclf.models.base import Fitted

NEEDS_COLUMNS = "The tagger uses extra columns, so it needs those of its training file, or a fit with --features none."


def matching_layout(fitted: Fitted, column: str | None, first: AnySentence, *, has_tags: bool) -> Layout:
    """Return the columns to read from a file: those of training if its format was the same, or else the defaults.

    `column` is that of the tags, if the user named one. `first` is one of the file's first sentences.
    """
    tagger = cast(Tagger, fitted.model)
    if isinstance(first, ColumnSentence):
        layout = _column_layout(fitted, column, first, has_tags)
    elif fitted.target and not is_column_number(fitted.target):
        fields = tagger.file_columns or ["form"]
        layout = Layout(fields[0], column or fitted.target, fields[1:]).for_file(first)
    elif tagger.n_extra_columns:
        raise DataError(f"this is CoNLL-U. {NEEDS_COLUMNS}", place=first.file)
    else:
        layout = Layout(tag=column or ("misc:NER" if fitted.target and tagger.scheme else None)).for_file(first)
    if has_tags and layout.tag in (layout.extras or ()):
        raise DataError(f"column {layout.tag} would be both a feature and the tags. {NEEDS_COLUMNS}", place=first.file)
    for j, extra in enumerate(layout.extras or (), 1):
        values = first.values(extra)
        if values and not any(tagger.knows_extra(j, value) for value in values):
            message = (
                f"{first.file}: column {extra} starts with values such as {quote(values[0])}, all new to the tagger."
            )
            warnings.warn(f"{message} {NEEDS_COLUMNS}", DataWarning, stacklevel=2)
    return layout


def _column_layout(fitted: Fitted, column: str | None, first: ColumnSentence, has_tags: bool) -> Layout:
    tagger = cast(Tagger, fitted.model)
    width = len(first.words[0])
    is_numbered = first.is_numbered and width > 1 + has_tags
    if not (tagger.file_width and fitted.target):
        word, *extras = (str(1 + is_numbered + j) for j in range(1 + tagger.n_extra_columns))
        return Layout(word, column, extras).for_file(first)
    shift = is_numbered - tagger.file_is_numbered
    word, *extras = (str(max(1, int(number) + shift)) for number in tagger.file_columns)
    tag = fitted.target if int(fitted.target) < 0 else str(max(1, int(fitted.target) + shift))
    # The output of `predict` has the true tags where training had them, and the predicted ones after them.
    last_in_training = tagger.file_width + shift
    is_in_doubt = has_tags and column is None and tag == "-1" and width > last_in_training
    if is_in_doubt and set(first.values(str(last_in_training))) <= set(fitted.classes.tolist()):
        problem = f"the last column is {width}, but column {last_in_training} has tags, as it had in training."
        raise DataError(f"{problem} Name the column of the true tags with --column.", place=first.file)
    return Layout("1" if width == 1 else word, column or tag, extras).for_file(first)
