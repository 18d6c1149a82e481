"""Scores of rows that a model has not seen, and what is chosen by them."""

from collections.abc import Callable

import numpy as np
from scipy import special

from dualflat.engine.threads import gather
from dualflat.numeric.arrays import Array

Scorer = Callable[[Array], Array]  # from queries to (queries, classes, members) log-scores

_FOLDS, _ENOUGH = 10, 600  # held-out rows


def held_out(
    train: Callable[[Array, Array], Scorer], x: Array, codes: Array
) -> tuple[Array, Array]:
    """The scores and labels of some rows, from stratified folds that need no seed.

    The one row of a class is never held out, so there may be none at all.
    """
    n, count = len(x), max(_FOLDS, len(x) // _ENOUGH)
    folds = np.empty(n, dtype=np.intp)
    folds[np.argsort(codes, kind="stable")] = np.arange(n) % count
    folds[np.bincount(codes)[codes] == 1] = count
    used = [f for f in range(min(count, -(-_ENOUGH * count // n))) if (folds == f).any()]

    def work(fold: int) -> Array:
        scorer, queries = train(x[folds != fold], codes[folds != fold]), x[folds == fold]
        return np.concatenate(gather(scorer, np.array_split(queries, 1 + len(queries) // 320)))

    if not used:
        return np.zeros((0, codes.max() + 1, 0)), codes[:0]
    return np.concatenate(gather(work, used)), np.concatenate([codes[folds == f] for f in used])


def best_member(scores: Array, truth: Array, by_errors: bool = True) -> int:
    """The member with the fewest errors, and of equals the least Brier score; or that alone."""
    shares, each = special.softmax(scores, axis=1), np.arange(len(truth))
    errors = (scores.argmax(axis=1) != truth[:, None]).sum(axis=0)
    brier = ((shares * shares).sum(axis=1) - 2 * shares[each, truth]).mean(axis=0).round(9)
    return int(np.lexsort((brier, errors * by_errors))[0])
