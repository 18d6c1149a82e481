"""Points from a mixture that are spread more evenly than random ones."""

import functools

import numpy as np
from scipy import special

from dualflat.engine.sampling import positions_at
from dualflat.families import Distribution
from dualflat.families.gaussian_forms import is_dense, placed
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, read_only

_BITS, _FINE = 30, 16  # of a level, and of those the ones within a cell of the table
_SOBOL_COLUMNS = 32  # further ones gain nothing over random numbers


def draw_from(p: Distribution, which: Array, rng: np.random.Generator) -> Array:
    """One random draw from each of some members, whose numbers are sorted."""
    d = int(np.prod(p.event_shape))
    if not len(which):
        return p[which].sample(random_state=rng)
    if is_dense(p.family):
        return placed(p, which, rng.standard_normal((len(which), d))).reshape(-1, *p.event_shape)
    used, counts = np.unique(which, return_counts=True)
    if len(which) <= 20 * len(used) and d <= 16:
        return p[which].sample(random_state=rng)
    # One call per member, which copies no parameters.
    return np.concatenate([p[j].sample(int(n), rng) for j, n in zip(used, counts, strict=True)])


def grouped_draws(
    p: Distribution, chances: Array, n: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """n random draws, in the order of the members behind them; and those members."""
    checks.check_memory(
        n * (1 + 2 * int(np.prod(p.event_shape))), "this sample", "draw it in batches"
    )
    which = np.arange(len(p)).repeat(rng.multinomial(n, chances / chances.sum()))
    return draw_from(p, which, rng), which


def even_sources(chances: Array, n: int, rng: np.random.Generator, replicates: int) -> Array:
    return positions_at(chances, ((np.arange(n) + rng.random((replicates, 1))) / n).ravel())


def even_draws(
    p: Distribution, chances: Array, n: int, rng: np.random.Generator, replicates: int = 1
) -> tuple[Array, Array]:
    """Independent sets of n rows each, and the member behind each row. n is a power of 2.

    Every row on its own is a true draw. Members are picked by a lattice, and a Gaussian's points
    come from a Sobol net under a random digital shift.
    """
    d, which = int(np.prod(p.event_shape)), even_sources(chances, n, rng, replicates)
    order = which.argsort(kind="stable") if replicates > 1 else slice(None)
    x = np.empty((len(which), d))
    if is_dense(p.family):
        net = _net(n, min(d, _SOBOL_COLUMNS))
        shifted = net ^ rng.integers(1 << _BITS, size=(replicates, 1, net.shape[1]), dtype=np.int32)
        z = _normal_quantiles(shifted.reshape(len(which), -1))
        if d > _SOBOL_COLUMNS:
            z = np.hstack([z, rng.standard_normal((len(z), d - _SOBOL_COLUMNS))])
        x[order] = placed(p, which[order], z[order])
    else:
        x[order] = draw_from(p, which[order], rng).reshape(len(which), d)
    return x, which


def _normal_quantiles(levels: Array) -> Array:
    """Interpolating a table is good to 1e-6 but in the tails, and several times faster."""
    (values, slopes), cells = _quantile_table(), levels >> _FINE
    z = values.take(cells) + slopes.take(cells) * (levels & (1 << _FINE) - 1)
    tails = np.flatnonzero(np.isnan(z))
    z.flat[tails] = special.ndtri((levels.flat[tails] + 0.5) / (1 << _BITS))
    return z


@functools.cache
def _quantile_table() -> tuple[Array, Array]:
    values = special.ndtri(np.linspace(0, 1, 1 + (1 << _BITS - _FINE)))
    values[np.abs(values) > 2.3] = np.nan
    return values[:-1], np.diff(values) / (1 << _FINE)


@functools.lru_cache(maxsize=8)
def _net(n: int, d: int) -> Array:
    """Sobol points as whole numbers. Any run of them is well spread, as one member's must be."""
    from scipy.stats import qmc

    points = qmc.Sobol(d, bits=_BITS, rng=0).random(n)
    return read_only((points * (1 << _BITS)).astype(np.int32))
