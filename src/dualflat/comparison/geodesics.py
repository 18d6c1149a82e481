"""Geodesics of the α-connections, and the Fisher-Rao distance.

With w = 1 − α, a geodesic obeys w·I(θ)θ'' + (1 − w)·η'' = 0. It is found as a chain of members
on which second differences obey the same, with twice as many links at each level, and the
levels are extrapolated to a chain of infinitely many.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.interpolate import make_interp_spline
from scipy.sparse.linalg import spsolve

from dualflat.comparison import pairs
from dualflat.families import Distribution, information, integration
from dualflat.numeric import checks, linalg
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import PROBABILITY

_LEVELS = 11
_TOLERANCE = 1e-10
_UNRESOLVED = "found no geodesic: there is none, or a member is too concentrated for float64"


def geodesic(p: Distribution, q: Distribution, t: ArrayLike, alpha: float = 0.5) -> Distribution:
    """Find the distributions along a geodesic from p to q.

    Parameters
    ----------
    p, q : Distribution
        Single members of one exponential family.
    t : float or array
        Times from 0, which gives p, to 1, which gives q.
    alpha : float, default=0.5
        Which geodesic. 1 is the mixture geodesic, which is straight in the expectation parameter,
        and 0 is the exponential one, which is straight in the natural parameter. 0.5 is the
        shortest path under the Fisher metric. Amari's index is 1 − 2α.

    Returns
    -------
    Distribution
        A batch with the shape of `t`.

    Examples
    --------
    The shortest path between two normals passes through wider ones.

    >>> from dualflat import families, geodesic
    >>> p, q = families.Normal().at(mean=[0, 4], sd=1)
    >>> geodesic(p, q, [0, 0.5, 1]).params["sd"].round(3)
    array([1.   , 1.732, 1.   ])
    """
    p, q = pairs.alike(p, q)
    times = checks.as_floats(t, "t")
    checks.check_values(times, PROBABILITY, 0, "geodesic", "t")
    checks.check_number(alpha, "alpha", -np.inf)
    if p.shape or q.shape:
        raise ValueError(f"p and q must be single members, not batches of {p.shape} and {q.shape}")
    if p.family.location and (origin := p.params[p.family.location]).any():
        # Far from the origin, both kinds of coordinate lose the members' widths.
        return geodesic(p.shifted(-origin), q.shifted(-origin), times, alpha).shifted(origin)
    if alpha == 1:
        point = np.multiply.outer(1 - times, p.expectation) + np.multiply.outer(
            times, q.expectation
        )
        return p.family.from_expectation(point)
    _check_interior(p, q)
    if alpha == 0:
        return p.family.geometric_mean(p, q, 1 - times)[0]

    first, second, basis = p.family.reduced(p, q)
    estimates: list[Array] = []
    for chain in _chains(first, second, 1 - alpha):
        if len(chain) > 8:
            spline = make_interp_spline(np.linspace(0, 1, len(chain)), chain, k=7)
            previous, estimates = estimates, _extrapolated(spline(times), estimates[:3])
            if previous and np.allclose(estimates[-1], previous[-1], 10 * _TOLERANCE, 1e-13):
                break
    natural = estimates[-1] if basis is None else estimates[-1] @ basis.T
    return p.family.from_natural(natural[..., 0] if p.family.scalar_statistic else natural)


def fisher_rao(p: Distribution, q: Distribution) -> Array:
    """The length of the shortest path: in closed form, factor by factor, or along a chain."""
    closed = p.family.rao(p, q)
    if closed is not None:
        return closed
    if factors := p.family.split(p):
        return np.linalg.norm(list(map(fisher_rao, factors, q.family.split(q))), axis=0)
    return integration.for_each(chain_length, p, q)


def chain_length(p: Distribution, q: Distribution) -> float:
    _check_interior(p, q)
    direct = float(p.family.kl(p, q) + p.family.kl(q, p))
    if direct < 1e-10:
        return direct**0.5
    p, q, _ = p.family.reduced(p, q)
    estimates: list[Array] = []
    previous = estimates
    for chain in _chains(p, q, 0.5):
        previous, estimates = (
            estimates,
            _extrapolated(np.sqrt(_links(p, chain)).sum(), estimates[:3]),
        )
        if len(previous) > 1 and abs(estimates[-1] - previous[-1]) < _TOLERANCE * estimates[-1]:
            break
    if len(previous) < 2 or abs(estimates[-1] - previous[-1]) > 1e-6 * estimates[-1]:
        raise ValueError(_UNRESOLVED)
    return float(estimates[-1])


def _check_interior(p: Distribution, q: Distribution) -> None:
    if not (np.isfinite(p.natural).all() and np.isfinite(q.natural).all()):
        raise ValueError("this geodesic needs members off the boundary of their family")


def _extrapolated(value: Array, previous: list[Array]) -> list[Array]:
    """The next row of Romberg's table."""
    row = [value]
    for order, earlier in enumerate(previous, 1):
        row.append(row[-1] + (row[-1] - earlier) / (4**order - 1))
    return row


def _chains(p: Distribution, q: Distribution, w: float) -> Iterator[Array]:
    """θ along chains of 2, 4, 8, … links."""
    chain = np.stack([information.flat(p, p.natural), information.flat(q, q.natural)])
    checks.check_memory(
        2.0**_LEVELS * 8 * chain.shape[1] ** 2, "this geodesic", "use fewer dimensions"
    )
    for level in range(_LEVELS):
        finer = np.empty((2 * len(chain) - 1, chain.shape[1]))
        finer[::2], finer[1::2] = chain, (chain[1:] + chain[:-1]) / 2
        chain, settled = _relaxed(p, finer, w)
        if settled:
            yield chain
        elif level > _LEVELS // 2:  # a coarse chain need not have a solution
            raise ValueError(_UNRESOLVED)


def _relaxed(p: Distribution, chain: Array, w: float) -> tuple[Array, bool]:
    """Newton's method on the inner members, damped as far as it takes to make progress."""
    damping = 0.0
    for _ in range(300):
        residual, metric = _residual(p, chain, w)
        whitener, links = linalg.whitener(metric[1:-1]), np.diff(chain, axis=0)
        pull = linalg.apply(whitener, residual)
        size = np.linalg.norm(pull)
        length = np.sqrt(np.vecdot(links, linalg.apply(metric[1:], links)).min())
        if size <= 1e-9 * length / len(chain):
            return chain, True
        # Far from a shortest path, its energy is a surer guide than the residual.
        is_far = size > 1e-4 * length
        by_energy = w == 0.5 and is_far
        before = _links(p, chain).sum() if by_energy else size
        stiffness = _stiffness(p, chain, w, metric, whitener)
        for _ in range(40 if is_far else 3):
            damped = stiffness + damping * sparse.diags_array(np.abs(stiffness.diagonal()) + 1)
            trial = chain.copy()
            trial[1:-1] += linalg.apply(
                whitener.mT, spsolve(damped, pull.ravel()).reshape(pull.shape)
            )
            if _is_inside(p, trial):
                after = linalg.apply(whitener, _residual(p, trial, w)[0])
                if (_links(p, trial).sum() if by_energy else np.linalg.norm(after)) < before * (
                    1 if is_far else 0.9
                ):
                    break
            damping = max(4 * damping, 1e-2 / len(chain) ** 2)
        else:
            return chain, bool(size < 1e-3 * length)  # rounding has the last word
        chain, damping = trial, damping / 5
    return chain, False


def _is_inside(p: Distribution, chain: Array) -> bool:
    members, exists = information.members_at(p, chain)
    return bool(exists.all() and linalg.has_cholesky(information.metric(members)).all())


def _links(p: Distribution, chain: Array) -> Array:
    """The Jeffreys divergence between neighbours, which is their squared distance to 2nd order."""
    members = information.members_at(p, chain)[0]
    return p.family.kl(members[1:], members[:-1]) + p.family.kl(members[:-1], members[1:])


def _residual(p: Distribution, chain: Array, w: float) -> tuple[Array, Array]:
    members = information.members_at(p, chain)[0]
    metric, eta = information.metric(members), information.flat(p, members.expectation)
    bend = linalg.apply(metric[1:-1], np.diff(chain, 2, axis=0))
    return w * bend + (1 - w) * np.diff(eta, 2, axis=0), metric


def _stiffness(p: Distribution, chain: Array, w: float, metric: Array, whitener: Array) -> Any:
    """Minus the residual's Jacobian, whitened: a block tridiagonal matrix."""
    inner, bend = metric[1:-1], np.diff(chain, 2, axis=0)
    # The metric's change along the bend, from a step that is small in the metric itself.
    h = 1e-6 / (np.sqrt(np.vecdot(bend, linalg.apply(inner, bend))) + 1e-100)[:, None]
    nudged, exists = information.members_at(p, chain[1:-1] + h * bend)
    change = (information.metric(nudged) - inner) / h[..., None] * exists[:, None, None]

    n = len(inner)
    rows, columns = (
        np.arange(1, 3 * n - 1) // 3,
        np.add.outer(np.arange(n), [-1, 0, 1]).ravel()[1:-1],
    )
    blocks = w * inner[rows] + (1 - w) * inner[columns]
    blocks[rows == columns] = w * change - 2 * inner
    blocks = -whitener[rows] @ blocks @ whitener[columns].mT
    return sparse.bsr_array((blocks, columns, rows.searchsorted(np.arange(n + 1)))).tocsc()
