"""Exact nearest neighbours under any divergence."""

from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from dualflat.catalogue.lookup import loss_for
from dualflat.comparison.member_losses import MemberLoss
from dualflat.data.tables import unwrapped
from dualflat.engine.sources import reading
from dualflat.engine.threads import parallel
from dualflat.estimators import shell
from dualflat.estimators.devices import device_for, like_tensor
from dualflat.geometry.evaluate import are_distributions
from dualflat.geometry.generator import Generator
from dualflat.geometry.loss_rows import as_rows
from dualflat.geometry.losses import Divergence, Monotone
from dualflat.neighbors.index import Index
from dualflat.neighbors.loss import Loss
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Matrix, is_tensor, on_host

_TREES = {"auto": None, "tree": True, "brute": False}


class BregmanNeighbors(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Exact nearest neighbours under a divergence.

    It finds the stored points with the least D(query : point), and has the methods of
    scikit-learn's `NearestNeighbors`. The points may be dense or sparse rows, a stack of matrices,
    or a batch or a list of Distributions of one family. Results equal those of brute force in
    float64, and a tie goes to the lower index.

    Parameters
    ----------
    n_neighbors : int, default=5
        The default for `kneighbors`.
    divergence : str or Generator, default="auto"
        Such as "kl", "jensen_shannon", "hellinger" or "logdet". "auto" is "squared_euclidean" for
        arrays, and "kl" for Distributions.
    side : {"right", "left", "symmetric", "auto"}, default="right"
        Which argument of the divergence is the stored point: "left" is D(point : query), and
        "symmetric" uses both. "auto" is the side on which `BregmanKMeans` puts its centres. It
        differs from "right" only for the total divergences, which a search can take on either side.
    divergence_params : dict, optional
        The divergence's own settings, such as ``{"alpha": 0.3}``.
    radius : float, default=1.0
        The default for `radius_neighbors`.
    algorithm : {"auto", "tree", "brute"}, default="auto"
        A tree needs dense rows, and a divergence that is a sum over columns.
    n_jobs : int, optional
        The number of threads; by default as many as BLAS may use.
    device : str or torch.device, optional
        Where `kneighbors` scores all pairs, such as "cuda". By default it is where the queries are.

    Attributes
    ----------
    n_samples_fit_ : int
        The number of stored points.
    algorithm_ : {"tree", "brute"}
        The one that was chosen.

    Examples
    --------
    >>> from dualflat import BregmanNeighbors, families
    >>> normal = families.Normal()
    >>> search = BregmanNeighbors(2).fit(normal.at(mean=[0, 1, 2], sd=[0.1, 1, 3]))
    >>> divergences, rows = search.kneighbors(normal.at(mean=[0], sd=1))
    >>> print(rows, divergences.round(3))
    [[1 2]] [[0.5   0.876]]
    """

    device: Any = None
    _on_device: Any = None

    def __init__(
        self,
        n_neighbors: int = 5,
        divergence: Generator | str = "auto",
        *,
        side: str = "right",
        divergence_params: dict[str, Any] | None = None,
        radius: float = 1.0,
        algorithm: str = "auto",
        n_jobs: int | None = None,
        device: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.divergence = divergence
        self.side = side
        self.divergence_params = divergence_params
        self.radius = radius
        self.algorithm = algorithm
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store a copy of the points of X. `y` is ignored."""
        checks.check_number(self.n_neighbors, "n_neighbors", 1, whole=True)
        checks.check_choice(self.algorithm, "algorithm", _TREES)
        shell.check_n_jobs(self.n_jobs)
        device = device_for(self.device)
        schema, X, _ = reading.read(unwrapped(X))[:3]
        loss = loss_for(X, self.divergence, self.side, self.divergence_params)
        searched = loss.inner if isinstance(loss, Monotone) else loss
        with parallel(self.n_jobs):
            table = as_rows(X, loss)
            if self.algorithm == "tree" and (searched.chart is None or sparse.issparse(table)):
                raise ValueError(
                    "algorithm='tree' needs dense rows, and Hellinger, Jensen-Shannon, cosine or a "
                    "built-in generator that is a sum over columns"
                )
            is_brute = device is not None and self.algorithm == "auto" and _suits(searched, table)
            index = Index(searched, table.copy(), False if is_brute else _TREES[self.algorithm])
            if device is None:
                index.prepare()
        shell.record_columns(self, schema, table.shape[1], X)
        self._loss: Divergence = loss
        self.__dict__.pop("_on_device", None)
        self._index, self.n_samples_fit_ = index, table.shape[0]
        self.algorithm_ = "tree" if index.has_tree else "brute"
        return self

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The divergences and indices of each query's neighbours, nearest first.

        With no X the stored rows are the queries, and none is its own neighbour.
        """
        k, queries = self.n_neighbors if n_neighbors is None else n_neighbors, self._queries(X)
        checks.check_number(k, "n_neighbors", 1, whole=True)
        if k + (X is None) > self.n_samples_fit_:
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but n_neighbors "
                f"= {k}, n_samples_fit = {self.n_samples_fit_}, n_samples = {queries.shape[0]}"
            )
        with parallel(self.n_jobs):
            values, rows = self._nearest(queries, int(k) + (X is None), X)
        if X is None:
            others = rows != np.arange(len(rows))[:, None]
            others[others.all(axis=1), -1] = False  # earlier copies of a row can crowd it out
            values, rows = values[others].reshape(-1, k), rows[others].reshape(-1, k)
        values = self._reported(values)
        if is_tensor(X):
            values, rows = like_tensor(X, values), like_tensor(X, rows)
        return (values, rows) if return_distance else rows

    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = True,
    ) -> Any:
        """For each query, arrays of the divergences and indices of the rows at most `radius` away.

        They always come nearest first.
        """
        values, rows, starts = self._within(X, radius)
        values, rows = (_ragged(flat, starts) for flat in (values, rows))
        return (values, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Matrix:
        """A CSR matrix of queries × stored rows, with 1 for each neighbour or, if `mode` is
        "distance", its divergence. A divergence of 0 is stored too."""
        checks.check_choice(mode, "mode", ("connectivity", "distance"))
        values, rows = map(on_host, self.kneighbors(X, n_neighbors))
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        return self._graph(values.ravel(), rows.ravel(), starts, mode)

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = True,
    ) -> Matrix:
        """Like `kneighbors_graph`, for the rows at most `radius` away."""
        checks.check_choice(mode, "mode", ("connectivity", "distance"))
        return self._graph(*self._within(X, radius), mode)

    def transform(self, X: Any) -> Matrix:
        """The graph that scikit-learn's estimators take with `metric="precomputed"`.

        Like its `KNeighborsTransformer`, this has one more neighbour, as a row counts as its own.
        They refuse infinite entries, so 1e30 stands for those.
        """
        check_is_fitted(self)
        graph = self.kneighbors_graph(X, min(self.n_neighbors + 1, self.n_samples_fit_), "distance")
        graph.data = np.minimum(graph.data, 1e30)
        return graph

    def __getstate__(self) -> dict[str, Any]:
        return shell.without_rows(super().__getstate__())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def _queries(self, X: Any) -> Matrix:
        check_is_fitted(self)
        if X is None:
            return self._index.stored
        X = X if are_distributions(X) else shell.asked(self, X)
        table = as_rows(X, self._loss)
        shell.check_columns(self, table, self.n_features_in_)
        return table

    def _nearest(self, queries: Matrix, k: int, X: Any) -> tuple[Array, Array]:
        index, device = self._index, device_for(self.device, X)
        if device is None:
            return index.nearest(queries, k)
        if index.has_tree or sparse.issparse(queries) or not _suits(index.loss, index.stored):
            device.says("a search by a tree, of sparse rows or under this divergence")
            return index.nearest(queries, k)
        from dualflat.device.search import DeviceIndex

        if self._on_device is None or self._on_device.device.place != device.place:
            self._on_device = DeviceIndex(index, device)
        return self._on_device.nearest(queries, k, device)

    def _reported(self, values: Array) -> Array:
        return self._loss.function(values) if isinstance(self._loss, Monotone) else values

    def _within(self, X: Any, radius: float | None) -> tuple[Array, Array, Array]:
        radius, queries = self.radius if radius is None else radius, self._queries(X)
        if radius != np.inf:
            checks.check_number(radius, "radius", 0)
        loss = self._loss
        reach = loss.inverse(radius) * (1 + 1e-12) if isinstance(loss, Monotone) else radius
        with parallel(self.n_jobs):
            values, rows, starts = self._index.within(queries, float(reach))
        values = self._reported(values)
        kept = values <= radius
        if X is None:
            kept &= rows != np.arange(len(starts) - 1).repeat(np.diff(starts))
        return values[kept], rows[kept], np.concatenate([[0], kept.cumsum()])[starts]

    def _graph(self, values: Array, rows: Array, starts: Array, mode: str) -> Matrix:
        entries = values if mode == "distance" else np.ones(len(values))
        return sparse.csr_matrix((entries, rows, starts), (len(starts) - 1, self.n_samples_fit_))


def _suits(loss: Loss, stored: Matrix) -> bool:
    """Whether a device can search them."""
    return loss.is_affine and not (sparse.issparse(stored) or isinstance(loss, MemberLoss))


def _ragged(flat: Array, starts: Array) -> Array:
    parts = (flat[start:stop] for start, stop in pairwise(starts.tolist()))
    return np.fromiter(parts, dtype=object, count=len(starts) - 1)
