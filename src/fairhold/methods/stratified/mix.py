"""The mix that the loss is taken over, which errs towards the commoner label.

Accuracy is flat near the true label rate, so a little caution costs an honest federation almost
nothing. And a model that predicts the rarer label too seldom is at worst a constant one, where one
that predicts it too often is far worse. Rows keep their weight within their stratum.
"""

import numpy as np

from fairhold.arrays import Floats, ratio
from fairhold.methods.stratified.doubts import Doubt, rarer_label, unevenness_of_smaller
from fairhold.methods.stratified.ranks import corroborated
from fairhold.objectives.strata import Strata

IN_A_GROUP = 0.5
OVERALL = 0.4
"""The shares of a plausible rise in the rarer label's rate that the loss follows."""
SLACK = 0.015
"""The rise that it follows in any case."""
BALANCED = 0.45
"""It follows the overall rate up to this, since caution is costly where labels are balanced."""
OUTLYING = 3.0
"""The most that a client moves the label rate, either way, in units of the (f + 1)-th most."""
EVEN = 0.5
"""Past this unevenness, that limit falls away."""


def cautious_mix(cells: Floats, strata: Strata, tolerate: int) -> Floats:
    """The factor on each stratum's pooled rows."""
    pooled, everyone = cells.sum(axis=0), np.ones(len(strata))
    cells = _without_outliers(cells, strata, tolerate)[:, None] * cells
    rows = clipped = cells.sum(axis=0)
    rarer, _ = rarer_label(cells, tolerate)
    least = min(rows[rarer::2].sum() / rows.sum(), BALANCED)
    groups = np.concatenate([attribute.members for attribute in strata.attributes])
    widely_held = groups[(cells @ groups.T > 0).sum(axis=0) > 2 * tolerate]
    for members, share in [*((each, IN_A_GROUP) for each in widely_held), (everyone, OVERALL)]:
        doubt = Doubt.of_label(rarer, members, cells, tolerate)
        most = 1 - rarer - doubt.highest + share * doubt.plausible + SLACK
        rows = _clip_rate(rows, members, rarer, 0, most)
    return ratio(np.minimum(_clip_rate(rows, everyone, rarer, least, 1), clipped), pooled, 1)


def _clip_rate(rows: Floats, members: Floats, label: int, least: float, most: float) -> Floats:
    """Scale the label's rows among these strata, until its rate is within the limits."""
    chosen = members * (np.arange(len(rows)) % 2 == label)
    own, others = chosen @ rows, (members - chosen) @ rows
    if not (own and others):
        return rows
    rate = np.clip(own / (own + others), least, most)
    return np.where(chosen, rows * rate * others / ((1 - rate) * own), rows)


def _without_outliers(cells: Floats, strata: Strata, tolerate: int) -> Floats:
    """Weights that clip each client's pull away from the median client's label rate."""
    sizes, positives = cells.sum(axis=1), cells @ strata.labels
    usable = sizes > 0
    pulls = np.abs(positives - sizes * np.median(positives[usable] / sizes[usable]))
    times = OUTLYING * max(1, unevenness_of_smaller(cells, tolerate) / EVEN) ** 6
    rows = np.minimum(sizes, corroborated(sizes, usable, tolerate)).sum()  # liars cannot swell it
    allowed = times * corroborated(pulls, usable, tolerate) + SLACK / 3 * rows
    return np.minimum(ratio(allowed, pulls, 1), 1)
