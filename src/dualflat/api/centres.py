"""Centres other than centroids: the geometric median, and the seeds of k-means++."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dualflat.api.centroid import read_points
from dualflat.cluster import seeding
from dualflat.cluster.points import Points
from dualflat.cluster.smoothing import Smoothing
from dualflat.geometry.generator import Generator
from dualflat.geometry.loss_rows import check_off_edge
from dualflat.geometry.medians import median
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Seed, as_rng


def geometric_median(
    points: Any,
    divergence: Generator | str = "auto",
    side: str = "auto",
    weights: ArrayLike | None = None,
    **options: Any,
) -> Any:
    """Find the centre with the least weighted sum of distances to the points.

    A distance is the square root of the divergence, so by default it is Euclidean. Unlike a
    centroid, the median stays near most of the points however far away the others are.

    Parameters
    ----------
    points : array, sparse matrix, Distribution or list of Distributions
        Numbers, vectors, matrices or members of an exponential family, along the first axis.
    divergence : str or Generator, default="auto"
        Any that `BregmanKMeans` takes. "auto" is "squared_euclidean" for arrays, and "kl" for
        Distributions. Under "squared_euclidean" and "mahalanobis" the sum is convex. Under others
        it may have several local minima, and the result is one that is downhill from the centroid.
    side : {"auto", "right", "left", "symmetric"}, default="auto"
        Which argument of the divergence is the centre, as in `centroid`.
    weights : array, optional
        How many times each point counts.
    **options
        The divergence's own settings, such as `alpha` or `generator`.

    Returns
    -------
    array or Distribution
        One point of the same kind as the others.

    Examples
    --------
    >>> from dualflat import geometric_median
    >>> geometric_median([[0, 0], [2, 0], [0, 2], [2, 2], [1000, 1000]]).round(3)
    array([1.577, 1.577])
    """
    loss, rows = read_points(points, divergence, side, options, weights)
    found = loss.as_given(median(loss, rows.take(rows.counted()))[0])
    return found[0] if loss.members is None and np.ndim(points) == 1 else found


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    divergence: Generator | str = "auto",
    *,
    side: str = "auto",
    divergence_params: dict[str, Any] | None = None,
    sample_weight: ArrayLike | None = None,
    random_state: Seed = None,
    n_local_trials: int | None = None,
) -> tuple[Any, Array]:
    """Choose well-spread rows for k-means to start from, under any Bregman divergence.

    Each seed is drawn with a probability in proportion to a row's divergence from the nearest seed
    so far. With the default divergence, this is scikit-learn's function of the same name.

    Parameters
    ----------
    X : array, sparse matrix, Distribution or list of Distributions
        The points, along the first axis.
    n_clusters : int
        The number of seeds.
    divergence, side, divergence_params
        As in `BregmanKMeans`. Zeros are smoothed as they are there, but only to choose the seeds.
    sample_weight : array, optional
        How many times each row counts.
    random_state : int, Generator or RandomState, optional
        Give a number for the same result every time.
    n_local_trials : int, optional
        How many rows are drawn for each seed, of which the one that lowers the total divergence
        most is kept. By default it is 2 + log(n_clusters), and 1 gives the original algorithm.

    Returns
    -------
    centers : array or Distribution
        The chosen points, which `BregmanKMeans` takes as `init`. Under "cosine" they have length 1.
    indices : array of shape (n_clusters,)
        Their positions in X.

    Examples
    --------
    >>> from dualflat import kmeans_plusplus
    >>> X = [[0.010], [0.011], [1.0], [1.1], [100.0], [110.0]]
    >>> centers, indices = kmeans_plusplus(X, 3, "jeffreys", random_state=0)
    >>> sorted((indices // 2).tolist())
    [0, 1, 2]
    """
    checks.check_number(n_clusters, "n_clusters", 1, whole=True)
    trials = seeding.greedy_trials(n_clusters) if n_local_trials is None else n_local_trials
    checks.check_number(trials, "n_local_trials", 1, whole=True)
    loss, rows = read_points(
        X, divergence, side, divergence_params, sample_weight, "X", "sample_weight"
    )
    check_off_edge(rows.table, loss)
    if len(rows) < n_clusters:
        raise ValueError(f"n_samples={len(rows)} should be >= n_clusters={n_clusters}")
    smooth, rng = Smoothing.of(loss, rows, "auto"), as_rng(random_state)
    seeds = seeding.seed_rows(Points(loss, rows), int(n_clusters), rng, int(trials), smooth)
    return loss.as_given(rows.block(seeds)), seeds
