"""Small fits that once came out wrong under the default settings."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine

import dualflat as df
from dualflat.engine import sweep


@pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize("k", [1, 2])
def test_the_ridge_is_added_once_however_often_a_stream_resumes(form, k, rng, tmp_path):
    def chunk():
        return rng.normal(30 * (np.arange(2000) % k))[:, None]

    model = df.GaussianMixture(k, covariance_type=form, reg_covar=0.5, random_state=0).fit(chunk())
    for _ in range(6):
        df.save(model, tmp_path / "m")
        model = df.load(tmp_path / "m").partial_fit(chunk())
    assert_allclose(model.covariances_, 1.5, atol=0.06)


@pytest.mark.filterwarnings("ignore::dualflat.CollapseWarning")
def test_a_small_chunk_after_a_fit_costs_about_one_sweep(rng, monkeypatch):
    X, swept, spans = rng.normal(size=(4180, 4)), [], sweep.spans
    model = df.GaussianMixture(256, covariance_type="diag", n_init=1, tol=0.1, reg_covar=0.1)
    model.fit(X[:4000])
    monkeypatch.setattr(
        sweep,
        "spans",
        lambda rows, lift: swept.append(len(rows) * len(lift.anchors)) or spans(rows, lift),
    )
    assert model.partial_fit(X[4000:]).n_samples_seen_ == pytest.approx(4180)
    assert 180 * 256 <= sum(swept) < 5 * 180 * 256


@pytest.mark.parametrize("kind", [df.GaussianMixture, df.BregmanKMeans])
def test_a_stream_that_is_pickled_after_every_chunk_still_finds_a_late_group(kind, rng):
    model = kind(2, random_state=0)
    for centre in [0] * 8 + [20] * 4:
        model = pickle.loads(pickle.dumps(model.partial_fit(rng.normal(centre, 1, (200, 1)))))
    centres = model.means_ if kind is df.GaussianMixture else model.cluster_centers_
    assert_allclose(np.sort(centres.ravel()), [0, 20], atol=0.2)


@pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical"])
def test_one_change_to_each_view_of_the_covariances_counts_once(form, rng):
    model = df.GaussianMixture(2, covariance_type=form, n_init=1).fit(rng.normal(size=(200, 2)))
    before = model.covariances_
    for factor in 4, 16:
        model.covariances_ = model.covariances_ * 4
        model.precisions_ = model.precisions_ / 4
        model.precisions_cholesky_ = model.precisions_cholesky_ / 2
        model.mixture_ = model.mixture_  # which makes the arrays afresh from the model
        assert_allclose(model.covariances_, factor * before)
    model.precisions_ = model.precisions_ * 2
    model.mixture_ = model.mixture_
    assert_allclose(model.covariances_, 8 * before)


def test_a_code_that_a_column_never_takes_is_no_parameter(rng):
    z = rng.integers(2, size=(600, 1))
    X = np.column_stack([rng.random((600, 6)) < 0.2 + 0.6 * z, rng.integers(12, size=600)])
    model, shifted = (df.MixtureModel(2, "categorical", random_state=0).fit(x) for x in (X, X + 1))
    assert model.mixture_.n_parameters == 1 + 2 * (6 * 1 + 11)
    assert shifted.bic(X + 1) == pytest.approx(model.bic(X), abs=1e-3)
    assert df.MixtureModel("auto", "categorical", random_state=0).fit(X).n_components_ == 2


def test_a_name_and_its_object_agree_and_a_given_form_holds():
    def forms(family):
        model = df.MixtureModel("auto", family, random_state=0, max_components=8)
        return {(c.covariance, c.bic) for c in model.fit(load_wine().data[:, :5]).candidates_}

    assert forms(df.families.Gaussian()) == (named := forms("gaussian"))
    assert {form for form, _ in named} == {"full", "tied", "diag"}
    assert {form for form, _ in forms(df.families.Gaussian("full"))} == {None}


@pytest.fixture
def table(rng):
    return pd.DataFrame(
        {"dose": rng.lognormal(3, 1, 500), "visits": rng.poisson(30, 500) - 12}
    ).clip(0)


def test_the_mixture_of_an_automatic_fit_refuses_a_frame(table, tmp_path):
    model = df.MixtureModel(2, "auto", random_state=0).fit(table)
    df.save(model, tmp_path / "m")
    for own in model, df.load(tmp_path / "m"), pickle.loads(pickle.dumps(model)), model.simplify(1):
        with pytest.raises(ValueError, match="logarithms"):
            own.mixture_.logpdf(table)
        assert np.isfinite(own.mixture_.logpdf([[3, 18]]))


@pytest.mark.parametrize("family", ["auto", "gaussian"])
def test_an_empty_row_is_neither_the_most_ordinary_nor_an_outlier(family, table):
    model = df.MixtureModel(1, family).fit(table)
    asked = pd.concat([table, table[:1] * np.nan])
    for answers in model.score_samples(asked), model.tail_probability(asked):
        assert 0.25 < (answers[:-1] < answers[-1]).mean() < 0.75


@pytest.mark.parametrize(
    "counts", [lambda rng: rng.poisson(3, 500), lambda rng: rng.geometric(0.1, 500) - 1]
)
def test_a_negative_count_is_far_out(counts, table, rng):
    model = df.MixtureModel(1, "auto").fit(table := table.assign(visits=counts(rng)))
    with pytest.warns(df.DataWarning, match="-50"):
        (score,) = model.score_samples(pd.DataFrame({"dose": [20], "visits": [-50]}))
    assert score < model.score_samples(table).min()


def test_tail_probabilities_outlive_a_pickle(table):
    model = df.MixtureModel(2, "normal", random_state=0).fit(table)
    assert_allclose(
        pickle.loads(pickle.dumps(model)).tail_probability(table), model.tail_probability(table)
    )


def saturated(rng, means, n):
    return np.append(rng.normal(rng.choice(means, n), 7000), np.full(n // 100, 262_143))[:, None]


@pytest.mark.parametrize("n", [1000, 5000, 50_000])
@pytest.mark.parametrize("seed", range(3))
def test_a_pile_at_a_limit_takes_no_component_from_two_groups(seed, n):
    X = saturated(np.random.default_rng(seed), [60_000, 90_000], n)
    model = df.GaussianMixture(2, random_state=seed).fit(X)
    assert_allclose(model.means_.ravel(), [60_000, 85_000], rtol=0.05)


@pytest.mark.parametrize("means", [[60_000], [60_000, 90_000]])
def test_a_pile_keeps_a_component_that_the_groups_can_spare(means, rng):
    with pytest.warns(df.CollapseWarning):
        model = df.GaussianMixture(len(means) + 1, random_state=0).fit(saturated(rng, means, 5000))
    assert_allclose(model.means_.ravel(), [*means, 262_143], rtol=0.01)
