"""mclust's forms, pooled and low-rank covariances, variational fits and adaptation."""

import shutil
import subprocess
import time
import tracemalloc

import numpy as np
import pandas as pd
from sklearn import metrics, mixture, model_selection, neighbors

import dualflat as df
from benchmarks import data
from benchmarks.harness import best_time, duration, header, isolated, per_step, ratio, row

GROUPS = data.FOLDER / "groups"
MCLUST = """
suppressMessages(library(mclust))
table <- read.csv(commandArgs(TRUE)[1]); table$label <- NULL
cat(system.time(found <- Mclust(table, verbose = FALSE))[["elapsed"]], -found$bic)
"""


def tables():
    for name in pd.read_csv(GROUPS / "mclust.csv").name:
        table = pd.read_csv(GROUPS / f"{name}.csv.gz")
        yield name, table.drop(columns="label").to_numpy(float), table.label


def all_forms():
    header("14 forms and sizes 1 to 9", "table", "dualflat", "mclust", "BIC less mclust's")
    model = df.MixtureModel(
        "auto", covariance_forms="mclust", max_components=9, background=False, random_state=0
    )
    totals = np.zeros(2)
    model.fit(data.clusters(100, 3, 2))
    for name, X, _ in tables():
        start = time.perf_counter()
        model.fit(X)
        ours = time.perf_counter() - start
        command = ["Rscript", "-e", MCLUST.strip(), GROUPS / f"{name}.csv.gz"]
        theirs, bic = map(float, subprocess.check_output(command).split())
        totals += ours, theirs
        row(name, duration(ours), duration(theirs), f"{model.bic(X) - bic:+.0f}")
    row("all", *map(duration, totals), ratio(totals[1], totals[0]))


def best_of_scikit_learn(k, train, held, n_init):
    return max(
        mixture.GaussianMixture(k, covariance_type=form, n_init=n_init, random_state=0)
        .fit(train)
        .score(held)
        for form in ("full", "tied", "diag", "spherical")
    )


def pooled():
    columns = "adjusted Rand: t", "Gaussian", "held out, less scikit-learn's best: t", "Gaussian"
    header("Pooled covariances, with k given", "table", *columns)
    results = []
    for name, X, y in tables():
        k, folds = y.nunique(), model_selection.KFold(3, shuffle=True, random_state=0)
        train, held = (X[own] for own in next(folds.split(X)))
        peer = best_of_scikit_learn(k, train, held, 3)
        kinds = df.families.StudentT, df.families.Gaussian
        models = [df.MixtureModel(k, kind("pooled"), random_state=0) for kind in kinds]
        results.append([metrics.adjusted_rand_score(y, m.fit_predict(X)) for m in models])
        results[-1] += [m.fit(train).score(held) - peer for m in models]
        row(name, *np.round(results[-1], 2))
    row("mean, and wins", *np.mean(results, 0)[:2].round(3), *(np.array(results) >= 0).sum(0)[2:])


def low_rank(k, **settings):
    return df.GaussianMixture(k, covariance_type="low_rank", random_state=0, **settings)


def sentences():
    found = np.load(data.FOLDER / "text" / "sentences.npz")
    order = np.random.default_rng(0).permutation(len(found["X"]))
    X, y = found["X"][order].astype(float), found["label"][order]
    X = X[:, X.std(axis=0) > 1e-4]
    train, held, start = X[:-1000], X[-1000:], time.perf_counter()
    model = low_rank(10).fit(train)
    columns = "time", "rank", "held out", "scikit-learn's best", "largest group"
    header("Ten low-rank Gaussians on sentence vectors", *columns)
    row(
        duration(time.perf_counter() - start),
        model.mixture_.family.rank,
        f"{model.score(held):.1f}",
        f"{best_of_scikit_learn(10, train, held, 1):.1f}",
        f"{np.bincount(model.predict(held)).max() / len(held):.0%}",
    )
    quick = {"n_init": 1, "tol": 0.1, "random_state": 0}
    rival = df.GaussianMixture(10, covariance_type="pooled", **quick)
    print(f"\nPooled covariances have {rival.fit(train).score(held):.1f}.")
    header("AUC for a library that was left out", "library", "low rank", "pooled", "ten neighbours")
    for library in np.unique(y):
        known = train[y[:-1000] != library]
        density = low_rank(10, n_init=1, tol=1e-2).fit(known).score_samples(held)
        distance = neighbors.NearestNeighbors().fit(known).kneighbors(held, 10)[0].mean(axis=1)
        scores = -density, -rival.fit(known).score_samples(held), distance
        aucs = (metrics.roc_auc_score(y[-1000:] == library, s) for s in scores)
        row(library, *(f"{auc:.3f}" for auc in aucs))


def factors(n, d, k):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    for own in np.array_split(X, k):
        own += rng.normal(size=(len(own), 8)) @ rng.normal(size=(8, d)) / 2 + rng.normal(size=d)
    return X


def wide_fit():
    X = factors(50_000, 3072, 32)
    tracemalloc.start()
    start = time.perf_counter()
    low_rank(32, rank=16).fit(X)
    return f"{duration(time.perf_counter() - start)}, {tracemalloc.get_traced_memory()[1] >> 20} MB"


def wide_step(form):
    X = factors(20_000, 768, 16)
    settings = {"covariance_type": form, **({"rank": 16} if form == "low_rank" else {})}
    model = df.GaussianMixture(16, n_init=1, tol=0, max_iter=1, warm_start=True, **settings).fit(X)
    return per_step(lambda steps: model.set_params(max_iter=steps).fit(X), 1, 4)


def variational_step(module):
    X = data.clusters(100_000, 8, 10)
    kind = df if module == "dualflat" else mixture
    model = kind.BayesianGaussianMixture(n_components=10, tol=0, max_iter=1, warm_start=True).fit(X)
    return per_step(lambda steps: model.set_params(max_iter=steps).fit(X))


def adaptation():
    X = data.clusters(100_000, 8, 10)
    model = df.GaussianMixture(10, n_init=1, random_state=0).fit(X)
    return best_time(lambda: model.adapt(X)), best_time(lambda: model.score(X))


def speeds():
    header("Speed", "job", "dualflat", "against")
    row("50,000 × 3,072, k = 32, rank 16", isolated(wide_fit, limit=600), "")
    for job, measure, names in (
        ("an iteration of rank 16 at 768 columns", wide_step, ("low_rank", "full")),
        ("a variational iteration", variational_step, ("dualflat", "scikit-learn")),
    ):
        ours, theirs = (isolated(measure, name) for name in names)
        row(job, duration(ours), f"{ratio(theirs, ours)} as fast as {names[1]}")
    row("adapt, against score, on 100,000 × 8", *map(duration, isolated(adaptation)))


def main() -> None:
    speeds()
    if not GROUPS.is_dir():
        print("\nSkipping the real data sets: set DUALFLAT_DATA to their folder.")
        return
    pooled()
    sentences()
    if shutil.which("Rscript"):
        all_forms()
    else:
        print("\nSkipping mclust: install R and its mclust package.")
