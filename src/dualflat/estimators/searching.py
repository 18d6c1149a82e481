"""The settings of a search for the likeliest mixture."""

from typing import Any

import numpy as np

from dualflat.engine import effort
from dualflat.estimators import shell
from dualflat.fitting.accelerate import accelerated_em
from dualflat.fitting.fit import ALGORITHMS, Plan
from dualflat.numeric import checks


class SearchSettings:
    tol: float | str
    max_iter: int | str
    n_init: int | str
    accelerate: bool | str
    n_jobs: int | None
    verbose: int

    def _check_search(self) -> None:
        checks.check_number(self.tol, "tol", 0, auto=True)
        checks.check_number(self.max_iter, "max_iter", 0, whole=True, auto=True)
        checks.check_number(self.n_init, "n_init", 1, whole=True, auto=True)
        checks.check_choice(self.accelerate, "accelerate", ("auto", True, False))
        if not isinstance(self.verbose, np.bool_):
            checks.check_number(self.verbose, "verbose", 0, whole=True)
        shell.check_n_jobs(self.n_jobs)

    def _check_choice_of_size(self: Any) -> None:
        checks.check_choice(self.criterion, "criterion", ("auto", "bic", "icl"))
        checks.check_choice(self.weight_type, "weight_type", ("auto", "frequency", "sampling"))
        checks.check_number(self.max_components, "max_components", 1, whole=True)

    def _plan_for(self, algorithm: str, **start: Any) -> Plan:
        accelerate = self.tol != 0 if self.accelerate == "auto" else self.accelerate
        return Plan(
            algorithm=accelerated_em if algorithm == "em" and accelerate else ALGORITHMS[algorithm],
            max_iter=effort.MAX_ITER if isinstance(self.max_iter, str) else self.max_iter,
            tol=None if isinstance(self.tol, str) else self.tol,
            n_init=None if isinstance(self.n_init, str) else self.n_init,
            **start,
        )
