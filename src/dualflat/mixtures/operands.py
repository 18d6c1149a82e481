"""Several mixtures, brought into one family."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dualflat.comparison import pairs
from dualflat.families import Distribution
from dualflat.families.gaussian_forms import as_full, is_gaussian, untied
from dualflat.families.student import StudentT, cores_of
from dualflat.mixtures.mixture import Mixture, unchecked_mixture
from dualflat.numeric.arrays import Array


def alike(given: Sequence[Any], keep_all: bool = False) -> list[Mixture]:
    """Mixtures of one family, without their components of weight 0 unless all are to be kept.

    Different kinds of Gaussian, or of t, become full ones, and a Distribution a mixture of one.
    """
    mixtures = []
    for m in given:
        if isinstance(m, Distribution) and not m.shape:
            m = Mixture([1], m)
        if not isinstance(m, Mixture):
            raise TypeError(
                f"expected a Mixture or a single Distribution, not a {type(m).__name__}"
                + "; a fitted model has its Mixture in mixture_" * hasattr(m, "fit")
            )
        m = m if keep_all else m.without_zeros()
        mixtures.append(unchecked_mixture(m.weights, untied(m.components)))
    if not mixtures:
        raise ValueError("there must be at least one mixture")
    kinds = {m.family for m in mixtures}
    if len(kinds) > 1 and all(map(is_gaussian, kinds)):
        mixtures = [unchecked_mixture(m.weights, as_full(m.components)) for m in mixtures]
    elif len(kinds) > 1 and all(isinstance(kind, StudentT) for kind in kinds):
        members = [
            StudentT().around(as_full(cores_of(m.components)), m.components.arguments[1])
            for m in mixtures
        ]
        mixtures = [unchecked_mixture(m.weights, p) for m, p in zip(mixtures, members, strict=True)]
    for m in mixtures[1:]:
        pairs.alike(mixtures[0].components, m.components)
    return mixtures


def are_same(m: Mixture, other: Mixture) -> bool:
    """Whether two mixtures of one family differ at most in their order."""
    if len(m) != len(other):
        return False

    def in_order(own: Mixture) -> tuple[Array, Distribution]:
        keys = [v.reshape(len(v), -1)[:, :8] for v in own.components.values if v.strides[0]]
        order = np.lexsort(np.column_stack([own.weights, *keys]).T)
        return own.weights[order], own.components[order]

    (a, p), (b, q) = in_order(m), in_order(other)
    return bool(np.allclose(a, b, 1e-15, 0)) and p == q
