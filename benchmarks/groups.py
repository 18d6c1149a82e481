"""Whether the automatic fit finds real groups, and no others."""

import shutil
import subprocess
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import dualflat as df
from benchmarks import data
from benchmarks.covariances import GROUPS, MCLUST
from benchmarks.harness import duration, header, ratio, row
from tests.populations import KINDS, population

SEEDS = {300: 20, 3000: 20, 100_000: 5}


def automatic(k="auto", seed=0):
    return df.MixtureModel(k, "auto", random_state=seed)


def labelled_tables():
    columns = (
        "classes",
        "groups",
        "Rand index",
        "mclust's",
        "k given",
        "mclust's",
        "time",
        "mclust's",
    )
    header("Tables with known classes", "table", *columns)
    automatic().fit(pd.read_csv(GROUPS / "glass.csv.gz").drop(columns="label"))
    results = []
    for peer in pd.read_csv(GROUPS / "mclust.csv").itertuples():
        X = pd.read_csv(path := GROUPS / f"{peer.name}.csv.gz")
        y, start = X.pop("label"), time.perf_counter()
        model = automatic().fit(X)
        ours, theirs = time.perf_counter() - start, peer.seconds
        if shutil.which("Rscript"):
            theirs = float(
                subprocess.check_output(["Rscript", "-e", MCLUST.strip(), path]).split()[0]
            )
        chosen, given = (
            adjusted_rand_score(y, m.predict(X)) for m in (model, automatic(peer.classes).fit(X))
        )
        results.append([chosen, peer.ari, given, peer.ari_given_k, ours, theirs])
        scores = (f"{score:.2f}" for score in results[-1][:4])
        row(peer.name, peer.classes, model.n_components_, *scores, duration(ours), duration(theirs))
    *means, _, _ = np.mean(results, axis=0).round(3)
    ours, theirs = np.sum(results, axis=0)[-2:]
    row(
        "mean, and total",
        "",
        "",
        *means,
        duration(ours),
        f"{duration(theirs)}: {ratio(theirs, ours)}",
    )


def hits(kind, n, k):
    found = 0
    for seed in range(SEEDS[n]):
        X, weights, _ = population(kind, n, 3, k, seed)
        found += automatic(seed=seed).fit(X, sample_weight=weights).n_components_ == k
    return found


def populations():
    titles = (f"{n:,} rows, of {count}" for n, count in SEEDS.items())
    header("Seeds that find one group, and two", "three columns that are", *titles)
    for kind in KINDS:
        row(kind, *(f"{hits(kind, n, 1)}, {hits(kind, n, 2)}" for n in SEEDS))


def main() -> None:
    warnings.simplefilter("ignore")
    if data.FOLDER.is_dir():
        labelled_tables()
    populations()
