import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from members import FAMILIES, member
from numerical import gain_nearby
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from sklearn.model_selection import cross_val_score

from dualflat import (
    BregmanKMeans,
    GaussianMixture,
    InputError,
    Intervals,
    Mixture,
    MixtureModel,
    load,
    save,
)
from dualflat import families as f

COV = np.array([[1, 0.7, 0.5], [0.7, 2, 0.6], [0.5, 0.6, 1]])
ONE = Mixture([1], f.Gaussian().at(mean=[0, 0, 0], cov=COV))


def below(x, limit):
    return Intervals(np.where(x < limit, -np.inf, x), np.maximum(x, limit))


def test_ozone(published):
    x = published("ozone").Ozone.to_numpy()
    text = pd.DataFrame({"ozone": np.where(x < 20, "<20", x.astype(str))})
    for X in below(x, 20), text:
        model = MixtureModel(1, "log_normal").fit(X)
        assert_allclose(np.ravel(model.mixture_.components.values), [3.452786, 0.795614], atol=1e-6)
        assert model.log_likelihood_ == pytest.approx(-447.1171, abs=1e-4)
    profile = MixtureModel("auto", "auto", random_state=0).fit(text).summary(0).profile
    assert profile["ozone"].value == pytest.approx([43.35], abs=0.1)


@pytest.mark.parametrize(
    "family", [x for x in FAMILIES if not x.event_ndim and x.name != "bernoulli"], ids=repr
)
def test_every_scalar_family_reaches_its_maximum(family, rng):
    truth = member(family, rng)
    x = truth.sample(300, rng) * 1.0
    low, high = np.quantile(x, [0.3, 0.9], method="lower")
    is_low, is_high = (
        (x <= low) & (np.arange(300) % 2 == 0),
        (x >= high) & (np.arange(300) % 2 == 1),
    )
    lower, upper = (
        np.where(is_low, -np.inf, np.where(is_high, high, x)),
        np.where(is_high, np.inf, np.where(is_low, low, x)),
    )

    def log_likelihood(p):
        tails = is_low.sum() * p.log_probability(upper=low) + is_high.sum() * p.log_probability(
            high
        )
        return p.logpdf(x[~is_low & ~is_high]).sum() + tails

    model = MixtureModel(1, family).fit(Intervals(lower, upper))
    p = model.mixture_.components[0]
    assert model.log_likelihood_ == pytest.approx(log_likelihood(p))
    for name, value in p.params.items():
        for factor in 0.999, 1.001:
            near = value * np.where(np.arange(value.size).reshape(value.shape) == 0, factor, 1)
            near = p.family.at(**p.params | {name: near / near.sum() if near.ndim else near})
            assert log_likelihood(near) < log_likelihood(p) + 1e-5


def test_survival_times(rng):
    life, end = (
        np.append(2 * rng.weibull(0.8, 600), 10 * rng.weibull(5, 400)),
        rng.uniform(3, 20, 1000),
    )
    seen, is_alive = np.minimum(life, end), life > end
    model = MixtureModel(2, "weibull", random_state=0).fit(
        Intervals(seen, np.where(is_alive, np.inf, seen))
    )

    def log_likelihood(at):
        each = stats.weibull_min(np.exp(at[:2]), scale=np.exp(at[2:4]))
        terms = np.where(is_alive[:, None], each.sf(seen[:, None]), each.pdf(seen[:, None]))
        return np.log(terms @ special.softmax([0, at[4]])).sum()

    at = [*np.log(model.mixture_.components.values).ravel(), np.diff(np.log(model.weights_))[0]]
    assert model.log_likelihood_ == pytest.approx(log_likelihood(np.array(at)))
    assert gain_nearby(log_likelihood, at) < 1e-5
    assert_allclose(np.exp(at[:4]), [0.8, 5, 2, 10], rtol=0.2)


@given(st.floats(-35, 35), st.sampled_from([1e-7, 1e-3, 0.5, 3, np.inf]))
def test_one_censored_value_among_correlated_ones_is_exact(a, width):
    slopes = np.linalg.solve(COV[1:, 1:], COV[0, 1:])
    given_others = f.Normal().at(mean=slopes @ [1, -1], sd=np.sqrt(1 - slopes @ COV[0, 1:]))
    expected = stats.multivariate_normal([0, 0], COV[1:, 1:]).logpdf(
        [1, -1]
    ) + given_others.log_probability(a, a + width)
    assert ONE.logpdf(Intervals([[a, 1, -1]], [[a + width, 1, -1]])) == pytest.approx(
        expected, abs=1e-6
    )


def test_several_censored_values_are_near_their_integral(rng):
    lower = rng.normal(size=(8, 3))
    upper = lower + rng.choice([0.5, 2, np.inf], (8, 3))
    normal = stats.multivariate_normal(np.zeros(3), COV, seed=0)
    expected = [normal.cdf(b, lower_limit=a) for a, b in zip(lower, upper, strict=True)]
    assert_allclose(ONE.logpdf(Intervals(lower, upper)), np.log(expected), atol=0.02)


@pytest.mark.parametrize("form", ["full", "diag"])
def test_gaussians_are_at_the_maximum_of_their_own_likelihood(form, rng):
    x = ONE.sample(400, rng)
    x[rng.random(x.shape) < 0.1] = np.nan
    X = Intervals(np.where(x < 0, -np.inf, x), np.where(x < 0, 0, x))
    model = GaussianMixture(covariance_type=form).fit(X)
    cov, triangle = (
        model.mixture_.cov(),
        np.tril_indices(3) if form == "full" else np.diag_indices(3),
    )

    def log_likelihood(at):
        root = np.zeros((3, 3))
        root[triangle] = at[3:]
        return Mixture([1], f.Gaussian().at(mean=at[:3], cov=root @ root.T)).logpdf(X).sum()

    assert (
        gain_nearby(log_likelihood, [*model.means_[0], *np.linalg.cholesky(cov)[triangle]]) < 1e-4
    )
    assert_allclose(cov.diagonal(), COV.diagonal(), rtol=0.25)


def test_bins_with_counts_equal_their_rows(rng):
    x = np.floor(np.append(rng.normal(0, 1, 3000), rng.normal(6, 1.5, 2000)))
    bins, counts = np.unique(x, return_counts=True)
    model = MixtureModel(2, "normal", random_state=0)
    binned = model.fit(Intervals(bins, bins + 1), sample_weight=counts).mixture_.components
    assert_allclose(binned.values, [[0, 6], [1, 1.5]], atol=0.08)
    assert_allclose(
        model.fit(Intervals(x, x + 1)).mixture_.components.values, binned.values, atol=1e-3
    )


def test_a_group_below_the_limit(rng):
    table = pd.DataFrame({"lab": ["<0.5"] * 120 + list(map(str, rng.normal(3, 0.2, 80).round(2)))})
    summary = MixtureModel("auto", "auto", random_state=0).fit(table).summary(0)
    assert_allclose(summary.weights.value, [0.6, 0.4], atol=0.01)
    assert 1.2 < summary.weights.value @ summary.profile["lab"].value < 1.5
    assert "censored alike" in str(summary.notes)


@pytest.mark.parametrize("limit", [3, 6])
def test_the_few_values_above_a_limit_are_no_outliers(limit, rng):
    x = rng.lognormal(size=500)
    table = pd.DataFrame({"lead": np.where(x < limit, f"<{limit}", x.round(3).astype(str))})
    summary = MixtureModel("auto", "auto", random_state=0).fit(table).summary(0)
    assert summary.profile["lead"].value == pytest.approx([x.mean()], 0.25)


def test_bands_are_levels_unless_a_family_is_named():
    table = pd.DataFrame({"n": np.repeat(["0", "1", "2", "3+"], [55, 20, 17, 8])})
    table["age"] = np.repeat(["under 10", "10-20", "20 to 30", "30 or more"], [5, 30, 50, 15])
    assert [c.family for c in MixtureModel(1, "auto").fit(table).columns_] == ["categorical"] * 2
    model = MixtureModel(1, f.Product(["poisson", "normal"])).fit(table)
    rate, mean, sd = np.ravel(model.mixture_.components.values)
    counts = np.log([*stats.poisson(rate).pmf([0, 1, 2]), stats.poisson(rate).sf(2)]) @ [
        55,
        20,
        17,
        8,
    ]
    ages = np.log(np.diff(stats.norm(mean, sd).cdf([-np.inf, 10, 20, 30, np.inf]))) @ [
        5,
        30,
        50,
        15,
    ]
    assert model.log_likelihood_ == pytest.approx(counts + ages)
    strict = model.score_samples(
        pd.DataFrame({"n": ["<2", "≤1", ">2", "3+"], "age": ["10-20"] * 4})
    )
    assert_allclose(strict[::2], strict[1::2])


@pytest.mark.long
def test_files_chunks_dask_and_saved_models_agree(rng, tmp_path):
    x = np.exp(ONE.sample(900, rng)[:, :2] + 3 * (np.arange(900) % 2)[:, None]).round(4)
    x[:300] = np.maximum(x[:300], 0.6)  # so that a whole chunk has no bound
    table = pd.DataFrame(np.where(x < 0.5, "<0.5", x.astype(str)), columns=["a", "b"])
    table.to_csv(tmp_path / "lab.csv", index=False)
    X = below(x, 0.5)
    for family in "log_normal", "gamma", "auto":
        model = MixtureModel(2, family, n_init=1, random_state=0)
        expected = model.fit(X).log_likelihood_
        for source in [X[:300], X[300:]], tmp_path / "lab.csv", dd.from_pandas(table, 3), table:
            assert model.fit(source).log_likelihood_ == pytest.approx(expected, abs=1e-3)
        save(model, tmp_path / "model")
        assert 900 * load(tmp_path / "model").score(table) == pytest.approx(expected, abs=1e-3)


def test_streams_and_cross_validation(rng):
    X = below(rng.normal(size=4000), 0)
    model = GaussianMixture()
    for start in range(0, 4000, 500):
        model.partial_fit(X[start : start + 500])
    assert_allclose([model.means_.item(), model.covariances_.item()], [0, 1], atol=0.1)
    expected = 0.5 * np.log(0.5) - 0.5 * stats.norm.entropy()
    assert cross_val_score(GaussianMixture(), X).mean() == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("family", ["gaussian", "normal", "gamma", "weibull"])
def test_imputed_values_are_conditional_means(family, rng):
    model = MixtureModel(2, family, n_init=1, random_state=0).fit(rng.gamma([2, 30] * 100)[:, None])
    mass, total = (
        integrate.quad(lambda x, n=n: x**n * model.mixture_.pdf(x), 1, 25)[0] for n in (0, 1)
    )
    assert_allclose(model.impute(Intervals([1, 7], [25, 7])), [[total / mass], [7]], rtol=1e-6)


def test_values_censored_at_zero_are_imputed_below_it(rng):
    X = below(x := rng.normal(size=2000), 0)
    filled = MixtureModel(1, "auto").fit(X).impute(X)[x < 0]
    assert_allclose(filled, -np.sqrt(2 / np.pi), atol=0.08)


@pytest.mark.parametrize("unit", [1e-6, 1e5])
def test_a_censored_hurdle_ignores_units(unit, rng):
    x = rng.normal(5, 1, 300) * (rng.random(300) > 0.3)
    lower, upper = np.minimum(x, 6), np.where(x > 6, np.inf, x)
    model = MixtureModel(1, f.Hurdle("normal"))
    expected = np.ravel(model.fit(Intervals(lower, upper)).mixture_.components.values)
    model.fit(Intervals(unit * lower, unit * upper))
    assert_allclose(np.ravel(model.mixture_.components.values), expected * [1, unit, unit], 1e-6)
    beyond = stats.truncnorm((6 - expected[1]) / expected[2], np.inf, *expected[1:]).mean()
    assert model.impute(Intervals([6 * unit], [np.inf])) == pytest.approx(beyond * unit)


def test_a_correlated_hurdle_refuses_a_limit_that_holds_zero(rng):
    table = pd.DataFrame({"v": rng.lognormal(size=99) * (np.arange(99) % 3 > 0)})
    model = MixtureModel(1, "auto", column_families={"v": f.Hurdle("log_normal")}).fit(table)
    with pytest.raises(InputError, match=r"row 1, column 'v'.* may be 0"):
        model.score_samples(pd.DataFrame({"v": ["0", "<0.01"]}))


def test_bad_intervals_are_named():
    lower, upper = (
        pd.DataFrame({"a": [1, 2], "b": [3, 5]}),
        pd.DataFrame({"a": [1, 2], "b": [3, 4]}),
    )
    with pytest.raises(InputError, match=r"row 1, column 'b'.* below its lower") as caught:
        Intervals(lower, upper)
    assert (caught.value.row, caught.value.column) == (1, "b")
    with pytest.raises(InputError, match=r"row 2, column 'age'.*'30-20'"):
        MixtureModel(1, "normal").fit(pd.DataFrame({"age": ["1-5", "5-9", "30-20"]}))
    with pytest.raises(InputError, match="nothing can be estimated"):
        f.Normal().fit(Intervals(-np.inf, [0.5, 0.5, 1]))
    with pytest.raises(InputError, match=r"gamma needs.*row 1, column 0"):
        MixtureModel(1, "gamma").fit(Intervals([1, -3, 2], [2, -1, 2]))


def test_models_that_take_no_intervals_refuse_them(rng):
    X = below(rng.normal(size=(50, 3)), 0)
    for family in "student_t", f.Gaussian("low_rank", 1):
        with pytest.raises(ValueError, match="takes no censored values"):
            MixtureModel(1, family).fit(X)
    with pytest.raises((TypeError, ValueError), match="Only mixtures"):
        BregmanKMeans(2).fit(X)


@pytest.mark.parametrize("form", ["full", "diag"])
def test_a_t_adapts_to_narrow_intervals_as_to_their_values(form, rng):
    X = rng.standard_t(4, size=(900, 2)) + 6 * (rng.random((900, 1)) < 0.4)
    model = MixtureModel(2, f.StudentT(form), random_state=0).fit(X[:800])
    new, half = X[800:] + 1, 1e-4 * (rng.random((100, 2)) < 0.4)
    exact, censored = model.adapt(new), model.adapt(Intervals(new - half, new + half))
    assert exact.mixture_ != model.mixture_
    assert censored.weights_ == pytest.approx(exact.weights_, abs=1e-5)
    for ours, expected in zip(
        *(m.mixture_.components.values for m in (censored, exact)), strict=True
    ):
        assert ours == pytest.approx(expected, abs=1e-4)


def test_a_t_refuses_a_later_chunk_with_intervals(rng):
    X = rng.normal(size=(200, 2))
    model = MixtureModel(1, "student_t").partial_fit(X)
    with pytest.raises(ValueError, match="takes no censored values"):
        model.partial_fit(below(X, -1))
    assert model.partial_fit(X).n_samples_seen_ == pytest.approx(400)
