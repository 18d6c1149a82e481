import numpy as np
import pandas as pd
import pytest

from dualflat import DataWarning, MixtureModel


@pytest.fixture
def table(rng):
    high = np.arange(600) % 2
    return pd.DataFrame(
        {
            "dose": np.exp(4 * high + 0.5 * rng.normal(size=600)),
            "visits": rng.poisson(3 + 30 * high),
        }
    )


def test_values_below_the_support_go_with_the_lowest_and_are_rare(table):
    model = MixtureModel(2, "auto", random_state=0).fit(table)
    asked = pd.DataFrame({"dose": [0.5, 0, 1], "visits": [3, 3, -1]})
    with pytest.warns(DataWarning, match="'visits' has 1 cell.*negative"):
        labels, tails = model.predict(asked), model.tail_probability(asked)
    assert len(set(labels)) == 1
    assert (tails[1:] < 0.01).all()


def test_a_simplified_model_still_knows_which_rows_are_rare(rng):
    X = rng.normal(size=(600, 1)) + 12 * (np.arange(600) % 2)[:, None]
    between, usual = MixtureModel(2, random_state=0).fit(X).simplify(1).tail_probability([[6], [0]])
    assert between < 0.01 < 0.5 < usual


def test_counted_rows_are_read_as_repeated_ones(rng):
    table = pd.DataFrame({"region": list("abcdefghijklmno") * 2, "x": rng.normal(size=30)})
    model = MixtureModel(1, "auto").fit(table, sample_weight=np.full(30, 20))
    assert model.columns_[0].reason == "15 categories"


def test_frames_have_the_gap_words_and_codes_of_files(rng):
    ages = ["07", *map(str, rng.integers(20, 70, 299))]
    table = pd.DataFrame({"age": ages, "sex": ["f", "m", "#N/A"] * 100})
    with pytest.warns(DataWarning, match="'sex' has 100 cell.*'#N/A'"):
        age, sex = MixtureModel(1, "auto").fit(table).columns_
    assert "gaussian" in age.family
    assert sex.levels == ("f", "m")
