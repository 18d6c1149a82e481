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
from dualflat.numeric import checks, interpreted
from dualflat.numeric.arrays import Array, Seed, as_rng, read_only

if TYPE_CHECKING:
    from dualflat.mixtures.reduce.hierarchy import Hierarchy


class Mixture:
    """A finite mixture m(x) = Σ_j w_j p_j(x), as a value that cannot be changed.

    A fitted estimator has one as `mixture_`, and you can also write one down.

    Its methods take a table with one observation per row: an array, a data frame or a sparse
    matrix. In one dimension a flat list of values will do. A single observation gives a single
    result. A NaN in a table is a missing value, which is integrated out.

    Parameters
    ----------
    weights : array of shape (k,)
        The mixing weights. None may be negative, and they are scaled to sum to 1.
    components : Distribution of shape (k,)
        The components, as one batch.

    Examples
    --------
    >>> from dualflat import Mixture, families
    >>> m = Mixture([1, 3], families.Normal().at(mean=[0, 4], sd=1))
    >>> print(m.weights, m.mean(), m.var())
    [0.25 0.75] 3.0 4.0
    >>> print(m.posterior([0, 2]).round(3))
    [[0.999 0.001]
     [0.25  0.75 ]]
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
        """The mixing weights, which sum to 1."""
        return read_only(self._weights)

    @property
    def log_weights(self) -> Array:
        """The logarithms of the weights."""
        with np.errstate(divide="ignore"):
            return np.log(self._weights)

    @property
    def components(self) -> Distribution:
        """The components, as one batched Distribution."""
        return self._components

    @property
    def family(self) -> Family:
        """The family of the components."""
        return self._components.family

    @property
    def n_columns(self) -> int:
        """The number of columns of one observation."""
        return math.prod(self._components.event_shape)

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        return scorer(self).n_parameters

    def logpdf(self, X: Any) -> Array:
        """The log-density of each row: −inf outside the support."""
        with interpreted.allowed_for(X):
            rows, shape = self._as_rows(X)
            return scorer(self).log_densities(rows).reshape(shape)[()]

    def pdf(self, X: Any) -> Array:
        """Each row's density."""
        return np.exp(self.logpdf(X))

    def posterior(self, X: Any) -> Array:
        """Each component's probability given each row, shape (rows, k)."""
        with interpreted.allowed_for(X):
            rows, shape = self._as_rows(X)
            return scorer(self).posteriors(rows).reshape(*shape, len(self))

    def predict(self, X: Any) -> Array:
        """The most probable component of each row."""
        with interpreted.allowed_for(X):
            rows, shape = self._as_rows(X)
            return scorer(self).labels(rows).reshape(shape)[()]

    def sample(self, n: int, random_state: Seed = None, *, return_labels: bool = False) -> Any:
        """Draw independent observations.

        Parameters
        ----------
        n : int
            The number of draws.
        random_state : int or Generator, optional
        return_labels : bool, default False
            Whether to say which component each came from.

        Returns
        -------
        draws : array
        labels : array of shape (n,)
            Only with `return_labels`.

        Examples
        --------
        >>> from dualflat import Mixture, families
        >>> m = Mixture([1, 1], families.Gaussian("diag").at(mean=[[0, 0], [4, 8]], cov=[1, 1]))
        >>> m.sample(5, random_state=0).shape
        (5, 2)
        """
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
        """The mean of the mixture."""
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
        """A Gaussian kernel density estimate, with one component on each row.

        Parameters
        ----------
        X : array of shape (rows, columns)
        weights : array of shape (rows,), optional
            A weight for each row.
        bandwidth : "scott", "silverman", float or matrix, default "scott"
            A rule or a factor, as for SciPy's `gaussian_kde`, or the kernel's covariance itself.

        Returns
        -------
        Mixture
            Its components share one covariance, which is stored once.

        Examples
        --------
        >>> from dualflat import Mixture
        >>> kde = Mixture.from_kde([[0], [1], [5]])
        >>> print(len(kde), kde.mean().round(3))
        3 [2.]
        """
        from dualflat.mixtures.conversion import from_kde

        return from_kde(X, weights, bandwidth)

    @staticmethod
    def weighted_sum(mixtures: Sequence[Any], weights: ArrayLike | None = None) -> "Mixture":
        """Combine several mixtures into one that has all their components.

        Parameters
        ----------
        mixtures : list of Mixture or Distribution
            They must be of one family.
        weights : array, optional
            The share of each. By default they are equal.

        Returns
        -------
        Mixture

        Examples
        --------
        >>> from dualflat import Mixture, families
        >>> m = Mixture([1, 3], families.Normal().at(mean=[0, 4], sd=1))
        >>> print(Mixture.weighted_sum([m, families.Normal().at(mean=9, sd=1)]).weights)
        [0.125 0.375 0.5  ]
        """
        from dualflat.mixtures.algebra import weighted_sum

        return weighted_sum(mixtures, weights)

    def product(self, other: "Mixture | Distribution", *, return_log_mass: bool = False) -> Any:
        """Multiply two densities, as Bayes' rule does with a prior and a likelihood.

        Parameters
        ----------
        other : Mixture or Distribution
            Of the same family, which must be closed under products.
        return_log_mass : bool, default False
            Whether to give the normalising constant too.

        Returns
        -------
        product : Mixture
            It is proportional to m(x)·other(x), and has a component for each pair.
        log_mass : float
            log ∫m·other. Only with `return_log_mass`.

        Examples
        --------
        >>> from dualflat import Mixture, families
        >>> m = Mixture([1, 3], families.Normal().at(mean=[0, 4], sd=1))
        >>> print(m.product(families.Normal().at(mean=2, sd=1)).components.mean().round(3))
        [1. 3.]
        """
        from dualflat.mixtures.algebra import product

        result, log_mass = product(self, other)
        return (result, log_mass) if return_log_mass else result

    def affine(
        self, matrix: ArrayLike = 1, shift: ArrayLike = 0, noise: ArrayLike | None = None
    ) -> "Mixture":
        """The distribution of matrix·x + shift + noise.

        Parameters
        ----------
        matrix : float or matrix, default 1
        shift : float or vector, default 0
        noise : float or matrix, optional
            The covariance of independent Gaussian noise.

        Returns
        -------
        Mixture

        Examples
        --------
        >>> from dualflat import Mixture, families
        >>> m = Mixture([1, 3], families.Normal().at(mean=[0, 4], sd=1))
        >>> print(m.affine(2, shift=1).mean())
        7.0
        """
        from dualflat.mixtures.algebra import affine

        return affine(self, matrix, shift, noise)

    def marginal(self, columns: ArrayLike) -> "Mixture":
        """The marginal distribution of some columns.

        Parameters
        ----------
        columns : int or list of int
            The columns, in the order wanted. A bare number gives a mixture of a scalar family.

        Returns
        -------
        Mixture

        Examples
        --------
        >>> from dualflat import Mixture, families
        >>> m = Mixture([1, 1], families.Gaussian("diag").at(mean=[[0, 0], [4, 8]], cov=[1, 1]))
        >>> print(m.marginal(1).components.mean())
        [0. 8.]
        """
        from dualflat.mixtures.conditional import marginal

        return marginal(self, columns)

    def condition(self, columns: ArrayLike, values: ArrayLike) -> "Mixture":
        """The conditional distribution of the other columns, given the values of some.

        Parameters
        ----------
        columns : list of int
            The columns that are known.
        values : array
            Their values.

        Returns
        -------
        Mixture

        Examples
        --------
        >>> from dualflat import Mixture, families
        >>> m = Mixture([1, 1], families.Gaussian("diag").at(mean=[[0, 0], [4, 8]], cov=[1, 1]))
        >>> print(m.condition([0], [3]).weights.round(3))
        [0.018 0.982]
        """
        from dualflat.mixtures.conditional import condition

        return condition(self, columns, values)

    def conditional_mean(self, columns: ArrayLike, X: Any, *, return_cov: bool = False) -> Any:
        """Predict the other columns from some. This is Gaussian mixture regression.

        Parameters
        ----------
        columns : list of int
            The columns that are known.
        X : array of shape (rows, len(columns))
            Their values.
        return_cov : bool, default False
            Whether to give the conditional covariances too.

        Returns
        -------
        means : array
            The mean of the other columns, for each row.
        covs : array
            Only with `return_cov`.

        Examples
        --------
        >>> from dualflat import Mixture, families
        >>> m = Mixture([1, 1], families.Gaussian("diag").at(mean=[[0, 0], [4, 8]], cov=[1, 1]))
        >>> print(m.conditional_mean([0], [[0], [2], [4]]).ravel().round(1))
        [0. 4. 8.]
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
        side: str = "auto",
        beta: float = 4.0,
        random_state: Seed = 0,
    ) -> "Mixture":
        """Approximate this mixture by one with fewer components.

        Give either `k` or `max_kl`. Under the default loss, KL(component : centre), every method
        keeps the expectation parameter, which for Gaussians is the mean and the covariance.

        Parameters
        ----------
        k : int, optional
            The most components that the result may have.
        max_kl : float, optional
            The most that KL(this mixture : result) may be.
        method : {"auto", "runnalls", "kmeans", "em"}, default "auto"
            "auto" merges components greedily, and then refines them by EM on draws. "runnalls" only
            merges. "kmeans" clusters the components, and "em" does so softly.
        divergence : {"kl", "jeffreys", "bhattacharyya", "fisher_rao"}, default "kl"
            The loss between a component and its centre. Any but the default implies "kmeans".
        side : {"auto", "right", "left", "symmetric"}, default "auto"
            The argument of the divergence that the centre takes. "auto" is "right", and the other
            two imply "kmeans".
        beta : float, default 4
            For "em": the greater it is, the harder the clusters are.
        random_state : int or Generator, default 0

        Returns
        -------
        Mixture

        Examples
        --------
        >>> from dualflat import Mixture, families
        >>> m = Mixture([1, 1, 2], families.Normal().at(mean=[0, 1, 9], sd=1))
        >>> print(sorted(m.simplify(2, method="runnalls").components.mean().round(3).tolist()))
        [0.5, 9.0]
        """
        from dualflat.simplification.simplify import simplify

        with parallel():
            return simplify(self, k, max_kl, method, divergence, side, beta, random_state)

    def hierarchy(
        self, linkage: str = "merge_cost", divergence: str = "kl", side: str = "auto"
    ) -> "Hierarchy":
        """Merge the two closest groups of components again and again, and keep the whole tree.

        Parameters
        ----------
        linkage : {"merge_cost", "minimum", "maximum", "mean"}, default "merge_cost"
            How close two groups are. "merge_cost" is Runnalls' cost. The others are of
            w·w′·divergence, over the pairs of components with one in each group.
        divergence : {"kl", "jeffreys", "bhattacharyya", "fisher_rao"}, default "kl"
            That divergence. A node of the tree is the centroid of its leaves under it.
        side : {"auto", "right", "left", "symmetric"}, default "auto"
            The argument of the divergence that the centroid takes. "auto" is "right".

        Returns
        -------
        Hierarchy

        Examples
        --------
        >>> from dualflat import Mixture, families
        >>> m = Mixture([1, 1, 2], families.Normal().at(mean=[0, 1, 9], sd=1))
        >>> print(m.hierarchy().labels(2))
        [0 0 1]
        """
        from dualflat.simplification.simplify import hierarchy

        return hierarchy(self, linkage, divergence, side)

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
