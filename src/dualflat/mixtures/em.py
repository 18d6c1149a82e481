"""EM, plain and accelerated. The objective never falls, unless a fixed ridge bends the update."""

from collections.abc import Iterator

import numpy as np

from dualflat.engine.summary import Summary
from dualflat.mixtures.mixture import Mixture
from dualflat.mixtures.problem import Problem, Step


def plain_em(problem: Problem, mixture: Mixture) -> Iterator[Step]:
    while True:
        step = problem.step(mixture)
        yield step
        mixture = step.mixture


def accelerated_em(problem: Problem, mixture: Mixture) -> Iterator[Step]:
    """SQUAREM (Varadhan and Roland 2008) on the summaries, keeping only leaps that gain."""
    first = problem.step(mixture)
    yield first
    reach = 4.0
    while True:
        yield (second := problem.step(first.mixture))
        yield (third := problem.step(second.mixture))
        path = [problem.filled(step.summary) for step in (first, second, third)]
        stride = min(_stride(problem, path), reach)
        leap = _leap(problem, path, stride)
        if leap is not None and leap.objective < third.objective:
            leap = problem.step(leap.mixture)  # a long leap often needs one step to recover
        if leap is not None and leap.objective >= third.objective:
            first = leap
            reach *= 4 if stride == reach else 1
            yield leap
        else:
            first = third
            reach = max(4.0, stride / 4)


def _stride(problem: Problem, path: list[Summary]) -> float:
    """‖first difference‖ / ‖second difference‖, in Fisher's metric so that units do not matter."""
    weights = [summary.count / (summary.count.sum() or 1) for summary in path]
    primal, dual = zip(
        *(problem.learner.tangent(summary, path[2]) for summary in path), strict=True
    )

    def squared_length(a: float, b: float, c: float) -> float:
        w, p, d = (a * x[0] + b * x[1] + c * x[2] for x in (weights, primal, dual))
        return float(w @ (w / (weights[2] + 1e-100)) + weights[2] @ np.abs(np.vecdot(p, d)))

    bend = squared_length(1, -2, 1)
    return (squared_length(-1, 1, 0) / bend) ** 0.5 if bend > 0 else 0.0


def _leap(problem: Problem, path: list[Summary], stride: float) -> Step | None:
    """A step from the furthest valid point of the parabola through the path, if there is one."""
    for _ in range(5):
        if stride < 1.1:  # a stride of 1 lands on the end of the path
            break
        summary = _along(path, stride)
        alive = path[2].count > 0
        if np.array_equal(summary.count > 0, alive) and problem.learner.is_possible(summary):
            return problem.step(problem.maximise(summary.with_count(summary.count * alive)))
        stride = (stride + 1) / 2
    return None


def _along(path: list[Summary], stride: float) -> Summary:
    def point(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return x + 2 * stride * (y - x) + stride**2 * ((z - y) - (y - x))

    return path[0].combine(point, *path[1:])
