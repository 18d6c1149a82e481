"""Whole jobs: a default fit, small work, memory, and starting up."""

import importlib
import os
import subprocess
import sys
import tempfile
import threading
import time

from benchmarks import data
from benchmarks.harness import best_time, duration, header, isolated, ratio, row

MODULES = "dualflat", "sklearn.mixture"
SKLEARN_DEFAULTS = {"tol": 1e-3, "reg_covar": 1e-6, "n_init": 1, "init_params": "kmeans"}


def default_fit(module):
    X = data.photograph()
    model = importlib.import_module(module).GaussianMixture(32, reg_covar=1e-6, random_state=0)
    return best_time(lambda: model.fit(X)), model.score(X)


def small_work(module):
    X = data.clusters(272, 2, 2)
    model = importlib.import_module(module).GaussianMixture(2, random_state=0, **SKLEARN_DEFAULTS)
    return best_time(lambda: model.fit(X)), best_time(lambda: model.score_samples(X[:1]))


def large_fit(n):
    """Seconds, and the most resident memory beyond that held once the input was built."""
    import psutil

    from dualflat import GaussianMixture

    X, process, done = data.clusters(n, 5, 32), psutil.Process(), threading.Event()
    before = peak = process.memory_info().rss

    def watch():
        nonlocal peak
        while not done.wait(0.005):
            peak = max(peak, process.memory_info().rss)

    threading.Thread(target=watch).start()
    start = time.perf_counter()
    GaussianMixture(32, random_state=0).fit(X)
    done.set()
    return time.perf_counter() - start, peak - before


def script_time(setup, statement, **environment):
    code = f"from time import time; {setup}; t = time(); {statement}; print(time() - t)"
    command = [sys.executable, "-W", "ignore", "-c", code]
    return float(subprocess.check_output(command, env=os.environ | environment))


def main() -> None:
    header("Whole jobs", "job", "dualflat", "peer", "ratio")
    ours, theirs = (isolated(default_fit, module) for module in MODULES)
    cells = (
        f"{duration(seconds)}, log-likelihood {score:.3f}" for seconds, score in (ours, theirs)
    )
    row("default fit of the photograph, `reg_covar=1e-6`", *cells, ratio(theirs[0], ours[0]))

    ours, theirs = (isolated(small_work, module) for module in MODULES)
    for i, job in enumerate(("fit of 272 × 2, scikit-learn's settings", "scoring one row")):
        row(job, duration(ours[i]), duration(theirs[i]), ratio(theirs[i], ours[i]))

    ours, theirs = (
        min(script_time("pass", f"import {name}") for _ in range(5))
        for name in ("dualflat", "numpy")
    )
    row(
        "`import dualflat`, against `import numpy`",
        duration(ours),
        duration(theirs),
        ratio(theirs, ours),
    )

    for n in (1_000_000, 10_000_000):
        seconds, memory = isolated(large_fit, n)
        row(
            f"default fit of {n:,} × 5, k = 32",
            f"{duration(seconds)}, {memory / 1e6:.0f} MB",
            "",
            "",
        )

    setup = "from benchmarks.data import photograph; X = photograph()[::50]"
    fit = "import dualflat; dualflat.GaussianMixture(8, random_state=0).fit(X).predict(X)"
    with tempfile.TemporaryDirectory() as cache:
        for job in ("first fit on a machine, compiling", "first fit in a later process"):
            row(job, duration(script_time(setup, fit, NUMBA_CACHE_DIR=cache)), "", "")
