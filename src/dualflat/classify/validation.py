"""Scores of rows that a model has not seen, and what is chosen by them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from dualflat.classify.examples import Examples
from dualflat.engine.sampling import distinct_rows
from dualflat.engine.threads import gather
from dualflat.numeric.arrays import Array

Scorer = Callable[[Array], Array]  # from queries to (queries, classes, members) log-scores

_FOLDS, ENOUGH = 10, 600  # held-out rows
_MIXED = 0.1  # of repeated rows. Fewer conflicts may be slips in labelling copies


def stratified_folds(
    x: Array, codes: Array, count: int, rng: np.random.Generator | None = None
) -> Array:
    """Each row's fold. Classes are dealt out in turn, and with no `rng` in the order of their rows.

    Copies of a row share a fold, unless rows are equal by chance, as new ones will be too.
    """
    cells = distinct_rows(x)[1]
    first, copies = np.unique(cells + 1j * codes, return_index=True, return_inverse=True)[1:]
    if len(first) < min(len(x) / 5, 50) or _are_equal_by_chance(cells, codes):
        first = copies = np.arange(len(x))
    folds = np.empty(len(first), dtype=np.intp)
    order = first if rng is None else rng.random(len(first))
    folds[np.lexsort([order, codes[first]])] = np.arange(len(first)) % count
    return folds[copies]


def _are_equal_by_chance(cells: Array, codes: Array) -> bool:
    """Whether equal rows often differ in their labels, as copies of one observation do not."""
    sizes, some_label = np.bincount(cells), np.empty(cells.max() + 1, codes.dtype)
    some_label[cells] = codes
    is_mixed = np.bincount(cells, codes != some_label[cells]) > 0
    return bool(sizes[is_mixed].sum() > _MIXED * sizes[sizes > 1].sum())


def _folds_of(examples: Examples, count: int) -> Array:
    x, codes = examples.x, examples.codes
    if examples.weights is not None:
        cells = distinct_rows(x)[1]
        # With a row for each cell and class, one held out would leave its cell to the others.
        if len(np.unique(cells + 1j * codes)) == len(x) and _are_equal_by_chance(cells, codes):
            return cells % count
    return stratified_folds(x, codes, count)


class HeldOut(NamedTuple):
    scores: Array  # (rows, classes, members)
    truth: Array
    weights: Array

    def best_member(self, criterion: str = "errors") -> int:
        """By "errors", with ties going to the least Brier score; by "brier"; or by "log_loss".

        With no rows it is the first.
        """
        scores, truth, weights = self
        if not len(truth):
            return 0
        each, weights = np.arange(len(truth)), weights / weights.sum()
        if criterion == "log_loss":
            logs = special.log_softmax(scores, axis=1)[each, truth]
            return int((-weights @ logs).round(9).argmin())
        shares = special.softmax(scores, axis=1)
        errors = (weights @ (scores.argmax(axis=1) != truth[:, None])).round(9)
        brier = (weights @ ((shares * shares).sum(axis=1) - 2 * shares[each, truth])).round(9)
        return int(np.lexsort((brier, errors * (criterion == "errors")))[0])


def held_out(
    train: Callable[[Examples], Scorer],
    examples: Examples,
    least_folds: int = _FOLDS,
    enough: int = ENOUGH,
) -> HeldOut:
    """The scores of `enough` rows, from folds that need no seed.

    A class that is all in one fold is never held out, so there may be no scores at all.
    """
    codes = examples.codes
    n, count = len(codes), max(least_folds, len(codes) // enough)
    folds = _folds_of(examples, count)
    spread = np.bincount(np.unique(codes * np.int64(count) + folds) // count)
    folds[spread[codes] == 1] = count
    used = [f for f in range(min(count, -(-enough * count // n))) if (folds == f).any()]

    def work(fold: int) -> Array:
        scorer, queries = train(examples.take(folds != fold)), examples.x[folds == fold]
        return np.concatenate(gather(scorer, np.array_split(queries, 1 + len(queries) // 320)))

    if not used:
        return HeldOut(np.zeros((0, codes.max() + 1, 0)), codes[:0], np.zeros(0))
    rows = np.concatenate([np.flatnonzero(folds == fold) for fold in used])
    return HeldOut(np.concatenate(gather(work, used)), codes[rows], examples.row_weights[rows])
