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
_TAIL = 1e-9  # of the mean density's mass; a risk that depends on so little is infinite


def least_risk(
    model: Model, members: Members, log_mean: Callable[[Array], Array], mode: Peak, loss: str
) -> Array | None:
    """The point of the parameters' lines whose member is nearest the mean density, if any is.

    Under squared error, a few members that are not square-integrable make every risk infinite. That
    is the same term in all of them, so it is left out, and the minimum next to the mode is taken.
    """
    x, widths = _rule(model, members)
    masses = widths * np.exp(log_mean(x))
    x, widths, masses = (own[masses > 1e-16] for own in (x, widths, masses))
    is_tail = np.minimum(masses.cumsum(), masses[::-1].cumsum()[::-1]) < _TAIL
    is_tail |= (widths < 1 / _FAR) | (widths > _FAR)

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
    return point if sizes[is_tail].sum() <= 1e-3 * sizes.sum() < np.inf else None


def _rule(model: Model, members: Members) -> tuple[Array, Array]:
    """Points that span the mean density, and the length or the count that each stands for."""
    low, high = np.clip(members.interval, -domains.LARGEST, domains.LARGEST)
    values, counts = model.x.values, model.x.counts
    if members.is_discrete:
        middle = np.floor(np.average(values, weights=counts))
        spans = np.minimum([middle - low, high - middle - 1], 1e4 * (np.ptp(values) + middle + 1))
        return _counts_about(middle, *spans)
    line = integration.to_line(values, low, high)
    line, counts = line[np.isfinite(line)], counts[np.isfinite(line)]
    first, middle, last = np.quantile(
        line, [0.25, 0.5, 0.75], weights=counts, method="inverted_cdf"
    )
    spread = (last - first) / 2 or np.ptp(line) or 1
    x, log_slopes = integration.from_line(middle + spread * np.sinh(_STEPS), low, high)
    widths = np.exp(log_slopes) * spread * np.cosh(_STEPS) * (_STEPS[1] - _STEPS[0])
    inside = (x > low) & (x < high) & (np.abs(np.log(widths)) < 1.5 * np.log(_FAR))
    if (atom := values[values == low]).size:  # the zeros of a hurdle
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
