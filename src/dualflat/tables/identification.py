"""Whether the patterns of some categories can tell a latent class model's parameters apart."""

import math

import numpy as np

from dualflat.families import Bernoulli, Categorical
from dualflat.mixtures.mixture import Mixture
from dualflat.tables.profiles import column_families

_MOST_CELLS = 2000  # of a table whose Jacobian is worked out; a larger one has room to spare


def why_unidentified(mixture: Mixture) -> str | None:
    """Words on why other parameters give every row the same probability, if they do."""
    families = column_families(mixture)
    if len(mixture) == 1 or len(families) > math.log2(_MOST_CELLS):
        return None
    if any(f.event_ndim or not f.support.whole or f.support.high > _MOST_CELLS for f in families):
        return None
    levels = [int(family.support.high) + 1 for family in families]
    free, count = math.prod(levels) - 1, mixture.n_parameters
    if free < _MOST_CELLS and all(isinstance(f, Bernoulli | Categorical) for f in families):
        free = _rank(len(mixture), levels) - 1
    if count <= free:
        return None
    return (
        f"The model is not identified: it has {count} parameters, and the rows can settle only "
        f"{free}. Other shares and profiles fit exactly as well; use fewer groups or more columns"
    )


def _rank(k: int, levels: list[int]) -> int:
    """Of the Jacobian of the cells' probabilities, at typical parameters (Goodman, 1974)."""
    rng, cells = np.random.default_rng(0), np.indices(levels).reshape(len(levels), -1)
    marks = np.hstack([np.eye(n)[codes] for n, codes in zip(levels, cells, strict=True)])
    classes = np.exp(marks @ rng.normal(0, 0.7, (sum(levels), k)))
    classes /= classes.sum(axis=1, keepdims=True)
    return int(np.linalg.matrix_rank(np.hstack([marks * own[:, None] for own in classes.T])))
