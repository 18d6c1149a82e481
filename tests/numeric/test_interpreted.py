"""A few rows are scored by kernels that run as Python, and get the compiled kernels' answers."""

import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import dualflat as df
from dualflat.numeric import compiled, interpreted, native


@pytest.fixture
def forget_kernels(monkeypatch):
    """Call it to be as a new process with an empty cache. It returns the list of later builds."""

    def forget():
        builds, build = [], native.build

        def noted(function, arguments, may_compile=True):
            if not may_compile:
                raise native.NotCached
            builds.append((function.__name__, threading.current_thread().name))
            return build(function, arguments)

        monkeypatch.setattr(interpreted, "ALWAYS_COMPILE", False)
        monkeypatch.setattr(native, "build", noted)
        for kernel in compiled.KERNELS:
            for name, value in ("compiled", None), ("_steps", 0), ("_may_be_cached", True):
                monkeypatch.setattr(kernel, name, value)
        return builds

    monkeypatch.setattr(interpreted, "ALWAYS_COMPILE", True)
    return forget


_rng = np.random.default_rng(0)
GROUP = np.arange(150) % 2
POSITIVE = _rng.gamma(3 + 9 * GROUP[:, None], size=(150, 3))
COUNTS = _rng.poisson(POSITIVE).astype(float)
TABLE = pd.DataFrame({"x": POSITIVE[:, 0], "n": COUNTS[:, 1], "kind": np.array(["a", "b"])[GROUP]})
QUICK = {"n_init": 1, "tol": 1e-3}
MODELS = {
    "full": (df.GaussianMixture(2, **QUICK), POSITIVE),
    "diagonal": (df.GaussianMixture(2, covariance_type="diag", **QUICK), POSITIVE),
    "far apart": (df.GaussianMixture(2, **QUICK), POSITIVE + 1e6 * GROUP[:, None]),
    "variational": (df.BayesianGaussianMixture(2), POSITIVE),
    **{name: (df.MixtureModel(2, name, **QUICK), POSITIVE) for name in ("gamma", "student_t")},
    **{name: (df.MixtureModel(2, name, **QUICK), COUNTS) for name in ("poisson", "categorical")},
    "automatic": (df.MixtureModel(2, "auto", **QUICK), TABLE),
    "outliers": (df.MixtureOutlierDetector(n_jobs=2), POSITIVE),
    "classifier": (df.MixtureClassifier(1), POSITIVE),
    "k-means": (df.BregmanKMeans(3), POSITIVE),
    "k-means under KL": (df.BregmanKMeans(60, "kl"), POSITIVE),
}
QUESTIONS = "predict", "predict_proba", "score_samples", "transform"


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_answers_with_no_compiling(name, forget_kernels, tmp_path):
    model, X = MODELS[name]
    df.save(model.set_params(random_state=0).fit(X, GROUP), tmp_path / "model")
    rows = X[:60].copy()
    if "k-means" not in name:
        (rows.iloc if X is TABLE else rows)[[0, 1, 1], [0]] = np.nan
    questions = [question for question in QUESTIONS if hasattr(model, question)]
    expected = [getattr(model, question)(rows) for question in questions]
    builds = forget_kernels()
    loaded = df.load(tmp_path / "model")
    for question, answer in zip(questions, expected, strict=True):
        assert_allclose(getattr(loaded, question)(rows), answer, 1e-11, 1e-13)
    assert builds == []


def test_batches_and_fits_are_compiled(forget_kernels):
    model, builds = df.BregmanKMeans(3, random_state=0).fit(POSITIVE), forget_kernels()
    model.predict(POSITIVE)
    assert builds == [("nearest_by_squares", "MainThread")]
    df.GaussianMixture(1).fit(POSITIVE[:20])
    assert len(builds) > 1


def count_up(out, n):
    for _ in range(2):
        for _ in range(n):
            out[0] += 1


def test_a_job_that_proves_long_starts_again_compiled(forget_kernels, monkeypatch):
    monkeypatch.setattr(compiled, "KERNELS", [])
    monkeypatch.setattr(interpreted, "MOST_STEPS", 1000)
    kernel, builds = compiled.kernel(compiled.writes(1), np.int64)(count_up), forget_kernels()
    with interpreted.allowed():
        kernel(out := np.zeros(1), 600)
    assert (out, builds) == (1200, [("count_up", "MainThread")])


def test_a_kernel_in_steady_use_is_compiled_behind_the_scenes(forget_kernels, monkeypatch):
    monkeypatch.setattr(compiled, "KERNELS", [])
    monkeypatch.setattr(interpreted, "STEADY_STEPS", 1000)
    kernel, builds = compiled.kernel(compiled.writes(1), np.int64)(count_up), forget_kernels()
    out = np.zeros(1)
    with interpreted.allowed():
        for _ in range(12):
            kernel(out, 1)
    for thread in threading.enumerate():
        if thread.name == "dualflat-compiler":
            thread.join()
    assert (out, builds) == (24, [("count_up", "dualflat-compiler")])
    assert compiled.KERNELS[0].compiled is not None
