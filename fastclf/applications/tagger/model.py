"""A fitted sequence tagger: the weights of a linear-chain conditional random field, and prediction with them."""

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

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.names)}

    @cached_property
    def matrix(self) -> Any:
        """The sparse weights, features by tags, with an empty last row for any unknown feature."""
        n_tags = len(self.transitions)
        return csr_array((self.weights, np.divmod(self.weight_indices, n_tags)), (len(self.names) + 1, n_tags))

    def knows(self, word: str) -> bool:
        """Return whether the word was seen in training, ignoring case."""
        return f"word={fold(word)}" in self._positions

    def _scores(self, sentences: Sentences) -> Iterator[tuple[Floats, Groups]]:
        """Yield ``scores[token, tag]`` and the sentences' `Groups`, for one block of sentences at a time."""
        cuts = np.flatnonzero(np.diff(sentences.starts[:-1] * len(self.transitions) // BLOCK_SCORES, prepend=-1))
        for first, stop in pairwise([*cuts.tolist(), len(sentences.starts) - 1]):
            part = sentences.part(first, stop)
            names, tokens, bundles = features_of(part, self.function, numbers_by_position=self.numbers_by_position)
            rows = np.fromiter(map(self._positions.get, names, repeat(len(self.names))), np.intp, len(names))
            # Add up the weights of each bundle of features, and then the bundles of each token.
            yield sparse_product(tokens, sparse_product(bundles, self.matrix[rows].toarray())), Groups.of(part.starts)

    def tags(self, sentences: Sentences) -> Integers:
        """Return the index of each token's tag in the most probable labelling of its sentence."""
        parts = [viterbi(scores, self.transitions, groups) for scores, groups in self._scores(sentences)]
        return np.concatenate([np.empty(0, np.int32), *parts])

    def tags_and_marginals(self, sentences: Sentences) -> tuple[Integers, Floats]:
        """Return the result of `tags`, and the marginal probabilities as ``marginals[token, tag]``."""
        # Each list starts with an empty array, so that it can be concatenated even if there are no sentences.
        tags: list[Integers] = [np.empty(0, np.int32)]
        marginals = [self.transitions[:0]]
        for scores, groups in self._scores(sentences):
            tags.append(viterbi(scores, self.transitions, groups))
            forward_backward(scores, self.transitions, groups)
            marginals.append(np.minimum(scores, 1, out=scores))
        return np.concatenate(tags), np.concatenate(marginals)

    def score_into(self, card: Scorecard, sentences: Sentences, truth: list[Any]) -> None:
        """Tag the sentences, and add the predictions and the true tags to a scorecard."""
        tags, marginals = self.tags_and_marginals(sentences)
        if len(tags):
            card.add(truth, marginals, chosen=tags)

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
    """Return the evaluation of the tokens that `Tagger.score_into` has added to a scorecard."""
    return replace(card.result(), unit="tokens")
