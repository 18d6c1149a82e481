"""A finite mixture, as an immutable value."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from dualflat.engine.rows import Rows
from dualflat.engine.threads import parallel
from dualflat.families import Distribution, Family
from dualflat.mixtures.draws import draw_from
from dualflat.mixtures.scorer import MixtureScorer
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Seed, as_rng, read_only

if TYPE_CHECKING:
    from dualflat.mixtures.reduce.hierarchy import Hierarchy


class Mixture:
    """m(x) = Σ_j w_j p_j(x)

    Methods take a table with one observation per row: an array, a data frame or a sparse
    matrix. In one dimension a flat list of values will do. A single observation gives a single
    result. A NaN in a table is a missing value, which is integrated out.

    Parameters
    ----------
    weights : array of shape (k,)
        None negative. They are scaled to sum to 1.
    components : Distribution of shape (k,)
    """

    _scorer: MixtureScorer | None = None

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

    @property
    def weights(self) -> Array:
        """Each component's share."""
        return read_only(self._weights)

    @property
    def log_weights(self) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self._weights)

    @property
    def components(self) -> Distribution:
        """One batched Distribution."""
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
        return scorer(self).n_parameters

    def logpdf(self, X: Any) -> Array:
        """The log-density of each row: −inf outside the support."""
        rows, shape = self._as_rows(X)
        return scorer(self).log_densities(rows).reshape(shape)[()]

    def pdf(self, X: Any) -> Array:
        """Each row's density."""
        return np.exp(self.logpdf(X))

    def posterior(self, X: Any) -> Array:
        """Each component's probability given each row, shape (rows, k)."""
        rows, shape = self._as_rows(X)
        return scorer(self).posteriors(rows).reshape(*shape, len(self))

    def predict(self, X: Any) -> Array:
        """The most probable component of each row."""
        rows, shape = self._as_rows(X)
        return scorer(self).labels(rows).reshape(shape)[()]

    def sample(self, n: int, random_state: Seed = None, *, return_labels: bool = False) -> Any:
        """n independent draws, and optionally the component that each came from."""
        checks.check_number(n, "n", 0, whole=True)
        checks.check_memory(n * (3 + 2 * self.n_columns), "this sample", "draw it in batches")
        rng = as_rng(random_state)
        labels = rng.choice(len(self), n, p=self._weights)
        order = labels.astype(np.min_scalar_type(len(self))).argsort(kind="stable")  # by radix
        grouped = draw_from(self._components, labels[order], rng)
        draws = np.empty_like(grouped)
        draws[order] = grouped
        return (draws, labels) if return_labels else draws

    def mean(self) -> Array:
        """E[x]"""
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
        own = self.family.covariance_matrix(*self._components.arguments)
        is_shared = not own.strides[0]
        return (own[0] if is_shared else np.tensordot(self._weights, own, 1)) + gaps.T @ gaps

    def reordered(self, order: ArrayLike) -> "Mixture":
        """The same mixture, with its components listed in the given order."""
        order = np.asarray(order)
        if not np.array_equal(np.sort(order), np.arange(len(self))):
            raise ValueError(f"order must list each of 0 to {len(self) - 1} once, not {order}")
        return self._some(order)

    def without_zeros(self) -> "Mixture":
        """The same mixture, less its components of weight 0."""
        kept = self._weights > 0
        return self if kept.all() else self._some(kept)

    # Each method below hands over to a module that builds on this one.

    @staticmethod
    def from_sklearn(model: Any) -> "Mixture":
        """The mixture of a fitted `GaussianMixture` or `BayesianGaussianMixture`."""
        from dualflat.mixtures.conversion import from_sklearn

        return from_sklearn(model)

    def to_sklearn(self) -> Any:
        """A fitted `sklearn.mixture.GaussianMixture`."""
        from dualflat.mixtures.conversion import to_sklearn

        return to_sklearn(self)

    @staticmethod
    def from_kde(X: Any, weights: ArrayLike | None = None, bandwidth: Any = "scott") -> "Mixture":
        """A Gaussian kernel estimate: one component on each row, with one shared covariance.

        `bandwidth` is "scott", "silverman" or a factor, as for SciPy's `gaussian_kde`, or that
        covariance itself.
        """
        from dualflat.mixtures.conversion import from_kde

        return from_kde(X, weights, bandwidth)

    @staticmethod
    def weighted_sum(mixtures: Sequence[Any], weights: ArrayLike | None = None) -> "Mixture":
        """The mixture of several mixtures, or single Distributions."""
        from dualflat.mixtures.algebra import weighted_sum

        return weighted_sum(mixtures, weights)

    def product(self, other: "Mixture | Distribution", *, return_log_mass: bool = False) -> Any:
        """The mixture ∝ m(x)·other(x), one component for each pair; if asked, log ∫m·other too."""
        from dualflat.mixtures.algebra import product

        result, log_mass = product(self, other)
        return (result, log_mass) if return_log_mass else result

    def affine(
        self, matrix: ArrayLike = 1, shift: ArrayLike = 0, noise: ArrayLike | None = None
    ) -> "Mixture":
        """The mixture of matrix·x + shift, plus Gaussian `noise` of that covariance."""
        from dualflat.mixtures.algebra import affine

        return affine(self, matrix, shift, noise)

    def marginal(self, columns: ArrayLike) -> "Mixture":
        """The mixture of some columns, in the order given. A bare number gives a scalar family."""
        from dualflat.mixtures.conditional import marginal

        return marginal(self, columns)

    def condition(self, columns: ArrayLike, values: ArrayLike) -> "Mixture":
        """The mixture of the other columns, given that these have these values."""
        from dualflat.mixtures.conditional import condition

        return condition(self, columns, values)

    def conditional_mean(self, columns: ArrayLike, X: Any, *, return_cov: bool = False) -> Any:
        """Mixture regression: the mean of the other columns, given each row of X for these.

        With `return_cov`, also their covariance.
        """
        from dualflat.mixtures.conditional import conditional_moments

        means, covs = conditional_moments(self, columns, X, bool(return_cov))
        return (means, covs) if return_cov else means

    def cdf(self, x: ArrayLike) -> Array:
        """The probability of at most x, for a mixture of one column."""
        from dualflat.mixtures.line import cdf

        return cdf(self, x)

    def quantile(self, q: ArrayLike) -> Array:
        """The least x whose `cdf` is q or more."""
        from dualflat.mixtures.line import quantile

        return quantile(self, q)

    def modes(self) -> Array:
        """The local maxima of the density, highest first."""
        from dualflat.mixtures.modes import modes

        return modes(self)

    def simplify(
        self,
        k: int | None = None,
        *,
        max_kl: float | None = None,
        method: str = "auto",
        divergence: str = "kl",
        side: str = "right",
        beta: float = 4.0,
        random_state: Seed = 0,
    ) -> "Mixture":
        """A mixture of at most k components, or a small one whose KL from this is at most `max_kl`.

        Parameters
        ----------
        method : {"auto", "runnalls", "kmeans", "em"}
            "auto" merges greedily, then refines by EM on draws. "runnalls" only merges. "kmeans"
            clusters the components, and "em" does so softly, the harder the greater `beta` is.
        divergence : {"kl", "jeffreys", "bhattacharyya", "fisher_rao"}
        side : {"right", "left", "symmetric"}
            The loss of "kmeans", which any other than the default implies. Under the default,
            KL(component : centre), every method keeps the mixture's expectation parameter.
        """
        from dualflat.simplification.simplify import simplify

        with parallel():
            return simplify(self, k, max_kl, method, divergence, side, beta, random_state)

    def hierarchy(
        self, linkage: str = "merge_cost", divergence: str = "kl", side: str = "right"
    ) -> "Hierarchy":
        """The tree that merging the two closest groups again and again makes.

        "merge_cost" is Runnalls' cost. "minimum", "maximum" and "mean" are of w·w′·divergence over
        the pairs of components between two groups. Nodes are centroids under that divergence.
        """
        from dualflat.mixtures.reduce.hierarchy import Hierarchy

        return Hierarchy(self, linkage, divergence, side)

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

    def _average(self, values: Array) -> Array:
        present = self._weights > 0
        return np.tensordot(self._weights[present], values[present], 1)[()]

    def _some(self, which: Array) -> "Mixture":
        return unchecked_mixture(self._weights[which], self._components[which])

    def _as_rows(self, X: Any) -> tuple[Rows, tuple[int, ...]]:
        return scorer(self).as_rows(X)


def unchecked_mixture(
    weights: Array, components: Distribution, kind: type[Mixture] = Mixture
) -> Mixture:
    """Wrap weights that are known to be valid, for inner loops."""
    mixture = kind.__new__(kind)
    mixture._weights, mixture._components = weights, components
    return mixture


def scorer(m: Mixture) -> MixtureScorer:
    """What answers for rows that have passed the input checks."""
    if m._scorer is None:  # not cached_property, whose lock in Python 3.11 serialises threads
        m._scorer = MixtureScorer(m.log_weights, m.components)
    return m._scorer
