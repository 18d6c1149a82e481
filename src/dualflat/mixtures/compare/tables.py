"""The two ways to fill a table of divergences between mixtures of one family."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

from dualflat.mixtures import operands
from dualflat.mixtures.compare import overlap
from dualflat.mixtures.compare.integrals import Sampling
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array


class ByPairs(NamedTuple):
    """One pair at a time, by a function of two mixtures, a `Sampling`, and its own options."""

    function: Callable[..., float]
    is_sampled: bool = True  # if not, it takes no `Sampling`

    def table(
        self,
        ps: list[Mixture],
        qs: list[Mixture],
        name: str,
        options: dict[str, Any],
        is_mirrored: bool,
    ) -> Array:
        result, options, sampling = np.zeros((len(ps), len(qs))), dict(options), []
        if self.is_sampled:
            given = options.keys() & {field.name for field in fields(Sampling)}
            sampling = [Sampling(**{key: options.pop(key) for key in given})]
        for i, j in np.ndindex(result.shape):
            if not (is_mirrored and j < i):
                result[i, j] = checks.call_with(
                    self.function, name, options, ps[i], qs[j], *sampling
                )
        return _mirrored(result) if is_mirrored else result


class ByOverlaps(NamedTuple):
    """All at once, by a function of the logs of ∫m², ∫m·m′ and ∫m′²."""

    function: Callable[..., Array]
    can_weigh: bool = False  # whether `weighted=True` gives it a fourth argument, log ∫m′³

    def table(
        self,
        ps: list[Mixture],
        qs: list[Mixture],
        name: str,
        options: dict[str, Any],
        is_mirrored: bool,
    ) -> Array:
        if options.keys() - ({"weighted"} if self.can_weigh else set()):
            raise ValueError(f"{name} takes no argument {' or '.join(options)}")
        if not (ps and qs):
            return np.zeros((len(ps), len(qs)))
        own, other = (np.array([overlap.log_overlap(m, m) for m in side]) for side in (ps, qs))
        if max(own.max(), other.max()) == np.inf:
            raise ValueError(f"{name} needs densities whose squares have a finite integral")
        cross = overlap.log_gram(ps, qs)
        logs = [own[:, None], cross, other]
        if options.get("weighted"):
            logs.append(np.array([overlap.log_overlap(m.product(m), m) for m in qs]) + other)
        result = self.function(*logs)
        # Between equal mixtures it is 0, whatever the order of the sums.
        is_close = (np.abs(own[:, None] - cross) < 1e-9) & (np.abs(cross - other) < 1e-9)
        for i, j in np.argwhere(is_close):
            result[i, j] *= not operands.are_same(ps[i], qs[j])
        return (_mirrored(result) if is_mirrored else result) + 0.0


def _mirrored(table: Array) -> Array:
    return np.triu(table) + np.triu(table, 1).T
