"""Each estimator against its fastest peer, from few centres to many and from narrow rows to wide.

The rows are patches of photographs that no other benchmark uses. A peer gets a minute and 4 GB.
"""

import functools
import sys
import time

import numpy as np
from sklearn import cluster, discriminant_analysis, mixture, neighbors
from sklearn.base import clone

import dualflat
from benchmarks import data
from benchmarks.harness import best_time, header, isolated, row
from benchmarks.vector_peers import Faiss, Super, mean_loss

SIZES = 8, 256, 4096
SHAPES = {8: (100_000, 2), 384: (20_000, 12), 3072: (16_000, 32)}  # rows, and a patch's side
STEPS, QUERIES, CHUNK = 5, 1000, 4096


@functools.cache
def table(d):
    n, side = SHAPES[d]
    X = data.patches(n, side, data.OTHER_PHOTOGRAPHS)[:, :d]
    # Within a grey level, so that no two rows are the same.
    return X + np.random.default_rng(0).random(X.shape, np.float32) / 255


def default_fit(make):
    def prepare(X, k):
        def fit():
            model = make(k).fit(X)
            labels = model.labels_ if hasattr(model, "labels_") else model.predict(X)
            return lambda: mean_loss(X, model.cluster_centers_, labels)

        return fit

    return prepare


def labelling(make):
    def prepare(X, k):
        model = make(k)
        if hasattr(model, "get_params"):
            model.set_params(init=X[:k], max_iter=1).fit(X[:k])
        model.cluster_centers_ = (X[:k] * 0.8 + 0.2 * X[:k].mean(axis=1, keepdims=True)).copy()
        return lambda: model.predict(X)

    return prepare


def streaming(make):
    def prepare(X, k):
        def learn():
            model = make(k)
            for chunk in np.array_split(X, len(X) // CHUNK):
                model.partial_fit(chunk)

        return learn

    return prepare


def from_start(kind, X, k, form, steps):
    weights, means, spreads = data.start(X, k, form)
    precisions = 1 / spreads if form == "diag" else np.stack([np.linalg.inv(spreads[0])] * k)
    start = {"weights_init": weights, "means_init": means, "precisions_init": precisions}
    # scikit-learn runs `init_params` even with a whole start, and this is its cheapest.
    settings = {"reg_covar": 1e-4, "tol": 0, "max_iter": steps, "init_params": "random_from_data"}
    return kind(k, covariance_type=form, **start, **settings)


def steps(form):
    def of(kind):
        def prepare(X, k):
            model = from_start(kind, X := X.astype(float), k, form, STEPS)
            return lambda: model.fit(X)

        return prepare

    return {"dualflat": of(dualflat.GaussianMixture), "scikit-learn": of(mixture.GaussianMixture)}


def scoring(kind):
    def prepare(X, k):
        X = X.astype(float)
        model = from_start(dualflat.GaussianMixture, X, k, "diag", 2).fit(X)
        own = kind(k, covariance_type="diag")
        for name in "weights_", "means_", "covariances_", "precisions_cholesky_":
            setattr(own, name, np.array(getattr(model, name)))
        return lambda: own.score_samples(X)

    return prepare


def fitting(kind, **settings):
    def prepare(X, k):
        X = X.astype(float)
        return lambda: kind(n_components=k, covariance_type="diag", random_state=0, **settings).fit(
            X
        )

    return prepare


def searching(kind):
    return lambda X, k: lambda: kind(n_neighbors=k).fit(X[QUERIES:]).kneighbors(X[:QUERIES])


def faiss_search(X, k):
    import faiss

    return lambda: faiss.knn(X[:QUERIES], X[QUERIES:], k)


def classifying(make):
    def prepare(X, k):
        y = X.mean(axis=1).argsort().argsort() * k // len(X)  # k levels of brightness
        return lambda: make().fit(X[QUERIES:], y[QUERIES:]).predict(X[:QUERIES])

    return prepare


def latent_classes(make):
    def prepare(X, k):
        bits = 1.0 * (np.median(X[:1000], axis=0) < X)
        return lambda: make(k, X.shape[1]).fit(bits)

    return prepare


def our_classes(k, d):
    """From a random start, as StepMix's is."""
    family = dualflat.families.Independent(dualflat.families.Bernoulli(), d)
    members = family.at(p=np.random.default_rng(0).uniform(0.25, 0.75, (k, d)))
    start = dualflat.Mixture(np.full(k, 1 / k), members)
    return dualflat.MixtureModel(init=start, max_iter=STEPS, tol=0)


def stepmix(k, d):
    from stepmix import StepMix

    settings = {"max_iter": STEPS, "abs_tol": 0, "random_state": 0, "progress_bar": 0}
    return StepMix(k, measurement="bernoulli", **settings)


def our_outliers(X, k):
    X, family = X.astype(float), dualflat.families.Gaussian("diag")
    model = dualflat.MixtureOutlierDetector(n_components=k, family=family)
    return lambda: model.fit(X[QUERIES:]).predict(X[:QUERIES])


def their_outliers(X, k):
    """The rows that are less likely than 99% of those fitted."""
    X, model = X.astype(float), mixture.GaussianMixture(k, covariance_type="diag", random_state=0)

    def flag():
        bar = np.quantile(model.fit(X[QUERIES:]).score_samples(X[QUERIES:]), 0.01)
        return model.score_samples(X[:QUERIES]) < bar

    return flag


class MixturePerClass:
    """Two of scikit-learn's diagonal Gaussians for each class, whose priors are equal here."""

    def fit(self, X, y):
        blank = mixture.GaussianMixture(2, covariance_type="diag", random_state=0)
        self.models = [clone(blank).fit(X[y == label].astype(float)) for label in np.unique(y)]
        return self

    def predict(self, X):
        X = X.astype(float)
        return np.argmax([model.score_samples(X) for model in self.models], axis=0)


def shrunk_qda():
    return discriminant_analysis.QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=0.1, tol=0)


KMEANS = {"dualflat": dualflat.BregmanKMeans, "scikit-learn": cluster.KMeans}
KMEANS |= {"faiss": Faiss, "SuperKMeans": Super}
MIXTURES = {"dualflat": dualflat, "scikit-learn": mixture}
VARIATIONAL = {"init_params": "random_from_data", "reg_covar": 1e-4, "tol": 0, "max_iter": STEPS}
JOBS = {
    "k-means: default fit": {who: default_fit(make) for who, make in KMEANS.items()},
    "k-means: predict": {who: labelling(make) for who, make in KMEANS.items()},
    "k-means: partial_fit": {
        "dualflat": streaming(dualflat.BregmanKMeans),
        "scikit-learn": streaming(functools.partial(cluster.MiniBatchKMeans, compute_labels=False)),
    },
    "diagonal mixture: default fit": {w: fitting(m.GaussianMixture) for w, m in MIXTURES.items()},
    "diagonal mixture: 5 steps": steps("diag"),
    "diagonal mixture: score_samples": {w: scoring(m.GaussianMixture) for w, m in MIXTURES.items()},
    "full mixture: 5 steps": steps("full"),
    "variational mixture: 5 steps": {
        who: fitting(module.BayesianGaussianMixture, **VARIATIONAL)
        for who, module in MIXTURES.items()
    },
    "search for k neighbours": {
        "dualflat": searching(
            functools.partial(dualflat.BregmanNeighbors, divergence="squared_euclidean")
        ),
        "scikit-learn": searching(functools.partial(neighbors.NearestNeighbors, n_jobs=-1)),
        "faiss": faiss_search,
    },
    "MinimumRiskKNN, k classes": {
        "dualflat": classifying(lambda: dualflat.MinimumRiskKNN(n_neighbors=5)),
        "scikit-learn": classifying(lambda: neighbors.KNeighborsClassifier(n_jobs=-1)),
    },
    "BayesianQDA, k classes": {
        "dualflat": classifying(lambda: dualflat.BayesianQDA("diagonal")),
        "scikit-learn": classifying(shrunk_qda),
    },
    "RDA, k classes": {
        "dualflat": classifying(lambda: dualflat.RDA(pooling=0.0, shrinkage=0.1)),
        "scikit-learn": classifying(shrunk_qda),
    },
    "MixtureClassifier, k classes": {
        "dualflat": classifying(
            lambda: dualflat.MixtureClassifier(2, dualflat.families.Gaussian("diag"))
        ),
        "scikit-learn": classifying(MixturePerClass),
    },
    "MixtureModel, Bernoulli: 5 steps": {
        "dualflat": latent_classes(our_classes),
        "StepMix": latent_classes(stepmix),
    },
    "outlier detector": {"dualflat": our_outliers, "scikit-learn": their_outliers},
}


def measure(job, who, d, k):
    """Seconds, and for k-means the loss."""
    prepare = JOBS[job][who]
    prepare(table(8)[:5000], 8)()  # loads the code
    call, start = prepare(table(d), k), time.perf_counter()
    result = call()
    if (seconds := time.perf_counter() - start) < 5:
        seconds = min(seconds, best_time(call, 0.3, 1))
    return seconds, result() if job == "k-means: default fit" else None


@functools.cache
def peer(job, who, d, k):
    """A peer that has failed on a smaller job is spared this one."""
    smaller = [(e, j) for e in SHAPES for j in SIZES if (e, j) != (d, k) and e <= d and j <= k]
    for e, j in smaller:
        known = peer(job, who, e, j)
        if isinstance(known, str) or (e == d and known[0] * (k / j) ** 0.75 > 60):
            return "none"
    return isolated(measure, job, who, d, k, limit=60, memory=4e9, start="fork")


def cell(job, d, k):
    found = {who: peer(job, who, d, k) for who in JOBS[job] if who != "dualflat"}
    if not (found := [result for result in found.values() if not isinstance(result, str)]):
        return ""
    ours, (seconds, loss) = isolated(measure, job, "dualflat", d, k, start="fork"), min(found)
    if isinstance(ours, str):
        return ours
    return f"{seconds / ours[0]:.1f}" + ("" if loss is None else f" ({ours[1] / loss - 1:+.0%})")


def main(jobs=JOBS) -> None:
    cells = [(d, k) for d in SHAPES for k in SIZES]
    for d in SHAPES:
        table(d)  # once, for every process to inherit
    header("The fastest peer's time over ours", "columns, k", *(f"{d:,}, {k:,}" for d, k in cells))
    for job in jobs:
        row(job, *(cell(job, d, k) for d, k in cells))


if __name__ == "__main__":
    main(sys.argv[1:] or JOBS)
