"""Choosing the rank of low-rank covariances."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from dualflat.engine import effort, sweep
from dualflat.engine.rows import Rows
from dualflat.families import Family
from dualflat.families.student import is_low_rank
from dualflat.fitting.criteria import mean_log_likelihood
from dualflat.fitting.em import EMStep, plain_em
from dualflat.fitting.run import Run
from dualflat.fitting.sizes import search_sizes
from dualflat.fitting.starts import Seeder
from dualflat.mixtures.mixture import Mixture, scorer


def has_open_rank(family: Any) -> bool:
    return is_low_rank(family) and family.rank == "auto"


def with_rank(
    family: Any,
    start: Any,
    rows: Rows,
    k: int,
    step_for: Callable[[Family, Rows, int], EMStep],
    rng: np.random.Generator,
) -> Family:
    """For "auto", that of the start, or else the rank under which held-out rows are likeliest.

    BIC would stop far short of that, since it prices loadings as if each were well determined.
    """
    if not has_open_rank(family):
        return family
    if isinstance(start, Mixture):
        return replace(family, rank=getattr(start.family, "rank", 0))
    sample = rows.thinned(max(effort.RANK_ENTRIES // rows.columns, effort.RANK_ROWS * k))
    is_held = rng.permutation(len(sample)) % effort.RANK_FOLDS == 0
    train, held = (sample.take(np.flatnonzero(own)) for own in (~is_held, is_held))
    ranks = [0, *np.unique(np.round(2 ** (np.arange(40) / 2)).astype(int)).tolist()]
    ranks = [rank for rank in ranks if rank < min(rows.columns, len(train) / k - 1)]
    if len(ranks) < 2:
        return replace(family, rank=0)
    last: list[Mixture] = []

    def attempt(place: int, _: None) -> float:
        em = step_for(replace(family, rank=ranks[place]), train, k)
        first: Any
        if last:  # each rank goes on from the clusters of the one before
            labels = sweep.assign(train.exact, scorer(last.pop()).form_for(train))
            first = em.maximise(em.summarise_labels(labels))
        else:
            first = em.assignment.arranged(Seeder(em).start(0, rng))
        last.append(Run(em, first, plain_em).advance(*effort.RANK_TRIAL).mixture)
        return -mean_log_likelihood(scorer(last[0]), held)

    best = search_sizes(range(len(ranks)), attempt, [None], effort.SIZE_PATIENCE)[1]
    return replace(family, rank=ranks[best])
