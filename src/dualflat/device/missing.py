"""The Gaussian kernels for missing values, as `engine.kernels.incomplete` describes them.

Rows that miss as many columns as each other go together, in one batch of small matrices.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dualflat.device.array import version_of
from dualflat.device.sweeps import spans
from dualflat.engine.kernels import incomplete
from dualflat.numeric.arrays import Array

_LOG_TWO_PI = math.log(2 * math.pi)


class _Completed(NamedTuple):
    rows: Tensor  # (n,)
    hidden: Tensor  # (n, h) the columns that each misses
    gaps: Tensor  # (k, n, d) from the centres, with the hidden entries at their means
    factors: Tensor  # (k, n, h, h) Cholesky's, of the hidden entries' precisions


def _completed(x: Any, centres: Array, precisions: Array) -> Iterator[_Completed]:
    table, precision, (k, d) = x.T, x.device.put(precisions), centres.shape
    is_hidden = table.tensor.isnan()
    counts = is_hidden.sum(1)
    for h in counts.unique().tolist():
        alike = (counts == h).nonzero()[:, 0]
        for span in spans(x, k * d * (1 + h), len(alike)):
            rows = alike[span]
            hidden = is_hidden[rows].nonzero()[:, 1].reshape(len(rows), h)
            gaps = (table[rows] - centres[:, None]).tensor.masked_fill_(is_hidden[rows], 0)
            factors = precision[:, hidden[..., None], hidden[:, None]]
            if h:
                places, factors = hidden.expand(k, -1, -1), torch.linalg.cholesky_ex(factors).L
                pulls = (gaps @ precision).gather(2, places)[..., None]
                pulls = torch.linalg.solve_triangular(factors, pulls, upper=False)
                pulls = torch.linalg.solve_triangular(factors.mT, pulls, upper=True)
                gaps.scatter_(2, places, -pulls[..., 0])
            yield _Completed(rows, hidden, gaps, factors)


@version_of(incomplete.score_full)
def _score_full(
    x: Any, centres: Array, precisions: Array, whiteners: Array, bias: Array, peaks: Any, table: Any
) -> None:
    whitener, peak = x.device.put(whiteners).mT, x.device.put(bias[:, None])
    for rows, hidden, gaps, factors in _completed(x, centres, precisions):
        log_root = factors.diagonal(0, 2, 3).log().sum(2)
        peaks.tensor[:, rows] = peak + 0.5 * hidden.shape[1] * _LOG_TWO_PI - log_root
        table.tensor[:, rows] -= 0.5 * (gaps @ whitener).square_().sum(2)


@version_of(incomplete.sum_full)
def _sum_full(
    x: Any, centres: Array, precisions: Array, shares: Any, table: Any, sums: Any
) -> None:
    second, first = sums.tensor[..., :-1], sums.tensor[..., -1]
    identity = x.device.put(np.eye(len(x)))
    for rows, hidden, gaps, factors in _completed(x, centres, precisions):
        weighted = table.tensor[:, rows, None] * gaps
        first += weighted.sum(1)
        second += weighted.mT @ gaps
        if hidden.shape[1]:
            # The hidden entries' covariance is RᵀR. Products add those up in a fixed order.
            roots = torch.linalg.solve_triangular(factors, identity[hidden], upper=False)
            weighted = shares.tensor[:, rows, None, None] * roots
            second += weighted.flatten(1, 2).mT @ roots.flatten(1, 2)


def _gaps(x: Any, centres: Array) -> Iterator[tuple[slice, Any, Any]]:
    """For some rows: which entries are hidden, and the (k, d, rows) gaps, with 0 for those."""
    for span in spans(x, centres.size, x.shape[1]):
        is_hidden = np.isnan(x[:, span])
        yield span, is_hidden, np.where(is_hidden, 0, x[:, span] - centres[..., None])


@version_of(incomplete.score_diagonal)
def _score_diagonal(
    x: Any, centres: Array, precisions: Array, bias: Array, peaks: Any, table: Any
) -> None:
    for span, is_hidden, gaps in _gaps(x, centres):
        peaks[:, span] = bias[:, None] + 0.5 * (_LOG_TWO_PI - np.log(precisions)) @ is_hidden
        table[:, span] -= 0.5 * (precisions[:, None] @ np.square(gaps))[:, 0]


@version_of(incomplete.sum_diagonal)
def _sum_diagonal(
    x: Any, centres: Array, precisions: Array, shares: Any, table: Any, sums: Any
) -> None:
    for span, is_hidden, gaps in _gaps(x, centres):
        weights, unseen = table[:, span, None], shares[:, span] @ is_hidden.T
        sums[..., 0] += (np.square(gaps) @ weights)[..., 0] + unseen / precisions
        sums[..., 1] += (gaps @ weights)[..., 0]
