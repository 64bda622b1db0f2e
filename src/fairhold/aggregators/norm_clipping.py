"""NDC, norm-difference clipping (Sun, Kairouz, Suresh and McMahan 2019)."""

from numpy.typing import ArrayLike

from fairhold.aggregators.core.geometry import clip_factors, median_of
from fairhold.aggregators.core.matrix import Blend, Matrix
from fairhold.aggregators.core.rule import positive, rule


@rule("ndc")
def norm_clipping(
    updates: Matrix, *, radius: float | None = None, weights: ArrayLike | None = None
) -> Blend:
    """Σ pᵢ·xᵢ / max(1, ‖xᵢ‖ / radius). Attackers move it by at most their weight times the radius.

    The paper fixes the radius by hand. Our default is the median norm, which needs n > 2f.
    """
    norms = updates.norms()
    radius = median_of(norms) if radius is None else positive("radius", radius)
    return updates.combine(updates.shares(weights) * clip_factors(norms, radius))
