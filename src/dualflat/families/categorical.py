"""One of several categories."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dualflat.engine.rows import Rows
from dualflat.families.counts import LEAST_COUNT
from dualflat.families.family import Family, Params, Size
from dualflat.families.probability import log_of
from dualflat.families.registry import register
from dualflat.families.simplex import Simplex
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import Domain

MOST_CATEGORIES = 10_000


@register({"categories": 3})
@dataclass(frozen=True)
class Categorical(Simplex):
    """One of several categories, coded 0, 1, …: p(x) = p_x

    Its parameter `p` is the vector of probabilities. A mixture of categoricals on several columns
    is a latent class model.

    Parameters
    ----------
    categories : int, optional
        The number of categories. By default it is the length of `p`, or in a fit the largest code
        plus 1.

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.Categorical().fit([0, 2, 2, 1]).params["p"])
    [0.25 0.25 0.5 ]
    """

    categories: int | None = None

    def __post_init__(self) -> None:
        if self.categories is not None:
            checks.check_number(self.categories, "categories", 2, whole=True)

    @cached_property
    def support(self) -> Domain:
        last = (self.categories or MOST_CATEGORIES) - 1
        return Domain(f"codes from 0 to {last}", 0, last, whole=True)

    def statistic(self, x: Array) -> Array:
        return (x[..., None] == np.arange(1, self.categories)).astype(float)

    def log_density(self, x: Array, p: Array, log_p: Array) -> Array:
        codes = np.clip(x, 0, p.shape[-1] - 1).astype(np.intp)
        if p.ndim == 1:
            return log_p[codes]
        shape = np.broadcast_shapes(codes.shape, p.shape[:-1])
        table = np.broadcast_to(log_p, shape + p.shape[-1:])
        return np.take_along_axis(table, np.broadcast_to(codes, shape)[..., None], -1)[..., 0]

    def log_tail(self, x: Array, is_upper: bool, *params: Array) -> Array:
        p = params[0]
        return log_of(np.vecdot(p, (np.arange(p.shape[-1]) > x[..., None]) == is_upper))

    def sample(self, rng: np.random.Generator, size: Size, p: Array, log_p: Array) -> Array:
        edges, u = p.cumsum(axis=-1), rng.random(size)
        edges /= edges[..., -1:]
        return edges.searchsorted(u, "right") if p.ndim == 1 else (u[..., None] >= edges).sum(-1)

    def mean(self, p: Array, log_p: Array) -> Array:
        return p @ np.arange(p.shape[-1])

    def variance(self, p: Array, log_p: Array) -> Array:
        return np.vecdot(p, (np.arange(p.shape[-1]) - self.mean(p, log_p)[..., None]) ** 2)

    def floored(self, expectation: Array, widths: Callable[[], Array]) -> Array:
        p = np.maximum(self.params_from_expectation(np.clip(expectation, 0, 1))[0], LEAST_COUNT)
        return p[..., 1:] / p.sum(axis=-1, keepdims=True)

    def checked(self, values: Params) -> tuple[Family, Params]:
        found = values[0].shape[-1]
        if self.categories not in (None, found):
            raise ValueError(
                f"p has {found} entries, but {self!r} has {self.categories} categories"
            )
        return Categorical(found), super().checked(values)[1]

    def is_like(self, other: Family) -> bool:
        return isinstance(other.factor, Categorical) and self.categories in (
            None,
            other.factor.categories,
        )

    def for_rows(self, rows: Rows) -> Family:
        # Rows of weight 0 count too, so that every fold of a table has the same codes.
        return self if self.categories else Categorical(max(2, int(rows.table.max()) + 1))
