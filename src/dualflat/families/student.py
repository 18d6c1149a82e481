"""Student's t."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special
from scipy.special import stdtr

from dualflat.families import integration
from dualflat.families.distribution import Distribution
from dualflat.families.family import Family, Parameter, Params, Size
from dualflat.families.forms import BASIC_FORMS
from dualflat.families.gaussian import UNSAID_FULL, Gaussian
from dualflat.families.probability import log_of
from dualflat.families.registry import register
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import POSITIVE
from dualflat.numeric.special import digamma_gap, gamma_excess

_SCALES = 64  # Gaussians that stand for a t


@register(*({"covariance": form} for form in BASIC_FORMS), {"df": 7.5})
@dataclass(frozen=True, repr=False)
class StudentT(Family):
    """A vector with heavy tails: mean + z / √u, with z ~ N(0, scale) and u ~ Gamma(df / 2, rate df
    / 2)

    Its parameters are `mean`, `scale` and `df`. Outliers hardly move its fit, as they do that of a
    Gaussian. It is not an exponential family.

    Parameters
    ----------
    covariance : str, default "full"
        The form of `scale`, as for `Gaussian`. In one dimension `scale` is the square of SciPy's.
    df : float, optional
        The degrees of freedom. By default each distribution has its own, as the parameter `df`.
    rank : int or "auto", default "auto"
        As for `Gaussian`.

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.StudentT("spherical", df=4).at(mean=[0, 0], scale=1).var())
    [2. 2.]
    """

    covariance: str = UNSAID_FULL
    df: float | None = None
    rank: int | str = "auto"

    event_ndim, location, is_exponential, has_exact_kl = 1, "mean", False, False

    def __post_init__(self) -> None:
        _ = self.gaussian  # which checks the form
        if self.df is not None:
            checks.check_number(self.df, "df", 0, exclusive=True, below=np.inf)

    def __repr__(self) -> str:
        return f"{self.gaussian!r}"[:-1].replace("Gaussian", "StudentT") + f", df={self.df!r})"

    @cached_property
    def gaussian(self) -> Gaussian:
        """The family of the cores: the Gaussians whose covariance is a member's `scale`."""
        return Gaussian(self.covariance, self.rank)

    @cached_property
    def parameters(self) -> Mapping[str, Parameter]:
        own = {"scale" if n == "cov" else n: kind for n, kind in self.gaussian.parameters.items()}
        return own if self.df else own | {"df": Parameter(POSITIVE)}

    def around(self, cores: Distribution, df: Array | float) -> Distribution:
        """The members with these cores, in their form. Their family fixes df if this one does."""
        gaussian: Any = cores.family
        if self.df:
            given = float(np.ravel(df)[0])
            return Distribution(StudentT(gaussian.covariance, given, gaussian.rank), cores.values)
        family = (
            self
            if gaussian is self.gaussian
            else StudentT(gaussian.covariance, None, gaussian.rank)
        )
        return Distribution(family, (*cores.values, np.broadcast_to(df, cores.shape)))

    def arguments(self, p: Distribution) -> Any:
        """The cores, and the degrees of freedom."""
        cores = Distribution(self.gaussian, p.values[: len(self.gaussian.parameters)])
        return cores, np.full(p.shape, float(self.df)) if self.df else p.values[-1]

    def log_tail(self, x: Array, is_upper: bool, *params: Any) -> Array:
        """For one column."""
        cores, df = params
        z = (x - cores.mean()[..., 0]) / np.sqrt(cores.var()[..., 0])
        return log_of(stdtr(df, -z if is_upper else z))

    def checked(self, values: Params) -> tuple[Family, Params]:
        if not self.gaussian.is_low_rank:
            return super().checked(values)
        gaussian: Any = self.gaussian.checked(values[:3])[0]
        for df in values[3:]:
            checks.check_values(df, POSITIVE, 0, self.name, "df")
        return replace(self, rank=gaussian.rank), values

    def is_like(self, other: Family) -> bool:
        return (
            isinstance(other, StudentT)
            and self.df == other.df
            and self.gaussian.is_like(other.gaussian)
        )

    def log_density(self, x: Array, cores: Distribution, df: Array) -> Array:
        return self.density(cores, df)(x)

    def density(self, cores: Distribution, df: Array) -> Callable[[Array], Array]:
        d, distances = cores.event_shape[0], self.gaussian.squared_distances(*cores.arguments)
        peak = self._log_peak(cores, df)
        return lambda x: peak - (df + d) / 2 * np.log1p(distances(x) / df)

    def sample(self, rng: np.random.Generator, size: Size, cores: Distribution, df: Array) -> Array:
        mean, *spread = cores.arguments
        z = self.gaussian.sample(rng, size, np.zeros(size[-1]), *spread)
        return mean + z / np.sqrt(rng.chisquare(df, size[:-1]).clip(1e-200) / df)[..., None]

    def mean(self, cores: Distribution, df: Array) -> Array:
        """For df ≤ 1 there is no mean, and this is the centre."""
        return cores.mean()

    def variance(self, cores: Distribution, df: Array) -> Array:
        return cores.var() * _inflation(df)[..., None]

    def covariance_matrix(self, cores: Distribution, df: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return np.where((cov := cores.cov()) == 0, 0, cov * _inflation(df)[..., None, None])

    def kl(self, p: Distribution, q: Distribution) -> Array:
        """It has no closed form, and is sampled."""
        return integration.for_each(integration.kl, p, q)

    def entropy(self, p: Distribution) -> Array:
        (cores, df), d = self.arguments(p), p.event_shape[0]
        rise = np.log1p(d / df) + digamma_gap(df / 2) - digamma_gap((df + d) / 2)  # of ψ
        return (df + d) / 2 * rise - self._log_peak(cores, df)

    def log_power_integral(self, p: Distribution, s: float) -> Array:
        """pˢ is a multiple of another t, if that has degrees of freedom left."""
        (cores, df), d = self.arguments(p), p.event_shape[0]
        left = np.where((is_finite := s * (df + d) > d), s * (df + d) - d, 1)
        volume = d / 2 * np.log(df / left) - self._log_peak(cores, left)
        return np.where(is_finite, s * self._log_peak(cores, df) + volume, np.inf)

    def _log_peak(self, cores: Distribution, df: Array) -> Array:
        return self.gaussian.log_peak(cores) + log_peak_ratio(df, cores.event_shape[0])

    statistic = log_normalizer = natural = expectation = fisher = Family._has_no_closed_form
    params_from_natural = params_from_expectation = Family._has_no_closed_form


def log_peak_ratio(df: Array, d: Array | int) -> Array:
    """log of a t's density at its centre over its core's: Γ(b) / Γ(df/2) / (df/2)^(d/2)."""
    b = (df + d) / 2
    return gamma_excess(b) - gamma_excess(df / 2) + b * np.log1p(d / df) - d / 2


def core_family(family: Family) -> Family:
    """For a t, its cores' family; any other is its own."""
    return family.gaussian if isinstance(family, StudentT) else family


def is_low_rank(family: Family) -> bool:
    return bool(getattr(core_family(family), "is_low_rank", False))


def cores_of(p: Distribution) -> Distribution:
    cores: Any = p.arguments[0] if isinstance(p.family, StudentT) else p
    return cores


def _inflation(df: Array) -> Array:
    return np.divide(df, df - 2, out=np.full(np.shape(df), np.inf), where=df > 2)


def as_gaussians(p: Distribution) -> tuple[Array, Array, Distribution]:
    """Each of k members as m Gaussians: (k, m) log-weights and relative precisions, and members.

    A t is a Gaussian whose precision is multiplied by a gamma variable. This is the trapezoid rule
    in the logarithm of that, which converges exponentially.
    """
    cores, half = cores_of(p), np.broadcast_to(p.arguments[1], p.shape)[:, None] / 2
    low, high = (
        np.log(end(half, 1e-10) / half) for end in (special.gammaincinv, special.gammainccinv)
    )
    logs = low + (high - low) * np.linspace(0, 1, _SCALES)
    log_weights = special.log_softmax(half * (logs - np.exp(logs)), axis=1)
    covariances = cores.cov()[:, None] * np.exp(-logs)[..., None, None]
    means = cores.mean().repeat(_SCALES, axis=0)
    return (
        log_weights,
        np.exp(logs),
        Gaussian().at(mean=means, cov=covariances.reshape(-1, *covariances.shape[2:])),
    )
