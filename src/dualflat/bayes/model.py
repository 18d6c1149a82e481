"""What a posterior is made of: a family, observations, a prior and a measure."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from dualflat.bayes.members import Members, Observations, members_of
from dualflat.families import Distribution, Family, VonMises, integration
from dualflat.families.registry import as_family
from dualflat.numeric import checks, domains
from dualflat.numeric.arrays import Array

MEASURES = "lebesgue", "fisher", "arc_length"
NO_LIKELIHOOD = "no parameter in the interval gives x a likelihood above 0"
NO_FINITE_MASS = "this posterior has no finite mass; give more observations, or a prior"
NO_ARC_LENGTH = (
    "measure='arc_length' is infinite here, because some members that x allows have no finite "
    "∫ p², such as a gamma of shape ½ or less. Narrow interval to stay clear of them, or use "
    "another measure"
)
DEPTH = 30  # nats below the likeliest parameters, past which others count for nothing
_MOST_PARAMETERS = 4  # a lattice has about 15 times the nodes for each one more


@dataclass(frozen=True)
class Model:
    """Each parameter's interval is mapped to the whole line. Points u there have shape (n, p)."""

    family: Callable[..., Any]
    names: tuple[str, ...] | None  # of the parameters, if the family is one of ours
    intervals: Array  # (p, 2)
    x: Observations
    prior: Any
    measure: Any

    @property
    def has_metric(self) -> bool:
        """Whether the measure is the volume of a metric, which `log_joint` leaves out."""
        return self.measure in ("fisher", "arc_length")

    @cached_property
    def is_bounded(self) -> Array:
        return np.abs(self.intervals).min(axis=1) < domains.LARGEST

    @cached_property
    def reaches(self) -> Array:
        """How far along each line float64 can tell a parameter from an end of its interval."""
        sizes = np.abs(self.intervals)
        is_off_zero = ((sizes > 1e-300) & (sizes < domains.LARGEST)).any(axis=1)
        return np.select([is_off_zero, self.is_bounded], [25, 120], 1e60)

    def within_reach(self, function: Callable[[Array], Array], u: Array) -> Array:
        """A function of the points that are within reach, and −inf for the rest and for NaN."""
        result, inside = np.full(len(u), -np.inf), (np.abs(u) <= self.reaches).all(axis=1)
        if inside.any():
            result[inside] = np.fmax(function(u[inside]), -np.inf)
        return result

    def thetas(self, u: Array) -> tuple[Array, Array]:
        """The parameters that u stands for, and the log of the Jacobian."""
        parts = map(integration.from_line, u.T, *self.intervals.T)
        thetas, logs = zip(*parts, strict=True)
        return np.column_stack(thetas), np.sum(logs, axis=0)

    def members(self, u: Array) -> Members:
        return members_of(self.family, self.thetas(u)[0])

    def log_joint(self, u: Array) -> Array:
        """The log of likelihood × prior as a density of u, with the measure if it is a callable."""
        thetas, logs = self.thetas(u)
        logs = logs + members_of(self.family, thetas).log_likelihoods(self.x)
        if isinstance(self.prior, list):
            logs += sum(map(_log_prior, self.prior, thetas.T[:, :, None]))
        else:
            logs += _log_prior(self.prior, thetas)
        if callable(self.measure):
            logs += np.log(self.measure(*thetas.T))
        return logs

    def check_arc_length(self, u: Array) -> None:
        """Refuse if any of these points that is not negligible has a density outside L²."""
        if self.measure == "arc_length":
            logs = self.within_reach(self.log_joint, u)
            near = u[logs > logs.max() - DEPTH]
            if len(near) and not self.members(near).is_square_integrable().all():
                raise ValueError(NO_ARC_LENGTH)

    def reported(self, theta: ArrayLike) -> Any:
        """Parameters in the form that suits how the family was given."""
        values = np.ravel(theta)
        if self.names is not None:
            return dict(zip(self.names, values.tolist(), strict=True))
        return values if len(values) > 1 else float(values[0])


def as_model(family: Any, x: ArrayLike, interval: Any, prior: Any, measure: Any) -> Model:
    if not callable(measure):
        checks.check_choice(measure, "measure", MEASURES)
    values, names = checks.as_column(x, "x")[:, 0].astype(float), None
    if isinstance(family, str | Family) or not callable(family):
        family = as_family(family)
        names, whole = tuple(family.parameters), _domains(family, values)
        interval = whole if interval is None else _in_order(interval, names, whole, "interval")
        prior = _in_order(prior, names, [None] * len(names), "prior")
        family = partial(_at, family)
    elif interval is None:
        raise ValueError("a callable family needs an interval: (low, high) for each parameter")
    ends = np.atleast_2d(checks.as_floats(interval, "interval"))
    ends = ends.clip(-domains.LARGEST, domains.LARGEST)
    if ends.shape[1:] != (2,) or not (ends[:, 0] < ends[:, 1]).all():
        raise ValueError(f"interval must be (low, high) for each parameter, not {interval!r}")
    _check_count(family, names, len(ends))
    if isinstance(prior, list | tuple):
        prior = list(prior)
        if len(prior) != len(ends):
            raise ValueError(f"prior lists {len(prior)} densities for {len(ends)} parameter(s)")
    return Model(family, names, ends, Observations(values), prior, measure)


def _at(family: Family, *values: Array) -> Distribution:
    return family.at(**dict(zip(family.parameters, values, strict=True)))


def _domains(family: Family, x: Array) -> list[tuple[float, float]]:
    """Each parameter's interval, if the family can be integrated over and suits x."""
    if family.event_ndim or any(kind.ndim for kind in family.parameters.values()):
        raise ValueError(
            f"{family.name} has vectors for observations or parameters, and quadrature needs "
            f"numbers. Use 'normal', gaussian_predictive, or predictive with a conjugate prior"
        )
    checks.check_values(x, family.support, 0, family.name, "x")
    ends = [(kind.domain.low, kind.domain.high) for kind in family.parameters.values()]
    if isinstance(family, VonMises):  # one turn, cut where the posterior is least
        centre = stats.circmean(x, np.pi, -np.pi)
        ends[0] = centre - np.pi, centre + np.pi
    return ends


def _in_order(given: Any, names: tuple[str, ...], defaults: list[Any], what: str) -> Any:
    """A dict by the parameters' names becomes a list."""
    if not isinstance(given, Mapping):
        return given
    for name in given:
        checks.check_choice(name, f"a key of {what}", names)
    return list(map(given.get, names, defaults))


def _check_count(family: Callable[..., Any], names: tuple[str, ...] | None, count: int) -> None:
    if count > _MOST_PARAMETERS:
        raise ValueError(f"quadrature takes at most {_MOST_PARAMETERS} parameters, not {count}")
    if names is not None and count != len(names):
        raise ValueError(f"interval must have a (low, high) for each of {', '.join(names)}")
    try:
        inspect.signature(family).bind(*range(count))
    except TypeError as error:
        raise ValueError(
            f"family must take the {count} parameter(s) of interval: {error}"
        ) from None


def _log_prior(prior: Any, thetas: Array) -> Any:
    if prior is None:
        return 0.0
    if callable(prior):
        return np.log(prior(*thetas.T))
    if hasattr(prior, "logpdf"):
        logs = prior.logpdf(thetas if thetas.shape[1] > 1 else thetas[:, 0])
        if np.size(logs) == len(thetas):
            return np.ravel(logs)
    raise ValueError(
        f"prior must be a density of all {thetas.shape[1]} parameter(s), or a list with one for "
        f"each, or for a named family a dict; not {prior!r}"
    )
