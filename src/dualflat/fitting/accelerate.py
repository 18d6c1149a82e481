"""SQUAREM (Varadhan and Roland 2008) on the summaries, keeping only leaps that gain."""

from collections.abc import Iterator

import numpy as np

from dualflat.engine import effort
from dualflat.engine.summary import Summary
from dualflat.fitting.em import EMStep, Step
from dualflat.fitting.small import SmallStep, is_small, small_steps
from dualflat.mixtures.mixture import Mixture


def accelerated_em(em: EMStep, mixture: Mixture) -> Iterator[Step | SmallStep]:
    if is_small(em):
        mixture = yield from small_steps(em, mixture)
    first = em.step(mixture)
    yield first
    reach = effort.FIRST_REACH
    while True:
        yield (second := em.step(first.mixture))
        yield (third := em.step(second.mixture))
        path = [em.filled(step.summary) for step in (first, second, third)]
        stride = min(_stride(em, path), reach)
        ahead = _ahead(em, path, stride)
        leap = None if ahead is None else em.step(em.maximise(ahead, third.mixture))
        if leap is not None and leap.objective < third.objective:
            leap = em.step(leap.mixture)  # a long leap often needs one step to recover
        has_gained = leap is not None and leap.objective >= third.objective
        first = leap if leap and has_gained else third
        del second, third, path, ahead, leap  # a search keeps many runs paused here
        if has_gained:
            reach *= effort.REACH_GROWTH if stride == reach else 1
            yield first
        else:
            reach = max(effort.FIRST_REACH, stride / effort.REACH_GROWTH)


def _stride(em: EMStep, path: list[Summary]) -> float:
    """‖first difference‖ / ‖second difference‖, in Fisher's metric so that units do not matter."""
    weights = [summary.count / (summary.count.sum() or 1) for summary in path]
    primal, dual = zip(*(em.emission.tangent(summary, path[2]) for summary in path), strict=True)

    def squared_length(a: float, b: float, c: float) -> float:
        w, p, d = (a * x[0] + b * x[1] + c * x[2] for x in (weights, primal, dual))
        return float(w @ (w / (weights[2] + 1e-100)) + weights[2] @ np.abs(np.vecdot(p, d)))

    bend = squared_length(1, -2, 1)
    return (squared_length(-1, 1, 0) / bend) ** 0.5 if bend > 0 else 0.0


def _ahead(em: EMStep, path: list[Summary], stride: float) -> Summary | None:
    """The furthest valid point of the parabola through the path, if there is one."""
    for _ in range(effort.LEAP_TRIES):
        if stride < effort.SHORTEST_LEAP:
            break
        summary = _along(path, stride)
        alive = path[2].count > 0
        if np.array_equal(summary.count > 0, alive) and em.emission.is_possible(summary):
            return summary.with_count(summary.count * alive)
        stride = (stride + 1) / 2
    return None


def _along(path: list[Summary], stride: float) -> Summary:
    """A point of the parabola through three summaries."""

    def point(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return x + 2 * stride * (y - x) + stride**2 * ((z - y) - (y - x))

    return path[0].combine(point, *path[1:])
