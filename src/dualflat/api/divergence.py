"""`divergence` and `pairwise`, for arrays and Distributions alike."""

from typing import Any

import numpy as np

from dualflat.comparison import divergences as of_distributions
from dualflat.families import Categorical, Distribution
from dualflat.geometry import Generator, evaluate
from dualflat.geometry import divergences as of_arrays
from dualflat.numeric.arrays import Array


def divergence(p: Any, q: Any, kind: Generator | str = "kl", **options: Any) -> Array:
    """D(p : q) in nats, for matching points or members of p and q, which broadcast.

    Parameters
    ----------
    p, q : arrays, sparse matrices or Distributions
        Points lie along the last axis, or the last two for a generator on matrices. They are
        never normalised or smoothed.
    kind : str or Generator
        A name, such as "kl", "jensen_shannon", "renyi" or "itakura_saito", or a generator for
        its Bregman divergence.
    **options
        What the divergence takes, such as `alpha`, `beta`, `generator` or `f`.
        `symmetric=True` gives D(p : q) + D(q : p).
    """
    return _dispatch(p, q, kind, options, evaluate.matched, of_distributions.matched)


def pairwise(P: Any, Q: Any = None, kind: Generator | str = "kl", **options: Any) -> Array:
    """The table of D(P[i] : Q[j]), with the arguments of `divergence`. By default Q is P."""
    if isinstance(Q, Generator | str):
        Q, kind = None, Q
    if kind == "total_kl" and not isinstance(P, Distribution) and np.ndim(P) == 3:
        options = {"matrices": True} | options
    return _dispatch(
        P, P if Q is None else Q, kind, options, evaluate.crossed, of_distributions.crossed
    )


def _dispatch(
    p: Any, q: Any, kind: Any, options: dict[str, Any], arrays: Any, members: Any
) -> Array:
    is_name = isinstance(kind, str)
    if isinstance(p, Distribution) or isinstance(q, Distribution):
        if is_name and kind in of_distributions.DIVERGENCES:
            return members(p, q, kind, options)
        raise _unknown(kind, "Distributions", [*of_distributions.DIVERGENCES])
    if isinstance(kind, Generator) or (is_name and kind in of_arrays.NAMES):
        return arrays(p, q, of_arrays.measure(kind, options), str(kind))
    if is_name and kind in of_distributions.DIVERGENCES:  # defined for probabilities alone
        return members(Categorical().at(p=p), Categorical().at(p=q), kind, options)
    raise _unknown(kind, "arrays", [*of_arrays.NAMES, *of_distributions.DIVERGENCES])


def _unknown(kind: Any, what: str, names: list[str]) -> ValueError:
    return ValueError(
        f"{kind!r} is no divergence between {what}; there are {', '.join(sorted(set(names)))}"
    )
