"""mclust's forms, pooled covariances and factor analysers, for Gaussians and t."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn import datasets, decomposition, mixture
from sklearn.metrics import adjusted_rand_score

import dualflat as df
from dualflat import GaussianMixture, Mixture, MixtureModel
from dualflat.families import Gaussian, StudentT

# Parameters and log-likelihoods on iris, by EM from the species: mclust 6.0.0, except that for VVE
# mclust stops short, at −215.2409.
IRIS = {
    "EII": (15, -401.8022),
    "VII": (17, -384.3141),
    "EEI": (18, -361.4255),
    "VEI": (20, -339.4687),
    "EVI": (24, -340.0856),
    "VVI": (26, -306.8605),
    "EEE": (24, -256.3540),
    "VEE": (26, -237.5602),
    "EVE": (30, -234.1402),
    "VVE": (32, -214.0532),
    "EEV": (36, -214.8504),
    "VEV": (38, -186.0733),
    "EVV": (42, -205.5359),
    "VVV": (44, -180.1855),
}
FORMS = [*IRIS, "pooled", "low_rank"]
SOME = ["EII", "VEI", "EVE", "VEV", "pooled", "low_rank"]


def family_of(kind, form):
    return kind(form, rank=1) if form == "low_rank" else kind(form)


def families(forms):
    found = [family_of(kind, form) for form in forms for kind in (Gaussian, StudentT)]
    return pytest.mark.parametrize("family", found, ids=repr)


def clusters(rng, n=600, d=4, gap=7):
    z = np.arange(n) % 2
    noise = np.einsum("nd,nde->ne", rng.normal(size=(n, d)), rng.uniform(0, 0.5, (2, d, d))[z])
    return noise + 0.6 * rng.normal(size=(n, d)) + gap * z[:, None], z


def by_scipy(m, X):
    logs = [p.to_scipy().logpdf(X) for p in m.components]
    return special.logsumexp(logs, axis=0, b=m.weights[:, None])


@pytest.mark.parametrize("form", IRIS)
def test_iris_is_as_in_mclust(form):
    X, y = datasets.load_iris(return_X_y=True)
    start = MixtureModel(3, Gaussian(form), n_init=1).fit(X, labels=y).mixture_
    model = MixtureModel(init=start, tol=1e-12, accelerate=False).fit(X)
    assert (model.n_parameters_, model.log_likelihood_) == pytest.approx(IRIS[form], abs=1e-3)


@pytest.mark.parametrize("name", ["wine", "banknote", "diabetes", "oils"])
def test_a_default_fit_is_as_likely_as_mclusts(name, data):
    row = pd.read_csv(data / "groups" / "mclust.csv", index_col="name").loc[name]
    X = pd.read_csv(data / "groups" / f"{name}.csv.gz").drop(columns="label")
    model = GaussianMixture(row.k, covariance_type=row.model, random_state=0).fit(X)
    assert -model.bic(X) > row.bic - 0.01


@pytest.mark.long
def test_the_search_over_forms_finds_the_cultivars_of_wine():
    X, y = datasets.load_wine(return_X_y=True)
    model = MixtureModel("auto", covariance_forms="mclust", background=False, random_state=0).fit(X)
    assert {candidate.covariance for candidate in model.candidates_} == set(IRIS)
    assert model.bic(X) < 6849.4  # mclust's best, VVE with three components
    assert adjusted_rand_score(y, model.predict(X)) > 0.8


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.integers(0, 10**6), st.sampled_from(FORMS), st.sampled_from([Gaussian, StudentT]))
def test_a_step_never_lowers_the_objective(seed, form, kind):
    rng = np.random.default_rng(seed)
    X = clusters(rng, 200, rng.choice([2, 7]), rng.choice([0, 3]))[0]
    X[rng.random(X.shape) < rng.choice([0, 0.1])] = np.nan
    model = MixtureModel(3, family_of(kind, form), n_init=1, max_iter=20, tol=0, random_state=0)
    assert np.diff(model.fit(X).objective_trace_).min() > -1e-6


@families(FORMS)
def test_a_fit_is_scored_saved_and_cut_rightly(family, rng, tmp_path):
    X, z = clusters(rng)
    model = MixtureModel(2, family, n_init=2, random_state=0).fit(X)
    m = model.mixture_
    assert adjusted_rand_score(z, model.predict(X)) > 0.98
    assert model.log_likelihood_ == pytest.approx(by_scipy(m, X).sum())
    df.save(model, tmp_path / "m")
    again = df.load(tmp_path / "m")
    assert (again.mixture_.family, again.bic(X)) == (family, model.bic(X))
    seen = m.marginal([0, 2]).logpdf(X[0, [0, 2]])
    assert m.logpdf(np.where([0, 1, 0, 1], np.nan, X[:1])) == pytest.approx(seen)
    rest = m.condition([0, 2], X[0, [0, 2]]).logpdf(X[0, [1, 3]])
    assert rest + seen == pytest.approx(m.logpdf(X[0]))
    A = rng.normal(size=(4, 4))
    moved = m.affine(A, np.ones(4)).logpdf(X[:3] @ A.T + 1)
    assert_allclose(moved + np.linalg.slogdet(A)[1], m.logpdf(X[:3]), rtol=1e-6)
    drawn = m.sample(4000, rng)
    assert m.logpdf(drawn).mean() == pytest.approx(m.logpdf(X).mean(), abs=0.2)


@pytest.mark.long_if("StudentT")
@families(SOME)
def test_weights_chunks_streams_and_gaps_give_the_same_fit(family, rng, tmp_path):
    array = pytest.importorskip("dask.array")
    X, counts = clusters(rng)[0], rng.integers(1, 4, 600)
    repeated = rng.permutation(X.repeat(counts, axis=0))
    np.save(tmp_path / "rows.npy", repeated)

    def model():
        return MixtureModel(2, family, n_init=2, random_state=0)

    whole = model().fit(repeated).score(repeated)
    for other in (
        model().fit(X, sample_weight=counts),
        model().fit(tmp_path / "rows.npy"),
        model().fit(array.from_array(repeated, chunks=(300, 4))),
    ):
        assert other.score(repeated) == pytest.approx(whole, abs=1e-3)
    streamed = model()
    for chunk in np.array_split(repeated, 6) * 3:
        streamed.partial_fit(chunk)
    assert streamed.score(repeated) == pytest.approx(whole, abs=0.02)
    gappy = np.where(rng.random(repeated.shape) < 0.1, np.nan, repeated)
    assert model().fit(gappy).score(repeated) == pytest.approx(whole, abs=0.02)


@families(SOME)
def test_a_classifier_takes_the_form(family, rng):
    X, z = clusters(rng, 200)
    model = df.MixtureClassifier(2, family, random_state=0).fit(X[::3], z[::3])
    assert model.score(X, z) > 0.98


@pytest.mark.parametrize("form", SOME)
def test_gaussians_have_the_algebra_of_their_full_twins(form, rng):
    X = clusters(rng, gap=2)[0]
    m = MixtureModel(3, family_of(Gaussian, form), n_init=1, random_state=0).fit(X).mixture_
    frozen = [p.to_scipy() for p in m.components]
    twin = Mixture(
        m.weights, Gaussian().at(mean=[p.mean for p in frozen], cov=[p.cov for p in frozen])
    )
    for answer in (
        lambda m: m.cov(),
        lambda m: df.centroid(m.components).mean(),
        lambda m: m.components.entropy(),
        lambda m: df.divergence(m.components[0], m.components[1], "kl"),
        lambda m: m.simplify(2, random_state=0).mean(),
        lambda m: m.product(m).logpdf(X[:5]),
        lambda m: df.divergence(m, Mixture([1], m.components[:1]), "cauchy_schwarz"),
    ):
        assert_allclose(answer(m), answer(twin), rtol=1e-6, atol=1e-9)


@pytest.mark.long_if("StudentT")
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [Gaussian, StudentT])
@pytest.mark.parametrize("case", ["wide", "tied rows", "far apart"])
def test_pooled_covariances_never_collapse(case, kind, rng):
    n, d, gap = {"wide": (24, 40, 3), "tied rows": (300, 3, 6), "far apart": (60, 3, 1e4)}[case]
    z = np.arange(2 * n) % 2
    X = rng.normal(size=(2 * n, d)) + gap * z[:, None]
    X = X.round() if case == "tied rows" else X
    model = MixtureModel(4 if case == "tied rows" else 2, kind("pooled"), random_state=0).fit(X[:n])
    truth = (stats.norm.logpdf(X - gap * z[:, None]).sum(axis=1) - np.log(2))[n:].mean()
    assert not model.collapsed_.any()
    assert model.score(X[n:]) == pytest.approx(truth, rel=0.12)


def test_pooling_is_as_strong_as_the_rows_bear_out(rng):
    base = rng.normal(size=(2, 400, 3))

    def correlations(first, second):
        X = np.vstack([base[0] @ first, base[1] @ second + 30])
        cov = GaussianMixture(2, covariance_type="pooled", random_state=0).fit(X).covariances_
        return np.sort(cov[:, 0, 1] / np.sqrt(cov[:, 0, 0] * cov[:, 1, 1]))

    shear = np.eye(3) + np.eye(3, k=1)
    assert np.ptp(correlations(shear, 2 * shear)) < 0.005
    assert_allclose(correlations(shear, shear * [1, -1, 1]), [-0.707, 0.707], atol=0.05)


def test_pooled_fits_ignore_units(rng):
    X, units = clusters(rng, 80)[0], np.array([1e-9, 1, 1e3, 1e7])
    plain, scaled = (
        GaussianMixture(2, covariance_type="pooled", random_state=0).fit(x) for x in (X, X * units)
    )
    assert plain.score(X) == pytest.approx(scaled.score(X * units) + np.log(units).sum(), abs=1e-5)


def test_one_factor_analyser_is_scikit_learns(rng):
    X = rng.normal(size=(500, 3)) @ rng.normal(size=(3, 12)) + rng.normal(size=(500, 12))
    theirs = decomposition.FactorAnalysis(3, tol=1e-10, svd_method="lapack").fit(X)
    ours = GaussianMixture(1, covariance_type="low_rank", rank=3).fit(X)
    assert ours.score(X) == pytest.approx(theirs.score(X), abs=1e-6)
    assert_allclose(ours.mixture_.cov(), theirs.get_covariance(), atol=2e-3)


def test_the_rank_is_chosen_and_beats_full_covariances_on_wide_rows(rng):
    z = np.arange(900) % 3
    factors = np.einsum("nr,nrd->nd", rng.normal(size=(900, 4)), rng.normal(size=(3, 4, 60))[z])
    X = factors + rng.normal(size=(900, 60)) + 3 * rng.normal(size=(3, 60))[z]
    model = GaussianMixture(3, covariance_type="low_rank", random_state=0).fit(X[:450])
    assert model.mixture_.family.rank == 4
    for form in "full", "tied", "diag":
        peer = mixture.GaussianMixture(3, covariance_type=form, random_state=0).fit(X[:450])
        assert model.score(X[450:]) > peer.score(X[450:]) + 5


def test_a_fit_that_lacks_rows_names_the_forms_that_do_not(rng):
    with pytest.warns(UserWarning, match="pooled.*low_rank"):
        GaussianMixture(3, random_state=0).fit(rng.normal(size=(60, 30)))


def test_a_pooled_stream_takes_up_a_column_that_starts_to_vary(rng):
    X, model = rng.normal(size=(900, 3)), GaussianMixture(covariance_type="pooled")
    X[:100, 2] = 0
    for chunk in np.split(X, 9):
        model.partial_fit(chunk)
    assert_allclose(model.covariances_[0], np.cov(X.T), atol=0.08)


def test_a_stream_does_not_take_its_rank_from_a_few_rows(rng):
    with pytest.raises(ValueError, match="first chunk"):
        GaussianMixture(covariance_type="low_rank").partial_fit(rng.normal(size=(3, 20)))


@pytest.mark.filterwarnings("ignore::UserWarning")
@families(SOME[1:])
def test_a_constant_column_changes_no_label(family, rng):
    X, z = clusters(rng, 200)
    labels = MixtureModel(2, family, random_state=0).fit_predict(np.column_stack([X, 5 + 0 * z]))
    assert adjusted_rand_score(z, labels) > 0.97
