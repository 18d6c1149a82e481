"""`LocalBDA` against boosted trees, on tables with text and missing values."""

import time
import warnings

import numpy as np

from benchmarks import labelled
from benchmarks.harness import duration, header, isolated, row


def ours(X, y, queries, **settings):
    from dualflat import LocalBDA

    return LocalBDA(**settings).fit(X, y).predict_proba(queries)


def fixed(X, y, queries):
    return ours(X, y, queries, metric="fixed")


def catboost(X, y, queries):
    from catboost import CatBoostClassifier

    text = [name for name in X if X[name].dtype.kind not in "if"]
    X, queries = (
        rows.assign(**{name: rows[name].astype(object).fillna("?").astype(str) for name in text})
        for rows in (X, queries)
    )
    model = CatBoostClassifier(verbose=0, allow_writing_files=False, cat_features=text)
    return model.fit(X, y).predict_proba(queries)


def histograms(X, y, queries):
    from sklearn.ensemble import HistGradientBoostingClassifier

    text = {name: "category" for name in X if X[name].dtype.kind not in "if"}
    model = HistGradientBoostingClassifier(random_state=0).fit(X.astype(text), y)
    return model.predict_proba(queries.astype(text))


def assess(contestant, entries):
    """For each table: the error in per cent, the log-loss, and the seconds to fit and predict."""
    warnings.simplefilter("ignore")
    for entry in "carData/TitanicSurvival survived", "ISLR/OJ Purchase":
        contestant(*next(labelled.splits(entry))[:3])  # loads the code
    found = []
    for X, y, queries, truth in (split for own in entries for split in labelled.splits(own)):
        start = time.perf_counter()
        shares, seconds = contestant(X, y, queries), time.perf_counter() - start
        loss = -np.log(np.maximum(shares[np.arange(len(truth)), truth], 1e-16)).mean()
        found.append((100 * np.mean(shares.argmax(axis=1) != truth), loss, seconds))
    return np.reshape(found, (len(entries), -1, 3)).mean(axis=1)


def main() -> None:
    entries = (*labelled.HELD_OUT, "mixed/mlc_churn label")
    contestants = {"`LocalBDA()`": ours, "CatBoost": catboost, '`metric="fixed"`': fixed}
    contestants["HistGradientBoosting"] = histograms
    found = {name: isolated(assess, own, entries, limit=3600) for name, own in contestants.items()}
    header(
        "Ours, then CatBoost's", "table", "rows × columns", "error in per cent", "log-loss", "time"
    )
    for entry, mine, theirs in zip(entries, found["`LocalBDA()`"], found["CatBoost"], strict=True):
        row(
            labelled.name_of(entry),
            "{:,} × {}".format(*labelled.table(entry)[0].shape),
            f"{mine[0]:.1f}, {theirs[0]:.1f}",
            f"{mine[1]:.3f}, {theirs[1]:.3f}",
            f"{duration(mine[2])}, {duration(theirs[2])}",
        )
    header("Over CatBoost's, as geometric means without mlc_churn", "", "error", "log-loss", "time")
    for name, own in found.items():
        row(name, *np.exp(np.log(own / found["CatBoost"])[:-1].mean(axis=0)).round(2))
