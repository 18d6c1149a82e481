"""The twelve labelled UCI sets, and the tuned SVM that classifiers are measured against."""

import numpy as np

from benchmarks.data import FOLDER

STANDARD = "optdigits", "pendigits", "letter", "isolet", "vowel"  # these come split
SMALL = "glass", "heart", "ionosphere", "iris", "pima", "sonar", "thyroid"


def require():
    if not (FOLDER / "uci").is_dir():
        raise SystemExit("set DUALFLAT_DATA to a folder that holds uci/NAME.csv.gz")


def splits(name, repeats=100):
    """(X, y, test X, test y) for the standard split, or for draws of a tenth of each class."""
    import pandas as pd

    table = pd.read_csv(FOLDER / "uci" / f"{name}.csv.gz")
    X = np.ascontiguousarray(table.drop(columns=["label", "split"], errors="ignore"), dtype=float)
    y, rng = np.unique(table.label, return_inverse=True)[1], np.random.default_rng(0)
    for _ in range(1 if name in STANDARD else repeats):
        test = np.array(table.split == "test") if name in STANDARD else np.zeros(len(y), bool)
        if name not in STANDARD:
            for code, count in enumerate(np.bincount(y)):
                test[rng.choice(np.flatnonzero(y == code), count // 10, replace=False)] = True
        yield X[~test], y[~test], X[test], y[test]


def error(model, name, repeats=100):
    """In per cent."""
    return 100 - 100 * np.mean([model.fit(*s[:2]).score(*s[2:]) for s in splits(name, repeats)])


def svm_search(d):
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    grid = {"svc__C": [1, 10, 100], "svc__gamma": [0.25 / d, 1 / d, 4 / d]}
    return GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid, cv=3, n_jobs=-1)
