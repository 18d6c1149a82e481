"""Different families on different columns."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from dualflat.engine.rows import Rows
from dualflat.families import information
from dualflat.families.distribution import Distribution
from dualflat.families.family import Family, Parameter, Params, Size
from dualflat.families.independent import Independent
from dualflat.families.registry import as_family, register
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Matrix, concat
from dualflat.numeric.domains import Domain
from dualflat.numeric.linalg import block_diagonal

Factor = Family | str | tuple[Family | str, int]


@register({"factors": ["poisson", ("gaussian", 2), "gamma"]})
@dataclass(frozen=True, init=False, repr=False)
class Product(Family):
    """Different families on consecutive columns, which are independent of each other.

    Its parameters are those of the factors, with the factor's position appended: `rate_0`,
    `mean_1`, `cov_1`.

    Parameters
    ----------
    factors : list of Family, str, or pairs (family, number of columns)
        The families, in the order of the columns. One that spans several columns comes with their
        number.

    Examples
    --------
    >>> from dualflat import families
    >>> family = families.Product(["poisson", ("gaussian", 2)])
    >>> print(family.at(rate_0=3, mean_1=[0, 1], cov_1=[[1, 0], [0, 1]]).mean())
    [3. 0. 1.]
    """

    factors: tuple[Family, ...]
    widths: tuple[int, ...]

    event_ndim = 1

    def __init__(self, factors: Sequence[Factor]) -> None:
        if isinstance(factors, str | Family) or not factors:
            raise ValueError("Product needs a list of families, one for each column or group")
        pairs = [_with_width(*(f if isinstance(f, tuple) else (f, None))) for f in factors]
        object.__setattr__(self, "factors", tuple(family for family, _ in pairs))
        object.__setattr__(self, "widths", tuple(width for _, width in pairs))

    def __repr__(self) -> str:
        shown = (f if w == 1 else (f, w) for f, w in zip(self.factors, self.widths, strict=True))
        return f"Product({list(shown)!r})"

    @staticmethod
    def of(*members: Distribution) -> Distribution:
        """Join distributions of any families into one, in which they are independent.

        Parameters
        ----------
        *members : Distribution
            The factors, in the order of the columns. Their batch shapes must broadcast.

        Returns
        -------
        Distribution
        """
        shape = np.broadcast_shapes(*(member.shape for member in members))
        family = Product([(p.family, int(np.prod(p.event_shape))) for p in members])
        spread = [member.broadcast_to(shape) for member in members]
        values = tuple(value for member in spread for value in member.values)
        if any(member.is_from("natural") for member in spread):
            natural = family.natural(*spread)
            if (natural < np.inf).all():  # keep θ, which may be the more exact
                return Distribution(family, values, ("natural", natural))
        return Distribution(family, values)

    def split(self, p: Distribution) -> list[Distribution]:
        """The factors of the distribution `p`, as a list. This undoes `Product.of`."""
        pieces = zip(self.factors, self._groups(p.values), strict=True)
        if p.source is None:
            return [Distribution(family, values) for family, values in pieces]
        kind, points = p.source[0], self._coordinates(p.source[1])
        return [
            Distribution(f, v, (kind, point)) for (f, v), point in zip(pieces, points, strict=True)
        ]

    @cached_property
    def columns(self) -> tuple[slice, ...]:
        return tuple(
            itertools.starmap(slice, itertools.pairwise([0, *itertools.accumulate(self.widths)]))
        )

    @cached_property
    def parameters(self) -> Mapping[str, Parameter]:
        return {
            f"{name}_{i}": kind
            for i, f in enumerate(self.factors)
            for name, kind in f.parameters.items()
        }

    @cached_property
    def support(self) -> Domain:
        return Domain("values that each factor can take", rule=self._inside)

    @property
    def dimension(self) -> int:
        return sum(self.widths)

    @property
    def is_exponential(self) -> bool:
        return all(family.is_exponential for family in self.factors)

    @property
    def has_exact_kl(self) -> bool:
        return all(family.has_exact_kl for family in self.factors)

    def statistic(self, x: Array) -> Array:
        return self._joined([f.statistic(part) for f, part in self._observations(x)])

    def carrier(self, x: Array) -> Array:
        return _sum(f.carrier(part) for f, part in self._observations(x))

    def log_normalizer(self, natural: Array) -> Array:
        return _sum(self._each(lambda f, theta: f.log_normalizer(theta), natural))

    def arguments(self, p: Distribution) -> Any:
        return tuple(self.split(p))

    def natural(self, *members: Distribution) -> Array:
        return self._joined([member.natural for member in members])

    def expectation(self, *members: Distribution) -> Array:
        return self._joined([member.expectation for member in members])

    def params_from_natural(self, natural: Array) -> Params:
        return sum(self._each(lambda f, theta: f.params_from_natural(theta), natural), ())

    def params_from_expectation(self, expectation: Array) -> Params:
        return sum(self._each(lambda f, eta: f.params_from_expectation(eta), expectation), ())

    def has_natural(self, natural: Array) -> Array:
        return np.logical_and.reduce(self._each(lambda f, theta: f.has_natural(theta), natural))

    def log_density(self, x: Array, *members: Distribution) -> Array:
        return _sum(
            p.logpdf(part) for p, (_, part) in zip(members, self._observations(x), strict=True)
        )

    def sample(self, rng: np.random.Generator, size: Size, *members: Distribution) -> Array:
        draws = [p.family.sample(rng, size[:-1] + p.event_shape, *p.arguments) for p in members]
        return self._side_by_side(draws).astype(float)

    def mean(self, *members: Distribution) -> Array:
        return self._side_by_side([member.mean() for member in members])

    def variance(self, *members: Distribution) -> Array:
        return self._side_by_side([member.var() for member in members])

    def covariance_matrix(self, *members: Distribution) -> Array:
        return block_diagonal(
            [p.cov() if p.event_shape else p.var()[..., None, None] for p in members]
        )

    def fisher(self, *members: Distribution) -> Array:
        return block_diagonal([information.metric(member) for member in members])

    def crowds_edge(self, p: Distribution) -> bool:
        return any(factor.family.crowds_edge(factor) for factor in self.split(p))

    def sample_statistics(self, rng: np.random.Generator, p: Distribution) -> Array:
        return self._joined([f.family.sample_statistics(rng, f) for f in self.split(p)])

    def kl(self, p: Distribution, q: Distribution) -> Array:
        return _sum(a.family.kl(a, b) for a, b in zip(self.split(p), self.split(q), strict=True))

    def entropy(self, p: Distribution) -> Array:
        return _sum(member.entropy() for member in self.split(p))

    def log_power_integral(self, p: Distribution, s: float) -> Array:
        return _sum(member.family.log_power_integral(member, s) for member in self.split(p))

    def checked(self, values: Params) -> tuple[Family, Params]:
        results = [
            f.checked(group) for f, group in zip(self.factors, self._groups(values), strict=True)
        ]
        for (family, group), width in zip(results, self.widths, strict=True):
            if np.prod(family.event_shape(group)) != width:
                raise ValueError(f"the parameters of {family!r} do not fit its {width} column(s)")
        return self._with([family for family, _ in results]), sum(
            (group for _, group in results), ()
        )

    def event_shape(self, values: Params) -> Size:
        return (self.dimension,)

    def is_like(self, other: Family) -> bool:
        if not isinstance(other, Product) or other.widths != self.widths:
            return False
        return all(a.is_like(b) for a, b in zip(self.factors, other.factors, strict=True))

    def for_rows(self, rows: Rows) -> Family:
        return self._with(
            [f.for_rows(part) for f, part in zip(self.factors, self.pieces(rows), strict=True)]
        )

    def pieces(self, rows: Rows) -> list[Rows]:
        return [rows.part(columns) for columns in self.columns]

    def check_rows(self, rows: Rows, name: str = "X", names: checks.Names = None) -> None:
        labels = list(range(self.dimension) if names is None else names)
        for family, piece, columns in zip(
            self.factors, self.pieces(rows), self.columns, strict=True
        ):
            family.check_rows(piece, name, labels[columns])

    def _with(self, factors: list[Family]) -> "Product":
        return Product(list(zip(factors, self.widths, strict=True)))

    def _inside(self, x: Matrix) -> Array:
        if sparse.issparse(x):
            return np.zeros(x.shape[0], dtype=bool)  # have the checks look at dense blocks
        each = [f.support.admits(part, f.event_ndim) for f, part in self._observations(x)]
        return np.all(np.stack(each), axis=0)

    def _observations(self, x: Array) -> Iterator[tuple[Family, Array]]:
        for family, columns in zip(self.factors, self.columns, strict=True):
            yield family, x[..., columns if family.event_ndim else columns.start]

    def _side_by_side(self, parts: list[Array]) -> Array:
        return concat(
            *(
                v if f.event_ndim else np.asarray(v)[..., None]
                for f, v in zip(self.factors, parts, strict=True)
            )
        )

    def _joined(self, parts: list[Array]) -> Array:
        return concat(
            *(
                v[..., None] if f.scalar_statistic else v
                for f, v in zip(self.factors, parts, strict=True)
            )
        )

    def _groups(self, values: Params) -> list[Params]:
        remaining = iter(values)
        return [tuple(itertools.islice(remaining, len(f.parameters))) for f in self.factors]

    def _coordinates(self, flat: Array) -> list[Array]:
        with np.errstate(all="ignore"):
            sizes = [
                np.size(f.statistic(part))
                for f, part in self._observations(np.ones((1, self.dimension)))
            ]
        if sum(sizes) != flat.shape[-1]:
            raise ValueError(f"t(x) has {sum(sizes)} entries, not {flat.shape[-1]}")
        parts = np.split(flat, np.cumsum(sizes)[:-1], axis=-1)
        return [
            v[..., 0] if f.scalar_statistic else v for f, v in zip(self.factors, parts, strict=True)
        ]

    def _each(self, function: Callable[[Family, Array], Any], flat: Array) -> list[Any]:
        return list(map(function, self.factors, self._coordinates(flat)))


def blocks(family: Family, d: int) -> list[tuple[Family, slice]]:
    """A product's factors with their columns; any other family is one block."""
    if isinstance(family, Product):
        return list(zip(family.factors, family.columns, strict=True))
    return [(family, slice(0, d))]


def block_members(p: Distribution) -> list[Distribution]:
    """The member of each block."""
    return p.family.split(p) if isinstance(p.family, Product) else [p]


def _with_width(given: Family | str, width: int | None) -> tuple[Family, int]:
    family = as_family(given)
    width = width or family.dimension or (None if family.event_ndim else 1)
    if width is None or family.event_ndim > 1:
        raise ValueError(
            f"a factor must be a scalar family, or a vector family with its number of columns, "
            f"such as ('gaussian', 3); {family!r} is neither"
        )
    checks.check_number(width, "a factor's number of columns", 1, whole=True)
    return (Independent(family, width) if width > 1 and not family.event_ndim else family), width


def _sum(terms: Any) -> Array:
    return np.asarray(sum(terms))
