"""Lloyd's iteration, under any loss that has a centroid."""

from collections.abc import Callable
from typing import NamedTuple

from dualflat.cluster.partitions import Partition, partition_of
from dualflat.cluster.points import Points
from dualflat.cluster.smoothing import Smoothing
from dualflat.io.journal import Journal
from dualflat.numeric.arrays import Array, on_host

Settled = Callable[[Array, Array, Array], bool]  # of the centres before and after, and the labels
GainsLittle = Callable[[Array, Array, Array, Array], bool]  # of those, and the clusters' weights
Report = Callable[[str], None]  # takes each line of a run's commentary


class Clustering(NamedTuple):
    centres: Array
    labels: Array  # exact for these centres
    n_iter: int
    converged: bool


def lloyd(
    points: Points,
    centres: Array,
    max_iter: int,
    settled: Settled | None = None,
    smooth: Smoothing = Smoothing(),  # noqa: B008
    journal: Journal | None = None,
    gains_little: GainsLittle | None = None,
    report: Report | None = None,
) -> Clustering:
    """Move centres to their clusters' centroids until no label changes, or they have `settled`.

    A move that `gains_little` is not made, since exact labels for it would cost a pass.

    Steps are counted as scikit-learn counts them. It needs one more to see that no label has
    changed, so that step is counted here too, though it is not taken.
    """
    key = (points.loss.recipe[1], centres, max_iter, smooth.last, smooth.early) if journal else ()
    first, centres, has_moved = (journal and journal.recall(key)) or (1, centres, True)
    partition = partition_of(points, centres, smooth)
    if report:
        report("Initialization complete")

    def converged(centres: Array, steps: int, why: str) -> Clustering:
        if report:
            report(f"Converged at iteration {steps - 1}: {why}.")
        return Clustering(centres, on_host(partition.labels), steps, True)

    for step in range(first, max_iter + 1):
        if journal is not None:
            journal.note(key, (step, centres, has_moved))
        may_stop = step > 1 and smooth.is_final(step - 1) and partition.totals.all()
        is_precise = points.loss.averages or not has_moved
        filled, centroids = partition.centroids(centres, is_precise)
        last, centres = centres, centres.copy()
        centres[filled] = smooth(centroids, step)
        if (
            gains_little
            and may_stop
            and gains_little(last, centres, partition.labels, partition.totals)
        ):
            return converged(last, step - 1, "another step would gain too little")
        has_moved = partition.relabel(centres)
        if report:
            report(f"Iteration {step - 1}, inertia {_inertia(points, centres, partition)}.")
        if not smooth.is_final(step):
            continue
        if not (centres != last).any():
            return converged(centres, step, "strict convergence")
        if settled and partition.totals.all() and settled(last, centres, partition.labels):
            return converged(centres, step, "center shift is now within tolerance")
        if is_precise and not has_moved:
            return converged(centres, min(step + 1, max_iter), "strict convergence")
    return Clustering(centres, on_host(partition.labels), max_iter, False)


def _inertia(points: Points, centres: Array, partition: Partition) -> float:
    """Of the rows in memory, which for a source are a sample."""
    losses = points.losses(centres, on_host(partition.labels[:]))
    counted = points.rows.counted()
    return float(losses[counted] @ points.rows.block_weights()[counted])
