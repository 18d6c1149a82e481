"""A mixture's answers for a tensor, on its device."""

from typing import Any

from dualflat.mixtures.scorer import MixtureScorer


def evaluated(mixture: MixtureScorer, x: Any, what: str) -> Any:
    """The rows' "labels", "posteriors" or log-density "totals". None leaves them to the host, which
    also explains any that are wrong."""
    from dualflat.engine import device

    family, form = mixture.family, mixture.form

    def carriers(block: Any) -> Any:
        return family.carrier(family.events(block))

    needs_carriers = what == "totals" and not form.includes_carrier and family.has_carrier
    if x.shape[1:] != (mixture.n_columns,) or not device.is_inside(x, family.row_support):
        return None
    if not device.takes(form, x) or (needs_carriers and not device.runs(carriers, x)):
        return None
    result = device.evaluated(x, form, what)
    if result is not None and needs_carriers:
        step = max(1, device.entries(x) // x.shape[1])
        for own, block in zip(result.split(step), x.split(step), strict=True):
            own += carriers(block.double())
    return result
