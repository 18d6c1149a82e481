"""Rows that are not one array in memory: Parquet, memory maps, Dask, streams and tensors."""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import best_time, duration, header, isolated, per_step, ratio, row


def blobs(n: int, d: int, k: int, seed: int = 0, spread: float = 3):
    centres, rng = (
        spread * np.random.default_rng(0).normal(size=(k, d)),
        np.random.default_rng(seed + 1),
    )
    return centres[rng.integers(k, size=n)] + rng.normal(size=(n, d))


def steps_from(start, **settings):
    from dualflat import MixtureModel

    return lambda X, steps: MixtureModel(init=start, max_iter=steps, tol=0, **settings).fit(X)


def start_for(d: int, k: int):
    from dualflat import MixtureModel

    return MixtureModel(k, n_init=1, max_iter=2, random_state=0).fit(blobs(20_000, d, k)).mixture_


def write_parquet(folder: Path, files: int) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    for number in range(files):
        table = pa.table(list(blobs(2_000_000, 5, 16, number).T), list("abcde"))
        pq.write_table(table, folder / f"{number:03}.parquet", use_dictionary=False)


def from_parquet(folder: Path):
    from dualflat import GaussianMixture

    start = time.perf_counter()
    model = GaussianMixture(16, random_state=0).fit(folder)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000  # in kB on Linux
    return duration(time.perf_counter() - start), model.n_iter_, f"{peak:.0f} MB"


def parquet() -> None:
    header(
        "A default fit to Parquet, 5 columns, k = 16",
        "rows",
        "time",
        "iterations",
        "peak resident size",
    )
    for files in 5, 50:
        with tempfile.TemporaryDirectory() as folder:
            isolated(write_parquet, Path(folder), files)
            found = isolated(from_parquet, Path(folder), limit=600)
            row(f"{2 * files}e6", *([found] if isinstance(found, str) else found))


def rates():
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    from dualflat import Chunks

    X, fit, found = blobs(20_000_000, 5, 16), steps_from(start_for(5, 16)), {}
    found["memory, two threads"] = per_step(lambda steps: fit(X, steps))
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "x.npy"), X)
        mapped = np.load(path, mmap_mode="r")
        found["memory map"] = per_step(lambda steps: fit(mapped, steps))
        found["memory map, in checked chunks"] = per_step(lambda steps: fit(Chunks(mapped), steps))
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(2, threads_per_worker=1, **settings) as cluster, Client(cluster):
        parts = [
            da.map_blocks(
                lambda i=i: blobs(2_500_000, 5, 16, i), chunks=(2_500_000, 5), dtype=float
            )
            for i in range(8)
        ]
        wait(spread := da.concatenate(parts).persist())
        found["two Dask workers of one thread"] = per_step(lambda steps: fit(spread, steps))
    return found


def streams(n: int, d: int, k: int, size: int):
    from sklearn.cluster import MiniBatchKMeans

    from dualflat import BregmanKMeans

    X, results = blobs(n, d, k, spread=2), []
    for kind, options in (BregmanKMeans, {}), (MiniBatchKMeans, {"compute_labels": False}):

        def streamed(seed=0, kind=kind, options=options):
            model = kind(k, random_state=seed, **options)
            for start in range(0, n, size):
                model.partial_fit(X[start : start + size])
            return model

        results += [best_time(streamed), np.mean([-streamed(seed).score(X) for seed in range(10)])]
    return duration(results[0]), ratio(results[2], results[0]), f"{results[1] / results[3]:.3f}"


def one_pass():
    from dualflat import GaussianMixture

    X, model = blobs(1_000_000, 5, 16, spread=1.5), GaussianMixture(16, random_state=0)
    start = time.perf_counter()
    for chunk in np.split(X, 1000):
        model.partial_fit(chunk)
    seconds = time.perf_counter() - start
    return duration(
        seconds
    ), f"{GaussianMixture(16, random_state=0).fit(X).score(X) - model.score(X):.4f}"


def main() -> None:
    parquet()
    header("An EM iteration, 2e7 × 5, k = 16", "rows in", "time", "share of the rate")
    found = isolated(rates, limit=600)
    for name, seconds in found.items():
        row(name, duration(seconds), f"{found['memory, two threads'] / seconds:.0%}")
    header(
        "k-means by partial_fit",
        "rows × columns, k",
        "chunk",
        "time",
        "against MiniBatchKMeans",
        "loss over its",
    )
    for job in (1_000_000, 16, 16, 1024), (1_000_000, 16, 16, 20_000), (300_000, 64, 100, 4096):
        row(f"{job[0]:,} × {job[1]}, {job[2]}", job[3], *isolated(streams, *job))
    header(
        "A mixture by partial_fit, 1e6 × 5 in 1,000 chunks, k = 16",
        "time",
        "nats a row below the batch fit",
    )
    row(*isolated(one_pass))
