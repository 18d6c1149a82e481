"""Scores of rows that a model has not seen, and what is chosen by them."""

from collections.abc import Callable

import numpy as np
from scipy import special

from dualflat.engine.threads import gather
from dualflat.numeric.arrays import Array

Scorer = Callable[[Array], Array]  # from queries to (queries, classes, members) log-scores

_FOLDS, _ENOUGH = 10, 600  # held-out rows


def stratified_folds(
    x: Array, codes: Array, count: int, rng: np.random.Generator | None = None
) -> Array:
    """Each row's fold. Classes are dealt out in turn, and with no `rng` in the order of their rows.

    Copies of a row share a fold, unless copies are the rule.
    """
    n = len(x)
    keys = np.einsum("ia,a->i", x, np.sin(np.arange(1.0, 1 + x.shape[1]))) + 1j * codes
    first, copies = np.unique(keys, return_index=True, return_inverse=True)[1:]
    if len(first) < min(n / 5, 50):
        first = copies = np.arange(n)
    folds, order = (
        np.empty(len(first), dtype=np.intp),
        first if rng is None else rng.random(len(first)),
    )
    folds[np.lexsort([order, codes[first]])] = np.arange(len(first)) % count
    return folds[copies]


def held_out(
    train: Callable[[Array, Array], Scorer], x: Array, codes: Array
) -> tuple[Array, Array]:
    """The scores and labels of some rows, from folds that need no seed.

    A class that is all in one fold is never held out, so there may be no scores at all.
    """
    n, count = len(x), max(_FOLDS, len(x) // _ENOUGH)
    folds = stratified_folds(x, codes, count)
    spread = np.bincount(np.unique(codes * np.int64(count) + folds) // count)
    folds[spread[codes] == 1] = count
    used = [f for f in range(min(count, -(-_ENOUGH * count // n))) if (folds == f).any()]

    def work(fold: int) -> Array:
        scorer, queries = train(x[folds != fold], codes[folds != fold]), x[folds == fold]
        return np.concatenate(gather(scorer, np.array_split(queries, 1 + len(queries) // 320)))

    if not used:
        return np.zeros((0, codes.max() + 1, 0)), codes[:0]
    return np.concatenate(gather(work, used)), np.concatenate([codes[folds == f] for f in used])


def best_member(scores: Array, truth: Array, criterion: str = "errors") -> int:
    """By "errors", with ties going to the least Brier score; by "brier"; or by "log_loss"."""
    shares, each = special.softmax(scores, axis=1), np.arange(len(truth))
    errors = (scores.argmax(axis=1) != truth[:, None]).sum(axis=0)
    if criterion == "log_loss":
        return int((-special.log_softmax(scores, axis=1)[each, truth]).mean(0).round(9).argmin())
    brier = ((shares * shares).sum(axis=1) - 2 * shares[each, truth]).mean(axis=0).round(9)
    return int(np.lexsort((brier, errors * (criterion == "errors")))[0])
