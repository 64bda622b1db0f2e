"""Robust aggregation: one pure function for each rule, on n updates.

They come as an n × d array or torch tensor, or as a list of state dicts, and the result is of the
same kind.

    aggregators.multi_krum(updates, f=2)          # the aggregate
    aggregators.multi_krum.explain(updates, f=2)  # with each client's influence
    aggregators.Chain("nnm+median")(updates, f=2)

Importing a rule below adds it to `RULES`, under its name on the command line.
"""

from typing import Any

from fairhold.aggregators.arc import arc as arc
from fairhold.aggregators.bucketing import bucketing as bucketing
from fairhold.aggregators.bulyan import bulyan as bulyan
from fairhold.aggregators.caf import caf as caf
from fairhold.aggregators.centered_clipping import centered_clipping as centered_clipping
from fairhold.aggregators.core.chain import Chain as Chain
from fairhold.aggregators.core.rule import Outcome as Outcome
from fairhold.aggregators.core.rule import Rule as Rule
from fairhold.aggregators.dnc import dnc as dnc
from fairhold.aggregators.fltrust import fltrust as fltrust
from fairhold.aggregators.foolsgold import foolsgold as foolsgold
from fairhold.aggregators.geometric_median import geometric_median as geometric_median
from fairhold.aggregators.krum import krum as krum
from fairhold.aggregators.mda import mda as mda
from fairhold.aggregators.meamed import meamed as meamed
from fairhold.aggregators.mean import mean as mean
from fairhold.aggregators.median import median as median
from fairhold.aggregators.monna import monna as monna
from fairhold.aggregators.multi_krum import multi_krum as multi_krum
from fairhold.aggregators.nnm import nnm as nnm
from fairhold.aggregators.norm_clipping import norm_clipping as norm_clipping
from fairhold.aggregators.signguard import signguard as signguard
from fairhold.aggregators.smea import smea as smea
from fairhold.aggregators.trimmed_mean import trimmed_mean as trimmed_mean

RULES: dict[str, Rule[Any]] = {
    entry.name: entry for entry in list(globals().values()) if isinstance(entry, Rule)
}
