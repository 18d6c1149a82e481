"""Missing values, and the automatic search, against StepMix and scikit-learn."""

import time

import numpy as np

from benchmarks import data
from benchmarks.harness import best_time, duration, header, isolated, per_step, ratio, row

ROWS, K = 100_000, 5


def blanked(X, share=0.1):
    return np.where(np.random.default_rng(1).random(X.shape) < share, np.nan, X)


def mixed():
    """Four measurements, three yes-or-no columns, and three of four categories."""
    rng = np.random.default_rng(0)
    z = rng.integers(K, size=ROWS)
    real = rng.normal(rng.normal(0, 2, (K, 4))[z])
    return blanked(np.hstack([real, *(rng.binomial(m, rng.random((K, 3))[z]) for m in (1, 3))]))


def iteration(X, family):
    from dualflat import MixtureModel

    start = MixtureModel(K, family, n_init=1, max_iter=2, random_state=0).fit(X).mixture_
    return per_step(lambda steps: MixtureModel(init=start, max_iter=steps, tol=0).fit(X), 2, 32)


def ours_mixed():
    from dualflat.families import Product

    return iteration(mixed(), Product([("normal", 4), ("bernoulli", 3), ("categorical", 3)]))


def stepmix():
    from stepmix import StepMix

    kinds = {"gaussian_diag_nan": 4, "bernoulli_nan": 3, "multinoulli_nan": 3}
    parts = {kind: {"model": kind, "n_columns": d} for kind, d in kinds.items()}
    settings = {"measurement": parts, "abs_tol": 0, "random_state": 0, "progress_bar": 0}
    X = mixed()
    return per_step(lambda steps: StepMix(K, max_iter=steps, **settings).fit(X))


def gaussian(share):
    return iteration(blanked(data.clusters(ROWS, 8, K), share), "gaussian")


def search(n, k):
    from dualflat import MixtureModel

    X, model = data.clusters(n, 10, k), MixtureModel("auto", "auto", random_state=0)
    return best_time(lambda: model.fit(X)), model.n_components_


def loop(n, k):
    from sklearn.mixture import GaussianMixture

    X, start = data.clusters(n, 10, k), time.perf_counter()
    scores = [GaussianMixture(size, random_state=0).fit(X).bic(X) for size in range(1, 11)]
    return time.perf_counter() - start, 1 + int(np.argmin(scores))


def main() -> None:
    header("Real tables", "job", "dualflat", "peer", "ratio")
    seconds = isolated(ours_mixed)
    row(
        "an iteration, mixed columns with gaps",
        duration(seconds),
        "StepMix",
        ratio(isolated(stepmix), seconds),
    )
    seconds = isolated(gaussian, 0.1)
    cost = ratio(seconds, isolated(gaussian, 0))
    row(
        "an iteration, 8 correlated columns with gaps",
        duration(seconds),
        "ours with no gaps",
        f"costs {cost}",
    )
    for n, k in (1000, 3), (ROWS, 3), (ROWS, 5), (ROWS, 8):
        (seconds, found), (theirs, chosen) = isolated(search, n, k), isolated(loop, n, k, limit=600)
        title = f"the search, {n:,} × 10 with {k} groups"
        row(
            title,
            f"{duration(seconds)}, finds {found}",
            f"scikit-learn, finds {chosen}",
            ratio(theirs, seconds),
        )
