"""Sums and maxima over all the labellings of a sentence: forward-backward, and Viterbi.

A labelling y scores Σ scores[t, y_t] + Σ transitions[y_(t-1), y_t]. Each step of a sentence waits on the one
before, so the lanes hold sentences, of about one length, and a step is a product of matrices.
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
    TALL,
    aligned_zeros,
    at,
    block,
    by_lane,
    by_row,
    corner,
    exp,
    filled,
    lane_sum,
    larger,
    log1p,
    round_up,
    store,
    where,
)
from fastclf.kernels.strips import highest
from fastclf.kernels.threads import BLOCK_CELLS, parallel_map

Result = TypeVar("Result")

MAX_TRANSITION_WEIGHT = 100.0
"""The sums are of probabilities, not their logarithms. Within this bound, no term that underflows could matter."""


class Groups(NamedTuple):
    """Sentences, longest first, as ``[group, lane]``. Those that fill up the last group are empty."""

    starts: Integers
    lengths: Floats

    @classmethod
    def of(cls, starts: Integers) -> "Groups":
        """Given each sentence's first token, and lastly the number of all."""
        order = np.argsort(-np.diff(starts), kind="stable")
        fields = starts[order].astype(np.int64), np.diff(starts)[order].astype(float)
        return cls(*(np.pad(field, (0, -len(order) % LANES)).reshape(-1, LANES) for field in fields))

    def each_block(self, function: Callable[["Groups", Floats], Result], n_tags: int) -> list[Result]:
        """The function also gets room for two values of each tag, at each token of its longest group."""
        work = np.cumsum(self.lengths[:, 0]) * LANES * n_tags * (4 + n_tags / 8)
        cuts = np.flatnonzero(np.diff(work // (2 * BLOCK_CELLS), prepend=-1, append=-1))

        def run(ends: tuple[int, int]) -> Result:
            own = Groups(self.starts[slice(*ends)], self.lengths[slice(*ends)])
            return function(own, aligned_zeros(2, int(own.lengths[0, 0]) + 1, round_up(n_tags, TALL), LANES))

        return parallel_map(run, list(pairwise(cuts.tolist())))


def _padded(matrix: Floats) -> Floats:
    padded = np.zeros((len(matrix), round_up(len(matrix), TALL)))
    padded[:, : len(matrix)] = matrix
    return padded


@inline
def _into_lanes(scores: Floats, starts: Integers, lengths: Floats, out: Floats) -> None:
    """``out[t, tag, lane]``. Past a sentence's end, it is 0."""
    for lane in range(LANES):
        for t in range(int(lengths[0])):
            for k in range(scores.shape[1]):
                out[t, k, lane] = scores[starts[lane] + t, k] if t < lengths[lane] else 0.0


@inline
def _step(factors: Floats, before: Floats, out: Floats) -> None:
    """``out[b] = Σ factors[a, b] * before[a]``"""
    for b in range(0, len(factors), TALL):
        total = by_lane(before[0]) * by_row(at(factors[0], b), TALL)
        for a in range(1, len(factors)):
            total += by_lane(before[a]) * by_row(at(factors[a], b), TALL)
        store(corner(out, b, 0), total)


def forward_backward(scores: Floats, transitions: Floats, groups: Groups) -> tuple[float, Floats]:
    """Replace ``scores[token, tag]`` by its marginal probability.

    Gives the sum of the sentences' log Σ exp(score of a labelling), and the expected count of each transition.
    """
    factors, n_tags = np.exp(transitions - transitions.max()), len(transitions)
    ahead, back = _padded(factors), _padded(factors.T)

    def add_up(own: Groups, space: Floats) -> tuple[float, Floats]:
        pairs = aligned_zeros(*ahead.shape, LANES)
        log_sum = _forward_backward(scores, ahead, back, transitions.max(), own, space[0], space[1], pairs)
        return log_sum, pairs.sum(axis=2)[:, :n_tags]

    parts = groups.each_block(add_up, n_tags)
    return math.fsum(part[0] for part in parts), factors * sum(part[1] for part in parts)


@kernel
def _forward_backward(
    scores: Floats,
    ahead: Floats,
    back: Floats,
    shift: float,
    groups: Groups,
    emitted: Floats,
    alphas: Floats,
    pairs: Floats,
) -> float:
    log_sum = 0.0
    for group in range(len(groups.starts)):
        starts, lengths = groups.starts[group], groups.lengths[group]
        _into_lanes(scores, starts, lengths, emitted)
        log_sum += _forward(ahead, shift, lengths, emitted, alphas)
        _backward(back, lengths, emitted, alphas, pairs)
        for lane in range(LANES):
            for t in range(int(lengths[lane])):
                for k in range(scores.shape[1]):
                    scores[starts[lane] + t, k] = alphas[t, k, lane]
    return log_sum


@inline
def _forward(factors: Floats, shift: float, lengths: Floats, emitted: Floats, alphas: Floats) -> float:
    """``alphas[t]`` becomes p(tag | the tokens up to t), and ``emitted[t]`` what took it there from the step's sum."""
    n_tags, log_sums = len(factors), filled(0.0)
    for t in range(int(lengths[0])):
        alpha, own, top, total = alphas[t], emitted[t], highest(emitted[t], n_tags, 0), filled(0.0)
        if t:
            _step(factors, alphas[t - 1], alpha)
        for k in range(n_tags):
            power = exp(by_lane(own[k]) - top)
            share = power * by_lane(alpha[k]) if t else power
            total += share
            store(own[k], power)
            store(alpha[k], share)
        inverse = 1.0 / total
        for k in range(n_tags):
            store(own[k], by_lane(own[k]) * inverse)
            store(alpha[k], by_lane(alpha[k]) * inverse)
        log_total = math.log(n_tags) - log1p(n_tags * inverse - 1.0)  # the total is at most n_tags
        log_sums += where(by_lane(lengths) > t, top + log_total + (shift if t else 0.0), 0.0)
    return lane_sum(log_sums)


@inline
def _backward(factors: Floats, lengths: Floats, emitted: Floats, alphas: Floats, pairs: Floats) -> None:
    """`alphas` become the marginals. ``pairs[a, b, lane]`` gains p(a, then b) over that transition's factor."""
    n_tags, beta = len(factors), alphas[len(alphas) - 1]
    for t in range(int(lengths[0]) - 1, -1, -1):
        alpha, own = alphas[t], emitted[t]
        for k in range(n_tags):
            later = where(by_lane(lengths) > t + 1, by_lane(beta[k]), 1.0)
            store(alpha[k], by_lane(alpha[k]) * later)
            store(own[k], where(by_lane(lengths) > t, by_lane(own[k]) * later, 0.0))
        if t:
            _step(factors, own, beta)
            for b in range(0, n_tags, TALL):
                after = block(corner(own, b, 0), TALL)
                for a in range(n_tags):
                    sums = corner(pairs[a], b, 0)
                    store(sums, block(sums, TALL) + after * by_lane(alphas[t - 1, a]))


def viterbi(scores: Floats, transitions: Floats, groups: Groups) -> Integers:
    """Each token's tag in its sentence's best labelling. Ties go to the lowest tag, from the last token back."""
    tags, padded = np.empty(len(scores), np.int32), _padded(transitions)
    groups.each_block(lambda own, space: _viterbi(scores, padded, own, space[0], tags), len(transitions))
    return tags


@kernel
def _viterbi(scores: Floats, transitions: Floats, groups: Groups, best: Floats, tags: Integers) -> None:
    n_tags = len(transitions)
    for group in range(len(groups.starts)):
        starts, lengths = groups.starts[group], groups.lengths[group]
        _into_lanes(scores, starts, lengths, best)
        for t in range(1, int(lengths[0])):
            for b in range(0, n_tags, TALL):
                top = by_lane(best[t - 1, 0]) + by_row(at(transitions[0], b), TALL)
                for a in range(1, n_tags):
                    top = larger(by_lane(best[t - 1, a]) + by_row(at(transitions[a], b), TALL), top)
                store(corner(best[t], b, 0), top + block(corner(best[t], b, 0), TALL))
        for lane in range(LANES):  # to find one best predecessor again costs less than to note them all
            after = -1
            for t in range(int(lengths[lane]) - 1, -1, -1):
                chosen, most = 0, -np.inf
                for a in range(n_tags):
                    score = best[t, a, lane] + (transitions[a, after] if after >= 0 else 0.0)
                    if score > most:
                        chosen, most = a, score
                tags[starts[lane] + t] = after = chosen
