import logging
import signal
import sys
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from dualflat.cli.app import app
from dualflat.cli.messages import explained


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    """The command, in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    # Or whichever test came first to an empty cache would have one more note.
    monkeypatch.setattr(logging.getLogger("dualflat.compiling"), "disabled", True)

    def call(line, *more):
        with (
            pytest.raises(SystemExit) as end,
            warnings.catch_warnings(action="default"),
            explained(),
        ):
            app([*line.split(), *map(str, more)], prog_name="dualflat")
        sys.stdout.flush()
        return Result(end.value.code, *capfd.readouterr())

    return call


@pytest.fixture
def people(tmp_path):
    """people.csv has 200 young and 100 old, far apart."""
    rng, old = np.random.default_rng(0), np.arange(300) % 3 == 0
    table = pd.DataFrame(
        {
            "id": np.arange(300),
            "height": rng.normal(150 + 40 * old, 3).round(1),
            "score": rng.normal(10 + 10 * old, 1).round(2),
            "plan": np.where(old ^ (rng.random(300) < 0.2), "pro", "basic"),
            "era": np.where(old, "old", "young"),
        }
    )
    table.to_csv(tmp_path / "people.csv", index=False)
    return table
