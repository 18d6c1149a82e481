"""The figures by which fits of different sizes and shapes are compared."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from dualflat.engine.rows import Rows
from dualflat.families.product import blocks
from dualflat.fitting.criteria import aic, bic
from dualflat.fitting.em import EMStep, estimate_of, plain
from dualflat.fitting.run import Run
from dualflat.mixtures.mixture import scorer
from dualflat.numeric.arrays import Array
from dualflat.tables.shapes import Shape

CLOSE = 10  # a smaller gap in BIC is short of "very strong" evidence (Kass and Raftery, 1995)
_FEW = 20  # rows; fewer may be tied by chance


class Candidate(NamedTuple):
    """One size and shape that the search tried. For each criterion, lower is better."""

    n_components: int
    covariance: str | None
    log_likelihood: float
    n_parameters: int
    bic: float
    icl: float
    sound: bool  # False if a component has too few rows to count as a group
    aic: float = math.nan
    evidence: float = math.nan  # −2 log marginal likelihood, which criterion="auto" compares
    entropy: float = math.nan  # 1 if every row's component is certain, and 0 if nothing tells it
    smallest: float = (
        math.nan
    )  # the least share of a component, or where `n_groups` is known, of a group
    has_tails: bool = False  # whether the components are Student's t
    n_groups: int | None = None  # that the components make, in the best fit of each size

    @property
    def shape(self) -> Shape:
        return Shape(self.covariance, self.has_tails)


def field_of(criterion: str) -> str:
    """That of a Candidate, which a criterion compares."""
    return "evidence" if criterion == "auto" else criterion


def judged(run: Run, shape: Shape, shift: float, n: float, sample: Rows) -> Candidate:
    """`shift` is a mean log-Jacobian, and `n` the number of observations that are reported."""
    em, mixture = run.em, plain(run.mixture)
    count, weights = em.n_parameters(run.mixture), mixture.weights / mixture.weights.sum()
    soft = (run.log_likelihood() if em.has_prior else run.objective) + shift
    hard = em.expect(mixture, hard=True)[0] + shift
    return Candidate(
        n_components=em.k,
        covariance=shape.covariance,
        log_likelihood=n * soft,
        n_parameters=count,
        bic=bic(soft, n, count),
        icl=bic(hard, n, count),
        sound=em.k == 1 or not has_thin_component(run),
        aic=aic(soft, n, count),
        evidence=evidence(run, em.emission.rows.size, shift),
        entropy=relative_entropy(scorer(mixture).posteriors(sample), sample.block_weights()),
        smallest=float(weights.min()),
        has_tails=shape.has_tails,
    )


def evidence(run: Run, size: float, shift: float = 0.0) -> float:
    """BIC; but pooled covariances are integrated out of the objective, and so cost nothing more."""
    em, count = run.em, run.em.n_parameters(run.mixture)
    if d := pooled_columns(em):
        count += round(estimate_of(run.mixture).shrunk) - em.k * d * (d + 1) // 2
    return bic(run.objective + shift, size, count)


def pooled_columns(em: EMStep) -> int:
    first, columns = next(iter(blocks(em.emission.family, em.rows.columns)))
    return columns.stop if getattr(first, "covariance", None) == "pooled" else 0


def relative_entropy(posteriors: Array, weights: Array) -> float:
    if (k := posteriors.shape[1]) == 1:
        return math.nan
    return float(
        1 - np.average(special.entr(posteriors).sum(axis=1), weights=weights) / math.log(k)
    )


def has_thin_component(run: Run) -> bool:
    """Whether a component has so few rows that it may fit them by chance."""
    emission = run.em.emission
    members = run.mixture.weights * emission.rows.size
    is_short = members < 2 * emission.least_rows - 0.5
    return bool((is_short | (run.collapsed() & (members < _FEW))).any())
