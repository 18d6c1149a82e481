"""Hard and soft clustering of a mixture's components."""

import numpy as np

from dualflat.cluster import euclidean, seeding
from dualflat.cluster.labels import nearest
from dualflat.cluster.lloyd import lloyd
from dualflat.cluster.points import Points
from dualflat.comparison import divergences
from dualflat.comparison.pairs import member_size
from dualflat.engine import effort
from dualflat.engine.groups import Groups
from dualflat.engine.threads import gather
from dualflat.families import Distribution
from dualflat.families.gaussian_forms import has_one_spread, is_gaussian, moments
from dualflat.mixtures.mixture import Mixture, unchecked_mixture
from dualflat.mixtures.reduce.members import centres_of, component_points, grouped
from dualflat.mixtures.reduce.merge import in_order
from dualflat.numeric import linalg
from dualflat.numeric.arrays import Array


def clustered(m: Mixture, k: int, how: str | float, rng: np.random.Generator) -> Array:
    """The labels of k-means on the components: the best of three starts, if they are few."""
    points = component_points(m, how)
    best = np.inf, np.zeros(0)
    for _ in range(3 if len(m) * k <= 20_000 else 1):
        seeds = seeding.seed_rows(points, k, rng, seeding.greedy_trials(k))
        steps = effort.CLUSTERING_STEPS if len(m) <= 20_000 else effort.LARGE_CLUSTERING_STEPS
        found = lloyd(points, points.rows.block(seeds), steps)
        run = float(m.weights @ points.losses(found.centres, found.labels)), found.labels
        best = run if run[0] < best[0] else best
    return in_order(best[1])


def bundled(m: Mixture, count: int, rng: np.random.Generator) -> Array:
    """Labels that put very many components into about `count` tight groups, in linear time."""
    p = m.components
    if (z := _whitened_means(p)) is not None:  # KL is then a Euclidean distance
        points = euclidean.as_points(z, m.weights)
    else:
        points = component_points(m, "right")
    seeds = seeding.seed_rows(points, count, rng, 1)
    centres = points.rows.block(seeds)
    # The seeds stay in the sample, or a stray one would be left with no rows and moved.
    sample = Points(
        points.loss, points.rows.take(np.union1d(seeds, points.rows.spread(40 * count)))
    )
    return in_order(
        nearest(points.loss, points.rows, lloyd(sample, centres, effort.BUNDLING_STEPS).centres)
    )


def binned(m: Mixture, width: float) -> Mixture | None:
    """A kernel estimate with the kernels in each cell of a grid merged, if that leaves few.

    For cells of up to 1.5 bandwidths, that changes its density by about 1e-4.
    """
    z = _whitened_means(m.components) if m.n_columns <= 4 else None
    if z is None:
        return None
    cells = np.floor((z - z.min(axis=0)) / width)
    if np.prod(sizes := cells.max(axis=0) + 1) > 1e18:
        return None
    keys = np.ravel_multi_index(tuple(cells.astype(np.intp).T), sizes.astype(np.intp))
    used, labels = np.unique(keys, return_inverse=True)
    return grouped(m, labels) if 4 * len(used) < len(m) else None


def _whitened_means(p: Distribution) -> Array | None:
    """If these are Gaussians that share their covariance, which then need not be copied."""
    if not is_gaussian(p.family):
        return None
    mean, spread = moments(p)
    if not has_one_spread(spread):
        return None
    gaps = mean - mean[0]
    return gaps @ linalg.whitener(spread[0]).T if spread.ndim == 3 else gaps / np.sqrt(spread[0])


def softly(m: Mixture, start: Mixture, beta: float) -> Mixture:
    """Hierarchical EM: component i's share in centre j goes as v_j·exp(−β·KL(p_i : c_j)).

    It is no `Run`, since its observations are distributions, which no emission scores.
    """
    p, current, last = m.components, start, -np.inf
    step = max(1, (1 << 21) // (len(start) * member_size(p)))

    def work(first: int) -> tuple[float, Array, Array, Distribution]:
        block, weights = p[first : first + step], m.weights[first : first + step]
        scores = current.log_weights - beta * divergences.table(block, current.components)
        totals = np.logaddexp.reduce(scores, axis=1)
        shares = np.exp(scores - totals[:, None])
        i, j = np.nonzero(shares > 1e-14)
        return float(weights @ totals), *_pooled(block[i], j, weights[i] * shares[i, j])

    for _ in range(effort.SOFT_REDUCTION.steps):
        totals, labels, weights, parts = zip(*gather(work, range(0, len(m), step)), strict=True)
        joined = Distribution.concatenate(parts), np.concatenate(labels), np.concatenate(weights)
        _, shares, centres = _pooled(*joined)
        current = unchecked_mixture(shares / shares.sum(), centres)
        if sum(totals) - last < effort.SOFT_REDUCTION.tol * beta:
            break
        last = sum(totals)
    return current


def _pooled(p: Distribution, labels: Array, weights: Array) -> tuple[Array, Array, Distribution]:
    """The labels that have any weight, that weight, and their members' projections."""
    kept = np.flatnonzero(weights)
    used, numbers = np.unique(labels[kept], return_inverse=True)
    groups = Groups(numbers, weights[kept], len(used))
    return used, groups.totals(), centres_of(p[kept], groups, "right")
