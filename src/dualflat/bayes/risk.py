"""The restricted estimate of several parameters.

For every functional Bregman divergence, E d(F, g) = E d(F, E F) + d(E F, g). So the member with the
least risk is the one nearest the mean density, and one integral over x measures that.
"""

from collections.abc import Callable

import numpy as np

from dualflat.bayes.members import Members, count_rule
from dualflat.bayes.model import Model
from dualflat.bayes.newton import Peak, highest
from dualflat.families import integration
from dualflat.numeric import domains
from dualflat.numeric.arrays import Array

_STEPS = np.arange(-24, 24, 0.05)  # of t, where x is sinh(t) spreads from the observations' middle
_FAR = 1e100  # a width past which the rule is about to end
# For each loss, the mass that is left out of each tail of the mean density, and the mass of a tail
# that must then hold next to none of the risk, or else that is taken to be infinite.
_TAILS = {"relative_entropy": (0, 1e-9), "squared_error": (1e-6, 1e-5)}


def least_risk(
    model: Model, members: Members, log_mean: Callable[[Array], Array], mode: Peak, loss: str
) -> Array | None:
    """The point of the parameters' lines whose member is nearest the mean density, if any is.

    A gamma's posterior always has some members that are not square-integrable. However improbable,
    they would decide the squared error by their spikes, so the farthest tails are left out of it.
    """
    x, widths = _rule(model, members)
    masses = widths * np.exp(log_mean(x))
    x, widths, masses = (own[masses > 1e-16] for own in (x, widths, masses))
    beyond = np.minimum(masses.cumsum(), masses[::-1].cumsum()[::-1])
    left_out, tail = _TAILS[loss]
    masses[beyond < left_out] = 0
    is_tail = (beyond < tail) | (widths < 1 / _FAR) | (widths > _FAR)

    def terms(u: Array) -> Array:
        """Of the risk, (x, members), less a constant."""
        logs = model.members(u).logs(x)
        if loss == "relative_entropy":
            return -masses[:, None] * logs
        return np.exp(logs) * (np.exp(logs) * widths[:, None] - 2 * masses[:, None])

    # This gives the risk about the curvature of the log-posterior.
    size = model.x.counts.sum()
    height = np.quantile(masses / widths, 0.5, weights=masses, method="inverted_cdf")
    unit = 1 if loss == "relative_entropy" else height

    def gain(u: Array) -> Array:
        return model.within_reach(lambda inside: -size / unit * terms(inside).sum(axis=0), u)

    if (rough := highest(gain, mode)) is None:
        return None
    point = (highest(gain, rough, 1e-3 * np.sqrt(size)) or rough).point
    sizes = np.abs(terms(point[None])[:, 0])
    return point if sizes[is_tail].sum() <= 0.01 * sizes.sum() < np.inf else None


def _rule(model: Model, members: Members) -> tuple[Array, Array]:
    """Points that span the mean density, and the length or the count that each stands for."""
    low, high = np.clip(members.interval, -domains.LARGEST, domains.LARGEST)
    values, counts = model.x.values, model.x.counts
    if members.is_discrete:
        middle = np.floor(np.average(values, weights=counts))
        spans = np.minimum([middle - low, high - middle - 1], 1e4 * (np.ptp(values) + middle + 1))
        return _counts_about(middle, *spans)
    if members.is_periodic:  # any turn will do, so it is cut where the observations are not
        centre = np.angle(counts @ np.exp(1j * values))
        low, high = centre - np.pi, centre + np.pi
        values = low + (values - low) % (2 * np.pi)
    line = integration.to_line(values, low, high)
    line, counts = line[np.isfinite(line)], counts[np.isfinite(line)]
    first, middle, last = np.quantile(
        line, [0.25, 0.5, 0.75], weights=counts, method="inverted_cdf"
    )
    spread = (last - first) / 2 or np.ptp(line) or 1
    x, log_slopes = integration.from_line(middle + spread * np.sinh(_STEPS), low, high)
    widths = np.exp(log_slopes) * spread * np.cosh(_STEPS) * (_STEPS[1] - _STEPS[0])
    inside = (x > low) & (x < high) & (np.abs(np.log(widths)) < 1.5 * np.log(_FAR))
    if (atom := values[values == low]).size and not members.is_periodic:  # the zeros of a hurdle
        return np.append(x[inside], atom), np.append(widths[inside], 1)
    return x[inside], widths[inside]


def _counts_about(middle: float, below: float, above: float) -> tuple[Array, Array]:
    """Counts that thin out away from the middle, but are all there near the lowest."""
    half = below // 2
    starts = middle - below, middle, middle + 1
    lengths, signs = (below - half - 1, half, above), (1, -1, 1)
    x, gaps = [], []
    for start, length, sign in zip(starts, lengths, signs, strict=True):
        if length >= 0:
            steps, own = count_rule(np.zeros(1), np.full(1, length))
            x.append(start + sign * steps[:, 0])
            gaps.append(own[:, 0])
    points, same = np.unique(np.concatenate(x), return_inverse=True)
    return points, np.bincount(same, np.concatenate(gaps))
