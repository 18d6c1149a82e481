"""A finite mixture, as an immutable value."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from dualflat.engine import sweep
from dualflat.engine.forms import Form
from dualflat.engine.rows import Rows
from dualflat.families import Distribution, Family
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Seed, as_rng, read_only
from dualflat.numeric.domains import REAL


class Mixture:
    """m(x) = Σ_j w_j p_j(x)

    Parameters
    ----------
    weights : array of shape (k,)
        None negative. They are scaled to sum to 1.
    components : Distribution of shape (k,)

    Methods take a table with one observation per row: an array, a data frame or a sparse
    matrix. In one dimension a flat list of values will do. A single observation gives a single
    result.
    """

    _form: Form | None = None

    def __init__(self, weights: ArrayLike, components: Distribution) -> None:
        if not isinstance(components, Distribution):
            raise TypeError(
                f"components must be one batched Distribution, such as "
                f"families.Normal().at(mean=[0, 5], sd=1), not a {type(components).__name__}"
            )
        components = components if components.shape else components[None]
        shares = np.atleast_1d(checks.as_floats(weights, "weights"))
        if shares.ndim != 1 or components.shape != shares.shape:
            raise ValueError(
                f"weights has shape {shares.shape} and components has batch shape "
                f"{components.shape}; both must be (k,)"
            )
        checks.as_weights(shares, len(shares), "weights")
        total = shares.sum()
        self._weights = shares.copy() if abs(total - 1) < 1e-14 else shares / total
        self._components = components

    @classmethod
    def unchecked(cls, weights: Array, components: Distribution) -> Self:
        """Wrap weights that are known to be valid, for inner loops."""
        mixture = cls.__new__(cls)
        mixture._weights, mixture._components = weights, components
        return mixture

    @property
    def weights(self) -> Array:
        return read_only(self._weights)

    @property
    def log_weights(self) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self._weights)

    @property
    def components(self) -> Distribution:
        return self._components

    @property
    def family(self) -> Family:
        return self._components.family

    @property
    def n_columns(self) -> int:
        return math.prod(self._components.event_shape)

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        return len(self) - 1 + self.family.learner_type.n_parameters(self._components)

    def logpdf(self, X: Any) -> Array:
        """The log-density of each row: −inf outside the support."""
        rows, shape = self._rows(X)
        return self.log_densities(rows).reshape(shape)[()]

    def pdf(self, X: Any) -> Array:
        return np.exp(self.logpdf(X))

    def posterior(self, X: Any) -> Array:
        """Each component's probability given each row, shape (rows, k)."""
        rows, shape = self._rows(X)
        return self.posteriors(rows).reshape(*shape, len(self))

    def predict(self, X: Any) -> Array:
        """The most probable component of each row."""
        rows, shape = self._rows(X)
        return self.labels(rows).reshape(shape)[()]

    def sample(self, n: int, random_state: Seed = None, *, return_labels: bool = False) -> Any:
        """n independent draws, and optionally the component that each came from."""
        checks.check_number(n, "n", 0, whole=True)
        rng = as_rng(random_state)
        labels = rng.choice(len(self), n, p=self._weights)
        if n <= 20 * len(self) and self.n_columns <= 16:
            draws = self._components[labels].sample(random_state=rng)
        else:  # one call per component, which copies no parameters
            counts = np.bincount(labels, minlength=len(self))
            parts = [
                p.sample(int(count), rng) for p, count in zip(self._components, counts, strict=True)
            ]
            draws = np.empty((n, *self._components.event_shape), parts[0].dtype)
            draws[np.argsort(labels, kind="stable")] = np.concatenate(parts)
        return (draws, labels) if return_labels else draws

    def mean(self) -> Array:
        return self._average(self._components.mean())

    def var(self) -> Array:
        """The variance of each coordinate."""
        with np.errstate(invalid="ignore"):  # an infinite mean
            gaps = np.nan_to_num(
                self._components.mean() - self.mean(), nan=np.inf, posinf=np.inf, neginf=np.inf
            )
        return self._average(self._components.var() + gaps * gaps)

    def cov(self) -> Array:
        """The covariance matrix; for a scalar family, the variance."""
        if len(self._components.event_shape) != 1:
            return self.var()
        gaps = (self._components.mean() - self.mean()) * np.sqrt(self._weights)[:, None]
        return np.tensordot(self._weights, self._components.cov(), 1) + gaps.T @ gaps

    def reordered(self, order: ArrayLike) -> Self:
        """The same mixture, with its components listed in the given order."""
        order = np.asarray(order)
        if not np.array_equal(np.sort(order), np.arange(len(self))):
            raise ValueError(f"order must list each of 0 to {len(self) - 1} once, not {order}")
        return self.unchecked(self._weights[order], self._components[order])

    def __len__(self) -> int:
        return len(self._weights)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Mixture)
            and np.array_equal(self._weights, other._weights)
            and self._components == other._components
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._weights, self._components)

    def __repr__(self) -> str:
        weights = np.array2string(self._weights, precision=6, threshold=20, separator=", ")
        return f"Mixture({' '.join(weights.split())}, {self._components!r})"

    # The same questions, of rows that have passed the input checks

    @property
    def form(self) -> Form:
        """The engine's view: one score per component, log w_j + log p_j(x)."""
        if self._form is None:  # not cached_property, whose lock in Python 3.11 serialises threads
            self._form = self.family.learner_type.form(self._components, self.log_weights)
        return self._form

    def log_densities(self, rows: Rows, hard: bool = False) -> Array:
        """log m(x) for each row; if `hard`, the largest term log w_j p_j(x) alone."""
        support = self.family.row_support
        if support is not REAL and not checks.all_inside(rows.table, support):
            inside = np.flatnonzero(checks.rows_inside(rows.table, support))
            result = np.full(len(rows), -np.inf)
            if len(inside):
                result[inside] = self.log_densities(rows.take(inside), hard)
            return result
        result = sweep.log_totals(rows, self.form, hard)

        def add(span: slice, carriers: Array) -> None:
            result[span] += carriers

        if not self.form.includes_carrier:
            self.family.learner_type.map_carriers(self.family, rows, add)
        return result

    def posteriors(self, rows: Rows) -> Array:
        checks.check_memory(len(rows) * len(self), "this table of posteriors", "pass fewer rows")
        self.family.check_rows(rows)
        posteriors, totals = sweep.posteriors(rows, self.form)
        if totals.min() == -np.inf:
            raise _no_posterior(int(totals.argmin()))
        return posteriors

    def labels(self, rows: Rows) -> Array:
        self.family.check_rows(rows)
        labels = sweep.assign(rows, self.form)
        if labels.min() < 0:
            raise _no_posterior(int(labels.argmin()))
        return labels

    def _average(self, values: Array) -> Array:
        present = self._weights > 0
        return np.tensordot(self._weights[present], values[present], 1)[()]

    def _rows(self, X: Any) -> tuple[Rows, tuple[int, ...]]:
        """The rows of X, and the shape that a result per row should have."""
        d = self.n_columns
        if self.family.event_ndim == 2:
            table = self.family.as_table(X, "X")
            shape = (
                np.shape(X)[:-2]
                if np.shape(X)[-2:] == self._components.event_shape
                else table.shape[:1]
            )
        elif sparse.issparse(X) or np.ndim(X) == 2:
            table = self.family.as_table(X, "X")
            shape = table.shape[:1]
        else:
            x = checks.as_numbers(X, "X")
            has_column_axis = x.ndim > 0 and (d > 1 or (x.ndim > 1 and x.shape[-1] == 1))
            shape = x.shape[:-1] if has_column_axis else x.shape
            table = checks.as_table(x.reshape(-1, x.shape[-1] if has_column_axis else 1))
        if table.shape[1] != d:
            raise ValueError(f"X has {table.shape[1]} column(s), but this mixture has {d}")
        return Rows(table), shape


def _no_posterior(row: int) -> ValueError:
    return ValueError(f"row {row} of X has probability 0 under every component, so no posterior")
