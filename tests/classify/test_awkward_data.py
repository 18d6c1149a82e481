import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import dualflat as df

VOTERS = [df.MinimumRiskKNN, df.DANN, df.SVMKNN]


def shifted(rng, counts, d, gap):
    y = np.repeat([0, 1], counts)
    return rng.normal(size=(len(y), d)) + gap * y[:, None], y


@pytest.mark.parametrize("voter", VOTERS)
def test_a_prior_does_not_outvote_unanimous_neighbours(voter, rng):
    X, y = shifted(rng, [200, 20], 2, 10)
    assert voter(class_prior="uniform").fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("voter", VOTERS)
def test_ties_do_not_go_to_the_class_that_comes_first(voter):
    X, y = np.tile([[0.0], [1.0]], (100, 1)), np.repeat([0, 1], [40, 160])
    assert voter().fit(X, y).predict([[0], [1]]).tolist() == [1, 1]


def test_labelled_priors_and_costs_go_by_label(rng):
    X, y = shifted(rng, [30, 30], 2, 1)
    cost = pd.DataFrame([[0, 1], [5, 0]], [1, 0], [1, 0])
    labelled = df.BayesianQDA(class_prior=pd.Series({1: 0.2, 0: 0.8}), cost=cost).fit(X, y)
    plain = df.BayesianQDA(class_prior=[0.8, 0.2], cost=[[0, 5], [1, 0]]).fit(X, y)
    assert (labelled.predict(X) == plain.predict(X)).all()


def test_repeated_rows_and_few_rows_breed_no_false_confidence(rng):
    (X, y), (queries, truth) = shifted(rng, [60, 60], 5, 0.7), shifted(rng, [500, 500], 5, 0.7)
    model = df.LocalBDA().fit(X.repeat(3, axis=0), y.repeat(3))
    assert log_loss(truth, model.predict_proba(queries)) < np.log(2)
    queries, truth = shifted(rng, [500, 500], 30, 0.5)
    models = [df.BayesianQDA().fit(*shifted(rng, [20, 20], 30, 0.5)) for _ in range(8)]
    assert np.mean([log_loss(truth, model.predict_proba(queries)) for model in models]) < 0.5


def test_a_typo_does_not_erase_its_column(rng):
    (X, y), test = (shifted(rng, [100, 100], 4, np.array([6, 0, 0, 0])) for _ in "ab")
    X[3, 0] = 9999
    assert df.LocalBDA().fit(X, y).score(*test) > 0.97
