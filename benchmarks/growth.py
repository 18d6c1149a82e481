"""Jobs that have no peer, on a usual input and on one ten times as large."""

import io
import tempfile
import warnings
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import dualflat as df
from benchmarks.harness import best_time, duration, header, row
from dualflat import bayes, families, geometry, vision
from dualflat.cli.app import app

CLASSIFIERS = (
    "BayesianQDA RDA MixtureClassifier LocalBDA LocalNearestMeans HKNN DANN SVMKNN MinimumRiskKNN"
)


def people(n, rng):
    group = np.arange(n) % 3
    table = pd.DataFrame(30 + 4 * rng.normal(size=(3, 5))[group] + rng.normal(size=(n, 5)))
    plan = np.array(list("abcd"))[group + (rng.random(n) < 0.2)]
    return table.add_prefix("x").assign(visits=rng.poisson(2 + 3 * group), plan=plan), group


def tables(scale, rng, folder):
    table, _ = people(10_000 * scale, rng)
    holed, model = (
        table.mask(rng.random(table.shape) < 0.05),
        df.MixtureModel("auto", "auto", random_state=0),
    )
    yield "automatic fit, 10,000 rows with gaps", partial(model.fit, holed)
    for name in "predict", "impute", "tail_probability":
        yield f"`{name}`", partial(getattr(model, name), holed)
    yield "`summary`", model.summary
    yield "`save` and `load`", lambda: (df.save(model, folder / "m"), df.load(folder / "m"))
    yield "outlier detector", partial(df.MixtureOutlierDetector().fit_predict, table)
    X = table.iloc[:, :5].to_numpy()
    for algorithm in "kmle", "hartigan":
        yield (
            f"`{algorithm}`",
            partial(df.MixtureModel(3, algorithm=algorithm, random_state=0).fit, X),
        )
    for name in "jensen_shannon", "jeffreys", "total_bregman":
        yield f"k-means, `{name}`", partial(df.BregmanKMeans(3, name, random_state=0).fit, X)
        yield f"`centroid`, `{name}`", partial(df.centroid, X, name)
    yield "`bregman_information`", partial(df.bregman_information, X, labels=table["visits"])
    yield "`smallest_ball`", partial(geometry.smallest_ball, X)
    yield "`Voronoi`", lambda: geometry.Voronoi(X[:, :2]).cells
    yield "`gaussian_predictive`", lambda: bayes.gaussian_predictive(X, B=1, q=7).logpdf(X)


def classifiers(scale, rng, folder):
    table, labels = people(2000 * scale, rng)
    X = table.iloc[:, :6].to_numpy() + 3 * rng.normal(size=(len(labels), 6))
    for name in CLASSIFIERS.split():
        yield (
            f"`{name}`, 2,000 rows",
            lambda name=name: getattr(df, name)().fit(X, labels).predict(X[::4]),
        )


def mixtures(scale, rng, folder):
    def mixture(k, d):
        return df.Mixture(
            np.ones(k), families.Gaussian().at(mean=3 * rng.normal(size=(k, d)), cov=np.eye(d))
        )

    m, other, line = mixture(100 * scale, 3), mixture(10, 3), mixture(100 * scale, 1).marginal(0)
    yield "`mixture_kl`, 100 components", partial(df.mixture_kl, m, other)
    yield "`cauchy_schwarz`", partial(df.divergence, m, other, "cauchy_schwarz")
    yield "`product`", partial(m.product, other)
    yield "`conditional_mean`", partial(m.conditional_mean, [0], np.linspace(-5, 5, 1000))
    yield "`modes`", m.modes
    yield "`quantile`", partial(line.quantile, np.linspace(0.01, 0.99, 99))
    p, q = (families.Gamma().at(shape=1 + rng.random(100 * scale), rate=rate) for rate in (1, 2))
    yield "`chernoff`, 100 pairs", partial(df.chernoff, p, q)
    yield "`jensen_shannon` of members", partial(df.divergence, p, q, "jensen_shannon")
    yield "`fisher_information`", partial(p.fisher_information, "params")


def images(scale, rng, folder):
    echoes = rng.rayleigh(np.repeat([1, 2, 4], 64) * np.ones((64 * scale, 1)))
    yield "speckle, 12,288 pixels", partial(vision.SpeckleMixture().fit, echoes)
    yield "its `features`", partial(vision.SpeckleMixture().features, echoes)
    roots = np.eye(3) + 0.1 * rng.normal(size=(10 * scale, 32, 32, 3, 3))
    yield "`smooth_tensors`, 10,240", partial(vision.smooth_tensors, roots @ roots.mT)
    yield "`segment_tensors`", partial(vision.segment_tensors, roots @ roots.mT)


def commands(scale, rng, folder):
    def command(line):
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            app([word.replace("@", f"{folder}/") for word in line.split()], standalone_mode=False)

    people(10_000 * scale, rng)[0].to_csv(folder / "t.csv", index=False)
    for line in (
        "fit @t.csv --model @m --report @r.html",
        "predict @m @t.csv -o @out.csv",
        f"sample @m -n {10_000 * scale} -o @out.csv",
        "cluster @t.csv -k 3 --columns x0,x1,x2 -o @out.csv",
        "classify @t.csv --label plan",
    ):
        yield f"`dualflat {line.split()[0]}`, 10,000 rows", partial(command, line)


def main():
    warnings.simplefilter("ignore")
    header("Time, and its growth at ten times the size", "job", "time", "growth")
    for jobs in tables, classifiers, mixtures, images, commands:
        times = {}
        for scale in 1, 10:
            with tempfile.TemporaryDirectory() as folder:
                for label, job in jobs(scale, np.random.default_rng(5), Path(folder)):
                    times.setdefault(label, []).append(best_time(job, 0.2, least=1 + (scale == 1)))
        for label, (usual, large) in times.items():
            row(label, duration(usual), f"{large / usual:.1f}×")
