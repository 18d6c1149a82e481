"""How groups differ in a table's columns. `shares` are each row's weights in the groups."""

import numpy as np

from dualflat.numeric.arrays import Array, standardised


def best_view(x: Array, shares: Array) -> Array:
    """The rows in the plane that parts the groups best (Fisher's), or where two groups leave a
    direction free, in that of the most variance."""
    z = standardised(x)
    counts, means, _ = moments(z, shares)
    means, total = np.nan_to_num(means), z.T @ z / len(z)
    between = means.T * (counts[:, 0] / counts[:, 0].sum()) @ means
    values, vectors = np.linalg.eigh(total - between)
    whitener = vectors / np.sqrt(np.maximum(values, 0) + 0.02)
    axes = np.linalg.eigh(whitener.T @ (between + 1e-4 * total @ total) @ whitener)[1]
    return z @ (whitener @ axes[:, :-3:-1])


def moments(x: Array, shares: Array) -> tuple[Array, Array, Array]:
    seen = ~np.isnan(x)
    origin = x[seen.argmax(axis=0), np.arange(x.shape[1])]
    gaps, counts = np.where(seen, x - origin, 0), shares.T @ seen
    with np.errstate(invalid="ignore", divide="ignore"):
        means = shares.T @ gaps / counts
        return counts, means + origin, np.maximum(shares.T @ gaps**2 / counts - means**2, 0)
