"""Values that are missing at random, or censored."""

from dualflat.emissions.emission import Emission, Wrapper
from dualflat.engine.forms import Form
from dualflat.families import Distribution
from dualflat.numeric.arrays import Array


class Missing(Wrapper):
    """Scores what each row shows. Its summaries are the expected ones of complete rows, so the
    update is the inner emission's own."""

    def __init__(self, inner: Emission) -> None:
        super().__init__(inner)
        self.is_iterative = True

    def prepare(self, components: Distribution, bias: Array) -> Form:
        return self.scoring.censored_form(components, bias, self.rows.censored_columns)
