"""python -m benchmarks [group ...]"""

import importlib
import sys

GROUPS = "iteration", "whole", "quality", "tables", "families", "kmeans", "search", "mixtures"
GROUPS += (
    "covariances",
    "classifiers",
    "published",
    "automatic",
    "groups",
    "models",
    "command",
    "large",
    "vision",
    "many",
    "audit",
    "threads",
    "interfaces",
    "growth",
)

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(GROUPS):
        sys.exit(f"no benchmark group {', '.join(unknown)}; there are {', '.join(GROUPS)}")
    for group in sys.argv[1:] or GROUPS:
        importlib.import_module(f"benchmarks.{group}").main()
