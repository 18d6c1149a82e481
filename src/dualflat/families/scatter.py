"""Families whose parameter is one covariance matrix: the Wishart and the zero-mean Gaussian."""

import functools
import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from dualflat.engine.rows import Rows
from dualflat.families import gaussian_geometry
from dualflat.families.covariance import FULL
from dualflat.families.distribution import Distribution
from dualflat.families.family import Family, Parameter, Params, Size
from dualflat.families.gaussian import Gaussian, as_gaussian
from dualflat.families.registry import register
from dualflat.families.scale import FLOOR
from dualflat.numeric import checks, linalg
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import POSITIVE_DEFINITE, Domain
from dualflat.numeric.ratios import relative_entropy
from dualflat.numeric.special import digamma_gap, multigamma_excess


class Scatter(Family):
    """t is the upper triangle of a sum of n outer products x xᵀ, with x ~ N(0, V)."""

    @property
    @abstractmethod
    def n(self) -> float: ...

    def natural(self, v: Array) -> Array:
        return -0.5 * linalg.multiplicity(v.shape[-1]) * linalg.pack(linalg.inverse(v))

    def expectation(self, v: Array) -> Array:
        return self.n * linalg.pack(v)

    def params_from_natural(self, natural: Array) -> Params:
        return (linalg.inverse(_precision(natural)),)

    def params_from_expectation(self, expectation: Array) -> Params:
        return (linalg.unpack(expectation) / self.n,)

    def has_natural(self, natural: Array) -> Array:
        return linalg.has_cholesky(_precision(natural))

    def kl(self, p: Distribution, q: Distribution) -> Array:
        return self.n / 2 * linalg.log_det_divergence(*p.values, *q.values)

    def fisher(self, v: Array) -> Array:
        d = v.shape[-1]
        moments = gaussian_geometry.moment_covariance(
            np.zeros(v.shape[:-1]), v, *linalg.triangle(d)
        )
        return self.n * moments[..., d:, d:]

    def rao(self, p: Distribution, q: Distribution) -> Array:
        return np.sqrt(self.n) * gaussian_geometry.same_mean_rao(*p.values, *q.values)


@register()
class ZeroMeanGaussian(Scatter):
    """A Gaussian vector whose mean is known to be 0: N(0, cov)

    Its one parameter is the matrix `cov`.

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.ZeroMeanGaussian().fit([[1, 1], [1, -1], [2, 0]]).var().round(3))
    [2.    0.667]
    """

    parameters = {"cov": Parameter(POSITIVE_DEFINITE, 2)}
    event_ndim, n = 1, 1

    def statistic(self, x: Array) -> Array:
        rows, columns = linalg.triangle(x.shape[-1])
        return x[..., rows] * x[..., columns]

    def log_normalizer(self, natural: Array) -> Array:
        return -0.5 * linalg.log_det(_precision(natural) / (2 * np.pi))

    def log_density(self, x: Array, cov: Array) -> Array:
        return Gaussian().log_density(x, np.zeros(cov.shape[-1]), cov)

    def sample(self, rng: np.random.Generator, size: Size, cov: Array) -> Array:
        return Gaussian().sample(rng, size, np.zeros(cov.shape[-1]), cov)

    def mean(self, cov: Array) -> Array:
        return np.zeros(cov.shape[:-1])

    def variance(self, cov: Array) -> Array:
        return linalg.diagonal(cov)

    def covariance_matrix(self, cov: Array) -> Array:
        return cov

    def entropy(self, p: Distribution) -> Array:
        return Gaussian().entropy(as_gaussian(p))

    def log_power_integral(self, p: Distribution, s: float) -> Array:
        return Gaussian().log_power_integral(as_gaussian(p), s)

    def floored(self, expectation: Array, widths: Callable[[], Array]) -> Array:
        squares = linalg.diagonal(linalg.unpack(widths()))
        floor = np.diag(FLOOR * np.where(np.isfinite(squares), squares, 1e-100))
        return linalg.pack(FULL.floored(linalg.unpack(expectation), floor))


@register({"df": 6.5})
@dataclass(frozen=True)
class Wishart(Scatter):
    """A scatter matrix: the sum of `df` outer products x xᵀ, with x ~ N(0, scale)

    Its parameter is the matrix `scale`. An observation is a positive definite matrix.

    Parameters
    ----------
    df : float
        The degrees of freedom. They are given, and never estimated.

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.Wishart(df=5).at(scale=[[1, 0], [0, 2]]).mean())
    [[ 5.  0.]
     [ 0. 10.]]
    """

    df: float

    parameters = {"scale": Parameter(POSITIVE_DEFINITE, 2)}
    support, event_ndim = POSITIVE_DEFINITE, 2

    def __post_init__(self) -> None:
        checks.check_number(self.df, "df", 0, exclusive=True)

    @property
    def n(self) -> float:
        return self.df

    def statistic(self, x: Array) -> Array:
        return linalg.pack(x)

    def carrier(self, x: Array) -> Array:
        return (self.df - x.shape[-1] - 1) / 2 * linalg.log_det(x)

    def log_normalizer(self, natural: Array) -> Array:
        half = _precision(natural) / 2
        a, d = self.df / 2, half.shape[-1]
        return _multigamma_excess(a, d) + d * a * (np.log(a) - 1) - a * linalg.log_det(half)

    def log_density(self, x: Array, v: Array) -> Array:
        d = v.shape[-1]
        x = np.where(self.support.admits(x, 2)[..., None, None], x, np.eye(d))
        spread = self.df / 2 * linalg.log_det_divergence(x, self.df * v)
        return -_multigamma_excess(self.df / 2, d) - spread - (d + 1) / 2 * linalg.log_det(x)

    def sample(self, rng: np.random.Generator, size: Size, v: Array) -> Array:
        # Bartlett's decomposition
        d = size[-1]
        factor, (rows, columns) = np.zeros(size), np.tril_indices(d, -1)
        factor[..., rows, columns] = rng.standard_normal((*size[:-2], len(rows)))
        factor[..., range(d), range(d)] = np.sqrt(rng.chisquare(self.df - np.arange(d), size[:-1]))
        root = np.linalg.cholesky(v) @ factor
        return root @ root.mT

    def mean(self, v: Array) -> Array:
        return self.df * v

    def variance(self, v: Array) -> Array:
        return self.df * (v * v + linalg.outer(linalg.diagonal(v), linalg.diagonal(v)))

    covariance_matrix = variance

    def entropy(self, p: Distribution) -> Array:
        a, d = self.df / 2, p.event_shape[0]
        shapes = a - np.arange(d) / 2
        deficit = (digamma_gap(shapes) - np.log1p(shapes / a - 1)).sum()  # of E[log det x]
        return _multigamma_excess(a, d) + (a - (d + 1) / 2) * deficit + self._volume(p)

    def log_power_integral(self, p: Distribution, s: float) -> Array:
        a, d = self.df / 2, p.event_shape[0]
        u = s * a + (1 - s) * (d + 1) / 2
        if u <= (d - 1) / 2:
            return np.full(p.shape, np.inf)
        shapes = (
            _multigamma_excess(u, d) - s * _multigamma_excess(a, d) + d * relative_entropy(u, s * a)
        )
        return shapes + (1 - s) * self._volume(p)

    def checked(self, values: Params) -> tuple[Family, Params]:
        self._check_dimension(values[0].shape[-1])
        return super().checked(values)

    def events(self, block: Array) -> Array:
        return _matrices(block)

    @cached_property
    def row_support(self) -> Domain:
        return replace(self.support, rule=_rows_are_positive_definite, tidy=None)

    def as_table(self, x: Any, name: str = "x") -> Any:
        x = checks.as_floats(x, name) if sparse.issparse(x) else checks.as_numbers(x, name)
        if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
            raise ValueError(
                f"wishart needs a stack of square matrices; {name} has shape {x.shape}"
            )
        return checks.as_table(x.reshape(-1, x.shape[-1] ** 2), name)

    def for_rows(self, rows: Rows) -> Family:
        self._check_dimension(math.isqrt(rows.columns))
        return self

    def _check_dimension(self, d: int) -> None:
        if self.df <= d - 1:
            raise ValueError(
                f"a wishart of {d} × {d} matrices needs df above {d - 1}, not {self.df}"
            )

    def _volume(self, p: Distribution) -> Array:
        return (p.event_shape[0] + 1) / 2 * linalg.log_det(self.df * p.values[0])


def _precision(natural: Array) -> Array:
    matrices = linalg.unpack(-natural)
    return matrices * (1 + np.eye(matrices.shape[-1]))


@functools.lru_cache(maxsize=64)
def _multigamma_excess(a: float, d: int) -> float:
    """log Γ_d(a) − d(a log a − a)"""
    return float(multigamma_excess(np.asarray(a), d) + d * (d - 1) / 4 * np.log(np.pi))


def _matrices(block: Array) -> Array:
    d = math.isqrt(block.shape[-1])
    return block.reshape(*block.shape[:-1], d, d)


def _rows_are_positive_definite(block: Array) -> Array:
    return linalg.is_positive_definite(_matrices(block).astype(float))
