import pickle
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special, stats
from sklearn import mixture

import dualflat
from dualflat import BregmanKMeans, CollapseWarning, GaussianMixture, InputError, fit_by


def table(rng, d=2, count=6):
    """Groups of different sizes, units and origins, with two clusters each, in no order."""
    groups = rng.permutation(np.arange(count).repeat(rng.integers(80, 700, count)))
    X = rng.normal(size=(len(groups), d)) + 4 * (rng.random((len(groups), 1)) < 0.35)
    return X * 10.0 ** (groups[:, None] - 2) + 1000 * groups[:, None], groups


@pytest.mark.parametrize("form", ["full", "diag"])
@pytest.mark.parametrize(("d", "ridge"), [(1, "auto"), (3, "auto"), (2, 1e-5)])
def test_groups_fitted_together_are_at_scikit_learns_optimum(form, d, ridge, rng, monkeypatch):
    X, groups = table(rng, d)
    monkeypatch.delattr(dualflat.estimators.base.MixtureEstimator, "fit")
    fits = fit_by(GaussianMixture(2, covariance_type=form, reg_covar=ridge), X, groups)
    assert list(fits) == list(dict.fromkeys(groups.tolist()))
    for group, ours in fits.items():
        x = X[groups == group] - 1000 * group
        settings = {"reg_covar": 0 if ridge == "auto" else ridge, "tol": 1e-13, "max_iter": 999}
        theirs = mixture.GaussianMixture(2, covariance_type=form, random_state=0, **settings).fit(x)
        order = theirs.means_[:, 0].argsort()
        assert_allclose(ours.weights_, theirs.weights_[order], atol=1e-4)
        assert_allclose(ours.means_ - 1000 * group, theirs.means_[order], atol=1e-3 * x.std())
        assert ours.log_likelihood_ == pytest.approx(len(x) * theirs.score(x), abs=1e-4)
        assert ours.bic(x + 1000 * group) == pytest.approx(theirs.bic(x), abs=1e-3)


def test_such_a_fit_is_a_whole_estimator(rng, tmp_path):
    X, groups = table(rng)
    blank, x = GaussianMixture(2, random_state=0), X[groups == 2]
    fitted, alone = fit_by(blank, X, groups)[2], GaussianMixture(2, random_state=0).fit(x)
    assert not hasattr(blank, "n_features_in_")
    assert all(hasattr(fitted, name) for name in dir(alone) if hasattr(alone, name))
    assert fitted.get_params() == alone.get_params()
    assert (fitted.n_parameters_, fitted.n_samples_seen_) == (11, len(x))
    each = [
        stats.multivariate_normal(*p).logpdf(x)
        for p in zip(fitted.means_, fitted.covariances_, strict=True)
    ]
    dualflat.save(fitted, tmp_path / "model")
    for model in dualflat.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted)):
        assert_allclose(
            model.score_samples(x), special.logsumexp(each, 0, fitted.weights_[:, None])
        )
    assert fitted.partial_fit(x).n_samples_seen_ == pytest.approx(2 * len(x))


def test_neither_threads_nor_other_groups_change_a_fit(rng):
    X, groups = table(rng, count=5)
    one, three = (fit_by(GaussianMixture(2, random_state=0, n_jobs=n), X, groups) for n in (1, 3))
    assert all(np.array_equal(one[g].means_, three[g].means_) for g in one)
    alone = fit_by(GaussianMixture(2, random_state=0), X[groups == 3], groups[groups == 3])
    assert alone[3].log_likelihood_ == pytest.approx(one[3].log_likelihood_, abs=1e-6)


def test_awkward_groups_get_the_usual_fit_and_its_warnings(rng):
    X, groups = table(rng, count=4)
    X[np.flatnonzero(groups == 0)[:9], 0], X[groups == 1, 1] = np.nan, 5.0
    X[np.flatnonzero(groups == 2)[::2]] = 2050.0
    with pytest.warns(CollapseWarning) as heard:
        fits = fit_by(GaussianMixture(2, random_state=0), X, groups)
    assert sorted(str(w.message)[:23] for w in heard) == [
        "in group 1: every compo",
        "in group 2: component(s",
    ]
    assert_array_equal(
        fits[0].means_, GaussianMixture(2, random_state=0).fit(X[groups == 0]).means_
    )
    assert_allclose(fits[1].means_[:, 1], 5)
    assert fits[2].weights_.max() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("estimator", [GaussianMixture(1), BregmanKMeans(1)])
def test_a_column_names_the_groups(frame, estimator):
    X = frame({"shop": ["b", "a"] * 4, "spend": [1.0, 10, 2, 20, 3, 30, 6, 60]})
    fits = fit_by(estimator, X, "shop")
    centres = {
        g: getattr(m, "means_", None) if hasattr(m, "means_") else m.cluster_centers_
        for g, m in fits.items()
    }
    assert {g: c.item() for g, c in centres.items()} == pytest.approx({"b": 3, "a": 30})
    assert fits["a"].feature_names_in_.tolist() == ["spend"]


def test_responses_weights_and_sparse_rows_follow_their_groups(rng):
    x, groups = rng.normal(size=(200, 1)), np.arange(200) % 2
    y = x[:, 0] * (3 - 5 * groups) + 1e-3 * rng.normal(size=200)
    lines = fit_by(dualflat.MixtureRegressor(1), x, groups, y)
    assert [lines[g].coef_.item() for g in (0, 1)] == pytest.approx([3, -2], abs=1e-3)
    weights = rng.random(200)
    for X in x, sparse.coo_array(x):
        centre = fit_by(BregmanKMeans(1), X, groups, sample_weight=weights)[1].cluster_centers_
        assert centre.item() == pytest.approx(np.average(x[1::2, 0], weights=weights[1::2]))


def test_errors_name_the_group_and_the_row(rng):
    X, groups = rng.normal(size=(41, 1)), ["a", "b"] * 20 + ["c"]
    with pytest.raises(InputError, match=r"group 'c'.*one row"):
        fit_by(GaussianMixture(2), X, groups)
    X[7] = np.inf
    with pytest.raises(InputError, match=r"group 'b'.*row 7"):
        fit_by(GaussianMixture(1), X, groups)
    for missing in None, np.nan, pd.NA:
        with pytest.raises(InputError, match="row 2 of groups is missing"):
            fit_by(GaussianMixture(1), X, [1, 1, missing, *[2] * 38])
    with pytest.raises(ValueError, match="each of the 41 rows"):
        fit_by(GaussianMixture(1), X, groups[1:])
    with pytest.raises(ValueError, match="sample_weight needs a value for each"):
        fit_by(GaussianMixture(1), X, groups, sample_weight=[1])
    with pytest.raises(ValueError, match="not a column"):
        fit_by(GaussianMixture(1), X, "shop")


def test_one_warning_serves_all_its_groups():
    with pytest.warns(
        UserWarning, match="in groups 0, 1, .* 9 and 2 more: Number of distinct"
    ) as heard:
        fit_by(BregmanKMeans(2), np.ones((48, 1)), np.arange(48) % 12)
    assert len(heard) == 1


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_keys_are_the_frames_own_values(frame):
    days = [datetime(2020, 1, 1 + i % 2, tzinfo=ZoneInfo("Europe/Paris")) for i in range(8)]
    X = frame({"day": days, "shop": list("aaaabbbb"), "x": np.arange(8.0), "w": [3, 3, 1, 1] * 2})
    fits = fit_by(BregmanKMeans(1), X, ["day", "shop"], sample_weight="w")
    assert fits[X["day"][1], "b"].cluster_centers_.tolist() == [[5.5]]
    assert len(fit_by(BregmanKMeans(1), X[["x"]], X["day"])[X["day"][0]].labels_) == 4


def test_a_column_may_be_named_by_a_number():
    X = pd.DataFrame([[1.0, 7], [3.0, 7], [8.0, 9], [6.0, 9]])
    assert fit_by(GaussianMixture(1), X, 1)[9].means_.tolist() == [[7]]
