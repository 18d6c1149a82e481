"""What the covariances of a mixture's components have in common, apart from how they are stored.

Each is λ·D A Dᵀ with |A| = 1 (Celeux and Govaert 1995). mclust's three letters say whether the
volume λ, the shape A and the orientation D are Equal in all components, Variable, or the Identity.
"""

from dataclasses import dataclass

from dualflat.families.covariance import DIAGONAL, FULL, SPHERICAL, Structure
from dualflat.families.low_rank import LOW_RANK

MCLUST = "EII VII EEI VEI EVI VVI EEE VEE EVE VVE EEV VEV EVV VVV".split()  # noqa: SIM905


@dataclass(frozen=True, eq=False)
class CovarianceForm:
    code: str
    structure: Structure

    @classmethod
    def of(cls, code: str) -> "CovarianceForm":
        return cls(code, SPHERICAL if code[1] == "I" else DIAGONAL if code[2] == "I" else FULL)

    @property
    def is_shared(self) -> bool:
        """Whether all the components have one covariance."""
        return "V" not in self.code

    @property
    def is_free(self) -> bool:
        """Whether each component's covariance is its own affair."""
        return "E" not in self.code

    @property
    def has_own_volumes(self) -> bool:
        return self.code[0] == "V"

    @property
    def ignores_units(self) -> bool:
        """Whether rescaling one column maps the form onto itself."""
        return self.code[1:] in ("EI", "VI", "EE", "VV")

    def n_parameters(self, k: int, d: int) -> int:
        sizes = 1, d - 1, d * (d - 1) // 2
        return sum(
            size * {"I": 0, "E": 1, "V": k}[c] for size, c in zip(sizes, self.code, strict=True)
        )


FORMS: dict[str, CovarianceForm] = {
    "full": CovarianceForm.of("VVV"),
    "tied": CovarianceForm.of("EEE"),
    "diag": CovarianceForm.of("VVI"),
    "spherical": CovarianceForm.of("VII"),
    "pooled": CovarianceForm.of("VVV"),
    "low_rank": CovarianceForm("VVV", LOW_RANK),
    **{code: CovarianceForm.of(code) for code in MCLUST},
}
BASIC_FORMS = "full", "tied", "diag", "spherical"  # scikit-learn's
