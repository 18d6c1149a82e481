"""A weighted average of members' log-scores, with the weights that suit held-out rows best."""

import numpy as np
from scipy import optimize, special

from dualflat.numeric.arrays import Array

_BEND = 2.0  # typical margins, past which a member's certainty counts ever less
_PENALTY = 0.02


class Pool:
    """A multinomial logistic model with one weight, never negative, for each member.

    `shares` are the members' parts in it before any evidence.
    """

    def __init__(self, scores: Array, truth: Array, shares: Array, log_prior: Array) -> None:
        margins = -np.sort(scores - scores.max(axis=1, keepdims=True), axis=1)[:, -2]
        usual, wide = np.quantile(margins, [0.5, 0.9], axis=0)
        self._units = np.maximum(usual, 0.1 * wide) + 1e-9
        features, each, root = self._features(scores), np.arange(len(truth)), np.sqrt(shares)
        flat = np.column_stack(
            [features.reshape(-1, len(root)) * root, np.tile(log_prior, len(truth))]
        )

        def objective(v: Array) -> tuple[float, Array]:
            """v is each weight over the root of its share, and then the power of the prior."""
            logs = special.log_softmax((flat @ v).reshape(len(truth), -1), axis=1)
            residuals = np.exp(logs)
            residuals[each, truth] -= 1
            pull = np.append(_PENALTY * v[:-1], 2 * v[-1] - 1)
            penalty = v[:-1] @ pull[:-1] / 2 + (v[-1] - 0.5) ** 2
            return penalty - logs[each, truth].sum(), residuals.ravel() @ flat + pull

        found = optimize.minimize(
            objective,
            np.append(2 * root, 0.5),
            jac=True,
            method="L-BFGS-B",
            bounds=[*[(0, None)] * len(root), (0, 2)],
            options={"maxiter": 100},
        ).x
        self.weights, self._bias = found[:-1] * root, found[-1] * log_prior

    def __call__(self, scores: Array) -> Array:
        """Log-posteriors, under the classes' frequencies."""
        return self._features(scores) @ self.weights + self._bias

    def _features(self, scores: Array) -> Array:
        return -_BEND * np.log1p(
            (scores.max(axis=1, keepdims=True) - scores) / (_BEND * self._units)
        )
