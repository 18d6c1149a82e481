"""`BregmanKMeans` against scikit-learn and faiss."""

import numpy as np

from benchmarks import data
from benchmarks.harness import best_time, duration, header, isolated, per_step, ratio, row

CASES = {
    "1,000,000 × 3, 16": (lambda: data.clusters(1_000_000, 3, 16), 16),
    "500,000 × 32, 64": (lambda: data.clusters(500_000, 32, 64), 64),
    "100,000 × 128, 256": (lambda: data.clusters(100_000, 128, 256), 256),
    "pixels, 273,280 × 3, 64": (lambda: data.photograph()[:, 2:].copy(), 64),
    "digits, 1,797 × 64, 10": (data.digits, 10),
    "iris, 150 × 4, 3": (data.iris, 3),
}
SEEDS = 5


def estimator(who: str):
    if who == "dualflat":
        from dualflat import BregmanKMeans

        return BregmanKMeans
    from functools import partial

    from sklearn.cluster import KMeans

    return partial(KMeans, algorithm=who)


def given(case: str):
    make, k = CASES[case]
    X = make()
    distinct = np.unique(X[:: max(1, len(X) // 5000)], axis=0)
    return X, k, np.random.default_rng(1).permutation(distinct)[:k]


def from_one_start(who, case):
    X, k, start = given(case)
    return best_time(lambda: estimator(who)(k, init=start).fit(X), least=1 + (who == "dualflat"))


def default_fits(who, case):
    (X, k, _), losses = given(case), {}
    estimator(who)(2).fit(X[:5000])

    def fit(seed):
        losses[seed] = estimator(who)(k, random_state=seed).fit(X).inertia_

    seeds = range(SEEDS if len(X) > 5000 else 100)
    seconds = [best_time(lambda s=seed: fit(s), 0, least=1) for seed in seeds]
    return np.mean(seconds), np.mean(list(losses.values()))


def our_step(case, divergence, positive):
    X, k, start = given(case)
    if positive:
        X, start = (np.exp(x / X.std() / 4) for x in (X, start))
    else:
        X = X.astype(np.float32)
    model = estimator("dualflat")(k, divergence, init=start, tol=0)
    many = min(22, model.set_params(max_iter=22).fit(X).n_iter_)
    return per_step(lambda steps: model.set_params(max_iter=steps).fit(X), 2, many)


def faiss_step(case):
    import faiss

    X, k, start = given(case)
    X, start = X.astype(np.float32), start.astype(np.float32)
    every_row = {"max_points_per_centroid": len(X), "min_points_per_centroid": 1}

    def fit(steps):
        model = faiss.Kmeans(X.shape[1], k, niter=steps, **every_row)
        model.train(X, init_centroids=start)
        return len(model.obj)

    return per_step(fit, 2, fit(22))


def main() -> None:
    header(
        "k-means", "rows × columns, k", "from one start", "ratio", "default fit", "ratio", "loss"
    )
    for case in CASES:
        ours, *theirs = (
            isolated(from_one_start, who, case) for who in ("dualflat", "lloyd", "elkan")
        )
        times = dict(zip(("lloyd", "elkan"), theirs, strict=True))
        faster = min(times, key=lambda who: np.inf if isinstance(times[who], str) else times[who])
        mine, other = (isolated(default_fits, who, case) for who in ("dualflat", faster))
        whole = duration(mine[0]), ratio(other[0], mine[0]), f"{mine[1] / other[1] - 1:+.2%}"
        row(case, duration(ours), ratio(times[faster], ours), *whole)

    header("One iteration", "rows × columns, k", "float32", "faiss", "KL", "Itakura-Saito")
    for case in list(CASES)[:-1]:
        single = isolated(our_step, case, "squared_euclidean", False)
        names = "squared_euclidean", "kl", "itakura_saito"
        plain, *others = (isolated(our_step, case, name, True) for name in names)
        costs = (f"{other / plain:.2f}" for other in others)
        row(case, duration(single), ratio(isolated(faiss_step, case), single), *costs)
