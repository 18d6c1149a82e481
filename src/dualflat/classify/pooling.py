"""A weighted average of members' log-scores, with the weights that suit held-out rows best."""

import numpy as np
from scipy import optimize, special

from dualflat.classify.validation import HeldOut
from dualflat.numeric.arrays import Array

_BEND = 2.0  # typical margins, past which a member's certainty counts ever less
_PENALTY = 0.02
_ODDS_SHARE = 0.002  # of a member that is log-odds already, whose weight is then about 0.3 or less
LEAST_HELD_OUT = 10  # rows; with fewer, members are averaged


class Pool:
    """A multinomial logistic model with one weight, never negative, for each member.

    `shares` are the members' parts in it before any evidence. Members past the last share are
    log-odds of a model of the classes, and keep their own scale.
    """

    def __init__(self, held: HeldOut, shares: Array, log_prior: Array) -> None:
        scores, truth, weights = held.scores, held.truth, held.weights / held.weights.mean()
        densities = scores[..., : len(shares)]
        margins = -np.sort(densities - densities.max(axis=1, keepdims=True), axis=1)[:, -2]
        shares = np.append(shares, np.full(scores.shape[2] - len(shares), _ODDS_SHARE))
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
            residuals *= weights[:, None]
            pull = np.append(_PENALTY * v[:-1], 2 * v[-1] - 1)
            penalty = v[:-1] @ pull[:-1] / 2 + (v[-1] - 0.5) ** 2
            return penalty - (weights * logs[each, truth]).sum(), residuals.ravel() @ flat + pull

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
        lags, bent = scores.max(axis=1, keepdims=True) - scores, slice(len(self._units))
        lags[..., bent] = _BEND * np.log1p(lags[..., bent] / (_BEND * self._units))
        return -lags
