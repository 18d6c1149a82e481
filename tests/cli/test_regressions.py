import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

from dualflat import load


@pytest.fixture
def claims(tmp_path, rng):
    """Claims rise with the power of the car in one group, and fall in the other, which is older."""
    table = pd.DataFrame({"id": np.arange(800), "power": rng.uniform(0, 2, 800).round(3)})
    table["age"], table["years"] = (
        rng.uniform(20, 80, 800).round(1),
        rng.uniform(1, 5, 800).round(2),
    )
    table["<b>area"] = rng.choice(["town", "=country"], 800)
    is_old = rng.random(800) < special.expit((table.age - 50) / 10)
    table["claims"] = rng.poisson(
        table.years * np.exp(np.where(is_old, 2 - table.power / 2, table.power / 2 - 1))
    )
    table.to_csv(tmp_path / "claims.csv", index=False)
    return table


FIT = "fit claims.csv --response claims --offset log(years) --covariates age --family poisson"


def test_text_json_report_and_predictions(run, claims):
    code, out, _ = run(f"{FIT} --model m --report r.html")
    assert code == 0
    for words in "2 poisson regression(s) in 800 rows", "<b>area = town", "odds ratio", "left out":
        assert words in out
    found = json.loads(run(f"{FIT} --json").out)
    assert [c["family"] for c in found["columns"]][1:] == [
        "predictor",
        "covariate",
        "offset",
        "predictor",
        "response",
    ]
    assert_allclose([g["coefficients"]["power"] for g in found["groups"]], [0.5, -0.5], atol=0.15)
    assert found["groups"][1]["odds_ratios"]["age"] == pytest.approx(np.exp(0.1), 0.03)
    page = Path("r.html").read_text()
    assert "&lt;b&gt;area = town" in page
    assert "<b>area" not in page
    assert "odds ratio" in page
    claims.assign(claims=claims.claims.mask(claims.id == 3)).to_csv("new.csv", index=False)
    written, model = pd.read_csv(io.StringIO(run("predict m new.csv").out)), load("m")
    assert_allclose(written.predicted, model.predict(claims.drop(columns="id")))
    assert_allclose(
        written.probability, np.where(claims.id == 3, np.nan, model.posterior(claims).max(axis=1))
    )
    claims.drop(columns="claims").to_csv("new.csv", index=False)
    assert run("predict m new.csv").out.splitlines()[0].endswith("area,predicted")


@pytest.mark.long_if("auto")
@pytest.mark.parametrize("family", ["auto", "normal"])
def test_covariates_of_a_mixture(family, run, people, rng):
    people["age"] = (rng.uniform(25, 55, 300) + 10 * (people.era == "old")).round(1)
    people.to_csv("people.csv", index=False)
    line = f"fit people.csv --ignore id --covariates age,plan --describe era --family {family}"
    assert "plan = pro" in run(f"{line} --model m --report r.html --resamples 20").out
    assert "Log odds of each group" in Path("r.html").read_text()
    old = json.loads(run(f"{line} --json").out)["groups"][1]
    assert old["covariates"]["age"] == pytest.approx(0.13, abs=3 * old["covariates_stderr"]["age"])
    written = pd.read_csv(io.StringIO(run("predict m people.csv --fill").out))
    assert (written.component == (people.era == "old")).all()


def test_a_laboratory_export_needs_no_option(run, rng):
    x = rng.lognormal(size=(600, 2))
    pd.DataFrame(
        np.where(x < 0.5, "<0.5", x.round(3).astype(str)), columns=["lead", "zinc"]
    ).to_csv("lab.csv", index=False)
    code, out, err = run("fit lab.csv --json --model m --report r.html --resamples 0")
    (group,) = json.loads(out)["groups"]
    assert (code, err) == (0, "")
    assert_allclose(list(group["profile"].values()), x.mean(axis=0), rtol=0.06)
    assert run("predict m lab.csv --fill").out.count("<0.5") == np.count_nonzero(x < 0.5)


def test_a_top_code_under_a_named_family(run):
    Path("n.csv").write_text("n\n" + "0\n" * 55 + "1\n" * 20 + "2\n" * 17 + "3+\n" * 8)
    (group,) = json.loads(run("fit n.csv -k 1 --family poisson --json").out)["groups"]
    assert 0.78 < group["profile"]["n"] < 0.82  # 0.78 would take each 3+ as 3


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("--offset years", 2, "needs --response"),
        ("--response claims --describe age", 2, "does not go with --response"),
        ("--response claims --covariates claims", 1, "only one part"),
        ("--response power --family poisson", 1, "row 1, column 'power' of --response"),
        ("--response claims --family beta", 1, "family of a regression"),
    ],
)
def test_mistakes(line, code, cause, run, claims):
    result = run(f"fit claims.csv {line}")
    assert result.code == code
    assert cause in " ".join(result.err.replace("│", " ").split())
