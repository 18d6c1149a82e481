"""Every public job that has a peer, on inputs of every size and layout.

Each cell is the peer's time over ours. The contestants share a process, and take turns.
"""

import functools
import os
import warnings

import numpy as np
from scipy import sparse, special, stats
from scipy.spatial.distance import cdist
from sklearn import cluster, discriminant_analysis, ensemble, metrics, mixture, neighbors, svm

import dualflat as df
from benchmarks.harness import best_time, header, row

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
    "pandas": lambda X: __import__("pandas").DataFrame(X).add_prefix("x"),
    "polars": lambda X: __import__("polars").DataFrame(X),
}
INPUTS = [*SIZES, *LAYOUTS, "sparse"]


@functools.cache
def table(name):
    """Positive rows in overlapping groups, with their labels and the number of groups."""
    rng = np.random.default_rng(11)
    if name == "sparse":
        labels = rng.integers(10, size=20_000)
        words = (rng.zipf(1.3, (20_000, 40)) + 97 * labels[:, None]) % 5000
        places = np.arange(20_000, dtype=np.int32).repeat(40), words.ravel().astype(np.int32)
        return sparse.csr_array((np.ones(words.size), places), (20_000, 5000)), labels, 10
    n, d, k = SIZES.get(name, SIZES["usual"])
    labels = np.arange(n) % k
    X = 30 + 3 * rng.normal(size=(k, d))[labels] + rng.normal(size=(n, d))
    return LAYOUTS.get(name, np.asarray)(X), labels, k


def first(X, n):
    return X.iloc[:n] if hasattr(X, "iloc") else X[:n]


def methods(ours, theirs, X, *names):
    return {
        name: (
            functools.partial(getattr(ours, name), X),
            functools.partial(getattr(theirs, name), X),
        )
        for name in names
    }


def gaussian_mixture(X, y, k):
    settings = {"n_init": 1, "max_iter": 10, "tol": 0, "reg_covar": 1e-6, "random_state": 0}
    ours, theirs = df.GaussianMixture(k, **settings), mixture.GaussianMixture(k, **settings)
    yield "fit", (lambda: ours.fit(X), lambda: theirs.fit(X))
    yield from methods(ours, theirs, X, "predict", "predict_proba", "score_samples", "bic").items()
    yield "sample", (lambda: ours.sample(len(y)), lambda: theirs.sample(len(y)))


def k_means(X, y, k):
    ours, theirs = df.BregmanKMeans(k, random_state=0), cluster.KMeans(k, random_state=0)
    yield "fit", (lambda: ours.fit(X), lambda: theirs.fit(X))
    yield from methods(ours, theirs, X, "predict", "transform", "score").items()


def nearest_neighbours(X, y, k):
    ours = df.BregmanNeighbors(10, divergence="squared_euclidean")
    theirs, Q = neighbors.NearestNeighbors(n_neighbors=10, n_jobs=-1), first(X, 1000)
    yield "fit and search", (lambda: ours.fit(X).kneighbors(Q), lambda: theirs.fit(X).kneighbors(Q))
    yield from methods(ours, theirs, Q, "kneighbors", "kneighbors_graph").items()
    radius = float(np.median(theirs.kneighbors(Q)[0][:, -1]))
    yield (
        "radius_neighbors",
        (
            lambda: ours.radius_neighbors(Q, radius**2),
            lambda: theirs.radius_neighbors(Q, radius),
        ),
    )


def divergences(X, y, k):
    P, Q = first(X, max(60, len(y) // 10)), first(X, 300)
    for ours, theirs in (
        ("squared_euclidean", "euclidean"),
        ("cosine",) * 2,
        ("total_variation", "l1"),
    ):
        options = (
            {"squared": True} * 1 if False else {"squared": True} if theirs == "euclidean" else {}
        )
        yield (
            f"pairwise {ours}",
            (
                functools.partial(df.pairwise, P, Q, ours),
                functools.partial(metrics.pairwise_distances, P, Q, theirs, **options),
            ),
        )
    yield (
        "centroid",
        (
            lambda: df.centroid(X, "kl"),
            lambda: np.mean(X, axis=0) if not hasattr(X, "schema") else X.mean(),
        ),
    )
    if not sparse.issparse(X):
        yield (
            "pairwise jensen_shannon",
            (
                lambda: df.pairwise(P, Q, "jensen_shannon"),
                lambda: cdist(P, Q, "jensenshannon"),
            ),
        )
        other = np.asarray(X)[::-1].copy()
        yield (
            "divergence kl",
            (
                lambda: df.divergence(X, other, "kl"),
                lambda: special.kl_div(np.asarray(X), other).sum(axis=1),
            ),
        )


def classifiers(X, y, k):
    def both(ours, theirs, n, queries):
        A, Q = first(X, n), first(X, queries)
        return tuple(lambda m=m: m.fit(A, y[:n]).predict_proba(Q) for m in (ours, theirs))

    qda, n = discriminant_analysis.QuadraticDiscriminantAnalysis(reg_param=1e-3), len(y)
    yield "BayesianQDA, fixed prior", both(df.BayesianQDA("diagonal"), qda, n, n)
    yield "RDA, fixed", both(df.RDA(pooling=0.1, shrinkage=0.1), qda, n, n)
    knn = neighbors.KNeighborsClassifier(10, n_jobs=-1)
    yield "MinimumRiskKNN, fixed", both(df.MinimumRiskKNN(10, weights="uniform"), knn, n, 1000)
    yield (
        "LocalBDA",
        both(df.LocalBDA(), svm.SVC(probability=True), n // 10 if n > 2000 else n, 1000),
    )


def densities(X, y, k):
    ours, theirs = df.MixtureOutlierDetector(n_components=k), ensemble.IsolationForest(n_jobs=-1)
    yield "outlier detector", (lambda: ours.fit(X).predict(X), lambda: theirs.fit(X).predict(X))
    A, Q = np.asarray(first(X, max(1000, len(y) // 10))), np.asarray(first(X, 500))
    yield (
        "kernel estimate",
        (
            lambda: df.Mixture.from_kde(A).logpdf(Q),
            lambda: stats.gaussian_kde(A.T).logpdf(Q.T),
        ),
    )
    yield (
        "Gaussian fit and logpdf",
        (
            lambda: df.families.Gaussian().fit(X).logpdf(X),
            lambda: stats.multivariate_normal(*stats.multivariate_normal.fit(X)).logpdf(X),
        ),
    )


DENSE = gaussian_mixture, classifiers, densities
JOBS = gaussian_mixture, k_means, nearest_neighbours, divergences, classifiers, densities


def main():
    warnings.simplefilter("ignore")
    only = os.environ.get("JOBS", "")
    header("The peer's time over ours", "job", *INPUTS)
    for job in JOBS:
        if only and job.__name__ not in only:
            continue
        cells = {}
        for name in INPUTS:
            if name == "sparse" and job in DENSE:
                continue
            for label, pair in job(*table(name)):
                pair[0]()
                ours, theirs = (best_time(call, 0.15, least=1) for call in pair)
                cells.setdefault(label, {})[name] = f"{theirs / ours:.1f} ({ours * 1e3:.3g})"
        for label, found in cells.items():
            row(label, *(found.get(name, "") for name in INPUTS))
