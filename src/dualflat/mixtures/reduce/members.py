"""Components as the rows of a k-means problem, and the mixtures that their groups make."""

import itertools
import math
from typing import Any

import numpy as np

from dualflat.comparison import divergences
from dualflat.comparison.centroids import centroids
from dualflat.emissions.dispatch import scoring_for
from dualflat.emissions.gaussian_scoring import GaussianScoring
from dualflat.engine.groups import Groups
from dualflat.engine.rows import Rows
from dualflat.families import Distribution, Gaussian, information
from dualflat.geometry.divergences import Measure
from dualflat.geometry.losses import Divergence
from dualflat.mixtures.mixture import Mixture, unchecked_mixture
from dualflat.numeric import checks, linalg
from dualflat.numeric.arrays import Array, Matrix
from dualflat.numeric.domains import REAL

_KINDS = {"kl": None, "jeffreys": "symmetric", "bhattacharyya": 0.5, "fisher_rao": "model"}
_FAR = 1e30  # stands for an infinite loss, so that it can weigh a draw


def centre_kind(divergence: str, side: str) -> str | float:
    """What `centroids` calls the centre under a divergence, or "model" for Fisher-Rao's."""
    checks.check_choice(divergence, "divergence", _KINDS)
    checks.check_choice(side, "side", ("right", "left", "symmetric"))
    return _KINDS[divergence] or side


def grouped(m: Mixture, labels: Array, how: str | float = "right") -> Mixture:
    """One component for each label, of which none is unused."""
    groups = Groups(labels, m.weights, int(labels.max()) + 1)
    return unchecked_mixture(groups.totals(), centres_of(m.components, groups, how))


def centres_of(p: Distribution, groups: Groups, how: str | float) -> Distribution:
    found = _model_centroids(p, groups) if how == "model" else centroids(p, groups, how)
    if found.family != Gaussian() or linalg.has_cholesky(found.values[1]).all():
        return found
    # Members that are 1e8 widths apart leave float64 no room for their width across the gap.
    mean, cov = found.values
    return Distribution(
        Gaussian(), (mean, cov * (1 + 1e-15 * mean.shape[1] * np.eye(mean.shape[1])))
    )


class MemberLoss(Divergence):
    """A divergence between members, each of which is a row of its parameters."""

    def __init__(self, like: Distribution, how: str | float) -> None:
        super().__init__(Measure(lambda pair: np.zeros(()), REAL), "right")
        self._like, self._how, self.is_sided = like, how, how in ("left", "right")
        self._edges = [0, *itertools.accumulate(value[0].size for value in like.values)]
        # A screen averages rows, which for Gaussians gives members again.
        self.is_affine = how == "right" and isinstance(scoring_for(like.family), GaussianScoring)
        if how == "model":
            _widths(like)

    def rows(self, p: Distribution) -> Array:
        return np.hstack([value.reshape(len(p), -1) for value in p.values])

    def members(self, rows: Array) -> Distribution:
        pieces = zip(self._like.values, itertools.pairwise(self._edges), strict=True)
        values = (rows[..., a:b].reshape(rows.shape[:-1] + v.shape[1:]) for v, (a, b) in pieces)
        return Distribution(self._like.family, tuple(values))

    def between(self, x: Array, c: Array) -> Array:
        return self.losses(self.members(x), self.members(c), divergences.matched)

    def table(self, x: Matrix, c: Matrix) -> Array:
        return self.losses(self.members(x), self.members(c), divergences.crossed)

    def losses(self, p: Distribution, c: Distribution, compare: Any) -> Array:
        if self._how == "model":
            return _model_loss(p[:, None] if compare is divergences.crossed else p, c)
        names = {"right": "kl", "left": "reverse_kl", "symmetric": "jeffreys", 0.5: "bhattacharyya"}
        return np.minimum(compare(p, c, names[self._how], {}), _FAR)

    def of_points(self, x: Array) -> Array:
        return information.flat(self._like, self._centred(x).expectation)

    def of_centres(self, c: Array) -> Array:
        return information.flat(self._like, self._centred(c).natural)

    def centroids(
        self, rows: Rows, groups: Groups, start: Array | None = None, tol: float = 0
    ) -> Array:
        filled = groups.totals() > 0
        used = Groups((filled.cumsum() - 1)[groups.labels], groups.weights, int(filled.sum()))
        found = np.zeros((groups.k, rows.columns))
        found[filled] = self.rows(centres_of(self.members(rows.table), used, self._how))
        return found

    def _centred(self, rows: Array) -> Distribution:
        origin = self._like.values[0][0]
        moved = rows.copy()
        moved[:, : origin.size] -= origin.ravel()
        return self.members(moved)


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
