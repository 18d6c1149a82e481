"""Each group's size and typical values in the user's units, and their standard errors."""

from typing import Any

import numpy as np

from dualflat.engine.rows import Rows
from dualflat.families import Categorical, gaps
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Array
from dualflat.tables.groups import Groups

_MOST_PARAMETERS = 200


def profile(mixture: Mixture, logged: Any) -> list[Array]:
    """For each column, the groups' means; for a category, (k, levels) shares."""
    k, found = len(mixture), list[Array]()
    for p in gaps.members(mixture.components):
        if isinstance(p.family.factor, Categorical):
            found += list(p.params["p"].reshape(k, -1, p.params["p"].shape[-1]).swapaxes(0, 1))
            continue
        means = np.array(p.mean().reshape(k, -1))
        if not found and np.any(logged):
            own = logged[: means.shape[1]]
            means[:, own] = np.exp(means[:, own] + p.var()[:, own] / 2)
        found += list(means.T)
    return found


def informed_errors(groups: Groups, rows: Rows) -> tuple[Array, list[Array]] | None:
    """Those of the weights and the profile, from the observed information (Louis, 1982).

    That is for families whose mean is their one parameter, at a maximum inside their range.
    """
    mixture, (k, d) = groups.mixture, (len(groups.mixture), rows.columns)
    family, m = mixture.family.factor, k * (d + 1)
    is_plain = family.scalar_statistic and family.identity_statistic and family.is_exponential
    if not is_plain or rows.has_gaps or groups.stray or m > _MOST_PARAMETERS:
        return None
    w, x, r = mixture.weights, rows.block(), mixture.posteriors(rows)
    counts = rows.block_weights() * rows.size / rows.total_weight
    means, variances = (
        v.reshape(k, d) for v in (mixture.components.mean(), mixture.components.var())
    )
    # In the logits of the weights, and then each component's θ.
    jacobian = np.diag(np.append(w, variances))
    jacobian[:k, :k] -= np.outer(w, w)
    information = jacobian * np.append(np.full(k, rows.size), (counts @ r).repeat(d))
    scores = np.zeros((len(x), m))
    for j in range(k):
        own = np.zeros((len(x), m))
        own[:, :k], own[:, k + j * d : k + (j + 1) * d] = np.eye(k)[j] - w, x - means[j]
        information -= own.T * (counts * r[:, j]) @ own
        scores += r[:, j, None] * own
    information += scores.T * counts @ scores
    try:  # the first logit is held at 0
        root = np.linalg.cholesky(information[1:, 1:])
    except np.linalg.LinAlgError:
        return None
    errors = np.linalg.norm(np.linalg.solve(root, jacobian[1:]), axis=0)
    return errors[:k], list(errors[k:].reshape(k, d).T)
