"""From a divergence's name, side and options to its loss; and the checks on its rows."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from dualflat.engine.threads import gather
from dualflat.geometry import divergences
from dualflat.geometry.generator import Generator
from dualflat.geometry.losses import Alpha, Bregman, Cosine, Divergence, Jensen, Monotone, Total
from dualflat.geometry.matrix_generators import LogDet
from dualflat.geometry.registry import GENERATORS, as_generator, generator_with
from dualflat.neighbors.loss import touches
from dualflat.numeric import checks, linalg
from dualflat.numeric.arrays import Array, Matrix
from dualflat.numeric.domains import off_edges

SIDES = "auto", "right", "left", "symmetric"
_TOTAL = "total_bregman", "total_kl"
_WITH_CENTROIDS = (
    "a generator or its name, jeffreys, jensen, jensen_shannon, alpha, squared_hellinger, "
    "chi_square and cosine, and on the left side total_bregman and total_kl"
)


def as_loss(
    kind: Generator | str, side: str, options: dict[str, Any] | None, ndim: int
) -> Divergence:
    """The loss for points of `ndim` axes. Side "auto" is right, but left for total divergences."""
    checks.check_choice(side, "side", SIDES)
    if not isinstance(kind, Generator):
        checks.check_choice(kind, "divergence", [n for n in divergences.NAMES if n != "canonical"])
    if not isinstance(options, dict | None):
        raise ValueError(f"divergence_params must be a dict, not {options!r}")
    given, slot = dict(options or {}), side
    if given.pop("symmetric", False):
        slot = "symmetric"
    elif side == "auto":
        slot = "left" if kind in _TOTAL else "right"
    loss = _loss(kind, slot, given, ndim)
    loss.name, loss.recipe = str(kind), (as_loss, (kind, side, options, ndim))
    return loss


def with_centroid(loss: Divergence, side: str) -> Divergence:
    if not loss.has_centroid:
        where = "" if side == "auto" else f" with side={side!r}"
        raise ValueError(
            f"{loss.name}{where} has no centroid here; there is one for {_WITH_CENTROIDS}"
        )
    return loss


def point_ndim(X: Any) -> int:
    """2 for a stack of matrices, and 1 for a table."""
    return 2 if len(getattr(X, "shape", None) or checks.as_numbers(X, "X").shape) == 3 else 1


def as_rows(X: Any, loss: Divergence, name: str = "X") -> Matrix:
    """The checked points of X, one flat row each. They are copied only if they have to be."""
    if loss.ndim == 2:
        stack = checks.as_floats(X, name)
        if stack.ndim != 3 or stack.shape[1] != stack.shape[2] or not stack.size:
            raise ValueError(
                f"{loss.name} needs a stack of square matrices, but {name} has shape {stack.shape}"
            )
        checks.as_table(loss.flat(stack), name)
        checks.check_values(stack, loss.domain, 2, loss.name, name)
        return loss.flat(loss.domain.tidy(stack) if loss.domain.tidy else stack)
    if point_ndim(X) == 2:
        raise ValueError(
            f"{name} is a stack of matrices, and {loss.name} is a divergence on vectors; "
            f"use 'logdet' or 'von_neumann', or flatten them"
        )
    table = checks.as_table(X, name, mapper=gather, within=loss.domain, owner=loss.name)
    return loss.prepared(table if sparse.issparse(table) else np.asarray(table))


def check_off_edge(table: Matrix, loss: Divergence, name: str = "X") -> None:
    """Raise if the loss puts a row in the slot where a 0 makes it infinite."""
    if touches(table, loss.point_edges):
        text = (
            f"values off the edge of its domain on side={loss.side!r}, or nearly every centre is "
            f"infinitely far (side='right' and 'jensen_shannon' take such rows)"
        )
        checks.check_table(table, off_edges(loss.point_edges, text), loss.name, name)


def _loss(kind: Generator | str, side: str, options: dict[str, Any], ndim: int) -> Divergence:
    if isinstance(kind, Generator) or kind in GENERATORS:
        return Bregman(generator_with(kind, options), side)
    simplex = options.pop("simplex", False)
    if kind == "total_kl" and (options.pop("matrices", False) or ndim == 2):
        total = divergences.total(LogDet(), _tensor_norm)
        return Total(LogDet(), _tensor_norm) if side == "left" else Divergence(total, side)
    measure = divergences.measure(kind, options)  # which also checks the options
    g = as_generator(options.pop("generator", "kl"), {**options, "simplex": simplex})
    sided = side != "symmetric"
    alpha = {"reverse_kl": 0, "chi_square": 2, "squared_hellinger": 0.5}.get(
        kind, options.get("alpha")
    )
    if kind in ("bregman", "jeffreys"):
        return Bregman(g, side if kind == "bregman" else "symmetric")
    if kind == "l2":
        return Bregman(as_generator("squared_euclidean", {"simplex": simplex}), side)
    if kind == "cosine":
        return Cosine()
    if kind == "hellinger":
        return Monotone(as_loss("squared_hellinger", "right", None, 1), np.sqrt, np.square)
    if kind in ("jensen", "jensen_shannon") and (sided or alpha in (None, 0.5)):
        return Jensen(g, 0.5 if alpha is None else alpha if side == "left" else 1 - alpha)
    if kind in _TOTAL and side == "left":
        norm = (
            divergences.histogram_norm if kind == "total_kl" else partial(divergences.slope_norm, g)
        )
        return Total(g, norm)
    if alpha is not None and kind != "jensen":
        power = 1 - alpha if side == "left" else alpha
        if alpha in (0, 1):
            return Bregman(g, "symmetric" if not sided else "right" if power else "left")
        if sided or alpha == 0.5:
            return Alpha(power, simplex, {"chi_square": 2, "squared_hellinger": 0.25}.get(kind, 1))
        return Divergence(measure, side, () if 0 < alpha < 1 else (0,))
    return Divergence(measure, side, g.edges if kind in _TOTAL else ())


def _tensor_norm(q: Array) -> Array:
    """What LogDet is divided by to give the total KL between N(0, p) and N(0, q)."""
    d = q.shape[-1]
    entropy = (linalg.log_det(q) + d * np.log(2 * np.pi * np.e)) / 2
    return 2 * np.sqrt(1 + d / 2 + (1 - entropy) ** 2)
