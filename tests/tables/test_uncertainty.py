import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import dualflat as df
from dualflat.engine.rows import Rows
from dualflat.tables.likelihood_ratio import p_value


def test_london_deaths(data):
    table = pd.read_csv(data / "classic" / "london_deaths.csv")
    model = df.MixtureModel(2, "poisson").fit(table.iloc[:, :1], sample_weight=table.iloc[:, 1])
    summary = model.summary()
    assert summary.weights.stderr == pytest.approx([0.195, 0.195], abs=1e-3)
    assert summary.profile["deaths"].stderr == pytest.approx([0.350, 0.250], abs=1e-3)
    assert "frequencies" in str(summary)


@pytest.mark.long_if("40000")
@pytest.mark.parametrize("n", [400, 40_000])
def test_errors_of_distant_groups_are_those_of_their_means(n, rng):
    z = np.arange(n) % 4 == 0
    summary = df.MixtureModel(2, random_state=0).fit(rng.normal(20 * z, 2)[:, None]).summary(100)
    assert summary.profile[0].stderr == pytest.approx(2 / np.sqrt([0.75 * n, 0.25 * n]), rel=0.25)
    assert summary.weights.stderr == pytest.approx((0.75 * 0.25 / n) ** 0.5, rel=0.25)
    assert summary.stability.min() == 1
    assert summary.p_value == 0.01


def test_groups_that_are_not_there(rng):
    model = df.MixtureModel(2, n_init=2, random_state=0).fit(rng.normal(size=(300, 2)))
    summary = model.summary(20)
    assert summary.p_value > 0.05
    assert summary.stability.min() < 0.75
    with pytest.raises(ValueError, match="keeps none of the rows"):
        pickle.loads(pickle.dumps(model)).summary()


@pytest.mark.parametrize(("gap", "is_real"), [(0, False), (1.4, True), (9, True)])
def test_the_bootstrap_test_of_many_rows(gap, is_real, rng):
    """The middle gap is too slight to show in a tenth of these rows."""
    x = rng.normal(gap * (np.arange(10_000) % 2))[:, None]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = df.MixtureModel(2, "normal", n_init=2, random_state=0).fit(x)
    assert (model.summary(20).p_value <= 0.05) == is_real


@pytest.mark.long
@pytest.mark.filterwarnings("ignore")
def test_the_bootstrap_test_keeps_its_level():
    """With a spare component, a quarter of the p-values should be 0.25 or less."""
    found = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(300, 4)) + 5 * rng.integers(2, size=(300, 1))
        model = df.MixtureModel(3, "gaussian", random_state=100 + seed).fit(X)
        found.append(p_value(model._density, model._kept_rows().rows, 19, rng))
    assert stats.binomtest(int(np.less_equal(found, 0.25).sum()), 40, 0.25).pvalue > 0.01


def test_notes(rng):
    sex = rng.choice(["f", "m"], 400)
    table = pd.DataFrame(
        {
            "sex": sex,
            "size": rng.normal(50 + 20 * (sex == "m"), 2),
            "score": rng.normal(9, 3, 400).clip(max=12),
        }
    )
    table.loc[:4, "size"] = 999
    notes = " ".join(df.MixtureModel(2, "auto", random_state=0).fit(table).summary(20).notes)
    assert "merely repeat 'sex'" in notes
    assert "'size' is 999" in notes
    assert "'score' is 12" in notes


def test_insulin(data):
    table = pd.read_csv(data / "uci" / "pima.csv.gz")[["insulin", "age", "pregnant"]]
    notes = df.MixtureModel(2, "auto", random_state=0).fit(table).summary(0).notes
    assert [note.split(".")[0] for note in notes if "placeholder" in note] == [
        "'insulin' is 0 in 48"
    ]


def embeddings(rng):
    x = rng.normal(size=(5000, 20)) @ rng.normal(size=(20, 128)) + rng.normal(size=(5000, 128))
    return np.split(x + rng.normal(size=(4, 128))[rng.integers(4, size=5000)], [2000])


def digits(rng):
    return np.split(rng.permutation(load_digits().data[:, ::3]), [900])


def gapped(rng):
    x = rng.standard_t(6, (8000, 6))
    x[3000:][rng.random((5000, 6)) < 0.2] = np.nan
    return np.split(x, [3000])


@pytest.mark.long_unless("auto-gapped")
@pytest.mark.filterwarnings("ignore:the search reached")
@pytest.mark.parametrize("draw", [embeddings, digits, gapped])
@pytest.mark.filterwarnings("ignore::dualflat.DataWarning")  # of rare shades in the digits
@pytest.mark.parametrize("k", [2, "auto"])
def test_one_per_cent_of_fresh_rows_is_flagged(draw, k, rng):
    known, fresh = draw(rng)
    detector = df.MixtureOutlierDetector(0.01, n_components=k).fit(known)
    assert 0.005 <= (detector.predict(fresh) == -1).mean() <= 0.02


@pytest.mark.sampled
@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [df.MixtureOutlierDetector(0.1, n_components=1), df.MixtureOutlierDetector(0.1)],
    expected_failed_checks=lambda _: (
        dict.fromkeys(
            ["check_outliers_train", "check_outliers_fit_predict"], "the share is of new rows"
        )
        | {"check_sample_weight_equivalence_on_dense_data": "the folds differ"}
    ),
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_wild_rating_is_an_outlier(rng):
    X = np.column_stack([rng.normal(size=400), rng.integers(1, 6, 400)])
    X[0, 1] = 55
    with pytest.warns(df.DataWarning, match="column 1 has 1 cell.* such as 55"):
        detector = df.MixtureOutlierDetector(method="single").fit(X)
    with pytest.warns(df.DataWarning, match="column 1 has 3 cell"):
        assert detector.predict([X[0], [0, 500], [0, -3], [0, 3]]).tolist() == [-1, -1, -1, 1]


def test_a_multinomial_is_judged_given_its_total(rng):
    X = rng.multinomial(rng.integers(5, 500, 600), [0.5, 0.3, 0.1, 0.1])
    tails = (
        df.MixtureModel(1, "multinomial")
        .fit(X)
        .tail_probability([[0, 2, 4, 0], [2500, 1500, 500, 500]])
    )
    assert tails[0] < 0.01
    assert tails[1] > 0.9


def test_angles_wrap(rng):
    model = df.MixtureModel(1, "von_mises").fit(rng.vonmises(np.pi, 4, (200, 1)))
    assert model.summary().profile[0].stderr == pytest.approx((200 * 4 * 0.8635) ** -0.5, rel=0.3)
    model.set_params(n_components=2).fit(rng.vonmises([2.6, -2.6], 30, (100, 2)).reshape(-1, 1))
    assert abs(model.impute([[np.nan]])[0, 0]) > 3


@pytest.mark.long
def test_a_small_group_has_a_steady_error(rng):
    x = np.append(rng.normal(0, 1, 7), rng.normal(30, 4, 75))[:, None]
    for seed in range(3):
        summary = df.MixtureModel(2, "auto", random_state=seed).fit(x).summary()
        assert summary.profile[0].stderr[0] == pytest.approx(x[:7].std() / 7**0.5, rel=0.5)


def test_three_rows():
    X = np.array([[0.1, 10.8], [5.9, 13.8], [0.6, 10.1]])
    assert df.MixtureModel("auto", "auto", random_state=0).fit(X).summary().size == 3


def test_standard_errors_survive_swapped_labels(rng):
    items = rng.binomial(2, np.where(rng.random(300) < 0.4, 0.8, 0.2)[:, None], (300, 3))
    summary = df.MixtureModel(2, "categorical", random_state=0).fit(items).summary(20)
    assert summary.profile[0].stderr.max() < 2 * np.sqrt(0.25 / 120)  # a share of the smaller class


@pytest.mark.parametrize("family", ["normal", "gamma", "poisson"])
def test_the_backgrounds_draws_follow_its_density(family, rng):
    model = df.MixtureModel(1, family, background=True).fit(rng.poisson(30, (200, 1)))
    background = model._density.model.background
    grid = np.arange(61.0) if family == "poisson" else np.linspace(1, 60, 5901)
    masses = np.exp(background(Rows(grid[:, None]))) * (grid[1] - grid[0])
    drawn = background.sample(20_000, rng)
    for end in 15, 30, 60:
        share = ((drawn >= grid[0]) & (drawn <= end)).mean()
        assert share == pytest.approx(masses[grid <= end].sum(), abs=0.01)
