import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import dualflat as df
from dualflat import families as f

NAN = np.nan
SCALARS = {
    "poisson": f.Poisson().at(rate=[[1, 9, 3], [8, 2, 4]]),
    "huge poisson": f.Poisson().at(rate=np.array([[1, 9, 3], [8, 2, 4]]) * 1e9),
    "bernoulli": f.Bernoulli().at(p=[[0.1, 0.9, 0.3], [0.8, 0.2, 0.7]]),
    "gamma": f.Gamma().at(shape=[[2, 9, 3], [8, 2, 4]], rate=2),
    "normal": f.Normal().at(mean=[[1, 9, 3], [8, 2, 4]], sd=2),
    "log_normal": f.LogNormal().at(mu=[[1, 4, 3], [3, 2, 4]], sigma=0.5),
    "negative_binomial": f.NegativeBinomial().at(size=[[1, 9, 3], [8, 2, 4]], p=0.3),
    "categorical": f.Categorical().at(p=np.random.default_rng(0).dirichlet([1] * 4, (2, 3))),
}


def blanked(X, share, rng):
    return np.where(rng.random(X.shape) < share, NAN, X)


def test_the_cases():
    X = np.array([[0, 0], [1, 2], [2, 1], [3, NAN]])
    model = df.GaussianMixture().fit(X)
    assert model.means_[0] == pytest.approx([1.5, 1.25])
    assert model.covariances_[0].ravel() == pytest.approx([1.25, 0.625, 0.625, 0.8125])
    assert model.impute(X)[3] == pytest.approx([3, 2])
    model.fit([[0, 0], [1, 2], [2, 1], [3, 4], [4, NAN], [NAN, 1]])
    assert model.means_[0] == pytest.approx([1.848248, 2.041177], abs=1e-5)
    assert model.covariances_[0].ravel() == pytest.approx(
        [1.860223, 1.907023, 1.907023, 2.616825], abs=1e-5
    )


@pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical"])
@settings(max_examples=5)
@given(st.integers(0, 999), st.integers(2, 12))
def test_a_gaussian_step_is_the_textbook_one(form, seed, d):
    rng = np.random.default_rng(seed)
    whole = rng.normal(size=(300, d)) @ rng.normal(size=(d, d)) + 3 * rng.integers(2, size=(300, 1))
    start = (
        df.GaussianMixture(2, covariance_type=form, reg_covar=0.1, n_init=1, tol=1)
        .fit(whole)
        .mixture_
    )
    X, w, means, covs = (
        blanked(whole, 0.3, rng),
        rng.random(300),
        start.components.mean(),
        start.components.cov(),
    )
    logs, filled, hidden = np.zeros((300, 2)), np.zeros((300, 2, d)), np.zeros((300, 2, d, d))
    for i, j in np.ndindex(300, 2):
        o, C = ~np.isnan(X[i]), covs[j]
        if o.any():
            logs[i, j] = stats.multivariate_normal.logpdf(X[i, o], means[j, o], C[o][:, o])
        gain = C[:, o] @ np.linalg.inv(C[o][:, o])
        filled[i, j], hidden[i, j] = means[j] + gain @ (X[i, o] - means[j, o]), C - gain @ C[o]
    logs += np.log(start.weights)
    r = special.softmax(logs, axis=1)
    assert start.logpdf(X) == pytest.approx(special.logsumexp(logs, axis=1), abs=1e-9)
    shares = r * w[:, None] / (w @ r)
    mean = np.einsum("ij,ija->ja", shares, filled)
    cov = np.einsum(
        "ij,ijab->jab", shares, hidden + np.einsum("ija,ijb->ijab", *[filled - mean] * 2)
    )
    model = df.MixtureModel(init=start, max_iter=1, tol=np.finfo(float).max)
    with pytest.warns(match="converge"):
        found = model.set_params(tol=0).fit(X, sample_weight=w).mixture_.components
    assert found.mean() == pytest.approx(mean)
    variances = cov.diagonal(0, 1, 2)
    expected = {
        "full": cov,
        "tied": [np.tensordot(w @ r / w.sum(), cov, 1)] * 2,
        "diag": variances[:, None] * np.eye(d),
        "spherical": variances.mean(axis=1)[:, None, None] * np.eye(d),
    }
    assert found.cov() == pytest.approx(np.array(expected[form]))
    model.mixture_ = start
    assert model.impute(X) == pytest.approx(np.einsum("ij,ija->ia", r, filled))


@pytest.mark.parametrize("name", SCALARS)
def test_independent_columns(name, rng):
    p = SCALARS[name]
    X = blanked(
        p.sample(600, random_state=0)[np.arange(600), rng.integers(2, size=600)] * 1.0, 0.2, rng
    )
    truth = df.Mixture([0.5, 0.5], f.Independent(p.family, 3).at(**p.params))
    terms = np.where(np.isnan(X[:, None]), 0, p.logpdf(np.nan_to_num(X, nan=1)[:, None]))
    assert truth.logpdf(X) == pytest.approx(
        special.logsumexp(terms.sum(axis=2), axis=1, b=0.5), abs=1e-9
    )
    model = df.MixtureModel(2, p.family, n_init=3, random_state=0).fit(X)
    assert (np.diff(model.objective_trace_) > -1e-9).all()
    assert model.objective_trace_[-1] == pytest.approx(model.score(X), abs=1e-4)
    assert model.score(X) > truth.logpdf(X).mean()
    assert p.family.support.admits(model.impute(X), 1).all()
    single = df.MixtureModel(1, p.family).fit(X).mixture_.mean()
    assert single[1] == pytest.approx(p.family.fit(X[~np.isnan(X[:, 1]), 1]).mean(), rel=1e-6)


def test_a_product(rng):
    X = np.column_stack(
        [rng.poisson(4, 400), rng.normal(size=(400, 2)), rng.dirichlet([2, 5], 400)]
    )
    X[:, :3], X[:50, 3:] = blanked(X[:, :3], 0.2, rng), NAN
    model = df.MixtureModel(1, f.Product(["poisson", ("gaussian", 2), ("dirichlet", 2)])).fit(X)
    mean = model.mixture_.mean()
    assert mean[0] == pytest.approx(np.nanmean(X[:, 0]))
    assert mean[3:] == pytest.approx(f.Dirichlet().fit(X[50:, 3:]).mean())
    assert model.objective_trace_[-1] == pytest.approx(model.score(X))
    X[60, 3] = NAN
    with pytest.raises(ValueError, match="all given or all NaN, unlike those of row 60"):
        model.fit(X)


def test_empty_rows_and_columns(rng):
    X = rng.normal(size=(60, 2)) + 9 * (np.arange(60) % 3 == 0)[:, None]
    model = df.GaussianMixture(2, random_state=0).fit(np.vstack([X, [NAN, NAN]]))
    assert model.weights_ == pytest.approx([2 / 3, 1 / 3])
    assert model.predict_proba([[NAN, NAN]])[0] == pytest.approx(model.weights_)
    with pytest.raises(ValueError, match="column 1 of X is all NaN"):
        model.fit(X * [1, NAN])
    with pytest.raises(ValueError, match="algorithm='em'"):
        df.MixtureModel(2, algorithm="kmle").fit(blanked(X, 0.1, rng))
    with pytest.raises(ValueError, match="NaN"):
        model.mixture_.conditional_mean([0], [[NAN]])


@pytest.mark.filterwarnings("ignore::dualflat.CollapseWarning")
def test_nearly_collinear_columns_keep_their_digits(rng):
    X = rng.normal(size=(500, 6)) @ rng.normal(size=(6, 10)) + 1e-4 * rng.normal(size=(500, 10))
    model = df.GaussianMixture(1).fit(X)
    mean, cov, expected = model.means_[0], model.covariances_[0], []
    for row in X[:60]:
        row[rng.permutation(10)[:7]] = NAN
        seen = ~np.isnan(row)
        expected.append(stats.multivariate_normal(mean[seen], cov[seen][:, seen]).logpdf(row[seen]))
    assert model.score_samples(X[:60]) == pytest.approx(expected, abs=1e-4)
