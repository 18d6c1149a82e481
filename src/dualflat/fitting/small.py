"""Accelerated EM for Gaussians on a small table, with each step in one call of a kernel."""

from collections.abc import Generator
from functools import cached_property

import numpy as np

from dualflat.assignments.weights import Assignment
from dualflat.emissions.gaussian import GaussianEmission, NormalEmission
from dualflat.engine import effort
from dualflat.engine.forms import SUM_CUTOFF
from dualflat.engine.kernels import runs
from dualflat.engine.summary import Summary
from dualflat.fitting.em import EMStep
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Array

_WIDEST = 64  # columns of a full covariance, beyond which LAPACK and BLAS are quicker than loops
_ENTRIES = 1 << 17  # of a table that stays in cache for all the passes of a step


class SmallStep:
    """A `Step` whose objects are made only if they are asked for, as a run's last ones are."""

    can_stop = True

    def __init__(self, em: EMStep, objective: float, packed: Array) -> None:
        self._em, self.objective, self._packed = em, objective, packed

    @cached_property
    def summary(self) -> Summary:
        packed, single = self._packed, self._em.emission.pooled
        assert single.spread is not None
        d = single.mean.shape[1]
        spread = packed[:, 1 + d :].reshape(-1, *single.spread.shape[1:])
        return Summary(packed[:, 0], packed[:, 1 : 1 + d], spread)

    @cached_property
    def mixture(self) -> Mixture:
        return self._em.maximise(self.summary)


def is_small(em: EMStep) -> bool:
    """Whether these are plain Gaussians with spreads of their own, on a few complete rows."""
    emission, rows = em.emission, em.rows
    if type(emission) not in (GaussianEmission, NormalEmission):
        return False
    assert isinstance(emission, GaussianEmission)
    ndim, d = emission.structure.ndim, rows.columns
    return (
        type(em.assignment) is Assignment
        and ndim > 0
        and not emission.form.is_shared
        and emission.rounding is None
        and not rows.is_sparse
        and all(part is None for part in (rows.actual, rows.full, rows.journal, rows.backend))
        and (ndim == 1 or d <= _WIDEST)
        and len(rows) * d <= _ENTRIES
        and len(rows) * em.k * (d * (d if ndim == 2 else 3) + 12) <= effort.SMALL_WORK
    )


def small_steps(em: EMStep, start: Mixture) -> Generator[SmallStep, None, Mixture]:
    """Steps until a component is empty or nearly singular. Returns the mixture to go on from."""
    emission, rows, k = em.emission, em.rows, len(start)
    assert isinstance(emission, GaussianEmission)
    mean, spread = emission.scoring.moments(start.components)
    d, width = rows.columns, spread[0].size
    if mean.shape[1] != d or width != d**emission.structure.ndim:  # kernels check no bounds
        return start
    slots = np.empty((1, runs.SLOTS, k, 1 + d + width))
    slots[0, runs.MODEL] = np.concatenate([start.weights[:, None], mean, spread.reshape(k, -1)], 1)
    x, weights = rows.once(
        "by column", lambda own: (own.block().T.copy(), np.array(own.block_weights(), float))
    )
    floor = emission.floor.ravel() if emission.ridge is None else np.zeros(width)
    limits = floor, np.full((1, d), float(emission.ridge or 0)), 0.0, SUM_CUTOFF, 0.0
    state, trace, ranges = np.array([runs.FRESH]), np.empty((1, 1)), np.array([[0, len(rows)]])
    step = None
    while True:
        runs.advance(x, weights, ranges, *limits, slots, state, trace)
        if (objective := trace.item()) == -np.inf:
            return start if step is None else step.mixture
        yield (step := SmallStep(em, objective, slots[0, runs.LAST].copy()))
