import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import dualflat as df

with warnings.catch_warnings(action="ignore"):  # scikit-learn 1.10 no longer needs the first
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer


def auto(**settings):
    return df.MixtureModel("auto", "auto", random_state=0, **settings)


def customers(rng, k=3, n=600):
    z = rng.integers(k, size=n)
    tastes = rng.dirichlet([0.7] * 4, k)
    return z, pd.DataFrame(
        {
            "customer_id": np.arange(n) + 1000,
            "height": rng.normal(150 + 25 * z, 4).round(1),
            "spend": rng.lognormal(2 + 1.5 * rng.permutation(k)[z], 0.3),
            "visits": rng.poisson(2 + 5 * z),
            "rating": rng.binomial(4, (z + 1) / (k + 1)) + 1,
            "shop": np.array(list("NESW"))[(rng.random((n, 1)) > tastes[z].cumsum(1)).sum(1)],
            "joined": pd.date_range("2020-01-01", periods=n),
            "comment": [f"said thing number {i}" for i in range(n)],
        }
    )


def test_skew_overdispersion_and_rounding_are_no_groups(rng):
    for x, family in [
        (rng.lognormal(size=5000), "log_gaussian"),
        (rng.negative_binomial(1, 1 / 7, 4000), "negative_binomial"),
        (rng.poisson(6, 4000), "poisson"),
        (rng.normal(40, 2.5, 5000).round(), "gaussian"),
        (25 * rng.normal(160, 20, 3000).round(), "gaussian"),
    ]:
        model = auto().fit(x[:, None])
        assert (model.n_components_, model.columns_[0].family) == (1, family)


@pytest.mark.long
def test_it_finds_the_true_number():
    hits = 0
    for seed in range(4):
        z, table = customers(np.random.default_rng(seed), k := 2 + seed % 4)
        model = auto().fit(table)
        hits += model.n_components_ == k and adjusted_rand_score(z, model.predict(table)) > 0.95
    assert hits == 4


@pytest.mark.parametrize(
    "library", [pd.DataFrame, lambda t: pl.DataFrame(t.to_dict("list"), nan_to_null=True)]
)
def test_a_frame(library, rng):
    z, table = customers(rng)
    table["spend"] = table.spend.mask(rng.random(600) < 0.1)
    table["visits"] = table.visits.astype(object).mask(rng.random(600) < 0.1, None)
    table["shop"] = table.shop.astype(object).mask(rng.random(600) < 0.1, None)
    frame = library(table)
    model = auto().fit(frame)
    assert [column.family for column in model.columns_] == [
        *(None, "gaussian", "log_gaussian", "poisson", "categorical", "categorical", None, None)
    ]
    assert adjusted_rand_score(z, model.predict(frame)) > 0.95
    best = min(model.candidates_, key=lambda candidate: (not candidate.sound, candidate.bic))
    assert (best.n_components, best.bic) == (3, pytest.approx(model.bic(frame), abs=0.01))
    for rows in model.impute(frame), model.sample(500)[0]:
        assert type(rows) is type(frame)
        visits = np.array(rows["visits"].to_list())
        assert (visits == visits.round()).all()
        assert rows["spend"].to_numpy().min() > 0
        assert set(rows["shop"]) == set("NESW")
    assert np.isnan(frame["spend"].to_numpy()).any()
    with pytest.warns(df.DataWarning, match="'shop' has 600 cell.*'mars'"):
        unseen = model.score_samples(table.assign(shop="mars"))
    assert (unseen == model.score_samples(table.assign(shop=None))).all()
    copy = pickle.loads(pickle.dumps(model))
    assert (copy.tail_probability(table.iloc[:, ::-1]) == model.tail_probability(frame)).all()


def test_the_density_is_in_the_users_units(rng):
    model = auto().fit(rng.lognormal(3, 1, (1000, 1)))
    grid = np.geomspace(1e-4, 1e6, 20_000)
    assert np.trapezoid(np.exp(model.score_samples(grid[:, None])), grid) == pytest.approx(
        1, abs=1e-3
    )
    assert model.tail_probability([[-1.0], [0.0]]).max() < 1e-3


@pytest.mark.long_unless("^0-")
@pytest.mark.parametrize(("row", "column"), [(0, 0), (20, 1), (60, 2), (120, 3), (149, 0)])
def test_a_typo(row, column):
    X = load_iris().data
    clean = auto().fit(X).predict(X)
    X[row, column] *= 10
    model = auto().fit(X)
    assert adjusted_rand_score(np.delete(clean, row), np.delete(model.predict(X), row)) > 0.95
    assert model.score_samples(X).argmin() == model.tail_probability(X).argmin() == row
    assert model.background_probability(X)[row] > 0.99
    X[row, column - 1] = np.nan
    assert model.tail_probability(X)[row] < 0.01


def test_scattered_rows_go_to_the_background(rng):
    X = np.vstack(
        [
            rng.normal(size=(950, 3)) + 8 * rng.integers(2, size=(950, 1)),
            rng.uniform(-15, 25, (50, 3)),
        ]
    )
    model = auto().fit(X)
    assert (model.n_components_, model.background_) == (2, pytest.approx(0.05, abs=0.01))


@pytest.mark.long_if("wine")
@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_imputation_is_as_good_as_the_iterative_imputer(load):
    X, errors = load().data, []
    for seed in range(3):
        gaps = np.random.default_rng(seed).random(X.shape) < 0.2
        given = np.where(gaps, np.nan, X)
        found = auto().fit(given).impute(given), IterativeImputer(tol=0.1).fit_transform(given)
        errors.append([(((own - X) / X.std(axis=0))[gaps] ** 2).mean() ** 0.5 for own in found])
    ours, theirs = np.mean(errors, axis=0)
    assert ours <= theirs


@pytest.mark.long
def test_weights(rng):
    table = customers(rng, 2, 200)[1].iloc[:, 1:6]
    counts, weights = rng.integers(1, 4, 200), rng.random(200)
    given = {"height": "gaussian", "spend": "log_gaussian", "visits": "poisson"}
    model, other = (
        df.MixtureModel(2, "auto", column_families=given, background=False, random_state=0)
        for _ in "ab"
    )
    model.fit(table, sample_weight=counts)
    repeated = table.loc[table.index.repeat(counts)]
    assert model.bic(table, counts) == pytest.approx(other.fit(repeated).bic(repeated), abs=0.05)
    small, large = (auto().fit(table, sample_weight=weights * scale) for scale in (1, 1000))
    assert small.bic(table, weights) == pytest.approx(large.bic(table, weights * 1000))
    said = auto(weight_type="sampling").fit(table, sample_weight=counts * 1000)
    assert said.bic(table, counts) == pytest.approx(
        auto().fit(table, sample_weight=counts / 7).bic(table, counts / 7)
    )


def test_overrides_and_placeholders(rng):
    table = customers(rng)[1]
    table.loc[:30, "height"] = -99
    model = auto(column_families={"spend": "gamma", "shop": None}, missing_values={"height": -99})
    assert model.fit(table).n_components_ == 3
    assert model.mixture_columns_ == ["height", "spend", "visits", "rating"]
    assert model.impute(table).height.min() > 100
    with pytest.raises(ValueError, match="names 'weight', which is no column"):
        auto(column_families={"weight": None}).fit(table)
    with pytest.raises(ValueError, match="'height'"):
        auto(column_families={"height": "log_gaussian"}).fit(table)
    with pytest.raises(ValueError, match="lacks the column 'height'"):
        model.predict(table.drop(columns="height"))


def test_it_says_when_it_reaches_its_limit(rng):
    with pytest.warns(ConvergenceWarning, match="limit of 2"):
        assert auto(max_components=2).fit(customers(rng, 4)[1]).at_limit_


def test_nothing_usable(rng):
    with pytest.raises(ValueError, match=r"n_samples=1.*constant"):
        auto().fit([[1.0, 2.0]])
    with pytest.raises(ValueError, match=r"no column.*'a': empty; 'b': an identifier"):
        auto().fit(pd.DataFrame({"a": [None] * 30, "b": [f"x{i}" for i in range(30)]}))
    X = np.column_stack([rng.normal(size=40), np.full(40, np.nan)])
    X[0] = np.nan
    model = auto().fit(X)
    assert model.score(X[:1]) == pytest.approx(0, abs=1e-12)
    assert model.tail_probability(X[:1]) == 0.5


def test_clean_data_have_no_strays():
    for seed in range(8):
        assert auto().fit(np.random.default_rng(seed).normal(size=(150, 1))).background_ < 0.01


def test_rounding_of_small_values_does_not_blur_large_ones(rng):
    small = np.ceil(rng.lognormal(1.5, 0.5, 600))
    x = np.concatenate([small, rng.normal([1000, 1300], 20, (200, 2)).round().ravel()])
    assert auto(column_families={0: "log_gaussian"}).fit(x[:, None]).n_components_ == 3


def test_frequencies_count_towards_the_largest_size():
    X = np.array([[0], [10], [40], [100]])
    assert df.MixtureModel("auto", "poisson").fit(X, sample_weight=[300] * 4).n_components_ == 4


def test_a_bound_among_numbers_is_named_and_kept(rng):
    table = pd.DataFrame({"x": rng.normal(size=100).astype(object), "y": rng.normal(size=100)})
    table.loc[:1, "x"] = ["<5", None]
    model = auto().fit(table)
    assert "censored" in model.columns_[0].reason
    assert model.impute(table).x[:2].tolist() == ["<5", pytest.approx(0, abs=0.6)]
    assert "fitted: 1 of Gaussian" in repr(model)
