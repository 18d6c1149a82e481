"""The posterior of one parameter, by adaptive quadrature, which follows jumps and kinks too."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import optimize

from dualflat.bayes.members import Members, members_of
from dualflat.bayes.model import NO_FINITE_MASS, NO_LIKELIHOOD, Model
from dualflat.families import integration
from dualflat.numeric import quadrature
from dualflat.numeric.arrays import Array

_POINTS_AT_ONCE = 64


class LinePosterior:
    """On the line that stands for the parameter's interval."""

    def __init__(self, model: Model) -> None:
        self.model = model
        reach = model.reaches[0]
        with np.errstate(all="ignore"):
            cuts = integration.cuts_of(lambda u: self._log_density(u, False), 80)
            self._cuts = cuts.clip(-reach, reach)
            model.check_arc_length(self._cuts[:, None])
            logs = self._log_density(self._cuts)
        self._level = logs.max()
        if not np.isfinite(self._level):
            raise ValueError(NO_LIKELIHOOD)
        self._mass = 1.0
        self._mass = quadrature.integrate(self._weighted(np.ones_like), self._cuts, 1e-9)[0]
        self._is_cut_off = np.abs(self._cuts[[0, -1]]) == reach
        if np.exp(logs[[0, -1]] - self._level) @ self._is_cut_off > 1e-4 * self._mass:
            raise ValueError(NO_FINITE_MASS)

    @cached_property
    def nodes(self) -> tuple[Array, Array]:
        weighted = self._weighted(np.ones_like)
        u, weights = quadrature.adapted_rule(weighted, self._cuts, 1e-9)
        # A risk has a kink where the supports' edges meet, so no node may hold much of the mass.
        u, levels = np.sort(u), (weights * weighted(u)[0])[u.argsort()].cumsum()
        cuts = np.union1d(self._cuts, np.interp(np.linspace(0, 1, 50)[1:-1], levels, u))
        u, weights = quadrature.adapted_rule(weighted, cuts, 1e-9)
        shares = weights * weighted(u)[0]
        kept = shares > 1e-13
        return self._theta(u[kept]), shares[kept] / shares[kept].sum()

    def mean(self) -> Array:
        return self._expected(lambda theta: theta)

    def log_mean(self, logs: Callable[[Members, Array], Array], x: Array) -> Array:
        family = self.model.family

        def some(at: Array) -> Array:
            # Measured from their largest, values far out in a tail do not underflow.
            levels = np.nan_to_num(logs(members_of(family, self.nodes[0]), at).max(axis=1))
            levels[~(levels > -1e300)] = 0
            found = self._expected(
                lambda theta: np.exp(
                    np.minimum(logs(members_of(family, theta), at) - levels[:, None], 600)
                )
            )
            return levels + np.log(found)

        return np.concatenate([*map(some, np.array_split(x, 1 + len(x) // _POINTS_AT_ONCE))])

    def least_risk(self, loss: str) -> Array | None:
        family, (thetas, shares) = self.model.family, self.nodes
        members = members_of(family, thetas)

        def risk(theta: float) -> float:
            return members.risk(shares, members_of(family, np.array([theta])), loss)

        order = thetas.argsort()
        places = shares[order].cumsum().searchsorted(np.linspace(1e-4, 1 - 1e-4, 13))
        grid = np.unique(thetas[order][places])
        with np.errstate(all="ignore"):
            risks = np.array([risk(theta) for theta in grid])
            if not np.isfinite(risks).any():
                return None
            best = int(risks.argmin())
            bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
            options = {"xatol": 1e-8 * (bounds[1] - bounds[0])}
            return np.array([optimize.minimize_scalar(risk, bounds=bounds, options=options).x])

    def _theta(self, u: Array) -> Array:
        return self.model.thetas(u[:, None])[0][:, 0]

    def _expected(self, function: Callable[[Array], Array]) -> Array:
        """Of a function from n parameters to (m, n) values; inf where that does not converge."""
        integrand = self._weighted(function)
        totals = quadrature.integrate(integrand, self._cuts, 1e-9)
        last = integrand(self._cuts[[0, -1]]) @ self._is_cut_off
        diverges = np.abs(last) > 1e-3 * np.abs(totals) + 1e-300
        return np.where(diverges, np.copysign(np.inf, last), totals)

    def _weighted(self, function: Callable[[Array], Array]) -> Callable[[Array], Array]:
        def integrand(u: Array) -> Array:
            with np.errstate(all="ignore"):
                weights = np.exp(self._log_density(u) - self._level) / self._mass
                return np.atleast_2d(function(self._theta(u))) * weights

        return integrand

    def _log_density(self, u: Array, with_measure: bool = True) -> Array:
        logs = self.model.within_reach(self.model.log_joint, u[:, None])
        if with_measure and self.model.has_metric and (used := logs > -np.inf).any():
            logs[used] += self._log_speed(u[used])
        return np.fmax(logs, -np.inf)

    def _log_speed(self, u: Array) -> Array:
        """log of how fast the member moves with the parameter."""
        h = 1e-4 * (1 if self.model.is_bounded[0] else np.diff(np.sort(self._cuts)).min() * 30)
        low, high = self._theta(u - h), self._theta(u + h)
        first, second = (members_of(self.model.family, theta) for theta in (low, high))
        return np.log(first.squared_step(second, self.model.measure)) / 2 - np.log(high - low)
