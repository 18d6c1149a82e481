"""Gaussian mixtures of many small tables at once.

A small fit is nearly all Python. Here one call of a kernel takes many runs from start to end. Only
a run that stays clear of every floor is trusted, and a table that has no such answer is left to the
usual search.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dualflat.engine import effort
from dualflat.engine.forms import SUM_CUTOFF
from dualflat.engine.kernels import runs as kernels
from dualflat.engine.lift import Lift, widest_expansion
from dualflat.engine.threads import gather
from dualflat.families import Distribution, Gaussian
from dualflat.families.scale import FLOOR
from dualflat.fitting.ranking import ample_rows
from dualflat.numeric import linalg
from dualflat.numeric.arrays import Array

_CLEAR = 4 * FLOOR  # of a table's own variance, which is never less than that within its clusters
_BLOCK_WORK = 4e6


class Fitted(NamedTuple):
    weights: Array
    components: Distribution  # in no particular order
    trace: list[float]  # of the mean log-likelihood, whose last step has changed next to nothing


class _Runs(NamedTuple):
    tables: Array  # the one that each run is of
    slots: Array  # these two are as `kernels.advance` has them
    states: Array

    @property
    def objectives(self) -> Array:
        """−inf for a run that has been given up."""
        return self.states[:, kernels.OBJECTIVE]

    def some(self, which: Array) -> "_Runs":
        return _Runs(self.tables[which], self.slots[which], self.states[which])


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
            x = gaps / self._units.repeat(self._sizes, axis=0)
            self._ridges = ridge / self._units**2
        varies = (self._units > 1e-9 * np.abs(self._centres) + 1e-100) & (self._units < 1e100)
        self._d = d = x.shape[1]
        self._row_cost = Lift(np.zeros((k, d)), np.zeros(d), self._structure.order).row_cost
        is_small = self._sizes * self._row_cost <= effort.LOCKSTEP_WORK
        # Wider covariances have so many optima that they need the whole search.
        is_narrow = self._structure.ndim < 2 or d <= widest_expansion(k)
        self._usable = np.flatnonzero(varies.all(axis=1) & is_small & is_narrow)
        self._least_rows = ample_rows(d + 1 if self._structure.ndim == 2 else 2)
        self._floor, self._weights = _CLEAR * self._structure.identity(d).ravel(), np.ones(len(x))
        self._width = 1 + d + self._floor.size
        # Starts measure distances in standard units, and in whitened ones, by turns.
        self._views = np.array([x.T] * (2 if self._structure.ndim == 2 and d > 1 else 1), order="C")
        self._x = self._views[0]
        for start, stop in self._ranges[self._usable] if len(self._views) > 1 else ():
            own = self._x[:, start:stop]
            scatter = own @ own.T / (stop - start) + _CLEAR * np.eye(d)
            self._views[1, :, start:stop] = linalg.whitener(scatter) @ own

    def fits(self, rng: np.random.Generator) -> Iterator[tuple[int, Fitted]]:
        """Each table that has a sound optimum, by number. All have the same random draws."""
        draws = rng.random((effort.STARTS, self._k))
        steps = max(limits.steps for _, limits, _ in effort.LOCKSTEP_ROUNDS)
        entries = effort.STARTS * (kernels.SLOTS * self._k * self._width + steps)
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
        self._advance(runs, limits)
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
        own = tables.repeat(len(draws))
        slots = np.empty((len(own), kernels.SLOTS, self._k, self._width))
        runs = _Runs(own, slots, np.tile(kernels.FRESH, (len(own), 1)))

        def work(span: slice) -> None:
            table = self._x, self._views, self._ranges[own[span]], draws
            kernels.begin(*table, *self._limits(own[span]), slots[span], runs.states[span])

        gather(work, self._spans(own, len(draws)))
        return runs

    def _advance(self, runs: _Runs, limits: effort.Limits) -> Array:
        """In place. Returns each run's trace, which is padded with NaN."""
        traces = np.full((len(runs.tables), limits.steps), np.nan)

        def work(span: slice) -> None:
            own, state = runs.tables[span], (runs.slots[span], runs.states[span], traces[span])
            table = self._x, self._weights, self._ranges[own]
            kernels.advance(*table, *self._limits(own), SUM_CUTOFF, limits.tol, *state)

        gather(work, self._spans(runs.tables))
        return traces

    def _limits(self, tables: Array) -> tuple[Array, Array, float]:
        return self._floor, self._ridges[tables], self._least_rows

    def _spans(self, tables: Array, multiple: int = 1) -> list[slice]:
        work = self._sizes[tables].mean() * self._row_cost * multiple
        step = multiple * (1 + int(_BLOCK_WORK / work))
        return [slice(start, start + step) for start in range(0, len(tables), step)]

    def _finished(self, runs: _Runs) -> Iterator[tuple[int, Fitted]]:
        traces, d = self._advance(runs, effort.LOCKSTEP_FINISH), self._d
        lengths = np.isfinite(traces).sum(axis=1)
        kept = np.flatnonzero((runs.objectives > -np.inf) & (lengths < traces.shape[1]))
        models, tables = runs.slots[kept, kernels.MODEL], runs.tables[kept]
        units = self._units[tables, None]
        means = self._centres[tables, None] + units * models[..., 1 : 1 + d]
        spreads = models[..., 1 + d :].reshape(len(kept), self._k, *[d] * self._structure.ndim)
        spreads, shifts = spreads * self._structure.square(units), np.log(units).sum(axis=(1, 2))
        for place, run in enumerate(kept.tolist()):
            components = Distribution(self._family, (means[place], spreads[place]))
            trace = (traces[run, : lengths[run]] - shifts[place]).tolist()
            yield int(tables[place]), Fitted(models[place, :, 0], components, trace)
