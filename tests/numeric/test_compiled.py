import subprocess
import sys

KERNEL = """
from dualflat.numeric.compiled import elementwise
def double(x):
    return 2 * x
print(elementwise(double)(2.0))
"""


def test_runs_uncached_when_there_is_nowhere_to_cache():
    # Code given on the command line has no file, and so no cache directory.
    output = subprocess.check_output([sys.executable, "-c", KERNEL], text=True)
    assert output.strip() == "4.0"


def test_importing_the_package_loads_no_numeric_library():
    code = "import dualflat, sys; print({'numpy', 'numba', 'scipy', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
