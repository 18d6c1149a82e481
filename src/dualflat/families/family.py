"""The interface of an exponential family: p(x) = exp(⟨t(x), θ⟩ − F(θ) + k(x))."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from dualflat.engine.rows import Rows
from dualflat.engine.threads import gather
from dualflat.families import integration, probability
from dualflat.families.distribution import Distribution
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import REAL, Domain

Params = tuple[Array, ...]
Size = tuple[int, ...]


@dataclass(frozen=True)
class Parameter:
    """One entry of a family's `parameters`: the values that it may take, and its number of axes.

    Parameters
    ----------
    domain : one of `families.domains`
        The values that are valid.
    ndim : int, default 0
        The trailing axes that belong to one distribution: 0 for a number, 1 for a vector and 2 for
        a matrix. Any other axes are batch axes.

    Examples
    --------
    >>> from dualflat import families
    >>> {name: kind.ndim for name, kind in families.Gaussian().parameters.items()}
    {'mean': 1, 'cov': 2}
    """

    domain: Domain
    ndim: int = 0


@dataclass(frozen=True)
class Family(ABC):
    """A parametric family of distributions, such as the gammas. It is the base of all `families`.

    A family holds no parameter values. Its methods `at`, `fit`, `from_natural` and
    `from_expectation` give a `Distribution`, which does. Most are exponential families, with the
    density p(x) = exp(⟨t(x), θ⟩ − F(θ) + k(x)). To write your own, subclass `CustomFamily`.

    Attributes
    ----------
    name : str
        The class's name in snake case, which estimators accept in place of the family.
    parameters : dict of Parameter
        The usual parameters, by name.

    Notes
    -----
    A subclass supplies formulas and no loops. They broadcast over leading axes, and take the
    parameters in their declared order. t, θ and η are flat along their last axis, unless the
    statistic is a single number.

    Examples
    --------
    >>> from dualflat import families
    >>> family = families.Gamma()
    >>> family.name, list(family.parameters)
    ('gamma', ['shape', 'rate'])
    >>> family.at(shape=3, rate=2)
    Gamma().at(shape=3., rate=2.)
    """

    name: ClassVar[str]  # the class's name in snake case
    event_ndim: ClassVar[int] = 0  # axes of one observation
    location: ClassVar[str | None] = None  # the parameter that shifts x or log x, if one does

    def __init_subclass__(cls) -> None:
        cls.name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.__name__).lower()

    # Members

    def at(self, **params: ArrayLike) -> Distribution:
        """The distribution, or batch of distributions, with these parameters.

        Parameters
        ----------
        **params : array
            A value for each of the family's `parameters`. They broadcast against each other.

        Returns
        -------
        Distribution

        Examples
        --------
        >>> from dualflat import families
        >>> families.Normal().at(mean=[0, 5], sd=1)
        Normal().at(mean=[0., 5.], sd=[1., 1.])
        """
        return Distribution.from_params(self, params)

    def from_natural(self, natural: ArrayLike) -> Distribution:
        """The distributions with the natural parameter θ.

        Parameters
        ----------
        natural : array
            θ along the last axis, or one number for each distribution if t(x) is one number.

        Returns
        -------
        Distribution

        Examples
        --------
        >>> from dualflat import families
        >>> families.Bernoulli().from_natural(0)  # θ is the log odds
        Bernoulli().at(p=0.5)
        """
        return Distribution.from_coordinates(self, "natural", natural)

    def from_expectation(self, expectation: ArrayLike) -> Distribution:
        """The distributions with the expectation parameter η = E[t(x)].

        Parameters
        ----------
        expectation : array
            η along the last axis, or one number for each distribution if t(x) is one number.

        Returns
        -------
        Distribution

        Examples
        --------
        >>> from dualflat import families
        >>> families.Normal().from_expectation([1, 5])  # E[x] and E[x²]
        Normal().at(mean=1., sd=2.)
        """
        return Distribution.from_coordinates(self, "expectation", expectation)

    def fit(
        self,
        x: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        prior: Distribution | None = None,
        prior_weight: float = 1.0,
    ) -> Distribution:
        """Fit one distribution by maximum likelihood.

        If the data have no spread in some direction, the fit is kept at a small floor there, and
        gives a `CollapseWarning`.

        Parameters
        ----------
        x : array or Intervals
            The observations, along the first axis. One outside the support is an error.
        sample_weight : array, optional
            A weight for each observation.
        prior : Distribution, optional
            Smooths the fit as `prior_weight` observations from this distribution would. The result
            is the posterior mode in θ under the conjugate prior.
        prior_weight : float, default 1
            The number of observations that the prior is worth.

        Returns
        -------
        Distribution

        Examples
        --------
        >>> from dualflat import families
        >>> coin = families.Bernoulli()
        >>> coin.fit([1, 1], prior=coin.at(p=0.5), prior_weight=2)
        Bernoulli().at(p=0.75)
        """
        from dualflat.fitting.single import fit_member

        return fit_member(self, x, sample_weight, prior, prior_weight)

    def is_like(self, other: "Family") -> bool:
        """Whether `other` is this family, perhaps on several columns or with sizes filled in."""
        return other.factor == self.factor

    # Formulas

    @property
    @abstractmethod
    def parameters(self) -> Mapping[str, Parameter]:
        """The usual parameters, by name."""

    @property
    def support(self) -> Domain:
        return REAL

    @property
    def scalar_statistic(self) -> bool:
        """Whether t(x) is a single number."""
        return False

    @property
    def identity_statistic(self) -> bool:
        """Whether t(x) = x, so that sparse rows can stay sparse."""
        return False

    @property
    def dimension(self) -> int | None:
        """The length of an observation, if the family fixes it rather than its members."""
        return None

    @property
    def factor(self) -> "Family":
        """The family of one column, if the columns are independent and alike."""
        return self

    @abstractmethod
    def statistic(self, x: Array) -> Array:
        """t(x)"""

    def carrier(self, x: Array) -> Array:
        """k(x)"""
        return np.zeros(x.shape[: x.ndim - self.event_ndim], like=x)

    @abstractmethod
    def log_normalizer(self, natural: Array) -> Array:
        """F(θ)"""

    @abstractmethod
    def natural(self, *params: Any, **_: Any) -> Array:
        """θ"""

    @abstractmethod
    def expectation(self, *params: Any, **_: Any) -> Array:
        """η = ∇F(θ)"""

    @abstractmethod
    def params_from_natural(self, natural: Array) -> Params: ...

    @abstractmethod
    def params_from_expectation(self, expectation: Array) -> Params: ...

    def arguments(self, p: Distribution) -> Params:
        """What the other formulas take for p: its parameters, unless they would lose digits."""
        return p.values

    @abstractmethod
    def log_density(self, *x_and_params: Any, **_: Any) -> Array:
        """log p(x) for x in the support, in a form that does not cancel."""

    def density(self, *params: Any, **_: Any) -> Callable[[Array], Array]:
        """`log_density` as a function of x, with any work that x does not affect done once."""
        return lambda x: self.log_density(x, *params)

    @abstractmethod
    def sample(self, *rng_shape_and_params: Any, **_: Any) -> Array:
        """Draws from a NumPy generator; the shape includes the batch and event axes."""

    @abstractmethod
    def mean(self, *params: Any, **_: Any) -> Array: ...

    @abstractmethod
    def variance(self, *params: Any, **_: Any) -> Array:
        """The variance of each coordinate."""

    def covariance_matrix(self, *params: Any, **_: Any) -> Array:
        variance = self.variance(*params)
        return variance[..., None] * np.eye(variance.shape[-1]) if self.event_ndim else variance

    def log_tail(self, x: Array, is_upper: bool, *params: Any) -> Array:
        """log P(X ≤ x) for a scalar family, or if `is_upper` log P(X > x). With no closed form it
        is summed or integrated. x is inside `interval`, and whole if the support is."""
        return probability.tabulated_tail(Distribution(self, params), x, is_upper)

    # Information

    @abstractmethod
    def kl(self, p: Distribution, q: Distribution) -> Array:
        """KL(p : q)"""

    @abstractmethod
    def fisher(self, *params: Any, **_: Any) -> Array:
        """∇²F(θ) = Cov[t(x)]"""

    def entropy(self, p: Distribution) -> Array:
        """−E[log p]. With no closed form it is summed, integrated or sampled."""
        return integration.entropy(p)

    def log_power_integral(self, p: Distribution, s: float) -> Array:
        """log ∫ pˢ for s > 0, or +inf. With no closed form it is summed, integrated or sampled."""
        return integration.log_power_integral(p, s)

    def rao(self, p: Distribution, q: Distribution) -> Array | None:
        """The Fisher-Rao distance, if there is a better way than to search for the geodesic."""
        return None

    def has_natural(self, natural: Array) -> Array:
        """Whether each θ belongs to a member."""
        with np.errstate(all="ignore"):
            values = zip(self.parameters.values(), self.params_from_natural(natural), strict=True)
            return np.logical_and.reduce([kind.domain.admits(v, kind.ndim) for kind, v in values])

    def geometric_mean(
        self, p: Distribution, q: Distribution, alpha: Array
    ) -> tuple[Distribution, Array]:
        """The member ∝ p^α q^(1−α), and whether there is one. Where there is not, it is p."""
        a, b, each = p.natural, q.natural, (...,) if self.scalar_statistic else (..., None)
        with np.errstate(invalid="ignore"):
            natural = np.where(a == b, a, alpha[each] * a + (1 - alpha[each]) * b)
        exists = np.asarray(self.has_natural(natural))
        return Distribution.at_natural(self, np.where(exists[each], natural, a)), exists

    def crowds_edge(self, p: Distribution) -> bool:
        """Whether some draws from p would round to an end of the support."""
        return False

    def sample_statistics(self, rng: np.random.Generator, p: Distribution) -> Array:
        """t(x) for one draw from each member, which a family may resolve better than x itself."""
        return self.statistic(np.asarray(p.sample(random_state=rng), dtype=float))

    def split(self, p: Distribution) -> list[Distribution]:
        """Members of simpler families whose product is p, if there are any."""
        return []

    def outcomes(self, p: Distribution) -> Array | None:
        """Every observation of a family of vectors, if they are few enough to sum over."""
        return None

    def reduced(
        self, p: Distribution, q: Distribution
    ) -> tuple[Distribution, Distribution, Array | None]:
        """Two members in a flat slice that holds their geodesics, and its basis in θ, if any."""
        return p, q, None

    @property
    def is_exponential(self) -> bool:
        """Whether this is a true exponential family, as the closed forms assume."""
        return True

    def _has_no_closed_form(self, *_: Any, **__: Any) -> NoReturn:
        raise ValueError(f"{self.name} is no exponential family, so this has no closed form for it")

    @property
    def has_exact_kl(self) -> bool:
        """False if `kl` is sampled, so that nothing certain can rest on it."""
        return True

    @property
    def interval(self) -> tuple[float, float]:
        """What a scalar density is integrated over."""
        return self.support.low, self.support.high

    def log_density_on_line(self, u: Array, *params: Any) -> Array:
        """The log-density of the coordinate u that stretches `interval` over the whole line."""
        x, log_slope = integration.from_line(u, *self.interval)
        resolved = (x > self.interval[0]) & (x < self.interval[1])
        return np.where(resolved, self.log_density(x, *params) + log_slope, -np.inf)

    # Shapes

    def checked(self, values: Params) -> tuple["Family", Params]:
        """Valid parameter values, and this family with any sizes that they settle filled in."""
        declared = list(zip(self.parameters.items(), values, strict=True))
        sizes = {n for (_, kind), v in declared for n in v.shape[v.ndim - kind.ndim :]}
        if len(sizes) > 1 or 0 in sizes or (self.dimension and sizes != {self.dimension}):
            shapes = " and ".join(f"{name} {v.shape}" for (name, _), v in declared)
            raise ValueError(f"the shapes {shapes} do not fit the dimension of {self!r}")
        for (name, kind), value in declared:
            checks.check_values(value, kind.domain, kind.ndim, self.name, name)
        return self, tuple(k.domain.tidy(v) if k.domain.tidy else v for (_, k), v in declared)

    def event_shape(self, values: Params) -> Size:
        return values[0].shape[-1:] * self.event_ndim

    def events(self, block: Array) -> Array:
        """A block of table rows as observations."""
        return block if self.event_ndim else block[:, 0]

    @property
    def row_support(self) -> Domain:
        """The support, as it applies to the rows of a table."""
        return self.support

    def as_table(self, x: Any, name: str = "x") -> Any:
        """Observations along the first axis, as a checked table with one row each."""
        return checks.as_table(x, name, mapper=gather)

    # Fitting

    @property
    def has_carrier(self) -> bool:
        return type(self).carrier is not Family.carrier

    def floored(self, expectation: Array, widths: Callable[[], Array]) -> Array:
        """The likeliest η that keeps clear of the boundary, where a member would degenerate.

        `widths()` measures the data's within-cluster scale of each entry of t(x).
        """
        return expectation

    def for_rows(self, rows: Rows) -> "Family":
        """This family, with any sizes that the rows settle filled in."""
        return self

    def check_rows(self, rows: Rows, name: str = "X", names: checks.Names = None) -> None:
        if self.row_support is not REAL:
            checks.check_table(rows.table, self.row_support, self.name, name, names, rows.weights)

    def likeliest(self, x: Array) -> Params | None:
        """The unweighted fit to a plain array, or None if it is too close to degenerate."""
        if not self.scalar_statistic:
            return None
        mean = self.statistic(x).sum() / len(x)
        return self.params_from_expectation(mean) if 1e-200 < mean < 1e200 else None
