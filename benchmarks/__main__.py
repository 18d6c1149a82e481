"""python -m benchmarks [group ...]"""

import importlib
import sys

GROUPS = "iteration", "whole", "quality", "tables", "families", "kmeans", "search", "mixtures"
GROUPS += (
    "covariances",
    "classifiers",
    "mixed",
    "outliers",
    "published",
    "automatic",
    "groups",
    "models",
    "command",
    "large",
    "vision",
    "many",
    "small",
    "audit",
    "threads",
    "interfaces",
    "growth",
    "deploying",
)
ON_REQUEST = ("gpu",)

if __name__ == "__main__":
    known = ", ".join(GROUPS + ON_REQUEST)
    if unknown := set(sys.argv[1:]) - {*GROUPS, *ON_REQUEST}:
        sys.exit(f"no benchmark group {', '.join(unknown)}; there are {known}")
    for group in sys.argv[1:] or GROUPS:
        importlib.import_module(f"benchmarks.{group}").main()
