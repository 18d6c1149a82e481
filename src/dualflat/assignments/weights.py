"""Free mixing weights, which every other assignment varies."""

import numpy as np

from dualflat.engine import sweep
from dualflat.engine.forms import Form
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Array


class Assignment:
    """A softmax of the scores, whose bias is the logarithm of the weights."""

    # Whether the components' numbers mean nothing, so that a search may merge, split and sort them.
    is_exchangeable = True
    has_prior = False

    def inference(self, mixture: Mixture, form: Form, rows: Rows) -> sweep.Inference:
        """The E-step of one block. It may be sent to other processes."""
        return sweep.softmax

    def update(self, summary: Summary, rows: Rows) -> Array:
        """The likeliest weights."""
        total = summary.count.sum()
        return summary.count / total if total else np.full(len(summary), 1 / len(summary))

    def posterior(self, summary: Summary) -> tuple[Array | None, float]:
        """Under a prior: the expected logarithms of the weights, and the posterior's KL from it."""
        return None, 0.0

    def n_parameters(self, k: int) -> int:
        return k - 1

    def guided(
        self, partition: Array, k: int, rows: Rows, coordinates: Array | None, number: int
    ) -> Array:
        """A start's partition of the rows, with what is known of them. −1 leaves a row out."""
        return partition

    def arranged(self, start: Mixture) -> Mixture:
        """A start whose components are in no particular order, in the one that suits best."""
        return start

    def required(self, rows: Rows) -> Array:
        """The positions of the rows that a sample must have."""
        return np.empty(0, dtype=np.intp)
