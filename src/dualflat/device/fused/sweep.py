"""The sweep over a lifted statistic that is never written out.

Its entry w is u[a] · u[b], for u = (x − origin, 1) and the w-th pair of columns. That covers the
linear, diagonal and full forms. Each program has sums of its own, which are added in order.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from dualflat.device.fused import screen
from dualflat.engine.kernels.expanded import LINEAR, PRODUCTS
from dualflat.numeric.arrays import Array

_FEWEST_SCREENED = 128  # components
_DEAREST_PAIR = 16  # a listed pair costs about as much as so many in a dense product
_PROGRAMS = 1024  # that keep a large GPU busy
_ROWS = 64  # in a tile


class _Lifted(NamedTuple):
    """The first arguments of every kernel."""

    x: Tensor
    origin: Tensor
    pairs: Tensor  # (2, width); the column d is the constant
    n: int
    d: int
    width: int

    @classmethod
    def of(cls, x: Tensor, origin: Tensor, order: int) -> "_Lifted":
        pairs = _pairs(x.shape[1], order, x.device)
        return cls(x.contiguous(), origin, pairs, len(x), x.shape[1], pairs.shape[1])

    def launch(self, kernel: Any, grid: tuple[int, ...], *more: Any) -> None:
        with torch.cuda.device_of(self.x):
            kernel[grid](*self, *more, _ROWS, _tile(self.width, 32), **screen.LAUNCH)


@functools.lru_cache(8)
def _pairs(d: int, order: int, place: torch.device) -> Tensor:
    columns = np.arange(d)
    second = np.triu_indices(d) if order == PRODUCTS else [columns, columns]
    terms = [[[d], [d]], [columns, np.full(d, d)], *[second] * (order != LINEAR)]
    return torch.tensor(np.hstack(terms), dtype=torch.int32, device=place)


def _tile(size: int, most: int) -> int:
    return min(max(16, triton.next_power_of_2(size)), most)


@triton.jit
def _statistic(x, origin, pairs, d, width, rows, entries):
    """Of some rows, which must exist. Entries past the width are 0."""
    product = tl.where(entries < width, 1.0, 0.0).to(tl.float64)[None, :]
    for side in tl.static_range(2):
        columns = tl.load(pairs + side * width + entries, entries < width, d)
        at = x + rows[:, None].to(tl.int64) * d + columns[None, :]
        values = tl.load(at, columns[None, :] < d, 1.0)
        product = product * (values - tl.load(origin + columns, columns < d, 0.0)[None, :])
    return product


@triton.jit
def _scores(
    x,
    origin,
    pairs,
    n,
    d,
    width,
    theta,
    table,
    bests,
    scales,
    k,
    COMPONENTS: tl.constexpr,
    ROWS: tl.constexpr,
    ENTRIES: tl.constexpr,
):
    """The (rows, k) table of scores, each row's best, and its sum of exp(score − best)."""
    rows = tl.minimum(tl.program_id(0) * ROWS + tl.arange(0, ROWS), n - 1)
    best, scale = tl.full((ROWS,), -float("inf"), tl.float64), tl.zeros((ROWS,), tl.float64)
    for first in range(0, k, COMPONENTS):
        own = first + tl.arange(0, COMPONENTS)
        scores = tl.zeros((ROWS, COMPONENTS), tl.float64)
        for start in range(0, width, ENTRIES):
            entries = start + tl.arange(0, ENTRIES)
            is_real = (own[None, :] < k) & (entries[:, None] < width)
            slopes = tl.load(theta + own[None, :] * width + entries[:, None], is_real, 0.0)
            lifted = _statistic(x, origin, pairs, d, width, rows, entries)
            scores = tl.dot(lifted, slopes, scores, out_dtype=tl.float64)
        tl.store(table + rows[:, None].to(tl.int64) * k + own[None, :], scores, own[None, :] < k)
        scores = tl.where(own[None, :] < k, scores, -float("inf"))
        higher = tl.maximum(best, tl.max(scores, 1))
        scale = scale * tl.exp(best - higher) + tl.sum(tl.exp(scores - higher[:, None]), 1)
        best = higher
    tl.store(bests + rows, best)
    tl.store(scales + rows, scale)


@triton.jit
def _table_sums(
    x,
    origin,
    pairs,
    n,
    d,
    width,
    table,
    bests,
    factors,
    cutoff,
    sums,
    k,
    COMPONENTS: tl.constexpr,
    ROWS: tl.constexpr,
    ENTRIES: tl.constexpr,
):
    """A tile of the sums, over one part of the rows."""
    entries = tl.program_id(0) * ENTRIES + tl.arange(0, ENTRIES)
    own = tl.program_id(1) * COMPONENTS + tl.arange(0, COMPONENTS)
    part, found = tl.program_id(2), tl.zeros((COMPONENTS, ENTRIES), tl.float64)
    for start in range(part * ROWS, n, tl.num_programs(2) * ROWS):
        rows = start + tl.arange(0, ROWS)
        is_real = (own[:, None] < k) & (rows[None, :] < n)
        at = table + rows[None, :].to(tl.int64) * k + own[:, None]
        gaps = tl.load(at, is_real, -float("inf")) - tl.load(bests + rows, rows < n, 0.0)[None, :]
        given = tl.where(gaps <= cutoff, 0.0, tl.exp(gaps))
        given *= tl.load(factors + rows, rows < n, 0.0)[None, :]
        lifted = _statistic(x, origin, pairs, d, width, tl.minimum(rows, n - 1), entries)
        found = tl.dot(given, lifted, found, out_dtype=tl.float64)
    out = sums + (part.to(tl.int64) * k + own[:, None]) * width + entries[None, :]
    tl.store(out, found, (own[:, None] < k) & (entries[None, :] < width))


@triton.jit
def _halves(
    x,
    origin,
    pairs,
    n,
    d,
    width,
    scales,
    directions,
    norms,
    padded,
    ROWS: tl.constexpr,
    ENTRIES: tl.constexpr,
):
    """`screen.halved` of the scaled statistic."""
    rows = tl.minimum(tl.program_id(0) * ROWS + tl.arange(0, ROWS), n - 1)
    squares = tl.zeros((ROWS,), tl.float64) + 1e-30
    for start in range(0, width, ENTRIES):
        entries = start + tl.arange(0, ENTRIES)
        t = _statistic(x, origin, pairs, d, width, rows, entries)
        t *= tl.load(scales + entries, entries < width, 0.0)[None, :]
        squares += tl.sum(t * t, 1)
    lengths = tl.sqrt(squares)
    tl.store(norms + rows, lengths.to(tl.float32))
    for start in range(0, padded, ENTRIES):
        entries = start + tl.arange(0, ENTRIES)
        t = _statistic(x, origin, pairs, d, width, rows, entries)
        t *= tl.load(scales + entries, entries < width, 0.0)[None, :] * (1 / lengths)[:, None]
        at = directions + rows[:, None].to(tl.int64) * padded + entries[None, :]
        tl.store(at, t.to(tl.float32).to(tl.float16), entries[None, :] < padded)


@triton.jit
def _pair_scores(
    x,
    origin,
    pairs,
    n,
    d,
    width,
    theta,
    listed_rows,
    listed,
    scores,
    count,
    ROWS: tl.constexpr,
    ENTRIES: tl.constexpr,
):
    places = tl.minimum(tl.program_id(0) * ROWS + tl.arange(0, ROWS), count - 1)
    rows, own = tl.load(listed_rows + places), tl.load(listed + places)
    terms = tl.zeros((ROWS, ENTRIES), tl.float64)
    for start in range(0, width, ENTRIES):
        entries = start + tl.arange(0, ENTRIES)
        slopes = tl.load(
            theta + own[:, None] * width + entries[None, :], entries[None, :] < width, 0.0
        )
        terms += slopes * _statistic(x, origin, pairs, d, width, rows, entries)
    tl.store(scores + places, tl.sum(terms, 1))


@triton.jit
def _pair_sums(
    x,
    origin,
    pairs,
    n,
    d,
    width,
    listed_rows,
    shares,
    edges,
    sums,
    ROWS: tl.constexpr,
    ENTRIES: tl.constexpr,
):
    """Some of one component's sums, over one part of its pairs, which lie between its `edges`."""
    own, k, part = tl.program_id(0), tl.num_programs(0), tl.program_id(2)
    entries = tl.program_id(1) * ENTRIES + tl.arange(0, ENTRIES)
    stop, terms = tl.load(edges + own + 1), tl.zeros((ROWS, ENTRIES), tl.float64)
    for start in range(tl.load(edges + own) + part * ROWS, stop, tl.num_programs(2) * ROWS):
        places = start + tl.arange(0, ROWS)
        rows = tl.load(listed_rows + tl.minimum(places, stop - 1))
        given = tl.load(shares + places, places < stop, 0.0)
        terms += given[:, None] * _statistic(x, origin, pairs, d, width, rows, entries)
    tl.store(
        sums + (part.to(tl.int64) * k + own) * width + entries, tl.sum(terms, 0), entries < width
    )


def sweep(
    x: Any,
    origin: Array,
    order: int,
    theta: Array,
    weights: Any,
    cutoff: float,
    totals: Any,
    sums: Any,
) -> None:
    """As `expanded.sweep`, for soft responsibilities."""
    device, k = x.device, len(theta)
    centre, slopes = device.put(origin), device.put(theta)
    step, is_screened = max(_ROWS, device.entries // k), k >= _FEWEST_SCREENED
    for span in (slice(start, start + step) for start in range(0, len(x), step)):
        lifted = _Lifted.of(x.tensor[span], centre, order)
        own = weights.tensor[span] if len(weights) else None
        listed = _short_lists(lifted, slopes, cutoff) if is_screened else None
        if is_screened := listed is not None:
            totals[span], found = _by_pairs(lifted, slopes, own, cutoff, *listed)
        else:
            totals[span], found = _in_full(lifted, slopes, own, cutoff)
        if found is not None:
            sums.tensor += found


def _in_full(
    lifted: _Lifted, theta: Tensor, weights: Tensor | None, cutoff: float
) -> tuple[Tensor, Tensor | None]:
    (k, width), n = theta.shape, lifted.n
    table, (best, scale), tile = theta.new_empty((n, k)), theta.new_empty((2, n)), _tile(k, 64)
    lifted.launch(_scores, (triton.cdiv(n, _ROWS),), theta, table, best, scale, k, tile)
    totals = best + scale.log()
    if weights is None:
        return totals, None
    tiles = triton.cdiv(width, _tile(width, 32)), triton.cdiv(k, tile)
    sums = theta.new_empty((_parts(tiles, n), k, width))
    lifted.launch(
        _table_sums, (*tiles, len(sums)), table, best, weights / scale, cutoff, sums, k, tile
    )
    return totals, sums.sum(0)


def _parts(tiles: tuple[int, int], rows: int) -> int:
    return max(1, min(triton.cdiv(_PROGRAMS, tiles[0] * tiles[1]), rows // (4 * _ROWS)))


def _short_lists(lifted: _Lifted, theta: Tensor, cutoff: float) -> Any:
    """The rows and components of the pairs that no bound excludes, unless those are too many."""
    # Entries are scaled so that the statistic and the slopes are alike in size.
    u = torch.nn.functional.pad(lifted.x[:: 1 + lifted.n // 256] - lifted.origin, (0, 1), value=1)
    sizes = (u[:, lifted.pairs[0]] * u[:, lifted.pairs[1]]).abs().mean(0)
    slopes = theta - theta.mean(0)  # what all the components share changes no lead
    scales = (slopes.abs().mean(0) / sizes).sqrt().nan_to_num(1, 1).clamp(1e-100, 1e100)
    bias, slopes = -slopes[:, 0], -slopes / scales
    slopes[:, 0], scales[0] = 0, 0
    if (centres := screen.halved_centres(slopes, slopes.norm(dim=1), bias)) is None:
        return None
    padded = centres.directions.shape[1]
    directions, norms = (
        centres.directions.new_empty((lifted.n, padded)),
        centres.terms.new_empty(lifted.n),
    )
    lifted.launch(_halves, (triton.cdiv(lifted.n, _ROWS),), scales, directions, norms, padded)
    points = screen.HalfPoints(directions, norms.where(norms < screen.LONGEST, torch.nan))
    is_listed = screen.near_best(points, centres, -cutoff)
    if _DEAREST_PAIR * int(is_listed.count_nonzero()) > is_listed.numel():
        return None
    return is_listed.nonzero().T.contiguous()


def _by_pairs(
    lifted: _Lifted,
    theta: Tensor,
    weights: Tensor | None,
    cutoff: float,
    rows: Tensor,
    listed: Tensor,
) -> tuple[Tensor, Tensor | None]:
    scores, count = theta.new_empty(len(rows)), len(rows)
    lifted.launch(_pair_scores, (triton.cdiv(count, _ROWS),), theta, rows, listed, scores, count)
    edges = _edges(rows, lifted.n)
    best = torch.segment_reduce(scores, "max", offsets=edges)
    torch.nn.functional.threshold_(scores.sub_(best[rows]), cutoff, -torch.inf).exp_()
    scale = torch.segment_reduce(scores, "sum", offsets=edges)
    totals = best + scale.log()
    if weights is None:
        return totals, None
    return totals, _summed(lifted, rows, listed, scores * (weights / scale)[rows], len(theta))


def _edges(rising: Tensor, count: int) -> Tensor:
    return torch.searchsorted(
        rising, torch.arange(count + 1, device=rising.device).to(rising.dtype)
    )


def _summed(lifted: _Lifted, rows: Tensor, listed: Tensor, shares: Tensor, k: int) -> Tensor:
    rising, order = listed.int().sort(stable=True)
    tiles = k, triton.cdiv(lifted.width, _tile(lifted.width, 32))
    sums = shares.new_empty((_parts(tiles, len(rows) // k), k, lifted.width))
    lifted.launch(
        _pair_sums, (*tiles, len(sums)), rows[order], shares[order], _edges(rising, k), sums
    )
    return sums.sum(0)


def summed_by_label(x: Any, weights: Tensor, labels: Tensor, k: int) -> Tensor:
    lifted = _Lifted.of(x.tensor, x.tensor.new_zeros(x.shape[1]), LINEAR)
    return _summed(lifted, torch.arange(len(x), device=labels.device), labels, weights, k)
