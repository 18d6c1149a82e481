"""Scatter matrices by their eigenvalues, so that any ridge costs little, and so does a low rank."""

from typing import NamedTuple, Self

import numpy as np

from dualflat.numeric.arrays import Array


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


class Classes:
    """Rows by class, each less its class's mean."""

    def __init__(self, z: Array, codes: Array) -> None:
        self.counts = np.bincount(codes)
        order = np.argsort(codes.astype(np.min_scalar_type(len(self.counts))), kind="stable")
        self.residuals = z.take(order, axis=0)
        self.parts = np.split(self.residuals, self.counts.cumsum()[:-1])
        self.means = np.array([np.ones(len(part)) @ part / len(part) for part in self.parts])
        for part, mean in zip(self.parts, self.means, strict=True):
            part -= mean


class Pooled:
    """The metric of the covariance within classes, shrunk towards a multiple of I.

    The shrinkage is at least `least`, and grows with the columns for each row.
    """

    def __init__(self, residuals: Array, least: float = 0.0) -> None:
        (n, d), self._spectrum = residuals.shape, Spectrum.of_rows(residuals)
        share = least + (1 - least) * d / (d + n)
        self._ridge = share / (1 - share) * max(self._spectrum.values.sum() / d, 1e-6)
        self._scale = (n / (1 - share)) ** 0.5
        logs = self._spectrum.log_dets(np.array([self._ridge]))[0]
        self.log_jacobian = float(d * np.log(self._scale) - logs / 2)

    def __call__(self, z: Array) -> Array:
        return self._spectrum.whitened(z, self._ridge) * self._scale
