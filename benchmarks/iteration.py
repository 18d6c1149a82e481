"""Time per EM iteration, and of scoring, from one start."""

import importlib
import os

import numpy as np

from benchmarks import data
from benchmarks.harness import best_time, duration, header, isolated, per_step, ratio, row

CASES = [  # rows (None is the photograph), columns, components, covariance, target
    (None, 5, 32, "full", 30),
    (1_000_000, 1, 5, "full", 20),
    (100_000, 16, 16, "full", 12),
    (30_000, 64, 16, "full", 5),
    (200_000, 50, 32, "diag", 5),
]


def estimator(module, X, weights, means, covariances, form):
    precisions = np.linalg.inv(covariances) if form == "full" else 1 / covariances
    start = {"weights_init": weights, "means_init": means, "precisions_init": precisions}
    model = importlib.import_module(module).GaussianMixture
    settings = {"covariance_type": form, "reg_covar": 1e-6, "tol": 0, **start}
    return lambda steps: model(len(weights), max_iter=steps, **settings).fit(X)


def pomegranate(_, X, weights, means, covariances, form):
    import torch
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel

    # float32 is its default, and its fastest.
    X, weights, means, covariances = (
        torch.tensor(array, dtype=torch.float32) for array in (X, weights, means, covariances)
    )

    def fit(steps):
        parts = [
            Normal(mean.clone(), cov.clone(), form, min_cov=1e-6, check_data=False)
            for mean, cov in zip(means, covariances, strict=True)
        ]
        settings = {"max_iter": steps, "tol": -np.inf, "check_data": False}
        return GeneralMixtureModel(parts, weights.clone(), **settings).fit(X)

    return fit


def gmmx(_, X, weights, means, covariances, form):
    os.environ["PJRT_NPROC"] = "8"  # with one thread per core, its batched solves can deadlock
    import jax.numpy as jnp
    from gmmx import EMFitter, GaussianMixtureModelJax

    X = jnp.asarray(X)
    model = GaussianMixtureModelJax.from_squeezed(means, covariances, weights, form)

    def fit(steps):
        result = EMFitter(max_iter=steps, tol=0).fit(X, model)
        if int(result.n_iter) != steps:
            raise FloatingPointError("it stopped early, on a NaN")

    return fit


CONTESTANTS = {
    "dualflat": estimator,
    "sklearn.mixture": estimator,
    "pomegranate": pomegranate,
    "gmmx": gmmx,
}


def measure(name, n, d, k, form):
    X = data.photograph() if n is None else data.clusters(n, d, k)
    if n is None and CONTESTANTS[name] is not estimator:
        # In float32, a component on saturated pixels goes singular. Dithering changes no cost.
        X = (X + np.random.default_rng(0).random(X.shape) - X.mean(axis=0)) / X.std(axis=0)
    fit = CONTESTANTS[name](name, X, *data.start(X, k, form), form)
    times = [per_step(fit)]
    if CONTESTANTS[name] is estimator:
        model = fit(2)
        times += [best_time(lambda: model.score_samples(X)), best_time(lambda: model.predict(X))]
    return times


def heavy_tails(n, d, k, form):
    """A Gaussian iteration and a t one, timed in turns so that both meet the same machine."""
    from dualflat import Mixture, MixtureModel, families

    X = data.photograph() if n is None else data.clusters(n, d, k)
    weights, mean, cov = data.start(X, k, form)
    starts = (
        Mixture(weights, families.Gaussian(form).at(mean=mean, cov=cov)),
        Mixture(weights, families.StudentT(form).at(mean=mean, scale=cov, df=10)),
    )

    def step(start):
        return per_step(lambda steps: MixtureModel(init=start, max_iter=steps, tol=0).fit(X))

    return np.median([list(map(step, starts)) for _ in range(3)], axis=0)


def product_rate():
    """Float64 operations a second, in a large matrix product on all cores."""
    a = np.random.default_rng(0).random((3000, 3000))
    b, out = a.copy(), np.empty_like(a)
    return 2 * len(a) ** 3 / best_time(lambda: np.matmul(a, b, out=out), 3)


def operations(n, d, k, form):
    """In an iteration's two products, to score and to sum."""
    return 4 * (n or 273_280) * k * (1 + d + (d * (d + 1) // 2 if form == "full" else d))


def main() -> None:
    rate = isolated(product_rate)
    print(f"\nA matrix product runs at {rate / 1e9:.0f} GFLOP/s.")
    header(
        "One EM iteration, and how many times faster it is than each peer's",
        *(
            "rows × columns, k",
            "dualflat",
            "of that rate",
            "scikit-learn",
            "target",
            "pomegranate",
            "gmmx",
        ),
        *("`score_samples`", "`predict`"),
    )
    for n, d, k, form, target in CASES:
        results = [isolated(measure, name, n, d, k, form) for name in CONTESTANTS]
        ours, sklearn, *others = ([r] * 3 if isinstance(r, str) else r for r in results)
        row(
            f"{'photograph, 273,280' if n is None else f'{n:,}'} × {d}, {k}, {form}",
            duration(ours[0]),
            f"{operations(n, d, k, form) / ours[0] / rate:.0%}",
            ratio(sklearn[0], ours[0]),
            f"{target}×",
            *(ratio(other[0], ours[0]) for other in others),
            *(ratio(sklearn[i], ours[i]) for i in (1, 2)),
        )
    header("An iteration of Student's t", "rows × columns, k", "time", "over the Gaussian's")
    for n, d, k, form, _ in [*CASES, (500_000, 2, 8, "full", 0), (300, 4, 3, "full", 0)]:
        gaussian, t = isolated(heavy_tails, n, d, k, form)
        row(f"{n or 273_280:,} × {d}, {k}, {form}", duration(t), f"{t / gaussian:.2f}")
