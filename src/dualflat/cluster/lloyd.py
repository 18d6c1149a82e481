"""Lloyd's iteration, under any loss that has a centroid."""

from collections.abc import Callable
from typing import NamedTuple

from dualflat.cluster.partitions import partition_of
from dualflat.cluster.points import Points
from dualflat.cluster.smoothing import Smoothing
from dualflat.io.journal import Journal
from dualflat.numeric.arrays import Array, on_host

Settled = Callable[[Array, Array, Array], bool]  # of the centres before and after, and the labels
GainsLittle = Callable[[Array, Array, Array, Array], bool]  # of those, and the clusters' weights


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
) -> Clustering:
    """Move centres to their clusters' centroids until no label changes, or they have `settled`.

    A move that `gains_little` is not made, since exact labels for it would cost a pass.
    """
    key = (points.loss.recipe[1], centres, max_iter, smooth.last, smooth.early) if journal else ()
    first, centres, has_moved = (journal and journal.recall(key)) or (1, centres, True)
    partition = partition_of(points, centres, smooth)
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
            return Clustering(last, on_host(partition.labels), step - 1, True)
        has_moved = partition.relabel(centres)
        if not smooth.is_final(step):
            continue
        is_fixed = (is_precise and not has_moved) or not (centres != last).any()
        if is_fixed or (
            settled and partition.totals.all() and settled(last, centres, partition.labels)
        ):
            return Clustering(centres, on_host(partition.labels), step, True)
    return Clustering(centres, on_host(partition.labels), max_iter, False)
