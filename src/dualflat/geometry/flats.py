"""What is straight in one of the two coordinate systems: geodesics, bisectors and affine sets."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, special

from dualflat.geometry.evaluate import as_points
from dualflat.geometry.generator import Generator
from dualflat.geometry.registry import generator_with
from dualflat.geometry.spaces import space_of
from dualflat.numeric import checks, domains, legendre
from dualflat.numeric.arrays import Array


def primal_geodesic(p: ArrayLike, q: ArrayLike, t: ArrayLike) -> Array:
    """The straight line (1 − t)·p + t·q.

    Parameters
    ----------
    p, q : array
        The ends, which broadcast against each other.
    t : float or array
        Times from 0, which gives p, to 1, which gives q.

    Returns
    -------
    array
        The axes of `t` come first.

    Examples
    --------
    >>> from dualflat import geometry
    >>> geometry.primal_geodesic([1, 4], [4, 1], 0.5)
    array([2.5, 2.5])
    """
    return _between(checks.as_floats(p, "p"), checks.as_floats(q, "q"), t)


def dual_geodesic(
    p: ArrayLike, q: ArrayLike, t: ArrayLike, generator: Generator | str = "kl", **options: Any
) -> Array:
    """The curve from p to q that is straight in the dual coordinates ∇F.

    Parameters
    ----------
    p, q : array
        The ends, which broadcast against each other.
    t : float or array
        Times from 0, which gives p, to 1, which gives q.
    generator : str or Generator, default="kl"
        The convex function F.
    **options
        The generator's arguments, such as `beta`, or ``simplex=True``.

    Returns
    -------
    array
        The axes of `t` come first.

    Examples
    --------
    >>> from dualflat import geometry
    >>> geometry.dual_geodesic([1, 4], [4, 1], 0.5, "kl").round(3)
    array([2., 2.])
    """
    g = generator_with(generator, options)
    a, b, g = as_points(p, g, "p"), as_points(q, g, "q"), g.plain
    with np.errstate(invalid="ignore"):
        return _numbers(g.inverse_gradient(_between(g.gradient(a), g.gradient(b), t)))


def alpha_geodesic(
    p: ArrayLike, q: ArrayLike, t: ArrayLike, alpha: float, simplex: bool = False
) -> Array:
    """The curve of weighted power means, ((1 − t)·p^α + t·q^α)^(1/α).

    Parameters
    ----------
    p, q : array
        The ends, which broadcast against each other.
    t : float or array
        Times from 0, which gives p, to 1, which gives q.
    alpha : float
        The power. 1 gives the straight line, and 0 gives KL's dual geodesic. It means the same as
        in `dualflat.geodesic`, and Amari's index is 1 − 2α.
    simplex : bool, default=False
        Whether to scale each point to sum to 1.

    Returns
    -------
    array
        The axes of `t` come first.

    Examples
    --------
    >>> from dualflat import geometry
    >>> geometry.alpha_geodesic([1, 9], [9, 1], 0.5, alpha=0.5).round(3)
    array([4., 4.])
    """
    checks.check_number(alpha, "alpha", -np.inf)
    g = generator_with("kl", {"simplex": simplex})
    a, b = np.broadcast_arrays(as_points(p, g, "p"), as_points(q, g, "q"))
    unit = np.maximum(np.maximum(a, b), 1e-300)
    with np.errstate(all="ignore"):
        if abs(alpha) > 0.01:
            points = unit * _between((a / unit) ** alpha, (b / unit) ** alpha, t) ** (1 / alpha)
        else:  # where the powers are all near 1
            mean = _between(special.boxcox(a / unit, alpha), special.boxcox(b / unit, alpha), t)
            points = unit * special.inv_boxcox(mean, alpha)
        return _numbers(points / points.sum(axis=-1, keepdims=True) if simplex else points)


class Bisector:
    """The points that are as far from p as from q.

    It is a hyperplane, ⟨normal, u⟩ + offset = 0. For arrays, u is the point x on the right side,
    and ∇F(x) on the left. For Distributions the divergence is Kullback-Leibler's, and u is the
    expectation parameter on the right and the natural parameter on the left.

    Parameters
    ----------
    p, q : array or Distribution
        Two different points.
    generator : str or Generator, default="kl"
        The convex function whose divergence is used. Distributions take only "kl".
    side : {"right", "left"}, default="right"
        Which argument of the divergence p and q are: "right" compares B(x : p) with B(x : q).
    **options
        The generator's arguments, such as `beta`, or ``simplex=True``.

    Attributes
    ----------
    normal : array
    offset : float

    Examples
    --------
    Calling a bisector gives the divergence from p less that from q, so a negative value means
    that p is nearer.

    >>> from dualflat import families, geometry
    >>> poisson = families.Poisson()
    >>> wall = geometry.Bisector(poisson.at(rate=1), poisson.at(rate=4))
    >>> wall(poisson.at(rate=[2, 2.5])).round(3)
    array([-0.227,  0.466])
    """

    def __init__(
        self,
        p: Any,
        q: Any,
        generator: Generator | str = "kl",
        *,
        side: str = "right",
        **options: Any,
    ) -> None:
        checks.check_choice(side, "side", ("right", "left"))
        self._space = space = space_of(p, generator, options, "p")
        self.generator, self.side = space.generator, side
        self._ends = a, b = [
            space.points(x, name, single=True, interior=side == "right")
            for x, name in ((p, "p"), (q, "q"))
        ]
        if a.shape != b.shape or (a == b).all():
            raise ValueError("p and q must be two different points of one size")
        self.p, self.q, self.normal = space.as_given(a), space.as_given(b), space.normal(a, b, side)
        self.offset = space.tangent(a, side)[1] - space.tangent(b, side)[1]

    def __call__(self, x: Any) -> Array:
        """The divergence of each point from p, less that from q."""
        p, q = self._ends
        points = self._space.points(x, "x", interior=self.side == "left", like=p)
        return self._space.lead(points, p, q, self.side)


def project_on_affine(
    q: ArrayLike,
    A: ArrayLike,
    b: ArrayLike,
    generator: Generator | str = "kl",
    *,
    side: str = "left",
    **options: Any,
) -> Array:
    """Find the point that is nearest to q, among those that meet some linear equations.

    Under "kl" this is the information projection, which gives distributions of greatest entropy.

    Parameters
    ----------
    q : array
        One or more points to project.
    A : array
        One row for each equation. Under a generator on matrices it is a stack of symmetric
        matrices, and A·x stands for their inner products with x.
    b : float or array
        The right-hand sides.
    generator : str or Generator, default="kl"
        The convex function F.
    side : {"left", "right"}, default="left"
        Which argument of the divergence is the result x. "left" minimises B(x : q) subject to
        A·x = b, and "right" minimises B(q : x) subject to A·∇F(x) = b.
    **options
        The generator's arguments, such as `beta`, or ``simplex=True``.

    Returns
    -------
    array
        Of the same shape as q.

    Examples
    --------
    The most even die whose mean is 4.5:

    >>> from dualflat import geometry
    >>> geometry.project_on_affine([1 / 6] * 6, [1, 2, 3, 4, 5, 6], 4.5, simplex=True).round(3)
    array([0.054, 0.079, 0.114, 0.165, 0.24 , 0.347])
    """
    checks.check_choice(side, "side", ("left", "right"))
    g = generator_with(generator, options)
    points = as_points(q, g, "q")
    shape = points.shape[points.ndim - g.ndim :]
    normals, levels = checks.as_floats(A, "A"), np.atleast_1d(checks.as_floats(b, "b"))
    normals = normals[None] if normals.ndim == g.ndim else normals
    if normals.shape != (len(levels), *shape) or levels.ndim != 1:
        raise ValueError(
            f"A and b have shapes {np.shape(A)} and {np.shape(b)}, but need one row like the "
            f"points of q, {shape}, and one number for each equation"
        )
    checks.check_values(np.append(normals, levels), domains.REAL, 0, "a projection", "A and b")
    if g.ndim == 2:
        normals = (normals + normals.mT) / 2
    g = g.plain if side == "left" else g
    dual = g.conjugate if side == "left" else g
    starts = (g.gradient(points) if side == "left" else points).reshape(-1, *shape)
    found = np.stack([_shifted(dual, start, normals, levels) for start in starts])
    return (g.inverse_gradient(found) if side == "left" else found).reshape(points.shape)


def _shifted(dual: Generator, start: Array, normals: Array, levels: Array) -> Array:
    """start + Aᵀλ, for the λ that minimises F*(start + Aᵀλ) − ⟨λ, b⟩."""
    a = normals.reshape(len(levels), -1)
    lengths = np.linalg.norm(a, axis=1)
    a, b = a / np.where(lengths, lengths, 1)[:, None], levels / np.where(lengths, lengths, 1)
    # Equations that follow from others would leave Newton's method a singular Hessian.
    triangle, order = linalg.qr(a.T, mode="r", pivoting=True)
    kept = order[: int((np.abs(triangle.diagonal()) > 1e-12).sum())]

    def moved(shifts: Array) -> tuple[Array, Array]:
        y = start + (shifts @ a[kept]).reshape(-1, *start.shape)
        inside = dual.domain.admits(np.where(np.isinf(start), 0, y), dual.ndim)
        return np.where(inside[(..., *[None] * dual.ndim)], y, start), inside

    def value(shifts: Array) -> Array:
        y, inside = moved(shifts)
        return np.where(inside, dual.value(y), np.nan)

    def gradient(shifts: Array) -> Array:
        return dual.gradient(moved(shifts)[0]).reshape(len(shifts), -1) @ a[kept].T

    shift = np.zeros((1, len(kept)))
    if len(kept):
        shift = legendre.inverse_gradient(value, gradient, b[kept][None], shift[0], rough=True)
    y = moved(np.nan_to_num(shift))[0]
    x = dual.gradient(y).ravel()
    if not (
        np.abs(a @ x - b) <= 1e-8 * (np.abs(a) @ np.abs(x) + np.abs(b)) + 1e-14 * abs(x).max()
    ).all():
        raise ValueError(
            "found no point inside the domain, and finitely far from q, that meets these equations"
        )
    return y[0]


def _between(a: Array, b: Array, t: ArrayLike) -> Array:
    times = checks.as_floats(t, "t")
    checks.check_values(times, domains.PROBABILITY, 0, "a geodesic", "t")
    try:
        a, b = np.broadcast_arrays(a, b)
    except ValueError:
        raise ValueError(f"p and q have shapes {a.shape} and {b.shape}, which differ") from None
    times = times[(..., *[None] * a.ndim)]
    with np.errstate(invalid="ignore"):
        return np.where(times == 0, a, np.where(times == 1, b, (1 - times) * a + times * b))


def _numbers(points: Array) -> Array:
    if np.isnan(points).any():
        raise ValueError("p and q are on different edges of the domain, and no geodesic joins them")
    return points
