"""Tables as other programs write them, through the command."""

import csv
import datetime
import io
import json
import subprocess
import sys
import uuid
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading import told, values

import dualflat as df
from dualflat.data.files import delimited


def write(lines, name="t.csv", encoding="utf-8"):
    Path(name).write_bytes("".join(f"{line}\n" for line in lines).encode(encoding))
    return name


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def fitted(run, line):
    result = run(f"{line} --json")
    assert result.code == 0, result.err
    return json.loads(result.out)


def families(found):
    return {column["name"]: column["family"] for column in found["columns"]}


def rows_of(text):
    return list(csv.reader(io.StringIO(text, newline="")))


# Reading


def test_the_decimal_mark_of_the_fit_holds_for_new_rows(run, rng):
    write(["pay", *(f"{x:,.0f}".replace(",", ".") for x in rng.normal(25_000, 900, 50))])
    run("fit t.csv -k 1 --decimal comma --model m")
    _, out, err = run(f"predict m {write(['pay', '25.300'], 'new.csv')}")
    expected = df.load("m").score_samples(pd.DataFrame({"pay": [25_300]}))
    assert (float(rows_of(out)[1][3]), err) == (pytest.approx(expected[0]), "")


def test_a_percent_sign_in_new_rows_is_an_error(run, people):
    run("fit people.csv -k 2 --model m")
    people.assign(score=people.score.astype(str) + "%").to_csv("new.csv", index=False)
    code, out, err = run("predict m new.csv")
    assert (code, out) == (1, "")
    assert "column 'score' of the table is in %" in err


@pytest.mark.parametrize("choices", [["1", "1,3", "1,2,4"], ["1,2", "1", "2", "2,3"]])
def test_choices_are_categories_and_say_nothing_of_the_decimal_mark(choices, run):
    rows = [f'"{3 + i},500","{choices[i % len(choices)]}"' for i in range(24)]
    found = values(write(["price,chosen", *rows]))
    assert (found["price"][0], set(found["chosen"])) == (3500, set(choices))


def test_a_doubtful_mark_follows_the_measurements_with_a_notice(run):
    write(["a,b", '"1,125","0,25"', '"2,500","12,75"'])
    assert values("t.csv")["a"] == [1.125, 2.5]
    assert "'a' has 2 cell(s) that either mark would suit" in told("t.csv")


def test_a_given_decimal_mark_is_obeyed_or_refused(run, people):
    assert "'height' has '190.4', which is no number under --decimal comma" in (
        run("fit people.csv --decimal comma").err
    )
    people.to_parquet("p.parquet")
    assert "--separator does not apply" in run("fit p.parquet --separator ;").err


def test_text_in_a_workbook_has_its_own_decimal_mark(run):
    workbook([["x", "y"], ["1,25", 1.125], ["1,125", 2.5], [3.125, 4]]).save("t.xlsx")
    assert values("t.xlsx") == {"x": [1.25, 1.125, 3.125], "y": [1.125, 2.5, 4]}


def test_fill_replaces_only_what_is_surely_missing(run, people):
    regions = np.array(["NA", "Europe", "Asia"])[np.arange(300) % 3]
    people.assign(region=np.where(people.id == 1, "", regions)).to_csv("t.csv", index=False)
    assert "100 cell(s) that count as missing" in run("fit t.csv -k 2 --model m").err
    for option, kept in ("", 100), ("--missing region=NA", 0):
        found = [row[5] for row in rows_of(run(f"predict m t.csv --fill {option}").out)]
        assert (found.count("NA"), found.count("")) == (kept, 0)


@pytest.mark.parametrize(
    "option", ["", "--family kids=categorical", "--family categorical", "--not-missing 3+"]
)
def test_a_top_code_is_a_level(option, run):
    write(["kids", *np.repeat(["0", "1", "2", "3+"], [55, 20, 17, 8])])
    (group,) = fitted(run, f"fit t.csv -k 1 {option}")["groups"]
    expected = {"0": 0.55, "1": 0.2, "2": 0.17, "3+": 0.08}
    assert group["profile"]["kids"] == pytest.approx(expected, abs=1e-6)


def test_a_word_that_is_not_missing_is_a_level_or_an_error(run):
    write(["q", *"12345" * 19, *["refused"] * 5])
    (group,) = fitted(run, "fit t.csv -k 1 --not-missing refused")["groups"]
    assert group["profile"]["q"]["refused"] == pytest.approx(0.05)
    assert "is 'refused'" in run("fit t.csv --not-missing refused --family q=poisson").err


@pytest.mark.parametrize("header", [["a,b,c,d"], []])
@pytest.mark.parametrize("rows", [("Tea,Milk,,", ",,Beer,Wine"), ("x,x,NA,NA", "NA,NA,1,1")])
def test_tick_boxes(header, rows, run):
    write([*header, *[rows[0]] * 60, *[rows[1]] * 40])
    found = fitted(run, "fit t.csv")
    assert set(families(found).values()) == {"categorical"}
    assert [group["share"] for group in found["groups"]] == pytest.approx([0.6, 0.4], abs=1e-3)


@pytest.mark.parametrize("has_numbers", [True, False])
def test_a_surveys_rows_of_questions_and_codes(has_numbers, run):
    codes = ",".join(f'"{{""ImportId"":""QID{i}""}}"' for i in range(3))
    answers = [
        f"R_{i},{20 + i * 7 % 31 if has_numbers else 'abc'[i % 3]},{'yn'[i % 2]}" for i in range(40)
    ]
    write(["ResponseId,Q1,Q2", "Response ID,How old are you?,Do you cook?", codes, *answers])
    found = fitted(run, "fit t.csv -k 1")
    assert (found["rows"], list(families(found))) == (40, ["ResponseId", "Q1", "Q2"])


@pytest.mark.parametrize("ratings", ["12345", ["Good", "Bad", "Fair"]])
def test_a_header_of_two_rows_is_joined(ratings, run, rng):
    answers = [
        ",".join(
            [str(3308895255 - 997 * i), "Yes" if i % 3 else "No", *rng.choice(list(ratings), 3)]
        )
        for i in range(60)
    ]
    write(["RespondentID,Do you cook?,Rate these,,", ",Response,Soup,Stew,Pie", *answers])
    found = fitted(run, "fit t.csv -k 1")
    dishes = {f"Rate these - {dish}": "categorical" for dish in ("Soup", "Stew", "Pie")}
    expected = {"RespondentID": "left out", "Do you cook? - Response": "categorical"} | dishes
    assert (found["rows"], families(found)) == (60, expected)


@pytest.mark.parametrize(
    "last",
    [
        [("All shops", "sum")],
        [("", "sum")],
        [("Total", "sum"), ("Average", "mean")],
        [("Mean", "mean"), ("Max", "max"), ("Yhteensä", "sum")],
    ],
    ids=str,
)
def test_totals_are_skipped_by_their_arithmetic(last, run, people):
    table = people[["era", "height", "score"]]
    ends = [[title, *table[["height", "score"]].agg(how).round(2)] for title, how in last]
    pd.concat([table, pd.DataFrame(ends, columns=table.columns)]).to_csv("t.csv", index=False)
    _, out, err = run("cluster t.csv -k 2 --json")
    shares = sorted(cluster["share"] for cluster in json.loads(out)["clusters"])
    assert shares == pytest.approx([1 / 3, 2 / 3])
    assert f"skipped the last {len(last)} row(s)" in err
    assert fitted(run, "cluster t.csv -k 2 --keep-totals")["rows"] == 300 + len(last)


@pytest.mark.parametrize("places", [(150, 300, 300), (0,)])
def test_subtotals_are_skipped_and_come_back(places, run, people):
    table = people[["era", "height", "score"]]
    parts = [table[:150], table[150:], table] if len(places) > 1 else [table]
    lines = table.to_csv(index=False).splitlines()
    for place, part in reversed(list(zip(places, parts, strict=True))):
        lines.insert(1 + place, f"Some total,{part.height.sum():.1f},{part.score.sum():.2f}")
    found = fitted(run, f"cluster {write(lines)} -k 2 -o out.csv")
    assert sorted(own["share"] for own in found["clusters"]) == pytest.approx([1 / 3, 2 / 3])
    assert pd.read_csv("out.csv").cluster.isna().sum() == len(places)


def test_constant_columns_make_no_row_a_total(run):
    write(["lat,lon,k,t", *(f"47.37,8.54,1.2,{t}" for t in (3, 9, 4, 90, 2, 5))])
    assert len(values("t.csv")["t"]) == 6


def test_totals_that_straddle_two_blocks(run, monkeypatch):
    lines = ["who,a,b", *["x,1.5,2", "y,2.5,4"] * 30, "Total,120,180", "Average,2,3"]
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", len("\n".join(lines[:-1])) + 3)
    assert len(values(write(lines))["a"]) == 60


def test_rows_of_excuses_and_of_one_number_are_rows(run):
    body = [f"{'abc'[i % 3]},{i}.5,{i % 7}" for i in range(60)]
    head = ["# a, b, c", "# made today", "name,x,y", "Ann,ND,ND", "Bob,refused,unknown"]
    found = values(write([*head, *body, ",,", ",15.2,"]))
    assert (list(found), len(found["x"])) == (["name", "x", "y"], 63)


def test_fill_leaves_whole_numbers_whole(run, people):
    table = people[["score"]].assign(
        n=2**53 + 1001 * people.id**2, age=pd.array([None, *range(299)])
    )
    table.to_parquet("t.parquet")
    run("fit t.parquet -k 1 --family normal --columns score,n,age --model m")
    assert run("predict m t.parquet --fill -o out.parquet").code == 0
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet")[table.columns], table.fillna(149))


def test_totals_end_a_long_file_too(run):
    write(["a,b", *["1.5,2", "2.5,4"] * 800_000, "3200000,4800000"])
    assert fitted(run, "cluster t.csv -k 1")["rows"] == 1_600_000


@pytest.mark.long
def test_ordinary_last_rows_are_never_taken_for_totals(run, rng):
    for trial in range(150):
        n, d = rng.integers(4, 30), rng.integers(1, 4)
        x = [rng.poisson(0.4, (n, d)), rng.integers(1, 6, (n, d)), rng.normal(size=(n, d)).round(1)]
        table = pd.DataFrame(x[trial % 3]).add_prefix("x").assign(who=[*"a" * (n - 1), "Max"])
        table.to_csv("t.csv", index=False)
        assert len(values("t.csv")["who"]) == n


@pytest.mark.parametrize(("place", "option"), [(5, ""), (400, "--separator tabs")])
def test_tabs_that_align_columns(place, option, run):
    rows = ["a\tb\tc", *(f"{i % 7}.5\t{i % 5}.25\t{i % 3}.75" for i in range(500))]
    expected = fitted(run, f"cluster {write(rows)} -k 2")
    rows[place] = rows[place].replace("\t", "\t\t", 1)
    write(rows)
    assert not option or option in run("cluster t.csv -k 2").err
    assert fitted(run, f"cluster t.csv -k 2 {option}") == expected


def test_valid_utf_8_is_utf_8_and_any_other_guess_is_named(run):
    write(["done,x", *["✓,1.5", "x,2.5"] * 10])
    assert (set(values("t.csv")["done"]), told("t.csv")) == ({"✓", "x"}, "")
    write(["city,x", *["Łódź,1.5", "Płock,2.5"] * 10], encoding="cp1250")
    assert (
        "read as Windows-1252; if its letters look wrong, pass --encoding" in run("fit t.csv").err
    )
    assert "city = Łódź" in run("fit t.csv --encoding cp1250").out


@pytest.mark.parametrize("kind", ["dask", "named", "range"])
def test_an_index_is_carried_along_and_not_fitted(kind, run, people):
    table = people[["height", "score"]].set_axis(people.height.to_numpy() * 1000 // 7)
    if kind == "dask":
        dd.from_pandas(table, npartitions=2, sort=False).to_parquet("t.parquet")
    else:
        table = table.set_axis(pd.RangeIndex(5, 305)) if kind == "range" else table
        (table := table.rename_axis("serial")).to_parquet("t.parquet")
    assert list(df.BregmanKMeans(2).fit("t.parquet").feature_names_in_) == ["height", "score"]
    assert run("cluster t.parquet -k 2 --model m -o out.parquet").code == 0
    assert list(df.load("m").feature_names_in_) == ["height", "score"]
    found = pd.read_parquet("out.parquet")[table.columns]
    pd.testing.assert_frame_equal(found.rename_axis(table.index.name), table)


def test_folders_whose_files_differ(run, people):
    pl.from_pandas(people).write_parquet("parts", partition_by="era")
    assert sorted(values("parts")["era"]) == sorted(people.era)
    Path("mixed").mkdir()
    pq.write_table(pa.table({"a": [1, 2], "b": pa.nulls(2), "c": [7, 8]}), "mixed/0.parquet")
    pq.write_table(
        pa.table({"c": ["9", "1,000.5"], "a": [0.5, 4], "b": [5.5, 6]}), "mixed/1.parquet"
    )
    expected = {"a": [1, 2, 0.5, 4], "b": [None, None, 5.5, 6], "c": [7, 8, 9, 1000.5]}
    assert values("mixed") == expected


def test_a_delta_table_is_refused_by_name(run, people):
    Path("t/_delta_log").mkdir(parents=True)
    people.to_parquet("t/part-0.parquet")
    assert "is a table in Delta format" in run("fit t").err


def test_merged_cells_hidden_sheets_and_errors(run):
    book = workbook([["A title"], ["team", "x"], *([None, i + 0.5] for i in range(40))])
    sheet, hidden = book.active, book.create_sheet("lookup")
    sheet["A3"], sheet["A23"], sheet["B5"], hidden["Z500"], hidden["A1"] = (
        "red",
        "blue",
        "#DIV/0!",
        1,
        1,
    )
    for cells in "A1:B1", "A3:A22", "A23:A42":
        sheet.merge_cells(cells)
    hidden.sheet_state = "hidden"
    book.save("t.xlsx")
    found = values("t.xlsx")
    assert (found["team"], found["x"][:4]) == (["red"] * 20 + ["blue"] * 20, [0.5, 1.5, None, 3.5])
    assert "'x' has 1 cell(s) that count as missing, such as '#DIV/0!'" in told("t.xlsx")


@pytest.mark.long_if("^Z")
@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
@pytest.mark.parametrize("corner", ["Z1048576", "XFD1048576"])
def test_one_far_cell_costs_no_memory(corner, run):
    book = workbook([["a", "b"], *([i + 0.5, i % 3] for i in range(40))])
    book.active[corner] = "oops"
    book.save("t.xlsx")
    code = (
        "import psutil, resource; from dualflat.data.files.sheets import Sheet;"
        "used = psutil.Process().memory_info().data;"
        "resource.setrlimit(resource.RLIMIT_DATA, (used + 500_000_000,) * 2);"
        "sheet = Sheet('t.xlsx'); print(sheet.names, sheet.n_rows)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "['a', 'b'] 40\n"
    assert "below the table" in done.stderr


def test_a_message_leaves_the_users_names_alone(run, people):
    people.rename(columns={"height": "Sensor X offset row 1 of X"}).to_csv("t.csv", index=False)
    err = run("fit t.csv --family poisson").err
    assert "row 1, column 'Sensor X offset row 1 of X' of the table is 190.4" in err


def test_errors_count_the_empty_rows(run):
    write(["a,b", "1,2", ",", ",", "3,-4", "5,6", "7,1"])
    assert "row 4, column 'b' of the table is -4" in run("fit t.csv --family poisson -k 1").err


def test_named_columns_are_fitted_or_refused(run, people):
    assert families(fitted(run, "fit people.csv -k 1 --columns id,score"))["id"] == "gaussian"
    people.assign(same=1).to_csv("t.csv", index=False)
    assert "'same', which cannot be used" in run("fit t.csv -k 1 --columns same,score").err


# Writing


def test_text_comes_back_as_it_was_in_parquet(run, people):
    kept = {
        "long": [str(1234567890123456789 + i) for i in range(300)],
        "longer": [str(10**25 + i) for i in range(300)],
        "zip": "00501",
        "version": ["1.10", "1.1"] * 150,
        "region": ["7", "NA", "8"] * 100,
    }
    people.assign(**kept, score="$" + people.score.astype(str)).to_csv("t.csv", index=False)
    assert run("cluster t.csv -k 2 --columns height,score -o out.parquet").code == 0
    found, written = pq.read_table("out.parquet"), pd.read_csv("t.csv", dtype=str, na_filter=False)
    for name in written:
        assert list(map(str, found[name].to_pylist())) == list(written[name])
    assert [found[name].type for name in ("long", "height")] == [pa.int64(), pa.float64()]
    assert run("cluster t.csv -k 2 --ignore region -o out.parquet").code == 0
    assert list(map(str, pq.read_table("out.parquet")["long"].to_pylist())) == kept["long"]


def test_typed_cells_come_back_as_they_were(run):
    names, day = [uuid.UUID(int=7), uuid.UUID(int=2**100)], datetime.date(2020, 1, 31)
    first = pd.DataFrame(
        {"x": [1.5, 2.5], "month": pd.period_range("2020-01", periods=2, freq="M")}
    )
    first = pa.Table.from_pandas(first.set_axis(["p", "q"]))
    first = first.append_column("name", pa.array([name.bytes for name in names], pa.uuid()))
    later = first.append_column("day", pa.array([day, None])).append_column(
        "tags", pa.array([["a"], []])
    )
    for table, key in (first, "00501"), (later, "10001"):
        Path(f"t/zip={key}").mkdir(parents=True)
        pq.write_table(table, f"t/zip={key}/0.parquet")
    command = [sys.executable, "-m", "dualflat", "cluster", "t", "-k", "1", "--columns", "x", "-o"]
    subprocess.run([*command, "out.csv"], check=True, capture_output=True)
    head, *rows = rows_of(Path("out.csv").read_text())
    assert head[:7] == ["x", "month", "__index_level_0__", "name", "day", "tags", "zip"]
    assert rows[0][:7] == ["1.5", "2020-01", "p", str(names[0]), "", "", "00501"]
    assert rows[2][4:7] == ["2020-01-31", '["a"]', "10001"]
    assert run("cluster t -k 1 --columns x -o out.parquet").code == 0
    found = pq.read_table("out.parquet")
    assert found.select(later.column_names)[2:].equals(later)
    assert list(pd.read_parquet("out.parquet").index) == ["p", "q"] * 2


@pytest.mark.parametrize("command", ["fit", "cluster"])
def test_each_line_of_one_column_gets_an_answer(command, run):
    cells = ["" if i % 10 == 3 else f"{i % 2 * 9}.{i}1" for i in range(40)]
    assert "skips 4 empty row(s)" in run(f"{command} {write(['x', *cells])} -k 2 --model m").err
    found = rows_of(run("predict m t.csv").out)[1:]
    assert [row[0] for row in found] == cells
    assert [bool(row[1]) for row in found] == [command == "fit" or bool(cell) for cell in cells]
    if command == "fit":
        assert len(np.hstack(list(df.load("m").predict("t.csv")))) == 40


def test_empty_rows_keep_their_places(run, people):
    lines = Path("people.csv").read_text().splitlines()
    write([*lines[:9], ",,,,", *lines[9:]])
    run("classify t.csv --label era --method qda -o held.csv")
    run("classify people.csv t.csv --label era --method qda -o new.csv")
    for name in "held.csv", "new.csv":
        found = pd.read_csv(name)
        assert (len(found), found.predicted.fillna("").tolist()) == (
            301,
            found.era.fillna("").tolist(),
        )


def test_a_carriage_return_stays_inside_its_cell(run, people):
    people.assign(note="x\r=1+1").to_csv("t.csv", index=False, quoting=csv.QUOTE_NONNUMERIC)
    run("cluster t.csv -k 2 -o out.csv")
    rows = rows_of(Path("out.csv").read_bytes().decode())
    assert (len(rows), {row[5] for row in rows[1:]}) == (301, {"x\r=1+1"})


def test_fill_keeps_types_and_notation(run, people):
    table = people.assign(score=people.score.astype(str) + "%", plan=pd.Categorical(people.plan))
    table = table.astype({"height": "float32"})
    table.loc[3, ["height", "score", "plan"]] = None
    table.to_parquet("t.parquet")
    run("fit t.parquet -k 2 --model m")
    assert run("predict m t.parquet --fill -o out.parquet").err == "note: filled 3 gap(s)\n"
    found = pd.read_parquet("out.parquet")[table.columns]
    pd.testing.assert_frame_equal(found.drop(3), table.drop(3), check_categorical=False)
    assert (found.plan[3], float(found.score[3].rstrip("%"))) == ("pro", pytest.approx(20, abs=1))


def test_the_report_shows_no_private_column_and_rows_only_on_request(run, people):
    ssn = [f"{100 + i}-55-{9000 + i}" for i in range(300)]
    table = people.assign(secret_number=ssn, mail=[f"p{i}@example.org" for i in range(300)])
    table.loc[7, "score"] = 987.65
    table.rename(columns={"id": "patient_id"}).to_csv("t.csv", index=False)
    for option in "", "--show-rows":
        _, out, err = run(
            f"fit t.csv -k 2 --ignore secret_number --report r.html --resamples 0 {option}"
        )
        page = Path("r.html").read_text()
        assert "secret_number" not in page + out + err
        assert not [
            text for text in ("-55-", "example.org", ">mail<", "patient_id") if text in page
        ]
        assert ("987.65" in page) == bool(option)
