"""Passes over all rows, block by block. Only a requested result is ever as large as the data."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from dualflat.engine.forms import IMPOSSIBLE, SUM_CUTOFF, Form
from dualflat.engine.kernels import expanded
from dualflat.engine.lift import Lift
from dualflat.engine.rows import Rows
from dualflat.engine.shortlists import STEP_CUTOFF, Distances, shortlist
from dualflat.engine.summary import Summary
from dualflat.engine.threads import fold, gather
from dualflat.numeric.arrays import Array, Matrix

Shares = Callable[[slice], Array]  # a block's (k, rows) responsibilities, before sample weights
# Turns a block's (k, rows) scores into weighted responsibilities, in place, and gives each row's
# log-likelihood. The last argument asks for hard labels.
Inference = Callable[[Rows, slice, Array, bool], Array]

_POSTERIOR_CUTOFF = -700.0  # just above the denormal numbers

_NO_WEIGHTS, _NO_LABELS, _NO_SUMS = np.empty(0), np.empty(0, dtype=np.int64), np.empty((0, 0))


def softmax(rows: Rows, span: slice, table: Array, hard: bool) -> Array:
    """The usual inference, and the only one that is fused with scoring and summing."""
    totals = np.empty(table.shape[1], like=table)
    expanded.share(table, rows.block_weights(span), SUM_CUTOFF, totals, _labels(rows, span, hard))
    return totals


def sweep(
    rows: Rows,
    form: Form,
    hard: bool = False,
    resolution: Any = 0.0,
    infer: Inference = softmax,
    distances: Distances | None = None,
) -> tuple[float, Summary]:
    """Share each row among the components. Gives the total log-likelihood, and their summary.

    If the means turn out far from where they were summed, the pass is repeated about them.
    `distances` carries bounds from one sweep of the same rows to the next.
    """
    form = _in_precision(form, rows)
    lift: Any = form.lift
    for _ in range(3):
        work = partial(_sums, form, lift, hard, infer)
        whole = rows.backend or rows.full
        total, sums = work(rows, distances) if whole is None else whole.fold(work, add)
        summary = lift.summary(sums)
        if (lift := lift.recentred(summary, resolution)) is None:
            break
    return total, summary


def log_likelihood(rows: Rows, form: Form, infer: Inference = softmax) -> float:
    """The total that `sweep` gives, without the cost of its summary."""
    work = partial(_sums, _in_precision(form, rows), None, False, infer)
    return rows.swept(work, add)[0]


def summarise(
    rows: Rows, lift: Lift, shares: Shares | None = None, resolution: Any = 0.0
) -> Summary:
    """The summary under given responsibilities; by default one component takes every row."""
    here = rows.local if rows.device is None else replace(rows.local, device=None)
    return sweep(here, _Given(lift, shares), False, resolution, _as_given)[1]


class _Given(Form):
    def __init__(self, lift: Lift, shares: Shares | None) -> None:
        self.lift, self._shares = lift, shares

    def scores(self, rows: Rows, span: slice, x: Matrix) -> Array:
        weights, shares = rows.block_weights(span), self._shares
        return weights[None] if shares is None else np.multiply(shares(span), weights, order="C")


def _as_given(rows: Rows, span: slice, table: Array, hard: bool) -> Array:
    return np.zeros(table.shape[1])


def _in_precision(form: Form, rows: Rows) -> Form:
    """An expansion about one origin has no digits to spare in float32."""
    device = rows.device if rows.remote is None else rows.remote.device
    if device is None or device.has_doubles:
        return form
    _check_precision(form, rows)
    return form.centred()


def _check_precision(form: Form, rows: Rows) -> None:
    if rows.remote is not None and not rows.remote.device.has_doubles and form.needs_doubles:
        raise NotImplementedError("these scores would cancel in float32")


def _sums(
    form: Form,
    lift: Lift | None,
    hard: bool,
    infer: Inference,
    rows: Rows,
    distances: Distances | None = None,
) -> tuple[float, Array]:
    """Of the rows that are here. With no `lift`, only their total."""
    _check_precision(form, rows)
    in_full, short = partial(_block_sums, form, lift, hard, infer, rows), None
    if infer is softmax and (lift is None or lift is form.lift) and rows.remote is None:
        short = shortlist(form, rows, SUM_CUTOFF if lift is None else STEP_CUTOFF, distances)
    if short is None:
        return fold(in_full, spans(rows, lift or form.lift), add)

    def work(span: slice) -> tuple[float, Array]:
        x, weights = form.lift.features(rows, span), rows.block_weights(span)
        totals, sums = np.empty(len(weights)), _no_sums(rows, lift)
        own = _NO_WEIGHTS if lift is None else weights
        done = short.sweep(span, x, own, totals, _labels(rows, span, hard), sums)
        first = float(totals[:done] @ weights[:done]), sums
        return reduce(add, map(in_full, _rest(rows, form.lift, span, done)), first)

    return fold(work, rows.spans(short.block_rows), add)


def _rest(rows: Rows, lift: Lift, span: slice, done: int) -> list[slice]:
    """The blocks that a short list has left."""
    step = _block_rows(rows, lift)
    return [slice(i, min(i + step, span.stop)) for i in range(span.start + done, span.stop, step)]


def _no_sums(rows: Rows, lift: Lift | None) -> Array:
    return np.zeros((0, 0) if lift is None else (len(lift.anchors), lift.width), like=rows.remote)


def _block_sums(
    form: Form, lift: Lift | None, hard: bool, infer: Inference, rows: Rows, span: slice
) -> tuple[float, Array]:
    x, weights = form.lift.features(rows, span), rows.block_weights(span)
    skips_zeros = lift is not None and lift.may_skip_zeros and rows.remote is None
    is_plain = lift is None or (lift is form.lift and not skips_zeros)
    if infer is softmax and is_plain and form.fuses(x):
        totals, sums = np.empty(len(weights), like=weights), _no_sums(rows, lift)
        form.fused(
            x, _NO_WEIGHTS if lift is None else weights, totals, _labels(rows, span, hard), sums
        )
    else:
        totals = infer(rows, span, table := form.scores(rows, span, x), hard)
        sums = np.zeros((0, 0)) if lift is None else lift.sums(x, table)
    return float(totals @ weights), sums


def _labels(rows: Rows, span: slice, hard: bool) -> Array:
    return np.empty(span.stop - span.start, np.int64, like=rows.remote) if hard else _NO_LABELS


def by_label(labels: Array, k: int) -> Shares:
    return lambda span: labels[span] == np.arange(k)[:, None]


def log_totals(rows: Rows, form: Form, hard: bool = False) -> Array:
    """Each row's log-sum-exp of scores, or if `hard` its best score."""
    totals = np.empty(len(rows), like=rows.remote)

    def keep(span: slice, own: Array, _: Array) -> None:
        totals[span] = own

    _reduce(rows, form, hard, keep)
    return totals


def assign(rows: Rows, form: Form) -> Array:
    """Each row's best component, the first of equals; −1 if every score is −inf."""
    labels = np.empty(len(rows), np.int64, like=rows.remote)

    def keep(span: slice, scores: Array, own: Array) -> None:
        labels[span] = own if scores.min() > -np.inf else np.where(scores > -np.inf, own, -1)

    _reduce(rows, form, True, keep)
    return labels


def posteriors(rows: Rows, form: Form) -> tuple[Array, Array]:
    """Each row's softmax of scores, shape (rows, k), and its log-sum-exp."""
    result = np.empty((len(rows), len(form.lift.anchors)), like=rows.remote)

    def keep(span: slice, table: Array) -> None:
        result[span] = table.T

    return result, each_posterior(rows, form, keep)


def each_posterior(rows: Rows, form: Form, use: Callable[[slice, Array], None]) -> Array:
    """Hand each block's (k, rows) softmax to `use`. Returns the rows' log-sum-exp."""
    totals = np.empty(len(rows), like=rows.remote)
    form = _in_precision(form, rows)

    def work(span: slice) -> None:
        table = form.scores(rows, span, form.lift.features(rows, span))
        ones = np.ones(table.shape[1], like=table)
        expanded.share(table, ones, _POSTERIOR_CUTOFF, totals[span], _NO_LABELS)
        use(span, table)
        _with_infinities(totals[span])

    gather(work, spans(rows, form.lift))
    return totals


def spans(rows: Rows, lift: Lift) -> list[slice]:
    """Blocks that outweigh their Python overhead and their sums, and leave a small table.

    They depend on the job alone, never on the thread count.
    """
    return rows.spans(_block_rows(rows, lift))


def _block_rows(rows: Rows, lift: Lift) -> int:
    k, m = lift.anchors.shape
    if rows.is_sparse and lift.takes_sparse:
        entries_per_row = 1 + rows.table.nnz // len(rows)
        return max(1, max(1 << 18, 4 * m) // entries_per_row)
    for_work = 16_000_000 // lift.row_cost
    for_memory = (1 << 21) // (k + (lift.entries or m))
    return max(16, min(max(for_work, 1000), for_memory) if rows.remote is None else for_memory)


def cost(rows: Rows, lift: Lift) -> float:
    """The work of one sweep, in the units of `Lift.row_cost`."""
    if rows.is_sparse and lift.takes_sparse:
        k, m = lift.anchors.shape
        return 20.0 * (k + 4) * (rows.table.nnz + len(rows) + 4 * m)
    return float((len(rows) if rows.full is None else rows.full.totals.n) * lift.row_cost)


def _reduce(
    rows: Rows, form: Form, hard: bool, keep: Callable[[slice, Array, Array], None]
) -> None:
    """Hand `keep` each block's totals, and if `hard` its labels."""
    form = _in_precision(form, rows)

    def in_full(span: slice) -> None:
        x, labels = form.lift.features(rows, span), _labels(rows, span, hard)
        totals = np.empty(span.stop - span.start, like=rows.remote)
        if form.fuses(x):
            form.fused(x, _NO_WEIGHTS, totals, labels, _NO_SUMS)
        else:
            expanded.share(form.scores(rows, span, x), _NO_WEIGHTS, SUM_CUTOFF, totals, labels)
        keep(span, _with_infinities(totals), labels)

    if rows.remote is not None or (short := shortlist(form, rows, SUM_CUTOFF)) is None:
        gather(in_full, spans(rows, form.lift))
        return

    def work(span: slice) -> None:
        x, labels = form.lift.features(rows, span), _labels(rows, span, hard)
        totals = np.empty(span.stop - span.start)
        if done := short.sweep(span, x, _NO_WEIGHTS, totals, labels, _NO_SUMS):
            keep(slice(span.start, span.start + done), totals[:done], labels[:done])
        gather(in_full, _rest(rows, form.lift, span, done))

    gather(work, rows.spans(short.block_rows))


def _with_infinities(totals: Array) -> Array:
    # Input is finite, so NaN can only be the overflow of a hopelessly distant row.
    if not totals.min() > IMPOSSIBLE:
        totals[~(totals > IMPOSSIBLE)] = -np.inf
    return totals


def add(a: tuple[float, Array], b: tuple[float, Array]) -> tuple[float, Array]:
    return a[0] + b[0], np.add(a[1], b[1], out=a[1])
