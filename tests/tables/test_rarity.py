"""The detector that averages over fits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import dualflat as df


def people(rng, n):
    height, job = rng.normal(170, 9, n), rng.choice(["nurse", "pilot"], n)
    return pd.DataFrame(
        {
            "id": rng.permutation(n) + 1000,
            "height": height,
            "span": height + rng.normal(0, 2, n),
            "job": job,
            "flights": rng.poisson(np.where(job == "pilot", 80, 2)),
        }
    )


@pytest.mark.parametrize("method", ["average", "single"])
def test_it_names_the_columns_that_are_at_odds(method, rng, tmp_path):
    detector = df.MixtureOutlierDetector(method=method).fit(people(rng, 300))
    rows = pd.DataFrame(
        {"id": 9_999_999, "height": 160, "span": [160, 180, 160], "job": "nurse"}
    ).assign(flights=[2, 2, 40])
    assert detector.predict(rows).tolist() == [1, -1, -1]
    blame = pd.DataFrame(detector.explain(rows), columns=rows.columns)
    assert blame.idxmax(axis=1)[1] in ("height", "span")
    assert blame.idxmax(axis=1)[2] == "flights"
    assert not blame["id"].any()
    df.save(detector, tmp_path / "detector")
    assert_allclose(df.load(tmp_path / "detector").explain(rows), blame)


def test_a_clump_of_outliers_in_the_training_rows_gets_no_shelter(rng):
    X = np.vstack([rng.normal(size=(600, 4)), 3 + 0.3 * rng.normal(size=(10, 4))])
    scores = df.MixtureOutlierDetector().fit(X).score_samples(X)
    assert roc_auc_score(np.arange(610) >= 600, -scores) > 0.9


def test_a_value_that_is_not_zero_is_no_outlier_for_that_alone(rng):
    X = rng.exponential(size=(500, 8)) * (rng.random((500, 8)) < 0.3)
    rows = np.array([[0.5, 0.7, 0.4, 0.6, 0, 0, 0, 0], [20, 0, 0, 0, 0, 0, 0, 0]])
    assert df.MixtureOutlierDetector().fit(X).predict(rows).tolist() == [1, -1]


def test_files_weights_and_bounds(rng, tmp_path):
    table = people(rng, 200).astype({"span": object})
    table.loc[:9, "span"], table.loc[10:19, "height"] = ">150", np.nan
    table.to_csv(tmp_path / "people.csv", index=False)
    scores = df.MixtureOutlierDetector().fit(tmp_path / "people.csv").score_samples(table)
    assert_allclose(scores, df.MixtureOutlierDetector().fit(table).score_samples(table))
    nurses = df.MixtureOutlierDetector().fit(table, sample_weight=(table.job == "nurse") + 1e-9)
    assert (nurses.predict(table)[table.job == "pilot"] == -1).mean() > 0.9


def test_a_model_cannot_be_described_for_the_average():
    with pytest.raises(ValueError, match="takes no n_components"):
        df.MixtureOutlierDetector(method="average", n_components=2).fit(np.eye(9))


@pytest.mark.parametrize("settings", [{}, {"n_components": 4, "family": "gaussian"}])
def test_copies_of_rows_do_not_make_new_rows_look_rare(settings, rng):
    X, fresh = rng.normal(size=(200, 6)), rng.normal(size=(2000, 6))
    detector = df.MixtureOutlierDetector(0.05, **settings).fit(X.repeat(5, axis=0))
    assert 0.015 < (detector.predict(fresh) == -1).mean() < 0.1


def test_a_rare_cell_of_a_table_of_counts_is_flagged():
    cells = pd.DataFrame({"job": ["nurse", "pilot"] * 2, "place": ["ward", "sky", "sky", "ward"]})
    detector = df.MixtureOutlierDetector(weight_type="frequency")
    detector.fit(cells[:3], sample_weight=[600, 400, 3])
    assert detector.predict(cells).tolist() == [1, 1, -1, -1]


def test_a_typo_does_not_blind_its_column(rng):
    X = rng.normal(size=(60, 3))
    X[0, 0] = 1e6
    detector = df.MixtureOutlierDetector().fit(X)
    assert detector.predict([X[0], [7, 0, 0], [1, 0, 0]]).tolist() == [-1, -1, 1]


def test_no_component_sits_on_one_heavy_row(rng):
    X, weights = rng.normal(size=(300, 2)), np.ones(300)
    X[0], weights[0] = (9.1, -8.3), 20.5
    rarity = df.MixtureOutlierDetector().fit(X, sample_weight=weights)._rarity
    means = np.vstack([mixture.components.mean() for mixture in rarity.mixtures[0]])
    view = rarity.views[0]
    assert np.abs(means * view.units + view.centres - X[0]).max(axis=1).min() > 1e-3
