"""How well detectors rank a rare class, and how many ordinary rows ours flags."""

import time
import warnings

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks import labelled, rare
from benchmarks.harness import duration, header, row


def ours(X, queries, is_clean):
    from dualflat import MixtureOutlierDetector

    return -MixtureOutlierDetector().fit(X).score_samples(queries)


def forest(X, queries, is_clean):
    from sklearn.ensemble import IsolationForest

    X, queries = rare.as_numbers(X, queries)
    return -IsolationForest(random_state=0).fit(X).score_samples(queries)


def neighbours(X, queries, is_clean):
    """The mean distance to five others."""
    from sklearn.neighbors import NearestNeighbors

    X, queries = rare.as_numbers(X, queries)
    search = NearestNeighbors(n_neighbors=5, n_jobs=-1).fit(X)
    return search.kneighbors(queries if is_clean else None)[0].mean(axis=1)


def assess(contestant, entry, is_clean):
    """The AUC, the seconds, and the share of ordinary rows whose score is past −log 0.01."""
    found = []
    for X, queries, is_rare in rare.trials(entry, is_clean):
        start = time.perf_counter()
        scores, seconds = contestant(X, queries, is_clean), time.perf_counter() - start
        flagged = np.mean(scores[~is_rare] > -np.log(0.01))
        found.append((roc_auc_score(is_rare, scores), seconds, flagged))
    return np.mean(found, axis=0)


def main() -> None:
    warnings.simplefilter("ignore")
    contestants, found = (ours, neighbours, forest), []
    assess(ours, "keel/wisconsin label", True)  # loads the code
    title = "AUC of ours, five neighbours and IsolationForest"
    header(title, "table", "clean training", "outliers in training")

    def show(name, own):
        row(name, *(", ".join(f"{auc:.3f}" for auc in side[:, 0]) for side in own))

    for entry in (*rare.HELD_OUT, "keel/spambase label"):
        own = [[assess(one, entry, is_clean) for one in contestants] for is_clean in (True, False)]
        found.append(np.array(own))
        show(labelled.name_of(entry), found[-1])
    show("mean, without spambase", means := np.mean(found[:-1], axis=0))
    print("\nMean time:", *map(duration, means[..., 1].mean(axis=0)))
    flagged = np.array(found)[:-1, 0, 0, 2]
    print(f"New ordinary rows flagged at 1%: {flagged.mean():.2%}, and at most {flagged.max():.2%}")
