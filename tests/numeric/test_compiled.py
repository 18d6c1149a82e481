import subprocess
import sys

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from dualflat.numeric import special

KERNEL = """
import numpy as np
from dualflat.numeric.compiled import kernel
def double(x):
    return 2 * x
print(kernel(np.float64)(double)(2.0))
"""


def test_runs_uncached_when_there_is_nowhere_to_cache():
    # Code given on the command line has no file, and so no cache directory.
    output = subprocess.check_output([sys.executable, "-c", KERNEL], text=True)
    assert output.strip() == "4.0"


def test_importing_the_package_loads_no_numeric_library():
    code = "import dualflat, sys; print({'numpy', 'numba', 'scipy', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_elementwise_functions_broadcast():
    x, rate = np.arange(6).reshape(2, 3, 1)[:, ::-1], np.array([0.5, 4])
    assert_allclose(special.log_poisson(x, rate), stats.poisson.logpmf(x, rate))
    assert special.log_poisson([], 1.0).shape == (0,)
    assert isinstance(special.log_poisson(2, 1), float)
