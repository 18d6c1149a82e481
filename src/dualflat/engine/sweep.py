"""Passes over all rows, block by block. Only a requested result is ever as large as the data."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dualflat.engine.forms import IMPOSSIBLE, SUM_CUTOFF, Form
from dualflat.engine.kernels import expanded
from dualflat.engine.lift import Lift
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.engine.threads import fold, gather
from dualflat.numeric.arrays import Array, Matrix

Shares = Callable[[slice], Array]  # a block's (k, rows) responsibilities, before sample weights
Rival = Callable[[Rows], Array]

_POSTERIOR_CUTOFF = -700.0  # just above the denormal numbers

_NO_WEIGHTS, _NO_LABELS, _NO_SUMS = np.empty(0), np.empty(0, dtype=np.int64), np.empty((0, 0))


def sweep(
    rows: Rows, form: Form, hard: bool = False, resolution: Any = 0.0, rival: Rival | None = None
) -> tuple[float, Summary]:
    """Share each row among the components, by softmax or argmax of its scores, and summarise.

    Also returns the weighted sum of the rows' log-sum-exp (or best) scores. `rival` gives each
    row's score under one more component, which takes its share and is not summarised.
    """

    def run(lift: Lift) -> tuple[float, Array]:
        if rival is None and rows.whole is not None and rows.whole.tensors is not None:
            from dualflat.engine import device

            x, weights = rows.whole.tensors
            if device.takes(form, x):
                return device.sums(x, weights, form, lift, hard)
        return rows.across(partial(_sums, form, lift, hard, rival), add)

    return _without_cancellation(run, form.lift, resolution)


def _sums(
    form: Form, lift: Lift, hard: bool, rival: Rival | None, rows: Rows
) -> tuple[float, Array]:
    fused = lift is form.lift and not lift.may_skip_zeros and rival is None
    others = None if rival is None else rival(rows)

    def work(span: slice) -> tuple[float, Array]:
        x, weights = lift.features(rows, span), rows.block_weights(span)
        totals = np.empty(len(weights))
        labels = np.empty(len(weights), dtype=np.int64) if hard else _NO_LABELS
        if fused and _can_fuse(form, x):
            sums = np.zeros((len(lift.anchors), lift.width))
            _fused(form, x, weights, totals, labels, sums)
        else:
            table = form.scores(rows, span, x)
            expanded.share(table, weights, SUM_CUTOFF, totals, labels)
            if others is not None:
                expanded.concede(table, totals, others[span])
            sums = lift.sums(x, table)
        return float(totals @ weights), sums

    return fold(work, spans(rows, lift), add)


def summarise(
    rows: Rows, lift: Lift, shares: Shares | None = None, resolution: Any = 0.0
) -> Summary:
    """The summary under given responsibilities; by default one component takes every row."""

    def run(lift: Lift) -> tuple[float, Array]:
        def work(span: slice) -> tuple[float, Array]:
            weights = rows.block_weights(span)
            table = (
                weights[None] if shares is None else np.multiply(shares(span), weights, order="C")
            )
            return 0.0, lift.sums(lift.features(rows, span), table)

        return fold(work, spans(rows, lift), add)

    return _without_cancellation(run, lift, resolution)[1]


def by_label(labels: Array, k: int) -> Shares:
    return lambda span: labels[span] == np.arange(k)[:, None]


def log_totals(rows: Rows, form: Form, hard: bool = False) -> Array:
    """Each row's log-sum-exp of scores, or if `hard` its best score."""
    totals = np.empty(len(rows))

    def work(span: slice) -> None:
        labels = np.empty(span.stop - span.start, dtype=np.int64) if hard else _NO_LABELS
        _reduce(rows, form, span, totals[span], labels)

    gather(work, spans(rows, form.lift))
    return totals


def assign(rows: Rows, form: Form) -> Array:
    """Each row's best component, the first of equals; −1 if every score is −inf."""
    labels = np.empty(len(rows), dtype=np.int64)

    def work(span: slice) -> None:
        scores = np.empty(span.stop - span.start)
        if _reduce(rows, form, span, scores, labels[span]):
            labels[span][scores == -np.inf] = -1

    gather(work, spans(rows, form.lift))
    return labels


def posteriors(rows: Rows, form: Form) -> tuple[Array, Array]:
    """Each row's softmax of scores, shape (rows, k), and its log-sum-exp."""
    result = np.empty((len(rows), len(form.lift.anchors)))

    def keep(span: slice, table: Array) -> None:
        result[span] = table.T

    return result, each_posterior(rows, form, keep)


def each_posterior(rows: Rows, form: Form, use: Callable[[slice, Array], None]) -> Array:
    """Hand each block's (k, rows) softmax to `use`. Returns the rows' log-sum-exp."""
    totals = np.empty(len(rows))

    def work(span: slice) -> None:
        table = form.scores(rows, span, form.lift.features(rows, span))
        expanded.share(table, np.ones(table.shape[1]), _POSTERIOR_CUTOFF, totals[span], _NO_LABELS)
        use(span, table)
        _restore_infinities(totals[span])

    gather(work, spans(rows, form.lift))
    return totals


def spans(rows: Rows, lift: Lift) -> list[slice]:
    """Blocks that outweigh their Python overhead and their sums, and leave a small table.

    They depend on the job alone, never on the thread count.
    """
    k, m = lift.anchors.shape
    if rows.is_sparse and lift.takes_sparse:
        entries_per_row = 1 + rows.table.nnz // len(rows)
        return rows.spans(max(1, max(1 << 18, 4 * m) // entries_per_row))
    for_work = 16_000_000 // lift.row_cost
    for_memory = (1 << 21) // (k + (lift.entries or m))
    return rows.spans(max(16, min(max(for_work, 1000), for_memory)))


def cost(rows: Rows, lift: Lift) -> float:
    """The work of one sweep, in the units of `Lift.row_cost`."""
    if rows.is_sparse and lift.takes_sparse:
        k, m = lift.anchors.shape
        return 20.0 * (k + 4) * (rows.table.nnz + len(rows) + 4 * m)
    return float((len(rows) if rows.whole is None else rows.whole.census.n) * lift.row_cost)


def _reduce(rows: Rows, form: Form, span: slice, totals: Array, labels: Array) -> bool:
    """Fill a block's totals, and its labels if asked. Returns whether any total is −inf."""
    x = form.lift.features(rows, span)
    if _can_fuse(form, x):
        _fused(form, x, _NO_WEIGHTS, totals, labels, _NO_SUMS)
    else:
        expanded.share(form.scores(rows, span, x), _NO_WEIGHTS, SUM_CUTOFF, totals, labels)
    return _restore_infinities(totals)


def _restore_infinities(totals: Array) -> bool:
    if totals.min() > IMPOSSIBLE:
        return False
    # Input is finite, so NaN can only be the overflow of a hopelessly distant row.
    totals[~(totals > IMPOSSIBLE)] = -np.inf
    return True


def _can_fuse(form: Form, x: Matrix) -> bool:
    return form.theta is not None and isinstance(x, np.ndarray)


def _fused(form: Form, x: Array, weights: Array, totals: Array, labels: Array, sums: Array) -> None:
    lift = form.lift
    assert form.theta is not None
    expanded.sweep(
        x,
        lift.origin,
        lift.order,
        lift.tile,
        form.theta,
        weights,
        SUM_CUTOFF,
        totals,
        labels,
        sums,
    )


def add(a: tuple[float, Array], b: tuple[float, Array]) -> tuple[float, Array]:
    return a[0] + b[0], np.add(a[1], b[1], out=a[1])


def _without_cancellation(
    run: Callable[[Lift], tuple[float, Array]], lift: Lift, resolution: Any
) -> tuple[float, Summary]:
    """Run a pass, and again about the means that it finds if those are far from its anchors."""
    for _ in range(3):
        total, sums = run(lift)
        summary = lift.summary(sums)
        closer = lift.recentred(summary, resolution)
        if closer is None:
            break
        lift = closer
    return total, summary
