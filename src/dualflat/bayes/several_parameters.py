"""The posterior of several parameters, by the trapezium rule on a lattice.

The lattice is centred on the mode, turned and scaled to the curvature there, and stretched by a
sinh so that heavy tails take few nodes. It grows outwards wherever there is mass, and is made finer
until every other node alone gives the same answer. For a smooth posterior the error falls
exponentially as it does so.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from dualflat.bayes.members import Members, members_of
from dualflat.bayes.metric import log_volumes
from dualflat.bayes.model import DEPTH, NO_FINITE_MASS, NO_LIKELIHOOD, Model
from dualflat.bayes.newton import Peak, highest
from dualflat.bayes.risk import least_risk
from dualflat.families import integration
from dualflat.numeric.arrays import Array

_FIRST_SPACING = 0.5  # in standard deviations, at the mode
_STRETCH = 3.0  # standard deviations, beyond which the spacing grows in proportion
_TOLERANCE = 1e-3  # for every other node; all of them together err by about its square
_MOST_NODES = {2: 30_000, 3: 300_000, 4: 600_000}
_NODES_AT_ONCE = 4096
_VALUES_AT_ONCE = 1 << 20
_CAUSES = (
    "It may have no finite mass, which more observations or a prior would mend; or it may jump "
    "where the support's edge meets an observation, and interval should then end there"
)


class LatticePosterior:
    def __init__(self, model: Model) -> None:
        self.model = model
        with np.errstate(all="ignore"):
            start = self._start()
            if model.measure == "arc_length":
                self._check_arc_length(start)
            if (peak := highest(self._log_density, start)) is None:
                raise ValueError(f"this posterior has no smooth peak. {_CAUSES}")
            self._peak = peak
            u, logs = self._refined()
        self.nodes = model.thetas(u)[0], special.softmax(logs)
        self._members = members_of(model.family, self.nodes[0])

    def mean(self) -> Array:
        thetas, shares = self.nodes
        gaps = thetas - thetas[shares.argmax()]
        above, below = (_is_unbounded(sign * gaps, shares) for sign in (1, -1))
        return np.select([above & below, above, below], [np.nan, np.inf, -np.inf], shares @ thetas)

    def log_mean(self, logs: Callable[[Members, Array], Array], x: Array) -> Array:
        log_shares = np.log(self.nodes[1])
        parts = np.array_split(x, min(len(x), 1 + len(x) * len(log_shares) // _VALUES_AT_ONCE))
        tables = (np.fmax(logs(self._members, at), -np.inf) + log_shares for at in parts)
        return np.concatenate([special.logsumexp(table, axis=1) for table in tables])

    def least_risk(self, loss: str) -> Array | None:
        def log_mean_density(x: Array) -> Array:
            return self.log_mean(lambda members, at: members.logs(at), x)

        with np.errstate(all="ignore"):
            u = least_risk(self.model, self._members, log_mean_density, self._peak, loss)
        return None if u is None else self.model.thetas(u[None])[0][0]

    def _log_density(self, u: Array) -> Array:
        if len(u) > _NODES_AT_ONCE:
            parts = np.array_split(u, 1 + len(u) // _NODES_AT_ONCE)
            return np.concatenate([*map(self._log_density, parts)])
        logs = self.model.within_reach(self.model.log_joint, u)
        if self.model.has_metric and (used := logs > -np.inf).any():
            logs[used] += log_volumes(self.model, u[used])
        return np.where(logs < np.inf, logs, -np.inf)

    def _start(self) -> Peak:
        """Near the likeliest parameters, whatever their units, by a search along each in turn."""
        model = self.model
        point, widths = np.zeros(len(model.intervals)), np.ones(len(model.intervals))

        def along(axis: int) -> Callable[[Array], Array]:
            def logs(steps: Array) -> Array:
                u = np.where(np.arange(len(point)) == axis, steps[:, None], point)
                # The pull to the middle keeps a search from an end at which the likelihood levels.
                pull = 2 * np.abs(u[:, model.is_bounded]).sum(axis=1)
                return model.within_reach(model.log_joint, u) - pull

            return logs

        for axis in 2 * list(range(len(point))):
            logs = along(axis)(cuts := integration.cuts_of(along(axis), 2))
            if logs.max() > -np.inf:
                point[axis], widths[axis] = cuts[logs.argmax()], np.ptp(cuts) / 8 or 1
        if logs.max() == -np.inf:
            raise ValueError(f"{NO_LIKELIHOOD}, of those that were tried; narrow the interval")
        return Peak(point, np.diag(widths))

    def _check_arc_length(self, start: Peak) -> None:
        """The volume grows without bound towards a member outside L², which no lattice resolves.
        So one is looked for first, on a grid round the peak that the measure has no part in."""
        model, p = self.model, len(start.point)
        point, axes = highest(partial(model.within_reach, model.log_joint), start) or start
        steps = _STRETCH * np.sinh(np.linspace(-2, 2, 1 + 2 * int(5000 ** (1 / p) / 2)))
        grid = np.stack(np.meshgrid(*[steps] * p), axis=-1).reshape(-1, p)
        model.check_arc_length(point + grid @ axes)

    def _refined(self) -> tuple[Array, Array]:
        spacing = _FIRST_SPACING
        while True:
            places, u, logs = self._grown(spacing)
            shares = special.softmax(logs)
            # Each pattern of odd and even places is a lattice of twice the spacing.
            masses = np.bincount(places % 2 @ 2 ** np.arange(u.shape[1]), shares, 2 ** u.shape[1])
            if np.abs(masses * len(masses) - 1).max() < _TOLERANCE:
                self._check_one_peak(places, u, spacing)
                return u, logs
            spacing /= 2 ** (1 / (u.shape[1] - 1))

    def _check_one_peak(self, places: Array, u: Array, spacing: float) -> None:
        """A second peak is usually that of a location at other observations, so those are tried."""
        model, (point, axes) = self.model, self._peak
        some = np.quantile(model.x.values, np.linspace(0, 1, 32), method="nearest")
        tried = np.tile(point, (len(point), len(some), 1))
        for axis, interval in enumerate(model.intervals):
            tried[axis, :, axis] = integration.to_line(some, *interval)
        tried = tried.reshape(-1, len(point))
        logs = self._log_density(tried)
        cells = np.arcsinh((tried - point) @ np.linalg.inv(axes) / _STRETCH) * _STRETCH / spacing
        for i in np.flatnonzero(logs > self._log_density(point[None])[0] - DEPTH / 3):
            around = u[np.abs(places - cells[i]).max(axis=1) <= 1]
            if self._log_density(around).max(initial=-np.inf) < logs[i] - 1:
                raise ValueError("this posterior has separate peaks; narrow interval to one")

    def _grown(self, spacing: float) -> tuple[Array, Array, Array]:
        """The whole-number places, points and log-weights of the nodes that have mass."""
        p = len(self._peak.point)
        moves = np.concatenate([np.eye(p, dtype=int), -np.eye(p, dtype=int)])
        places, seen, top = np.zeros((1, p), dtype=int), {(0,) * p}, -np.inf
        layers, lost = [], -np.inf
        while len(places):
            t = places * (spacing / _STRETCH)
            u = self._peak.point + _STRETCH * np.sinh(t) @ self._peak.axes
            logs = self._log_density(u) + np.log(np.cosh(t)).sum(axis=1)
            top = max(top, logs.max())
            is_heavy = logs > top - DEPTH
            layers.append((places[is_heavy], u[is_heavy], logs[is_heavy]))
            is_far = (np.abs(u) > 0.7 * self.model.reaches).any(axis=1)
            lost = np.logaddexp(lost, np.logaddexp.reduce(logs[is_far]))
            if not lost < top:
                raise ValueError(NO_FINITE_MASS)
            new = set(map(tuple, (places[is_heavy, None] + moves).reshape(-1, p).tolist())) - seen
            seen |= new
            places = np.array(sorted(new), dtype=int)
            if len(seen) > _MOST_NODES[p]:
                raise ValueError(f"{len(seen):,} nodes do not resolve this posterior. {_CAUSES}")
        places, u, logs = map(np.concatenate, zip(*layers, strict=True))
        if not lost < special.logsumexp(logs) + np.log(_TOLERANCE):
            raise ValueError(NO_FINITE_MASS)
        is_heavy = logs > top - DEPTH
        return places[is_heavy], u[is_heavy], logs[is_heavy]


def _is_unbounded(gaps: Array, shares: Array) -> Array:
    """For each column, whether its mean rests on the sliver of mass where the lattice stops."""
    order = np.argsort(-gaps, axis=0)
    gaps, shares = np.take_along_axis(gaps, order, 0), shares[order]
    is_sliver = shares.cumsum(axis=0) - shares < 1e-10
    return np.sum(shares * gaps * is_sliver, axis=0) > 0.01 * np.sum(shares * np.abs(gaps), axis=0)
