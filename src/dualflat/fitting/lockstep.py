"""Gaussian mixtures of many small tables at once.

A small fit is nearly all Python. Here the components of all the runs are one batch, so each step
pays for that once. Only a run that stays clear of every floor is trusted, and a table that has no
such answer is left to the usual search.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dualflat.emissions.gaussian_scoring import GaussianScoring
from dualflat.engine import effort
from dualflat.engine.forms import SUM_CUTOFF, Quadratic
from dualflat.engine.kernels import runs as kernels
from dualflat.engine.lift import Lift, widest_expansion
from dualflat.engine.summary import Summary
from dualflat.engine.threads import gather
from dualflat.families import Distribution, Gaussian
from dualflat.families.scale import FLOOR
from dualflat.fitting.accelerate import along
from dualflat.fitting.ranking import ample_rows
from dualflat.numeric.arrays import Array

_SCORING = GaussianScoring()
_CLEAR = 4 * FLOOR  # of a table's own variance, which is never less than that within its clusters
_BLOCK_WORK = 4e6


class Fitted(NamedTuple):
    weights: Array
    components: Distribution  # in no particular order
    trace: list[float]  # of the mean log-likelihood, which ends with this mixture's own


class _Runs(NamedTuple):
    tables: Array  # the one that each run is of
    summary: Summary  # k components for each run, one run after another
    objectives: Array  # −inf for a run that has been given up

    def some(self, which: Array) -> "_Runs":
        return _Runs(self.tables[which], self.summary[self._of(which)], self.objectives[which])

    def put(self, which: Array, runs: "_Runs") -> None:
        self.objectives[which], components = runs.objectives, self._of(which)
        for mine, theirs in zip(self.summary.arrays(), runs.summary.arrays(), strict=True):
            mine[components] = theirs

    def _of(self, which: Array) -> Array:
        k = len(self.summary) // len(self.tables)
        return (which[:, None] * k + np.arange(k)).ravel()


class Lockstep:
    """Table g is rows edges[g] to edges[g + 1] of x. Each is fitted in its own standard units."""

    def __init__(self, family: Gaussian, k: int, ridge: float, x: Array, edges: Array) -> None:
        self._family, self._k, self._structure = family, k, family.form.structure
        self._ranges, self._sizes = np.column_stack([edges[:-1], edges[1:]]), np.diff(edges)

        def means(values: Array) -> Array:
            return np.add.reduceat(values, edges[:-1]) / self._sizes[:, None]

        with np.errstate(all="ignore"):
            self._centres = means(x)
            gaps = x - self._centres.repeat(self._sizes, axis=0)
            self._units = np.sqrt(means(gaps * gaps))
            self._x = gaps / self._units.repeat(self._sizes, axis=0)
            self._ridges = ridge / self._units**2
        varies = (self._units > 1e-9 * np.abs(self._centres) + 1e-100) & (self._units < 1e100)
        self._d = d = x.shape[1]
        lift = Lift(np.zeros((k, d)), np.zeros(d), self._structure.order)
        is_small = self._sizes * lift.row_cost <= effort.LOCKSTEP_WORK
        is_narrow = self._structure.ndim < 2 or d <= widest_expansion(k)
        self._usable = np.flatnonzero(varies.all(axis=1) & is_small & is_narrow)
        self._least_rows = ample_rows(d + 1 if self._structure.ndim == 2 else 2)

    def fits(self, rng: np.random.Generator) -> Iterator[tuple[int, Fitted]]:
        """Each table that has a sound optimum, by number. All have the same random draws."""
        draws = rng.random((effort.STARTS, self._k))
        entries = effort.STARTS * self._k * self._d**self._structure.ndim
        count = 1 + len(self._usable) * entries // effort.LOCKSTEP_ENTRIES
        for tables in np.array_split(self._usable, count):
            for starts, limits, quorum in effort.LOCKSTEP_ROUNDS:
                if len(tables):
                    found = dict(self._finished(self._best(tables, draws[:starts], limits, quorum)))
                    tables = np.setdiff1d(tables, list(found)).astype(np.intp)
                    yield from found.items()

    def _best(self, tables: Array, draws: Array, limits: effort.Limits, quorum: int) -> _Runs:
        """The best run of each table, which is given up unless a quorum came to its optimum."""
        runs = self._starts(tables, draws)
        self._advance(runs, *limits)
        objectives = runs.objectives.reshape(len(tables), -1)
        best = objectives.max(axis=1, keepdims=True)
        leaders = (objectives >= best - effort.TIED).argmax(axis=1)
        found = runs.some(np.arange(len(tables)) * len(draws) + leaders)
        is_agreed = (objectives > best - effort.GLANCE.tol).sum(axis=1) >= quorum
        # Where most starts collapse, that may be the data's own, and is for the ranking to judge.
        found.objectives[
            ~is_agreed | (np.isfinite(objectives).mean(axis=1) < effort.LOCKSTEP_SOUND)
        ] = -np.inf
        return found

    def _starts(self, tables: Array, draws: Array) -> _Runs:
        """The clusters about k-means++ seeds: in standard units, and whitened, by turns."""
        (count, k), s = draws.shape, self._structure
        own, centres = tables.repeat(count), np.empty((len(tables) * count, k, self._d))
        kernels.seed(self._x, self._ranges[own], np.tile(draws, (len(tables), 1)), centres)
        spreads = s.identity(self._d)[None].repeat(len(own), axis=0)
        if s.ndim == 2 and self._d > 1:
            whole = [self._x[start:stop] for start, stop in self._ranges[tables]]
            scatters = np.array([x.T @ x / len(x) for x in whole]).repeat(count, axis=0)
            spreads[1::2] = scatters[1::2] + _CLEAR * spreads[1::2]
        members = _SCORING.members(self._family, centres.reshape(-1, self._d), spreads.repeat(k, 0))
        return self._swept(own, members, np.zeros(len(own) * k), 0.0)

    def _advance(
        self, runs: _Runs, steps: int, tol: float, traces: list[list[float]] | None = None
    ) -> Array:
        """SQUAREM, in place, until a step gains under `tol`. Returns the runs that never do.

        A run that settles is left at the summary whose mixture has its objective.
        """
        active = np.flatnonzero(runs.objectives > -np.inf)
        reach = np.full(len(runs.tables), effort.FIRST_REACH)
        for _ in range(steps // 3):
            if not len(active):
                break
            first = runs.some(active)
            third = self._step(second := self._step(first))
            if traces is not None:
                pairs = np.column_stack([second.objectives, third.objectives]).tolist()
                for run, pair in zip(active.tolist(), pairs, strict=True):
                    traces[run] += pair
            runs.put(active, second._replace(objectives=third.objectives))
            with np.errstate(invalid="ignore"):
                going = np.flatnonzero(np.abs(third.objectives - second.objectives) >= tol)
            if not len(going := going[third.objectives[going] > -np.inf]):
                return going
            active, path = active[going], [own.some(going) for own in (first, second, third)]
            strides = np.clip(self._strides([own.summary for own in path]), 1, reach[active])
            ahead = along([own.summary for own in path], strides.repeat(self._k))
            leap = self._step(path[2]._replace(summary=ahead))
            lost = np.flatnonzero(~(leap.objectives >= path[2].objectives))
            reach[active] *= np.where(strides == reach[active], effort.REACH_GROWTH, 1)
            reach[active[lost]] = np.maximum(
                effort.FIRST_REACH, strides[lost] / effort.REACH_GROWTH
            )
            if len(lost):
                leap.put(lost, path[2].some(lost))
            runs.put(active, leap)
        return active

    def _strides(self, path: list[Summary]) -> Array:
        """‖first difference‖ / ‖second difference‖ of each run, roughly in Fisher's metric."""
        last, runs = path[2], len(path[2]) // self._k
        unit, root = 1 / np.sqrt(np.abs(last.variances) + _CLEAR), np.sqrt(last.count)[:, None]

        def chart(summary: Summary) -> Array:
            spread = (summary.spread * last.squares(unit)).reshape(len(unit), -1)
            parts = (
                summary.count[:, None] / (root + 1e-9),
                root * summary.mean * unit,
                root * spread,
            )
            return np.concatenate(parts, axis=1).reshape(runs, -1)

        a, b, c = map(chart, path)
        return np.linalg.norm(b - a, axis=1) / (np.linalg.norm(c - 2 * b + a, axis=1) + 1e-300)

    def _step(self, runs: _Runs) -> _Runs:
        """The objectives of the summaries' mixtures, and the next summaries."""
        weights, mean, spread, is_sound = self._maximised(runs)
        members = _SCORING.members(self._family, mean, spread)
        found = self._swept(runs.tables, members, np.log(weights), SUM_CUTOFF)
        found.objectives[~is_sound] = -np.inf
        return found

    def _maximised(self, runs: _Runs) -> tuple[Array, Array, Array, Array]:
        """Weights, means and spreads; and which runs are sound. The others' are placeholders."""
        summary, s, k = runs.summary, self._structure, self._k
        assert summary.spread is not None
        identity, ridges = s.identity(self._d), self._ridges[runs.tables].repeat(k, axis=0)
        is_clear = s.is_positive(summary.spread - _CLEAR * identity)
        is_clear &= summary.count >= self._least_rows
        is_sound = is_clear.reshape(-1, k).all(axis=1) & (runs.objectives > -np.inf)
        spread = summary.spread + (ridges if s.ndim < 2 else ridges[..., None] * identity)
        counts = np.where(is_clear, summary.count, 1).reshape(-1, k)
        spread[~is_clear] = identity
        return (counts / counts.sum(axis=1, keepdims=True)).ravel(), summary.mean, spread, is_sound

    def _swept(self, tables: Array, members: Distribution, bias: Array, cutoff: float) -> _Runs:
        form, k = _SCORING.form(members, bias), self._k
        assert isinstance(form, Quadratic)
        assert form.expansion is not None
        origin, ranges = form.lift.origin, self._ranges[tables]
        theta = form.expansion.reshape(len(tables), k, -1)
        totals, sums = np.zeros(len(tables)), np.zeros(theta.shape)
        one = Lift(origin[None].repeat(k, axis=0), origin, form.lift.order)

        def work(span: slice) -> None:
            model = origin, one.order, one.tile, theta[span], cutoff
            kernels.sweep(self._x, ranges[span], *model, totals[span], sums[span])

        step = 1 + int(_BLOCK_WORK / (one.row_cost * self._sizes[tables].mean()))
        gather(work, [slice(start, start + step) for start in range(0, len(tables), step)])
        summary = Lift(origin[None], origin, one.order).summary(sums.reshape(-1, one.width))
        return _Runs(tables, summary, totals / self._sizes[tables])

    def _finished(self, runs: _Runs) -> Iterator[tuple[int, Fitted]]:
        traces: list[list[float]] = [[] for _ in runs.tables]
        runs.objectives[self._advance(runs, *effort.LOCKSTEP_FINISH, traces)] = -np.inf
        (weights, mean, spread, is_sound), k = self._maximised(runs), self._k
        units = self._units[runs.tables].repeat(k, axis=0)
        mean = self._centres[runs.tables].repeat(k, axis=0) + units * mean
        members = _SCORING.members(self._family, mean, spread * runs.summary.squares(units))
        shifts = np.log(self._units[runs.tables]).sum(axis=1)
        for run in np.flatnonzero(is_sound).tolist():
            own = slice(run * k, (run + 1) * k)
            components = Distribution(self._family, tuple(v[own] for v in members.values))
            trace = (np.array(traces[run]) - shifts[run]).tolist()
            yield int(runs.tables[run]), Fitted(weights[own], components, trace)
