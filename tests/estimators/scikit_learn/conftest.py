"""scikit-learn's own tests, run on our classes. pytest prints how many fall in each group."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from borrowed import SWAPPED
from sklearn.cluster import MiniBatchKMeans

# Each of these is described in docs/scikit-learn.md.
DIFFERENCES = {
    "test_multiple_init": "the default is a search, which may beat five starts",
    "test_gaussian_mixture_precisions_init_diag": "a seed draws different starts",
    "test_transform": "transform gives the divergence, and takes no root",
    "test_float_precision": "results are float64",
    "test_warning_elkan_1_cluster": "algorithm changes nothing, so there is nothing to warn of",
}
# These use our classes, but to reach a private method or attribute of scikit-learn's.
PRIVATE = {
    "test_kmeans_init_auto_with_initial_centroids": "_n_init",
    "test_n_init_auto": "_n_init",
    "test_sample_weight_init": "_init_centroids",
    "test_sample_weight_zero": "_init_centroids",
    "test_compare_covar_type": "_initialize_parameters",
    "test_gaussian_mixture_precisions_init": "_initialize",
    "test_gaussian_mixture_all_init_does_not_estimate_gaussian_parameters": "a mock",
}
OURS = tuple(SWAPPED.values())
COUNTS = pytest.StashKey[Counter]()


@pytest.fixture
def global_random_seed():
    return 42


@pytest.fixture
def global_dtype():
    """scikit-learn, too, leaves out float32 unless it is asked for."""
    return np.float64


def reason_to_leave_out(item):
    arguments = list(item.callspec.params.values()) if hasattr(item, "callspec") else []
    used = arguments + [item.function.__globals__.get(x) for x in item.function.__code__.co_names]
    if any(x is MiniBatchKMeans for x in arguments) or "minibatch" in item.originalname:
        return "test MiniBatchKMeans"
    if not any(isinstance(x, OURS) or any(x is own for own in OURS) for x in used):
        return "test scikit-learn's own functions"
    if "array_api" in item.originalname:
        return "need its experimental array API mode"
    return "need its private methods" if item.originalname in PRIVATE else None


def pytest_collection_modifyitems(config, items):
    counts, left_out = config.stash.setdefault(COUNTS, Counter()), set()
    for item in items:
        if item.path.parent != Path(__file__).parent:
            continue
        if reason := reason_to_leave_out(item):
            counts[f"are left out, as they {reason}"] += 1
            left_out.add(item)
            continue
        item.add_marker(pytest.mark.filterwarnings("ignore"))  # they are no errors there
        difference = DIFFERENCES.get(item.originalname)
        if difference:
            item.add_marker(pytest.mark.xfail(reason=difference, strict=True))
        counts["meet a deliberate difference" if difference else "must pass"] += 1
    items[:] = [item for item in items if item not in left_out]


def pytest_report_collectionfinish(config):
    counts = config.stash.get(COUNTS, Counter())
    return [
        f"{n} of scikit-learn's {counts.total()} tests {what}" for what, n in counts.most_common()
    ]
