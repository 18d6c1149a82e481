"""The bootstrap likelihood ratio test of a mixture against one with a component fewer.

A longer search finds a larger gain, even in noise. So the real rows get the same short search as
the simulated ones, unless the gain of the user's own fit is far beyond any of theirs.
"""

from collections.abc import Iterator

import numpy as np

from dualflat.engine import effort
from dualflat.engine.rows import Rows
from dualflat.fitting.accelerate import accelerated_em
from dualflat.fitting.em import EMStep
from dualflat.fitting.fit import Plan
from dualflat.fitting.run import Run
from dualflat.fitting.starts import Seeder
from dualflat.mixtures.mixture import Mixture
from dualflat.tables.groups import FittedModel
from dualflat.tables.resampling import MOST_ROWS, refit
from dualflat.tables.size_starts import best_split, pruned

_ENOUGH_TIES = 5  # simulated gains above the real one, after which the test has failed
_TRUSTED = 1 / 3  # the user's fit had a longer search, so at most this share of its gain counts


def p_value(fit: FittedModel, rows: Rows, count: int, rng: np.random.Generator) -> float:
    """The chance that one component fewer would yield as great a gain in likelihood.

    It is by simulation, which stops early once the answer is plain (Besag and Clifford, 1991).
    """
    model, k = fit.model, len(fit.mixture)
    real = model.em_step(rows, k)
    fewer = _one_fewer(real, fit.start, rng)
    null = FittedModel.of(model, fewer.mixture)

    def gain_per_row(em: EMStep) -> float:
        small = refit(em.on(em.rows, k - 1), [fewer.mixture], range(0), rng)
        split = best_split(FittedModel.of(model, small.mixture), Seeder(em), rng)
        large = refit(em, [em.assignment.arranged(split)], range(effort.SIMULATION_STARTS), rng)
        return max(large.objective - small.objective, 0)

    def simulated_gains(n: int) -> Iterator[float]:
        for _ in range(count):
            yield n * gain_per_row(model.em_step(_simulated(null, rows, max(n, k), rng), k))

    # A real gain grows in proportion to the rows, and a chance gain hardly at all. So the two are
    # first compared on few rows, which is quicker, and enough if the real gain wins every time.
    n = min(round(rows.size), MOST_ROWS)
    few = min(n, effort.SIMULATION_ROWS)
    own = refit(real, [fit.start], range(0), rng).objective - fewer.objective
    part = own * min(few, _TRUSTED * rows.size)
    if all(simulated < part for simulated in simulated_gains(few)):
        return 1 / (count + 1)
    gain, ties = gain_per_row(real) * rows.size, 0
    for done, simulated in enumerate(simulated_gains(n), 1):
        ties += simulated >= gain
        if ties == _ENOUGH_TIES:
            return ties / done
    return (ties + 1) / (count + 1)


def _one_fewer(em: EMStep, larger: Mixture, rng: np.random.Generator) -> Run:
    """Fresh starts alone may merge two groups, and any further component would then seem needed."""
    em, plan = em.on(em.rows, em.k - 1), Plan(accelerated_em, effort.MAX_ITER, None)
    starts = [pruned(em, larger, plan).mixture] if em.k > 1 else []
    return refit(em, starts, range(effort.FEWER_GROUPS_STARTS), rng)


def _simulated(null: FittedModel, real: Rows, n: int, rng: np.random.Generator) -> Rows:
    """Draws, outliers among them, which miss the values that the real rows do."""
    table = np.array(null.mixture.sample(n, rng), dtype=float).reshape(n, -1)
    if null.model.background is not None:
        is_outlier = rng.random(n) < null.background
        table[is_outlier] = null.model.background.sample(int(is_outlier.sum()), rng)
    if not real.has_missing:
        return Rows(table)
    missing = np.isnan(real.exact.table)[np.arange(n) % len(real)]
    return Rows(table, actual=np.where(missing, np.nan, table))
