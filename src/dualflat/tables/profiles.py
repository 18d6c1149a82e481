"""Each group's size and typical values in the user's units, and their standard errors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dualflat.engine.rows import Rows
from dualflat.families import Categorical, VonMises
from dualflat.families.product import block_members, blocks
from dualflat.mixtures.mixture import Mixture, scorer
from dualflat.numeric.arrays import Array
from dualflat.tables.columns import ZEROS, Column
from dualflat.tables.groups import FittedModel

_MOST_PARAMETERS = 200


def profile(mixture: Mixture, logged: Any, columns: Sequence[Column] = ()) -> list[Array]:
    """For each column, the groups' means; for a category, (k, levels) shares. Given the `columns`,
    the mean of one whose zeros another marks counts those too."""
    k, found = len(mixture), list[Array]()
    for p in block_members(mixture.components):
        if isinstance(p.family.factor, Categorical):
            found += list(p.params["p"].reshape(k, -1, p.params["p"].shape[-1]).swapaxes(0, 1))
            continue
        means = np.array(p.mean().reshape(k, -1))
        if not found and np.any(logged):
            own = logged[: means.shape[1]]
            means[:, own] = np.exp(means[:, own] + p.var()[:, own] / 2)
        found += list(means.T)
    names = [column.name for column in columns]
    for place, column in enumerate(columns):
        if column.family == ZEROS:
            found[names.index(column.name)] *= 1 - found[place]
    return found


def resampled_errors(
    groups: FittedModel, fits: Sequence[Mixture], overlaps: Array, columns: Sequence[Column]
) -> tuple[Array, list[Array]]:
    """Those of the weights and the profile. A resample in which a group dissolved tells of its
    stability, and not of its profile."""
    lost = overlaps < 0.5
    lost[:, (~lost).sum(axis=0) < 10] = False
    parts = blocks(groups.mixture.family, groups.mixture.n_columns)
    families = [f.factor for f, own in parts for _ in range(own.start, own.stop)][: len(columns)]
    drawn = zip(*(profile(fit, groups.logged, columns) for fit in fits), strict=True)
    errors = []
    for family, fitted, own in zip(
        families, profile(groups.mixture, groups.logged, columns), drawn, strict=True
    ):
        changes = np.array(own) - fitted
        changes = np.angle(np.exp(1j * changes)) if isinstance(family, VonMises) else changes
        changes[lost] = np.nan
        errors.append(np.nanstd(changes, axis=0, ddof=1))
    return np.std([fit.weights for fit in fits], axis=0, ddof=1), errors


def informed_errors(groups: FittedModel, rows: Rows) -> tuple[Array, list[Array]] | None:
    """Those of the weights and the profile, from the observed information (Louis, 1982).

    That is for families whose mean is their one parameter, at a maximum inside their range.
    """
    mixture, (k, d) = groups.mixture, (len(groups.mixture), rows.columns)
    family, m = mixture.family.factor, k * (d + 1)
    is_plain = family.scalar_statistic and family.identity_statistic and family.is_exponential
    has_outliers = groups.background_probabilities(rows) @ rows.frequencies() > 1
    if (
        not is_plain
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
    return errors[:k], list(errors[k:].reshape(k, d).T)
