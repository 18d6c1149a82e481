"""Piles of tied values, as at an instrument's limit, that have taken a component from real groups.

A distant pile gains any amount of likelihood, and the ranking of runs excuses it as the data's own.
That is right only if the other rows can spare the component.
"""

from dataclasses import replace

import numpy as np

from dualflat.assignments.weights import Assignment
from dualflat.engine.effort import PILE_ROWS, PILE_STARTS, PILE_TRIAL
from dualflat.fitting.criteria import bic
from dualflat.fitting.progress import Progress
from dualflat.fitting.run import Run
from dualflat.fitting.search import Search
from dualflat.fitting.starts import Seeder
from dualflat.mixtures.mixture import Mixture, scorer

_FEWEST, _MOST = 2.5, 0.1  # a pile has more rows than chance ties, and less than a group's share


def start_without_piles(run: Run, rng: np.random.Generator) -> Mixture | None:
    """A start that gives all the components to the other rows, if those have so many groups.

    ICL decides, since it rewards groups that are apart and not a closer fit to one.
    """
    em, weights, emission = run.em, run.mixture.weights, run.em.emission
    is_pile = run.collapsed() & (weights * emission.rows.size > _FEWEST) & (weights < _MOST)
    if run.summary is None or not is_pile.any():
        return None
    is_pile &= emission.stands_apart(em.filled(run.summary), is_pile)
    known = em.rows.take(em.assignment.required(em.rows))
    if len(known):  # a pile that the user has labelled is a group
        is_pile[scorer(run.mixture).labels(known)] = False
        em = replace(em, assignment=Assignment())  # the trials have other numbers
    if not is_pile.any():
        return None
    sample = em.rows.thinned(PILE_ROWS)
    rest = sample.take(np.flatnonzero(~is_pile[scorer(run.mixture).labels(sample)]))
    if len(rest.counted()) < em.k * emission.least_rows:
        return None
    others = Mixture(weights[~is_pile], run.mixture.components[np.flatnonzero(~is_pile)])
    fewer = Run(em.on(rest, len(others)), others, run.algorithm).advance(*PILE_TRIAL)
    search = Search(em.on(rest), run.algorithm, PILE_TRIAL.steps, rng, Progress())
    more = search.restarts(Seeder(search.em).start, PILE_STARTS, PILE_TRIAL.tol).runs[0]

    def icl(own: Run) -> float:
        size = min(emission.rows.size, max(len(rest), PILE_ROWS))
        return bic(own.em.expect(own.mixture, hard=True)[0], size, own.mixture.n_parameters)

    return more.mixture if not more.collapsed().any() and icl(more) < icl(fewer) else None
