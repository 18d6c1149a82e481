"""Groups are what a user would call groups, whatever the shape of the columns."""

import pickle

import numpy as np
import pandas as pd
import pytest
from populations import KINDS, population
from scipy import stats
from sklearn.datasets import load_iris, load_wine
from sklearn.metrics import adjusted_rand_score

import dualflat as df


def auto(k="auto", **settings):
    return df.MixtureModel(k, "auto", random_state=0, **settings)


@pytest.mark.long_if("-2$")
@pytest.mark.filterwarnings("ignore:the weights are whole")
@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_only_real_groups_are_found(kind, k):
    X, weights, groups = population(kind, 600, 2, k, seed=1)
    model = auto().fit(X, sample_weight=weights)
    assert model.n_components_ == k
    assert adjusted_rand_score(groups, model.predict(X)) > 0.6


def test_wine_has_three():
    X, y = load_wine(return_X_y=True)
    model = auto().fit(X)
    assert model.n_components_ == 3
    assert adjusted_rand_score(y, model.predict(X)) > 0.9


@pytest.fixture(scope="module")
def lopsided():
    """Two groups, of which the larger has a shoulder that takes a component of its own."""
    rng = np.random.default_rng(0)
    centres = np.repeat([[0, 0], [1.2, 0.6], [12, -9]], [1300, 700, 1000], axis=0)
    X = rng.normal(centres, np.repeat([1, 0.5, 1], [1300, 700, 1000])[:, None])
    return X, auto(column_families={0: "gaussian", 1: "gaussian"}).fit(X)


def test_every_answer_is_about_groups(lopsided, tmp_path):
    X, model = lopsided
    assert (model.n_components_, model.component_groups_.tolist()) == (2, [0, 1, 0])
    assert model.weights_ == pytest.approx([2 / 3, 1 / 3], abs=0.002)
    df.save(model, tmp_path / "m")
    for own in model, df.load(tmp_path / "m"), model.adapt(X[::50]):
        assert (own.predict(X) == (np.arange(3000) >= 2000)).all()
        assert own.predict_proba(X).shape == (3000, 2)
    draws, labels = model.sample(300)
    assert (labels == (draws[:, 0] > 6)).all()
    summary = model.summary(20)
    assert summary.stability.tolist() == [1, 1]
    assert summary.profile[0].value == pytest.approx([X[:2000, 0].mean(), X[2000:, 0].mean()])
    assert summary.spreads[1].sd == pytest.approx(
        [X[:2000, 1].std(), X[2000:, 1].std(), X[:, 1].std()]
    )
    assert summary.spreads[1].median[0] == pytest.approx(np.median(X[:2000, 1]), abs=0.01)
    assert model.describe(X, 1.0 * (X[:, :1] > 6))[0].value == pytest.approx([0, 1], abs=1e-6)
    assert model.simplify(2).component_groups_.tolist() == [0, 1]


@pytest.mark.parametrize("criterion", ["bic", "icl"])
def test_textbook_criteria_count_components(lopsided, criterion):
    X = lopsided[0]
    model = auto(criterion=criterion, column_families={0: "gaussian", 1: "gaussian"}).fit(X)
    best = min(model.candidates_, key=lambda candidate: getattr(candidate, criterion))
    assert model.n_components_ == len(model.mixture_) == best.n_components
    assert best.bic == pytest.approx(
        best.n_parameters * np.log(3000) - 2 * model.score(X) * 3000, abs=0.1
    )
    assert best.aic == pytest.approx(model.aic(X), abs=0.1)


def test_a_fitted_power_gives_a_density(rng):
    x = 50 - rng.gamma(2, 3, (3000, 1))
    model = auto().fit(x)
    assert (model.columns_[0].family, model.n_components_) == ("power_gaussian", 1)
    grid = np.linspace(-100, 100, 100_001)
    density = np.exp(model.score_samples(grid[:, None]))
    assert np.trapezoid(density, grid) == pytest.approx(1, abs=2e-3)
    assert model.score(x) == pytest.approx(stats.gamma(2, scale=3).logpdf(50 - x).mean(), abs=0.02)
    assert model.impute([[np.nan]])[0, 0] == pytest.approx(x.mean(), abs=0.1)


def test_a_cap_cuts_off_a_tail_and_zeros_have_a_share(rng):
    z = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 2000)
    table = pd.DataFrame(
        {"score": np.minimum(z[:, 0], 1), "spend": np.exp(z[:, 1]) * (rng.random(2000) > 0.3)}
    )
    model = auto().fit(table)
    score, spend = model.columns_
    assert (score.limits, score.piles, spend.limits, spend.piles) == ((-np.inf, 1), (), (), (0,))
    assert model.mixture_.cov()[0, :2] == pytest.approx([1, 0.6], abs=0.08)
    drawn = model.sample(20_000)[0]
    assert [(drawn.score == 1).mean(), (drawn.spend == 0).mean()] == pytest.approx(
        [0.159, 0.3], abs=0.025
    )
    summary = model.summary(0)
    assert [summary.profile[name].value[0] for name in table] == pytest.approx(
        table.mean().tolist()
    )
    assert not [note for note in summary.notes if "'spend' is 0" in note]


def test_censored_cells_that_no_tail_explains_are_a_group(rng):
    table = pd.DataFrame(
        {"dose": ["<0.5"] * 120 + list(rng.normal(3, 0.3, 80).round(2).astype(str))}
    )
    summary = auto().fit(table).summary(0)
    assert summary.weights.value == pytest.approx([0.6, 0.4], abs=0.01)
    assert 1.2 <= summary.overall(summary.profile["dose"]) <= 1.5


def test_a_pattern_of_missing_values_is_no_group(rng):
    X = rng.multivariate_normal(np.zeros(4), 0.5 + 0.5 * np.eye(4), 800)
    X[X[:, 0] > 0.3, 2:] = np.nan
    assert auto().fit(X).n_components_ == 1


def test_whole_numbers_keep_their_correlations(rng):
    X = rng.poisson(np.exp(rng.multivariate_normal([4, 4], [[0.3, 0.25], [0.25, 0.3]], 1000)))
    model = auto().fit(X)
    assert model.n_components_ == 1
    assert np.corrcoef(model.sample(5000)[0].T)[0, 1] == pytest.approx(
        np.corrcoef(X.T)[0, 1], abs=0.08
    )


def test_survey_weights_choose_by_their_effective_size(rng):
    X, weights = (
        rng.normal(5 * rng.integers(2, size=(400, 1)), 1, (400, 2)),
        rng.integers(500, 3000, 400),
    )
    with pytest.warns(df.DataWarning, match="effective size"):
        model = auto().fit(X, sample_weight=weights)
    assert model.n_components_ == 2
    assert model.log_likelihood_ == pytest.approx(model.score_samples(X) @ weights)
    # A histogram's weights are frequencies, and so can show groups that a few dozen rows could not.
    counts, edges = np.histogram(rng.normal(3.2 * rng.integers(2, size=5000)), 40)
    binned = df.MixtureModel("auto", random_state=0).fit(edges[1:, None], sample_weight=counts)
    assert binned.n_components_ == 2
    with pytest.warns(df.DataWarning, match="nearly all the weights are whole"):
        df.MixtureModel(2).fit(X, sample_weight=weights + 1e-9 * (np.arange(400) == 0))


@pytest.mark.parametrize(("items", "k", "settled"), [(3, 3, 7), (4, 3, 13), (3, 2, None)])
def test_an_unidentified_model_says_so(items, k, settled, rng):
    """Three classes on four items are Goodman's example: 14 parameters, 15 cells, and rank 13."""
    X = 1 * (rng.random((400, items)) < rng.choice([0.2, 0.8], (400, 1)))
    model = auto(k, n_init=1)
    if settled is None:
        assert not model.fit(X).summary(0).unidentified
        return
    with pytest.warns(df.IdentificationWarning, match=f"settle only {settled}"):
        summary = model.fit(X).summary(20)
    assert summary.p_value is None
    assert np.isnan(summary.weights.stderr).all()


def test_a_close_call_shows_how_groups_split():
    summary = auto().fit(load_iris().data).summary(0)
    assert summary.sizes.rival.candidate.n_groups == 2
    assert sorted(summary.sizes.rival.shared.sum(axis=0)) == pytest.approx([1 / 3, 2 / 3])
    assert "close call" in str(summary)


def test_sizes_times_means_are_the_totals_of_all_the_rows(rng):
    X = rng.normal(20 * rng.integers(2, size=(12_000, 1)), 1, (12_000, 2))
    X[-12:, 0] = 10_000 * rng.random(12)
    for given in X, df.Chunks(np.array_split(X, 5)):
        summary = auto(2).fit(given).summary(0)
        assert summary.counts @ summary.profile[0].value == pytest.approx(X[:, 0].sum())


@pytest.mark.long
def test_sizes_near_the_winner_are_fitted_fully(data):
    items = pd.read_csv(data / "models" / "bfi.csv.gz").filter(regex="^[AC]")
    model = auto().fit(items)
    direct = auto(5).fit(items).bic(items)
    assert next(c.bic for c in model.candidates_ if c.n_components == 5) < direct + 5


def test_a_t_scores_censored_rows():
    t = df.Mixture([1], df.families.StudentT().at(mean=[[1.0]], scale=[[[4.0]]], df=[2.5]))
    rows = df.Intervals([[-np.inf], [3.0], [400.0]], [[0.0], [3.0], [np.inf]])
    theirs = stats.t(2.5, 1, 2)
    assert t.logpdf(rows) == pytest.approx(
        [theirs.logcdf(0), theirs.logpdf(3), theirs.logsf(400)], rel=1e-3
    )


def test_uneven_bins_are_frequencies(rng):
    edges = np.geomspace(0.05, 1000, 26)
    counts = np.histogram(rng.lognormal(4 * rng.integers(2, size=20_000)), edges)[0]
    middles = np.sqrt(edges[1:] * edges[:-1])[:, None]
    model = df.MixtureModel("auto", "log_normal", max_components=3, random_state=0)
    assert model.fit(middles, sample_weight=counts).n_components_ == 2


def test_a_pickle_keeps_no_size_that_lost(rng):
    X = np.vstack([rng.normal(size=(60, 2)), [[41.2345678, -37.7654321]]])
    model = auto().fit(X)
    assert model._sizes[0]  # a size that lost may have a component of one row
    assert not pickle.loads(pickle.dumps(model))._sizes[0]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("n", "d", "k"), [(3, 1, 2), (5, 2, 3), (6, 2, 4)])
def test_hardly_more_rows_than_groups(n, d, k, rng):
    assert auto(k).fit(rng.normal(size=(n, d))).n_components_ == k


def test_an_imputed_amount_counts_its_zeros(rng):
    x = rng.lognormal(3, 0.5, (2000, 1)) * (rng.random((2000, 1)) > 0.6)
    assert auto().fit(x).impute([[np.nan]])[0, 0] == pytest.approx(x.mean(), rel=0.03)


def test_a_flat_column_is_one_group(rng):
    model = auto().fit(rng.random((2000, 2)))
    assert model.n_components_ == 1
    assert model.score(rng.random((2000, 2))) == pytest.approx(0, abs=0.05)


def test_a_column_that_is_nearly_all_censored_has_a_finite_mean(rng):
    table = pd.DataFrame(
        {"y": ["<0.5"] * 95 + [".7", ".9", "1.2", ".6", "2.2"], "x": rng.normal(size=100)}
    )
    assert 0.05 < auto().fit(table).summary(0).profile["y"].value[0] < 0.5


def test_crowded_values_earn_no_components():
    """The values that stand in for censored ones lie close, which must not favour more."""
    X = population("a third at a floor", 300, 3, 1, seed=1)[0]
    assert len(auto().fit(X).mixture_) == 1


def test_a_component_on_a_heap_of_equal_values_is_no_group(rng):
    X = rng.normal(size=(6000, 1))
    X[:1500] = 0.5
    model = auto().fit(X)
    assert len(model.mixture_) > model.n_components_ == 1
