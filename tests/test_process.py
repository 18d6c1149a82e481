"""A fit leaves the user's process as it found it, and copes with the one that it is given."""

import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pytest
from PIL import Image
from threadpoolctl import threadpool_info, threadpool_limits

import dualflat as df
from dualflat.io.journal import Journal
from dualflat.numeric import memory


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.stderr == ""
    return done.stdout.strip()


def blas_threads():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


def test_the_user_can_limit_blas_after_dask_has_predicted(rng, two_blas_threads):
    X, before = rng.normal(size=(4000, 2)), blas_threads()
    model = df.GaussianMixture(2, n_init=1).fit(X)
    for limit in 1, 2, 1:  # leaving a limit frees BLAS for the next thread to take
        model.predict(da.from_array(X, X.shape)).compute()
        assert blas_threads() == before
        with threadpool_limits(limit):
            assert blas_threads() == {limit}


@pytest.mark.parametrize("job", ["read", "fit", "classify"])
def test_threads_leave_the_warning_filters_alone(job, tmp_path, rng):
    pixels = rng.integers(256, size=(300, 300, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    work = {
        "read": lambda _: df.vision.read_image(tmp_path / "a.png"),
        "fit": lambda _: df.vision.ImageMixture(2).fit(pixels[:20, :20]),
        "classify": lambda _: df.MixtureClassifier(1).fit(pixels[0], np.arange(300) % 2),
    }[job]
    work(0)
    with warnings.catch_warnings():
        before, seen = warnings.filters, set()
        with ThreadPoolExecutor(2) as pool:
            for _ in pool.map(work, range(20)):
                seen.add(warnings.filters is before)
        assert seen == {True}


@pytest.mark.long_if("nbc")
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_an_empty_cache_file_is_compiled_again(suffix, tmp_path):
    (script := tmp_path / "double.py").write_text(
        "import numpy as np\n"
        "from dualflat.numeric.compiled import kernel\n"
        "print(kernel(np.float64)(lambda x: 2 * x)(2.0))\n"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    python(script, env=environment)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(b"")
    assert python(script, env=environment) == "4.0"
    assert file.stat().st_size


@pytest.mark.parametrize("kind", [df.GaussianMixture, df.BregmanKMeans])
def test_a_second_fit_in_one_checkpoint_is_refused_at_the_start(kind, tmp_path, rng, monkeypatch):
    X, note = rng.normal(size=(500, 2)), Journal.note
    is_under_way, may_go_on = threading.Event(), threading.Event()

    def paused(*arguments):
        note(*arguments)
        is_under_way.set()
        may_go_on.wait(30)

    def fit(rows):
        return kind(3, n_init=1, random_state=0, checkpoint=tmp_path / "c").fit(rows)

    monkeypatch.setattr(Journal, "note", paused)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(fit, X)
        assert is_under_way.wait(60)
        with pytest.raises(ValueError, match="another fit is using the checkpoint"):
            fit(lambda: pytest.fail("the second fit read its rows"))
        may_go_on.set()
        assert first.result().converged_
    assert not (tmp_path / "c").exists()


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": 2e9}),
        ("0::/pod/app", {"pod/app/memory.max": "max", "pod/memory.max": 2e9}),
        ("5:cpu:/x\n4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 2e9}),
    ],
)
def test_a_containers_limit_counts(membership, files, tmp_path, monkeypatch):
    for name, limit in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{limit if limit == 'max' else int(limit)}\n")
    (tmp_path / "cgroup").write_text(membership)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    with pytest.raises(ValueError, match="needs about 3 GB, and this machine has 2 GB"):
        df.pairwise(np.ones((20_000, 1)), divergence="kl")


@pytest.mark.long
def test_a_fit_outlives_the_main_thread(tmp_path, rng):
    np.savetxt(tmp_path / "t.csv", rng.normal(size=(200_000, 2)), "%.4f", ",")
    code = """
import threading, warnings, dualflat
def fit():
    threading.main_thread().join()
    warnings.simplefilter("ignore")
    print(dualflat.GaussianMixture(2, n_init=1, n_jobs=2).fit("t.csv").n_samples_seen_)
threading.Thread(target=fit).start()
"""
    assert python("-c", code, cwd=tmp_path) == "200000.0"
