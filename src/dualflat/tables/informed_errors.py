"""Standard errors of a profile that need no resampling."""

import numpy as np

from dualflat.engine.rows import Rows
from dualflat.mixtures.mixture import scorer
from dualflat.tables.groups import FittedModel
from dualflat.tables.profiles import Profile

_MOST_PARAMETERS = 200


def informed_errors(groups: FittedModel, rows: Rows) -> Profile | None:
    """Those of the weights and the profile, from the observed information (Louis, 1982).

    That is for families whose mean is their one parameter, at a maximum inside their range.
    """
    mixture, (k, d) = groups.mixture, (len(groups.mixture), rows.columns)
    family, m = mixture.family.factor, k * (d + 1)
    is_plain = family.scalar_statistic and family.identity_statistic and family.is_exponential
    has_outliers = groups.background_probabilities(rows) @ rows.frequencies() > 1
    if (
        not is_plain
        or groups.component_groups is not None
        or groups.is_constrained(rows)
        or rows.has_missing
        or has_outliers
        or m > _MOST_PARAMETERS
    ):
        return None
    w, x, r = mixture.weights, rows.block(), scorer(mixture).posteriors(rows)
    counts = rows.frequencies()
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
    return Profile(errors[:k], list(errors[k:].reshape(k, d).T))
