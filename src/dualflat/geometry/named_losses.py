"""The losses of the named divergences on arrays. Each takes the side, and then its options."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dualflat.geometry import divergences
from dualflat.geometry.generator import Generator
from dualflat.geometry.losses import Alpha, Bregman, Cosine, Divergence, Jensen, Total
from dualflat.geometry.matrix_generators import LogDet
from dualflat.geometry.registry import as_generator
from dualflat.geometry.vector_generators import SquaredEuclidean
from dualflat.numeric import checks, linalg
from dualflat.numeric.arrays import Array


class Rising(NamedTuple):
    """A rising function of another named loss, which a search may use in its place."""

    inner: tuple[str, str, dict[str, Any]]  # its name, side and options
    function: Callable[[Any], Any]
    inverse: Callable[[Any], Any]


def bregman(side: str, generator: Generator) -> Divergence:
    return Bregman(generator, side)


def jeffreys(side: str, generator: Generator) -> Divergence:
    return Bregman(generator, "symmetric")


def l2(side: str) -> Divergence:
    return Bregman(SquaredEuclidean(), side)


def cosine(side: str) -> Divergence:
    return Cosine()


def jensen(side: str, generator: Generator, alpha: float = 0.5) -> Divergence:
    measure = divergences.jensen(generator, alpha)
    if side == "symmetric":
        return Jensen(generator, 0.5, 2.0) if alpha == 0.5 else Divergence(measure, side)
    return Jensen(generator, alpha if side == "left" else 1 - alpha)


def jensen_shannon(side: str, simplex: bool = False) -> Divergence:
    return Jensen(_kl(simplex), 0.5)


def total_bregman(side: str, generator: Generator) -> Divergence:
    return _total(side, generator, partial(divergences.slope_norm, generator))


def total_kl(side: str, matrices: bool, simplex: bool = False) -> Divergence:
    if matrices:
        return _total(side, LogDet(), _tensor_norm)
    return _total(side, _kl(simplex), divergences.histogram_norm)


def alpha_divergence(side: str, alpha: float, simplex: bool = False) -> Divergence:
    return _alpha(side, alpha, simplex)


def reverse_kl(side: str, simplex: bool = False) -> Divergence:
    return _alpha(side, 0, simplex)


def chi_square(side: str, simplex: bool = False) -> Divergence:
    return _alpha(side, 2, simplex, 2)


def squared_hellinger(side: str, simplex: bool = False) -> Divergence:
    return Alpha(0.5, simplex, 0.25)


def hellinger(side: str) -> Rising:
    return _of_hellinger(np.sqrt, np.square, simplex=False)


def bhattacharyya(side: str) -> Rising:
    return _of_hellinger(_minus_log_overlap, _lack_of_overlap)


def fisher_rao(side: str) -> Rising:
    return _of_hellinger(_arc, _versine)


def renyi(side: str, alpha: float) -> Rising:
    checks.check_number(alpha, "alpha", 0, exclusive=True)
    checks.check_choice(side, "the side of renyi", ("right", "left"))
    inner = "alpha", side, {"alpha": alpha, "simplex": True}
    if alpha == 1:
        return Rising(inner, np.asarray, np.asarray)
    return Rising(inner, partial(_renyi_of_alpha, alpha), partial(_alpha_of_renyi, alpha))


def total_variation(side: str) -> Divergence:
    return Divergence(divergences.total_variation(), "right")


def f_divergence(side: str, f: Callable[[Array], Array]) -> Divergence:
    return Divergence(divergences.f_divergence(f), side, (0,))


def _kl(simplex: bool) -> Generator:
    return as_generator("kl", {"simplex": simplex})


def _alpha(side: str, alpha: float, simplex: bool, scale: float = 1.0) -> Divergence:
    checks.check_number(alpha, "alpha", -np.inf)
    power = 1 - alpha if side == "left" else alpha
    if alpha in (0, 1):
        return Bregman(_kl(simplex), side if side == "symmetric" else "right" if power else "left")
    if side != "symmetric" or alpha == 0.5:
        return Alpha(power, simplex, scale * (1 + (side == "symmetric")))
    measure = divergences.scaled(divergences.alpha_divergence(alpha), scale)
    return Divergence(measure, side, () if 0 < alpha < 1 else (0,))


def _total(side: str, g: Generator, norm: Callable[[Array], Array]) -> Divergence:
    return (
        Total(g, norm) if side == "left" else Divergence(divergences.total(g, norm), side, g.edges)
    )


def _tensor_norm(q: Array) -> Array:
    """What LogDet is divided by to give the total KL between N(0, p) and N(0, q)."""
    d = q.shape[-1]
    entropy = (linalg.log_det(q) + d * np.log(2 * np.pi * np.e)) / 2
    return 2 * np.sqrt(1 + d / 2 + (1 - entropy) ** 2)


def _of_hellinger(function: Any, inverse: Any, simplex: bool = True) -> Rising:
    return Rising(("squared_hellinger", "right", {"simplex": simplex}), function, inverse)


def _minus_log_overlap(squared_hellinger: Array) -> Array:
    return -np.log1p(-np.minimum(squared_hellinger, 1))


def _lack_of_overlap(bhattacharyya: float) -> float:
    return -math.expm1(-bhattacharyya)


def _arc(squared_hellinger: Array) -> Array:
    return 4 * np.arcsin(np.sqrt(squared_hellinger / 2))


def _versine(arc: float) -> float:
    return 2 * math.sin(min(arc / 4, 1)) ** 2


def _renyi_of_alpha(alpha: float, value: Array) -> Array:
    return np.log1p(np.maximum(alpha * (alpha - 1) * value, -1)) / (alpha - 1)


def _alpha_of_renyi(alpha: float, value: float) -> float:
    return float(np.expm1((alpha - 1) * value) / (alpha * (alpha - 1)))
