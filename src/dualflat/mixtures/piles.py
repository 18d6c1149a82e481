"""Piles of tied values, as at an instrument's limit, that have taken a component from real groups.

A distant pile gains any amount of likelihood, and the ranking of runs excuses it as the data's own.
That is right only if the other rows can spare the component.
"""

import numpy as np

from dualflat.mixtures.criteria import bic
from dualflat.mixtures.mixture import Mixture
from dualflat.mixtures.problem import Problem
from dualflat.mixtures.progress import Progress
from dualflat.mixtures.run import Run
from dualflat.mixtures.search import Search
from dualflat.mixtures.starts import Seeder

_ROWS, _STARTS, _STEPS, _TOL = 5000, 4, 50, 1e-4  # of the trial fits
_FEWEST, _MOST = 2.5, 0.1  # a pile has more rows than chance ties, and less than a group's share


def start_without_piles(run: Run, rng: np.random.Generator) -> Mixture | None:
    """A start that gives all the components to the other rows, if those have so many groups.

    ICL decides, since it rewards groups that are apart and not a closer fit to one.
    """
    problem, weights, learner = run.problem, run.mixture.weights, run.problem.learner
    is_pile = run.collapsed() & (weights * learner.rows.size > _FEWEST) & (weights < _MOST)
    if run.summary is None or not is_pile.any():
        return None
    is_pile &= learner.stands_apart(problem.filled(run.summary), is_pile)
    if not is_pile.any():
        return None
    sample = problem.rows.thinned(_ROWS)
    rest = sample.take(np.flatnonzero(~is_pile[run.mixture.labels(sample)]))
    if len(rest.counted()) < problem.k * learner.least_rows:
        return None
    others = Mixture(weights[~is_pile], run.mixture.components[np.flatnonzero(~is_pile)])
    fewer = Run(Problem(learner, rest, len(others)), others, run.algorithm).advance(_STEPS, _TOL)
    search = Search(
        whole := Problem(learner, rest, problem.k), run.algorithm, _STEPS, rng, Progress()
    )
    more = search.restarts(Seeder(whole).start, _STARTS, _TOL).runs[0]

    def icl(own: Run) -> float:
        size = min(learner.rows.size, max(len(rest), _ROWS))
        return bic(own.problem.expect(own.mixture, hard=True)[0], size, own.mixture.n_parameters)

    return more.mixture if not more.collapsed().any() and icl(more) < icl(fewer) else None
