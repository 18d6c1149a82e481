"""A lean install, and a cache that was filled in advance."""

import importlib
import logging
import subprocess
import sys
import tomllib
from pathlib import Path

import numba
import numpy as np

from dualflat.engine import precompiling
from dualflat.numeric import compiled

ROOT = Path(__file__).parents[1]
ABSENT = "pyarrow matplotlib skimage PIL jinja2 chardet clevercsv python_calamine pandas polars"
LEAN_JOB = """
import sys
sys.modules.update(dict.fromkeys(sys.argv[2:]))  # so that importing one fails
import numpy as np, dualflat as df, dualflat.cli.app, dualflat.cli.compiling

model = df.load(sys.argv[1])
assert np.isfinite(model.score_samples([[np.nan, *model.means_[0, 1:]]]))
assert "numba" not in sys.modules

groups = np.arange(200) % 2
X = np.random.default_rng(0).gamma(5 + 95 * groups[:, None], size=(200, 2))
for model in df.GaussianMixture(2), df.MixtureModel(2, "auto"), df.BregmanKMeans(2, "kl"):
    df.save(model.set_params(n_init=1, random_state=0).fit(X), "model")
    assert (df.load("model").predict(X) == groups).mean() in (0, 1)
"""


def test_a_lean_install_fits_and_scores_arrays(tmp_path):
    saved = ROOT / "tests/api/version_3/gaussian.dualflat"
    command = [sys.executable, "-c", LEAN_JOB, saved, *ABSENT.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_lean_requirements_are_among_the_full_ones():
    full = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    lean = (ROOT / "requirements-lean.txt").read_text().splitlines()[1:]
    left_out = {line.split(">")[0] for line in set(full) - set(lean)}
    assert set(lean) < set(full)
    assert left_out == {
        *("pyarrow", "matplotlib", "scikit-image", "pillow", "jinja2"),
        *("chardet", "clevercsv", "python-calamine"),
    }


def test_every_kernel_is_found():
    ours = {kernel.module for kernel in compiled.KERNELS if kernel.module.startswith("dualflat")}
    assert len(ours) > 30
    assert ours <= set(precompiling.modules_with_kernels())


def test_a_cache_is_read_from_a_folder_that_cannot_be_written(tmp_path, monkeypatch, caplog):
    (tmp_path / "doubling.py").write_text("def double(x):\n    return 2 * x\n")
    monkeypatch.syspath_prepend(tmp_path)
    double = importlib.import_module("doubling").double
    caplog.set_level(logging.INFO, "dualflat.compiling")
    compiled.Kernel(double, (np.float64,)).build()

    def refuse(self):
        raise PermissionError

    # Root, as which tests may run, can write anywhere.
    monkeypatch.setattr(numba.core.caching._CacheLocator, "ensure_cache_path", refuse)
    assert compiled.Kernel(double, (np.float64,)).build()(2.0) == 4
    assert caplog.messages == ["compiling double"]
