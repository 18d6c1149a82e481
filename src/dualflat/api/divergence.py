"""`divergence` and `pairwise`, for arrays, Distributions and Mixtures alike."""

from typing import Any

import numpy as np

from dualflat.catalogue import lookup
from dualflat.comparison import divergences as of_distributions
from dualflat.comparison.member_rows import as_members
from dualflat.estimators.devices import device_for
from dualflat.families import Categorical, Distribution, Family, ZeroMeanGaussian
from dualflat.geometry import Generator, evaluate
from dualflat.geometry.evaluate import are_distributions
from dualflat.geometry.loss_rows import as_rows
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric import checks, linalg
from dualflat.numeric.arrays import Array, is_tensor, on_host


def divergence(p: Any, q: Any, divergence: Generator | str = "kl", **options: Any) -> Array:
    """The divergence D(p : q) between matching points, distributions or mixtures.

    Parameters
    ----------
    p, q : array, sparse matrix, Distribution or Mixture, or a list of either of the last two
        They broadcast against each other. A point lies along the last axis of an array, or along
        the last two under a generator on matrices. Points are never normalised or smoothed.
    divergence : str or Generator, default="kl"
        A name, such as "kl", "jensen_shannon", "renyi" or "itakura_saito", or a generator for its
        Bregman divergence. The manual's catalogue lists the names and what each one compares.
    **options
        The divergence's own settings, such as `alpha`, `beta`, `generator` or `f`. With
        ``symmetric=True`` the result is D(p : q) + D(q : p). With ``matrices=True`` each matrix
        stands for the zero-mean Gaussian that has it as its covariance.

    Returns
    -------
    float or array
        In nats. It is infinite where the true value is, and never NaN.

    Examples
    --------
    >>> from dualflat import divergence, families
    >>> print(divergence([0.5, 0.5], [0.9, 0.1]).round(4))
    0.5108
    >>> normal = families.Normal()
    >>> divergence(normal.at(mean=[1, 2], sd=1), normal.at(mean=0, sd=1), "bhattacharyya").round(3)
    array([0.125, 0.5  ])
    """
    if is_tensor(p) or is_tensor(q):
        device = device_for(None, p if is_tensor(p) else q)
        device.says("`divergence`")
        return device.put(_matched(on_host(p), on_host(q), divergence, options))
    return _matched(p, q, divergence, options)


def _matched(p: Any, q: Any, divergence: Generator | str, options: dict[str, Any]) -> Array:
    if _are_mixtures(p, q, divergence):
        (ps, first), (qs, second) = _listed(p), _listed(q)
        pairs = np.broadcast(np.arange(len(ps)).reshape(first), np.arange(len(qs)).reshape(second))
        values = [lookup.between_mixtures([ps[i]], [qs[j]], divergence, options) for i, j in pairs]
        return np.reshape(values, pairs.shape)[()]
    return _dispatch(p, q, divergence, options, evaluate.matched, of_distributions.between)


def pairwise(P: Any, Q: Any = None, divergence: Generator | str = "kl", **options: Any) -> Array:
    """The table of divergences between all pairs of points, distributions or mixtures.

    Parameters
    ----------
    P, Q : array, sparse matrix, tensor, Distribution, or list of Distributions or Mixtures
        Each holds its points along the first axis. By default Q is P, and the divergence may then
        come second, as in ``pairwise(P, "kl")``.
    divergence : str or Generator, default="kl"
        As in `divergence`.
    **options
        As in `divergence`.

    Returns
    -------
    array of shape (len(P), len(Q))
        Entry (i, j) is D(P[i] : Q[j]).

    Examples
    --------
    >>> from dualflat import pairwise
    >>> pairwise([[0.5, 0.5], [0.9, 0.1]], "kl").round(3)
    array([[0.   , 0.511],
           [0.368, 0.   ]])
    """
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
    if _are_mixtures(P, Q, divergence):
        first = _listed(P)[0]
        second = first if Q is None else _listed(Q)[0]
        return lookup.between_mixtures(first, second, divergence, options)
    if "matrices" in lookup.declared(divergence).options and not are_distributions(P):
        options = {"matrices": np.ndim(P) == 3} | options
    return _dispatch(
        P, P if Q is None else Q, divergence, options, evaluate.crossed, of_distributions.table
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
        loss = lookup.as_loss(
            divergence, "symmetric" if options.get("symmetric") else "right", others, np.ndim(P) - 1
        )
        x, c = (as_rows(table, loss).astype(float, copy=False) for table in (P, Q))
    except ValueError:  # it is no loss, or the host's message will be the better one
        return by_host()
    # The loss of a symmetric divergence ignores its side, and so would not be doubled.
    is_doubled = options.get("symmetric") and lookup.declared(divergence).is_symmetric
    if is_doubled or x.shape[1] != c.shape[1] or not (loss.is_affine and device.has_doubles):
        return by_host()
    return attempted(lambda _: table(loss, x, c, device), None, device, by_host)


def _are_mixtures(p: Any, q: Any, divergence: Any) -> bool:
    """Whether either is a Mixture or a list of them, or the divergence is for mixtures alone."""
    lists = [x if isinstance(x, list | tuple) else [x] for x in (p, q)]
    given = [item for items in lists if items and hasattr(items[0], "logpdf") for item in items]
    if any(isinstance(x, Mixture) for x in given) or hasattr(p, "mixture_"):
        return True
    own = lookup.declared(divergence)
    return bool(given and own.mixtures and not own.distributions)


def _listed(x: Any) -> tuple[list[Any], tuple[int, ...]]:
    """The mixtures or members in x, and its shape."""
    if isinstance(x, Distribution):
        return [x[index] for index in np.ndindex(x.shape)], x.shape
    return (list(x), (len(x),)) if isinstance(x, list | tuple) else ([x], ())


def _dispatch(
    p: Any, q: Any, divergence: Any, options: dict[str, Any], arrays: Any, members: Any
) -> Array:
    own, name = lookup.declared(divergence), str(divergence)
    if are_distributions(p) or are_distributions(q):
        compute = lookup.between_distributions(divergence, options)
        p, q = (
            as_members(x, label) if are_distributions(x) else x for x, label in ((p, "p"), (q, "q"))
        )
        return members(p, q, compute)

    matrices = options.pop("matrices", None)
    if matrices is None and "matrices" in own.options and _is_covariance(p) and _is_covariance(q):
        raise ValueError("p and q could be histograms or covariances: pass matrices=True or False")
    if matrices and not own.distributions:
        raise lookup.unknown(divergence, "Gaussians", "distributions")
    if not matrices and (own.arrays or not own.distributions):
        return arrays(p, q, lookup.between_arrays(divergence, options), name)
    # The other divergences are between the distributions that the arrays stand for.
    family = ZeroMeanGaussian() if matrices else Categorical()
    compute = lookup.between_distributions(divergence, options)
    return members(as_member(family, p, name, "p"), as_member(family, q, name, "q"), compute)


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
