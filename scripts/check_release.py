"""Build the distributions, install them in every supported way, and run the main job in each.

Each environment is new, and outside the checkout. uv finds or fetches the interpreters.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

ROOT = Path(__file__).parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]
LIBRARY_JOB = """
import sys, dualflat
from importlib.resources import files
from sklearn.datasets import load_wine
from sklearn.metrics import adjusted_rand_score

assert dualflat.__file__.startswith(sys.prefix)
assert all(files("dualflat").joinpath(name).is_file() for name in ("py.typed", "__init__.pyi"))
X, y = load_wine(return_X_y=True)
dualflat.save(dualflat.MixtureModel(3, "gamma", random_state=0).fit(X), "gamma.dualflat")
assert adjusted_rand_score(y, dualflat.load("gamma.dualflat").predict(X)) > 0.8
assert dualflat.LocalBDA().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
assert len(set(dualflat.BregmanKMeans(3, "kl", random_state=0).fit_predict(X))) == 3
"""


def run(*command, **options) -> str:
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def main_job(venv: Path, folder: Path, prefix: list[str], home: Path) -> None:
    hidden = "PYTHON", "NUMBA", "XDG", "MPL"
    environment = {k: v for k, v in os.environ.items() if not k.startswith(hidden)}

    def call(program: str, *arguments) -> str:
        command = *prefix, venv / "bin" / program, *arguments
        return run(*command, cwd=folder, env=environment | {"HOME": str(home)})

    call("python", ROOT / "examples/wine.py", "wine.csv")
    outputs = "--model", "wine.dualflat", "--report", "wine.html", "--json"
    fitted = json.loads(call("dualflat", "fit", "wine.csv", "-k3", "--describe=cultivar", *outputs))
    assert len(fitted["groups"]) == 3
    assert "data:image" in (folder / "wine.html").read_text(encoding="utf-8")
    assert len(call("dualflat", "predict", "wine.dualflat", "wine.csv").splitlines()) == 179
    call("python", "-c", LIBRARY_JOB)


def check(python: str, requirements: list, is_read_only: bool = False) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, venv, prefix = Path(name), Path(name, "venv"), []
        run(*UV, "venv", "--python", python, venv, cwd=folder)
        run(*UV, "pip", "install", "--link-mode=copy", "--python", venv, *requirements, cwd=folder)
        if is_read_only:  # the home folder too, so that kernels have nowhere to be cached
            run("chmod", "-R", "a-w", venv)
            prefix = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
            assert subprocess.run([*prefix, "test", "-w", venv]).returncode == 1
        main_job(venv, folder, prefix, venv if is_read_only else folder)


def check_lean(python: str, wheel: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        venv = Path(name, "venv")
        run(*UV, "venv", "--python", python, venv, cwd=name)
        for what in ("-r", ROOT / "requirements-lean.txt"), ("--no-deps", wheel):
            run(*UV, "pip", "install", "--python", venv, *what, cwd=name)
        assert "kernels are ready" in run(venv / "bin/dualflat", "compile", cwd=name)
        run(venv / "bin/python", "-c", LIBRARY_JOB, cwd=name)


def main() -> None:
    shutil.rmtree(dist := ROOT / "dist", ignore_errors=True)
    run(*UV, "build", "--out-dir", dist, ROOT)  # the wheel is built from the source archive
    (wheel,), (archive,) = dist.glob("*.whl"), dist.glob("*.tar.gz")
    # The oldest releases may have no wheel for a later Python, and then the next ones stand in.
    lowest = [
        "--resolution=lowest-direct",
        "--only-binary=:all:",
        "-r",
        ROOT / "pyproject.toml",
        wheel,
    ]
    cases = {
        **{f"the wheel on {v}": (v, [wheel]) for v in ("3.11", "3.12", "3.13")},
        **{f"the git URL on {v}": (v, [f"git+{ROOT.as_uri()}"]) for v in ("3.11", "3.12", "3.13")},
        **{f"the lowest dependencies on {v}": (v, lowest) for v in ("3.11", "3.12", "3.13")},
        "the source archive, read-only, on 3.12": ("3.12", [archive], True),
    }
    jobs = {label: partial(check, *case) for label, case in cases.items()}
    jobs["the lean install on 3.11"] = partial(check_lean, "3.11", wheel)
    for label, job in jobs.items():
        if all(word in label for word in sys.argv[1:]):
            job()
            print("passed:", label, flush=True)


if __name__ == "__main__":
    main()
