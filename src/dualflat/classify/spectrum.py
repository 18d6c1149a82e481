"""Scatter matrices by their eigenvalues, so that any ridge costs little, and so does a low rank."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from dualflat.classify.examples import Examples
from dualflat.engine.forms import Quadratic
from dualflat.engine.rows import Rows
from dualflat.engine.threads import gather
from dualflat.numeric import linalg
from dualflat.numeric.arrays import Array

_NARROW = 32  # columns, up to which the engine scores all classes by one matrix product
_CONDITION = 1e8  # past which a ridge would be lost in a matrix


class Spectrum(NamedTuple):
    values: Array  # (r,) the other d − r are 0
    vectors: Array  # (d, r)

    @classmethod
    def of_rows(cls, rows: Array) -> Self:
        """Of rowsᵀ·rows."""
        if len(rows) >= rows.shape[1]:
            return cls.of_matrix(rows.T @ rows)
        values, vectors = np.linalg.eigh(rows @ rows.T)
        kept = values > 1e-11 * values[-1] + 1e-300
        return cls(values[kept], rows.T @ (vectors[:, kept] / np.sqrt(values[kept])))

    @classmethod
    def of_matrix(cls, matrix: Array) -> Self:
        values, vectors = np.linalg.eigh(matrix)
        return cls(np.maximum(values, 0), vectors)

    @property
    def nullity(self) -> int:
        return len(self.vectors) - len(self.values)

    def log_dets(self, ridges: Array) -> Array:
        """log det(S + cI) for each ridge c."""
        return np.log(self.values[:, None] + ridges).sum(axis=0) + self.nullity * np.log(ridges)

    def squares(self, gaps: Array, ridges: Array) -> Array:
        """zᵀ(S + cI)⁻¹z for each row z and ridge c."""
        along = gaps @ self.vectors
        along *= along
        result = along @ (1 / (self.values[:, None] + ridges))
        if self.nullity:
            result += np.maximum(np.vecdot(gaps, gaps) - along.sum(axis=1), 0)[:, None] / ridges
        return result

    def whitened(self, x: Array, ridge: float) -> Array:
        """Rows whose products are xᵀ(S + cI)⁻¹x′."""
        along, scales = x @ self.vectors, (self.values + ridge) ** -0.5
        if not self.nullity:
            return along * scales
        return x * ridge**-0.5 + (along * (scales - ridge**-0.5)) @ self.vectors.T


def squared_distances(
    means: Array, units: Array, spectra: Sequence[Spectrum], ridges: Array
) -> Callable[[Array], Array]:
    """From rows to (rows, means) values of zᵀ(S + cI)⁻¹z, where z is (row − mean) / unit."""
    pairs = list(zip(spectra, ridges, strict=True))
    if means.shape[1] > _NARROW or any(
        s.nullity or s.values[-1] > _CONDITION * c for s, c in pairs
    ):
        return partial(_by_spectra, means, units, spectra, ridges)
    values, vectors = (np.array(part) for part in zip(*spectra, strict=True))
    roots = units[..., None] * vectors * np.sqrt(values + ridges[:, None])[:, None]
    whiteners, variances = linalg.whitener(roots @ roots.mT), np.vecdot(roots, roots)
    return partial(_by_engine, Quadratic(means, whiteners, variances, np.zeros(len(means))))


def _by_spectra(
    means: Array, units: Array, spectra: Sequence[Spectrum], ridges: Array, z: Array
) -> Array:
    return np.hstack(
        each_class(lambda h: spectra[h].squares((z - means[h]) / units[h], ridges[[h]]), means)
    )


def _by_engine(form: Quadratic, z: Array) -> Array:
    z = form.lift.checked(np.ascontiguousarray(z))
    return -2 * form.scores(Rows(z), slice(None), z).clip(max=0).T


def each_class(function: Callable[[int], Any], means: Array) -> list[Any]:
    """A function of each class, on threads if they are wide enough to gain."""
    classes = range(len(means))
    return gather(function, classes) if means.shape[1] > 40 else list(map(function, classes))


class Classes:
    """Rows by class, each less its class's mean and times the root of its weight."""

    def __init__(self, examples: Examples) -> None:
        z, codes, self.counts = examples.x, examples.codes, examples.counts
        order = np.argsort(codes.astype(np.min_scalar_type(len(self.counts))), kind="stable")
        cuts, weights = np.bincount(codes).cumsum()[:-1], examples.row_weights[order]
        self.size, self.residuals = self.counts.sum(), z.take(order, axis=0)
        self.parts = np.split(self.residuals, cuts)
        sums = list(map(np.matmul, np.split(weights, cuts), self.parts))
        self.means = np.array(sums) / self.counts[:, None]
        for part, mean in zip(self.parts, self.means, strict=True):
            part -= mean
        if examples.weights is not None:
            self.residuals *= np.sqrt(weights)[:, None]


class Pooled:
    """The metric of the covariance within classes, shrunk towards a multiple of I.

    The shrinkage is at least `least`, and grows with the columns for each row.
    """

    def __init__(self, residuals: Array, n: float, least: float = 0.0) -> None:
        d, self._spectrum = residuals.shape[1], Spectrum.of_rows(residuals)
        share = least + (1 - least) * d / (d + n)
        self._ridge = share / (1 - share) * max(self._spectrum.values.sum() / d, 1e-6)
        self._scale = (n / (1 - share)) ** 0.5
        logs = self._spectrum.log_dets(np.array([self._ridge]))[0]
        self.log_jacobian = float(d * np.log(self._scale) - logs / 2)

    def __call__(self, z: Array) -> Array:
        return self._spectrum.whitened(z, self._ridge) * self._scale
