import os
import signal
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from members import blobs
from numpy.testing import assert_allclose, assert_array_equal
from source_cases import N, assert_same, case, fitted, k_means

from dualflat import GaussianMixture, MixtureModel, load
from dualflat.cli.app import app
from dualflat.fitting.em import EMStep

SIZES = (1, 0, 399, N - 400)
# Dask leaves sockets to the garbage collector when a worker dies.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 100}
    with (
        # Dask hands a partition to an idle worker if it reckons that quicker than waiting, which
        # depends on the machine's load. Told of a slow network, it moves only what a graph needs.
        dask.config.set({"distributed.scheduler.bandwidth": "1 kB"}),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.long_unless("full")
@pytest.mark.parametrize("name", ["full", "far apart", "gamma", "negative binomial", "product"])
def test_an_array_gives_the_fit_in_memory(name, client):
    model, X, weights = case(name, True, True)
    found = fitted(model, da.from_array(X, (SIZES, 2)), da.from_array(weights, 500))
    assert_same(found, fitted(model, X, weights))


@pytest.mark.long
def test_k_means_and_lazy_answers(client):
    model, X, weights = k_means("kl")
    expected, spread = fitted(model, X, weights), da.from_array(X, (SIZES, 3))
    assert_same(fitted(model, spread, weights), expected)
    labels, before = model.predict(spread), model.predict(X)
    fitted(model, X[::-1] + 1)
    assert isinstance(labels, da.Array)
    assert_array_equal(labels.compute(), before)
    assert_allclose(model.transform(spread).compute(), model.transform(X))


@pytest.mark.long
def test_a_frame_with_text_and_weights(client, rng):
    old = np.arange(600) % 2
    table = pd.DataFrame({"x": rng.normal(9 * old), "kind": np.where(old, "p", "q"), "w": 1 + old})
    frame = dd.from_pandas(table.set_index(table.index + 5), 3)
    model = MixtureModel(2, "auto", random_state=0).fit(frame, sample_weight="w")
    assert_allclose(model.mixture_.weights, [2 / 3, 1 / 3], atol=1e-3)
    assert list(frame.assign(group=model.predict(frame)).compute().group) == list(1 - old)
    assert_allclose(model.predict_proba(frame).compute(), model.predict_proba(table))
    assert model.score(frame) == pytest.approx(model.score(table))


def test_rows_stay_on_the_workers(client):
    X = da.random.default_rng(0).normal(size=(2_000_000, 2), chunks=(250_000, 2))

    def sent():
        logs = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
        return sum(logs.values())

    before = sent()
    fitted(MixtureModel(2, n_init=1, max_iter=3, random_state=0), X)
    assert sent() - before < X.nbytes / 4


def test_a_bad_row_is_placed(client):
    X = np.ones((100, 1))
    X[57] = -1
    with pytest.raises(ValueError, match=r"partition 2: gamma needs .* row 7, column 0"):
        MixtureModel(1, "gamma").fit(da.from_array(X, 25))


@pytest.mark.parametrize("name", ["t.parquet", "t.csv"])
def test_the_command(name, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(blobs(np.random.default_rng(0), N, 3, 3, 9)[0], columns=list("abc"))
    table.to_parquet(name, row_group_size=300) if "parquet" in name else table.to_csv(
        name, index=False
    )
    line = f"fit {name} -k 3 --family gaussian --model m --scheduler {client.scheduler.address}"
    app(line.split(), standalone_mode=False)
    assert load("m").score(table) == pytest.approx(GaussianMixture(3).fit(table).score(table), 1e-6)


@pytest.mark.long
@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGKILL")
def test_killing_a_worker_changes_nothing(client, monkeypatch):
    model, X, weights = case("full", True, True)
    spread = da.from_array(X, (100, 3))
    expected, steps, step = fitted(model, spread, weights), [], EMStep.step

    def fatal(*arguments):
        if len(steps) == 2:
            os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)
        steps.append(None)
        return step(*arguments)

    monkeypatch.setattr(EMStep, "step", fatal)
    before = set(client.run(os.getpid).values())
    np.testing.assert_equal(fitted(model, spread, weights), expected)
    assert before - set(client.run(os.getpid).values())
