import io
import json
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats
from sklearn import metrics

import dualflat as df
from dualflat import MixtureModel, load, save
from dualflat.cli import chosen

FIT = "fit people.csv -k 2 --ignore era --model m"


def test_help_loads_no_numeric_library():
    command = [sys.executable, "-X", "importtime", "-m", "dualflat", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "Usage" in done.stdout
    assert not loaded & {"numpy", "scipy", "numba", "sklearn", "pyarrow", "pandas", "matplotlib"}


def test_fit_tells_of_columns_and_groups(run, people):
    code, out, err = run("fit people.csv --describe era --json")
    found = json.loads(out)
    assert (code, err) == (0, "")
    families = [column["family"] for column in found["columns"]]
    assert families == ["left out", "gaussian", "gaussian", "categorical", "described"]
    for group, era in zip(found["groups"], ["young", "old"], strict=True):
        own = people[people.era == era]
        assert group["rows"] == pytest.approx(len(own), abs=1)
        assert group["profile"]["height"] == pytest.approx(own.height.mean(), 1e-3)
        assert group["profile"]["plan"]["pro"] == pytest.approx((own.plan == "pro").mean(), 0.02)
        assert group["profile"]["era"][era] == pytest.approx(1)
    assert run("fit people.csv --describe era --json").out == out
    assert "an identifier" in run("fit people.csv -k 2").out


def test_old_faithful_and_london(run, data):
    groups = json.loads(run("fit --json -k 2 --family gaussian", data / "classic/faithful.csv").out)
    assert groups["groups"][1]["profile"] == pytest.approx(
        {"eruptions": 2.036388, "waiting": 54.478516}, 1e-5
    )
    days = pd.read_csv(data / "classic/london_deaths.csv").columns[1]
    out = run(
        f"fit --json -k 2 --family poisson --weights {days}", data / "classic/london_deaths.csv"
    ).out
    assert json.loads(out)["groups"][1]["share"] == pytest.approx(0.640115, abs=1e-4)


def test_predict_gives_the_rows_back_whatever_their_order_and_dialect(run, people):
    run(FIT)
    new = people[people.columns[::-1]].rename(columns={"height": "Height"}).assign(component="007")
    new.plan = new.plan.str.upper()
    new.to_csv("new.csv", sep=";", decimal=",", index=False)
    out = run("predict m new.csv").out
    for old, line in zip(Path("new.csv").read_text().splitlines(), out.splitlines(), strict=True):
        assert line.startswith(f"{old};")
    found, model = pd.read_csv(io.StringIO(out), sep=";", decimal=","), df.load("m")
    np.testing.assert_array_equal(found.component_2, people.era == "old")
    np.testing.assert_allclose(found.log_density, model.score_samples(people))
    np.testing.assert_allclose(found.tail_probability, model.tail_probability(people))
    assert run("predict m new.csv -o out.parquet").code == 0
    table = pd.read_parquet("out.parquet")
    assert table.id.dtype == np.int64
    assert (list(table.Height), table.component[0]) == (list(people.height), "007")


@pytest.mark.parametrize("family", ["auto", "normal"])
def test_fill_changes_only_the_gaps_and_remembers_placeholders(family, run, people):
    people.loc[3, "height"] = -99
    people.to_csv("people.csv", index=False)
    run(f"{FIT} --missing height=-99 --family {family}")
    found = pd.read_csv(io.StringIO(run("predict m people.csv --fill").out))
    assert found.height[3] == pytest.approx(190, abs=2)
    pd.testing.assert_frame_equal(found[people.columns].drop(3), people.drop(3))


def test_fill_leaves_words_and_a_new_table_is_checked_against_the_fit(run, people):
    run(FIT)
    people.astype({"height": object}).replace({people.height[0]: ">180"}).to_csv(
        "new.csv", index=False
    )
    assert run("predict m new.csv --fill").out.splitlines()[1].startswith("0,>180,")
    people.assign(height=people.height.astype(str) + " cm").to_csv("new.csv", index=False)
    assert "row 1, column 'height' of the table is '190.4 cm'" in run("predict m new.csv").err
    people.assign(height=people.height / 100, plan="gold").to_csv("new.csv", index=False)
    assert re.search("'gold'.*'height'.*check its units", run("predict m new.csv").err, re.DOTALL)


def test_categories_keep_the_meaning_that_they_had_in_the_fit(run, people):
    people.assign(
        plan=people.plan.map({"pro": "NA", "basic": "EU"}),
        era=people.era.map({"old": "A", "young": "a"}),
    ).to_csv("p.csv", index=False)
    assert "--not-missing NA" in run("fit p.csv -k 2").err
    run("fit p.csv -k 2 --not-missing NA --keep-case --model m")
    assert [column.levels for column in df.load("m").columns_[3:]] == [("EU", "NA"), ("A", "a")]
    _, out, err = run("predict m p.csv --fill")
    assert err == "note: filled 0 gap(s)\n"
    assert pd.read_csv(io.StringIO(out)).tail_probability.mean() == pytest.approx(0.5, abs=0.05)


def test_a_large_table_is_fitted_in_passes_to_the_same_result(run, people, monkeypatch):
    def groups(line):
        return json.dumps(
            json.loads(run(f"{line} --ignore id --weights score --json").out), default=str
        )

    lines = "fit people.csv -k 2 --family gaussian", "cluster people.csv -k 2"
    expected = [re.findall(r"\d+\.\d+", groups(line)) for line in lines]
    monkeypatch.setattr(chosen, "_MOST_CELLS", 1000)
    for line, numbers in zip(lines, expected, strict=True):
        found = np.array(re.findall(r"\d+\.\d+", groups(line)), float)
        np.testing.assert_allclose(np.sort(found), np.sort(np.array(numbers, float)), rtol=1e-6)


def test_models_saved_from_python(run, people):
    x = people[["height", "score"]]
    x.to_csv("x.csv", index=False)
    df.save(df.Mixture([1], df.families.Gaussian().at(mean=[160, 12], cov=np.eye(2))), "m")
    found = pd.read_csv(io.StringIO(run("predict m x.csv").out))
    np.testing.assert_allclose(found.log_density, stats.norm([160, 12]).logpdf(x).sum(axis=1))
    df.save(df.RDA().fit(x, people.era), "m")
    assert list(pd.read_csv(io.StringIO(run("predict m people.csv").out)).predicted) == list(
        people.era
    )


def test_sample_simplify_and_compare(run, people):
    run(FIT)
    drawn = pd.read_csv(io.StringIO(run("sample m -n 4000").out))
    assert list(drawn.columns) == ["height", "score", "plan", "component"]
    assert drawn.groupby("component").height.mean().tolist() == pytest.approx([150, 190], abs=1)
    lost = json.loads(run("simplify m -k 1 -o one --json").out)["kl"]["value"]
    assert df.load("one").sample(9000)[0]["height"].to_numpy().mean() == pytest.approx(163.3, abs=1)
    assert json.loads(run("compare m one --json").out)["kl"]["value"] == pytest.approx(lost)
    assert run("predict one people.csv").code == 0
    run("fit people.csv -k 2 --columns score,plan,height --model other")
    assert json.loads(run("compare m other --json").out)["kl"]["value"] < 1e-3
    assert "Jensen-Shannon" in run("compare m other").out


def test_cluster(run, people):
    out = run("cluster people.csv -k 2 --divergence kl --json -o rows.csv").out
    centres = sorted(cluster["centre"]["height"] for cluster in json.loads(out)["clusters"])
    assert centres == pytest.approx(sorted(people.groupby("era").height.mean()))
    assert pd.read_csv("rows.csv").groupby("era").cluster.nunique().tolist() == [1, 1]


def test_classify(run, people):
    found = json.loads(run("classify people.csv --label era --method qda --json").out)
    assert found["confusion"] == [[100, 0], [0, 200]]
    people.assign(height=np.nan).to_csv("new.csv", index=False)
    _, out, err = run("classify people.csv new.csv --label era --columns score,plan")
    assert list(pd.read_csv(io.StringIO(out)).predicted) == list(people.era)
    assert "100.0% of the 300" in err


@pytest.mark.parametrize(
    ("written", "classes"),
    [
        (["0", "0.0", "1", "1.0"], [150, 150]),
        (["1.1", "1.10", "01", "1"], [75] * 4),
        (["01", "1", "1", "1.0"], [75, 225]),
    ],
)
def test_a_whole_number_is_one_class_with_or_without_a_point(written, classes, run, people):
    people.assign(y=written * 75).to_csv("t.csv", index=False)
    found = json.loads(run("classify t.csv --label y --columns height --method qda --json").out)
    assert np.sum(found["confusion"], axis=1).tolist() == classes


def test_classify_saves_a_model_and_names_the_columns_that_mattered(run, people):
    _, out, err = run("classify people.csv --label era --columns score,height --folds 2 --model m")
    assert "holds the training rows" in err
    assert re.search(r"\naccuracy .* 66\.7%\nbalanced accuracy .* 50\.0%", out)
    assert "\nscore" in out.split("mattered")[1]
    assert "not clearly better" not in out
    people.assign(height=np.nan).to_csv("new.csv", index=False)
    labelled = pd.read_csv(io.StringIO(run("predict m new.csv").out))
    assert (labelled.predicted == people.era).mean() > 0.97


def test_classify_says_when_it_learns_nothing(run, rng):
    table = pd.DataFrame(rng.normal(size=(200, 3)), columns=list("abc"))
    table.assign(y=rng.random(200) < 0.3).to_csv("noise.csv", index=False)
    out = run("classify noise.csv --label y --method qda -o held.csv").out
    assert "not clearly better than always answering False" in out
    assert "No single column" in out
    held = pd.read_csv("held.csv")
    found = json.loads(run("classify noise.csv --label y --method qda --json").out)
    chances = np.where(held.predicted, held.probability, 1 - held.probability)
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(held.y, chances))
    assert found["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(held.y, held.predicted)
    )


def test_predict_flags_outliers(run, people):
    df.save(df.MixtureOutlierDetector().fit(people[["height", "score"]]), "m")
    people[:2].assign(height=[people.height[0], 1e4]).to_csv("new.csv", index=False)
    assert pd.read_csv(io.StringIO(run("predict m new.csv").out)).outlier.tolist() == [False, True]


def test_the_report_stands_alone_and_keeps_text_as_text(run, people):
    name, level = "<script>[red]$x^$", "\x1b[2J<img src=x>[/b]"
    people.rename(columns={"height": name}).replace("pro", level).to_csv("people.csv", index=False)
    code, out, _ = run(f"{FIT} --report r.html --resamples 20")
    tags, text = [], []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), text.append
    parser.feed(Path("r.html").read_text())
    addresses = [value for _, own in tags for key, value in own if key in ("src", "href")]
    assert (code, len(addresses)) == (0, 5)
    assert all(address.startswith("data:") for address in addresses)
    assert "script" not in dict(tags)
    assert {name, "The least likely rows", "stability 1.00"} <= set(text)
    assert name in out
    assert "\x1b" not in out


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("fit absent.csv", 3, "absent.csv: No such file"),
        ("fit people.csv --model no/m", 3, "no such folder"),
        ("fit people.csv -k 0", 2, "-k"),
        ("fit people.csv --model people.csv", 1, "will not write"),
        ("fit people.csv --model x --report x", 1, "will not write"),
        ("fit people.csv --columns height,wieght", 1, "lacks the column(s) 'wieght'; it has 'id'"),
        ("fit people.csv --family gama", 1, "no family 'gama'"),
        ("fit people.csv --family binomial", 1, "binomial:12"),
        ("fit people.csv --family poisson", 1, "row 1, column 'height' of the table"),
        ("fit people.csv --weights plan", 1, "holds text"),
        ("fit people.csv -k 400", 1, "too few for -k 400"),
        ("fit people.csv --encoding klingon", 1, "no text encoding"),
        ("predict people.csv people.csv", 1, "not a dualflat model"),
        ("predict m few.csv", 1, "lacks the column(s) 'height', 'plan'"),
        ("predict m people.csv -o m", 1, "will not write"),
        ("predict m people.csv -o out.xlsx", 1, ".parquet"),
        ("simplify m -o s", 2, "--max-kl"),
        ("cluster people.csv -k 2 --divergence far", 1, "'kl'"),
        ("classify people.csv --label id", 1, "300 values"),
    ],
)
def test_a_mistake_is_a_message_and_a_code(line, code, message, run, people):
    if " m " in line:
        run(FIT)
    people[["score"]].to_csv("few.csv", index=False)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(line)
    assert (result.code, result.out) == (code, "")
    assert message in result.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_image(run):
    pixels = np.random.default_rng(0).integers(256, size=(20, 30, 4), dtype=np.uint8)
    Image.fromarray(pixels).save("a.png")
    rows = json.loads(run("image a.png -o out -k 4 --json").out)
    assert [row["components"] for row in rows] == [1, 2, 4, 4, 4]
    for row in rows:
        np.testing.assert_array_equal(
            df.vision.read_image(Path("out", row["file"]))[..., 3], pixels[..., 3]
        )
    np.testing.assert_array_equal(
        df.load("out/model.dualflat").repaint("a.png"), df.vision.read_image("out/segmentation.png")
    )
    assert "will not write" in run("image out/sample.png -o out -k 4").err
    assert "not an image" in run("image out/model.dualflat -o other").err
    assert not Path("other").exists()


def test_copies_of_a_row_do_not_vouch_for_each_other(run, rng):
    noise = pd.DataFrame(rng.normal(size=(200, 4))).add_prefix("x").assign(y=["a", "b"] * 100)
    pd.concat([noise] * 3).to_csv("noise.csv", index=False)
    found = json.loads(run("classify noise.csv --label y --method means --json").out)
    assert 0.35 < found["accuracy"] < 0.65


def test_a_files_categories_meet_a_frames_booleans_and_numbers(run, rng):
    group = np.arange(200) % 2 > 0
    table = pd.DataFrame(
        {"x": rng.normal(9 * group), "on": group, "code": np.where(group, "01", "02")}
    )
    table.to_csv("t.csv", index=False)
    run("fit t.csv -k 2 --model a")
    asked = pd.DataFrame(
        {"x": [0, 9], "on": pd.array([None, True], "boolean"), "code": [np.nan, 1]}
    )
    assert load("a").impute(asked).iloc[0].tolist() == [0, False, 2]
    save(MixtureModel(2, "auto", random_state=0).fit(table), "b")
    assert json.loads(run("compare a b --json").out)["jensen_shannon"] < 0.01


@pytest.mark.parametrize(
    ("old", "young", "options", "groups"),
    [
        ("old", "young", "", ["old", "young"]),
        (1, 0, "--family student_t:diag:4", ["0", "1"]),
        (2, 1, "-k 2", ["1", "2"]),
        ("old", "Unknown", "-k 2", ["old", None]),
        (2, -99, "-k 3 --family gaussian", [None, None, "2"]),
    ],
)
@pytest.mark.parametrize("most_cells", [500, 10**6])
def test_known_labels(old, young, options, groups, most_cells, run, people, monkeypatch):
    monkeypatch.setattr(chosen, "_MOST_CELLS", most_cells)
    known = pd.Series(np.where(people.era == "old", old, young)).where(people.id < 12)
    lines = people[["height", "score"]].assign(known=known).to_csv(index=False).splitlines()
    Path("known.csv").write_text("\n".join([*lines[:3], ",,", *lines[3:]]))
    found = json.loads(run(f"fit known.csv --labels Known {options} --json").out)
    assert [g["label"] and g["label"].removesuffix(".0") for g in found["groups"]] == groups
    assert found["groups"][groups.index(str(old))]["profile"]["height"] == pytest.approx(190, abs=1)
    assert found["columns"][2]["family"] == "labels"


def test_more_classes_than_groups(run, people):
    result = run("fit people.csv --labels era -k 1")
    assert "--labels finds 2 class(es) in 'era', and -k 1" in " ".join(result.err.split())


@pytest.mark.long_unless("vev")
@pytest.mark.parametrize(
    ("options", "form"),
    [
        ("--family gaussian:vev", "VEV"),
        ("--family student_t:low_rank::1", "low_rank"),
        ("--family gaussian:pooled -k 2", "pooled"),
        ("--forms eei", "EEI"),
    ],
)
def test_covariance_forms(options, form, run, people):
    people[["height", "score"]].to_csv("two.csv", index=False)
    assert run(f"fit two.csv {options} --model m --report r.html --resamples 20").code == 0
    assert form in repr(load("m").mixture_.family)
