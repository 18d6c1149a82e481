"""Callables, densities and tables of values, behind one interface."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from dualflat.families import Distribution, integration
from dualflat.families.zeros import WithZeros
from dualflat.mixtures import line
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric import checks, domains
from dualflat.numeric.arrays import Array

_LEVELS = special.ndtr(np.arange(-7.5, 8, 0.5))
_PROBED_SIZES = range(2, 9)  # the numbers of variables that a callable is tried with


@dataclass(frozen=True)
class Function:
    """One of a callable, a density, or a table of values.

    Nodes have the shape (n,) for one variable, and (n, d) for several.
    """

    name: str
    call: Callable[..., Any] | None = None
    density: Mixture | None = None
    table: Array | None = None
    frozen: Any = None  # a SciPy distribution of one variable

    @property
    def n_variables(self) -> int | None:
        """None for a callable or a table, which do not tell."""
        if self.density is not None:
            return self.density.n_columns
        return None if self.frozen is None else 1

    @property
    def is_counted(self) -> bool:
        if self.density is not None:
            return self.density.family.support.whole
        return self.frozen is not None and _is_discrete(self.frozen)

    @property
    def is_periodic(self) -> bool:
        return self.density is not None and self.interval[1] < self.density.family.support.high

    @property
    def has_volume(self) -> bool:
        """Whether it is integrated over all of Rⁿ, and not over counts, a simplex or a sphere."""
        return self.density is None or _has_volume(self.density.components)

    @property
    def interval(self) -> tuple[float, float]:
        if self.density is not None:
            return self.density.family.interval
        return (-np.inf, np.inf) if self.frozen is None else self.frozen.support()

    def landmarks(self) -> Array:
        """Points that span the mass of a density of one variable."""
        if self.density is not None:
            return integration.from_line(line.cuts(self.density), *self.interval)[0]
        if self.frozen is None:
            return np.empty(0)
        return (self.frozen.ppf if hasattr(self.frozen, "ppf") else self.frozen.icdf)(_LEVELS)

    def takes_vectors(self) -> bool:
        """Whether it is a callable that gives one number for a vector, and is no constant."""
        if self.call is None:
            return False
        for size in _PROBED_SIZES:
            try:
                with np.errstate(all="ignore"):
                    first, second = (self.call(np.linspace(0.1, end, size)) for end in (0.2, 0.9))
            except (TypeError, ValueError, IndexError):
                continue
            if np.size(first) == 1 and np.all(first != second):
                return True
        return False

    def values(self, x: Array) -> Array:
        if self.table is not None:
            return self.table.ravel()
        if self.call is None:
            return np.exp(self.logs(x))
        with np.errstate(all="ignore"):
            values = self._called(self.call, x)
        if not np.isfinite(values).all():
            at = np.isfinite(values).argmin()
            raise ValueError(f"{self.name} is {values[at]} at {x[at]}; give its interval")
        return values

    def logs(self, x: Array) -> Array:
        if self.density is not None:
            return self.density.logpdf(x)
        if self.frozen is not None:
            with np.errstate(all="ignore"):
                return self.frozen.logpmf(x) if self.is_counted else self.frozen.logpdf(x)
        values = self.values(x)
        checks.check_values(values, domains.NON_NEGATIVE, 0, "relative entropy", self.name)
        with np.errstate(divide="ignore"):
            return np.log(values)

    def _called(self, call: Callable[..., Any], x: Array) -> Array:
        """At all the nodes at once if it can be, and otherwise at one after another."""
        try:
            values = np.asarray(call(x), dtype=float)
            # Of d nodes in d variables, a function of one point could give d values too.
            if values.shape == (len(x),) and x.shape[1:] != (len(x),):
                return values
        except (TypeError, ValueError, IndexError):
            pass
        try:
            return np.array([call(point) for point in x], dtype=float).reshape(len(x))
        except (TypeError, ValueError, IndexError) as error:
            point = f"a vector of {x.shape[1]} numbers" if x.ndim > 1 else "a number"
            raise ValueError(
                f"{self.name} must turn {point} into one number, but: {error}. For d variables, "
                f"give a grid or an interval of d (low, high) pairs"
            ) from error


def as_function(given: Any, name: str) -> Function:
    given = as_density(given, name)
    if isinstance(given, Distribution | Mixture):
        if isinstance(given, Distribution) and given.shape not in ((), (1,)):
            raise ValueError(f"{name} must be one distribution, not a batch of {given.shape}")
        m = given if isinstance(given, Mixture) else Mixture([1], given)
        return Function(name, density=line.as_scalar(m) or m)
    if _is_scipys(given):
        if shape := np.shape(given.median()):
            raise ValueError(f"{name} must be one distribution, not a batch of {shape}")
        return Function(name, frozen=given)
    if callable(call := getattr(given, "pdf", given)):
        return Function(name, call)
    table = np.atleast_1d(checks.as_floats(given, name))
    checks.check_values(table, domains.REAL, 0, "a function", name)
    return Function(name, table=table)


def as_density(given: Any, name: str) -> Any:
    """A `pdf` or `pmf` method becomes its distribution, and SciPy's become ours where they have
    several variables or an angle. Anything else is left as it is."""
    owner = getattr(given, "__self__", None)
    if getattr(given, "__name__", None) in ("pdf", "pmf") and (
        isinstance(owner, Distribution | Mixture) or _module(owner).startswith("scipy.stats")
    ):
        given = owner
    if isinstance(given, stats.gaussian_kde):
        return Mixture.from_kde(given.dataset.T, given.weights, given.covariance)
    is_angle = getattr(getattr(given, "dist", None), "name", None) == "vonmises"
    if is_angle or _module(given) == _module(stats.multivariate_normal):
        try:
            return Distribution.from_scipy(given)
        except ValueError as error:
            raise ValueError(f"{name} cannot be integrated: {error}") from None
    return given


def _module(given: Any) -> str:
    return type(given).__module__


def _is_scipys(given: Any) -> bool:
    """Whether it is a distribution of one variable, in SciPy's older interface or its newer."""
    return hasattr(given, "support") and (hasattr(given, "ppf") or hasattr(given, "icdf"))


def _is_discrete(frozen: Any) -> bool:
    # In the newer interface every distribution has a pmf, which is 0 if it is continuous.
    return hasattr(frozen, "pmf") and (hasattr(frozen, "ppf") or frozen.pmf(frozen.mode()) > 0)


def _has_volume(p: Distribution) -> bool:
    if factors := p.family.split(p):
        return all(map(_has_volume, factors))
    support = p.family.support
    is_angle = not p.event_shape and p.family.interval[1] < support.high
    return not (support.whole or support.rule or is_angle or isinstance(p.family, WithZeros))
