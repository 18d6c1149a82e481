import gzip
import io
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import told, values

from dualflat import Chunks
from dualflat.data.files.sheets import Sheet
from dualflat.io.spool import Spool

CLEAN = "größe,wait,ok\n1.5,79,yes\n2.25,,no\n-3,1234.5,yes\n4.125,62,no\n0.5,85,yes\n"
EXPECTED = {
    "größe": [1.5, 2.25, -3, 4.125, 0.5],
    "wait": [79, None, 1234.5, 62, 85],
    "ok": ["yes", "no", "yes", "no", "yes"],
}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
VARIANTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "grouped digits": GERMAN.replace("1234", "1.234"),
    "quoted groups": CLEAN.replace("1234.5", '"1,234.5"'),
    "spaced groups": GERMAN.replace("1234", "1\u00a0234"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "windows-1252": GERMAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "title": "Eruptions\nExported today\n\n" + CLEAN,
    "title with a comma": "Eruptions, 1990\n\n" + GERMAN,
    "padded title": "Eruptions;;\n;;\n" + GERMAN,
    "sep line": "sep=;\n" + GERMAN,
    "blank rows": "\n" + CLEAN.replace("no\n", "no\n\n,,\n  \n"),
    "footer": CLEAN + "\nSource: the park\n",
    "units": CLEAN.replace("ok\n", "ok\nm,s,\n"),
    "totals": CLEAN + "Total,1460.5,\n",
    "percentages": CLEAN.replace("1.5,", "150%,")
    .replace("-3,", "(300 %),")
    .replace("4.125", "4.125E+02%"),
    "wide digits": CLEAN.replace("79", "７９"),
    "padded cells": CLEAN.replace(",", " , "),
    "NA": CLEAN.replace(",,", ",NA,"),
    "N/A": CLEAN.replace(",,", ",N/A,"),
    "case": CLEAN.replace("85,yes", "85,YES"),
    "currency and minus": CLEAN.replace("79", "$79").replace("-3", "−3"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}


@pytest.fixture
def opened(tmp_path):
    def make(content, **options):
        (path := tmp_path / "t[1].csv").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return Chunks(path, **options)

    return make


@pytest.mark.parametrize("name", VARIANTS)
def test_a_table_as_people_save_it_reads_as_a_clean_one(name, opened):
    assert values(opened(VARIANTS[name])) == EXPECTED


def test_other_formats(tmp_path, monkeypatch):
    frame = pd.DataFrame(EXPECTED)
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_excel(tmp_path / "t.xlsx", index=False, startrow=2)
    book = openpyxl.load_workbook(tmp_path / "t.xlsx")
    book.active["A1"] = "A title"
    book.save(tmp_path / "t.xlsx")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(GERMAN.encode())))
    for source in tmp_path / "t.parquet", tmp_path / "t.xlsx", "-":
        assert values(Sheet(source) if source == "-" else source) == EXPECTED
    np.save(tmp_path / "t.npy", np.array([[1, 2], [3, 4]], ">i2"))
    assert values(Sheet(tmp_path / "t.npy")) == {"column 1": [1, 3], "column 2": [2, 4]}
    frame.to_parquet(tmp_path / "parts", partition_cols=["ok"])
    assert values(tmp_path / "parts")["ok"] == ["no", "no", "yes", "yes", "yes"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,5;2,5\n3,5;4,5\n", {"column 1": [1.5, 3.5], "column 2": [2.5, 4.5]}),
        ("x\n1,5\n2,5\n3\n", {"x": [1.5, 2.5, 3]}),
        ("x\n1\n2\n3\n4\n5,5\n", {"x": [1, 2, 3, 4, 5.5]}),
        ("A title\nx\n1.5\n2\n3\n", {"x": [1.5, 2, 3]}),
        ("l, m;w, kg\n1,5;2,5\n3,5;4,5\n", {"l, m": [1.5, 3.5], "w, kg": [2.5, 4.5]}),
        ("0,1\n0.5,1.5\n2.5,3.5\n", {"0": [0.5, 2.5], "1": [1.5, 3.5]}),
        (
            "at,2019,2020\nx,1.5,2\ny,3,4.5\n",
            {"at": ["x", "y"], "2019": [1.5, 3], "2020": [2, 4.5]},
        ),
        (",a\n0,1.5\n1,2.5\n", {"column 1": [0, 1], "a": [1.5, 2.5]}),
        ('"a"\t"b"\n"r"\t1\t2\n"s"\t3\t4\n', {"column 1": ["r", "s"], "a": [1, 3], "b": [2, 4]}),
        (
            "a\tt\n1.5\tx, y, z\n2.5\tu, v, w\n3\tx, v, z\n",
            {"a": [1.5, 2.5, 3], "t": ["x, y, z", "u, v, w", "x, v, z"]},
        ),
        ("h\nunknown\n0.5\n1\n2\n", {"h": [None, 0.5, 1, 2]}),
        (
            "n,h\n\nann,refused\nb,1\nc,2\nd,3\n",
            {"n": ["ann", "b", "c", "d"], "h": [None, 1, 2, 3]},
        ),
        (
            "a,b,k\nlost,lost,x\n1,2,x\n3,4,y\n",
            {"a": [None, 1, 3], "b": [None, 2, 4], "k": ["x", "x", "y"]},
        ),
        ("Survey, spring\nh,w,z\n1,2,3\n4,6,5\n", {"h": [1, 4], "w": [2, 6], "z": [3, 5]}),
        ("2024,,\nh,w,z\n1,2,3\n4,6,5\n", {"h": [1, 4], "w": [2, 6], "z": [3, 5]}),
        ("rh,ion\n+,Na\n-,K\n-,Na\n", {"rh": ["+", "-", "-"], "ion": ["Na", "K", "Na"]}),
        ("brand,n\nShell,4\nBP,9\nTotal,2\n", {"brand": ["Shell", "BP", "Total"], "n": [4, 9, 2]}),
        ('x\n1\n""\n2\n', {"x": [1, 2]}),
        ("n;y\n" + "Smith, J;2,5\n" * 3, {"n": ["Smith, J"] * 3, "y": [2.5] * 3}),
        ("n,y\n" + "a|b,2.5\na;b;c,3\n" * 2, {"n": ["a|b", "a;b;c"] * 2, "y": [2.5, 3] * 2}),
        ("x, y\n" + "1.5, a;b\n2, a;c\n" * 2, {"x": [1.5, 2] * 2, "y": ["a;b", "a;c"] * 2}),
        ("x\n07\n" + "11\n" * 20, {"x": [7] + [11] * 20}),
        ("x\n1.5\ninf\n2\n", {"x": [1.5, None, 2]}),
        ("a,a\n1,2\n", {"a": [1], "a_2": [2]}),
        ("zip,n\n007,1\n010,2\n", {"zip": ["007", "010"], "n": [1, 2]}),
        ('a,b\n1,"x\ny"\n2,z\n', {"a": [1, 2], "b": ["x\ny", "z"]}),
        ("a;b\n1.234;1,5\n2.500;2,5\n", {"a": [1234, 2500], "b": [1.5, 2.5]}),
    ],
)
def test_small_tables_that_fool_sniffers(text, expected, opened):
    assert values(opened(text)) == expected


def test_a_column_is_judged_by_all_of_its_rows(opened):
    sheet = opened("x,y\n" + "1,0.5\n" * 1_500_000 + "1.6,oops\n")
    x, y = values(sheet).values()
    assert (x[-1], y.count(None)) == (1.6, 1)
    assert "'oops' in row 1500000" in told(sheet)


def test_one_stray_word_never_makes_categories(opened):
    sheet = opened("x,y\n1,a\n2,b\nthree,a\n4,b\n")
    assert values(sheet)["x"] == [1, 2, None, 4]
    assert "1 cell(s) with words that count as missing, such as 'three' in row 2" in told(sheet)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" \n\n,,\n", "is empty"),
        ("a,b\n", "header and no rows"),
        ("a,b", "header and no rows"),
        ("a;b\n1,234;2\n5,678;3\n", r"'1,234' in column 'a'.*decimal=','"),
        ("1,2,3\n4,6,5\n9,7,8\n", "header_row=1.* or .*header_row=0"),
        ("a,b\n1,2\n3,4,5\n6,7\n8,9\n", "3 cell.* in row 1"),
        ('a,b\n1,x\n2,"y\n3,z\n4,z\n', "quote"),
        ('a,b\n1,"\n2,y\n3,"\n4,z\n5,z', "takes 2 further row.*quotes=False"),
        ("a,b\n1," + "x" * 200_000 + "\n", "100,000"),
        ("a,b\n" + "1,2\n" * 300 + "1," + "x" * 200_000 + "\n", "row 300, column 'b'.*100,000"),
        (
            ",".join(["a"] * 6000) + "\n" + ",".join(["1"] * 6000),
            "6,000 columns; the limit is 5,000",
        ),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x81\x8d", "not text"),
        (b"PAR1 and no more", "cannot be read"),
        (b"PK\x03\x04 and no more", "no workbook"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-20], "cannot be read"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_or_ambiguous_file_names_the_cause(content, message, opened):
    with pytest.raises(ValueError, match=rf"(t\[1\]\.csv .*|^)({message})"):
        values(opened(content))


def test_options_settle_what_is_ambiguous(opened):
    assert values(opened("a;b\n1,234;2\n", decimal=","))["a"] == [1.234]
    assert values(opened("a;b\n1,234;2\n", decimal="."))["a"] == [1234]
    assert values(opened("1,2,3\n4,6,5\n", header_row=1)) == {"1": [4], "2": [6], "3": [5]}
    assert values(opened("вес,б\n1,2\n".encode("cp1251"), encoding="cp1251")) == {
        "вес": [1],
        "б": [2],
    }
    assert values(opened("g\n" + "aa\nAa\n" * 2, keep_case=True)) == {"g": ["aa", "Aa"] * 2}
    assert values(opened('a,b\n1,"\n2,"\n', quotes=False))["b"] == ['"', '"']
    sheet = opened("a,b\n-99.0,none\n1,x\n2,x\n", missing={"a": ["-99"], None: ["None"]})
    assert values(sheet) == {"a": [None, 1, 2], "b": [None, "x", "x"]}


@given(
    st.lists(st.floats(-1e12, 1e12), min_size=2, max_size=8), st.sampled_from(",;\t"), st.booleans()
)
def test_numbers_come_back_to_the_last_bit(tmp_path_factory, numbers, separator, has_commas):
    frame, path = pd.DataFrame({"x": numbers, "y": 0.5}), tmp_path_factory.mktemp("t") / "t.csv"
    frame.to_csv(path, sep=separator, decimal=".,"[has_commas], index=False)
    assert values(path) == frame.to_dict("list")


def test_a_spool_gives_the_same_from_disk():
    spool = Spool(in_memory=2)
    for number in range(5):
        spool.append(np.full(2, number), 1)
    assert [(a[0], b[0]) for a, b in zip(spool, spool, strict=True)] == [(i, i) for i in range(5)]


def test_percentages_among_bare_numbers_get_a_notice(opened):
    sheet = opened("a,b\n5.5%,1%\n7,2%\n9%,3%\n")
    assert values(sheet) == {"a": [0.055, 7, 0.09], "b": [0.01, 0.02, 0.03]}
    assert told(sheet).startswith("column 'a' has 2 cell(s) with % among bare numbers")
