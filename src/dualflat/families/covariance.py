"""The ways in which a Gaussian's covariance is stored, each as one small class.

`cov` is the structure's own parameter. A *spread* is the same thing as (…, d) variances or as
(…, d, d) matrices, which is how the engine takes and gives it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from dualflat.engine.kernels.expanded import PRODUCTS, SQUARES
from dualflat.numeric import linalg
from dualflat.numeric.arrays import Array, compact
from dualflat.numeric.domains import POSITIVE, POSITIVE_DEFINITE, Domain
from dualflat.numeric.ratios import itakura_saito
from dualflat.numeric.special import HALF_LOG_TWO_PI


class Structure(ABC):
    ndim: int  # axes of one member's `cov`
    domain: Domain
    order: int  # the second-order terms that the engine sums
    name: str  # of the form that has this structure and no constraint

    def spread(self, cov: Array, d: int) -> Array:
        return cov

    def projected(self, spread: Array) -> Array:
        """The spreads of this structure that best fit rows which have these."""
        return spread

    def variances_of(self, cov: Any, d: int) -> Array:
        return self.variances(self.spread(cov, d))

    def whitened(self, cov: Any, d: int) -> tuple[Callable[[Array], Array], Array]:
        """A function that gives squared Mahalanobis lengths, and the log-density at 0."""
        whitener = self.whitener(self.spread(cov, d))

        def distances(offsets: Array) -> Array:
            z = self.apply(whitener, offsets)
            return np.einsum("...a,...a->...", z, z)

        return distances, self.log_peak(whitener)

    def draws(self, cov: Any, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        """About a mean of 0."""
        return self.apply(self.root(self.spread(cov, size[-1])), rng.standard_normal(size))

    def from_spread(self, spread: Array) -> Array:
        return spread

    @abstractmethod
    def identity(self, d: int) -> Array: ...

    @abstractmethod
    def square(self, x: Array) -> Array:
        """x xᵀ, as a spread."""

    @abstractmethod
    def flatten(self, spread: Array) -> Array:
        """A spread as the second part of t or η."""

    @abstractmethod
    def unflatten(self, flat: Array, d: int) -> Array:
        """The spread of this structure that flattens to `flat`."""

    @abstractmethod
    def multiplicity(self, d: int) -> Array | float:
        """The factors m with ⟨m · flatten(A), flatten(B)⟩ = tr(AB)."""

    @abstractmethod
    def dimension(self, width: int) -> int:
        """The d for which t(x) has this many entries."""

    @abstractmethod
    def variances(self, spread: Array) -> Array: ...

    @abstractmethod
    def inverse(self, spread: Array) -> Array: ...

    @abstractmethod
    def whitener(self, spread: Array) -> Array:
        """The lower triangular W with W Σ Wᵀ = I."""

    @abstractmethod
    def root(self, spread: Array) -> Array:
        """The lower triangular L with L Lᵀ = Σ."""

    @abstractmethod
    def apply(self, spread: Array, vectors: Array) -> Array: ...

    @abstractmethod
    def is_positive(self, spread: Array) -> Array:
        """Whether each spread is positive definite."""

    @abstractmethod
    def log_det_divergence(self, a: Array, b: Array, whitener: Array) -> Array:
        """tr(a b⁻¹) − log det(a b⁻¹) − d, given the whitener of b"""

    @abstractmethod
    def precision(self, whitener: Array) -> Array:
        """WᵀW"""

    def log_peak(self, whitener: Array) -> Array:
        """The log-density at the mean."""
        return np.log(self.variances(whitener)).sum(axis=-1) - whitener.shape[-1] * HALF_LOG_TWO_PI

    @abstractmethod
    def floored(self, spread: Array, floor: Array) -> Array:
        """The likeliest spreads that are at least `floor`."""

    @abstractmethod
    def below(self, spread: Array, floor: Array) -> Array:
        """In how many directions each spread is below `floor`."""

    @abstractmethod
    def log_det_growth(self, z: Array, step: Array) -> Array:
        """log det(I + step·z zᵀ) with z zᵀ taken in this structure."""


class Diagonal(Structure):
    name, ndim, domain, order = "diag", 1, POSITIVE, SQUARES

    def identity(self, d: int) -> Array:
        return np.ones(d)

    def square(self, x: Array) -> Array:
        return x * x

    def flatten(self, spread: Array) -> Array:
        return spread

    def unflatten(self, flat: Array, d: int) -> Array:
        return flat

    def multiplicity(self, d: int) -> float:
        return 1.0

    def dimension(self, width: int) -> int:
        return width // 2

    def variances(self, spread: Array) -> Array:
        return spread

    def inverse(self, spread: Array) -> Array:
        return 1 / spread

    def whitener(self, spread: Array) -> Array:
        return 1 / np.sqrt(spread)

    def root(self, spread: Array) -> Array:
        return np.sqrt(spread)

    def apply(self, spread: Array, vectors: Array) -> Array:
        return spread * vectors

    def is_positive(self, spread: Array) -> Array:
        return np.asarray((spread > 0).all(axis=-1))

    def log_det_divergence(self, a: Array, b: Array, whitener: Array) -> Array:
        return itakura_saito(a, b).sum(axis=-1)

    def precision(self, whitener: Array) -> Array:
        return whitener * whitener

    def floored(self, spread: Array, floor: Array) -> Array:
        return np.maximum(spread, floor)

    def below(self, spread: Array, floor: Array) -> Array:
        return (spread < floor).sum(axis=-1)

    def log_det_growth(self, z: Array, step: Array) -> Array:
        return np.log1p(step[:, None] * z * z).sum(axis=-1)


class Spherical(Diagonal):
    name, ndim = "spherical", 0

    def spread(self, cov: Array, d: int) -> Array:
        return np.repeat(cov[..., None], d, axis=-1)

    def projected(self, spread: Array) -> Array:
        return self.spread(spread.mean(axis=-1), spread.shape[-1])

    def from_spread(self, spread: Array) -> Array:
        return spread[..., 0]

    def flatten(self, spread: Array) -> Array:
        return spread.sum(axis=-1, keepdims=True)

    def unflatten(self, flat: Array, d: int) -> Array:
        return self.spread(flat[..., 0] / d, d)

    def multiplicity(self, d: int) -> float:
        return 1 / d

    def dimension(self, width: int) -> int:
        return width - 1

    def floored(self, spread: Array, floor: Array) -> Array:
        return super().floored(spread, floor.min())

    def below(self, spread: Array, floor: Array) -> Array:
        return super().below(spread, floor.min())

    def log_det_growth(self, z: Array, step: Array) -> Array:
        d = z.shape[-1]
        return d * np.log1p(step * np.vecdot(z, z) / d)


class Full(Structure):
    name, ndim, domain, order = "full", 2, POSITIVE_DEFINITE, PRODUCTS

    def identity(self, d: int) -> Array:
        return np.eye(d)

    def square(self, x: Array) -> Array:
        return linalg.outer(x, x)

    def flatten(self, spread: Array) -> Array:
        return linalg.pack(spread)

    def unflatten(self, flat: Array, d: int) -> Array:
        return linalg.unpack(flat)

    def multiplicity(self, d: int) -> Array:
        return linalg.multiplicity(d)

    def dimension(self, width: int) -> int:
        return int((2 * width) ** 0.5) - 1

    def variances(self, spread: Array) -> Array:
        return linalg.diagonal(spread)

    def inverse(self, spread: Array) -> Array:
        return linalg.inverse(spread)

    def whitener(self, spread: Array) -> Array:
        return linalg.whitener(spread)

    def root(self, spread: Array) -> Array:
        return np.linalg.cholesky(compact(spread, 2))

    def apply(self, spread: Array, vectors: Array) -> Array:
        return linalg.apply(spread, vectors)

    def is_positive(self, spread: Array) -> Array:
        return linalg.has_cholesky(spread)

    def log_det_divergence(self, a: Array, b: Array, whitener: Array) -> Array:
        return linalg.log_det_divergence(a, b, whitener)

    def precision(self, whitener: Array) -> Array:
        return whitener.mT @ whitener

    def floored(self, spread: Array, floor: Array) -> Array:
        floors = _above_rounding(floor, spread)
        too_thin = np.flatnonzero(~linalg.has_cholesky(spread - floors))
        spread = spread.copy() if len(too_thin) else spread
        for j in too_thin:
            if (
                len(spread[j]) > 40
                and (raised := _raised_from_low_rank(spread[j], floors[j])) is not None
            ):
                spread[j] = raised
                continue
            # Clip the eigenvalues relative to the floor at 1, and leave other directions alone.
            values, vectors = scipy.linalg.eigh(spread[j], floors[j], check_finite=False)
            low = values < 1
            lift = floors[j] @ vectors[:, low] * np.sqrt(1 - values[low])
            spread[j] += lift @ lift.T
        return spread

    def below(self, spread: Array, floor: Array) -> Array:
        return np.array(
            [linalg.negative_directions(gap) for gap in spread - _above_rounding(floor, spread)]
        )

    def log_det_growth(self, z: Array, step: Array) -> Array:
        return np.log1p(step * np.vecdot(z, z))


def _raised_from_low_rank(spread: Array, floor: Array) -> Array | None:
    """The same clipping for S = LLᵀ of few columns, as the floor plus what of L stands above it."""
    unit = np.sqrt(floor.diagonal())
    factor, pivots, rank, _ = scipy.linalg.lapack.dpstrf(spread / linalg.outer(unit, unit), lower=1)
    if 2 * rank > len(spread):
        return None
    root = np.tril(factor[:, :rank])[pivots.argsort()] * unit[:, None]
    relative = scipy.linalg.solve_triangular(np.linalg.cholesky(floor), root, lower=True)
    values, vectors = np.linalg.eigh(relative.T @ relative)
    above = root @ (vectors[:, values > 1] * np.sqrt(1 - 1 / values[values > 1]))
    return floor + above @ above.T


def _above_rounding(floor: Array, spread: Array) -> Array:
    """Rounding blurs a matrix by 1e-16 of its own variances, and a floor must stand above that."""
    return floor + max(1e-13, 1e-15 * floor.shape[-1]) * np.abs(spread) * np.eye(floor.shape[-1])


FULL, DIAGONAL, SPHERICAL = Full(), Diagonal(), Spherical()
