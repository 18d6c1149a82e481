import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numerical import gain_nearby, standard_errors
from numpy.testing import assert_allclose
from scipy import special, stats

import dualflat as df
from dualflat import GaussianMixture, InputError, MixtureModel, MixtureRegressor


@pytest.fixture
def table(rng):
    """x has three overlapping groups, whose shares depend on age and on the site."""
    table = pd.DataFrame({"age": rng.uniform(20, 80, 900), "site": rng.choice(["n", "s"], 900)})
    logits = np.c_[np.zeros(900), (table.age - 50) / 15, 1.0 * (table.site == "s")]
    return table.assign(
        x=3 * (logits + rng.gumbel(size=(900, 3))).argmax(axis=1) + rng.normal(size=900)
    )


def by_hand(table, model, means, sds):
    """The log-likelihood, with the fit's own parameters."""
    z = np.c_[np.ones(len(table)), table.age / 50, table.site == "s"]

    def terms(at):
        logits = z @ np.vstack([np.zeros(3), at[:6].reshape(2, 3)]).T
        return special.log_softmax(logits, axis=1) + stats.norm(at[6:9], at[9:]).logpdf(
            table[["x"]]
        )

    gate = np.c_[model.covariate_intercept_, model.covariate_coef_ * [50, 1]][1:]
    return terms, np.concatenate([gate.ravel(), np.ravel(means), np.ravel(sds)])


@pytest.mark.long_unless("mixture")
@pytest.mark.parametrize("kind", ["mixture", "gaussian", "regressor"])
def test_maximum_and_errors_match_a_numerical_hessian(kind, table):
    Z = table[["age", "site"]]
    if kind == "regressor":
        with pytest.warns(df.CoefficientWarning, match="is constant"):
            model = MixtureRegressor(3, random_state=0).fit(
                np.ones((900, 1)), table.x, covariates=Z
            )
        terms, at = by_hand(table, model, model.intercept_, model.summary().parameters["sd"].value)
        posteriors = model.posterior(np.ones((900, 1)), table.x, covariates=Z)
    else:
        model = (
            MixtureModel(3, "normal")
            if kind == "mixture"
            else GaussianMixture(3, init_params="kmeans")
        )
        p = model.set_params(random_state=0).fit(table[["x"]], covariates=Z).mixture_.components
        terms, at = by_hand(table, model, p.mean(), p.var() ** 0.5)
        posteriors = model.predict_proba(table[["x"]], covariates=Z)

    def log_likelihood(at):
        return special.logsumexp(terms(at), axis=1).sum()

    assert model.log_likelihood_ == pytest.approx(log_likelihood(at))
    assert (model.n_parameters_, model.covariate_names_) == (12, ["age", "site = s"])
    assert gain_nearby(log_likelihood, at) < 1e-4
    assert_allclose(posteriors, special.softmax(terms(at), axis=1), atol=1e-9)
    expected = standard_errors(log_likelihood, at)[:6].reshape(2, 3)[:, 1:] / [50, 1]
    assert_allclose(model.covariate_stderr_[1:], expected, rtol=0.01)
    assert_allclose(model.covariate_odds_ratios_[1, 0], np.exp(1 / 15), rtol=0.02)


def test_election(published):
    table = published("election")
    table = table[[*table.columns[:12], "PARTY"]].dropna()
    model = MixtureModel(3, "categorical", random_state=0).fit(table, covariates=["PARTY"])
    assert (model.log_likelihood_, model.n_parameters_) == (pytest.approx(-16222.32, abs=0.01), 112)
    first = model.covariate_coef_[:, 0].argsort()  # poLCA's first class has the least slope
    model = MixtureModel(init=model.mixture_.reordered(first)).fit(table, covariates=["PARTY"])
    assert_allclose(model.covariate_coef_[1:, 0], [0.574, 1.368], atol=1e-3)
    assert_allclose(model.covariate_stderr_[1:, 0], [0.064, 0.081], rtol=0.05)


@pytest.mark.parametrize(
    ("name", "k", "expected", "count"),
    [("carcinoma", 3, -293.705, 23), ("values", 2, -504.4677, 9)],
)
def test_latent_classes(name, k, expected, count, published):
    model = MixtureModel(k, "categorical", random_state=0).fit(published(name))
    assert (model.log_likelihood_, model.n_parameters_) == (
        pytest.approx(expected, abs=1e-3),
        count,
    )


def test_an_automatic_fit_with_gaps_and_a_typo(table, rng, tmp_path):
    table["size"] = np.exp(table.x / 6 + rng.normal(size=900))
    table.loc[:20, "size"], table.loc[30, "x"] = np.nan, 9999
    model = MixtureModel("auto", "auto", random_state=0).fit(table, covariates=["age", "site"])
    assert model.mixture_columns_ == ["x", "size"]
    assert 900 * model.score(table) == pytest.approx(model.log_likelihood_, abs=1e-3)
    assert model.tail_probability(table).argmin() == 30
    assert model.impute(table).notna().all(axis=None)
    assert "odds ratio" in repr(model.summary(20))
    df.save(model, tmp_path / "model")
    for again in df.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert (again.covariate_stderr_ == model.covariate_stderr_).all()
        assert (again.predict_proba(table) == model.predict_proba(table)).all()
    assert table.age[0].tobytes() not in pickle.dumps(model)


@pytest.mark.long
def test_sources_and_weights_agree(table, rng, tmp_path):
    table["w"] = rng.integers(0, 3, 900)
    table.to_csv(tmp_path / "rows.csv", index=False)
    model, names = MixtureModel(3, "normal", random_state=0), ["age", "site"]
    model.fit(table.loc[table.index.repeat(table.w)].drop(columns="w"), covariates=names)
    expected, lazy = [model.covariate_coef_, model.covariate_stderr_], dd.from_pandas(table, 3)
    for X in table, tmp_path / "rows.csv", lazy:
        model.fit(X, sample_weight="w", covariates=names)
        assert_allclose(
            [model.covariate_coef_, model.covariate_stderr_], expected, rtol=0.01, atol=1e-4
        )
        assert model.score(X, sample_weight="w") * table.w.sum() == pytest.approx(
            model.log_likelihood_
        )
    assert (model.predict(lazy).compute() == model.predict(table.drop(columns="w"))).all()
    x, z = (table[[name]].to_numpy() for name in ("x", "age"))
    expected = model.fit(x, covariates=z).predict_proba(x, covariates=z)
    x, z = da.from_array(x, 400), da.from_array(z, 250)
    assert_allclose(
        model.fit(x, covariates=z).predict_proba(x, covariates=z).compute(), expected, atol=1e-4
    )


def test_with_every_label_it_is_a_logistic_regression(table):
    labels, Z = 1 * (table.x > 2), table[["age"]]
    model = MixtureModel(2, "normal").fit(table[["x"]], labels=labels, covariates=Z)
    plain = MixtureRegressor(1, "binomial").fit(Z, labels)
    assert_allclose(
        [model.covariate_coef_[1:], model.covariate_stderr_[1:]],
        [plain.coef_, plain.coef_stderr_],
        2e-3,
    )


def test_a_covariate_that_settles_the_group_is_named(table, rng):
    x = 9.0 * (table[["site"]] == "s").to_numpy() + rng.normal(size=(900, 1))
    with pytest.warns(df.CoefficientWarning, match="'site = s' separate.* the components"):
        model = GaussianMixture(2, random_state=0).fit(x, covariates=table[["site"]])
    assert_allclose(model.means_.ravel(), [0, 9], atol=0.2)
    assert np.isfinite(model.covariate_coef_).all()


def test_refusals(table):
    x, z = table[["x"]].to_numpy(), table[["age"]].to_numpy()
    model = GaussianMixture(2, n_init=1, random_state=0).fit(x, covariates=z)
    for call, cause in [
        (lambda: model.predict(x), "fitted with covariates; pass covariates= too"),
        (lambda: model.score(x, covariates=z[:5]), "covariates has 5 rows, and X has 900"),
        (lambda: model.partial_fit(x), "partial_fit does not take"),
        (lambda: GaussianMixture().fit(x).predict(x, covariates=z), "fitted without covariates"),
        (
            lambda: GaussianMixture(2, covariance_type="pooled").fit(x, covariates=z),
            "cannot go with",
        ),
        (lambda: df.BayesianGaussianMixture(2).fit(x, covariates=z), "cannot go with"),
        (lambda: MixtureModel(2, algorithm="kmle").fit(x, covariates=z), "algorithm='em'"),
        (lambda: MixtureModel(2).fit(table, covariates=["aeg"]), "'aeg', which is no column"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
    with pytest.raises(InputError, match="row 3, column 0 of covariates is missing"):
        model.fit(x, covariates=np.where(np.arange(900)[:, None] == 3, np.nan, z))
    assert not hasattr(model.fit(x), "covariate_coef_")
