"""Moving a mixture towards a small sample (Reynolds, Quatieri and Dunn 2000)."""

from dualflat.emissions.dispatch import emission_for
from dualflat.engine import sweep
from dualflat.engine.forms import IMPOSSIBLE
from dualflat.engine.rows import Rows
from dualflat.families import Distribution, Gaussian, Product
from dualflat.families.gaussian_forms import untied
from dualflat.families.product import block_members
from dualflat.families.student import core_family, is_low_rank
from dualflat.mixtures.mixture import Mixture, scorer


def adapted(m: Mixture, rows: Rows, relevance: float) -> Mixture:
    """η ← (N·t̄ + ρ·η) / (N + ρ), and each weight moves by the same share towards N over all."""
    if not all(core_family(p.family).is_exponential for p in block_members(m.components)):
        raise ValueError(
            f"adapt needs an exponential family or Student's t, and {m.family!r} is neither"
        )
    if rows.bounds is not None and any(is_low_rank(p.family) for p in block_members(m.components)):
        raise ValueError("low_rank covariances cannot be adapted to censored values")
    m.family.check_rows(rows)
    total, summary = sweep.sweep(rows.exact, scorer(m).form_for(rows))
    if not total > IMPOSSIBLE:
        raise ValueError("some row of X has probability 0 under every component")
    parts = list(map(_unconstrained, block_members(m.components)))
    members = Product.of(*parts) if isinstance(m.family, Product) else parts[0]
    emission = emission_for(members.family, Rows(rows.table))
    before = emission.summary_of(members).with_count(summary.count * 0 + relevance)
    moved = summary.count / (summary.count + relevance)
    weights = moved * summary.count / rows.total_weight + (1 - moved) * m.weights
    return Mixture(weights, emission.exact(before.merge(summary)))


def _unconstrained(p: Distribution) -> Distribution:
    """Components that move apart keep no constraint but that of one shared covariance."""
    core = core_family(p.family)
    is_kept = not isinstance(core, Gaussian) or core.form.is_shared or core.is_low_rank
    return p if is_kept else untied(p)
