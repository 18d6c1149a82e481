"""The default fit against scikit-learn's best of ten starts, on real data."""

import csv
import gzip
import importlib
import time

import numpy as np

from benchmarks.data import FOLDER
from benchmarks.harness import duration, header, isolated, ratio, row

CLASSIC = {"faithful": 2, "galaxies": 3, "household": 2}  # others have a component per class
FLOOR = 1e-3  # of each column's variance


def load(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        records = list(csv.DictReader(file))
    columns = [name for name in records[0] if name not in ("label", "split", "gender")]
    X = np.array([[record[name] for name in columns] for record in records], dtype=float)
    k = CLASSIC.get(path.stem) or len({record["label"] for record in records})
    sd = X.std(axis=0)
    return np.random.default_rng(0).permutation((X - X.mean(axis=0)) / np.where(sd, sd, 1)), k


def measure(module, path):
    X, k = load(path)
    train, test = np.split(X, [len(X) * 4 // 5])
    settings = {"reg_covar": FLOOR, "random_state": 0} | (
        {} if module == "dualflat" else {"n_init": 10}
    )
    estimator = importlib.import_module(module).GaussianMixture
    estimator(2, max_iter=2, **settings).fit(train[:200])  # loads the code
    start = time.perf_counter()
    model = estimator(k, **settings).fit(train)
    seconds = time.perf_counter() - start
    flat = np.linalg.eigvalsh(model.covariances_) < FLOOR * (1 + 1e-4)
    collapsed = int((flat.sum(axis=1) > X.shape[1] - np.linalg.matrix_rank(train)).sum())
    return X.shape, k, seconds, model.score(train), model.score_samples(test), collapsed


def main() -> None:
    paths = sorted(FOLDER.glob("uci/*.csv.gz")) + [
        FOLDER / "classic" / f"{name}.csv" for name in CLASSIC
    ]
    if not FOLDER.exists():
        print("\nSkipping the real data sets: set DUALFLAT_DATA to their folder.")
        return
    header(
        "Gain in mean log-likelihood over scikit-learn with n_init=10",
        *(
            "data",
            "k",
            "training rows",
            "held-out rows",
            "collapsed: ours, theirs",
            "time",
            "ratio",
        ),
    )
    for path in paths:
        ours, theirs = (
            isolated(measure, m, path, limit=900) for m in ("dualflat", "sklearn.mixture")
        )
        (n, d), k, gain = ours[0], ours[1], ours[4] - theirs[4]
        row(
            f"{path.name.split('.')[0]}, {n:,} × {d}",
            k,
            f"{ours[3] - theirs[3]:+z.3f}",
            f"{gain.mean():+z.3f} ± {gain.std() / len(gain) ** 0.5:.3f}",
            f"{ours[5]}, {theirs[5]}",
            duration(ours[2]),
            ratio(theirs[2], ours[2]),
        )
