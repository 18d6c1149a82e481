"""Bregman balls, which the lifting map turns into half-spaces."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from dualflat.geometry.evaluate import are_distributions, as_points
from dualflat.geometry.generator import Generator
from dualflat.geometry.registry import generator_with
from dualflat.geometry.spaces import OTHER_SIDE, Space, space_of
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.numeric.roots import roots

_ROUNDING = 1e-12  # the share of a radius by which a point on the edge may pass it


def lift(x: ArrayLike, generator: Generator | str = "kl", **options: Any) -> Array:
    """Lift points onto the graph of F, where every Bregman ball is cut off by a plane.

    Parameters
    ----------
    x : array
        Points along the last axis, or matrices, which are flattened.
    generator : str or Generator, default="kl"
        The convex function F.
    **options
        The generator's arguments, such as `beta`, or ``simplex=True``.

    Returns
    -------
    array
        Each point, with F(x) as one more coordinate.

    Examples
    --------
    >>> from dualflat import geometry
    >>> geometry.lift([1, 2], "squared_euclidean")
    array([1., 2., 5.])
    """
    g = generator_with(generator, options)
    points = as_points(x, g, "x")
    heights = np.asarray(g.value(points))
    return np.concatenate([points.reshape(*heights.shape, -1), heights[..., None]], axis=-1)


class Ball:
    """The points whose Bregman divergence from a centre is at most a radius.

    Parameters
    ----------
    centre : array or Distribution
        With a Distribution, the divergence is Kullback-Leibler's, and every method takes and
        gives members of the same family.
    radius : float
        The greatest divergence, with no root taken.
    generator : str or Generator, default="kl"
        The convex function whose divergence is used. Distributions take only "kl".
    side : {"right", "left"}, default="right"
        Which argument of the divergence is the centre: "right" is B(x : centre) ≤ radius, and
        "left" is B(centre : x) ≤ radius.
    **options
        The generator's arguments, such as `beta`, or ``simplex=True``.

    Attributes
    ----------
    centre, radius, side
        As given.

    Examples
    --------
    >>> from dualflat import families, geometry
    >>> normal = families.Normal()
    >>> ball = geometry.Ball(normal.at(mean=0, sd=1), radius=0.5)
    >>> ball.contains(normal.at(mean=[0.9, 1.1], sd=1))
    array([ True, False])
    >>> print(ball.project(normal.at(mean=3, sd=1)).mean().round(3))
    1.0
    """

    def __init__(
        self,
        centre: Any,
        radius: float,
        generator: Generator | str = "kl",
        *,
        side: str = "right",
        **options: Any,
    ) -> None:
        checks.check_choice(side, "side", ("right", "left"))
        checks.check_number(radius, "radius", 0)
        self._space = space = space_of(centre, generator, options, "centre")
        self.centre = space.as_given(space.points(centre, "centre", single=True).copy())
        self.generator, self.radius, self.side = space.generator, float(radius), side

    @classmethod
    def from_plane(
        cls, slope: ArrayLike, intercept: float, generator: Generator | str = "kl", **options: Any
    ) -> Self:
        """The right ball over which F is at most ⟨slope, x⟩ + intercept."""
        g = generator_with(generator, options)
        y = as_points(slope, g.conjugate, "slope", single=True)
        radius = float(g.conjugate.value(y)) + intercept
        if radius < -1e-12 * abs(intercept):
            raise ValueError(
                f"this plane passes {-radius:g} below the graph of F, and cuts no ball"
            )
        return cls(g.inverse_gradient(y), max(radius, 0), g)

    @property
    def plane(self) -> tuple[Array, float]:
        """The slope and intercept of the plane that cuts this ball from the graph of F.

        A left ball is cut from the graph of the conjugate F*. For Distributions, the plane is over
        the expectation parameter on the right, and over the natural parameter on the left.
        """
        slope, depth = self._space.tangent(self._centre, self.side)
        return slope, self.radius - float(depth)

    def divergence(self, x: Any) -> Array:
        """The divergence between each point and the centre, on this ball's side."""
        centre = self._centre
        return self._space.reach(self._space.points(x, "x", like=centre), centre, self.side)

    def contains(self, x: Any) -> Array:
        """Whether each point is in the ball, or on its edge."""
        return self.divergence(x) <= self.radius * (1 + _ROUNDING)

    def project(self, q: Any) -> Any:
        """The point of the ball that is nearest to each q.

        For a right ball it is the x with the least B(x : q), which lies on the dual geodesic from q
        to the centre. For a left ball it has the least B(q : x), and lies on the primal geodesic.
        """
        space, centre, side = self._space, self._centre, self.side
        given = space.points(q, "q", like=centre)
        points = given.reshape(-1, *centre.shape).copy()
        outside = np.flatnonzero(space.reach(points, centre, side) > self.radius * (1 + _ROUNDING))
        if not len(outside):
            return space.as_given(points.reshape(given.shape))
        ends = points[outside]
        near, far = (space.straight(x, OTHER_SIDE[side]) for x in (centre, ends))

        def along(t: Array, which: Array) -> Array:
            t = t[(..., *[None] * space.ndim)]
            with np.errstate(invalid="ignore"):
                u = np.where((t == 0) | np.isinf(near), near, (1 - t) * near + t * far[which])
            return space.at(u, OTHER_SIDE[side])

        def excess(t: Array, which: Array) -> Array:
            return np.fmin(space.reach(along(t, which), centre, side), 1e300) - self.radius

        t = roots(excess, np.zeros(len(outside)), np.ones(len(outside)))
        points[outside] = found = along(t, np.arange(len(outside)))
        if np.isinf(far).any() and not np.isfinite(space.divergence(found, ends)).all():
            raise ValueError("q is on an edge of the domain, infinitely far from all of the ball")
        return space.as_given(points.reshape(given.shape))

    def boundary(self, n: int = 400) -> Any:
        """n points round the edge of the ball, the last of which is the first again.

        The ball must be in the plane, in the probability triangle, or in a family of two
        parameters. Where it reaches past the domain, the points follow the domain's edge.
        """
        checks.check_number(n, "n", 3, whole=True)
        space, centre, angles = self._space, self._centre, np.linspace(0, 2 * np.pi, n)
        along = space.rays(centre, np.column_stack([np.cos(angles), np.sin(angles)]))
        # Both kinds of ball grow along every ray from the centre. Bisection on the bits of a length
        # finds it at any scale, and needs no finite values.
        longest = 1e6 * (1 + abs(centre).max())
        low, high = (np.full(n, length).view(np.int64) for length in (0.0, longest))
        for _ in range(63):
            middle = low + (high - low) // 2
            x, inside = along(middle.view(float))
            if inside.any():
                with np.errstate(all="ignore"):
                    inside[inside] = space.reach(x[inside], centre, self.side) <= self.radius
            low, high = np.where(inside, middle, low), np.where(inside, high, middle)
        return space.as_given(along(low.view(float))[0])

    def __repr__(self) -> str:
        if are_distributions(self.centre):
            return f"Ball({self.centre!r}, {self.radius!r}, side={self.side!r})"
        return (
            f"Ball({self.centre.tolist()}, {self.radius!r}, {self.generator!r}, side={self.side!r})"
        )

    @property
    def _centre(self) -> Array:
        return self._space.points(self.centre, "centre")


def smallest_ball(
    points: Any, generator: Generator | str = "kl", *, side: str = "right", **options: Any
) -> Ball:
    """Find the ball of least radius that holds every point.

    Its centre is the minimax centre: the point whose greatest divergence from the others is least.

    Parameters
    ----------
    points : array, Distribution or list of Distributions
        Numbers, vectors, matrices or members of an exponential family, along the first axis.
    generator : str or Generator, default="kl"
        The convex function whose divergence is used. Distributions take only "kl".
    side : {"right", "left"}, default="right"
        Which argument of the divergence is the centre: "right" is B(point : centre).
    **options
        The generator's arguments, such as `beta`, or ``simplex=True``.

    Returns
    -------
    Ball
        Its `centre` is of the same kind as the points.

    Examples
    --------
    The radius round the rows of a channel's matrix is the channel's capacity, in nats.

    >>> from dualflat import families, geometry
    >>> ball = geometry.smallest_ball(families.Bernoulli().at(p=[0.1, 0.9]))
    >>> print(ball.centre.mean().round(3), round(ball.radius, 3))
    0.5 0.368
    """
    checks.check_choice(side, "side", ("right", "left"))
    space = space_of(points, generator, options, "points")
    if not are_distributions(points) and np.ndim(points) == 1:
        points = np.reshape(points, (-1, 1))
    x = space.points(points, "points", interior=side == "left")
    if x.ndim != space.ndim + 1 or not len(x):
        raise ValueError(f"points must list one or more points, but has shape {np.shape(points)}")
    centre, radius = _minimax(space, x, side)
    return Ball(space.as_given(centre), radius, generator, side=side, **options)


def _minimax(space: Space, x: Array, side: str) -> tuple[Array, float]:
    """The centre is the centroid under the weights of greatest Bregman information, which rest on a
    few points. They are solved for on a core set, to which the farthest points are added."""
    centroid = space.averager(x, side)

    def core_reaches(core: Array, unit: float, weights: Array) -> Array:
        return space.reach(x[core], centroid(weights / weights.sum(), core), side) / unit

    centre = centroid(np.full(len(x), 1 / len(x)), np.arange(len(x)))
    reaches, core, weights = space.reach(x, centre, side), np.zeros(0, dtype=np.intp), np.zeros(0)
    best, radius, information = centre, reaches.max(), 0.0
    while radius > information * (1 + _ROUNDING):
        farthest = np.argsort(-reaches)[: 2 + min(x[0].size, 30)]
        fresh = np.setdiff1d(farthest[reaches[farthest] > information], core)
        if not len(fresh):
            break
        core = np.append(core, fresh)
        weights = np.append(weights, np.full(len(fresh), 0.05 / len(fresh)))
        weights = _most_informative(partial(core_reaches, core, radius), weights)
        reaches = space.reach(x, centre := centroid(weights, core), side)
        information = float(weights @ reaches[core])
        if reaches.max() < radius:
            best, radius = centre, reaches.max()
    return best, float(radius)


def _most_informative(reaches: Callable[[Array], Array], start: Array) -> Array:
    """The weights that maximise Σ w·reaches(w), a concave function whose gradient is `reaches`."""
    from scipy import optimize

    def objective(w: Array) -> tuple[float, Array]:
        values = reaches(np.maximum(w, 1e-300))
        return -float(w @ values), -values

    total = {"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like}
    weights = optimize.minimize(
        objective,
        start / start.sum(),
        jac=True,
        method="SLSQP",
        constraints=[total, {"type": "ineq", "fun": np.array, "jac": lambda w: np.eye(len(w))}],
        options={"ftol": 1e-15, "maxiter": 500},
    ).x.clip(0)
    # The maximum is flat, which halves the digits. Equal reaches on its support restore them.
    support, polished = weights > 1e-9, np.zeros(len(weights))

    def gaps(shares: Array) -> Array:
        polished[support] = np.abs(shares)
        values = reaches(polished)[support]
        return np.append(values[1:] - values[0], shares.sum() - 1)

    gaps(optimize.root(gaps, weights[support], method="lm").x)
    best = min(weights, polished, key=lambda w: reaches(w).max())
    return best / best.sum()
