"""The kernels of a sweep in plain PyTorch. Each stands for the host's kernel of the same name."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dualflat.device.array import DeviceArray, tensor_of, version_of
from dualflat.engine.kernels import centred, codes, expanded, softmax, student
from dualflat.engine.kernels.expanded import LINEAR, PRODUCTS
from dualflat.numeric.arrays import Array
from dualflat.tables.background import flat_log_density


def spans(x: Any, width: int, n: int | None = None) -> Iterator[slice]:
    """Of the rows of x, or of n other things, such that so many entries for each fit at once."""
    step = max(1, x.device.entries // width)
    return (slice(start, start + step) for start in range(0, len(x) if n is None else n, step))


def _lifted(u: Tensor, order: int) -> Tensor:
    """(1, u, second-order terms of u), with a column for each row of u."""
    (n, d), place = u.shape, 1 + u.shape[1]
    second = 0 if order == LINEAR else d * (d + 1) // 2 if order == PRODUCTS else d
    lifted = u.new_empty((place + second, n))
    lifted[0], lifted[1:place] = 1, u.T
    u = lifted[1:place]
    if order == PRODUCTS:
        for a in range(d):
            torch.mul(u[a], u[a:], out=lifted[place : (place := place + d - a)])
    elif order != LINEAR:
        torch.mul(u, u, out=lifted[place:])
    return lifted


def _summed(shares: Tensor, lifted: Tensor) -> Tensor:
    """shares · liftedᵀ. A small result would leave most of a GPU idle, so its rows are split."""
    (k, n), width = shares.shape, len(lifted)
    parts = min(128, (1 << 20) // (k * width), n // 256)
    if parts < 2:
        return shares @ lifted.T
    even = n - n % parts
    first, second = (x[:, :even].unflatten(1, (parts, -1)).movedim(1, 0) for x in (shares, lifted))
    return (first @ second.mT).sum(0) + shares[:, even:] @ lifted[:, even:].T


def summed_by_label(x: Any, weights: Any, labels: Tensor, k: int) -> Tensor:
    """Σ weight·(1, x) for each label, in a fixed order, which a scatter would not keep."""
    if x.device.fuses:
        from dualflat.device.fused.sweep import summed_by_label

        return summed_by_label(x, weights.tensor, labels, k)
    sums, each = x.tensor.new_zeros((k, 1 + x.shape[1])), x.device.put(np.arange(k)[:, None])
    for span in spans(x, sum(sums.shape)):
        shares = (labels[span] == each) * weights.tensor[span]
        sums += _summed(shares, _lifted(x.tensor[span], LINEAR))
    return sums


@version_of(expanded.share)
def _share(table: Any, weights: Any, cutoff: float, totals: Any, labels: Any) -> None:
    scores = table.tensor
    if len(labels):
        totals[:], labels[:] = scores.max(0)
        if len(weights):
            scores.zero_().scatter_(0, labels.tensor[None], weights.tensor[None])
        return
    best = scores.amax(0)
    torch.nn.functional.threshold_(scores.sub_(best), cutoff, -torch.inf).exp_()
    scale = scores.sum(0)
    totals[:] = best + scale.log()
    if len(weights):
        scores *= tensor_of(weights, table.device) / scale


@version_of(expanded.add_background)
def _add_background(table: Any, totals: Any, rival: Any) -> None:
    whole = np.logaddexp(totals, rival)
    table *= np.exp(totals - whole)
    totals[:] = whole


@version_of(expanded.score)
def _score(x: Any, origin: Array, order: int, tile: int, theta: Array, table: Any) -> None:
    slopes = x.device.put(theta)
    for span in spans(x, theta.shape[1]):
        table[:, span] = slopes @ _lifted((x[span] - origin).tensor, order)


@version_of(expanded.add)
def _add(x: Any, origin: Array, order: int, tile: int, table: Any, sums: Any) -> None:
    for span in spans(x, sums.shape[1]):
        sums.tensor += _summed(table.tensor[:, span], _lifted((x[span] - origin).tensor, order))


@version_of(expanded.sweep)
def _sweep(
    x: Any,
    origin: Array,
    order: int,
    tile: int,
    theta: Array,
    weights: Any,
    cutoff: float,
    totals: Any,
    labels: Any,
    sums: Any,
) -> None:
    if x.device.fuses and x.device.multiplies_doubles and not len(labels):
        from dualflat.device.fused.sweep import sweep

        return sweep(x, origin, order, theta, weights, cutoff, totals, sums)
    slopes = x.device.put(theta)
    for span in spans(x, sum(theta.shape)):
        lifted = _lifted((x[span] - origin).tensor, order)
        table = DeviceArray(slopes @ lifted, x.device)
        _share(table, weights[span], cutoff, totals[span], labels[span])
        if len(weights):
            sums.tensor += _summed(table.tensor, lifted)


def _about_centres(x: Any, which: Array, centres: Array) -> Iterator[tuple[Array, Tensor]]:
    """Some of the components at a time, and the rows' (components, rows, columns) gaps."""
    for span in spans(x, x.size, len(which)):
        yield which[span], (x - centres[which[span], None]).tensor


@version_of(centred.score_diagonal)
def _score_diagonal(
    x: Any, which: Array, centres: Array, whiteners: Array, bias: Array, table: Any
) -> None:
    put = x.device.put
    for own, gaps in _about_centres(x, which, centres):
        squares = gaps.mul_(put(whiteners[own, None])).square_().sum(2)
        table[own] = put(bias[own, None]) - 0.5 * squares


@version_of(centred.score_triangular)
def _score_triangular(
    x: Any, which: Array, centres: Array, panels: Array, height: int, bias: Array, table: Any
) -> None:
    put, d = x.device.put, x.shape[1]
    is_stored = np.arange(d) < (np.arange(d)[:, None] // height + 1) * height
    for own, gaps in _about_centres(x, which, centres):
        whiteners = np.zeros((len(own), d, d))
        whiteners[:, is_stored] = panels[own]
        table[own] = put(bias[own, None]) - 0.5 * (gaps @ put(whiteners).mT).square_().sum(2)


@version_of(centred.sum_columns)
def _sum_columns(x: Any, which: Array, centres: Array, table: Any, sums: Any) -> None:
    for own, gaps in _about_centres(x, which, centres):
        shares = table[own].tensor[:, None]
        moments = [shares.sum(2, True), shares @ gaps, shares @ gaps.square_()]
        sums[own] = torch.cat(moments, 2)[:, 0, : sums.shape[1]]


@version_of(centred.sum_products)
def _sum_products(x: Any, which: Array, centres: Array, table: Any, sums: Any) -> None:
    first, second = map(x.device.put, np.triu_indices(x.shape[1]))
    for own, gaps in _about_centres(x, which, centres):
        shares = table[own].tensor[..., None]
        products = (weighted := shares * gaps).mT @ gaps
        sums[own] = torch.cat([shares.sum(1), weighted.sum(1), products[:, first, second]], 1)


@version_of(student.rescore)
def _rescore(table: Any, constants: Array, seen: Any, logs: Any, inverses: Any) -> None:
    df, core_peak, bias = constants[..., None]
    excess = ((core_peak - table) * (2 / df)).clip(0, 1e300)
    logs[:], inverses[:] = np.log1p(excess), 1 / (1 + excess)
    table[:] = bias - 0.5 * (df + seen) * logs


@version_of(student.reweigh)
def _reweigh(table: Any, df: Array, seen: Any, logs: Any, inverses: Any, sums: Any) -> None:
    weighted = table * inverses * (1 + seen / df[:, None])
    terms = table * logs, table * inverses, weighted * inverses, table
    sums += np.column_stack([term.sum(axis=1) for term in terms])
    table[:] = weighted


def _indicators(x: Any, count: int) -> Iterator[tuple[slice, Any]]:
    """For codes that are (columns, rows)."""
    for span in spans(x, len(x) * count, x.shape[1]):
        is_code = x[:, None, span] == np.arange(1, count + 1)[:, None]
        yield span, is_code.reshape(len(x) * count, -1).astype(float)


@version_of(codes.score)
def _score_codes(x: Any, theta: Array, table: Any) -> None:
    for span, indicators in _indicators(x, (theta.shape[1] - 1) // len(x)):
        table[:, span] = theta[:, :1] + theta[:, 1:] @ indicators


@version_of(codes.add)
def _add_codes(x: Any, table: Any, sums: Any) -> None:
    for span, indicators in _indicators(x, sums.shape[1] // len(x)):
        sums.tensor += _summed(table.tensor[:, span], indicators.tensor)


@version_of(softmax.curvature)
def _curvature(z: Any, chances: Any, weights: Any, out: Any) -> None:
    first, second = np.triu_indices(len(chances), 1)
    for span in spans(z, sum(out.shape)):
        pairs = chances[first, span] * chances[second, span] * weights[span]
        out.tensor += _summed(pairs.tensor, _lifted(z[span].tensor, PRODUCTS))


@version_of(flat_log_density)
def _flat_log_density(x: Any, centres: Array, scales: Array, out: Any) -> None:
    used = np.flatnonzero(scales)
    reach = np.abs(x[:, used] - centres[used]) / scales[used]
    terms = -np.log(2.2 * scales[used]) - 2 * np.log(10 * np.maximum(reach, 1) - 9)
    out[:] = np.where(np.isnan(reach), 0, terms).sum(axis=1)
