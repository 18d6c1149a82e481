"""`centroid` and `bregman_information`, for arrays and Distributions alike."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dualflat.api.divergence import as_member
from dualflat.catalogue import lookup
from dualflat.cluster.points import Points
from dualflat.comparison.member_rows import as_batch
from dualflat.engine.groups import Groups
from dualflat.engine.rows import Rows
from dualflat.families import Categorical, Distribution, ZeroMeanGaussian
from dualflat.geometry.evaluate import are_distributions
from dualflat.geometry.generator import Generator
from dualflat.geometry.loss_rows import as_rows, point_ndim
from dualflat.geometry.losses import Bregman, Divergence
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array


class Information(NamedTuple):
    total: float
    within: float
    between: float


def centroid(
    points: Any,
    divergence: Generator | str = "kl",
    side: str = "auto",
    weights: ArrayLike | None = None,
    **options: Any,
) -> Any:
    """Find the centre with the least weighted sum of divergences to the points.

    Parameters
    ----------
    points : array, sparse matrix, Distribution or list of Distributions
        Numbers, vectors, matrices or members of an exponential family, along the first axis.
    divergence : str or Generator, default="kl"
        Arrays take a generator or its name; or "jeffreys", "jensen", "jensen_shannon", "alpha",
        "squared_hellinger", "chi_square", "cosine", "bhattacharyya", "total_bregman" or "total_kl".
        Distributions take "kl", "reverse_kl", "jeffreys", "bhattacharyya", "jensen", "alpha",
        "squared_hellinger" or "total_kl".
    side : {"auto", "right", "left", "symmetric"}, default="auto"
        Which argument of the divergence is the centre: "right" is D(point : centre), "left" is
        D(centre : point), and "symmetric" uses both. "auto" is "right", except for the total
        divergences, where it is "left".
    weights : array, optional
        How many times each point counts.
    **options
        The divergence's own settings, such as `alpha` or `generator`. With ``simplex=True`` the
        points are probability vectors, and the centre is one too.

    Returns
    -------
    array or Distribution
        One point of the same kind as the others.

    Examples
    --------
    Under KL the right centroid is the arithmetic mean, and the left one is the geometric mean.

    >>> from dualflat import centroid
    >>> print(centroid([1, 4], "kl"), centroid([1, 4], "kl", side="left"))
    2.5 2.0
    """
    if are_distributions(points):
        members, shares = _members(points, weights)
        centre = lookup.centre_of_members(divergence, side, options)
        return centre(members, Groups.single(len(members), shares))[0]
    own = lookup.declared(divergence)
    if own.centre and not own.arrays:  # between the distributions that the arrays stand for
        members = as_member(
            ZeroMeanGaussian() if point_ndim(points) == 2 else Categorical(),
            points,
            str(divergence),
            "points",
        )
        return np.array(centroid(members, divergence, side, weights, **options).values[0])
    loss, rows = read_points(points, divergence, side, options, weights)
    found = loss.checked_centroids(rows, Groups.single(len(rows), rows.weights))
    return found.reshape(np.shape(points)[1:])[()]


def bregman_information(
    points: Any,
    divergence: Generator | str = "kl",
    side: str = "auto",
    weights: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    **options: Any,
) -> Information:
    """The mean divergence of the points from their centroid, and its parts within and between
    groups.

    Under "squared_euclidean" it is the variance, and the parts are those of an analysis of
    variance.

    Parameters
    ----------
    points : array, sparse matrix, Distribution or list of Distributions
        Numbers, vectors, matrices or members of an exponential family, along the first axis.
    divergence : str or Generator, default="kl"
        A generator or its name. Distributions take only "kl".
    side : {"auto", "right", "left"}, default="auto"
        Which argument of the divergence is the centroid. "auto" is "right", or D(point : centroid).
    weights : array, optional
        How many times each point counts.
    labels : array, optional
        Each point's group. By default there is one group.
    **options
        The generator's arguments, such as `beta`.

    Returns
    -------
    total, within, between : float
        A named tuple, whose first entry is the sum of the other two.

    Examples
    --------
    >>> from dualflat import bregman_information
    >>> bregman_information([1, 3, 9, 11], "squared_euclidean", labels=[0, 0, 1, 1])
    Information(total=17.0, within=1.0, between=16.0)
    """
    checks.check_choice(side, "side", ("auto", "right", "left"))
    side = "right" if side == "auto" else side
    if are_distributions(points):
        if lookup.declared(divergence) is not lookup.declared("kl"):
            raise ValueError(
                f"the divergence between distributions must be 'kl', not {divergence!r}"
            )
        members, shares = _members(points, weights)
        groups, kept = _groups(labels, shares, len(members))
        members = members[kept]

        def kl(p: Distribution, c: Distribution) -> Array:
            return p.family.kl(p, c) if side == "right" else p.family.kl(c, p)

        centre = lookup.centre_of_members(divergence, side, options)
        centres = centre(members, groups)
        whole = centre(centres, Groups.single(groups.k, groups.totals()))
        inner, outer = kl(members, centres[groups.labels]), kl(centres, whole)
    else:
        loss, rows = read_points(points, divergence, side, options, weights)
        if not isinstance(loss, Bregman) or loss.side == "symmetric":
            raise ValueError(
                f"Bregman information needs a generator or its name, not {divergence!r}"
            )
        groups, kept = _groups(labels, rows.weights, len(rows))
        rows = rows if len(kept) == len(rows) else rows.take(kept)
        means = loss.checked_centroids(rows, groups)
        mean = loss.checked_centroids(Rows(means), Groups.single(groups.k, groups.totals()))
        inner, outer = Points(loss, rows).losses(means, groups.labels), loss.between(means, mean)
    within = float(np.average(inner, weights=groups.weights))
    between = float(np.average(outer, weights=groups.totals())) if groups.k > 1 else 0.0
    return Information(within + between, within, between)


def _members(points: Any, weights: ArrayLike | None) -> tuple[Distribution, Array | None]:
    members = as_batch(points, "points")
    return members, checks.as_weights(weights, len(members), "weights")


def read_points(
    points: Any,
    divergence: Generator | str,
    side: str,
    options: dict[str, Any] | None,
    weights: ArrayLike | None,
    name: str = "points",
    weights_name: str = "weights",
) -> tuple[Divergence, Rows]:
    """A loss that has a centroid, and the weighted points as its rows."""
    if are_distributions(points):
        points = as_batch(points, name)
    loss = lookup.with_centroid(lookup.loss_for(points, divergence, side, options), side)
    if loss.members is None and np.ndim(points) == 1:
        points = np.reshape(points, (-1, 1))
    table = as_rows(points, loss, name)
    return loss, Rows(table, checks.as_weights(weights, table.shape[0], weights_name))


def _groups(labels: ArrayLike | None, weights: Array | None, n: int) -> tuple[Groups, Array]:
    """The groups of the points that have any weight, and those points' positions."""
    given = np.zeros(n) if labels is None else np.asarray(labels)
    if given.shape != (n,):
        raise ValueError(f"labels has shape {given.shape}, but needs one for each of {n} points")
    kept = np.arange(n) if weights is None else np.flatnonzero(weights)
    names, numbers = np.unique(given[kept], return_inverse=True)
    return Groups(numbers, None if weights is None else weights[kept], len(names)), kept
