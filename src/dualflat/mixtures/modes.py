"""The local maxima of a mixture's density."""

from collections.abc import Callable

import numpy as np

from dualflat.cluster import euclidean
from dualflat.cluster.seeding import seed_rows
from dualflat.engine.rows import Rows
from dualflat.families import VonMises, VonMisesFisher, integration
from dualflat.families.gaussian_forms import as_full, has_one_spread, is_gaussian, moments
from dualflat.mixtures import line
from dualflat.mixtures.mixture import Mixture, scorer, unchecked_mixture
from dualflat.numeric import linalg
from dualflat.numeric.arrays import Array, compact, standardised
from dualflat.numeric.domains import LARGEST, directions

_STARTS = 300


def modes(m: Mixture) -> Array:
    own, scalar = m.without_zeros(), line.as_scalar(m)
    if scalar is not None:
        found = _of_counts(scalar) if scalar.family.support.whole else _on_line(scalar)
    elif is_gaussian(m.family) and m.n_columns > 20 and moments(m.components)[1].ndim == 2:
        found = _of_wide_diagonals(own)
    elif is_gaussian(m.family):
        found = _of_gaussians(unchecked_mixture(own.weights, as_full(own.components)))
    elif isinstance(m.family, VonMisesFisher):
        found = _on_sphere(own)
    else:
        raise ValueError(
            f"modes are found for Gaussians, von_mises_fisher and families of one number, not for "
            f"{m.family!r}"
        )
    found = found.reshape(len(found), -1)
    with np.errstate(all="ignore"):
        heights = scorer(own).log_densities(Rows(found))
    heights[heights == -np.inf] = np.inf  # at an open end of the support
    return found[np.argsort(-heights, kind="stable")].reshape(-1, *m.components.event_shape)


def _peaks(heights: Array) -> Array:
    """The positions above both neighbours; on a plateau, the first."""
    with np.errstate(invalid="ignore"):
        steps = np.diff(heights, prepend=-np.inf, append=-np.inf)
    turns = np.flatnonzero(np.abs(steps) > 1e-12)
    return turns[:-1][(steps[turns[:-1]] > 0) & (steps[turns[1:]] < 0)]


def _of_counts(m: Mixture) -> Array:
    if (x := line.counts(m)) is None:
        raise ValueError("this mixture spreads over too many values to search")
    return x[_peaks(m.logpdf(x))]


def _on_line(m: Mixture) -> Array:
    (low, high), u = m.family.interval, line.fine_cuts(m)

    def height(u: Array) -> Array:
        return (
            line.log_density(m, u.ravel()).reshape(u.shape) - integration.from_line(u, low, high)[1]
        )

    with np.errstate(all="ignore"):
        u = u[np.isfinite(height(u))]
        heights = height(u)
    tops = _peaks(heights)
    left, right = u[np.maximum(tops - 1, 0)], u[np.minimum(tops + 1, len(u) - 1)]
    for _ in range(10):
        grid = np.linspace(left, right, 17, axis=1)
        best, each = height(grid).argmax(axis=1), np.arange(len(tops))
        left, right = grid[each, np.maximum(best - 1, 0)], grid[each, np.minimum(best + 1, 16)]
    x = integration.from_line((left + right) / 2, low, high)[0]
    # The density may rise all the way to an end of its support.
    at_low = low > -LARGEST and heights[tops[0]] < heights[0] + 1e-9
    at_high = high < LARGEST and heights[tops[-1]] < heights[-1] + 1e-9
    if at_low:
        x[0] = low if abs(low) > 1e-300 else 0
    if at_high:
        x[-1] = high
    if isinstance(m.family, VonMises) and len(x) > 1:  # its ends are one point
        return x[int(at_low) : len(x) - (at_high and not at_low)]
    return x


def _starts(m: Mixture, points: Array) -> Array:
    """Among many points, k-means++ picks some from every region that has weight."""
    if len(m) <= _STARTS:
        return points
    spread = euclidean.as_points(standardised(points), m.weights)
    return points[seed_rows(spread, _STARTS, np.random.default_rng(0), 1)]


def _of_gaussians(m: Mixture) -> Array:
    """Climb from the means by the fixed-point step, and by Newton's wherever it does better."""
    mean, cov = m.components.values
    origin, precisions, d = m.mean(), linalg.inverse(compact(cov, 2)), mean.shape[1]
    m = unchecked_mixture(m.weights, m.components.shifted(-origin))
    mean = m.components.values[0]

    def local(x: Array) -> tuple[Array, Array, Array]:
        """The gradient of log m, the mean precision, and minus the Hessian."""
        shares = scorer(m).posteriors(Rows(x))
        if has_one_spread(cov):
            pulls, metric = (mean - x[:, None]) @ precisions[0], np.tile(precisions, (len(x), 1, 1))
        else:
            pulls = (precisions @ (mean[:, :, None] - x.T)).transpose(2, 0, 1)
            metric = np.tensordot(shares, precisions, 1)
        slope = (shares[:, None] @ pulls)[:, 0]
        pulls = (pulls - slope[:, None]) * np.sqrt(shares)[..., None]
        return slope, metric, metric - pulls.mT @ pulls

    def blockwise(x: Array) -> list[Array]:
        parts = map(local, np.array_split(x, min(len(x), 1 + len(x) * mean.size // (1 << 20))))
        return list(map(np.concatenate, zip(*parts, strict=True)))

    x, found = np.vstack([_starts(m, mean), np.zeros(d)]), []
    for step in range(500):
        slope, metric, curvature = blockwise(x)
        is_peaked = linalg.has_cholesky(curvature + 1e-9 * metric)
        newton = np.where(is_peaked[:, None, None], curvature + 1e-9 * metric, metric / 4)
        moves = np.stack([np.linalg.solve(a, slope[..., None])[..., 0] for a in (newton, metric)])
        heights = scorer(m).log_densities(Rows((x + moves).reshape(-1, d))).reshape(2, -1)
        # A long step could leap to another hill.
        is_bold = (heights[0] >= heights[1] - 1e-13) & (_length(metric, moves[0]) < 1)
        move = np.where(is_bold[:, None], moves[0], moves[1])
        x, is_still = x + move, (_length(metric, move) < 1e-18) | (step == 499)
        found.append((x[is_still & is_peaked], metric[is_still & is_peaked]))
        x = _distinct(x[~is_still], metric[~is_still], 1e-3)
        if not len(x):
            break
    x, metric = map(np.concatenate, zip(*found, strict=True))
    return _distinct(x, metric, 1e-4) + origin


def _of_wide_diagonals(m: Mixture) -> Array:
    """By the fixed-point step alone, as a Hessian would cost far more than the mixture."""
    mean, variance = moments(m.components)
    unit, origin = np.sqrt(variance.min(axis=0)), mean[0]

    def step(z: Array) -> Array:
        shares = scorer(m).posteriors(Rows(origin + z * unit))
        return shares @ ((mean - origin) / variance) / (shares @ (1 / variance)) / unit

    return origin + unit * _settled(step, (_starts(m, mean) - origin) / unit, 1)


def _on_sphere(m: Mixture) -> Array:
    axes, sharpness = m.components.values
    if not sharpness.any():
        return axes[:0]

    def step(x: Array) -> Array:
        return directions(
            scorer(m).posteriors(Rows(directions(x))) @ (axes * sharpness[:, None]) + 1e-300 * x
        )

    return _settled(step, _starts(m, axes), sharpness.max() + 1)


def _settled(step: Callable[[Array], Array], starts: Array, sharpness: float) -> Array:
    # A start exactly on a ridge between two equal hills would stay there.
    x = starts + 1e-6 * np.random.default_rng(0).normal(size=starts.shape)
    for _ in range(10_000):
        last, x = x, step(x)
        if np.allclose(x, last, 1e-13, 1e-11):
            break
    return _distinct(x, np.full((len(x), 1, 1), sharpness), 1e-4)


def _length(metric: Array, gaps: Array) -> Array:
    """Squared."""
    return np.vecdot(
        gaps, linalg.apply(metric, gaps) if metric.shape[-1] > 1 else metric[..., 0] * gaps
    )


def _distinct(x: Array, metric: Array, reach: float) -> Array:
    kept = np.ones(len(x), dtype=bool)
    for i in range(len(x)):
        if kept[i]:
            kept[i + 1 :] &= _length(metric[i], x[i + 1 :] - x[i]) > reach
    return x[kept]
