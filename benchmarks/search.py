"""`BregmanNeighbors` against faiss, scikit-learn and PyTorch, and `Voronoi` against SciPy."""

from functools import partial

import numpy as np

from benchmarks import data
from benchmarks.harness import best_time, duration, header, isolated, ratio, row

JOBS = {
    "histograms": lambda rng: (rng.dirichlet(np.ones(64), n) for n in (100_000, 2000)),
    "points": lambda rng: (rng.random((n, 4)) for n in (1_000_000, 10_000)),
    "pixels": lambda rng: (data.photograph()[:, 2:], data.photograph()[::27, 2:]),
    "digits": lambda rng: (data.digits(), data.digits()),
}


def inputs(job):
    return [np.ascontiguousarray(x) for x in JOBS[job](np.random.default_rng(0))]


def ours(job, divergence, algorithm="auto", with_fit=True):
    from dualflat import BregmanNeighbors

    stored, queries = inputs(job)
    search = BregmanNeighbors(10, divergence, algorithm=algorithm).fit(stored)
    return best_time(
        lambda: (search.fit(stored) if with_fit else search).kneighbors(queries), least=3
    )


def faiss_search(job):
    """KL(q : s) ranks as −⟨q, log s⟩. The lifting and the index are not timed."""
    import faiss

    stored, queries = inputs(job)
    index, queries = faiss.IndexFlatIP(stored.shape[1]), queries.astype(np.float32)
    index.add(np.log(stored).astype(np.float32))
    return best_time(lambda: index.search(queries, 10), least=3)


def euclidean_peer(job):
    """The faster of scikit-learn and SciPy's tree."""
    from scipy.spatial import KDTree
    from sklearn.neighbors import NearestNeighbors

    stored, queries = inputs(job)
    peers = [lambda: NearestNeighbors(n_neighbors=10, n_jobs=-1).fit(stored).kneighbors(queries)]
    if stored.shape[1] < 10:
        quick = {"balanced_tree": False, "compact_nodes": False}
        peers.append(lambda: KDTree(stored, **quick).query(queries, 10, workers=-1))
    return min(map(best_time, peers))


def gaussians():
    """The means and covariances of 100,000 stored Gaussians in 8-D, and of 1,000 queries."""
    rng = np.random.default_rng(0)
    roots = rng.normal(size=(101_000, 8, 8)) * 0.3
    moments = rng.normal(size=(101_000, 8)), roots @ roots.mT + 0.5 * np.eye(8)
    return [x[:100_000] for x in moments], [x[100_000:] for x in moments]


def among_gaussians(n_queries, with_fit=True):
    from dualflat import BregmanNeighbors, families

    stored, queries = (families.Gaussian().at(mean=mean, cov=cov) for mean, cov in gaussians())
    search = BregmanNeighbors(10, "kl").fit(stored)
    return best_time(
        lambda: (search.fit(stored) if with_fit else search).kneighbors(queries[:n_queries]),
        least=3,
    )


def torch_search(n_queries):
    """In float32 and with no checks, at the best of three block sizes. The Cholesky factors are not
    timed. Its time is the same for each query, so that of 10 queries is scaled up."""
    import torch
    from torch.distributions import MultivariateNormal, kl_divergence

    def normals(mean, root):
        return MultivariateNormal(mean, scale_tril=root, validate_args=False)

    stored, queries = (
        (torch.tensor(mean).float(), torch.linalg.cholesky(torch.tensor(cov)).float())
        for mean, cov in gaussians()
    )
    asked = normals(*(x[:10, None] for x in queries))

    def search(size):
        blocks = [normals(*parts) for parts in zip(*(x.split(size) for x in stored), strict=True)]
        table = torch.cat([kl_divergence(asked, block) for block in blocks], dim=1)
        return table.topk(10, largest=False)

    with torch.inference_mode():
        return (
            min(best_time(partial(search, size)) for size in (500, 4000, 25_000)) * n_queries / 10
        )


def diagram(side):
    from scipy import spatial

    from dualflat import geometry

    sites = np.random.default_rng(0).uniform(0.01, 1, (100_000, 2))

    def whole():
        found = geometry.Voronoi(sites, "kl", side=side)
        return found.cells, found.neighbors, found.vertices

    return best_time(whole if side else lambda: spatial.Voronoi(sites))


CASES = [
    (
        "KL, 2,000 in 100,000 × 64, search",
        (ours, "histograms", "kl", "auto", False),
        "faiss",
        (faiss_search, "histograms"),
    ),
    ("the same, with our `fit`", (ours, "histograms", "kl"), "faiss", (faiss_search, "histograms")),
    (
        "KL, 10,000 in 1,000,000 × 4",
        (ours, "points", "kl"),
        "our brute force",
        (ours, "points", "kl", "brute"),
    ),
    *(
        (f"{name}, {title}", (ours, job, name), "Euclidean", (euclidean_peer, job))
        for job, title in [
            ("points", "10,000 in 1,000,000 × 4"),
            ("pixels", "10,122 in 273,280 pixels"),
            ("digits", "1,797 digits"),
        ]
        for name in ("squared_euclidean", "kl")
    ),
    *(
        (title, (among_gaussians, *settings), "torch.distributions", (torch_search, settings[0]))
        for title, *settings in [
            ("KL, 1,000 in 100,000 Gaussians in 8-D, search", 1000, False),
            ("the same, with our `fit`", 1000),
            ("the same, with our `fit` and only 100 queries", 100),
        ]
    ),
    *(
        (
            f"{side} KL diagram of 100,000 sites",
            (diagram, side),
            "SciPy's Euclidean",
            (diagram, None),
        )
        for side in ("right", "left")
    ),
]


def main() -> None:
    header("Ten nearest neighbours, and diagrams", "job", "dualflat", "peer", "ratio")
    for title, mine, peer, theirs in CASES:
        seconds = isolated(*mine)
        row(title, duration(seconds), peer, ratio(isolated(*theirs), seconds))
