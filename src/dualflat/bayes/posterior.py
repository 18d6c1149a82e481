"""Three Bayesian estimates of a distribution from a family with one parameter.

The posterior is likelihood × prior × measure. The `parameter` estimate is its mean, which depends
on how the family is written. The `unrestricted` one is the mean density, which is best under every
functional Bregman divergence. The `restricted` one is the member that is best under a given one.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from dualflat.bayes.members import Members, members_of
from dualflat.families import integration
from dualflat.numeric import checks, domains, quadrature
from dualflat.numeric.arrays import Array

_POWERS = {"lebesgue": 0, "fisher": 1, "arc_length": 1.5}  # of 1/a in the measure of U[0, a]


class Estimates(NamedTuple):
    parameter: float
    restricted: float  # the parameter of that member
    unrestricted: Callable[[ArrayLike], Array]  # a density


def uniform_estimates(x: ArrayLike, measure: str = "fisher") -> Estimates:
    """For U[0, a] and a flat prior, in closed form. The restricted one is under squared error."""
    checks.check_choice(measure, "measure", _POWERS)
    values = checks.as_column(x, "x")[:, 0]
    checks.check_values(values, domains.NON_NEGATIVE, 0, "uniform_estimates", "x")
    top, alpha = float(values.max()), len(values) + _POWERS[measure] - 1
    if not (top and alpha):
        raise ValueError(f"the posterior of these {len(values)} value(s) has no finite mass")

    mean = alpha * top / (alpha - 1) if alpha > 1 else np.inf
    return Estimates(mean, 2 ** (1 / alpha) * top, partial(_mean_uniform, alpha, top))


def _mean_uniform(alpha: float, top: float, at: ArrayLike) -> Array:
    points = checks.as_floats(at, "x")
    height = (points >= 0) * alpha / (alpha + 1) / top
    return height * (top / np.maximum(points, top)) ** (alpha + 1)


def estimates(
    family: Callable[[Array], Any],
    x: ArrayLike,
    interval: tuple[float, float],
    *,
    prior: Any = None,
    measure: str | Callable[[Array], Array] = "fisher",
    loss: str = "squared_error",
) -> Estimates:
    """For any family with one parameter, by quadrature.

    Parameters
    ----------
    family : callable
        From an array of parameters to those members: a Distribution, or a frozen SciPy one.
    x : array
        Observations, each one number.
    interval : (low, high)
        Of the parameter; either may be infinite.
    prior : Distribution, frozen distribution or callable, optional
        A density with respect to the measure. By default it is flat.
    measure : {"fisher", "lebesgue", "arc_length"} or callable
        √I(θ), 1, ‖∂p/∂θ‖ in L², or a density of your own.
    loss : {"squared_error", "relative_entropy"}
        That of the restricted estimate.
    """
    checks.check_choice(loss, "loss", ("squared_error", "relative_entropy"))
    if not callable(measure):
        checks.check_choice(measure, "measure", _POWERS)
    ends = checks.as_floats(interval, "interval").clip(-domains.LARGEST, domains.LARGEST)
    if ends.shape != (2,) or not ends[0] < ends[1]:
        raise ValueError(f"interval must be (low, high), not {interval!r}")
    data, counts = np.unique(checks.as_column(x, "x"), return_counts=True)
    posterior = _Posterior(family, data, counts, (ends[0], ends[1]), prior, measure)
    thetas, shares = posterior.nodes()
    mean = posterior.expected(lambda theta: theta[None])[0]

    def density(at: ArrayLike) -> Array:
        points = checks.as_floats(at, "x")
        parts = np.array_split(points.ravel(), 1 + points.size // 64)
        found = [posterior.expected(partial(_densities, family, part)) for part in parts]
        return np.concatenate(found).reshape(points.shape)[()]

    return Estimates(float(mean), _least_risk(family, thetas, shares, loss), density)


class _Posterior:
    """On the line that stands for the parameter's interval."""

    def __init__(
        self,
        family: Callable[[Array], Any],
        data: Array,
        counts: Array,
        interval: tuple[float, float],
        prior: Any,
        measure: Any,
    ) -> None:
        self._family, self._data, self._counts = family, data, counts
        self._interval, self._prior, self._measure = interval, prior, measure
        # Past this, float64 cannot tell the parameter from an end of its interval.
        is_bounded = np.abs(interval) < domains.LARGEST
        self._reach = (
            1e60 if not is_bounded.any() else 25 if np.array(interval)[is_bounded].any() else 120
        )
        with np.errstate(all="ignore"):
            self._cuts = integration.cuts_of(lambda u: self._log_density(u, False), 80).clip(
                -self._reach, self._reach
            )
            logs = self._log_density(self._cuts)
        self._level = logs.max()
        if not np.isfinite(self._level):
            raise ValueError("no parameter in the interval gives x a likelihood above 0")
        self._mass = 1.0
        self._mass = quadrature.integrate(self._weighted(np.ones_like), self._cuts, 1e-9)[0]
        if (
            np.exp(logs[[0, -1]] - self._level)[np.abs(self._cuts[[0, -1]]) == self._reach].sum()
            > 1e-4 * self._mass
        ):
            raise ValueError(
                "this posterior has no finite mass; give more observations, or a prior"
            )

    def expected(self, function: Callable[[Array], Array]) -> Array:
        """Of a function from n parameters to (m, n) values; inf where that does not converge."""
        integrand = self._weighted(function)
        totals = quadrature.integrate(integrand, self._cuts, 1e-9)
        last = integrand(self._cuts[[0, -1]]) @ (np.abs(self._cuts[[0, -1]]) == self._reach)
        return np.where(
            np.abs(last) > 1e-3 * np.abs(totals) + 1e-300, np.copysign(np.inf, last), totals
        )

    def nodes(self) -> tuple[Array, Array]:
        """Parameters, and their shares of the posterior."""
        weighted = self._weighted(np.ones_like)
        u, weights = quadrature.adapted_rule(weighted, self._cuts, 1e-9)
        # A risk has a kink where the supports' edges meet, so no node may hold much of the mass.
        u, levels = np.sort(u), (weights * weighted(u)[0])[u.argsort()].cumsum()
        cuts = np.union1d(self._cuts, np.interp(np.linspace(0, 1, 50)[1:-1], levels, u))
        u, weights = quadrature.adapted_rule(weighted, cuts, 1e-9)
        shares = weights * weighted(u)[0]
        kept = shares > 1e-13
        return integration.from_line(u[kept], *self._interval)[0], shares[kept] / shares[kept].sum()

    def _weighted(self, function: Callable[[Array], Array]) -> Callable[[Array], Array]:
        def integrand(u: Array) -> Array:
            with np.errstate(all="ignore"):
                weights = np.exp(self._log_density(u) - self._level) / self._mass
                return (
                    np.atleast_2d(function(integration.from_line(u, *self._interval)[0])) * weights
                )

        return integrand

    def _log_density(self, u: Array, with_measure: bool = True) -> Array:
        result, inside = np.full(len(u), -np.inf), np.abs(u) <= self._reach
        theta, logs = integration.from_line(u[inside], *self._interval)
        for part in np.array_split(
            np.arange(len(self._data)), 1 + len(u) * len(self._data) // (1 << 20)
        ):
            logs = logs + self._counts[part] @ members_of(self._family, theta).logs(
                self._data[part]
            )
        if self._prior is not None:
            logs += (
                self._prior.logpdf(theta)
                if hasattr(self._prior, "logpdf")
                else np.log(self._prior(theta))
            )
        if callable(self._measure):
            logs += np.log(self._measure(theta))
        elif with_measure and self._measure != "lebesgue" and (used := logs > -np.inf).any():
            logs[used] += self._log_speed(u[inside][used])
        result[inside] = np.fmax(logs, -np.inf)
        return result

    def _log_speed(self, u: Array) -> Array:
        """log of how fast the member moves with the parameter."""
        h = 1e-4 * (1 if self._reach < 1e60 else np.diff(np.sort(self._cuts)).min() * 30)
        low, high = (integration.from_line(u + step, *self._interval)[0] for step in (-h, h))
        first, second = members_of(self._family, low), members_of(self._family, high)
        return np.log(first.squared_step(second, self._measure)) / 2 - np.log(high - low)


def _densities(family: Callable[[Array], Any], x: Array, thetas: Array) -> Array:
    return np.exp(members_of(family, thetas).logs(x))


def _least_risk(family: Callable[[Array], Any], thetas: Array, shares: Array, loss: str) -> float:
    members: Members = members_of(family, thetas)

    def risk(theta: float) -> float:
        return members.risk(shares, members_of(family, np.array([theta])), loss)

    order = thetas.argsort()
    grid = np.unique(
        thetas[order][shares[order].cumsum().searchsorted(np.linspace(1e-4, 1 - 1e-4, 13))]
    )
    with np.errstate(all="ignore"):
        risks = np.array([risk(theta) for theta in grid])
        if not np.isfinite(risks).any():
            raise ValueError(f"every member has an infinite risk under {loss}")
        best = int(risks.argmin())
        bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        options = {"xatol": 1e-8 * (bounds[1] - bounds[0])}
        return float(optimize.minimize_scalar(risk, bounds=bounds, options=options).x)
