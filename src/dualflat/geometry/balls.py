"""Bregman balls, which the lifting map turns into half-spaces."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from dualflat.geometry.evaluate import as_points
from dualflat.geometry.generator import Generator
from dualflat.geometry.registry import generator_with
from dualflat.geometry.simplex import OnSimplex
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.numeric.roots import roots


def lift(x: ArrayLike, generator: Generator | str = "kl", **options: Any) -> Array:
    """(x, F(x)), with a matrix x flattened."""
    g = generator_with(generator, options)
    points = as_points(x, g, "x")
    heights = np.asarray(g.value(points))
    return np.concatenate([points.reshape(*heights.shape, -1), heights[..., None]], axis=-1)


class Ball:
    """The points with B(x : centre) ≤ radius, or on the left side with B(centre : x) ≤ radius."""

    def __init__(
        self,
        centre: ArrayLike,
        radius: float,
        generator: Generator | str = "kl",
        *,
        side: str = "right",
        **options: Any,
    ) -> None:
        checks.check_choice(side, "side", ("right", "left"))
        checks.check_number(radius, "radius", 0)
        self.generator = generator_with(generator, options)
        self.centre = as_points(centre, self.generator, "centre", single=True).copy()
        self.radius, self.side = float(radius), side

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
        """The slope and intercept of the plane that cuts it from F, or if left from F*."""
        g, c = self.generator, self.centre
        if self.side == "left":
            return c, self.radius - float(g.value(c))
        return g.gradient(c), self.radius - float(g.conjugate_at_gradient(c))

    def divergence(self, x: ArrayLike) -> Array:
        """Between each point and the centre, on this ball's side."""
        return self._reach(as_points(x, self.generator, "x", like=self.centre))

    def contains(self, x: ArrayLike) -> Array:
        """Whether each point is in the ball, or on its edge."""
        return self.divergence(x) <= self.radius * (1 + 1e-12)

    def project(self, q: ArrayLike) -> Array:
        """The point x of a right ball with the least B(x : q), or of a left one with the least
        B(q : x). It lies on the dual, or primal, geodesic from q to the centre."""
        g, given = self.generator, as_points(q, self.generator, "q", like=self.centre)
        g, points = g.plain, given.reshape(-1, *self.centre.shape).copy()
        outside = np.flatnonzero(~self.contains(points))
        there, back = (g.gradient, g.inverse_gradient) if self.side == "right" else (np.array,) * 2
        near, far = there(self.centre), there(points[outside])

        def along(t: Array, which: Array) -> Array:
            t = t[(..., *[None] * g.ndim)]
            with np.errstate(invalid="ignore"):
                return back(
                    np.where((t == 0) | np.isinf(near), near, (1 - t) * near + t * far[which])
                )

        def excess(t: Array, which: Array) -> Array:
            return np.minimum(self._reach(along(t, which)), 1e300) - self.radius

        if len(outside):
            t = roots(excess, np.zeros(len(outside)), np.ones(len(outside)))
            points[outside] = along(t, np.arange(len(outside)))
            lost = np.isinf(g.gradient(given)).any() and self.side == "right"
            if lost and np.isinf(g.bregman(points, given.reshape(points.shape))).any():
                raise ValueError(
                    "q is on an edge of the domain, infinitely far from all of the ball"
                )
        return points.reshape(given.shape)

    def boundary(self, n: int = 400) -> Array:
        """n points round a ball in the plane or the probability triangle, within the domain.

        Both kinds of ball grow along every ray from the centre.
        """
        checks.check_number(n, "n", 3, whole=True)
        g, c = self.generator, self.centre
        angles = np.linspace(0, 2 * np.pi, n)
        rays = np.column_stack([np.cos(angles), np.sin(angles)])
        if c.shape == (3,) and abs(c.sum() - 1) < 1e-5:
            rays = rays @ [[1, -1, 0], [3**-0.5, 3**-0.5, -2 * 3**-0.5]]
            domain = g.domain if g.domain.low >= 0 else OnSimplex(generator_with("kl", {})).domain
        elif c.shape == (2,):
            domain = g.domain
        else:
            raise ValueError(f"a boundary needs 2 coordinates, or 3 that sum to 1, not {c}")
        # Bisection on the bits of a length finds it at any scale, and needs no finite values.
        low, high = (
            np.full(n, length).view(np.int64) for length in (0.0, 1e6 * (1 + abs(c).max()))
        )
        for _ in range(63):
            middle = low + (high - low) // 2
            x = c + middle.view(float)[:, None] * rays
            inside = domain.admits(x, 1)
            with np.errstate(all="ignore"):
                inside[inside] = self._reach(x[inside]) <= self.radius
            low, high = np.where(inside, middle, low), np.where(inside, high, middle)
        return c + low.view(float)[:, None] * rays

    def __repr__(self) -> str:
        return (
            f"Ball({self.centre.tolist()}, {self.radius!r}, {self.generator!r}, side={self.side!r})"
        )

    def _reach(self, x: Array) -> Array:
        return self.generator.bregman(
            *((x, self.centre) if self.side == "right" else (self.centre, x))
        )


def smallest_ball(
    points: ArrayLike, generator: Generator | str = "kl", *, side: str = "right", **options: Any
) -> Ball:
    """The ball of least radius that holds every point.

    Its centre is the centroid under the weights of greatest Bregman information, which rest on a
    few points. They are solved for on a core set, to which the farthest points are added.
    """
    checks.check_choice(side, "side", ("right", "left"))
    g = generator_with(generator, options)
    points = np.reshape(points, (-1, 1)) if np.ndim(points) == 1 else points
    x = as_points(points, g, "points", interior=side == "left")
    if x.ndim != g.ndim + 1 or not len(x):
        raise ValueError(f"points must list one or more points, but has shape {x.shape}")
    plain = g.plain
    flat, back = (x, np.array) if side == "right" else (plain.gradient(x), plain.inverse_gradient)
    mean = flat.mean(axis=0)

    def centre_of(weights: Array, core: Array) -> Array:
        # A trace of the mean keeps the centre off any edge that some point is off.
        centre = np.tensordot(weights / weights.sum(), flat[core], 1)
        return back(centre + 1e-15 * (mean - centre))

    def reach(centre: Array, which: Any = ...) -> Array:
        return g.bregman(x[which], centre) if side == "right" else g.bregman(centre, x[which])

    def core_reaches(core: Array, unit: float, weights: Array) -> Array:
        return reach(centre_of(weights, core), core) / unit

    centre = back(mean)
    reaches, core, weights = reach(centre), np.zeros(0, dtype=np.intp), np.zeros(0)
    best, information = (reaches.max(), centre), 0.0
    while best[0] > information * (1 + 1e-12):
        farthest = np.argsort(-reaches)[: 2 + min(x[0].size, 30)]
        fresh = np.setdiff1d(farthest[reaches[farthest] > information], core)
        if not len(fresh):
            break
        core, weights = (
            np.append(core, fresh),
            np.append(weights, np.full(len(fresh), 0.05 / len(fresh))),
        )
        weights = _most_informative(partial(core_reaches, core, best[0]), weights)
        reaches = reach(centre := centre_of(weights, core))
        information = float(weights @ reaches[core])
        best = min(best, (reaches.max(), centre), key=lambda ball: ball[0])
    return Ball(best[1], best[0], g, side=side)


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
