import csv

import pandas as pd
import pyarrow as pa
import pytest

from dualflat.io import output
from dualflat.io.atomic import replacing

FORMULAS = ["=1+1", "@SUM(A1)", "+cmd|x", "-2+3", "-A1", "\t=1", " =1", "-1\n=2"]
HARMLESS = ["-1.5", "-1,5", "+3", "-1e-5", "-", "-5%", "a=b", 'say "hi", twice', "two\nlines"]


def test_formulas_stay_text_and_nothing_else_changes(tmp_path):
    count = output.write([pa.table({"=name": FORMULAS + HARMLESS})], tmp_path / "t.csv")
    with open(tmp_path / "t.csv", newline="") as file:
        cells = [row[0] for row in csv.reader(file)]
    assert cells == ["'=name", *(f"'{cell}" for cell in FORMULAS), *HARMLESS]
    assert count == len(FORMULAS) + 1


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.parquet"])
def test_pieces_join_up(name, tmp_path):
    pieces = [pa.table({"x": [0.1, None], "y": ["a", "b"]}), pa.table({"x": [3.0], "y": ["c,d"]})]
    output.write(pieces, tmp_path / name)
    found = (pd.read_parquet if "parquet" in name else pd.read_csv)(tmp_path / name)
    pd.testing.assert_frame_equal(found, pa.concat_tables(pieces).to_pandas())


def test_a_failure_leaves_the_old_file_and_no_draft(tmp_path):
    def pieces():
        yield pa.table({"x": [1]})
        raise KeyboardInterrupt

    (tmp_path / "t.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        output.write(pieces(), tmp_path / "t.csv")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_private_file_stays_private(tmp_path):
    (path := tmp_path / "t").touch(0o600)
    with replacing(path) as file:
        file.write(b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)
