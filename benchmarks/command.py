"""`dualflat fit` against a pandas and scikit-learn script, each as a whole process."""

import compileall
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import dualflat
from benchmarks.data import FOLDER
from benchmarks.harness import best_time, duration, header, row

SCRIPT = """
import sys, pandas
from sklearn.mixture import GaussianMixture
table = pandas.read_csv(sys.argv[1])
model = GaussianMixture(int(sys.argv[2]), random_state=0).fit(table)
print(model.weights_, pandas.DataFrame(model.means_, columns=table.columns))
"""


def seconds(*arguments) -> float:
    command = [sys.executable, *map(str, arguments)]
    return best_time(lambda: subprocess.run(command, check=True, capture_output=True), 6, 3)


def simulated(path: Path, spread: float) -> Path:
    """Eight groups of random shape, whose centres scatter by `spread` of their widths."""
    rng = np.random.default_rng(0)
    shapes = np.eye(10) + rng.normal(size=(8, 10, 10)) / 5
    parts = [rng.normal(size=(125_000, 10)) @ A + spread * rng.normal(size=10) for A in shapes]
    table = pd.DataFrame(rng.permutation(np.vstack(parts)), columns=list("abcdefghij"))
    table.to_csv(path, index=False, float_format="%.6f")
    return path


def main() -> None:
    # pip compiles what it installs, as it did for the script's libraries, but not an editable
    # install.
    compileall.compile_dir(Path(dualflat.__file__).parent, quiet=1)
    header("The command", "table", "dualflat", "script", "share of its time")
    with tempfile.TemporaryDirectory() as folder:
        jobs = {
            "Old Faithful, k = 2": (FOLDER / "classic/faithful.csv", 2),
            "1e6 × 10, k = 8, overlapping": (simulated(Path(folder, "a.csv"), 0.7), 8),
            "1e6 × 10, k = 8, far apart": (simulated(Path(folder, "b.csv"), 3), 8),
        }
        for name, (path, k) in jobs.items():
            if path.exists():
                ours, theirs = (
                    seconds("-m", "dualflat", "fit", path, "-k", k),
                    seconds("-c", SCRIPT, path, k),
                )
                row(name, duration(ours), duration(theirs), f"{ours / theirs:.2f}")
