import gc
import importlib
import os
import pkgutil
import re
import time
import zlib
from pathlib import Path

import mpmath
import numpy as np
import pytest
from hypothesis import settings
from matplotlib.figure import Figure
from threadpoolctl import ThreadpoolController

import dualflat
from dualflat.engine import threads
from dualflat.numeric import interpreted

DEADLINE = float(os.environ.get("DUALFLAT_DEADLINE") or "inf")

# By default, Python would search the libraries' million objects for cycles again and again.
gc.set_threshold(50_000, 10, 10)

# Hypothesis draws on the constants of whichever modules are loaded. With all of them loaded,
# a test gets the same examples whatever ran before it.
for module in pkgutil.walk_packages(dualflat.__path__, "dualflat."):
    if not module.name.startswith(
        ("dualflat.__main__", "dualflat.device")
    ):  # PyTorch may be absent
        importlib.import_module(module.name)

# By default a fit takes as many threads as BLAS has, and `make test` gives that one. Fits get two
# all the same, so that every test also checks how they share their work.
threads._Process.blas_threads = property(lambda self: 2, lambda self, count: None)

mpmath.mp.dps = 100
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


def is_long(item):
    """By the markers that pyproject.toml describes."""
    case = item.callspec.id if hasattr(item, "callspec") else ""
    if mark := item.get_closest_marker("long_if"):
        return bool(re.search(*mark.args, case))
    if mark := item.get_closest_marker("long_unless"):
        return not re.search(*mark.args, case)
    return bool(item.get_closest_marker("sampled") and zlib.crc32(item.name.encode()) % 3)


def pytest_itemcollected(item):
    if is_long(item):
        item.add_marker("long")


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and time.time() > DEADLINE:
        pytest.skip("it is long, and DUALFLAT_DEADLINE has passed")


def pytest_collection_finish():
    gc.freeze()


# Small jobs would otherwise run as Python or compiled, according to which tests came before.
interpreted.ALWAYS_COMPILE = True


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets, which are not part of the project."""
    folder = Path(os.environ.get("DUALFLAT_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set DUALFLAT_DATA to the folder of real data sets")
    return folder


@pytest.fixture
def two_blas_threads():
    """Without these, nothing would show whether BLAS was held to one, or let go again."""
    # Other threads could not change BLAS during a `with`, or after a limit set outside one.
    no_library = ThreadpoolController().select(user_api=[])
    with no_library.limit():
        limit = ThreadpoolController().limit(limits=2, user_api="blas")
    yield
    with no_library.limit():
        limit.restore_original_limits()


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="session")
def published(data):
    """A table with published check values, by name."""
    import pandas

    return lambda name: pandas.read_csv(data / "models" / f"{name}.csv.gz")
