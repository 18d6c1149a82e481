"""Regressions, covariates, censored values and `describe`. R needs flexmix and survival."""

import shutil
import subprocess
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

import dualflat as df
from benchmarks import data
from benchmarks.harness import best_time, duration, header, isolated, ratio, row

# It gets both cores, and prints its seconds, those of one start, and its best log-likelihood.
FLEXMIX = """
suppressMessages(library(flexmix)); given <- commandArgs(TRUE); table <- read.csv(given[1])
response <- if (given[2] == "binomial") cbind(y, 10 - y) ~ . else y ~ .
start <- function(seed) {
  set.seed(seed)
  time <- system.time(fit <- try(flexmix(response, table, k = as.integer(given[3]),
    model = FLXMRglm(family = given[2])), silent = TRUE))[["elapsed"]]
  c(time, if (inherits(fit, "try-error")) -Inf else logLik(fit))
}
all <- system.time(found <- simplify2array(parallel::mclapply(1:20, start, mc.cores = 2)))
cat(all[["elapsed"]], median(found[1, ]), format(max(found[2, ]), digits = 12))
"""
SURVREG = """
library(survival); table <- read.csv(commandArgs(TRUE)[1])
time <- system.time(fit <- survreg(Surv(time, event) ~ 1, table, dist = commandArgs(TRUE)[2]))
cat(time[["elapsed"]], format(fit$loglik[1], digits = 12))
"""
FAMILIES = {"gaussian": "normal", "poisson": "poisson", "binomial": df.families.Binomial(10)}


def in_r(script, table, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "table.csv"), index=False)
        (code := Path(folder, "script.R")).write_text(script)
        return map(float, subprocess.check_output(["Rscript", code, path, *arguments]).split())


def simulated(n, p, k, family):
    rng = np.random.default_rng(0)
    x, group = rng.normal(size=(n, p)), rng.integers(k, size=n)
    eta = np.vecdot(x, rng.normal(size=(k, p))[group]) / p**0.5 + rng.normal(size=k)[group]
    if family == "gaussian":
        y = eta + rng.normal(0, 0.5, n)
    else:
        y = (
            rng.poisson(np.exp(1 + eta / 2))
            if family == "poisson"
            else rng.binomial(10, special.expit(eta))
        )
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def regression_tables():
    for n, p, k, family in (
        (100_000, 5, 3, "gaussian"),
        (100_000, 3, 2, "poisson"),
        (100_000, 3, 2, "binomial"),
    ):
        yield f"simulated, {n:,} × {p}", simulated(n, p, k, family), family, k
    if not data.FOLDER.is_dir():
        return
    for folder, name, y, predictors, family, k in [
        ("models", "npreg", "yn", "x", "gaussian", 3),
        ("models", "nodata", "Equivalence", "NO", "gaussian", 3),
        ("models", "biochemists", "art", "fem mar kid5 phd ment", "poisson", 3),
        ("models", "gvhd", "CD4", "CD8b CD3 CD8", "gaussian", 4),
        ("models", "bfi", "age", "A1 C1 E1 N1 O1 gender", "poisson", 3),
    ]:
        table = pd.read_csv(data.FOLDER / folder / f"{name}.csv.gz")[[y, *predictors.split()]]
        yield (
            f"{name}, {len(table.dropna()):,} rows",
            table.dropna().rename(columns={y: "y"}),
            family,
            k,
        )


def regressions():
    columns = "dualflat", "flexmix, 20 starts", "one start", "log-likelihood less flexmix's best"
    header("Mixtures of regressions", "table", "family, k", *columns)
    for title, table, family, k in regression_tables():
        model = df.MixtureRegressor(k, FAMILIES[family], random_state=0)
        ours = best_time(lambda model=model, table=table: model.fit(table, "y"))
        every, one, best = in_r(FLEXMIX, table, family, str(k))
        row(
            title,
            f"{family}, {k}",
            duration(ours),
            ratio(every, ours),
            ratio(one, ours),
            f"{model.log_likelihood_ - best:+.2f}",
        )


def survey(n):
    if n is None:
        table = pd.read_csv(data.FOLDER / "models/election.csv.gz")
        table = table[[*table.columns[:12], "PARTY"]].dropna().to_numpy()
        return table[:, :12] - 1, table[:, 12:]
    rng = np.random.default_rng(0)
    z = rng.normal(size=(n, 3))
    group = (z @ rng.normal(0, 0.7, (3, 3)) + rng.gumbel(size=(n, 3))).argmax(axis=1)
    chances = rng.dirichlet([2] * 4, (3, 10)).cumsum(axis=2)[group]
    return 1.0 * (rng.random((n, 10, 1)) > chances[..., :-1]).sum(axis=2), z


def our_classes(n):
    (X, z), model = survey(n), df.MixtureModel(3, "categorical", random_state=0)
    once = df.MixtureModel(3, "categorical", n_init=1, random_state=0)
    times = [best_time(lambda own=own: own.fit(X, covariates=z)) for own in (model, once)]
    return *times, model.log_likelihood_


def their_classes(n):
    """One start, with whole Newton steps, which are far quicker than its default ones."""
    from stepmix.stepmix import StepMix

    X, z = survey(n)
    options = {"method": "newton-raphson", "max_iter": 1, "lr": 1.0, "intercept": True}
    model = StepMix(
        3,
        measurement="categorical",
        structural="covariate",
        structural_params=options,
        random_state=0,
        progress_bar=0,
    )
    start = time.perf_counter()
    model.fit(X.astype(int), z)
    return time.perf_counter() - start, model.score(X.astype(int), z) * len(X)


def latent_classes():
    header(
        "Three latent classes with covariates",
        "table",
        "dualflat",
        "against one start of StepMix",
        "one start each",
        "log-likelihood less StepMix's",
    )
    for n in *[None] * data.FOLDER.is_dir(), 10_000, 100_000:
        ours, theirs = isolated(our_classes, n), isolated(their_classes, n, limit=900)
        title = "election, 1,300 × 12" if n is None else f"simulated, {n:,} × 10"
        row(
            title,
            duration(ours[0]),
            ratio(theirs[0], ours[0]),
            ratio(theirs[0], ours[1]),
            f"{ours[2] - theirs[1]:+.2f}",
        )


def survival():
    header(
        "200,000 lifetimes, a third censored",
        "family",
        "dualflat",
        "survreg",
        "log-likelihood less survreg's",
    )
    rng = np.random.default_rng(0)
    life, end = 10 * rng.weibull(1.5, 200_000), rng.uniform(0, 27, 200_000)
    table = pd.DataFrame({"time": np.minimum(life, end), "event": 1 * (life <= end)})
    for family, name in ("weibull", "weibull"), ("log_normal", "lognormal"):
        model, times = (
            df.MixtureModel(1, family),
            df.Intervals(table.time, table.time.where(life <= end)),
        )
        ours = best_time(lambda model=model, times=times: model.fit(times))
        theirs, best = in_r(SURVREG, table, name)
        row(family, duration(ours), ratio(theirs, ours), f"{model.log_likelihood_ - best:+.2f}")


def growth():
    header("Growth of a normal regression on 5 predictors", "rows", "k", "time", "peak memory")
    for n, k in (100_000, 3), (1_000_000, 3), (1_000_000, 30):
        table, model = (
            simulated(n, 5, k, "gaussian"),
            df.MixtureRegressor(k, n_init=1, tol=1e-4, random_state=0),
        )
        seconds = best_time(lambda model=model, table=table: model.fit(table, "y"), least=1)
        tracemalloc.start()
        model.fit(table, "y")
        row(f"{n:,}", k, duration(seconds), f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
        tracemalloc.stop()


def approximation():
    header(
        "Error in a row's log-probability, against SciPy's integral",
        "censored values",
        "correlation",
        "median",
        "largest",
    )
    rng = np.random.default_rng(0)
    for d, correlation in (2, 0.5), (2, 0.9), (5, 0.5), (5, 0.9):
        cov = correlation + (1 - correlation) * np.eye(d)
        normal, limits = (
            stats.multivariate_normal(np.zeros(d), cov, seed=0),
            rng.normal(-0.5, 0.7, (100, d)),
        )
        found = df.Mixture([1], df.families.Gaussian().at(mean=np.zeros(d), cov=cov)).logpdf(
            df.Intervals(-np.inf, limits)
        )
        errors = np.abs(found - np.log(normal.cdf(limits)))
        row(d, correlation, f"{np.median(errors):.1g}", f"{errors.max():.1g}")


def coverage():
    header(
        "`describe` of true means 0, 1 and −1, in 400 tables",
        "rows",
        "entropy",
        "corrected",
        "means",
        "95% intervals cover",
    )
    rng, means = np.random.default_rng(0), np.array([0, 1, -1])
    chances = np.repeat([[0.8, 0.8], [0.8, 0.2], [0.2, 0.2]], 4, axis=1)
    truth = df.Mixture([4, 3, 3], df.families.Independent("bernoulli", 8).at(p=chances))
    shares = truth.posterior(truth.sample(100_000, rng))
    entropy = 1 - special.entr(shares).sum(axis=1).mean() / np.log(3)
    for n in 500, 5000:
        found = []
        for _ in range(400):
            X, group = truth.sample(n, rng, return_labels=True)
            model, y = (
                df.MixtureModel(init=truth).fit(X),
                (means[group] + rng.normal(size=n))[:, None],
            )
            found.append(
                [model.describe(X, y, correct=correct)[0][:2] for correct in (True, False)]
            )
        for name, (values, errors) in zip(("yes", "no"), np.moveaxis(found, 0, 2), strict=True):
            covered = (np.abs(values - means) < 1.96 * errors).mean(axis=0)
            row(
                f"{n:,}",
                f"{entropy:.2f}",
                name,
                ", ".join(f"{x:.2f}" for x in values.mean(axis=0)),
                ", ".join(f"{x:.0%}" for x in covered),
            )


def main():
    if shutil.which("Rscript"):
        regressions()
        survival()
    latent_classes()
    growth()
    approximation()
    coverage()
