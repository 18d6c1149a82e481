"""A new process loads a saved model and answers five rows, with an empty cache of kernels."""

import compileall
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import sklearn.cluster
import sklearn.mixture

import dualflat as df
from benchmarks.harness import duration, header, row

ROUNDS = 3
JOB = """
import os, pickle, sys, time, {library}
model = {library}.load(sys.argv[1] + ".model")
rows, with_nan = pickle.load(open(sys.argv[1] + ".rows", "rb"))
model.predict(rows)
print(time.time())
if with_nan is not None:
    model.score_samples(with_nan)
print(time.time(), flush=True)
os._exit(0)
"""


def cases() -> dict:
    """Each model, its table, and the name of its peer."""
    rng = np.random.default_rng(0)
    groups = rng.integers(4, size=(1000, 1))
    X, positive = (
        rng.normal(4 * groups, size=(1000, 10)),
        rng.gamma(3 + 6 * groups, size=(1000, 10)),
    )
    table = pd.DataFrame(X[:, :3], columns=list("abc")).assign(
        visits=rng.poisson(positive[:, 0]), plan=np.array(list("wxyz"))[groups[:, 0]]
    )
    return {
        "their mixture": (sklearn.mixture.GaussianMixture(4), X, None),
        "their k-means": (sklearn.cluster.KMeans(8), X, None),
        "Gaussian mixture": (df.GaussianMixture(4), X, "their mixture"),
        "gamma mixture": (df.MixtureModel(4, "gamma"), positive, "their mixture"),
        "automatic model of a data frame": (df.MixtureModel(4, "auto"), table, "their mixture"),
        "k-means": (df.BregmanKMeans(8), X, "their k-means"),
    }


def save(model, X, is_ours: bool, path: Path) -> None:
    (df.save if is_ours else joblib.dump)(model.set_params(random_state=0).fit(X), f"{path}.model")
    with_nan = None
    if is_ours and hasattr(model, "score_samples"):
        with_nan = X[:5].copy()
        getattr(with_nan, "iloc", with_nan)[0, 0] = np.nan
    Path(f"{path}.rows").write_bytes(pickle.dumps((X[:5], with_nan)))


def answer_times(is_ours: bool, path: Path) -> tuple[float, float]:
    """From the start of Python to the first answer, and from that to the answer with NaN."""
    job = JOB.format(library="dualflat" if is_ours else "joblib")
    with tempfile.TemporaryDirectory() as cache:
        start = time.time()
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        said = subprocess.check_output([sys.executable, "-c", job, path], env=environment)
        assert not any(Path(cache).iterdir()), "a kernel was compiled or loaded"
    first, second = map(float, said.split())
    return first - start, second - first


def main() -> None:
    # pip compiles what it installs, as it did for scikit-learn, but not an editable install.
    compileall.compile_dir(Path(df.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        jobs = cases()
        for name, (model, X, peer) in jobs.items():
            save(model, X, bool(peer), Path(folder, name))
        rounds = [  # in turn, so that a slow spell of the machine falls on all alike
            {
                name: answer_times(bool(peer), Path(folder, name))
                for name, (*_, peer) in jobs.items()
            }
            for _ in range(ROUNDS)
        ]

    def median(name: str, which: int = 0) -> float:
        return statistics.median(times[name][which] for times in rounds)

    header("The first answer", "model", "dualflat", "scikit-learn", "later by", "then with NaN")
    for name, (model, _, peer) in jobs.items():
        if peer:
            ours, theirs = median(name), median(peer)
            with_nan = duration(median(name, 1)) if hasattr(model, "score_samples") else ""
            row(name, duration(ours), duration(theirs), f"{ours - theirs:+.2f} s", with_nan)
