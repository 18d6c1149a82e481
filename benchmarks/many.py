"""Many centres, wide rows and many small fits, on patches of photographs and sentence vectors."""

import time

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import data
from benchmarks.audit import from_start
from benchmarks.harness import best_time, duration, header, isolated, ratio, row
from benchmarks.vector_peers import Faiss, Super, mean_loss

K = 1024
VECTORS = {"patches": lambda: data.patches(100_000, 16), "blends": lambda: data.blends(100_000)}


def timed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def k_means(name, who, is_default):
    """Seconds to the centres, seconds to the labels as well, and the loss."""
    from sklearn.cluster import KMeans

    from dualflat import BregmanKMeans

    X = VECTORS[name]()
    start = X[np.random.default_rng(0).choice(len(X), K, replace=False)]
    ten = {} if is_default else {"init": start, "max_iter": 10, "tol": 0}
    every_row = {} if is_default else {"sampling_fraction": 1.0, "early_termination": False}
    model = {
        "dualflat": BregmanKMeans(K, random_state=0, **ten),
        "SuperKMeans": Super(K, **every_row),
        "faiss": Faiss(K),
        "scikit-learn": KMeans(K, random_state=0, **ten),
    }[who]
    is_quick = who in ("dualflat", "SuperKMeans")
    seconds = best_time(lambda: model.fit(X), 0, 3 if is_quick else 1)
    more, labels = (
        (0, model.labels_) if hasattr(model, "labels_") else timed(lambda: model.predict(X))
    )
    return seconds, seconds + more, mean_loss(X, model.cluster_centers_, labels)


def mixture_class(who):
    import importlib

    kind = importlib.import_module("dualflat" if who == "dualflat" else "sklearn.mixture")
    return kind.GaussianMixture


def steps(form, who):
    if form == "full":
        X, k = data.patches(60_000, 4, dtype=float), 128
    else:
        X, k = data.grey_patches(200_000), 512
    if who == "every component":
        from dualflat.engine import sweep

        sweep.shortlist, who = lambda *_: None, "dualflat"
    from_start(kind := mixture_class(who), X, k, form, 2).fit(X[:6000])  # loads the code
    model = from_start(kind, X, k, form, 30).set_params(reg_covar=1e-6)
    return timed(lambda: model.fit(X))[0]


def sentences(who):
    X = np.random.default_rng(0).permutation(data.sentences()).astype(float)
    models = [mixture_class(who)(100, covariance_type="diag", random_state=s) for s in range(4)]
    seconds = [timed(lambda m=m: m.fit(X[:3300]))[0] for m in models]
    return np.mean(seconds[1:]), np.mean([model.score(X[3300:]) for model in models])


def small_fits(name, who):
    rng, groups = np.random.default_rng(0), np.arange(1000).repeat(200)
    if name == "pixels":  # the red of 200 pixels of one photograph
        x = data.patches(200_000, 1, dtype=float)[:, 0].reshape(-1, 5).T.ravel()
        x = x + rng.random(200_000) / 255
    else:
        x = rng.normal(size=200_000) + (4 if name == "two groups" else 0) * (
            rng.random(200_000) < 0.4
        )
    model = mixture_class(who)(2, random_state=0)
    if who == "dualflat":
        from dualflat import fit_by

        return best_time(lambda: fit_by(model, x[:, None], groups), 0)
    with threadpool_limits(1):  # on so few rows its threads only get in each other's way
        return best_time(lambda: [model.fit(own) for own in x.reshape(1000, 200, 1)], 0)


def with_gaps(share):
    from dualflat import MixtureModel

    X = data.clusters(2000, 70, 3)
    X[np.random.default_rng(1).random(X.shape) < share] = np.nan
    return best_time(lambda: MixtureModel("auto", "auto", random_state=0).fit(X), 0)


def main() -> None:
    header("k-means, k = 1,024", "job", "contestant", "centres", "with labels", "loss")
    jobs = ("patches", True), ("blends", True), ("patches", False)
    for name, is_default in jobs if data.FOLDER.exists() else jobs[::2]:
        for who in ("dualflat", "SuperKMeans", "faiss", "scikit-learn")[: 4 if is_default else 2]:
            found = isolated(k_means, name, who, is_default, limit=600)
            cells = (
                [found]
                if isinstance(found, str)
                else [*map(duration, found[:2]), f"{found[2]:.4g}"]
            )
            row(f"{name}, {'default' if is_default else '10 steps'}", who, *cells)

    header("Mixtures", "job", "dualflat", "against", "ratio")
    for job, form, peer in (
        ("30 steps, 60,000 × 48, k = 128, full", "full", "scikit-learn"),
        ("30 steps, 200,000 × 63, k = 512, diagonal", "diag", "every component"),
    ):
        ours, theirs = (isolated(steps, form, who, limit=600) for who in ("dualflat", peer))
        row(job, duration(ours), f"{peer}, {duration(theirs)}", ratio(theirs, ours))
    if data.FOLDER.exists():
        ours, theirs = (isolated(sentences, who) for who in ("dualflat", "scikit-learn"))
        cells = (f"{duration(seconds)}, held-out {score:.1f}" for seconds, score in (ours, theirs))
        row("default diagonal, 3,300 sentence vectors, k = 100", *cells, ratio(theirs[0], ours[0]))
    for name in "two groups", "pixels", "one group":
        ours, theirs = (isolated(small_fits, name, who) for who in ("dualflat", "scikit-learn"))
        row(f"`fit_by`, {name}", duration(ours), duration(theirs), ratio(theirs, ours))
    ours, whole = (isolated(with_gaps, share) for share in (0.1, 0))
    row(
        "automatic, 2,000 × 70, a tenth missing",
        duration(ours),
        duration(whole),
        f"costs {ours / whole:.1f}×",
    )
