"""Every public job that has a peer, on inputs of every size and layout.

Each cell is the peer's time over ours. The contestants share a process, and take turns.
"""

import functools
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse, special, stats
from scipy.spatial.distance import cdist
from sklearn import cluster, discriminant_analysis, metrics, mixture, neighbors
from sklearn.base import clone

import dualflat as df
from benchmarks.harness import best_time, header, row
from benchmarks.uci import svm_search

SIZES = {  # rows, columns, groups
    "tiny": (60, 3, 2),
    "usual": (20_000, 8, 6),
    "ten times": (200_000, 8, 6),
    "tall": (1_000_000, 2, 3),
    "wide": (2_000, 200, 3),
    "many": (20_000, 4, 200),
}
LAYOUTS = {
    "float32": lambda X: X.astype(np.float32),
    "integer": lambda X: np.rint(100 * X).astype(np.int64),
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "polars": pl.DataFrame,
}
WIDEST = ["very wide", "sparse", "hashed"]  # too wide for a covariance
INPUTS = [*SIZES, *LAYOUTS, *WIDEST]


@functools.cache
def table(name):
    """Positive rows in overlapping groups, with their labels and the number of groups."""
    rng = np.random.default_rng(11)
    if name in ("sparse", "hashed"):
        width, step = (5000, 1) if name == "sparse" else (1 << 20, 7919)
        labels = rng.integers(10, size=20_000)
        words = (rng.zipf(1.3, (20_000, 40)) + 97 * labels[:, None]) % 5000 * step % width
        places = np.arange(20_000, dtype=np.int32).repeat(40), words.ravel().astype(np.int32)
        return sparse.csr_array((np.ones(words.size), places), (20_000, width)), labels, 10
    n, d, k = (600, 20_000, 4) if name == "very wide" else SIZES.get(name, SIZES["usual"])
    labels = np.arange(n) % k
    X = 30 + 3 * rng.normal(size=(k, d))[labels] + rng.normal(size=(n, d))
    return LAYOUTS.get(name, np.asarray)(X), labels, k


def first(X, n):
    return X.iloc[:n] if hasattr(X, "iloc") else X[:n]


def methods(ours, theirs, X, *names):
    for name in names:
        yield name, *(partial(getattr(model, name), X) for model in (ours, theirs))


def gaussian_mixture(X, y, k):
    settings = {"n_init": 1, "max_iter": 10, "tol": 0, "reg_covar": 1e-6, "random_state": 0}
    ours, theirs = df.GaussianMixture(k, **settings), mixture.GaussianMixture(k, **settings)
    yield from methods(ours, theirs, X, "fit", "predict", "predict_proba", "score_samples", "bic")
    yield from methods(ours, theirs, len(y), "sample")


def k_means(X, y, k):
    ours, theirs = df.BregmanKMeans(k, random_state=0), cluster.KMeans(k, random_state=0)
    yield from methods(ours, theirs, X, "fit", "predict", "transform", "score")
    chunk, streams = (
        first(X, 1000),
        (clone(ours), cluster.MiniBatchKMeans(k, compute_labels=False, random_state=0)),
    )
    for stream in streams * 4:  # past the first chunks, which are fitted afresh
        stream.partial_fit(chunk)
    yield from methods(*streams, chunk, "partial_fit")


def search(X, y, k):
    ours = df.BregmanNeighbors(10, divergence="squared_euclidean")
    theirs, Q = neighbors.NearestNeighbors(n_neighbors=10, n_jobs=-1), first(X, 1000)
    yield "fit and query", lambda: ours.fit(X).kneighbors(Q), lambda: theirs.fit(X).kneighbors(Q)
    yield from methods(ours, theirs, Q, "kneighbors", "kneighbors_graph")
    r = float(np.median(theirs.kneighbors(Q)[0][:, -1]))
    yield "radius", partial(ours.radius_neighbors, Q, r**2), partial(theirs.radius_neighbors, Q, r)


def pairwise(X, y, k):
    P, Q = first(X, max(60, len(y) // 10)), first(X, 300)
    peers = {
        "squared_euclidean": partial(metrics.euclidean_distances, squared=True),
        "cosine": metrics.pairwise.cosine_distances,
        "total_variation": metrics.pairwise.manhattan_distances,
    }
    if not sparse.issparse(X):
        peers["jensen_shannon"] = partial(cdist, metric="jensenshannon")
    for name, peer in peers.items():
        yield name, partial(df.pairwise, P, Q, name), partial(peer, P, Q)


def functions(X, y, k):
    other = np.asarray(X)[::-1].copy()
    yield (
        "KL of rows",
        lambda: df.divergence(X, other),
        lambda: special.kl_div(np.asarray(X), other).sum(axis=1),
    )
    yield "centroid", lambda: df.centroid(X), lambda: np.asarray(X).mean(axis=0)
    A, Q = np.asarray(first(X, max(1000, len(y) // 10))), np.asarray(first(X, 500))
    yield (
        "kernel estimate",
        lambda: df.Mixture.from_kde(A).logpdf(Q),
        lambda: stats.gaussian_kde(A.T).logpdf(Q.T),
    )
    normal = stats.multivariate_normal
    yield (
        "Gaussian fit and logpdf",
        lambda: df.families.Gaussian().fit(X).logpdf(X),
        lambda: normal(*normal.fit(X)).logpdf(X),
    )


def classify(X, y, k):
    def both(ours, theirs, n, queries):
        A, Q = first(X, n), first(X, queries)
        return [lambda m=m: m.fit(A, y[:n]).predict(Q) for m in (ours, theirs)]

    qda, n = discriminant_analysis.QuadraticDiscriminantAnalysis(reg_param=1e-3), len(y)
    yield "fixed BayesianQDA", *both(df.BayesianQDA("diagonal"), qda, n, n)
    yield "fixed RDA", *both(df.RDA(pooling=0.1, shrinkage=0.1), qda, n, n)
    knn = neighbors.KNeighborsClassifier(10, n_jobs=-1)
    yield "fixed MinimumRiskKNN", *both(df.MinimumRiskKNN(10), knn, n, 1000)
    yield (
        "LocalBDA, fixed metric",
        *both(df.LocalBDA(metric="fixed"), svm_search(X.shape[1]), max(2000, n // 10), 1000),
    )


def main():
    warnings.simplefilter("ignore")
    header("The peer's time over ours", "job", *INPUTS)
    for job in gaussian_mixture, k_means, search, pairwise, functions, classify:
        cells = {}
        for name in INPUTS if job in (k_means, search, pairwise) else INPUTS[: -len(WIDEST)]:
            for label, ours, theirs in job(*table(name)):
                time.sleep(0.05)  # the peer's threads spin for a while
                ours()  # which loads the kernels
                mine, others = best_time(ours, 0.15, least=1), best_time(theirs, 0.15)
                cells.setdefault(label, {})[name] = f"{others / mine:.{int(others < 9.95 * mine)}f}"
        for label, found in cells.items():
            row(
                f"{job.__name__.replace('_', ' ')}: {label}",
                *(found.get(name, "") for name in INPUTS),
            )
