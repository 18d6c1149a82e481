"""`pairwise` against the usual ways to get the same table."""

import numpy as np

from benchmarks.harness import best_time, duration, header, isolated, ratio, row


def histograms():
    return np.random.default_rng(0).dirichlet(np.ones(128), (2, 5000))


def gaussians():
    rng = np.random.default_rng(0)
    roots = rng.normal(size=(2, 2000, 8, 8))
    return rng.normal(size=(2, 2000, 8)), roots @ roots.mT + np.eye(8)


def ours_on_histograms(name):
    from dualflat import pairwise

    P, Q = histograms()
    return best_time(lambda: pairwise(P, Q, name), least=3)


def ours_on_gaussians(name):
    from dualflat import families, pairwise

    P, Q = (families.Gaussian().at(mean=m, cov=c) for m, c in zip(*gaussians(), strict=True))
    return best_time(lambda: pairwise(P, Q, name), least=3)


def on_both_cores(block):
    """SciPy's loops use one core, but release the interpreter, so two threads can share them."""
    from concurrent.futures import ThreadPoolExecutor

    P, Q = histograms()
    with ThreadPoolExecutor(2) as pool:
        return best_time(lambda: list(pool.map(lambda p: block(p, Q), np.split(P, 2500))), least=1)


def rel_entr():
    from scipy.special import rel_entr

    return on_both_cores(lambda p, Q: rel_entr(p[:, None], Q).sum(axis=-1))


def cdist():
    from scipy.spatial.distance import cdist

    return on_both_cores(lambda p, Q: cdist(p, Q, "jensenshannon"))


def torch_kl():
    import torch
    from torch.distributions import MultivariateNormal, kl_divergence

    (a, b), (s, t) = (torch.tensor(part) for part in gaussians())

    def table():
        Q = MultivariateNormal(b, t, validate_args=False)
        for mean, cov in zip(a.split(50), s.split(50), strict=True):
            kl_divergence(MultivariateNormal(mean[:, None], cov[:, None], validate_args=False), Q)

    return best_time(table)


CASES = [
    (
        "KL, 5,000 × 5,000 histograms of 128 bins",
        ours_on_histograms,
        "kl",
        "`rel_entr`",
        rel_entr,
        50,
    ),
    ("Jensen-Shannon, the same", ours_on_histograms, "jensen_shannon", "`cdist`", cdist, 8),
    (
        "KL, 2,000 × 2,000 Gaussians in 8-D",
        ours_on_gaussians,
        "kl",
        "`torch.distributions`",
        torch_kl,
        50,
    ),
]


def main() -> None:
    header("Tables of divergences", "table", "dualflat", "peer", "ratio", "target")
    for title, ours, name, peer, theirs, target in CASES:
        seconds = isolated(ours, name)
        row(title, duration(seconds), peer, ratio(isolated(theirs), seconds), f"{target}×")
