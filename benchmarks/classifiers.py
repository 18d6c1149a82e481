"""The default classifiers against a grid-searched SVM and scikit-learn's QDA."""

import time

import numpy as np

from benchmarks import uci
from benchmarks.harness import best_time, duration, header, isolated, ratio, row

REPEATS = 30


def assess(build, name, calibrate=lambda model, X, y: model):
    """The error in per cent, the log-loss, and the seconds to fit and predict."""
    found = []
    for X, y, queries, truth in uci.splits(name, REPEATS):
        start = time.perf_counter()
        model = build(X.shape[1]).fit(X, y)
        wrong, seconds = np.mean(model.predict(queries) != truth), time.perf_counter() - start
        own = calibrate(model, X, y).predict_proba(queries)[np.arange(len(truth)), truth]
        found.append((100 * wrong, -np.log(np.maximum(own, 1e-16)).mean(), seconds))
    return np.mean(found, axis=0)


def ours(name):
    from dualflat import BayesianQDA, LocalBDA

    LocalBDA().fit(*(part[::5] for part in next(uci.splits(name))[:2]))  # loads the code
    found = (assess(lambda d, own=own: LocalBDA(metric=own), name) for own in ("learnt", "fixed"))
    return *found, uci.error(BayesianQDA(), name, REPEATS)


def svm(name):
    from joblib.externals.loky import get_reusable_executor
    from sklearn.calibration import CalibratedClassifierCV

    def calibrate(search, X, y):
        model = CalibratedClassifierCV(search.best_estimator_, cv=3, ensemble=False, n_jobs=-1)
        return model.fit(X, y)

    uci.svm_search(4).fit(*next(uci.splits("iris"))[:2])  # starts the workers
    found = assess(uci.svm_search, name, calibrate)
    get_reusable_executor(reuse=True).shutdown()
    return found


def shrunk_qda(name):
    from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

    return uci.error(QuadraticDiscriminantAnalysis(solver="eigen", shrinkage="auto"), name, REPEATS)


def fixed_qda(name, is_ours):
    from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

    from dualflat import BayesianQDA

    X, y, queries, _ = next(uci.splits(name))
    # Its default solver is the faster, but refuses classes with fewer rows than columns.
    settings = {"solver": "eigen", "shrinkage": 0.1} if name == "isolet" else {}
    model = BayesianQDA("diagonal") if is_ours else QuadraticDiscriminantAnalysis(**settings)
    return best_time(lambda: model.fit(X, y).predict(queries))


def main() -> None:
    uci.require()
    titles = "`LocalBDA`", "fixed", "SVM", "log-loss: ours, SVM's", "time", "ratio", "fixed's"
    header("Test error in per cent", "data", *titles, "`BayesianQDA`", "shrunk QDA")
    results, quadratic = [], []
    for name in uci.STANDARD + uci.SMALL:
        mine, fixed, qda = isolated(ours, name, limit=600)
        theirs = isolated(svm, name, limit=1800)
        results.append((mine, fixed, theirs))
        shrunk = isolated(shrunk_qda, name)
        quadratic += [] if isinstance(shrunk, str) else [(qda, shrunk)]
        row(
            name,
            f"{mine[0]:.2f}",
            f"{fixed[0]:.2f}",
            f"{theirs[0]:.2f}",
            f"{mine[1]:.3f}, {theirs[1]:.3f}",
            duration(mine[2]),
            ratio(theirs[2], mine[2]),
            ratio(theirs[2], fixed[2]),
            f"{qda:.2f}",
            "fails" if isinstance(shrunk, str) else f"{shrunk:.2f}",
        )
    *both, theirs = np.swapaxes(results, 0, 1)
    for metric, mine in zip(("learnt", "fixed"), both, strict=True):
        error, loss, _ = np.exp(np.log(mine / theirs).mean(axis=0))
        print(f"\nWith a {metric} metric, over the SVM's: error {error:.2f}, loss {loss:.2f}")
        seconds = [own[: len(uci.STANDARD), 2].sum() for own in (theirs, mine)]
        print("The standard splits:", *map(duration, seconds), ratio(*seconds))
    print("Mean error of the two QDAs, where both fit:", np.mean(quadratic, axis=0).round(2))
    header("QDA with a fixed prior, fit and predict", "data", "dualflat", "scikit-learn")
    for name in "letter", "isolet":
        seconds = isolated(fixed_qda, name, True)
        row(name, duration(seconds), ratio(isolated(fixed_qda, name, False), seconds))
