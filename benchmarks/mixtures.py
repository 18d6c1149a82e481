"""Computing with mixtures, against gmr, Stone Soup and SciPy."""

import time
import tracemalloc

import numpy as np

from benchmarks import data
from benchmarks.harness import best_time, duration, header, isolated, ratio, row


def random_parts(n, d, spread):
    rng = np.random.default_rng(0)
    roots = rng.normal(size=(n, d, d))
    covs = roots @ roots.mT / d + 0.1 * np.eye(d)
    return rng.dirichlet(np.ones(n)), spread * rng.normal(size=(n, d)), covs


def fitted_parts(n):
    from dualflat import GaussianMixture

    model = GaussianMixture(n, n_init=1, reg_covar=1, random_state=0).fit(data.photograph()[::5])
    return model.weights_, model.means_, model.covariances_


def as_mixture(weights, means, covs):
    from dualflat import Mixture, families

    return Mixture(weights, families.Gaussian().at(mean=means, cov=covs))


def regression(who):
    parts, X = random_parts(32, 5, 2), np.random.default_rng(1).normal(size=(100_000, 2))
    if who == "gmr":
        from gmr import GMM

        return best_time(lambda: GMM(32, *parts).predict(np.array([0, 1]), X))
    return best_time(lambda: as_mixture(*parts).conditional_mean([0, 1], X))


def stone_soup(parts, k, threshold):
    """The time and the result. It changes its input, which is built afresh and not timed."""
    from stonesoup.mixturereducer.gaussianmixture import GaussianMixtureReducer
    from stonesoup.types.state import WeightedGaussianState

    reducer, times = GaussianMixtureReducer(max_number_components=k, merge_threshold=threshold), []
    while sum(times) < 1:
        states = [WeightedGaussianState(m, c, weight=w) for w, m, c in zip(*parts, strict=True)]
        start = time.perf_counter()
        kept = reducer.reduce(states)
        times.append(time.perf_counter() - start)
    means, covs = ([np.asarray(getattr(s, name)) for s in kept] for name in ("mean", "covar"))
    return min(times), as_mixture([float(s.weight) for s in kept], np.array(means)[..., 0], covs)


def reduction(make, arguments, k):
    """Stone Soup's time is that of its default threshold, and its KL the best of three."""
    from dualflat import divergence

    parts = make(*arguments)
    m, seconds = as_mixture(*parts), best_time(lambda: as_mixture(*parts).simplify(k))
    theirs = [stone_soup(parts, k, threshold) for threshold in (16, 8, 4)]
    ours, runnalls, *others = (
        divergence(m, small, tol=5e-4)
        for small in (m.simplify(k), m.simplify(k, method="runnalls"), *(run[1] for run in theirs))
    )
    shares = (f"{ours / other:.2f}" for other in (runnalls, others[0], min(others)))
    return duration(seconds), ratio(theirs[0][0], seconds), f"{ours:.3f}", *shares


def kernel_points():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(55_000, 2)), 2 + rng.gamma(2, size=(55_000, 2))])
    return np.split(rng.permutation(X), [100_000])


def our_kde():
    from dualflat import Mixture, divergence

    X, queries = kernel_points()
    small = Mixture.from_kde(X).simplify(max_kl=0.01)
    whole = best_time(lambda: Mixture.from_kde(X).simplify(max_kl=0.01).pdf(queries))
    error = divergence(Mixture.from_kde(X), small, tol=5e-4)
    return whole, best_time(lambda: small.pdf(queries)), f"{len(small)} components, KL {error:.4f}"


def scipy_kde():
    """It releases the interpreter, so two threads can share the queries."""
    from concurrent.futures import ThreadPoolExecutor

    from scipy.stats import gaussian_kde

    X, queries = kernel_points()
    with ThreadPoolExecutor(2) as pool:
        halves = np.split(queries.T, 2, axis=1)
        return best_time(lambda: list(pool.map(gaussian_kde(X.T), halves)), least=1)


def growth(job, n):
    m = as_mixture(*random_parts(n, 4, 3))
    call = (lambda: m.simplify(100)) if job == "simplify" else (lambda: m.hierarchy(job))
    seconds = best_time(call)
    tracemalloc.start()
    call()
    return f"{duration(seconds)}, {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB"


def main() -> None:
    cells = "time", "Stone Soup", "KL", "of Runnalls'", "of Stone Soup's", "of its best"
    header("Simplifying", "mixture", *cells)
    for n, k in ((100, 10), (2000, 50)):
        for spread in (1, 3, 10):
            found = isolated(reduction, random_parts, (n, 4, spread), k, limit=400)
            row(f"{n:,} to {k}, spread {spread}", *found)
    row("photograph, 128 to 16", *isolated(reduction, fitted_parts, (128,), 16))

    header("Other jobs", "job", "dualflat", "peer", "ratio")
    ours = isolated(regression, "dualflat")
    row(
        "100,000 conditional means", duration(ours), "gmr", ratio(isolated(regression, "gmr"), ours)
    )
    (whole, again, note), theirs = isolated(our_kde), isolated(scipy_kde)
    row(f"kernel estimate ({note}), all told", duration(whole), "SciPy", ratio(theirs, whole))
    row("each later evaluation", duration(again), "SciPy", ratio(theirs, again))
    for job, sizes in (
        ("simplify", (10**5, 10**6)),
        ("merge_cost", (500, 5000)),
        ("mean", (500, 5000)),
    ):
        row(
            f"{job}, {sizes[0]:,} and {sizes[1]:,}",
            "; ".join(isolated(growth, job, n) for n in sizes),
            "",
            "",
        )
