"""The volume element √det G of a family's Fisher or L² metric, from nearby members' distances."""

import itertools

import numpy as np

from dualflat.bayes.model import Model
from dualflat.numeric.arrays import Array

_LENGTH = 1e-3  # of a step, in the Fisher metric
_LONGEST = 0.05  # step in a coordinate that is mapped from an interval, which bends it
_MOST_ROUNDS = 12


def log_volumes(model: Model, u: Array) -> Array:
    """log √det G with respect to the parameters, at each point of their lines.

    A determinant is accurate only from steps that are about orthogonal and equally long. So each
    point's steps are corrected by the metric that they measured, until they are.
    """
    n, p = u.shape
    steps, logs = np.tile(_LENGTH * np.eye(p), (n, 1, 1)), np.full(n, -np.inf)
    todo = np.arange(n)
    for rounds_left in reversed(range(_MOST_ROUNDS)):
        gram = _gram(model, u[todo], steps[todo], "fisher") / _LENGTH**2
        is_finite = np.isfinite(gram.sum(axis=(1, 2)))
        values, turns = np.linalg.eigh(np.where(is_finite[:, None, None], gram, 1e8 * np.eye(p)))
        logs[todo] = np.where(is_finite, np.log(values).sum(axis=1) / 2, -np.inf)
        floors = np.maximum(1e-8 * values[:, -1:], 1e-16)
        better = turns.mT / np.sqrt(np.maximum(values, floors))[:, :, None] @ steps[todo]
        bent = np.abs(better[:, :, model.is_bounded]).max(axis=2, initial=0, keepdims=True)
        better /= np.maximum(bent / _LONGEST, 1)
        changes = np.abs(np.linalg.slogdet(better)[1] - np.linalg.slogdet(steps[todo])[1])
        is_open = (changes > 7) | (values[:, -1] > 30) | ~(values[:, 0] > 0)
        if not (rounds_left and is_open.any()):
            break
        todo = todo[is_open]
        steps[todo] = better[is_open]
    if model.measure != "fisher":
        logs = np.log(np.linalg.det(_gram(model, u, steps, model.measure))) / 2
    return np.fmax(logs - np.linalg.slogdet(steps)[1] - model.thetas(u)[1], -np.inf)


def _gram(model: Model, u: Array, steps: Array, measure: str) -> Array:
    """The inner products of each point's steps, from the squared lengths of their sums."""
    centre, gram = model.members(u), np.empty(steps.shape)

    def square(step: Array) -> Array:
        ends = (model.members(u + sign * step) for sign in (1, -1))
        return np.mean([centre.squared_step(end, measure) for end in ends], axis=0)

    for i in range(u.shape[1]):
        gram[:, i, i] = square(steps[:, i])
    for i, j in itertools.combinations(range(u.shape[1]), 2):
        both = square(steps[:, i] + steps[:, j])
        gram[:, i, j] = gram[:, j, i] = (both - gram[:, i, i] - gram[:, j, j]) / 2
    return gram
