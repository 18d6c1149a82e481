"""EM, k-means and search on a GPU, beside the peers that use one. It ends within six minutes.

Every contestant starts with float32 rows on the card. With no GPU it runs at a thousandth of the
size, which shows only that it works.
"""

import logging
import multiprocessing
import os
from functools import partial

import numpy as np

from benchmarks.harness import best_time, duration, header, isolated, ratio, row

MIXTURES = [(10**7, 5, 32, "full"), (10**7, 16, 64, "full")]
MIXTURES += [(4 * 10**6, 60, 1024, "diag"), (10**6, 768, 256, "diag")]
CLUSTERS = [(10**7, 16, 64), (4 * 10**6, 128, 1024), (10**6, 768, 4096)]
SEARCH = 10**6, 128, 10_000
FEW, MANY, LLOYD = 2, 7, 20  # steps


def histograms(n, d, k):
    """Positive rows about k centres, and k of them to start from."""
    import torch

    where, n = ("cuda", n) if torch.cuda.is_available() else ("cpu", max(n // 1000, 3 * k))
    torch.manual_seed(0)
    centres = torch.randn(k, d, device=where) * 4 / d**0.5
    X = torch.randn(n, d, device=where).add_(centres[torch.randint(k, (n,), device=where)])
    X = X.mul_(0.25).exp_()
    return X, X[:k].clone()


def timed(work, least=2):
    import torch

    def waited():
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()

    return best_time(waited, 0, least)


# Each fits so many steps from the means and unit covariances; or with no steps, by its defaults.


def dualflat(X, means, form, steps=None):
    from dualflat import GaussianMixture

    (k, d), settings = means.shape, {}
    if steps:
        settings = {"means_init": means.cpu().numpy(), "weights_init": np.full(k, 1 / k)}
        settings |= {"precisions_init": unit(k, d, form), "max_iter": steps, "tol": 0}
    GaussianMixture(k, covariance_type=form, random_state=0, **settings).fit(X)


def unit(k, d, form):
    return np.tile(np.eye(d, dtype="f4"), (k, 1, 1)) if form == "full" else np.ones((k, d), "f4")


def pomegranate(X, means, form, steps=None):
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel

    covs = X.new_tensor(unit(*means.shape, form))
    starts = zip(means.clone(), covs, strict=True) if steps else [(None, None)] * len(means)
    parts = [Normal(*start, form, min_cov=1e-6, check_data=False) for start in starts]
    settings = {"max_iter": steps, "tol": -np.inf} if steps else {}
    GeneralMixtureModel(parts, check_data=False, **settings).to(X.device).fit(X)


def torchgmm(X, means, form, steps=None):
    from torchgmm.bayes import GaussianMixture

    trainer = {"accelerator": X.device.type, "devices": 1, "enable_progress_bar": False}
    trainer |= {"max_epochs": steps} if steps else {}
    # It takes no covariances to start from.
    settings = {"init_means": means, "convergence_tolerance": 0} if steps else {}
    GaussianMixture(len(means), covariance_type=form, trainer_params=trainer, **settings).fit(X)


def gmmx(X, means, form, steps=None):
    os.environ |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "PJRT_NPROC": "8"}
    import jax.numpy as jnp
    from gmmx import EMFitter, GaussianMixtureModelJax, GaussianMixtureSKLearn

    k, X = len(means), jnp.from_dlpack(X)
    if not steps:
        return GaussianMixtureSKLearn(k, covariance_type=form, random_state=0).fit(X)
    start = means.cpu().numpy(), unit(*means.shape, form), np.full(k, 1 / k)
    model = GaussianMixtureModelJax.from_squeezed(*start, form)
    if int(EMFitter(max_iter=steps, tol=0).fit(X, model).n_iter) != steps:
        raise FloatingPointError("it stopped early, on a NaN")


def em_step(fit, job):
    X, means = histograms(*job[:3])
    few, many = (timed(partial(fit, X, means, job[3], steps)) for steps in (FEW, MANY))
    return (many - few) / (MANY - FEW)


def em_default(fit, job):
    return timed(partial(fit, *histograms(*job[:3]), job[3]), 1)


def our_clusters(divergence, is_default, job):
    from dualflat import BregmanKMeans

    X, centres = histograms(*job)
    settings = {} if is_default else {"init": centres.cpu().numpy(), "max_iter": LLOYD, "tol": 0}
    model = BregmanKMeans(job[2], divergence, random_state=0, **settings)
    return timed(lambda: model.fit(X), 2 - is_default)


def flash_clusters(is_default, job):
    from flash_kmeans import FlashKMeans, batch_kmeans_Euclid

    X, centres = histograms(*job)
    if is_default:
        return timed(lambda: FlashKMeans(job[1], job[2], device=X.device).fit(X), 1)
    return timed(lambda: batch_kmeans_Euclid(X[None], job[2], LLOYD, 0, centres[None]))


def searched():
    X = histograms(SEARCH[0] + SEARCH[2], SEARCH[1], 1000)[0]
    return X[len(X) // 101 :], X[: len(X) // 101]


def our_search():
    from dualflat import BregmanNeighbors

    stored, queries = searched()
    index = BregmanNeighbors(10, "kl").fit(stored)
    return timed(lambda: index.kneighbors(queries))


def plain_search():
    stored, queries = searched()
    sums, logs = stored.sum(1), stored.log().T
    return timed(
        lambda: [
            sums.addmm(own, logs, alpha=-1).topk(10, largest=False) for own in queries.split(2000)
        ]
    )


def jobs_of(name):
    """By key, with those that have a target first."""
    if name == "others":
        jobs = {("lloyd", job): partial(flash_clusters, False, job) for job in CLUSTERS}
        defaults = {("k-means", job): partial(flash_clusters, True, job) for job in CLUSTERS}
        return jobs | {("search", SEARCH): plain_search} | defaults
    fit = dualflat if name in ("torch", "triton") else globals()[name]
    jobs = {("step", job): partial(em_step, fit, job) for job in MIXTURES}
    defaults = {("mixture", job): partial(em_default, fit, job) for job in MIXTURES}
    if fit is dualflat:
        for job in CLUSTERS:
            jobs["lloyd", job] = partial(our_clusters, "squared_euclidean", False, job)
            jobs["kl", job] = partial(our_clusters, "kl", False, job)
            defaults["k-means", job] = partial(our_clusters, "squared_euclidean", True, job)
        jobs["search", SEARCH] = our_search
    return jobs | dict(sorted(defaults.items(), key=lambda item: item[0][1][2]))


def contest(name, found):
    """Each result is handed in at once, so that the time limit loses only the later ones."""
    import torch

    logging.disable(logging.INFO)  # torchgmm's trainer would bury the tables
    os.environ["DUALFLAT_KERNELS"] = "triton" if name == "triton" else "torch"
    for key, job in jobs_of(name).items():
        try:
            found[name, *key] = job()
        except Exception as error:
            found[name, *key] = f"failed ({type(error).__name__})"
        torch.cuda.empty_cache()


LIMITS = {"triton": 85, "torch": 75, "others": 45, "gmmx": 45, "pomegranate": 45, "torchgmm": 45}
PEERS = ["gmmx", "pomegranate", "torchgmm"]
TABLES = [
    ("An EM step from one start; the target is 3×", "step", MIXTURES, PEERS),
    ("A default mixture", "mixture", MIXTURES, PEERS),
    ("20 steps of k-means against flash-kmeans; the target is 2×", "lloyd", CLUSTERS, ["others"]),
    ("The same under KL, whose target is 1.3 times the time above", "kl", CLUSTERS, []),
    ("Default k-means against flash-kmeans", "k-means", CLUSTERS, ["others"]),
    (
        "KL 10-NN against a float32 product and topk; the target is 2×",
        "search",
        [SEARCH],
        ["others"],
    ),
]


def main() -> None:
    with multiprocessing.get_context("spawn").Manager() as manager:
        shared = manager.dict()
        for name, limit in LIMITS.items():
            isolated(contest, name, shared, limit=limit)
        found = dict(shared)
    for title, kind, jobs, peers in TABLES:
        titles = ["peer" if name == "others" else name for name in peers]
        header(
            title, "job", "PyTorch", "Triton", *titles, *["our best against theirs"] * bool(peers)
        )
        for job in jobs:
            times = [
                found.get((name, kind, job), "timed out") for name in ["torch", "triton", *peers]
            ]
            ours, theirs = (
                min((t for t in own if not isinstance(t, str)), default="none")
                for own in (times[:2], times[2:])
            )
            row(job, *map(duration, times), *[ratio(theirs, ours)] * bool(peers))
