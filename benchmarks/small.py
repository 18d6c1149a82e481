"""The rule for default fits, on small real tables.

None may take over twice scikit-learn's default time, unless it is clearly likelier on held-out
rows or is done within 20 ms.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn import mixture
from threadpoolctl import threadpool_limits

import dualflat
from benchmarks.data import FOLDER
from benchmarks.harness import best_time, duration, header, row

TABLES = {
    "groups": "ais banknote diabetes olive penguins ring vehicle wine",
    "uci": "glass heart ionosphere iris pima sonar thyroid vowel",
}
SLOWEST, QUICK, CLEARLY = 2, 0.02, 2  # times the peer's; seconds; standard errors


def tables():
    for folder, names in TABLES.items():
        for name in names.split():
            table = pd.read_csv(FOLDER / folder / f"{name}.csv.gz")
            X = table.drop(columns=["label", "split"], errors="ignore").to_numpy(float)
            yield name, X, table.label.nunique()


def measure(module, train, test, k, form):
    model = module.GaussianMixture(k, covariance_type=form, random_state=0)
    # On so few rows scikit-learn's threads only get in each other's way.
    with threadpool_limits(1 if module is mixture else None):
        return best_time(lambda: model.fit(train), 0.1, 3), model.score_samples(test)


def keeps_the_rule(name, X, k, form) -> bool:
    train, test = np.split(np.random.default_rng(0).permutation(X), [len(X) * 4 // 5])
    ours, theirs = (measure(module, train, test, k, form) for module in (dualflat, mixture))
    gains = ours[1] - theirs[1]
    gain, error = gains.mean(), gains.std() / len(gains) ** 0.5
    is_kept = ours[0] <= max(SLOWEST * theirs[0], QUICK) or gain > max(CLEARLY * error, 1e-3)
    times = duration(ours[0]), duration(theirs[0])
    job = f"{name}, {len(train)} × {X.shape[1]}, k = {k}, {form}"
    row(job, *times, f"{gain:+z.2f} ± {error:.2f}", "kept" if is_kept else "missed")
    return bool(is_kept)


def main() -> None:
    if not FOLDER.exists():
        print("\nSkipping the small real tables: set DUALFLAT_DATA to their folder.")
        return
    warnings.simplefilter("ignore")
    header("Default fits", "table", "dualflat", "scikit-learn", "held-out gain", "the rule")
    kept = [keeps_the_rule(*table, form) for table in tables() for form in ("full", "diag")]
    print(f"\nKept in {sum(kept)} of {len(kept)} fits.")


if __name__ == "__main__":
    main()
