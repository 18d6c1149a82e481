"""Damaged copies of our own files, opened in a process whose time and memory are capped."""

import io
import json
import os
import subprocess
import sys
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

FOLDER = Path(__file__).parent
# The other kinds differ between the versions only by a schema, which these two have at its fullest.
FILES = [
    *sorted(FOLDER.glob("version_1/*.dualflat")),
    *(FOLDER / f"version_2/{name}.dualflat" for name in ("automatic", "gaussian")),
]
TRIALS = 40 * int(os.environ.get("DUALFLAT_STRESS", 1))
ODD = [
    None,
    -1,
    0,
    10**12,
    1e308,
    "x",
    [],
    {},
    True,
    [[]],
    {"float": "nan"},
    {"tuple": [10**9] * 2},
]


def places(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    return [place for key in keys for place in [(node, key), *places(node[key])]]


def edited(source, rng):
    """A sound zip with one value or array changed, which no checksum can catch."""
    with zipfile.ZipFile(source) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    if rng.random() < 0.6:
        found = places(document := json.loads(entries["model.json"]))
        (node, key), (other, its) = (found[i] for i in rng.integers(len(found), size=2))
        node[key] = (
            ODD[rng.integers(len(ODD))]
            if rng.random() < 0.6
            else json.loads(json.dumps(other[its]))
        )
        entries["model.json"] = json.dumps(document)
    else:
        x = np.load(io.BytesIO(entries[name := list(entries)[rng.integers(1, len(entries))]]))
        options = [
            x.ravel(),
            x.T,
            x[..., None],
            np.atleast_1d(x)[..., :-1],
            np.atleast_1d(x)[:0],
            x.astype("U3"),
        ]
        options += [
            np.tile(x, 3),
            np.full(x.shape, np.nan),
            np.full(x.shape, 10**6),
            np.full(x.shape, -1),
        ]
        np.save(file := io.BytesIO(), options[rng.integers(len(options))])
        entries[name] = file.getvalue()
    with zipfile.ZipFile(result := io.BytesIO(), "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return result.getvalue()


def damaged(source, rng):
    content = bytearray(source.read_bytes())
    if rng.random() < 0.3:
        return content[: rng.integers(2, len(content))]
    content[rng.integers(len(content))] ^= 1 << rng.integers(8)
    return content


def fuzz(path):
    from saved_models import answers

    from dualflat import load

    rng, count = np.random.default_rng(0), 0
    warnings.simplefilter("ignore")
    for source in FILES:
        expected = answers(load(source))
        for trial in range(TRIALS):
            path.write_bytes((edited if trial % 2 else damaged)(source, rng))
            count += 1
            try:
                model = load(path)
            except ValueError as error:
                if str(error).startswith(str(path)):
                    continue
                raise
            if trial % 2 == 0:  # a bit of the zip that holds no content
                np.testing.assert_equal(answers(model), expected)
            with suppress(Exception):  # an edited model may fail in use, but not crash or hang
                answers(model)
    print(count)


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_no_damage_crashes_hangs_or_passes_unseen(tmp_path):
    command = [sys.executable, "-X", "faulthandler", __file__, tmp_path / "model"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=10 * TRIALS, env=environment
    )
    assert (done.returncode, done.stderr[-3000:]) == (0, "")
    assert int(done.stdout) == TRIALS * len(FILES)


if __name__ == "__main__":
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (4 << 30,) * 2)
    fuzz(Path(sys.argv[1]))
