"""What a client sees of a fit."""

import io
import json
import re
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dualflat.cli import messages


@pytest.fixture
def shoppers(run):
    rng, big = np.random.default_rng(0), np.arange(400) % 4 == 0
    spend = rng.lognormal(4 + 3 * big, 0.5) * (rng.random(400) > 0.2)
    table = pd.DataFrame(
        {"spend": [f"${x:,.2f}" for x in spend], "age": rng.normal(30 + 25 * big, 3).round(1)}
    )
    for item in "abc":
        table[item] = 1 + rng.binomial(4, np.where(big, 0.8, 0.3))
    table.to_csv("t.csv", index=False)
    return table, spend[big]


def test_the_report_opens_with_the_answer_and_keeps_units(run, shoppers):
    result = run(
        "fit t.csv --report r.html --resamples 0 --model m --name", "1=<b>Big</b> spenders"
    )
    page = Path("r.html").read_text().split("</style>")[1]
    text = re.sub(r"\s+", " ", re.sub(r"<[^>]*>", " ", page))
    assert text.startswith(" Groups in t.csv The 400 rows fall into 2 groups.")
    assert "&lt;b&gt;Big&lt;/b&gt; spenders : 25% of the rows" in text
    assert re.search(r"0 Low \w+, low \w+ : 75%", text)
    assert f"${shoppers[1].mean():,.0f} median $" in text
    assert (
        text.index("rating items")
        < text.index("All rows")
        < text.index("Diagnostics")
        < text.index("AIC")
    )
    assert "--" not in text[: text.index("Diagnostics")]
    assert "group 1: <b>Big</b> spenders" in result.out
    assert re.search(r"with \w+ covariances", result.out)

    found = pd.read_csv(io.StringIO(run("predict m t.csv --probabilities").out))
    assert (found.probability_1.round() == (np.arange(400) % 4 == 0)).all()
    assert (found.probability_0 + found.probability_1).tolist() == pytest.approx([1] * 400)


def test_every_size_is_tested_on_request(run, people):
    out = run("fit people.csv --columns score --max-k 3 --test-sizes --resamples 20").out
    rows = {line[0]: line for line in out.splitlines() if re.match(r"\d  ", line)}
    assert rows["2"].endswith("p < 0.05")
    assert "p = " in rows["3"]


def test_models_on_different_scales_are_compared(run):
    x = np.random.default_rng(0).normal(100, 5, 2000)
    for name, family, shift in ("a", "gaussian", 0), ("b", "log_gaussian", 5):
        pd.DataFrame({"x": x + shift}).to_csv("t.csv", index=False)
        run(f"fit t.csv -k 1 --family x={family} --model {name}")
    found = json.loads(run("compare a b --json").out)
    assert found["groups"][0]["jeffreys"] == pytest.approx(1, abs=0.1)  # (shift / deviation)²
    assert found["kl"]["value"] == pytest.approx(0.5, abs=0.1)


def test_cluster_offers_to_standardise(run, people):
    people.assign(pay=np.random.default_rng(0).normal(5e4, 1e4, 300)).to_csv("t.csv", index=False)
    assert "'pay' has 100.0% of the variance" in run("cluster t.csv -k 2").err
    result = run("cluster t.csv -k 2 --standardise -o rows.csv --json")
    assert "variance" not in result.err
    assert pd.read_csv("rows.csv").groupby("era").cluster.nunique().tolist() == [1, 1]
    heights = sorted(own["centre"]["height"] for own in json.loads(result.out)["clusters"])
    assert heights == pytest.approx([150, 190], abs=1)


def test_a_long_job_tells_a_log_of_its_progress(monkeypatch, capfd):
    from dualflat import MixtureModel

    monkeypatch.setattr(messages, "_PULSE", 0.01)
    with messages.working("fitting"):
        MixtureModel(1).fit([[1.0], [2.0]])
        time.sleep(0.2)
    assert re.search(r"progress: fitting for \d+ s: fitting, iteration", capfd.readouterr().err)
