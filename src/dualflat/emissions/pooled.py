"""Covariances that are drawn towards a common shape, by as much as the rows bear out.

    V_j ~ inverse Wishart(ν λ_j Ψ, ν)    Ψ ~ inverse Wishart(κ D, κ), with D diagonal

A large ν gives mclust's VEE and a small one nearly VVV; a large κ makes Ψ diagonal. The V_j have a
variational posterior, and all else is raised in turn by the evidence. Work is in the columns' own
scales, so that units do not matter.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dualflat.emissions.emission import Estimate
from dualflat.emissions.gaussian import GaussianEmission
from dualflat.engine import effort
from dualflat.engine.summary import Summary
from dualflat.numeric import linalg
from dualflat.numeric.arrays import Array
from dualflat.numeric.special import multidigamma_gap, multigamma_excess

_VOLUME_PRIOR = 10  # rows' worth of belief that a volume is the common one
_STEPS = np.array([1, 1 / 8, 1 / 2, 1 / 1.15, 1.15, 2, 8])  # to a strength; the first wins a tie
_STRONGEST = 30  # times the rows, beyond which more strength changes nothing


class Hierarchy(NamedTuple):
    shape: Array  # Ψ
    volumes: Array  # λ
    strength: float  # ν
    diagonal: Array  # D
    diagonal_strength: float  # κ


class PooledEmission(GaussianEmission):
    has_prior = is_iterative = True

    def update(self, summary: Summary, previous: Estimate | None = None) -> Estimate:
        assert summary.spread is not None
        count, live = summary.count, np.flatnonzero(self._varies)
        if not len(live):
            return super().update(summary)
        d, block = len(live), (slice(None), live[:, None], live)
        unit = linalg.outer(self.scale[live], self.scale[live])
        dof = np.maximum(count - 1, 1e-9)  # a row goes to the mean
        blur, spread = self._blur_at(summary.mean), summary.spread[block] / unit
        # Where columns are collinear, rounding errors can outweigh the blur.
        scatter = np.maximum(count, 1e-9)[:, None, None] * self.structure.floored(
            spread + blur, self._blur / 2
        )
        prior: Any = None if previous is None else previous.state
        is_new = prior is None or (len(prior.volumes), len(prior.shape)) != (len(count), d)
        prior = _first(scatter, dof) if is_new else prior
        # With no row to spare after the means, nothing can be learnt of the covariances.
        for _ in range(effort.POOLING_ROUNDS[is_new] if dof.sum() > 1e-3 else 0):
            prior = _improved(prior, scatter, dof)

        total = prior.strength + dof
        own = prior.strength * prior.volumes[:, None, None] * prior.shape + scatter
        own /= total[:, None, None]  # the inverse of the expected precision
        whitener = linalg.whitener(own)
        log_det, precision = (
            -2 * np.log(linalg.diagonal(whitener)).sum(axis=1),
            whitener.mT @ whitener,
        )
        offsets = -0.5 * (multidigamma_gap(total / 2, d) + (precision * blur).sum(axis=(1, 2)))
        fits = count * (offsets - 0.5 * (log_det + (precision * spread).sum(axis=(1, 2))))

        def members(factors: Any) -> Any:
            spread = np.repeat(self.floor[None], len(count), axis=0)  # that of a constant column
            spread[block] = (own.T * factors).T * unit
            return self.members(summary.mean, self.structure.floored(spread, self.floor / 2))

        pooling = prior.strength / total
        # A new row meets the expected covariance, and the errors of the mean and of the shape.
        widening = total / (total - d - 1) * (1 + 1 / np.maximum(count, 1))
        widening *= 1 + pooling * (d + 1) / (prior.diagonal_strength + dof.sum() - d - 1)
        return Estimate(
            members(widening),
            lambda: np.full(len(count), self.rows.columns - d),
            scored=members(1.0),
            offsets=offsets,
            penalty=fits.sum() - _evidence(prior, dof, log_det) + len(count) * self._log_room,
            shrunk=_shrunk(prior, pooling, dof.sum()),
            state=prior,
        )

    @property
    def least_rows(self) -> int:
        return 2

    @cached_property
    def flat_directions(self) -> int:
        return int(np.count_nonzero(~self._varies))

    def update_cost(self, k: int) -> float:
        return 30.0 * k * self.rows.columns**2 * (self.rows.columns + 200)

    @cached_property
    def _log_room(self) -> float:
        """A mean is integrated over a prior as wide as the columns, and not as their scales. Else
        evidence would favour more components wherever some values crowd together."""
        variances = self.pooled.variances[0, : self.rows.columns] / self.scale**2
        return float(np.log(variances[self._varies]).sum() / 2)

    def _blur_at(self, means: Array) -> Array:
        """On a log or power scale, the cells of a grid are wider at one end."""
        if self.rounding is None or not any(self.rounding.scales):
            return self._blur
        own = (self.rounding.least_variances(means) / 3 / self.scale**2)[:, self._varies]
        more = np.maximum(own - self._blur.diagonal(), 0)
        return self._blur + more[..., None] * np.eye(len(self._blur))

    @cached_property
    def _blur(self) -> Array:
        """The variance of a row about its recorded value: a floor, and that of rounding to a grid.

        So tied rows have a spread, and gain a component little.
        """
        gaps = (
            np.diff(np.sort(self._sample[:, self._varies], axis=0), axis=0)
            / self.scale[self._varies]
        )
        is_tie = gaps < 1e-9
        steps = np.where(is_tie, np.inf, gaps).min(axis=0, initial=1.0) * is_tie.any(axis=0)
        floor = (self.floor / linalg.outer(self.scale, self.scale))[
            np.ix_(self._varies, self._varies)
        ]
        ridge = (self.ridge or 0) / self.scale[self._varies] ** 2
        return floor + np.diag(steps**2 / 12 + ridge)


def _first(scatter: Array, dof: Array) -> Hierarchy:
    d, within = scatter.shape[1], scatter.sum(axis=0) / dof.sum()
    diagonal, strength = within.diagonal(), 2.0 * d + 2
    shape = (dof.sum() * within + strength * np.diag(diagonal)) / (dof.sum() + strength)
    return Hierarchy(shape, np.ones(len(dof)), strength, diagonal, strength)


def _improved(prior: Hierarchy, scatter: Array, dof: Array) -> Hierarchy:
    """One round over the volumes, the strength, the shape and the shape's own prior."""
    shape, volumes, nu, diagonal, kappa = prior
    (k, d, _), n, m = scatter.shape, dof.sum(), dof[:, None]
    whitener = linalg.whitener(shape)
    values, vectors = np.linalg.eigh(whitener @ scatter @ whitener.T)
    values, belief = np.maximum(values, 1e-300), _VOLUME_PRIOR * d
    for _ in range(3):  # Newton's method, on a concave function of log λ
        shares = values / (nu * volumes[:, None] + values)
        slope = (nu + dof) * shares.sum(axis=1) - dof * d + belief * (1 / volumes - 1)
        bend = (nu + dof) * (shares * (1 - shares)).sum(axis=1) + belief / volumes
        volumes = volumes * np.exp((slope / bend).clip(-1, 1))
    values = values / volumes[:, None]

    tried = _strengths(nu, d, n)[:, None]
    logs = np.log((tried[..., None] + values) / (tried[..., None] + m)).sum(axis=2)
    gains = (
        multigamma_excess((tried + dof) / 2, d)
        - multigamma_excess(tried / 2, d)
        - (tried + dof) / 2 * logs
    )
    nu = float(tried[gains.sum(axis=1).argmax(), 0])

    # Each of two minorising steps for Ψ is exact at one end of ν, and crawls at the other.
    weights = (nu + m) / (nu + values)
    if nu * k > n:
        root = np.linalg.cholesky(shape)
        pull = root @ ((vectors * (weights * values)[:, None]) @ vectors.mT).sum(axis=0) @ root.T
        shape = (pull + kappa * np.diag(diagonal)) / (n + kappa)
        scales = 1 / _rescaling(linalg.inverse(shape) * pull, n)
    else:
        push = (
            whitener.T @ ((vectors * (nu * weights)[:, None]) @ vectors.mT).sum(axis=0) @ whitener
        )
        a, (b, axes) = (
            k * nu - kappa,
            np.linalg.eigh(push * np.sqrt(linalg.outer(diagonal, diagonal))),
        )
        reach = np.sqrt(a * a + 4 * (b := np.maximum(b, 1e-300)) * kappa)
        sizes, axes = (
            (a + reach) / (2 * b) if a > 0 else 2 * kappa / (reach - a),
            np.sqrt(diagonal)[:, None] * axes,
        )
        shape = (axes * sizes) @ axes.T
        scales = _rescaling(shape * push, k * nu)
    shape = shape * linalg.outer(scales, scales)
    common = np.mean(1 / volumes)  # only the volumes' prior cares how a size is split
    shape, volumes = linalg.symmetrised(shape) / common, volumes * common

    diagonal = 1 / linalg.inverse(shape).diagonal()
    tried = _strengths(kappa, d, n)
    return Hierarchy(
        shape, volumes, nu, diagonal, float(tried[_shape_prior(shape, diagonal, tried, n).argmax()])
    )


def _rescaling(matrix: Array, n: float) -> Array:
    """A Newton step from 1 on n·Σ log s − ½ sᵀ M s.

    Under a large κ, Ψ and D can only move together, and this moves them so.
    """
    step = np.linalg.solve(matrix + n * np.eye(len(matrix)), n - matrix.sum(axis=1))
    return 1 + step / max(1, 4 * np.abs(step).max())


def _strengths(now: float, d: int, n: float) -> Array:
    """Above d + 1, where a covariance has a mean."""
    return d + 1 + ((now - d - 1) * _STEPS).clip(1, _STRONGEST * (n + d))


def _shape_prior(shape: Array, diagonal: Array, kappa: Any, n: float) -> Array:
    """With the factor that makes it the evidence, were all the covariances Ψ itself."""
    d = len(shape)
    distance = linalg.log_det(shape) - np.log(diagonal).sum()  # as tr(D Ψ⁻¹) = d
    return (
        multigamma_excess((kappa + n) / 2, d)
        - multigamma_excess(kappa / 2, d)
        - kappa / 2 * distance
    )


def _evidence(prior: Hierarchy, dof: Array, log_det: Array) -> float:
    shape, volumes, nu, diagonal, kappa = prior
    d, total = len(shape), nu + dof
    own = multigamma_excess(total / 2, d) - multigamma_excess(np.asarray(nu / 2), d) - dof * d / 2
    own += nu / 2 * (linalg.log_det(shape) + d * np.log(volumes)) - total / 2 * log_det
    own -= _VOLUME_PRIOR * d / 2 * (np.log(volumes) + 1 / volumes - 1)
    return float(own.sum() + _shape_prior(shape, diagonal, kappa, dof.sum()))


def _shrunk(prior: Hierarchy, pooling: Array, n: float) -> float:
    """A component that is wholly pooled keeps only its volume, and a diagonal Ψ no correlations."""
    d, kappa = len(prior.shape), prior.diagonal_strength
    return (len(pooling) - 1) * pooling.mean() * (d * (d + 1) / 2 - 1) + kappa / (
        kappa + n
    ) * pooling.mean() * d * (d - 1) / 2
