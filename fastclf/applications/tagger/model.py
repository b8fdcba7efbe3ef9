"""A fitted sequence tagger: the weights of a linear-chain conditional random field, and prediction with them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise, repeat
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fastclf.applications.tagger.features import FeatureFunction, Features, custom_features, word_features
from fastclf.applications.tagger.schemes import SCHEMES, Forbidden
from fastclf.applications.tagger.sentences import Sentences
from fastclf.core.arrays import Array, Floats, Integers
from fastclf.data.schema import Schema
from fastclf.data.spelling import fold
from fastclf.display.summary import Section, Summary
from fastclf.kernels.chains import MAX_TRANSITION_WEIGHT, Groups, forward_backward, viterbi
from fastclf.kernels.sparse import sparse_product
from fastclf.models.base import Model, expect, expect_array, expect_indices, expect_strings

BLOCK_SCORES = 1 << 22
"""About how many scores, one for each token and tag, are computed at once."""

N_LISTED_FEATURES = 5
"""How many of each tag's strongest features the summary lists."""


@dataclass(frozen=True, eq=False)
class Tagger(Model):
    applies_to = "sentences"

    function: FeatureFunction | None
    """The user's feature function, or None for the built-in features."""
    names: list[str]
    """The name of each feature."""
    transitions: Floats
    """The weight of each pair of consecutive tags, as ``transitions[tag, next tag]``."""
    weight_indices: Integers
    """The flat index of each weight in the matrix of features by tags, in ascending order."""
    weights: Floats
    iterations: int
    numbers_by_position: bool = False
    """Whether a number in a list from `function` is the value of a feature that is named after its position. A tagger
    pickled by the first release took the number itself for a feature's name."""
    tokens_are_features: bool = False
    """Whether each token is a dict or a list of features, and not a word."""
    n_extra_columns: int = 0
    """How many values go with each word, such as its part of speech."""
    file_columns: list[str] = field(default_factory=list)
    """If the command line read a file: the column of the words, and then those of the extra values."""
    file_width: int = 0
    """If that was a column file, its number of columns."""
    file_is_numbered: bool = False
    """Whether its first column counted the tokens."""
    scheme: str | None = None
    """The tag scheme, if the tags mark entities. Decoding obeys it."""
    forbidden: Forbidden | None = None
    run_together: list[str] = field(default_factory=list)
    """The training words that are a much more frequent word with punctuation attached."""

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.names)}

    @cached_property
    def matrix(self) -> Any:
        """The sparse weights, features by tags, with an empty last row for any unknown feature."""
        n_tags = len(self.transitions)
        return csr_array((self.weights, np.divmod(self.weight_indices, n_tags)), (len(self.names) + 1, n_tags))

    def knows(self, word: str) -> bool:
        """Return whether the word was seen in training, ignoring case and the tokenisation's own mistakes."""
        return f"word={fold(word)}" in self._positions and fold(word) not in self._run_together

    def knows_extra(self, column: int, value: str) -> bool:
        """Return whether the value was seen in training in this extra column, which is counted from 1."""
        return f"extra{column}[0]={value}" in self._positions

    @cached_property
    def _run_together(self) -> frozenset[str]:
        return frozenset(self.run_together)

    def _features(self, sentences: Sentences) -> Features:
        if self.function is not None or self.tokens_are_features:
            return custom_features(sentences, self.function, self.numbers_by_position)
        return word_features(sentences, self.n_extra_columns)

    def _constrained(self, scores: Floats, groups: Groups, penalty: float) -> tuple[Floats, Floats]:
        """Return the scores and the transitions, with this penalty on all that the tag scheme forbids."""
        if self.forbidden is None:
            return scores, self.transitions
        scores = scores.copy()
        firsts = groups.starts[groups.lengths > 0]
        lasts = firsts + groups.lengths[groups.lengths > 0].astype(np.int64) - 1
        scores[np.ix_(firsts, self.forbidden.first)] -= penalty
        scores[np.ix_(lasts, self.forbidden.last)] -= penalty
        return scores, np.where(self.forbidden.pairs, -penalty, self.transitions)

    def _scores(self, sentences: Sentences) -> Iterator[tuple[Floats, Groups]]:
        """Yield ``scores[token, tag]`` and the sentences' `Groups`, for one block of sentences at a time."""
        cuts = np.flatnonzero(np.diff(sentences.starts[:-1] * len(self.transitions) // BLOCK_SCORES, prepend=-1))
        for first, stop in pairwise([*cuts.tolist(), len(sentences.starts) - 1]):
            part = sentences.part(first, stop)
            names, tokens, bundles = self._features(part)
            rows = np.fromiter(map(self._positions.get, names, repeat(len(self.names))), np.intp, len(names))
            # Add up the weights of each bundle of features, and then the bundles of each token.
            yield sparse_product(tokens, sparse_product(bundles, self.matrix[rows].toarray())), Groups.of(part.starts)

    def tags(self, sentences: Sentences) -> Integers:
        """Return the index of each token's tag in the most probable labelling of its sentence."""
        parts = [
            viterbi(*self._constrained(scores, groups, np.inf), groups) for scores, groups in self._scores(sentences)
        ]
        return np.concatenate([np.empty(0, np.int32), *parts])

    def tags_and_marginals(self, sentences: Sentences) -> tuple[Integers, Floats]:
        """Return the result of `tags`, and the marginal probabilities as ``marginals[token, tag]``."""
        # Each list starts with an empty array, so that it can be concatenated even if there are no sentences.
        tags: list[Integers] = [np.empty(0, np.int32)]
        marginals = [self.transitions[:0]]
        for scores, groups in self._scores(sentences):
            tags.append(viterbi(*self._constrained(scores, groups, np.inf), groups))
            scores, transitions = self._constrained(scores, groups, MAX_TRANSITION_WEIGHT)
            forward_backward(scores, transitions, groups)
            marginals.append(np.minimum(scores, 1, out=scores))
        return np.concatenate(tags), np.concatenate(marginals)

    def summary(self, schema: Schema, classes: Array) -> Summary:
        tags = classes.tolist()
        by_tag = self.matrix.tocsc()
        rows = []
        for k, (start, stop) in enumerate(pairwise(by_tag.indptr)):
            order = np.argsort(-by_tag.data[start:stop], kind="stable")
            strongest = by_tag.indices[start:stop][order[:N_LISTED_FEATURES]]
            next_tag = tags[self.transitions[k].argmax()]
            rows.append([str(tags[k]), str(next_tag), ", ".join(self.names[j] for j in strongest)])
        facts = {"features": len(self.names), "weights": len(self.weights), "iterations": self.iterations}
        given = {"tag scheme": self.scheme, "extra columns": self.n_extra_columns}
        return Summary(
            "Sequence tagger",
            [Section("", ["tag", "leads to", "strongest features"], rows)],
            facts | {name: value for name, value in given.items() if value},
        )

    def check(self, schema: Schema, n_classes: int) -> None:
        expect(self.function is None and n_classes > 1, "description")
        expect_strings(self.names, "list of features")
        expect_array(self.transitions, (n_classes, n_classes), "table of transitions")
        expect((np.abs(self.transitions) <= MAX_TRANSITION_WEIGHT).all(), "table of transitions")
        expect_indices(self.weight_indices, len(self.names) * n_classes, "list of weights")
        expect_array(self.weights, self.weight_indices.shape, "list of weights")
        expect((np.abs(self.weights) < 1e100).all(), "list of weights")
        expect(type(self.n_extra_columns) is int and 0 <= self.n_extra_columns <= len(self.names), "description")
        expect(len(self.file_columns) in (0, 1 + self.n_extra_columns), "list of columns")
        expect_strings(self.file_columns, "list of columns")
        expect(type(self.file_width) is int and type(self.file_is_numbered) is bool, "list of columns")
        expect_strings(self.run_together, "list of words")
        expect(self.scheme in (None, *SCHEMES), "tag scheme")
        for mask, n_axes in zip(self.forbidden or (), (1, 2, 1), strict=False):
            expect_array(mask, (n_classes,) * n_axes, "tag scheme", bool)
