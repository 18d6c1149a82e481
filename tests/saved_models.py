"""One small fitted model of every kind, and what each answers.

`python tests/saved_models.py FOLDER` writes those that the folder lacks, with their answers. A file
that has been released is never written again.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from members import FAMILIES, member
from scipy import sparse, stats

import dualflat as df
from dualflat import families, geometry
from dualflat.api.formats import v3
from dualflat.geometry.registry import GENERATORS
from dualflat.geometry.simplex import OnSimplex
from dualflat.io import archive

_t = np.arange(60.0)
LABELS = np.array(["ant", "bee", "cat"])[np.arange(60) % 3]
X = np.column_stack([2 + np.sin(7 * _t) + 4 * (_t % 3), 2 + np.cos(_t * _t), 1 + _t % 3 + _t / 60])
NAMED = pd.DataFrame(X, columns=["a", "b é", "c"])
MIXED = NAMED.assign(kind=LABELS, visits=(_t * _t % 17 * (1 + _t % 3)), id=_t, on=_t % 2 > 0)
MIXED.loc[4, "a"] = np.nan
_u = stats.norm.ppf((np.arange(240)[:, None] * [0.618034, 0.414214, 0.732051] + 0.3) % 1)
SKEWED = np.column_stack(
    [9 - np.exp(_u[:, 0]), np.minimum(_u[:, 1], 1), np.exp(_u[:, 2]) * (np.arange(240) % 3 > 0)]
)

KITE = np.array([[0, 0], [2, 1], [3, 4], [0.5, 2]])
CLASSIFIERS = "BayesianQDA RDA MixtureClassifier LocalBDA LocalNearestMeans HKNN DANN SVMKNN"
MAKERS = {
    "distribution": lambda: families.Bernoulli().from_natural([0, 50]),
    "mixture": lambda: df.Mixture.from_kde(X[:5]),
    "gamma": lambda: df.MixtureModel(2, "gamma", random_state=0).fit(X),
    "automatic": lambda: df.MixtureModel(3, "auto", missing_values=-9, random_state=0).fit(MIXED),
    "skewed": lambda: df.MixtureModel(2, "auto", random_state=0).fit(SKEWED),
    "flat": lambda: df.MixtureModel(1, "auto").fit(9 * stats.norm.cdf(_u)),
    "gaussian": lambda: df.GaussianMixture(3, covariance_type="tied", random_state=0).fit(NAMED),
    "variational": lambda: df.BayesianGaussianMixture(4, random_state=0).fit(NAMED),
    "factors": lambda: df.MixtureModel(
        2, families.StudentT("low_rank", rank=1), random_state=0
    ).fit(X),
    "process": lambda: df.MixtureModel(
        4, "gamma", weight_prior="dirichlet_process", random_state=0
    ).fit(X),
    "regressions": lambda: df.MixtureRegressor(2, "poisson", random_state=0).fit(
        MIXED[["b é", "c", "on"]], MIXED.visits, covariates=["b é"]
    ),
    "covariates": lambda: df.MixtureModel(
        2, "auto", column_families={"visits": families.Hurdle("log_normal")}, random_state=0
    ).fit(MIXED, covariates=["b é"]),
    "censored": lambda: df.MixtureModel(2, "weibull", random_state=0).fit(
        df.Intervals(X, np.where(X > 9, np.inf, X))
    ),
    "outliers": lambda: df.MixtureOutlierDetector(0.1, n_components=1).fit(X),
    "averaged": lambda: df.MixtureOutlierDetector(0.1).fit(MIXED),
    "learnt": lambda: df.LocalBDA().fit(MIXED, _t % 4 > 1, 1 + _t % 5),
    "encoded": lambda: df.BayesianQDA("diagonal").fit(MIXED, _t % 4 > 1),
    "by_column": lambda: df.MixtureClassifier(1, "auto").fit(MIXED, _t % 4 > 1),
    "kmeans": lambda: df.BregmanKMeans(3, geometry.Beta(1.5), random_state=0).fit(X),
    "neighbors": lambda: df.BregmanNeighbors(3, "kl").fit(X),
    "image": lambda: df.vision.ImageMixture(2).fit(X.reshape(6, 10, 3) / 12),
    "speckle": lambda: df.vision.SpeckleMixture(2, window=3).fit(X),
    "shapes": lambda: df.vision.ShapeIndex().fit([KITE, KITE**2]),
    "pooled": lambda: df.BayesianQDA("pooled").fit(X, LABELS),
    "MinimumRiskKNN": lambda: df.MinimumRiskKNN(class_prior="uniform").fit(X, LABELS),
    **{name: lambda name=name: getattr(df, name)().fit(X, LABELS) for name in CLASSIFIERS.split()},
}


def parts():
    """A member of every family, every generator, and the other values that a file may hold."""
    members = [member(family, np.random.default_rng(0)) for family in FAMILIES]
    arguments = {"beta": [1.5], "mahalanobis": [np.eye(2)]}
    generators = [kind(*arguments.get(name, [])) for name, kind in GENERATORS.items()]
    others = np.random.default_rng(0), sparse.csr_array(np.eye(2))
    return [*members, *generators, OnSimplex(geometry.KullbackLeibler()), *others]


def answers(model):
    if isinstance(model, df.Distribution):
        return {"logpdf": model.logpdf(0)}
    if isinstance(model, df.Mixture):
        return {"logpdf": model.logpdf(X[::7])}
    if isinstance(model, df.vision.ImageMixture):
        return {"reconstruct": model.reconstruct()[::3]}
    if isinstance(model, df.vision.SpeckleMixture):
        return {"segment": model.segment(X)[::7]}
    if isinstance(model, df.vision.ShapeIndex):
        return {"search": model.search([KITE**1.5], 2).divergences}
    if isinstance(model, df.MixtureRegressor):
        return {
            "posterior": model.posterior(MIXED[["b é", "c", "on"]][::7], MIXED.visits[::7]),
            "errors": model.coef_stderr_,
        }
    names = getattr(model, "feature_names_in_", None)
    rows = (X if names is None else MIXED if len(names) > 3 else NAMED)[::7]
    methods = "predict_proba", "score_samples", "tail_probability", "kneighbors"
    found = {name: getattr(model, name)(rows) for name in methods if hasattr(model, name)}
    return found or {"transform": model.transform(rows)}


if __name__ == "__main__":
    if not (path := Path(sys.argv[1], "parts.zip")).exists():
        archive.write(path, parts(), v3.taken_apart)
    for name, make in MAKERS.items():
        if not (path := Path(sys.argv[1], f"{name}.dualflat")).exists():
            df.save(model := make(), path)
            found = {key: np.asarray(value).tolist() for key, value in answers(model).items()}
            path.with_suffix(".json").write_text(json.dumps(found) + "\n")
