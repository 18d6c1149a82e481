import pickle
import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numerical import gain_nearby, standard_errors
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.metrics import r2_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from dualflat import (
    CoefficientWarning,
    DataWarning,
    InputError,
    MixtureModel,
    MixtureRegressor,
    load,
    save,
)
from dualflat import families as f
from dualflat.numeric.warnings import muted

# Each family's distribution, from the linear predictor and the parameters that `summary` has.
LAWS = {
    "normal": (lambda eta, sd: stats.norm(eta, sd), [0.3]),
    "log_normal": (lambda eta, sd: stats.lognorm(sd, scale=np.exp(eta)), [0.3]),
    "student_t": (lambda eta, scale, df: stats.t(df, eta, scale), [0.2, 3]),
    "gamma": (lambda eta, shape: stats.gamma(shape, scale=np.exp(eta) / shape), [8]),
    "poisson": (lambda eta: stats.poisson(np.exp(eta)), []),
    "negative_binomial": (lambda eta, size: stats.nbinom(size, size / (size + np.exp(eta))), [6]),
    f.Binomial(20): (lambda eta: stats.binom(20, special.expit(eta)), []),
}


def lines(rng, n=600, family="normal"):
    x, offset, group = rng.uniform(-1, 1, n), rng.normal(0, 0.2, n), rng.random(n) < 0.4
    law, parameters = LAWS[family]
    y = law(np.where(group, 3 - x, 1 + x) + offset, *parameters).rvs(random_state=rng)
    return pd.DataFrame({"x": x, "y": y, "offset": offset})


def log_density(law, y):
    return law.logpmf(y) if hasattr(law.dist, "pmf") else law.logpdf(y)


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([MixtureRegressor()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.long_if("student_t")
@pytest.mark.parametrize("family", LAWS, ids=str)
def test_likelihood_maximum_and_errors_match_a_numerical_hessian(family, rng):
    table = lines(rng, family=family)
    model = MixtureRegressor(2, family, random_state=0).fit(table, "y", offset="offset")
    summary, (x, y, offset) = model.summary(), table.to_numpy().T[..., None]
    estimates = [*summary.coefficients.values(), *summary.parameters.values()]
    at = np.append([own.value for own in estimates], model.weights_[0])

    def log_likelihood(at):
        intercept, slope, *others = at[:-1].reshape(-1, 2)
        logs = log_density(LAWS[family][0](intercept + slope * x + offset, *others), y)
        return special.logsumexp(logs, axis=1, b=[at[-1], 1 - at[-1]]).sum()

    assert model.log_likelihood_ == pytest.approx(log_likelihood(at))
    assert model.log_density(table).sum() == pytest.approx(log_likelihood(at))
    assert model.n_parameters_ == len(at)
    assert gain_nearby(log_likelihood, at) < 1e-4
    errors = np.append([own.stderr for own in estimates], summary.weights.stderr[0])
    assert_allclose(errors, standard_errors(log_likelihood, at), rtol=0.01)
    assert_allclose(model.coef_[:, 0], [1, -1], atol=0.3)


@pytest.mark.parametrize("kind", [f.ZeroInflated, f.Hurdle])
@pytest.mark.parametrize("inner", ["poisson", "negative_binomial", "gamma"])
def test_responses_with_zeros(kind, inner, rng):
    law, parameters = LAWS[inner]
    x = rng.uniform(-1, 1, 1500)
    y = law(1 + x, *parameters).rvs(random_state=rng) * (rng.random(1500) > special.expit(x - 1))
    model = MixtureRegressor(1, kind(inner)).fit(x[:, None], y)
    summary = model.summary()
    estimates = [
        *summary.coefficients.values(),
        *summary.zero_coefficients.values(),
        *summary.parameters.values(),
    ]

    def parts(at):
        own, zero = law(at[0] + at[1] * x, *at[4:]), special.expit(at[2] + at[3] * x)
        return own, (1 - zero) / (own.sf(0) if kind is f.Hurdle else 1)

    def log_likelihood(at):
        own, rest = parts(at)
        others = np.log(rest) + log_density(own, np.where(y == 0, 1, y))
        return np.where(y == 0, np.log1p(-rest * own.sf(0)), others).sum()

    at = np.ravel([own.value for own in estimates])
    assert model.log_likelihood_ == pytest.approx(log_likelihood(at))
    assert gain_nearby(log_likelihood, at) < 1e-4
    assert_allclose(
        np.ravel([own.stderr for own in estimates]), standard_errors(log_likelihood, at), 0.01
    )
    own, rest = parts(at)
    assert_allclose(model.predict(x[:, None]), rest * own.mean())
    expected = own.isf(np.minimum(0.1 / rest, 1))
    assert_allclose(
        model.predict_quantiles(x[:, None], [0.01, 0.9]), np.c_[0 * x, expected], atol=1e-9
    )


@pytest.mark.long_unless("^0-")
@pytest.mark.parametrize(
    ("name", "formula", "family", "least", "count", "expected"),
    [
        (
            "npreg",
            "yn x xx",
            "normal",
            -642.545,
            9,
            [[-0.209, 4.817, 0.036], [14.718, 9.846, -0.968]],
        ),
        ("npreg", "yp x", "poisson", -440.640, 5, [[1.864, -0.162], [1.247, 0.065]]),
        ("co2data", "CO2 GNP", "normal", -66.93977, 7, [0.7549, 0.2451]),
        ("nodata", "Equivalence NO", "normal", 122.025, 7, [[0.565, 0.085], [1.247, -0.083]]),
        ("biochemists", "art fem mar kid5 phd ment", "poisson", -1561.071, 13, [0.746, 0.254]),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_published_fits(name, formula, family, least, count, expected, seed, published):
    table, (y, *predictors) = published(name), formula.split()
    table["xx"] = table.get("x", 0) ** 2
    model = MixtureRegressor(2, family, predictors=predictors, random_state=seed).fit(table, y)
    assert least - 5e-4 < model.log_likelihood_ < least + 0.02
    assert model.n_parameters_ == count
    found = np.c_[model.intercept_, model.coef_] if np.ndim(expected) == 2 else model.weights_
    assert_allclose(found, expected, atol=0.002 + 0.005 * (y == "yn"))


@pytest.mark.long_unless("^0$")
@pytest.mark.parametrize("seed", range(3))
def test_a_small_third_component_is_found(seed, published):
    model = MixtureRegressor(3, "poisson", random_state=seed).fit(published("biochemists"), "art")
    assert model.log_likelihood_ > -1550.76  # the best of 20 starts of flexmix, of which 3 reach it


def test_insurance_claims(published):
    table = published("insurance").astype({"District": str})
    model = MixtureRegressor(1, "poisson").fit(table, "Claims", offset="log(Holders)")
    assert (model.log_likelihood_, model.n_parameters_) == (pytest.approx(-184.3708, abs=1e-4), 10)
    assert model.predict(table).sum() == pytest.approx(table.Claims.sum())
    assert_allclose(model.predict(table, offset=0) * table.Holders, model.predict(table))


@pytest.mark.parametrize("family", LAWS, ids=str)
def test_the_predictive_distribution(family, rng):
    table = lines(rng, 300, family)
    model = MixtureRegressor(2, family, n_init=2, random_state=0).fit(table, "y", offset="offset")
    new, levels = table.head(4), [0.05, 0.5, 0.99]
    eta = model.intercept_ + model.coef_[:, 0] * new[["x"]].to_numpy() + new[["offset"]].to_numpy()
    law = LAWS[family][0](eta, *(own.value for own in model.summary().parameters.values()))
    assert_allclose(model.predict(new), law.mean() @ model.weights_)
    terms = log_density(law, new[["y"]].to_numpy()) + np.log(model.weights_)
    assert_allclose(model.posterior(new), special.softmax(terms, axis=1))
    quantiles, mixtures = model.predict_quantiles(new, levels), model.predict_mixtures(new)
    for x, level in zip(quantiles.T[..., None], levels, strict=True):
        step = 1 if hasattr(law.dist, "pmf") else 1e-7
        assert (law.cdf(x - step) @ model.weights_ < level).all()
        assert (law.cdf(x + 1e-7) @ model.weights_ >= level).all()
    assert_allclose([m.quantile(levels) for m in mixtures], quantiles)
    assert_allclose(
        [m.logpdf(y) for m, y in zip(mixtures, new.y, strict=True)], model.log_density(new)
    )


def test_trials_equal_rows_of_single_outcomes(rng):
    x, trials = rng.normal(size=(100, 1)), rng.integers(1, 9, 100)
    y = rng.binomial(trials, special.expit(x[:, 0]))
    counted = MixtureRegressor(1, "binomial").fit(x, y, trials=trials)
    outcomes = np.concatenate(
        [np.where(np.arange(n) < s, "yes", "no") for s, n in zip(y, trials, strict=True)]
    )
    single = MixtureRegressor(1, "auto").fit(x.repeat(trials, axis=0), outcomes)
    assert_allclose(
        [counted.coef_, counted.coef_stderr_], [single.coef_, single.coef_stderr_], 1e-5
    )
    assert_allclose(counted.predict(x, trials=trials), trials * single.predict(x))
    assert (counted.predict_quantiles(x, 1 - 1e-13, trials=trials) <= trials).all()
    with pytest.raises(InputError, match="pass trials= too"):
        counted.predict(x)


def test_the_number_of_lines_is_chosen(rng):
    x, group = rng.uniform(-3, 3, (900, 2)), np.arange(900) % 3
    y = np.vecdot(x, np.array([[2, 0], [-2, 1], [0, -2]])[group]) + rng.normal(0, 0.5, 900)
    assert MixtureRegressor("auto", random_state=0).fit(x, y).n_components_ == 3
    assert (
        MixtureRegressor("auto", random_state=0).fit(x[group == 0], y[group == 0]).n_components_
        == 1
    )


@settings(max_examples=8)
@given(st.floats(-6, 6), st.floats(-1e6, 1e6))
def test_units_and_origins_change_nothing(power, shift):
    table, unit = lines(np.random.default_rng(0), 200), 10**power
    model = MixtureRegressor(2, n_init=2, random_state=0)
    slopes, total = model.fit(table[["x"]], table.y).coef_, model.log_likelihood_
    model.fit(table[["x"]] / unit + shift / unit, unit * (table.y + shift))
    assert_allclose(model.coef_, slopes * unit**2, 1e-5)
    assert model.log_likelihood_ + 200 * np.log(unit) == pytest.approx(total, abs=1e-5)


def test_lines_that_fit_to_seven_digits(rng):
    x = rng.uniform(1, 2, (400, 1))
    y = np.where(np.arange(400) % 2, 1e7, -1e7) * x[:, 0] + rng.normal(size=400)
    assert_allclose(
        MixtureRegressor(2, random_state=0).fit(x, y).summary().parameters["sd"].value, 1, atol=0.15
    )


def test_a_wild_value_does_not_move_t_regressions(rng):
    table = lines(rng)
    table.loc[5, "y"] = 1e7
    model = MixtureRegressor(2, "student_t", random_state=0).fit(table, "y", offset="offset")
    assert_allclose(np.c_[model.intercept_, model.coef_], [[1, 1], [3, -1]], atol=0.15)


def test_whole_weights_equal_repeated_rows(rng):
    table, weights = lines(rng, 300, "poisson"), rng.integers(0, 4, 300)
    model = MixtureRegressor(2, "poisson", random_state=0)
    found = [model.fit(table, "y", weights).coef_, model.coef_stderr_]
    model.fit(table.loc[table.index.repeat(weights)], "y")
    assert_allclose(found, [model.coef_, model.coef_stderr_], 1e-4)


@pytest.mark.long
def test_every_kind_of_table_gives_one_fit(rng, tmp_path):
    table = lines(rng).assign(
        kind=rng.choice(["a", "B", "c"], 600), z=rng.normal(size=600), w=rng.integers(1, 4, 600)
    )
    table.to_csv(tmp_path / "rows.csv", index=False)
    table.to_parquet(tmp_path / "rows.parquet")
    names, model = {"offset": "offset", "covariates": ["z"]}, MixtureRegressor(2, random_state=0)
    expected = model.fit(table, "y", "w", **names).coef_, model.coef_stderr_
    means, lazy = model.predict(table), dd.from_pandas(table, 3)
    assert model.coef_names_ == ["x", "kind = B", "kind = c"]
    for X in (
        pl.from_pandas(table),
        tmp_path / "rows.csv",
        tmp_path / "rows.parquet",
        lazy,
        [table[:99], table[99:]],
    ):
        assert_allclose(
            [model.fit(X, "y", "w", **names).coef_, model.coef_stderr_], expected, atol=1e-5
        )
    assert_allclose(model.predict(lazy).compute(), means, atol=1e-5)
    assert_allclose(np.concatenate(list(model.predict(tmp_path / "rows.csv"))), means, atol=1e-5)
    model.fit(lazy[["x", "kind"]], lazy.y, lazy.w, offset=lazy.offset, covariates=lazy[["z"]])
    assert_allclose(model.coef_, expected[0], atol=1e-5)
    x, y, offset = (da.from_array(table[name].to_numpy(), 250) for name in (["x"], "y", "offset"))
    means = model.fit(table[["x"]].to_numpy(), table.y, offset=table.offset).predict(
        np.asarray(x), offset=table.offset
    )
    assert_allclose(
        model.fit(x, y, offset=offset).predict(x, offset=offset).compute(), means, atol=1e-5
    )


def test_a_saved_model_keeps_its_summary(rng, tmp_path):
    table = lines(rng, family="poisson").assign(z=rng.choice(["u", "v"], 600))
    model = MixtureRegressor(2, f.Hurdle("poisson"), random_state=0)
    table.loc[::4, "y"] = 0
    with muted(CoefficientWarning):  # nothing tells the components' zeros apart
        save(model.fit(table, "y", offset="offset", covariates="z"), tmp_path / "model")
    for again in load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert repr(again.summary()) == repr(model.summary())
        assert (again.posterior(table) == model.posterior(table)).all()


def test_collinear_terms_are_named_and_change_no_prediction(rng):
    table = lines(rng).assign(both=lambda t: t.x - 2 * t.offset, one=1.0)
    with pytest.warns(
        CoefficientWarning, match="'both' follows from 'x', 'offset'; 'one' is constant"
    ):
        model = MixtureRegressor(2, random_state=0).fit(table, "y")
    plain = MixtureRegressor(2, random_state=0).fit(table.iloc[:, :3], "y")
    assert_allclose(model.coef_, np.c_[plain.coef_, np.zeros((2, 2))], atol=1e-6)
    assert np.isnan(model.coef_stderr_[:, 2:]).all()


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("n", [200, 20_000])
def test_a_separating_category_is_named(family, n, rng):
    table = pd.DataFrame({"x": rng.normal(size=n), "site": rng.choice(["a", "b", "c"], n)})
    y = (rng.random(n) < special.expit(table.x)) & (table.site != "c")
    with pytest.warns(CoefficientWarning, match="^'site = c' separate"):
        model = MixtureRegressor(1, family).fit(table, 1 * y)
    others = MixtureRegressor(1, family).fit(table[table.site != "c"], 1 * y[table.site != "c"])
    assert_allclose(model.coef_[0, :2], others.coef_[0], atol=1e-3)
    assert -100 < model.coef_[0, 2] < -5


def test_complete_separation_is_finite(rng):
    x = rng.normal(size=(300, 1))
    with pytest.warns(CoefficientWarning, match="'x0' separate"):
        model = MixtureRegressor(1, "binomial").fit(x, x[:, 0] > 0)
    assert_allclose(model.predict(x), x[:, 0] > 0, atol=1e-6)


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("y", -1, "poisson needs whole numbers.*row 7, column 'y' of y is -1"),
        ("y", np.nan, "row 7, column 'y' of y is missing"),
        ("x", np.nan, "row 7, column 'x' of X is missing"),
        ("z", np.nan, "row 7, column 'z' of covariates is missing"),
        ("days", 0, "logarithm needs values above 0; row 7, column 'days' of offset is 0"),
    ],
)
def test_bad_cells_are_named(column, value, cause, rng, tmp_path):
    table = (
        pd.DataFrame({"y": rng.poisson(2, 50), "x": rng.random(50), "z": rng.random(50), "days": 2})
        * 1.0
    )
    table.loc[7, column] = value
    table.to_parquet(tmp_path / "rows.parquet")
    for X in table, tmp_path / "rows.parquet":
        with pytest.raises(InputError, match=cause) as caught:
            MixtureRegressor(2, "poisson").fit(X, "y", offset="log(days)", covariates=["z"])
        assert (caught.value.row, caught.value.column) == (7, column)


def test_a_transformed_series_is_not_taken_for_the_column_of_its_name(rng):
    table = lines(rng, 100, "poisson").assign(days=rng.uniform(1, 9, 100))
    model = MixtureRegressor(1, "poisson", predictors=table.columns[:1])
    model.fit(table, "y", offset=np.log(table.days))
    with pytest.raises(InputError, match="pass offset= too"):
        model.predict(table)
    assert model.predict(table, offset="log(days)").sum() == pytest.approx(table.y.sum())


def test_an_intercept_alone_is_a_plain_mixture(rng):
    table = lines(rng, family="poisson")
    model = MixtureRegressor(2, "poisson", predictors=[], random_state=0).fit(table, "y")
    plain = MixtureModel(2, "poisson", random_state=0).fit(table[["y"]])
    assert model.log_likelihood_ == pytest.approx(plain.log_likelihood_)
    assert_allclose(model.predict(table), table.y.mean())


def test_score_takes_what_fit_does(rng, tmp_path):
    table = lines(rng).assign(w=rng.random(600))
    table.to_csv(path := tmp_path / "rows.csv", index=False)
    model = MixtureRegressor().fit(table, "y", "w", offset="offset")
    expected = r2_score(table.y, model.predict(table), sample_weight=table.w)
    assert_allclose(
        [model.score(X, "y", "w") for X in (table, path, dd.from_pandas(table, 3))], expected
    )


def test_a_category_of_no_weight_changes_no_prediction(rng):
    table = lines(rng).assign(kind=rng.choice([*"abc"], 600))
    kept = table[table.kind != "b"]
    with pytest.warns(CoefficientWarning, match="'kind = b' is constant"):
        model = MixtureRegressor().fit(table, "y", 1 * (table.kind != "b"))
    assert_allclose(model.predict(kept), MixtureRegressor().fit(kept, "y").predict(kept))


def test_an_exposure_without_its_logarithm_is_refused(rng):
    table = lines(rng, family="poisson").assign(offset=rng.uniform(1, 900, 600))
    with pytest.raises(InputError, match=r"too large.*offset='log\(offset\)'"):
        MixtureRegressor(1, "negative_binomial").fit(table, "y", offset="offset")


def test_a_response_among_the_predictors_is_noticed(rng):
    table = lines(rng, family="poisson")
    with pytest.warns(DataWarning, match="called 'y', which is also among the predictors"):
        MixtureRegressor(1, "poisson").fit(table, table.y)
    with pytest.raises(InputError, match="which is the response"):
        MixtureRegressor(predictors=["x", "y"]).fit(table, "y")


def test_the_response_chooses_a_family(rng):
    x, coin = rng.normal(size=(300, 1)), rng.integers(2, size=300)
    model = MixtureRegressor(1, "auto")
    for y, family in [
        (coin * rng.gamma(2, size=300), f.Hurdle("gamma")),
        (rng.poisson(3, 300), f.NegativeBinomial()),
        (rng.normal(170, 9, 300).round(), f.Normal()),
        (1 + coin, f.Bernoulli()),
    ]:
        assert model.fit(x, y).family_ == family
    assert model.predict(x).mean() == pytest.approx(coin.mean())
    assert "log odds of y = 2" in repr(model.summary())


def test_codes_and_the_reference_level(rng):
    codes = rng.integers(1, 4, 99)
    table = pd.DataFrame(
        {"a": pd.Categorical(codes, [3, 1, 2]), "b": (1.0 * rng.permutation(codes)).astype(str)}
    )
    assert MixtureRegressor().fit(table, rng.random(99)).coef_names_ == [
        "a = 1",
        "a = 2",
        "b = 2.0",
        "b = 3.0",
    ]


def test_an_unseen_category_is_an_error(rng):
    model = MixtureRegressor().fit(
        pd.DataFrame({"kind": [*"ababab", "c"]}), [1, 2, 2, 4, 0, 3, 9.0]
    )
    assert_allclose(model.predict(pd.DataFrame({"kind": [*"Abc"]})), [1, 3, 9])
    with pytest.raises(InputError, match=r"row 1, column 'kind'.*did not have"):
        model.predict(pd.DataFrame({"kind": [*"ad"]}))


@pytest.mark.long
def test_memory_does_not_grow_with_the_components(rng):
    x, peaks = rng.normal(size=(200_000, 1)), []
    y = x[:, 0] + 9 * rng.integers(24, size=len(x)) + rng.normal(size=len(x))
    for k in 2, 24:
        model = MixtureRegressor(k, n_init=1, tol=1, n_jobs=1, random_state=0)
        model.fit(x, y).predict(x)  # compiles, which tracing would make far slower
        tracemalloc.start()
        model.fit(x, y).predict(x)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 0.6 * 22 * x.nbytes
