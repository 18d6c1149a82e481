"""How much of a default fit only one thread can do, and what all the cores gain.

The serial share is the time outside the folds that threads share, in a fit on one thread.
"""

import os
import time

from benchmarks import data
from benchmarks.harness import duration, header, isolated, row

ROWS = 10_000_000


def measure(job, n_jobs):
    import dualflat
    from dualflat.engine import threads

    X = data.clusters(ROWS, 5, 32)
    model = getattr(dualflat, job)(32, random_state=0, n_jobs=n_jobs)
    model.fit(X[:300_000])  # loads the code
    starts, shared = [], [0.0]
    enter, leave = threads._Team.__enter__, threads._Team.__exit__

    def entered(team):
        starts.append(time.perf_counter())
        return enter(team)

    def left(team, *failure):
        leave(team, *failure)
        start = starts.pop()
        shared[0] += 0 if starts else time.perf_counter() - start

    if n_jobs == 1:
        threads._Team.__enter__, threads._Team.__exit__ = entered, left
    start = time.perf_counter()
    model.fit(X)
    return (seconds := time.perf_counter() - start), 1 - shared[0] / seconds


def main() -> None:
    cores = os.cpu_count()
    header(
        f"{ROWS:,} × 5, k = 32",
        "default fit",
        "one thread",
        "serial share",
        f"{cores} threads gain",
    )
    for job in "GaussianMixture", "BregmanKMeans":
        (one, serial), (every, _) = (isolated(measure, job, n, limit=600) for n in (1, -1))
        row(f"`{job}`", duration(one), f"{serial:.1%}", f"{one / every:.1f}×")
