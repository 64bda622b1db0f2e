"""Attacks made for `stratified`, by attackers who know its code and every honest row."""

from fairhold.attacks.base import Attack
from fairhold.attacks.informed.fabricate import Fabricate, FabricateBias
from fairhold.attacks.informed.forge import Forge, ForgeBlend, ForgeNegative
from fairhold.attacks.informed.frame import Frame
from fairhold.attacks.informed.groups import InventGroup, Splinter
from fairhold.attacks.informed.guarantee import BehindOutlier, Sacrifice, WidenSets
from fairhold.attacks.informed.inflate import Inflate
from fairhold.attacks.informed.poison_schema import PoisonSchema
from fairhold.attacks.informed.skew import SkewHide, SkewPositive, SkewWiden, StealthMix
from fairhold.attacks.informed.stealth import Stealth, StealthBias, StealthBulk, StealthCounts
from fairhold.attacks.informed.tau import ShrinkTau, SwellTau
from fairhold.attacks.informed.unchecked import FalseScores, FalseSlopes

INFORMED: dict[str, type[Attack]] = {
    "inflate": Inflate,
    "forge": Forge,
    "forge-negative": ForgeNegative,
    "forge-blend": ForgeBlend,
    "skew-hide": SkewHide,
    "skew-widen": SkewWiden,
    "skew-positive": SkewPositive,
    "fabricate": Fabricate,
    "fabricate-bias": FabricateBias,
    "stealth": Stealth,
    "stealth-bias": StealthBias,
    "stealth-counts": StealthCounts,
    "stealth-bulk": StealthBulk,
    "stealth-mix": StealthMix,
    "frame": Frame,
    "invent-group": InventGroup,
    "splinter": Splinter,
    "poison-schema": PoisonSchema,
    "swell-tau": SwellTau,
    "shrink-tau": ShrinkTau,
    "sacrifice": Sacrifice,
    "widen-sets": WidenSets,
    "behind-outlier": BehindOutlier,
    "false-slopes": FalseSlopes,
    "false-scores": FalseScores,
}
