"""The likeliest single member of a family."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dualflat.data.intervals import Intervals
from dualflat.emissions.dispatch import emission_for
from dualflat.emissions.observations import as_rows, check_censoring, family_and_rows
from dualflat.engine import effort
from dualflat.engine.rows import Rows
from dualflat.engine.threads import gather
from dualflat.families import Distribution, Family
from dualflat.fitting.accelerate import accelerated_em
from dualflat.fitting.em import EMStep, estimate_of
from dualflat.fitting.ranks import with_rank
from dualflat.fitting.run import Run
from dualflat.numeric import checks
from dualflat.numeric.warnings import CollapseWarning, warn

_PLAIN = 300_000  # numbers, beyond which a fit is worth threads


def fit_member(
    family: Family, x: Any, weights: Any, prior: Distribution | None, prior_weight: float
) -> Distribution:
    """A count may have rate 0, so only a density is floored."""
    if weights is None and prior is None and (plain := _fit_plain(family, x)) is not None:
        return plain
    if prior is not None:
        checks.check_number(prior_weight, "prior_weight", 0)
        if not isinstance(prior, Distribution) or prior.shape or not family.is_like(prior.family):
            raise ValueError(f"prior must be a single member of {family!r}, not {prior!r}")
    if isinstance(x, Intervals):
        check_censoring(rows := as_rows(family, x), checks.names_of(x))
    else:
        rows = Rows(family.as_table(x) if np.ndim(x) > 1 else checks.as_column(x, "x"))
    family = family if prior is None or family.event_ndim else prior.family
    family, rows = family_and_rows(family, rows, weights, "x", x)
    family = with_rank(family, None, rows, 1, _step, np.random.default_rng(0))
    emission = emission_for(family, rows)
    emission.check(1)
    summary = emission.pooled
    if prior is not None:
        if emission.is_iterative or not family.is_exponential:
            raise ValueError(f"{family!r} has no conjugate prior")
        if math.prod(prior.event_shape) != rows.columns:
            raise ValueError(
                f"x has {rows.columns} column(s), but an observation of the prior has "
                f"shape {prior.event_shape}"
            )
        summary = summary.merge(
            emission.summary_of(prior[None]).with_count(np.full(1, prior_weight))
        )
    if family.support.whole and not emission.is_iterative:
        return emission.exact(summary)[0]
    estimate = emission.update(summary)
    if emission.is_iterative:
        em = EMStep(emission, rows, 1)
        run = Run(em, em.maximise(summary), accelerated_em).advance(effort.MAX_ITER, None)
        estimate = estimate_of(run.mixture)
    if estimate.collapsed()[0]:
        warn(
            f"x has no spread in some direction, so no {family.name} is likeliest; "
            f"the fit was floored there",
            CollapseWarning,
        )
    return estimate.members[0]


def _step(family: Family, rows: Rows, k: int) -> EMStep:
    return EMStep(emission_for(family, rows), rows, k)


def _fit_plain(family: Family, x: Any) -> Distribution | None:
    """A plain array is fitted in less time than it takes to set up the engine."""
    if type(x) is not np.ndarray or x.ndim != 1 + family.event_ndim or x.dtype != float:
        return None
    if not x.size or (family.event_ndim and x.size > _PLAIN):
        return None
    check = partial(checks.is_inside, x, family.support, checks.MAX_MAGNITUDE)
    if x.size <= _PLAIN:
        params = family.likeliest(x) if check() else None
    else:  # checking takes about as long as fitting, so do both at once
        unchecked_fit = np.errstate(all="ignore")(partial(family.likeliest, x))
        jobs: list[Callable[[], Any]] = [unchecked_fit, check]
        params, is_valid = gather(operator.call, jobs)
        params = params if is_valid else None
    return None if params is None else Distribution(family, params)
