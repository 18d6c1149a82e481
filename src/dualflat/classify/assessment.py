"""How well a classifier does on rows that it has not seen, and by which columns."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy import stats
from sklearn.metrics import roc_auc_score

from dualflat.classify.base import LEAST
from dualflat.numeric.arrays import Array

_LEVEL = 0.05  # of the one-sided tests below


class Assessment(NamedTuple):
    accuracy: float
    baseline: float  # the accuracy of always answering the commonest class
    balanced_accuracy: float
    auc: float  # the mean over the classes, each against the rest
    log_loss: float
    beats_baseline: bool  # by more than chance, on the rows where just one of the two is right
    confusion: Array  # true classes × predicted ones

    @classmethod
    def of(cls, shares: Array, truth: Array) -> Self:
        answers, n_classes = shares.argmax(axis=1), shares.shape[1]
        confusion = np.zeros((n_classes, n_classes), dtype=int)
        np.add.at(confusion, (truth, answers), 1)
        counts = confusion.sum(axis=1)
        present, is_right, is_usual = (
            np.flatnonzero(counts),
            answers == truth,
            truth == counts.argmax(),
        )
        won, lost = np.sum(is_right & ~is_usual), np.sum(is_usual & ~is_right)
        return cls(
            accuracy=is_right.mean(),
            baseline=is_usual.mean(),
            balanced_accuracy=np.mean(confusion.diagonal()[present] / counts[present]),
            auc=float(np.mean([roc_auc_score(truth == h, shares[:, h]) for h in present])),
            log_loss=losses(shares, truth).mean(),
            beats_baseline=bool(stats.binom.sf(won - 1, won + lost, 0.5) < _LEVEL),
            confusion=confusion,
        )


def losses(shares: Array, truth: Array) -> Array:
    return -np.log(np.maximum(shares[np.arange(len(truth)), truth], LEAST))


def shuffled_losses(
    predict: Callable[[Array], Array], x: Array, truth: Array, donors: Array, columns: Array
) -> Array:
    """(rows, columns): the rise in log-loss when one column's value is a donor row's."""
    is_swapped = columns[:, None, None] == np.arange(x.shape[1])
    tables = np.concatenate([x[None], np.where(is_swapped, donors, x)])
    found = losses(predict(np.concatenate(tables)), np.tile(truth, len(tables)))
    found = found.reshape(len(tables), -1).T
    return found[:, 1:] - found[:, :1]


def clear_rises(rises: Array, n_columns: int) -> Array:
    """The means of `shuffled_losses`, or 0 where chance among `n_columns` could explain one."""
    means, errors = rises.mean(axis=0), rises.std(axis=0) / np.sqrt(len(rises))
    return np.where(means > errors * stats.norm.isf(_LEVEL / n_columns), means, 0)
