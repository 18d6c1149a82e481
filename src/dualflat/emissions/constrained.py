"""mclust's forms in which the components have some of volume, shape and orientation in common."""

import numpy as np

from dualflat.emissions.emission import Estimate
from dualflat.emissions.gaussian import GaussianEmission
from dualflat.engine import effort
from dualflat.engine.kernels.constraints import fit_axes, fit_variances
from dualflat.engine.sampling import uniforms
from dualflat.engine.summary import Summary
from dualflat.numeric import linalg
from dualflat.numeric.arrays import Array


class ConstrainedEmission(GaussianEmission):
    """The orientation gives axes, and volume and shape then constrain the variances along them."""

    is_iterative = True

    def update(self, summary: Summary, previous: Estimate | None = None) -> Estimate:
        s, (volume, shape, orientation) = self.structure, tuple(self.form.code)
        shares, rule = summary.count / summary.count.sum(), (volume == "V", shape == "V")
        # An eigendecomposition resolves small variances only if the columns have one scale.
        unit = s.square(self.scale if self.form.ignores_units else np.ones(self.rows.columns))
        scatter, floor = self.ridged(self._scatter(summary)) / unit, self._floors(summary) / unit
        if orientation == "I":
            omega, least = scatter, floor
        elif orientation == "V":
            omega, axes = np.linalg.eigh(scatter)
            least = (axes * (floor @ axes)).sum(axis=1)
        else:
            last = None if previous is None else previous.members.values[1] / unit
            axes, omega, least = _common_axes(scatter, floor, shares, rule, last)
        fit_variances(np.maximum(omega, least), shares, *rule, variances := np.empty(omega.shape))
        spread = variances
        if orientation != "I":
            spread = linalg.symmetrised((axes * variances[:, None]) @ axes.mT)
        # A component's own shape is flat where its rows are; a common one only where all rows are.
        collapsed = ((omega < least) if shape == "V" else (variances < 2 * least)).sum(axis=1)
        members = self.members(summary.mean, s.floored(spread * unit, self.floor / 2))
        return Estimate(members, collapsed.copy, bool(collapsed.any()))

    def _floors(self, summary: Summary) -> Array:
        """One for all the components."""
        return super()._floors(summary).reshape(-1, *self.floor.shape).max(axis=0)

    def _collapsed(self, summary: Summary) -> Array:
        return self.update(summary).collapsed()


def _common_axes(
    scatter: Array, floor: Array, shares: Array, rule: tuple[bool, bool], last: Array | None
) -> tuple[Array, Array, Array]:
    """The axes as columns, and along them the variances of the scatters and of the floor."""
    if last is None:
        guide = np.tensordot(shares, scatter, 1)
    else:  # they share their axes, and this sum has no tied eigenvalues by chance
        weights = (1 + uniforms(np.arange(len(last)))) / last.trace(axis1=1, axis2=2)
        guide = np.tensordot(weights, last, 1)
    axes = np.ascontiguousarray(np.linalg.eigh(guide)[1].T)
    turned = axes @ np.concatenate([scatter, floor[None]]) @ axes.T
    fit_axes(turned, axes, shares, *rule, effort.AXES_SWEEPS[last is None])
    variances = linalg.diagonal(turned)
    return axes.T, variances[:-1], variances[-1]
