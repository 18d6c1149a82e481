"""From a divergence's name, side and options to its loss."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dualflat.geometry import divergences
from dualflat.geometry.generator import Generator
from dualflat.geometry.losses import Alpha, Bregman, Cosine, Divergence, Jensen, Monotone, Total
from dualflat.geometry.matrix_generators import LogDet
from dualflat.geometry.registry import GENERATORS, as_generator, generator_with
from dualflat.numeric import checks, linalg
from dualflat.numeric.arrays import Array

SIDES = "auto", "right", "left", "symmetric"


def as_loss(
    kind: Generator | str, side: str, options: dict[str, Any] | None, ndim: int
) -> Divergence:
    """The loss for points of `ndim` axes. Side "auto" is right, but left for total divergences."""
    checks.check_choice(side, "side", SIDES)
    if not isinstance(kind, Generator):
        checks.check_choice(kind, "divergence", [*GENERATORS, *_BUILDERS])
    if not isinstance(options, dict | None):
        raise ValueError(f"divergence_params must be a dict, not {options!r}")
    given, slot = dict(options or {}), side
    recipe = kind, side, dict(given), ndim
    if side == "auto":
        slot = "left" if kind in ("total_bregman", "total_kl") else "right"
    if isinstance(kind, Generator) or kind in GENERATORS:
        loss: Divergence = Bregman(generator_with(kind, given), slot)
    else:
        build = _BUILDERS[kind]
        if "generator" in build.__code__.co_varnames:
            given["generator"] = as_generator(given.pop("generator", "kl"), given)
        if kind == "total_kl":
            given.setdefault("matrices", ndim == 2)
        loss = checks.call_with(build, kind, given, slot)
    loss.name, loss.recipe = str(kind), (as_loss, recipe)
    return loss


def with_centroid(loss: Divergence, side: str) -> Divergence:
    if not loss.has_centroid:
        where = "" if side == "auto" else f" with side={side!r}"
        raise ValueError(
            f"{loss.name}{where} has no centroid here. Generators, jeffreys, jensen_shannon, "
            f"squared_hellinger and cosine have one; jensen, alpha and chi_square on the left or "
            f"right side; and total_bregman and total_kl on the left"
        )
    return loss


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


def _jensen(side: str, generator: Generator, alpha: float = 0.5) -> Divergence:
    measure = divergences.jensen(generator, alpha)
    if side == "symmetric":
        return Jensen(generator, 0.5, 2.0) if alpha == 0.5 else Divergence(measure, side)
    return Jensen(generator, alpha if side == "left" else 1 - alpha)


def _total(side: str, g: Generator, norm: Callable[[Array], Array]) -> Divergence:
    return (
        Total(g, norm) if side == "left" else Divergence(divergences.total(g, norm), side, g.edges)
    )


def _total_kl(side: str, matrices: bool, simplex: bool = False) -> Divergence:
    if matrices:
        return _total(side, LogDet(), _tensor_norm)
    return _total(side, _kl(simplex), divergences.histogram_norm)


def _tensor_norm(q: Array) -> Array:
    """What LogDet is divided by to give the total KL between N(0, p) and N(0, q)."""
    d = q.shape[-1]
    entropy = (linalg.log_det(q) + d * np.log(2 * np.pi * np.e)) / 2
    return 2 * np.sqrt(1 + d / 2 + (1 - entropy) ** 2)


def _of_hellinger(function: Any, inverse: Any, simplex: bool = True) -> Divergence:
    return Monotone(
        as_loss("squared_hellinger", "right", {"simplex": simplex}, 1), function, inverse
    )


def _renyi(side: str, alpha: float) -> Divergence:
    checks.check_number(alpha, "alpha", 0, exclusive=True)
    checks.check_choice(side, "the side of renyi", ("right", "left"))
    inner = as_loss("alpha", side, {"alpha": alpha, "simplex": True}, 1)
    if alpha == 1:
        return Monotone(inner, np.asarray, np.asarray)
    factor = alpha * (alpha - 1)
    return Monotone(
        inner,
        lambda value: np.log1p(np.maximum(factor * value, -1)) / (alpha - 1),
        lambda radius: np.expm1((alpha - 1) * radius) / factor,
    )


# Each takes the side, and then the user's options.
_BUILDERS: dict[str, Callable[..., Divergence]] = {
    "bregman": lambda side, generator: Bregman(generator, side),
    "jeffreys": lambda side, generator: Bregman(generator, "symmetric"),
    "jensen": _jensen,
    "jensen_shannon": lambda side, simplex=False: Jensen(_kl(simplex), 0.5),
    "total_bregman": lambda side, generator: _total(
        side, generator, partial(divergences.slope_norm, generator)
    ),
    "total_kl": _total_kl,
    "alpha": lambda side, alpha, simplex=False: _alpha(side, alpha, simplex),
    "reverse_kl": lambda side, simplex=False: _alpha(side, 0, simplex),
    "chi_square": lambda side, simplex=False: _alpha(side, 2, simplex, 2),
    "squared_hellinger": lambda side, simplex=False: Alpha(0.5, simplex, 0.25),
    "hellinger": lambda side: _of_hellinger(np.sqrt, np.square, False),
    "bhattacharyya": lambda side: _of_hellinger(
        lambda h: -np.log1p(-np.minimum(h, 1)), lambda r: -np.expm1(-r)
    ),
    "fisher_rao": lambda side: _of_hellinger(
        lambda h: 4 * np.arcsin(np.sqrt(h / 2)), lambda r: 2 * np.sin(min(r / 4, 1)) ** 2
    ),
    "renyi": _renyi,
    "cosine": lambda side: Cosine(),
    "l2": lambda side: Bregman(as_generator("squared_euclidean"), side),
    "total_variation": lambda side: Divergence(divergences.measure("total_variation", {}), "right"),
    "f": lambda side, f: Divergence(divergences.f_divergence(f), side, (0,)),
}
