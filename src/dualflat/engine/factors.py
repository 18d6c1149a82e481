"""Gaussians of low rank in a sweep. Nothing here is as large as columns × columns.

A member is given by its centre c, its noise variances D and a projection P, such that its precision
is D⁻¹ − P Pᵀ. Its factors y have the loadings D P, and given a whole row the mean Pᵀ(x − c) and the
covariance I.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from dualflat.engine.forms import NEVER_THIS_COMPONENT, Form, Quadratic
from dualflat.engine.kernels.expanded import SQUARES
from dualflat.engine.lift import Lift
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.numeric import linalg
from dualflat.numeric.arrays import Array
from dualflat.numeric.special import HALF_LOG_TWO_PI


@dataclass(frozen=True, eq=False)
class FactorLift(Lift):
    """Sums the expected moments of a row and its factors, as a summary with a thin spread."""

    projections: Array = field(kw_only=True)  # (k, d, r)
    noise: Array | None = field(kw_only=True)  # None is for a start, whose factors are only guesses

    has_latents = True

    @cached_property
    def width(self) -> int:
        _, d, r = self.projections.shape
        return 1 + (d + r) * (2 + r)

    def sums(self, x: Array, table: Array, shares: Array | None = None) -> Array:
        """What is hidden has its covariances summed by `shares`, if those differ."""
        (k, d, r), shares = self.projections.shape, table if shares is None else shares
        sums = np.zeros((k, self.width))
        has_missing = self.noise is not None and bool(np.isnan(x.sum()))
        for j in np.flatnonzero(table.any(axis=1)).tolist():
            own = np.flatnonzero(table[j])
            offsets, weights, moments = x[own], table[j, own], sums[j, 1:].reshape(2 + r, d + r)
            offsets -= self.anchors[j]
            if has_missing:
                y = self._completed(j, offsets, shares[j, own], moments)
            else:
                y = offsets @ self.projections[j]
                moments[2:, d:] = np.eye(r) * shares[j].sum() * (self.noise is not None)
            weighted = np.vstack([weights, y.T * weights])
            first, second = weighted @ offsets, weighted @ y
            sums[j, 0], moments[0, :d], moments[0, d:] = weights.sum(), first[0], second[0]
            moments[2:, :d] += first[1:]
            moments[2:, d:] += second[1:]
            moments[1, :d] += weights @ np.square(offsets, out=offsets)
            moments[1, d:] = moments[2:, d:].diagonal()
        return sums

    def summary(self, sums: Array) -> Summary:
        (k, d, r), count = self.projections.shape, sums[:, 0]
        moments = (sums[:, 1:] / (count + (count == 0))[:, None]).reshape(k, 2 + r, d + r)
        mean, spread = moments[:, 0].copy(), moments[:, 1:].mT
        spread = spread - Summary(count, mean, spread).squares(mean)
        if self.noise is None:  # so that the factors start with half of what they could explain
            spread[:, d:] *= 2
        mean[:, :d] += self.anchors
        return Summary(count, mean, spread)

    def recentred(self, summary: Summary, resolution: Any) -> Self | None:
        if self.noise is not None:  # the anchors are the members' centres, which the factors need
            return None
        d = len(self.origin)
        columns = Summary(summary.count, summary.mean[:, :d], summary.variances[:, :d])
        return super().recentred(columns, resolution)

    def hidden_precisions(self, j: int, hidden: Array) -> Array:
        """Of the factors, for rows that hide these columns."""
        assert self.noise is not None
        p = self.projections[j]
        lost = hidden @ linalg.outer(p * self.noise[j, :, None], p).reshape(len(p), -1)
        return np.eye(p.shape[1]) - lost.reshape(len(hidden), *[p.shape[1]] * 2)

    def _completed(self, j: int, offsets: Array, shares: Array, moments: Array) -> Array:
        """The factors' means. Fills in the hidden offsets, and the sums of the covariances."""
        assert self.noise is not None
        (d, r), hidden = self.projections[j].shape, np.isnan(offsets)
        loadings, offsets[hidden] = self.projections[j] * self.noise[j, :, None], 0
        covariances = np.linalg.inv(self.hidden_precisions(j, hidden * 1.0))
        y = np.einsum("iab,ib->ia", covariances, offsets @ self.projections[j])
        offsets += hidden * (y @ loadings.T)
        by_column = ((hidden.T * shares) @ covariances.reshape(len(y), -1)).reshape(d, r, r)
        cross = np.einsum("cab,cb->ca", by_column, loadings)
        moments[1, :d] = np.vecdot(cross, loadings) + self.noise[j] * (shares @ hidden)
        moments[2:, :d], moments[2:, d:] = cross.T, np.tensordot(shares, covariances, 1)
        return y


class Factored(Form):
    """score_j = b_j − ½(‖x − c_j‖² in D_j⁻¹ − ‖P_jᵀ(x − c_j)‖²), in two products for all j."""

    lift: FactorLift
    includes_carrier = True

    def __init__(self, centres: Array, projections: Array, noise: Array, bias: Array) -> None:
        self._diagonal = Quadratic(centres, noise**-0.5, noise, bias)
        self.bias, origin = self._diagonal.bias, self._diagonal.lift.origin
        self.lift = FactorLift(centres, origin, SQUARES, projections=projections, noise=noise)
        self._stacked = np.ascontiguousarray(projections.mT).reshape(-1, len(origin))
        self._shifts = np.einsum("kdr,kd->kr", projections, centres - origin).reshape(-1, 1)

    def scores(self, rows: Rows, span: slice, x: Array) -> Array:
        y = self._stacked @ (x - self.lift.origin).T
        y -= self._shifts
        y = y.reshape(len(self.bias), self.lift.projections.shape[2], len(x))
        return self._diagonal.scores(rows, span, x) + 0.5 * np.einsum("kri,kri->ki", y, y)


class MarginalFactored(Form):
    """The same, with the missing columns integrated out."""

    lift: FactorLift
    includes_carrier = True

    def __init__(self, centres: Array, projections: Array, noise: Array, bias: Array) -> None:
        self._noise, self._bias = noise, np.maximum(bias, NEVER_THIS_COMPONENT)
        self.lift = FactorLift(centres, centres[0], SQUARES, projections=projections, noise=noise)

    def scores(self, rows: Rows, span: slice, x: Array) -> Array:
        self.score_into(x, table := np.empty((len(self._bias), len(x))), table)
        return table

    def score_into(self, x: Array, peaks: Array, table: Array) -> None:
        """As for `Marginal`."""
        hidden = np.isnan(x)
        partial = np.flatnonzero(hidden.any(axis=1))
        lacking = hidden[partial] * 1.0
        for j, noise in enumerate(self._noise):
            offsets = np.where(hidden, 0, x - self.lift.anchors[j])
            pulls = offsets @ self.lift.projections[j]
            y, precisions = pulls.copy(), self.lift.hidden_precisions(j, lacking)
            y[partial] = np.linalg.solve(precisions, pulls[partial, :, None])[..., 0]
            peaks[j] = self._bias[j]
            peaks[j, partial] += lacking @ (0.5 * np.log(noise) + HALF_LOG_TWO_PI)
            peaks[j, partial] -= 0.5 * np.linalg.slogdet(precisions)[1]
            table[j] -= 0.5 * (offsets**2 @ (1 / noise) - np.vecdot(pulls, y))
