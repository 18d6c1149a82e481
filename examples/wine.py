"""Write the wine table that scikit-learn ships as CSV: python examples/wine.py OUTPUT.csv

It has 178 Italian wines of three cultivars (M. Forina and others; UCI, CC BY 4.0).
"""

import csv
import sys
from pathlib import Path

from sklearn.datasets import load_wine

if __name__ == "__main__":
    wine, output = load_wine(), Path(sys.argv[1])
    output.parent.mkdir(parents=True, exist_ok=True)
    with output.open("w", newline="") as file:
        rows = ([*x, "ABC"[y]] for x, y in zip(wine.data.tolist(), wine.target, strict=True))
        csv.writer(file).writerows([[*wine.feature_names, "cultivar"], *rows])
