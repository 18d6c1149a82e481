"""k-means under any divergence."""

import operator
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from dualflat.catalogue.lookup import as_loss, loss_for, with_centroid
from dualflat.cluster import kmeans, soft
from dualflat.cluster.labels import nearest
from dualflat.cluster.lloyd import Clustering
from dualflat.cluster.points import Points
from dualflat.cluster.smoothing import Smoothing
from dualflat.cluster.stream import KMeansStream
from dualflat.comparison.member_rows import as_batch
from dualflat.data.schema import Values
from dualflat.data.tables import unwrapped
from dualflat.engine import sweep
from dualflat.engine.checkpoint import journalled
from dualflat.engine.rows import Rows
from dualflat.engine.sources import reading
from dualflat.engine.sources.full_data import surveyed, weights_of
from dualflat.engine.sources.source import Chunk, Shape, Source
from dualflat.engine.threads import parallel
from dualflat.estimators import shell
from dualflat.estimators.centres import AssignableCentres
from dualflat.estimators.devices import answers, is_dense_tensor, like_tensor
from dualflat.estimators.exporting import exported_kmeans
from dualflat.estimators.sources import (
    by_chunk,
    check_same_size,
    counts_as_chunk,
    portable,
    source_of,
    to_fit,
)
from dualflat.geometry.evaluate import are_distributions
from dualflat.geometry.generator import Generator
from dualflat.geometry.loss_rows import as_rows, check_off_edge
from dualflat.geometry.losses import Cosine, Divergence
from dualflat.io.journal import reserved
from dualflat.numeric import checks, interpreted
from dualflat.numeric.arrays import Array, Seed, as_rng, dense
from dualflat.numeric.domains import REAL, SIMPLEX
from dualflat.numeric.messages import DataWarning, InputError, InPython, Place, Setting
from dualflat.numeric.warnings import HostWarning, muted, warn

_MAX_ITER = 300  # scikit-learn's default
# The private methods by which subclasses of scikit-learn's KMeans change its fit.
_HOOKS = ("_init_centroids", "_transform")


class BregmanKMeans(
    AssignableCentres,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    ClusterMixin,
    BaseEstimator,
):
    """k-means clustering under any Bregman divergence.

    It minimises the sum of each row's divergence from its centre, Σ D(row : centre). By default
    it is ordinary k-means, and can replace scikit-learn's `KMeans`. X may also be a batch or a
    list of Distributions of one exponential family, whose centres are Distributions too.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    divergence : str or Generator, default="auto"
        "auto" is "squared_euclidean" for arrays, and "kl" for Distributions. Arrays take a
        generator or its name, such as "kl", "itakura_saito" or "logdet" (X is then a stack of
        matrices); or "jeffreys", "jensen_shannon", "jensen", "squared_hellinger", "alpha",
        "cosine", "total_bregman" or "total_kl". Distributions take "kl", "reverse_kl",
        "jeffreys", "bhattacharyya", "jensen", "squared_hellinger", "alpha" or "total_kl".
    side : {"auto", "right", "left", "symmetric"}, default="auto"
        Which argument of the divergence is the centre: "right" is D(row : centre), "left" is
        D(centre : row), and "symmetric" uses both. "auto" is "right", except for the total
        divergences, where it is "left".
    divergence_params : dict, optional
        The divergence's own settings, such as ``{"beta": 1.5}`` or ``{"generator": "logdet"}``.
        ``{"simplex": True}`` keeps the centres of probability vectors summing to 1.
    smoothing : float or "auto", default="auto"
        The fraction of the overall mean that is mixed into each centre. "auto" is 0, unless the
        rows have zeros that could make a divergence infinite.
    temperature : float or "auto", default=0
        Above 0 the clusters are soft: a row's probability for a cluster is proportional to the
        cluster's weight times exp(−divergence / temperature). "auto" is a tenth of the median
        amount by which other centres suit a row worse than its own.
    init : {"k-means++", "random"}, array or callable, default="k-means++"
        How to choose the first centres, or those centres themselves. A callable is given
        ``(X, n_clusters, random_state)``, and returns them.
    n_init : int or "auto", default="auto"
        The number of starts, of which the best is kept. "auto" is 10 for "random" or a callable,
        3 for smoothed rows that are mostly zeros, and otherwise 1.
    max_iter : int or "auto", default=300
        The most iterations in one start. "auto", which every estimator takes, is 300 here.
    tol : float or "auto", default="auto"
        A run stops when its centres move by less than this, relative to the variance of the
        rows, as in scikit-learn. "auto" is 1e-4, and a very large job also stops once a step
        gains too little to be worth its cost.
    verbose : int, default=0
        Above 0, each run prints its progress.
    random_state : int, Generator or RandomState, optional
        Give a number for the same result every time.
    copy_x, algorithm
        Accepted for the sake of programs written for scikit-learn. They change nothing: X is
        never modified, and bounds always spare the rows that cannot change cluster.
    n_jobs : int, optional
        The number of threads; by default as many as BLAS may use. It never changes a result.
    half_life : float, optional
        In `partial_fit`, the number of later rows after which a row counts half as much.
    checkpoint : path, optional
        A folder in which a long fit records its progress, and from which it resumes.
    device : str, optional
        A PyTorch device, such as "cuda", on which to work.

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, n_features), or Distribution
        The centres. They can be edited, sorted or pruned, and assigning them to an unfitted
        estimator makes it ready to `predict`.
    labels_ : array of shape (n_samples,)
        Each row's cluster. It is absent after `partial_fit`, and after a fit to files or chunks.
    inertia_ : float
        The weighted sum of the rows' divergences from their centres. It is absent after
        `partial_fit`.
    weights_ : array of shape (n_clusters,)
        The fraction of the rows in each cluster.
    n_iter_ : int
        The number of iterations in the best start.
    converged_ : bool
        Whether that start stopped before `max_iter` ran out.
    n_samples_seen_ : float
        The total weight of the rows.
    smoothing_, temperature_ : float
        The values that were used.

    Examples
    --------
    Under the Itakura-Saito divergence, only the ratio of two values matters.

    >>> from dualflat import BregmanKMeans
    >>> X = [[0.010], [0.012], [1.0], [1.3], [100.0], [140.0]]
    >>> model = BregmanKMeans(3, "itakura_saito", random_state=0).fit(X)
    >>> sorted(model.cluster_centers_.ravel().round(3).tolist())
    [0.011, 1.15, 120.0]
    """

    device: Any = None
    _stream: KMeansStream | None = None

    def __init__(
        self,
        n_clusters: int = 8,
        divergence: Generator | str = "auto",
        *,
        side: str = "auto",
        divergence_params: dict[str, Any] | None = None,
        smoothing: float | str = "auto",
        temperature: float | str = 0.0,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int | str = _MAX_ITER,
        tol: float | str = "auto",
        verbose: int = 0,
        random_state: Seed = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        n_jobs: int | None = None,
        half_life: float | None = None,
        checkpoint: Any = None,
        device: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.divergence = divergence
        self.side = side
        self.divergence_params = divergence_params
        self.smoothing = smoothing
        self.temperature = temperature
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.n_jobs = n_jobs
        self.half_life = half_life
        self.checkpoint = checkpoint
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X, each counted `sample_weight` times. `y` is ignored."""
        self._check_settings()
        if are_distributions(X):
            X = as_batch(X, "X")
            self._check_settings_for_distributions()
        needs_all = is_dense_tensor(X) and not self._loss_for_chunks().averages
        given, weights, device = to_fit(self, X, sample_weight, needs_all=needs_all)
        source = given if isinstance(given, Source) else None
        with reserved(self.checkpoint), parallel(self.n_jobs):
            X = given if source is None and not is_dense_tensor(X) else X
            schema, table, weights, _ = reading.read_observations(given, weights)
            loss, rows = self._rows_to_fit(table, weights)
            rows, rng = journalled(rows.on(device), self.checkpoint, self.random_state)
            points, smooth = Points(loss, rows), Smoothing.of(loss, rows, self.smoothing)
            plan = self._plan(table if source is None else rows.table, loss, rows, smooth)
            (inertia, totals), found = kmeans.best_run(
                points, plan, smooth, rng, bool(self.verbose)
            )
            self._warn(found, shares := totals / rows.full_weight)
            temperature = soft.temperature(points, found, self.temperature)
            if temperature:
                inertia, found, shares = kmeans.softened(
                    points, found, shares, temperature, plan, smooth
                )
        if not found.converged:
            warn(f"k-means did not converge in max_iter={plan.max_iter} steps", ConvergenceWarning)
        # A source's sample has its extremes, unless its rows were scaled to length 1.
        seen = table if source is None else None if isinstance(loss, Cosine) else rows.table
        shell.record_columns(self, schema, rows.columns, seen)
        self._hold(loss, found.centres, shares, rows.full_weight, smooth, None)
        self.inertia_, self.temperature_ = inertia, temperature
        self.n_iter_, self.converged_ = found.n_iter, found.converged
        if source is None and not (isinstance(table, Values) and len(table) < len(X)):
            self.labels_ = like_tensor(X, found.labels) if is_dense_tensor(X) else found.labels
        elif hasattr(X, "shape") and not hasattr(X, "__dask_graph__"):
            with muted(DataWarning, HostWarning):  # the fit has warned of these rows
                self.labels_ = self.predict(X)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more chunk of rows, which need never be given again."""
        stream, is_fitted = self._stream, hasattr(self, "cluster_centers_")
        if are_distributions(X) or (is_fitted and self._loss.members):
            raise ValueError("partial_fit takes no Distributions; pass them all to fit")
        if not counts_as_chunk(self, X := unwrapped(X), sample_weight):
            return self
        with nullcontext() if self.n_jobs is None else parallel(self.n_jobs):
            schema, X = shell.chunk_to_learn(self, X, is_fitted)
            if is_fitted:
                check_same_size("n_clusters", self.n_clusters, len(self.cluster_centers_))
                loss, rows = self._loss, self._checked(X, sample_weight)
            if stream is None or not np.array_equal(stream.model, self._centres):
                self._check_settings()
                if not is_fitted:
                    loss, rows = self._rows_to_fit(X, sample_weight)
                if self.temperature or not loss.averages:
                    raise ValueError(
                        "partial_fit needs temperature=0, and centroids that are means"
                    )
                plan = self._plan(X, loss, rows, Smoothing.of(loss, rows, self.smoothing))
                stream = KMeansStream(loss, rows, plan, self.smoothing, as_rng(self.random_state))
                if is_fitted:
                    seen = getattr(self, "n_samples_seen_", rows.total_weight)
                    stream.go_on_from(self._centres, self._shares * seen, rows)
            shell.check_half_life(self.half_life)
            stream.add(rows, self.half_life)
        shell.record_columns(self, schema, rows.columns, X)
        # A copy, so that the next call can tell whether the user has edited the centres.
        self._hold(loss, stream.model.copy(), stream.shares, stream.weight, stream.smooth, stream)
        self.n_iter_, self.converged_, self.temperature_ = (
            getattr(self, "n_iter_", 0) + 1,
            False,
            0.0,
        )
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        self.fit(X, y, sample_weight)
        return self.labels_ if hasattr(self, "labels_") else self.predict(X)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        return self.fit(X, y, sample_weight).transform(X)

    @by_chunk(lambda _: Shape((), np.int32))
    def predict(self, X: Any) -> Array:
        """Each row's nearest centre, the first of equals; with soft clusters, its likeliest."""
        with parallel(self.n_jobs):
            return self._labels(self._asked(X))

    @available_if(lambda self: self.temperature != 0)
    @by_chunk(lambda self: Shape((self._n_features_out,)))
    def predict_proba(self, X: Any) -> Array:
        """Each row's shares in the soft clusters."""
        with parallel(self.n_jobs):
            return sweep.posteriors(self._asked(X), self._form())[0]

    @by_chunk(lambda self: Shape((self._n_features_out,)))
    def transform(self, X: Any) -> Array:
        """The divergence of each row from each centre. Unlike scikit-learn's, it takes no root."""
        with parallel(self.n_jobs):
            table = self._asked(X).table
            return self._loss.table(table, self._centres)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the weighted sum of the rows' divergences from their centres."""
        if (source := source_of(self, X, sample_weight)) is not None:
            return source.fold(partial(_scored, portable(self)), operator.add)
        with parallel(self.n_jobs), interpreted.allowed_for(X):
            rows = self._asked(X, sample_weight)
            if not self.temperature_:
                return -kmeans.outcome_of(self._loss, self._centres, rows).loss
            return -kmeans.total_loss(Points(self._loss, rows), self._centres, self._labels(rows))

    def to_sklearn(self) -> KMeans:
        """Copy the fitted model into scikit-learn's own class, as export to ONNX needs.

        Returns
        -------
        sklearn.cluster.KMeans
            It has the same centres, and predicts the same labels. Only hard clusters under
            "squared_euclidean" can be copied.
        """
        check_is_fitted(self)
        if self._loss.name != "squared_euclidean" or self.temperature_:
            what = "soft clusters" if self.temperature_ else f"the divergence {self._loss.name}"
            raise ValueError(f"scikit-learn's KMeans cannot represent {what}")
        return exported_kmeans(self)

    def __getstate__(self) -> dict[str, Any]:
        return shell.without_rows(super().__getstate__())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _takes_matrices(self) -> bool:
        if self.divergence == "total_kl" and hasattr(self, "_loss"):  # it goes by the shape of X
            return self._loss.ndim == 2
        return as_loss(self.divergence, self.side, self.divergence_params, 1).ndim == 2

    def _form(self) -> soft.Tempered:
        return soft.Tempered(self._loss, self._centres, self._shares, self.temperature_)

    def _labels(self, rows: Rows) -> Array:
        if self.temperature_:
            return sweep.assign(rows, self._form()).astype(np.int32)
        return answers(self.device, partial(nearest, self._loss, centres=self._centres), rows)

    def _asked(self, X: Any, sample_weight: Any = None) -> Rows:
        if are_distributions(X):
            check_is_fitted(self)
            return self._checked(X, sample_weight)
        return self._checked(shell.asked(self, X), sample_weight)

    def _checked(self, X: Any, sample_weight: Any) -> Rows:
        rows = _rows(self._loss, X, sample_weight)
        shell.check_columns(self, rows.table, self.n_features_in_)
        return rows

    def _check_settings(self) -> None:
        shell.refuse_overrides(self, _HOOKS)
        checks.check_number(self.n_clusters, "n_clusters", 1, whole=True)
        checks.check_number(self.smoothing, "smoothing", 0, auto=True, below=1)
        checks.check_number(self.temperature, "temperature", 0, auto=True)
        checks.check_number(self.n_init, "n_init", 1, whole=True, auto=True)
        checks.check_number(self.max_iter, "max_iter", 1, whole=True, auto=True)
        checks.check_number(self.tol, "tol", 0, auto=True)
        checks.check_choice(self.algorithm, "algorithm", ("lloyd", "elkan"))
        shell.check_n_jobs(self.n_jobs)
        shell.check_half_life(self.half_life)

    def _check_settings_for_distributions(self) -> None:
        if self.temperature:
            raise ValueError(
                "Distributions need temperature=0; Mixture.simplify has soft clusters of them"
            )
        if self.device is not None:
            raise ValueError(
                f"Distributions are clustered on the host, not on device={self.device!r}"
            )

    def _loss_for(self, points: Any) -> Divergence:
        loss = loss_for(points, self.divergence, self.side, self.divergence_params)
        if loss.members and not loss.centre_edges and self.smoothing not in ("auto", 0):
            raise ValueError(
                f"smoothing is for rates and probabilities, not {loss.members.family!r}"
            )
        return with_centroid(loss, self.side)

    def _loss_for_chunks(self) -> Divergence:
        """Their shape is not known yet."""
        ndim = 1 + self._takes_matrices()
        loss = as_loss(self.divergence, self.side, self.divergence_params, ndim)
        return with_centroid(loss, self.side)

    def _rows_to_fit(self, X: Any, sample_weight: Any) -> tuple[Divergence, Rows]:
        is_source = isinstance(X, Source)
        loss = self._loss_for_chunks() if is_source else self._loss_for(X)
        if not loss.averages and (self.temperature or is_source):
            lacking = (
                "fit to chunks; pass an array"
                if is_source
                else "soft clustering here; use temperature=0"
            )
            raise ValueError(f"{loss.name} has no {lacking}")
        if is_source:
            # Seeds need many rows for each cluster. Given centres need only enough to restart one.
            least = self.n_clusters * (
                100 if isinstance(self.init, str) or callable(self.init) else 2
            )
            full, rows = surveyed(X, partial(_rows, loss), least)
            rows = replace(rows, full=full)
        else:
            rows = _rows(loss, X, sample_weight)
        if len(rows) < self.n_clusters:
            raise InputError(
                f"{len(rows)} row(s) are too few for ",
                Setting("n_clusters", self.n_clusters),
                InPython(f": n_samples={len(rows)} should be >= n_clusters={self.n_clusters}."),
            )
        if (
            loss.domain is REAL
            and float(abs(rows.table[:10]).max()) < 1e-100
            and 0 < float(abs(rows.table).max()) < 1e-100
        ):
            raise InputError(
                "the values of ", Place(), " are all below 1e-100 in size; rescale them"
            )
        checks.check_memory(8 * self.n_clusters * rows.columns, "these centres", "use fewer")
        return self._for_histograms(loss, rows), rows

    def _hold(
        self,
        loss: Divergence,
        centres: Array,
        shares: Array,
        seen: float,
        smooth: Smoothing,
        stream: KMeansStream | None,
    ) -> None:
        self._hold_centres(loss, centres, shares)
        self.n_samples_seen_, self.smoothing_, self._stream = seen, smooth.last, stream
        for name in "labels_", "inertia_":
            self.__dict__.pop(name, None)

    def _for_histograms(self, loss: Divergence, rows: Rows) -> Divergence:
        """A free Jensen-Shannon centre of sparse histograms has next to no mass, and suits none."""
        if self.divergence != "jensen_shannon" or self.divergence_params:
            return loss
        if not checks.all_inside(rows.table, SIMPLEX):
            return loss
        return as_loss("jensen_shannon", self.side, {"simplex": True}, 1)

    def _plan(self, X: Any, loss: Divergence, rows: Rows, smooth: Smoothing) -> kmeans.Plan:
        k, init = int(self.n_clusters), self.init
        tol = None if isinstance(self.tol, str) else self.tol
        steps = _MAX_ITER if isinstance(self.max_iter, str) else self.max_iter

        checked = partial(_checked_start, loss, (k, rows.columns))
        source: str | Callable[[], Array] = init
        if isinstance(init, str):
            checks.check_choice(init, "init", ("k-means++", "random"))
            usual = 10 if init == "random" else 3 if smooth.is_heavy else 1
        elif callable(init):
            seed = self.random_state
            state = seed if isinstance(seed, np.random.Generator) else check_random_state(seed)
            table = np.asarray(X) if isinstance(X, Values) else X
            source, usual = partial(_called, checked, init, table, k, state), 10
        else:
            if self.n_init not in ("auto", 1):
                warn(
                    f"Explicit initial center position passed: performing only one init in "
                    f"{type(self).__name__} instead of n_init={self.n_init}.",
                    RuntimeWarning,
                )
            return kmeans.Plan(k, partial(checked, init), 1, steps, tol)
        n_init = usual if isinstance(self.n_init, str) else self.n_init
        return kmeans.Plan(k, source, n_init, steps, tol)

    def _warn(self, found: Clustering, shares: Array) -> None:
        if found.converged and not shares.all():
            warn(
                f"Number of distinct clusters ({np.count_nonzero(shares)}) found smaller than "
                f"n_clusters ({self.n_clusters}). Possibly due to duplicate points in X.",
                ConvergenceWarning,
            )


# Code that checks `isinstance` accepts it, and it inherits nothing.
KMeans.register(BregmanKMeans)


def _checked_start(loss: Divergence, shape: tuple[int, int], given: Any) -> Array:
    centres = dense(as_rows(given, loss, "init")).astype(float)
    for axis, what in enumerate(("clusters", "features of the data")):
        if centres.shape[axis] != shape[axis]:
            raise ValueError(
                f"The shape of the initial centers {np.shape(given)} does not match the number "
                f"of {what} {shape[axis]}: init needs {shape[0]} centres like the rows of X"
            )
    return centres


def _called(checked: Callable[[Any], Array], init: Any, X: Any, k: int, state: Any) -> Array:
    return checked(init(X, k, random_state=state))


def _rows(loss: Divergence, X: Any, sample_weight: Any) -> Rows:
    table = as_rows(X, loss)
    check_off_edge(table, loss)
    return Rows(table, checks.as_weights(sample_weight, table.shape[0]))


def _scored(estimator: BregmanKMeans, chunk: Chunk) -> float:
    weights, counts = weights_of(chunk.data, chunk.weights)
    return estimator.score(chunk.data, None, weights) if counts else 0.0
