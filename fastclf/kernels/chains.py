"""The forward-backward and Viterbi algorithms, for a linear-chain conditional random field.

A labelling y of a sentence scores Σ scores[t, y_t] + Σ transitions[y_(t-1), y_t]. Each step along a sentence depends on
the one before, so one sentence cannot be vectorised. Instead, each SIMD lane (see `fastclf.kernels.simd`) holds a
different sentence of similar length, and a step is a matrix product.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.kernels.compiler import inline, kernel
from fastclf.kernels.simd import (
    LANES,
    TALL_ROWS,
    aligned_zeros,
    block,
    corner,
    exp,
    full_row,
    lane_sum,
    load_broadcast,
    load_row,
    log1p,
    maximum,
    pointer_to,
    round_up,
    store,
    where,
)
from fastclf.kernels.strips import highest
from fastclf.kernels.threads import BLOCK_CELLS, parallel_map

Result = TypeVar("Result")

MAX_TRANSITION_WEIGHT = 100.0
"""The largest magnitude of a transition weight. Forward-backward adds probabilities, not their logarithms, and within
this bound no term that underflows could affect a sum."""


class Groups(NamedTuple):
    """Sentences in groups of LANES, longest first. Empty sentences pad the last group.

    Both fields are indexed as ``[group, lane]``. `starts` holds the index of each sentence's first token.
    """

    starts: Integers
    lengths: Floats

    @classmethod
    def of(cls, starts: Integers) -> "Groups":
        """Group the sentences. `starts` holds the index of each one's first token, and then the number of tokens."""
        order = np.argsort(-np.diff(starts), kind="stable")
        fields = starts[order].astype(np.int64), np.diff(starts)[order].astype(float)
        return cls(*(np.pad(field, (0, -len(order) % LANES)).reshape(-1, LANES) for field in fields))

    def each_block(self, function: Callable[["Groups", Floats], Result], n_tags: int) -> list[Result]:
        """Call ``function(groups, scratch)`` in parallel on blocks of consecutive groups, and return the results.

        `scratch` is two zeroed ``[token, tag, lane]`` arrays, each one token longer than the block's longest sentence.
        """
        work = np.cumsum(self.lengths[:, 0]) * LANES * n_tags * (4 + n_tags / 8)
        cuts = np.flatnonzero(np.diff(work // (2 * BLOCK_CELLS), prepend=-1, append=-1))

        def run(bounds: tuple[int, int]) -> Result:
            groups = Groups(self.starts[slice(*bounds)], self.lengths[slice(*bounds)])
            return function(groups, aligned_zeros(2, int(groups.lengths[0, 0]) + 1, round_up(n_tags, TALL_ROWS), LANES))

        return parallel_map(run, list(pairwise(cuts.tolist())))


def _padded(matrix: Floats) -> Floats:
    """Return a square matrix with columns of zeros added, up to a multiple of TALL_ROWS."""
    padded = np.zeros((len(matrix), round_up(len(matrix), TALL_ROWS)))
    padded[:, : len(matrix)] = matrix
    return padded


@inline
def _into_lanes(scores: Floats, starts: Integers, lengths: Floats, out: Floats) -> None:
    """Copy one group's scores to ``out[t, tag, lane]``, with 0 past the end of each sentence."""
    for lane in range(LANES):
        for t in range(int(lengths[0])):
            for k in range(scores.shape[1]):
                out[t, k, lane] = scores[starts[lane] + t, k] if t < lengths[lane] else 0.0


@inline
def _step(factors: Floats, before: Floats, out: Floats) -> None:
    """Take one step along the sentences: ``out[b] = Σ factors[a, b] * before[a]``, summed over the tags a."""
    for b in range(0, len(factors), TALL_ROWS):
        total = load_row(before[0]) * load_broadcast(pointer_to(factors[0], b), TALL_ROWS)
        for a in range(1, len(factors)):
            total += load_row(before[a]) * load_broadcast(pointer_to(factors[a], b), TALL_ROWS)
        store(corner(out, b, 0), total)


def forward_backward(scores: Floats, transitions: Floats, groups: Groups) -> tuple[float, Floats]:
    """Replace ``scores[token, tag]`` by its marginal probability.

    Return the sum of the sentences' log partition functions, log Σ exp(score of a labelling), and the expected count
    of each transition.
    """
    n_tags = len(transitions)
    shift = transitions.max()
    factors = np.exp(transitions - shift)
    forward_factors, backward_factors = _padded(factors), _padded(factors.T)

    def add_up(block_groups: Groups, scratch: Floats) -> tuple[float, Floats]:
        emitted, alphas = scratch
        pairs = aligned_zeros(*forward_factors.shape, LANES)
        log_sum = _forward_backward(
            scores, forward_factors, backward_factors, shift, block_groups, emitted, alphas, pairs
        )
        return log_sum, pairs.sum(axis=2)[:, :n_tags]

    parts = groups.each_block(add_up, n_tags)
    return math.fsum(part[0] for part in parts), factors * sum(part[1] for part in parts)


@kernel
def _forward_backward(
    scores: Floats,
    forward_factors: Floats,
    backward_factors: Floats,
    shift: float,
    groups: Groups,
    emitted: Floats,
    alphas: Floats,
    pairs: Floats,
) -> float:
    """Run both passes on each group, write the marginals to `scores`, and return the sum of log partition functions.

    The forward factors are ``exp(transitions - shift)``, and the backward ones are their transpose.
    """
    log_sum = 0.0
    for group in range(len(groups.starts)):
        starts, lengths = groups.starts[group], groups.lengths[group]
        _into_lanes(scores, starts, lengths, emitted)
        log_sum += _forward(forward_factors, shift, lengths, emitted, alphas)
        _backward(backward_factors, lengths, emitted, alphas, pairs)
        for lane in range(LANES):
            for t in range(int(lengths[lane])):
                for k in range(scores.shape[1]):
                    scores[starts[lane] + t, k] = alphas[t, k, lane]
    return log_sum


@inline
def _forward(factors: Floats, shift: float, lengths: Floats, emitted: Floats, alphas: Floats) -> float:
    """Run the forward pass on one group, and return the sum of its log partition functions.

    ``alphas[t]`` becomes p(tag | the tokens up to t). ``emitted[t]`` holds the scores on entry, and becomes their
    exponentials, divided by the same normaliser as ``alphas[t]``.
    """
    n_tags = len(factors)
    log_sums = full_row(0.0)
    for t in range(int(lengths[0])):
        alpha, emission = alphas[t], emitted[t]
        top = highest(emitted[t], n_tags, 0)
        total = full_row(0.0)
        if t:
            _step(factors, alphas[t - 1], alpha)
        for k in range(n_tags):
            exp_score = exp(load_row(emission[k]) - top)
            unnormalised = exp_score * load_row(alpha[k]) if t else exp_score
            total += unnormalised
            store(emission[k], exp_score)
            store(alpha[k], unnormalised)
        inverse = 1.0 / total
        for k in range(n_tags):
            store(emission[k], load_row(emission[k]) * inverse)
            store(alpha[k], load_row(alpha[k]) * inverse)
        log_total = math.log(n_tags) - log1p(n_tags * inverse - 1.0)  # the total is at most n_tags
        log_sums += where(load_row(lengths) > t, top + log_total + (shift if t else 0.0), 0.0)
    return lane_sum(log_sums)


@inline
def _backward(factors: Floats, lengths: Floats, emitted: Floats, alphas: Floats, pairs: Floats) -> None:
    """Run the backward pass on one group, which turns `alphas` into the marginals.

    It adds to ``pairs[a, b, lane]`` the probability of tag a followed by tag b, divided by that transition's factor.
    """
    n_tags = len(factors)
    beta = alphas[len(alphas) - 1]  # no token uses the last row
    for t in range(int(lengths[0]) - 1, -1, -1):
        alpha, emission = alphas[t], emitted[t]
        for k in range(n_tags):
            tag_beta = where(load_row(lengths) > t + 1, load_row(beta[k]), 1.0)
            store(alpha[k], load_row(alpha[k]) * tag_beta)
            store(emission[k], where(load_row(lengths) > t, load_row(emission[k]) * tag_beta, 0.0))
        if t:
            _step(factors, emission, beta)
            for b in range(0, n_tags, TALL_ROWS):
                next_terms = block(corner(emission, b, 0), TALL_ROWS)
                for a in range(n_tags):
                    sums = corner(pairs[a], b, 0)
                    store(sums, block(sums, TALL_ROWS) + next_terms * load_row(alphas[t - 1, a]))


def viterbi(scores: Floats, transitions: Floats, groups: Groups) -> Integers:
    """Return each token's tag in its sentence's best labelling. Ties go to the lowest tag, from the last token back."""
    tags = np.empty(len(scores), np.int32)
    padded = _padded(transitions)
    groups.each_block(
        lambda block_groups, scratch: _viterbi(scores, padded, block_groups, scratch[0], tags), len(transitions)
    )
    return tags


@kernel
def _viterbi(scores: Floats, transitions: Floats, groups: Groups, best: Floats, tags: Integers) -> None:
    """Fill in `tags`. ``best[t, tag, lane]`` is scratch, for the top score of a labelling up to t that ends in tag."""
    n_tags = len(transitions)
    for group in range(len(groups.starts)):
        starts, lengths = groups.starts[group], groups.lengths[group]
        _into_lanes(scores, starts, lengths, best)
        for t in range(1, int(lengths[0])):
            for b in range(0, n_tags, TALL_ROWS):
                top = load_row(best[t - 1, 0]) + load_broadcast(pointer_to(transitions[0], b), TALL_ROWS)
                for a in range(1, n_tags):
                    top = maximum(
                        load_row(best[t - 1, a]) + load_broadcast(pointer_to(transitions[a], b), TALL_ROWS), top
                    )
                store(corner(best[t], b, 0), top + block(corner(best[t], b, 0), TALL_ROWS))
        # Trace back. Finding the best predecessor of one tag again costs less than storing a back-pointer for each.
        for lane in range(LANES):
            next_tag = -1
            for t in range(int(lengths[lane]) - 1, -1, -1):
                chosen = 0
                best_score = -np.inf
                for a in range(n_tags):
                    score = best[t, a, lane] + (transitions[a, next_tag] if next_tag >= 0 else 0.0)
                    if score > best_score:
                        chosen, best_score = a, score
                tags[starts[lane] + t] = next_tag = chosen
