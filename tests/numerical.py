"""Oracles that need only a log-likelihood."""

import numpy as np
from scipy import optimize


def standard_errors(log_likelihood, at, step=1e-4):
    at, moves = np.asarray(at, float), step * np.eye(len(at))
    corners = (1, 1), (1, -1), (-1, 1), (-1, -1)
    hessian = [
        [sum(s * t * log_likelihood(at + s * a + t * b) for s, t in corners) for b in moves]
        for a in moves
    ]
    return np.sqrt(np.diag(np.linalg.inv(-np.array(hessian) / (4 * step**2))))


def gain_nearby(log_likelihood, at):
    """How much a general optimiser can add to it."""
    with np.errstate(all="ignore"):
        return -optimize.minimize(lambda x: -log_likelihood(x), at).fun - log_likelihood(
            np.array(at)
        )
