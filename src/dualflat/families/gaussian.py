"""The multivariate Gaussian."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dualflat.families import gaussian_geometry
from dualflat.families.covariance import Structure
from dualflat.families.distribution import Distribution
from dualflat.families.family import Family, Parameter, Params, Size
from dualflat.families.forms import BASIC_FORMS, FORMS, CovarianceForm
from dualflat.families.low_rank import LOW_RANK, Factors
from dualflat.families.normal import Normal
from dualflat.families.registry import register
from dualflat.numeric import checks, linalg
from dualflat.numeric.arrays import Array, concat
from dualflat.numeric.domains import POSITIVE, REAL


class _Unsaid(str):
    """A default that can be told from the same word, given."""


UNSAID_FULL = _Unsaid("full")


@register(*({"covariance": form} for form in BASIC_FORMS))
@dataclass(frozen=True, repr=False)
class Gaussian(Family):
    """A vector of correlated measurements: N(mean, cov)

    Its parameters are `mean` and `cov`. The sufficient statistic t(x) is x and then the upper
    triangle of x xᵀ, row by row.

    Parameters
    ----------
    covariance : str, default "full"
        How `cov` is stored: a matrix for "full"; a vector of variances for "diag", where t(x) = (x,
        x²); or one variance for "spherical", where t(x) = (x, ‖x‖²). "tied", "pooled" and mclust's
        codes, such as "VEV", are one of those with a constraint on the components of a fitted
        mixture. "low_rank" has `loadings` W and `noise` variances D in place of `cov`, which is
        then W Wᵀ + D.
    rank : int or "auto", default "auto"
        The number of columns of W. A fit chooses "auto" by the likelihood of held-out rows.

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.Gaussian().at(mean=[0, 0], cov=[[2, 1], [1, 2]]).logpdf([0, 0]).round(3))
    -2.387
    >>> p = families.Gaussian("low_rank").at(mean=[0, 0], loadings=[[1], [2]], noise=[1, 1])
    >>> print(p.cov())
    [[2. 2.]
     [2. 5.]]
    """

    covariance: str = UNSAID_FULL
    rank: int | str = "auto"

    event_ndim, location = 1, "mean"

    def __post_init__(self) -> None:
        checks.check_choice(self.covariance, "covariance", FORMS)
        checks.check_number(self.rank, "rank", 0, whole=True, auto=True)
        if self.rank != "auto" and not self.is_low_rank:
            raise ValueError(
                f"a rank is for 'low_rank' covariances, and not {self.covariance!r} ones"
            )

    def __repr__(self) -> str:
        return (
            f"Gaussian(covariance={self.covariance!r}{self.is_low_rank * f', rank={self.rank!r}'})"
        )

    @property
    def names_its_form(self) -> bool:
        """False for `Gaussian()` and "gaussian", whose form an automatic search may choose."""
        return not isinstance(self.covariance, _Unsaid)

    @property
    def structure(self) -> Structure:
        return self.form.structure

    @property
    def form(self) -> CovarianceForm:
        return FORMS[self.covariance]

    @property
    def is_low_rank(self) -> bool:
        return self.structure is LOW_RANK

    @cached_property
    def parameters(self) -> Mapping[str, Parameter]:
        if self.is_low_rank:
            shapes = {"mean": (REAL, 1), "loadings": (REAL, 2), "noise": (POSITIVE, 1)}
            return {name: Parameter(*kind) for name, kind in shapes.items()}
        cov = Parameter(self.structure.domain, self.structure.ndim)
        return {"mean": Parameter(REAL, 1), "cov": cov}

    def arguments(self, p: Distribution) -> Any:
        return (p.values[0], Factors(*p.values[1:])) if self.is_low_rank else p.values

    def checked(self, values: Params) -> tuple[Family, Params]:
        if not self.is_low_rank:
            return super().checked(values)
        mean, loadings, noise = values
        d, rank = loadings.shape[-2:]
        if not 0 < d == mean.shape[-1] == noise.shape[-1] or self.rank not in ("auto", rank):
            shapes = f"mean {mean.shape}, loadings {loadings.shape} and noise {noise.shape}"
            raise ValueError(f"the shapes {shapes} do not fit {self!r}; loadings are d × rank")
        for (name, kind), value in zip(self.parameters.items(), values, strict=True):
            checks.check_values(value, kind.domain, kind.ndim, self.name, name)
        return replace(self, rank=rank), values

    def is_like(self, other: Family) -> bool:
        return other == (
            replace(self, rank=getattr(other, "rank", "auto"))
            if self.rank == "auto" and self.is_low_rank
            else self
        )

    def statistic(self, x: Array) -> Array:
        return concat(x, self.structure.flatten(self.structure.square(x)))

    def log_normalizer(self, natural: Array) -> Array:
        mean, cov = self.params_from_natural(natural)
        return -self.log_density(np.zeros(mean.shape[-1]), mean, cov)

    def natural(self, mean: Array, cov: Array) -> Array:
        s, d = self.structure, mean.shape[-1]
        precision = s.inverse(s.spread(cov, d))
        return concat(s.apply(precision, mean), -0.5 * s.multiplicity(d) * s.flatten(precision))

    def expectation(self, mean: Array, cov: Array) -> Array:
        s = self.structure
        return concat(mean, s.flatten(s.spread(cov, mean.shape[-1]) + s.square(mean)))

    def params_from_natural(self, natural: Array) -> Params:
        s, (first, second, d) = self.structure, self._parts(natural)
        spread = s.inverse(s.unflatten(-2 * second / s.multiplicity(d), d))
        return s.apply(spread, first), s.from_spread(spread)

    def params_from_expectation(self, expectation: Array) -> Params:
        s, (mean, second, d) = self.structure, self._parts(expectation)
        return mean, s.from_spread(s.unflatten(second - s.flatten(s.square(mean)), d))

    def log_density(self, x: Array, mean: Array, cov: Array) -> Array:
        return self.density(mean, cov)(x)

    def density(self, mean: Array, cov: Array) -> Callable[[Array], Array]:
        distances, peak = self.structure.whitened(cov, mean.shape[-1])
        return lambda x: peak - 0.5 * distances(x - mean)

    def squared_distances(self, mean: Array, cov: Array) -> Callable[[Array], Array]:
        """Mahalanobis's, from the mean."""
        distances = self.structure.whitened(cov, mean.shape[-1])[0]
        return lambda x: distances(x - mean)

    def sample(self, rng: np.random.Generator, size: Size, mean: Array, cov: Array) -> Array:
        return mean + self.structure.draws(cov, rng, size)

    def mean(self, mean: Array, cov: Array) -> Array:
        return mean

    def variance(self, mean: Array, cov: Array) -> Array:
        return self.structure.variances_of(cov, mean.shape[-1])

    def covariance_matrix(self, mean: Array, cov: Array) -> Array:
        if self.structure.ndim == 2:
            return self.structure.spread(cov, mean.shape[-1])
        return super().covariance_matrix(mean, cov)

    def kl(self, p: Distribution, q: Distribution) -> Array:
        s, a, b = self.structure, self._spread(p), self._spread(q)
        z = s.apply(whitener := s.whitener(b), p.values[0] - q.values[0])
        return 0.5 * (s.log_det_divergence(a, b, whitener) + np.vecdot(z, z))

    def entropy(self, p: Distribution) -> Array:
        return p.event_shape[0] / 2 - self.log_peak(p)

    def log_power_integral(self, p: Distribution, s: float) -> Array:
        return (s - 1) * self.log_peak(p) - p.event_shape[0] / 2 * np.log(s)

    def fisher(self, mean: Array, cov: Array) -> Array:
        d = mean.shape[-1]
        pairs = linalg.triangle(d) if self.structure.ndim == 2 else (np.arange(d),) * 2
        matrix = gaussian_geometry.moment_covariance(
            mean, self.covariance_matrix(mean, cov), *pairs
        )
        # A spherical t(x) adds up the squares.
        for _ in range(2 * (self.structure.ndim == 0)):
            matrix = concat(matrix[..., :d], matrix[..., d:].sum(axis=-1, keepdims=True)).mT
        return matrix

    def rao(self, p: Distribution, q: Distribution) -> Array:
        (a, s), (b, t) = p.values, q.values
        if self.structure.ndim == 2:
            return gaussian_geometry.rao(b - a, s, t)
        if self.structure.ndim == 0:
            return gaussian_geometry.isotropic_rao(
                np.vecdot(a - b, a - b), s**0.5, t**0.5, a.shape[-1]
            )
        return np.linalg.norm(
            gaussian_geometry.isotropic_rao((a - b) ** 2, s**0.5, t**0.5, 1), axis=-1
        )

    def has_natural(self, natural: Array) -> Array:
        s, (_, second, d) = self.structure, self._parts(natural)
        return s.is_positive(s.unflatten(-second / s.multiplicity(d), d))

    def split(self, p: Distribution) -> list[Distribution]:
        if p.event_shape != (1,):
            return []
        return [Distribution(Normal(), (p.mean()[..., 0], np.sqrt(p.var()[..., 0])))]

    def likeliest(self, x: Array) -> Params | None:
        if (
            self.form.code not in ("VVV", "EEE")
            or self.covariance in ("pooled", "low_rank")
            or len(x) <= x.shape[1]
        ):
            return None
        mean = x.sum(axis=0) / len(x)
        gaps = x - mean
        cov = gaps.T @ gaps / len(x)
        margin = 1e-5 * cov.diagonal() + 1e-12 * mean * mean + 1e-200
        return (mean, cov) if linalg.has_cholesky(cov - np.diag(margin)) else None

    def _spread(self, p: Distribution) -> Array:
        return self.structure.spread(p.arguments[1], *p.event_shape)

    def log_peak(self, p: Distribution) -> Array:
        return self.structure.whitened(p.arguments[1], *p.event_shape)[1]

    def _parts(self, flat: Array) -> tuple[Array, Array, int]:
        d = self.structure.dimension(flat.shape[-1])
        if d < 1 or d + self.form.n_parameters(1, d) != flat.shape[-1]:
            raise ValueError(f"t(x) has {flat.shape[-1]} entries in no dimension")
        return flat[..., :d], flat[..., d:], d


def as_gaussian(p: Distribution) -> Distribution:
    """A member of a restricted Gaussian family, as one of the full family."""
    return Distribution(Gaussian(), (p.mean(), p.family.covariance_matrix(*p.arguments)))
