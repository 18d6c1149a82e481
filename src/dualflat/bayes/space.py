"""Nodes for functions of several variables, by quasi-random importance sampling.

Each density gives draws, and a box gives some for the callables. A node's weight is 1 over the
density of all those draws together, which bounds what any one node can add.
"""

from collections.abc import Callable

import numpy as np
from scipy.stats import qmc

from dualflat.bayes.functions import Function
from dualflat.mixtures.draws import even_draws
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array

_DRAWS = 1 << 14  # from each source, in each replicate
_REPLICATES = 8  # independent rules, whose scatter gives a standard error
_MOST_ERROR = 5e-3  # relative; independent draws reach about half of this


class _Box:
    """Draws that are uniform along a finite side, and Cauchy's along any other."""

    def __init__(self, ends: Array) -> None:
        self._is_finite = np.isfinite(ends).all(axis=1)
        # An infinite side is measured from its finite end, or else from 0.
        self._origin = np.where(np.isfinite(ends), ends, 0).sum(axis=1) * ~self._is_finite
        angles = np.arctan(ends - self._origin[:, None])
        self._low, high = np.where(self._is_finite, ends.T, angles.T)
        self._width = high - self._low

    def draws(self, rng: np.random.Generator) -> Array:
        nets = [qmc.Sobol(len(self._low), rng=rng).random(_DRAWS) for _ in range(_REPLICATES)]
        u = self._low + self._width * np.concatenate(nets)
        return np.where(self._is_finite, u, self._origin + np.tan(u))

    def logs(self, x: Array) -> Array:
        stretch = np.log1p((x - self._origin)[:, ~self._is_finite] ** 2).sum(axis=1)
        return -np.log(self._width).sum() - stretch


def sampled_rule(
    functions: list[Function], box: Array | None, d: int, integrands: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """Nodes (n, d) and weights within `box`, a (low, high) for each variable.

    The rule is refused unless its replicates agree on the `integrands`, from nodes to (m, n).
    """
    for own in functions:
        if own.density is not None and not own.has_volume:
            raise ValueError(
                f"{own.name} is of {own.density.family!r}, which has no density on Rⁿ. Give two "
                f"members of that family and a named kind, or a grid with weights"
            )
    checks.check_memory(9 * _REPLICATES * _DRAWS * d, "this integral", "use fewer variables")
    rng = np.random.default_rng(0)
    densities = [own.density for own in functions if own.density is not None]
    ends = np.tile([-np.inf, np.inf], (d, 1)) if box is None else box
    boxes = [] if box is None and len(densities) == len(functions) else [_Box(ends)]
    draws = [even_draws(m.components, m.weights, _DRAWS, rng, _REPLICATES)[0] for m in densities]
    x = np.concatenate(draws + [own.draws(rng) for own in boxes])
    inside = np.flatnonzero(((x >= ends[:, 0]) & (x <= ends[:, 1])).all(axis=1))
    x, replicate = x[inside], inside // _DRAWS % _REPLICATES
    logs = [m.logpdf(x) for m in densities] + [own.logs(x) for own in boxes]
    with np.errstate(all="ignore"):
        w = np.exp(-np.logaddexp.reduce(logs)) / _DRAWS
        sums = np.array([np.bincount(replicate, row * w, _REPLICATES) for row in integrands(x)])
        errors = sums.std(axis=1, ddof=1) / np.sqrt(_REPLICATES)
    # Between equal functions, the squared difference is all rounding.
    sizes = np.append(sums[:-1].mean(axis=1), sums[-1].mean() + 1e-20 * sums[-2].mean())
    if not (sizes.any() and (errors <= _MOST_ERROR * sizes).all()):
        raise ValueError(
            f"{len(x):,} nodes do not resolve these functions of {d} variables. Give an interval "
            f"that fits their mass closely, a grid, or two members of one family and a named kind"
        )
    return x, w / _REPLICATES
