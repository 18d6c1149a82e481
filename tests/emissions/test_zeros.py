import numpy as np
import pandas as pd
import pytest
from numerical import gain_nearby
from numpy.testing import assert_allclose
from scipy import special, stats

from dualflat import Mixture, MixtureModel, load, save
from dualflat import families as f

COUNTS = np.arange(60)


def test_densities_and_moments_follow_their_definitions():
    plain = stats.poisson(2.5).pmf(COUNTS)
    inflated, truncated = 0.7 * plain, 0.7 * plain / (1 - plain[0])
    inflated[0], truncated[0] = 0.3 + 0.7 * plain[0], 0.3
    for kind, expected in (f.ZeroInflated, inflated), (f.Hurdle, truncated):
        p, mean = kind("poisson").at(zero=0.3, rate=2.5), expected @ COUNTS
        assert_allclose(p.pdf(COUNTS), expected)
        assert_allclose([p.mean(), p.var()], [mean, expected @ (COUNTS - mean) ** 2])
        assert_allclose(np.bincount(p.sample(10**5, 0))[:6] / 1e5, expected[:6], atol=0.005)
    amounts = f.Hurdle("gamma").at(zero=0.3, shape=2, rate=1)
    assert_allclose(amounts.pdf([-1, 0, 2]), [0, 0.3, 0.7 * stats.gamma(2).pdf(2)])


def test_articles_of_biochemists(published):
    model = MixtureModel(1, f.ZeroInflated("poisson")).fit(published("biochemists")[["art"]])
    assert_allclose(np.ravel(model.mixture_.components.values), [0.206617, 2.133782], atol=2e-5)
    assert model.log_likelihood_ == pytest.approx(-1679.3911, abs=1e-4)


@pytest.mark.parametrize("kind", [f.ZeroInflated, f.Hurdle])
def test_a_negative_binomial_is_at_its_maximum(kind, rng):
    x = rng.negative_binomial(2, 0.3, 2000) * (rng.random(2000) > 0.3)

    def log_likelihood(at):
        zero, inner = special.expit(at[0]), stats.nbinom(np.exp(at[1]), special.expit(at[2]))
        rest = (1 - zero) / (1 if kind is f.ZeroInflated else inner.sf(0))
        at_zero = 1 - rest * inner.sf(0)
        return np.log(np.where(x == 0, at_zero, rest * inner.pmf(x))).sum()

    zero, size, p = kind("negative_binomial").fit(x).values
    assert gain_nearby(log_likelihood, [special.logit(zero), np.log(size), special.logit(p)]) < 1e-6


def test_too_few_zeros_inflate_nothing():
    p = f.ZeroInflated("poisson").fit([0, 1, 1, 1, 2, 2, 1, 1])
    assert_allclose(p.values, [0, 9 / 8], atol=1e-9)


def test_a_continuous_hurdle_in_a_product_with_gaps(rng):
    x = rng.lognormal(1, 2, 500) * (rng.random(500) > 0.4)
    X = np.column_stack([np.where(np.arange(500) < 50, np.nan, x), rng.poisson(3, 500)])
    model = MixtureModel(1, f.Product([f.Hurdle("log_normal"), "poisson"])).fit(X)
    logs = np.log(x[50:][x[50:] > 0])
    expected = [1 - len(logs) / 450, logs.mean(), logs.std(), X[:, 1].mean()]
    assert_allclose(np.ravel(model.mixture_.components.values), expected)


@pytest.mark.long
def test_groups_that_differ_in_their_zeros(rng):
    family = f.Independent(f.ZeroInflated("poisson"), 4)
    truth = Mixture([1, 2], family.at(zero=[[0.7] * 4, [0.1] * 4], rate=[[9] * 4, [3] * 4]))
    found = MixtureModel("auto", family, random_state=0).fit(truth.sample(3000, rng) * 1.0)
    assert_allclose(found.mixture_.components.params["zero"].mean(axis=1), [0.1, 0.7], atol=0.03)


def test_a_hurdle_column_keeps_its_correlation(rng, tmp_path):
    logs = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 4000)
    table = pd.DataFrame(
        {"spent": np.exp(logs[:, 0]) * (rng.random(4000) > 0.35), "need": logs[:, 1]}
    )
    model = MixtureModel(
        "auto", "auto", column_families={"spent": f.Hurdle("log_normal")}, random_state=0
    )
    profile = model.fit(table).summary(0).profile
    assert model.n_components_ == 1
    assert profile["spent"].value == pytest.approx(table.spent.mean(), 0.05)
    assert profile["spent = 0"].value == pytest.approx(0.35, abs=0.02)
    save(model, tmp_path / "model")
    drawn = load(tmp_path / "model").sample(5000)[0]
    assert (drawn.spent == 0).mean() == pytest.approx((table.spent == 0).mean(), abs=0.025)
    drawn = drawn[drawn.spent > 0]
    assert np.corrcoef(np.log(drawn.spent), drawn.need)[0, 1] == pytest.approx(0.8, abs=0.03)
    # A row of 0 has that probability, times the density of the other column alone.
    expected = np.log(0.35) + stats.norm.logpdf(1)
    assert model.score_samples(pd.DataFrame({"spent": [0], "need": [1]})) == pytest.approx(
        expected, abs=0.1
    )


@pytest.mark.parametrize(
    ("inner", "cause"),
    [("gaussian", "one number"), ("bernoulli", "add nothing"), (f.Pareto(2), "begins at 0")],
)
def test_unsuitable_families(inner, cause):
    with pytest.raises(ValueError, match=cause):
        f.Hurdle(inner)


def test_a_negative_count_is_named():
    with pytest.raises(ValueError, match=r"row 2, column 'n'.* is -1"):
        MixtureModel(1, f.ZeroInflated("poisson")).fit(pd.DataFrame({"n": [0, 1, -1]}))
