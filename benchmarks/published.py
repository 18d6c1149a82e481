"""The published error tables and simulations of Gupta and her colleagues: ours (theirs)."""

import warnings

import numpy as np
from scipy import stats

import dualflat as df
from benchmarks import uci
from benchmarks.harness import header, row

LOCAL = {
    "local nearest means": (df.LocalNearestMeans, {}, "3.3 / 3.2", "4.3 / 3.9"),
    "Local BDA": (df.LocalBDA, {"prior": "diagonal"}, "2.6 / 1.7", "3.1 / 3.1"),
    "Local BDA, pooled": (df.LocalBDA, {"prior": "pooled_diagonal"}, "2.6 / 1.7", "3.1 / 3.1"),
    "kNN": (df.MinimumRiskKNN, {"alpha": 0}, "3.5 / 3.5", "8.7 / 6.9"),
    "DANN": (df.DANN, {"metric_neighbors": "published"}, "4.0 / 4.3", "8.6 / 8.4"),
    "SVM-kNN": (df.SVMKNN, {}, "2.6 / 2.7", "3.7 / 3.1"),
}
GLOBAL = {
    "SVM": (uci.svm_search, 2.9, 4.3),
    "GMM": (lambda d: df.MixtureClassifier(predictive=False), 10.9, 68.4),
    "GMM-BQDA": (lambda d: df.MixtureClassifier(predictive=True), 5.5, 68.4),
}
PRIORS = {
    "glass": (23.44, 23.78, 27.67, 26.17, 26.56),
    "heart": (21.78, 25.41, 20.48, 32.63, 33.30),
    "ionosphere": (5.53, 9.74, 35.29, 9.50, 13.35),
    "iris": (1.73, 1.53, 1.93, 2.73, 2.60),
    "letter": (3.03, 3.05, 3.18, 4.38, 4.73),
    "pendigits": (2.17, 2.17, 2.26, 2.12, 2.66),
    "pima": (27.41, 26.68, 26.25, 26.80, 26.36),
    "sonar": (12.40, 12.45, 10.10, 15.60, 15.55),
    "thyroid": (3.19, 3.33, 3.76, 3.52, 5.09),
    "vowel": (41.77, 36.80, 32.72, 41.56, 43.51),
}


def methods() -> None:
    names = {"optdigits": 64, "isolet": 617}
    header("Cross-validated size / averaged over sizes", "method", *names)
    for title, (build, settings, *published) in LOCAL.items():
        models = [build(k, scaling="standard", **settings) for k in ("cv", "auto")]
        found = [" / ".join(f"{uci.error(m, name):.1f}" for m in models) for name in names]
        row(title, *map("{} ({})".format, found, published))
    for title, (build, *published) in GLOBAL.items():
        found = [uci.error(build(d), name) for name, d in names.items()]
        row(title, *map("{:.1f} ({})".format, found, published))


def priors() -> None:
    header("Local BDA's priors", "data", "B = I", "trace", "diagonal", "local means", "kNN")
    models = [
        *(df.LocalBDA(prior=prior) for prior in ("identity", "trace", "diagonal")),
        df.LocalNearestMeans(scaling="standard"),
        df.MinimumRiskKNN(alpha=0, scaling="standard"),
    ]
    for name, published in PRIORS.items():
        row(name, *map("{:.2f} ({:.2f})".format, (uci.error(m, name) for m in models), published))


def kohonen() -> None:
    """N(0, I) against N(0, 4I)."""
    rng = np.random.default_rng(0)

    def draw(n, d):
        y = np.arange(n) % 2
        return rng.normal(size=(n, d)) * (1 + y[:, None]), y

    def assess(model):
        squares = []
        for (X, y), (queries, _) in small:
            odds = np.exp(3 / 8 * (queries**2).sum(axis=1)) / 8
            found = model.fit(X, y).predict_proba(queries)[:, 1]
            squares.append((found - odds / (1 + odds)) ** 2)
        errors = [100 - 100 * model.fit(*train).score(*test) for train, test in large]
        return f"{np.mean(squares):.4f}", f"{np.mean(errors):.2f}"

    small = [(draw(100, 3), draw(100, 3)) for _ in range(100)]
    large = [(draw(1000, 4), draw(5000, 4)) for _ in range(10)]
    header("Kohonen's classes", "method", "squared error of probabilities", "error in per cent")
    for weights in "uniform", "tricube", "lime":
        for title, alpha in ("maximum likelihood", 0), ("minimum risk", 1):
            model = df.MinimumRiskKNN(10, weights=weights, alpha=alpha, scaling=None)
            row(f"10 neighbours, {weights}, {title}", *assess(model))
    for model in df.LocalBDA(), df.BayesianQDA():
        row(f"`{model}`", *assess(model))
    edge = 32 / 3 * np.log(2)
    row("Bayes' rule", 0, f"{50 * (stats.chi2.sf(edge, 4) + stats.chi2.cdf(edge / 4, 4)):.2f}")


def uniform() -> None:
    """n draws from U[0, 1], scored by ∫(estimate − truth)²."""
    rng, grid = np.random.default_rng(0), np.geomspace(1e-4, 1e3, 20_000)
    titles = "maximum likelihood", "parameter", "restricted", "unrestricted"
    header("Estimates of a uniform density", "n", *titles)
    for n in 2, 5, 10, 100:
        errors = []
        for x in rng.random((2000, n)):
            found = df.bayes.uniform_estimates(x)
            mean = df.bayes.functional_divergence(found.unrestricted, lambda t: t < 1, grid=grid)
            ends = np.array([x.max(), found.parameter, found.restricted])
            errors.append([*np.abs(1 / ends - 1), mean])
        row(n, *map("{:.4f}".format, np.mean(errors, axis=0)))


def main() -> None:
    uci.require()
    warnings.simplefilter("ignore", df.CollapseWarning)
    for table in uniform, kohonen, priors, methods:
        table()
