"""`divergence` and `pairwise`, for arrays, Distributions and Mixtures alike."""

from typing import Any

import numpy as np

from dualflat.comparison import divergences as of_distributions
from dualflat.estimators.devices import device_for
from dualflat.families import Categorical, Distribution, Family, ZeroMeanGaussian
from dualflat.geometry import Generator, evaluate
from dualflat.geometry import divergences as of_arrays
from dualflat.geometry.loss_rows import as_rows
from dualflat.geometry.named_losses import as_loss
from dualflat.mixtures.compare import divergences as of_mixtures
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric import checks, linalg
from dualflat.numeric.arrays import Array, is_tensor, on_host


def divergence(p: Any, q: Any, divergence: Generator | str = "kl", **options: Any) -> Array:
    """D(p : q) in nats, for matching points or members of p and q, which broadcast.

    Parameters
    ----------
    p, q : arrays, sparse matrices, Distributions, Mixtures or lists of Mixtures
        Points lie along the last axis, or the last two for a generator on matrices. They are
        never normalised or smoothed.
    divergence : str or Generator
        A name, such as "kl", "jensen_shannon", "renyi" or "itakura_saito", or a generator for
        its Bregman divergence. Between distributions, `KullbackLeibler()` is the one generator.
    **options
        What the divergence takes, such as `alpha`, `beta`, `generator` or `f`.
        `symmetric=True` gives D(p : q) + D(q : p). `matrices=True` takes each matrix for the
        covariance of a zero-mean Gaussian.
    """
    if is_tensor(p) or is_tensor(q):
        device = device_for(None, p if is_tensor(p) else q)
        device.says("`divergence`")
        return device.put(_matched(on_host(p), on_host(q), divergence, options))
    return _matched(p, q, divergence, options)


def _matched(p: Any, q: Any, divergence: Generator | str, options: dict[str, Any]) -> Array:
    name = of_distributions.named(divergence)
    if _are_mixtures(p, q, name):
        (ps, first), (qs, second) = _listed(p), _listed(q)
        pairs = np.broadcast(np.arange(len(ps)).reshape(first), np.arange(len(qs)).reshape(second))
        values = [of_mixtures.table([ps[i]], [qs[j]], name, options) for i, j in pairs]
        return np.reshape(values, pairs.shape)[()]
    return _dispatch(p, q, divergence, options, evaluate.matched, of_distributions.matched)


def pairwise(P: Any, Q: Any = None, divergence: Generator | str = "kl", **options: Any) -> Array:
    """The table of D(P[i] : Q[j]), with the arguments of `divergence`. By default Q is P."""
    if isinstance(Q, Generator | str):
        Q, divergence = None, Q
    if is_tensor(P) or is_tensor(Q):
        return _on_device(
            P if is_tensor(P) else Q,
            on_host(P),
            on_host(P if Q is None else Q),
            divergence,
            options,
        )
    name = of_distributions.named(divergence)
    if _are_mixtures(P, Q, name):
        first = _listed(P)[0]
        return of_mixtures.table(first, first if Q is None else _listed(Q)[0], name, options)
    if divergence == "total_kl" and not isinstance(P, Distribution):
        options = {"matrices": np.ndim(P) == 3} | options
    return _dispatch(
        P, P if Q is None else Q, divergence, options, evaluate.crossed, of_distributions.crossed
    )


def _on_device(like: Any, P: Any, Q: Any, divergence: Any, options: dict[str, Any]) -> Any:
    """A table that is a matrix product is made there. Any other is made on the host, and moved."""
    from dualflat.device.held import attempted
    from dualflat.device.search import table

    device = device_for(None, like)

    def by_host() -> Any:
        found = device.put(pairwise(P, Q, divergence, **options))
        device.says("this table of divergences")
        return found

    others = {name: value for name, value in options.items() if name != "symmetric"}
    try:
        loss = as_loss(
            divergence, "symmetric" if options.get("symmetric") else "right", others, np.ndim(P) - 1
        )
        x, c = (as_rows(table, loss).astype(float, copy=False) for table in (P, Q))
    except ValueError:  # it is no loss, or the host's message will be the better one
        return by_host()
    is_doubled = options.get("symmetric") and divergence in (
        "jeffreys",
        "squared_hellinger",
        "cosine",
    )
    if is_doubled or x.shape[1] != c.shape[1] or not (loss.is_affine and device.has_doubles):
        return by_host()
    return attempted(lambda _: table(loss, x, c, device), None, device, by_host)


def _are_mixtures(p: Any, q: Any, divergence: Any) -> bool:
    """Whether either is a Mixture or a list of them, or the divergence is for mixtures alone."""
    lists = [x if isinstance(x, list | tuple) else [x] for x in (p, q)]
    given = [item for items in lists if items and hasattr(items[0], "logpdf") for item in items]
    if any(isinstance(x, Mixture) for x in given) or hasattr(p, "mixture_"):
        if divergence not in of_mixtures.NAMES:
            raise _unknown(divergence, "Mixtures", [*of_mixtures.NAMES])
        return True
    is_theirs = divergence in of_mixtures.NAMES and divergence not in of_distributions.DIVERGENCES
    return is_theirs and isinstance(p, Distribution)


def _listed(x: Any) -> tuple[list[Any], tuple[int, ...]]:
    """The mixtures or members in x, and its shape."""
    if isinstance(x, Distribution):
        return [x[index] for index in np.ndindex(x.shape)], x.shape
    return (list(x), (len(x),)) if isinstance(x, list | tuple) else ([x], ())


def _dispatch(
    p: Any, q: Any, divergence: Any, options: dict[str, Any], arrays: Any, members: Any
) -> Array:
    name = of_distributions.named(divergence)
    name = name if isinstance(name, str) else None
    if isinstance(p, Distribution) or isinstance(q, Distribution):
        if name in of_distributions.DIVERGENCES:
            return members(p, q, name, options)
        raise _unknown(divergence, "Distributions", [*of_distributions.DIVERGENCES])

    matrices = options.pop("matrices", None)
    if matrices is None and name == "total_kl" and _is_covariance(p) and _is_covariance(q):
        raise ValueError("p and q could be histograms or covariances: pass matrices=True or False")
    if not matrices and (isinstance(divergence, Generator) or name in of_arrays.NAMES):
        return arrays(p, q, of_arrays.measure(divergence, options), str(divergence))
    if name not in of_distributions.DIVERGENCES:
        known = [*of_distributions.DIVERGENCES, *(() if matrices else of_arrays.NAMES)]
        raise _unknown(divergence, "Gaussians" if matrices else "arrays", known)
    # The other divergences are between the distributions that the arrays stand for.
    family = ZeroMeanGaussian() if matrices else Categorical()
    return members(as_member(family, p, name, "p"), as_member(family, q, name, "q"), name, options)


def as_member(family: Family, x: Any, owner: str, label: str) -> Distribution:
    ((key, parameter),) = family.parameters.items()
    values = checks.as_floats(x, label)
    if values.ndim >= parameter.ndim:
        checks.check_values(values, parameter.domain, parameter.ndim, owner, label)
    return family.at(**{key: values})


def _is_covariance(x: Any) -> bool:
    shape = np.shape(x)
    is_square = len(shape) > 1 and shape[-1] == shape[-2]
    return is_square and bool(linalg.is_positive_definite(checks.as_floats(x, "p")).all())


def _unknown(divergence: Any, what: str, names: list[str]) -> ValueError:
    return ValueError(
        f"{divergence!r} is no divergence between {what}; there are {', '.join(sorted(set(names)))}"
    )
