"""Every estimator and family on hostile rows. Each run ends in a sound result, or in the one
refusal that is expected of it."""

import os
from contextlib import nullcontext

import numpy as np
import pytest
from members import FAMILIES, mixture_and_rows
from numpy.testing import assert_allclose
from scipy import sparse

import dualflat as df

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # of collapse and the like
SEEDS = range(int(os.environ.get("DUALFLAT_STRESS", 1)))


def _with(x, index, value):
    x[index] = value
    return x


# Each takes rows that are above 0, and keeps them so.
TROUBLES = {
    "huge": lambda x, rng: x * 1e90,
    "tiny": lambda x, rng: x * 1e-90,
    "below the limit": lambda x, rng: x * 1e-160,
    "mixed units": lambda x, rng: x * 10.0 ** rng.integers(-40, 40, x.shape[1]),
    "offset": lambda x, rng: x + 10.0 ** rng.integers(6, 15),
    "ties": lambda x, rng: np.ceil(x),
    "two distinct rows": lambda x, rng: x[np.arange(len(x)) % 2],
    "one distinct row": lambda x, rng: x[np.zeros(len(x), int)],
    "outliers": lambda x, rng: _with(x, rng.integers(len(x), size=2), 10.0 ** rng.integers(5, 60)),
    "constant column": lambda x, rng: _with(x, (..., 0), 0.1),
    "collinear": lambda x, rng: np.column_stack([x, x @ rng.random(x.shape[1])]),
    "nearly collinear": lambda x, rng: np.column_stack(
        [x, x[:, 0] * (1 + 1e-9 * rng.random(len(x)))]
    ),
    "wide": lambda x, rng: np.exp(x[:8, :1] + rng.normal(size=(8, 60))),
    "few rows": lambda x, rng: x[:4],
    "float32": lambda x, rng: (x + 1e4).astype("f4"),
    "bytes, strided": lambda x, rng: np.asfortranarray((30 * x).clip(1, 255).astype("u1"))[::-1],
}
MIXTURES = {
    **{
        form: df.GaussianMixture(3, covariance_type=form, n_init=2)
        for form in ("full", "tied", "diag", "spherical")
    },
    "searched": df.GaussianMixture(3),
    "k-MLE": df.MixtureModel(3, algorithm="kmle", n_init=2),
    "Hartigan": df.MixtureModel(3, algorithm="hartigan", n_init=1),
    "t": df.MixtureModel(3, "student_t", n_init=2, max_iter=50),
    "automatic": df.MixtureModel("auto", "auto", max_components=3),
}
CLASSIFIERS = (
    "BayesianQDA RDA MixtureClassifier LocalBDA LocalNearestMeans HKNN DANN SVMKNN MinimumRiskKNN"
)
DIVERGENCES = "squared_euclidean", "kl", "itakura_saito", "jeffreys", "jensen_shannon", "cosine"

each_trouble = pytest.mark.parametrize(
    ("trouble", "seed"), [(t, s) for t in TROUBLES for s in SEEDS]
)


def troubled(trouble, seed):
    """Read-only rows, and weights of which a third are 0."""
    rng = np.random.default_rng([seed, len(trouble)])
    x = TROUBLES[trouble](np.exp(rng.normal(size=(60, 3)) / 3 + np.arange(60)[:, None] % 3), rng)
    x.flags.writeable = False
    return x, None if seed % 2 else (np.arange(len(x)) % 3 < 2) * rng.lognormal(size=len(x))


def outcome(refusal=None):
    """A block that must raise this refusal, or with none must finish."""
    return nullcontext() if refusal is None else pytest.raises(ValueError, match=refusal)


def refusal_of(trouble, is_automatic=False, is_in_units=True):
    if trouble == "below the limit" and is_in_units:
        return "1e-100"
    return "no column" if trouble == "one distinct row" and is_automatic else None


def check_mixture(model, x, weights, samples=True):
    counted = x if weights is None else x[weights > 0]
    assert np.isfinite(model.score_samples(counted)).all()
    assert_allclose(model.predict_proba(counted).sum(axis=1), 1)
    left_out = [column.name for column in getattr(model, "columns_", ()) if column.family is None]
    assert not samples or np.isfinite(np.delete(model.sample(5)[0], left_out, axis=1)).all()


@pytest.mark.sampled
@each_trouble
@pytest.mark.parametrize("name", MIXTURES)
def test_gaussian_and_automatic_mixtures(name, trouble, seed):
    x, weights = troubled(trouble, seed)
    with outcome(refusal_of(trouble, name == "automatic")):
        model = MIXTURES[name].set_params(random_state=seed).fit(x, sample_weight=weights)
        check_mixture(model, x, weights)
        if name not in ("automatic", "t"):  # a Gaussian fit keeps the mean
            mean = np.average(x.astype(float), 0, weights)
            assert_allclose(model.mixture_.mean(), mean, rtol=1e-6)


@each_trouble
@pytest.mark.parametrize("kind", [df.GaussianMixture, df.BregmanKMeans])
def test_streams(kind, trouble, seed):
    x, model = troubled(trouble, seed)[0], kind(2, random_state=seed)
    with outcome(refusal_of(trouble)):
        assert np.isfinite(
            model.partial_fit(x[: len(x) // 2]).partial_fit(x[len(x) // 2 :]).score(x)
        )


@pytest.mark.sampled
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", FAMILIES, ids=repr)
def test_every_family(family, seed):
    """Its rows stay in its support, so only their choice and, if that allows, their units vary."""
    rng = np.random.default_rng(seed)
    x = mixture_and_rows(family, rng, n=40)[1] * 1.0
    tables = [x[np.arange(40) % 2], x[np.zeros(40, int)], x[:3], x * 1e80, x * 1e-80, x + 1e12]
    for table in [*tables, _with(x.copy(), 7, x[7] * 1e30)]:
        weights = (
            None if seed % 2 else (np.arange(len(table)) != 1) * rng.lognormal(size=len(table))
        )
        model = df.MixtureModel(3, family, n_init=2, max_iter=30, random_state=seed)
        counted = table if weights is None else table[weights > 0]
        is_possible = family.row_support.admits(counted.reshape(len(counted), -1), 1).all()
        refusal = "needs" if not is_possible else "too few" if len(counted) < 3 else None
        with outcome(refusal):
            model.fit(table, sample_weight=weights)
        if refusal is None:
            has_counts = family.row_support.whole or isinstance(family, df.families.Product)
            # Draws of such counts would not fit in 64 bits, and are refused if any is made.
            is_huge = has_counts and model.mixture_.components.mean().max() > 1e11
            check_mixture(model, table, weights, samples=not is_huge)


@each_trouble
@pytest.mark.parametrize("name", DIVERGENCES)
def test_clusters_neighbours_and_tables(name, trouble, seed):
    x, weights = troubled(trouble, seed)
    with outcome(refusal_of(trouble, is_in_units=name == "squared_euclidean")):
        exact = df.divergence(x[:, None], x, name)
        assert_allclose(df.pairwise(x, name), exact, rtol=1e-7, atol=1e-300)
        assert_allclose(
            df.BregmanNeighbors(3, name).fit(x).kneighbors(x)[0],
            np.sort(exact)[:, :3],
            rtol=1e-7,
            atol=1e-300,
        )
        model = df.BregmanKMeans(3, name, random_state=seed).fit(x, sample_weight=weights)
        losses = df.divergence(x[:, None], model.cluster_centers_, name)
        assert_allclose(
            losses[np.arange(len(x)), model.labels_],
            losses.min(axis=1),
            rtol=1e-7,
            atol=1e-25 * (name == "cosine"),
        )
        assert np.isfinite(model.inertia_)


@pytest.mark.sampled
@each_trouble
@pytest.mark.parametrize("name", CLASSIFIERS.split())
def test_classifiers(name, trouble, seed):
    x = troubled(trouble, seed)[0]
    y = np.arange(len(x)) % 3
    shares = getattr(df, name)().fit(x, y).predict_proba(x)
    assert_allclose(shares.sum(axis=1), 1)
    if trouble in ("huge", "tiny", "mixed units", "constant column", "collinear"):
        assert (shares.argmax(axis=1) == y).mean() > 0.85


@pytest.mark.sampled
@each_trouble
def test_outliers(trouble, seed):
    x = troubled(trouble, seed)[0]
    with outcome(refusal_of(trouble, is_automatic=True)):
        scores = np.array(
            [df.MixtureOutlierDetector(n_components=k).fit(x).score_samples(x) for k in (1, "auto")]
        )
        assert (-np.inf < scores).all()
        assert (scores <= 0).all()


@pytest.mark.parametrize("zeros", [0, 0.6])
@pytest.mark.parametrize("name", [*DIVERGENCES, "squared_hellinger", "exponential", "logistic"])
def test_sparse_rows_give_what_dense_ones_do(name, zeros, rng):
    x = rng.uniform(0.05, 0.95, (300, 40)) * (rng.random((300, 40)) >= zeros)
    stored = sparse.csr_array(x)
    with outcome("needs values" if zeros and name in ("itakura_saito", "jeffreys") else None):
        exact = df.divergence(x[:, None], x[:50], name)
        assert_allclose(df.pairwise(stored, stored[:50], name), exact, rtol=1e-9)
        model = df.BregmanKMeans(3, name, random_state=0).fit(stored)
        losses = df.divergence(x[:, None], model.cluster_centers_, name)
        assert (model.labels_ == losses.argmin(axis=1)).all()
        assert_allclose(-model.score(stored), losses.min(axis=1).sum())
