"""A fitted tagger."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, repeat
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fastclf.applications.tagger.features import FeatureFunction, features_of
from fastclf.applications.tagger.sentences import Sentences
from fastclf.core.arrays import Array, Floats, Integers
from fastclf.data.schema import Schema
from fastclf.data.spelling import fold
from fastclf.display.summary import Section, Summary
from fastclf.kernels.chains import MAX_TRANSITION_WEIGHT, Groups, forward_backward, viterbi
from fastclf.kernels.sparse import sparse_product
from fastclf.metrics.scorecard import Scorecard
from fastclf.models.base import Model, expect, expect_array, expect_indices, expect_strings

BLOCK_SCORES = 1 << 22
"""Tokens times tags that are scored at once."""

LISTED = 5


@dataclass(frozen=True, eq=False)
class Tagger(Model):
    applies_to = "sentences"

    function: FeatureFunction | None
    """None for the built-in features."""
    names: list[str]
    """Of the features."""
    transitions: Floats
    """``transitions[tag, next tag]``"""
    weight_indices: Integers
    weights: Floats
    """At those weight_indices, which ascend, in the matrix of features by tags."""
    iterations: int
    numbers_by_position: bool = False
    """How `function`'s numbers are read. A tagger pickled by the first release took them for names."""

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.names)}

    @cached_property
    def matrix(self) -> Any:
        """Features by tags, with an empty last row for any feature that is unknown."""
        n_tags = len(self.transitions)
        return csr_array((self.weights, np.divmod(self.weight_indices, n_tags)), (len(self.names) + 1, n_tags))

    def knows(self, word: str) -> bool:
        return f"word={fold(word)}" in self._positions

    def _scores(self, sentences: Sentences) -> Iterator[tuple[Floats, Groups]]:
        """``scores[token, tag]``, for some sentences at a time."""
        cuts = np.flatnonzero(np.diff(sentences.starts[:-1] * len(self.transitions) // BLOCK_SCORES, prepend=-1))
        for first, stop in pairwise([*cuts.tolist(), len(sentences.starts) - 1]):
            part = sentences.part(first, stop)
            names, tokens, bundles = features_of(part, self.function, numbers_by_position=self.numbers_by_position)
            known = np.fromiter(map(self._positions.get, names, repeat(len(self.names))), np.intp, len(names))
            yield sparse_product(tokens, sparse_product(bundles, self.matrix[known].toarray())), Groups.of(part.starts)

    def tags(self, sentences: Sentences) -> Integers:
        """Each token's, in its sentence's most probable labelling."""
        parts = [viterbi(scores, self.transitions, groups) for scores, groups in self._scores(sentences)]
        return np.concatenate([np.empty(0, np.int32), *parts])

    def tags_and_marginals(self, sentences: Sentences) -> tuple[Integers, Floats]:
        tags, marginals = list[Integers]([np.empty(0, np.int32)]), [self.transitions[:0]]
        for scores, groups in self._scores(sentences):
            tags.append(viterbi(scores, self.transitions, groups))
            forward_backward(scores, self.transitions, groups)
            marginals.append(np.minimum(scores, 1, out=scores))
        return np.concatenate(tags), np.concatenate(marginals)

    def score_into(self, card: Scorecard, sentences: Sentences, truth: list[Any]) -> None:
        tags, marginals = self.tags_and_marginals(sentences)
        if len(tags):
            card.add(truth, marginals, chosen=tags)

    def summary(self, schema: Schema, classes: Array) -> Summary:
        tags, by_tag, rows = classes.tolist(), self.matrix.tocsc(), []
        for k, (start, stop) in enumerate(pairwise(by_tag.indptr)):
            strongest = by_tag.indices[start:stop][np.argsort(-by_tag.data[start:stop], kind="stable")[:LISTED]]
            rows.append(
                [str(tags[k]), str(tags[self.transitions[k].argmax()]), ", ".join(self.names[j] for j in strongest)]
            )
        facts = {"features": len(self.names), "weights": len(self.weights), "iterations": self.iterations}
        return Summary("Sequence tagger", [Section("", ["tag", "leads to", "strongest features"], rows)], facts)

    def check(self, schema: Schema, n_classes: int) -> None:
        expect(self.function is None and n_classes > 1, "description")
        expect_strings(self.names, "list of features")
        expect_array(self.transitions, (n_classes, n_classes), "table of transitions")
        expect((np.abs(self.transitions) <= MAX_TRANSITION_WEIGHT).all(), "table of transitions")
        expect_indices(self.weight_indices, len(self.names) * n_classes, "list of weights")
        expect_array(self.weights, self.weight_indices.shape, "list of weights")
        expect((np.abs(self.weights) < 1e100).all(), "list of weights")


def evaluation_of(card: Scorecard) -> Any:
    """Of tokens that `Tagger.score_into` has added."""
    return replace(card.result(), unit="tokens")
