"""Public tables in which one class is made rare, to stand for outliers.

The detector was designed on the first list alone. Both lists were fixed before any result.
"""

import numpy as np

from benchmarks import labelled

# The outliers are of a table's smallest class.
DESIGN = (
    "keel/spambase label",
    "keel/wisconsin label",
    "keel/satimage label",
    "keel/page-blocks0 label",
    "keel/vowel0 label",
    "keel/glass6 label",
    "keel/banana label",
    "uci/pima label",
    "uci/ionosphere label",
    "uci/optdigits label split",
    "uci/pendigits label split",
    "mixed/credit_data label",
    "mixed/mlc_churn label",
    "openintro/email spam time",
)
HELD_OUT = (
    "keel/abalone9-18 label",
    "keel/australian label",
    "keel/dermatology-6 label",
    "keel/ecoli3 label",
    "keel/heart label",
    "keel/letter label",
    "keel/magic label",
    "keel/new-thyroid1 label",
    "keel/phoneme label",
    "keel/segment label",
    "keel/shuttle-c0-vs-c4 label",
    "keel/texture label",
    "keel/vehicle label",
    "keel/wdbc label",
    "keel/winequality-red-4 label",
    "keel/yeast3 label",
    "ISLR/College Private",
    "modeldata/lending_club Class",
)
ROWS, SHARE = 3000, 0.05  # the most ordinary rows, and the outliers for each of them


def trials(entry, is_clean, repeats=3):
    """(training rows, rows to rank, which of those are outliers).

    Clean training has half of the ordinary rows. Otherwise all rows are fitted, and then ranked.
    """
    X, y = labelled.table(entry)
    is_rare, rng = y == np.bincount(y).argmin(), np.random.default_rng(0)
    for _ in range(repeats):
        usual = rng.permutation(np.flatnonzero(~is_rare))[:ROWS]
        rare = rng.permutation(np.flatnonzero(is_rare))[: max(5, int(SHARE * len(usual)))]
        half = len(usual) // 2 * is_clean
        asked = rng.permutation(np.append(usual[half:], rare))
        yield X.iloc[usual[:half] if is_clean else asked], X.iloc[asked], is_rare[asked]


def as_numbers(X, queries):
    """For peers: indicators of categories, medians for missing values, and standardised numbers."""
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    encoder = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    return encoder.fit_transform(X), encoder.transform(queries)
