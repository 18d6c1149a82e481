"""Components as the rows of a k-means problem, and the mixtures that their groups make."""

import math
from functools import partial

import numpy as np

from dualflat.cluster.points import Points
from dualflat.comparison import divergences
from dualflat.comparison.centroids import centroids
from dualflat.comparison.member_losses import MemberKL, MemberLoss
from dualflat.comparison.member_rows import MemberRows
from dualflat.emissions.dispatch import scoring_for
from dualflat.emissions.gaussian_scoring import GaussianScoring
from dualflat.engine.groups import Groups
from dualflat.engine.rows import Rows
from dualflat.families import Distribution, Gaussian
from dualflat.families.gaussian_forms import is_gaussian
from dualflat.mixtures.mixture import Mixture, unchecked_mixture
from dualflat.numeric.arrays import Array

_FAR = 1e30  # stands for an infinite loss, so that it can weigh a draw


def grouped(m: Mixture, labels: Array, how: str | float = "right") -> Mixture:
    """One component for each label, of which none is unused."""
    groups = Groups(labels, m.weights, int(labels.max()) + 1)
    return unchecked_mixture(groups.totals(), centres_of(m.components, groups, how))


def centres_of(p: Distribution, groups: Groups, how: str | float) -> Distribution:
    return _model_centroids(p, groups) if how == "model" else centroids(p, groups, how)


def comparison_for(how: str | float) -> divergences.Compute:
    """The divergence between a component and a centre, kept finite."""
    if how == "model":
        return lambda pair: pair.apply(_model_loss)
    exact = (
        divergences.on_side(divergences.kl, how)
        if isinstance(how, str)
        else divergences.bhattacharyya
    )
    return lambda pair: np.minimum(exact(pair), _FAR)


def component_points(m: Mixture, how: str | float) -> Points:
    """A mixture's weighted components, ready for k-means."""
    members = MemberRows.of(m.components)
    if how == "right" and is_gaussian(m.family):
        loss: MemberLoss = MemberKL(members, "right")
    else:
        loss = MemberLoss(members, comparison_for(how), partial(centres_of, how=how))
    return Points(loss, Rows(members.flat(m.components), m.weights))


def _widths(p: Distribution) -> tuple[Array, Array, bool]:
    """Means and standard deviations by column, and whether the columns share theirs."""
    scoring = scoring_for(p.family)
    if not isinstance(scoring, GaussianScoring) or (
        (ndim := scoring.structure(p.family).ndim) == 2 and p.event_shape != (1,)
    ):
        raise ValueError(
            f"Fisher-Rao model centroids need normal, diagonal or spherical Gaussian components, "
            f"not {p.family!r} in {math.prod(p.event_shape)} dimension(s)"
        )
    mean, second = (value.reshape(*p.shape, -1) for value in p.values)
    return mean, np.sqrt(second) if isinstance(p.family, Gaussian) else second, ndim == 0


def _model_loss(p: Distribution, c: Distribution) -> Array:
    """cosh(ρ/√2) − 1 for the Fisher-Rao distance ρ, summed over the columns."""
    (a, s, _), (b, t, _) = _widths(p), _widths(c)
    return (((a - b) ** 2 / 2 + (s - t) ** 2) / (2 * s * t)).sum(axis=-1)


def _model_centroids(p: Distribution, groups: Groups) -> Distribution:
    """The mean on the hyperboloid, which minimises that loss."""
    mean, sd, is_shared = _widths(p)
    norm = groups.means(1 / sd)
    middle = groups.means(mean / sd) / norm
    variance = groups.means(sd + (mean - middle[groups.labels]) ** 2 / (2 * sd)) / norm
    variance = variance.mean(axis=1) if is_shared else variance
    second = variance if isinstance(p.family, Gaussian) else np.sqrt(variance)
    shaped = zip((middle, second), p.values, strict=True)
    return Distribution(p.family, tuple(new.reshape(-1, *old.shape[1:]) for new, old in shaped))
