"""Who meets whom: the federations, the methods and the attacks."""

from dataclasses import dataclass, field, replace
from typing import Any

from fairhold.attacks import ATTACKS
from fairhold.attacks.informed import INFORMED
from fairhold.experiments.grid import NO_ATTACK


@dataclass(frozen=True)
class Federation:
    """A split, and how many of its clients attack. As many are tolerated."""

    name: str
    attackers: int
    settings: dict[str, Any] = field(default_factory=dict)
    """By default, the data set or set-up of that name."""
    dirichlet: bool = False
    gap: str = "gap"
    """The column of `measures` that counts as its gap."""
    large: bool = False
    """So costly that only the rivals that led elsewhere are run on it."""

    @property
    def grid(self) -> dict[str, Any]:
        """Its part of a grid."""
        return {"data": self.name, "tolerate": self.attackers} | self.settings


def _adult(name: str, attackers: int, **settings: float) -> Federation:
    return Federation(name, attackers, {"data": "adult", **settings}, dirichlet=True)


REFERENCE = _adult("adult", 3)
"""Where every rival meets every attack, to find those that it should meet elsewhere."""
FOR_CERTIFYING = _adult("adult-alpha-5-20-percent", 2, alpha=5)

FEDERATIONS = (
    REFERENCE,
    _adult("adult-10-percent", 1),
    _adult("adult-40-percent", 4),
    _adult("adult-alpha-0.1", 3, alpha=0.1),
    FOR_CERTIFYING,
    replace(_adult("adult-100-clients", 30, clients=100), large=True),
    Federation("adult-by-occupation", 4),
    Federation("adult-non-white-site", 3),
    Federation("adult-government-site", 3),
    Federation("adult-one-label-site", 3),
    Federation("meps", 1),
    Federation("acs", 6, large=True),
    Federation("bank", 3, dirichlet=True),
    Federation("heart", 1, gap="training_gap"),  # Two hospitals hold out only a few women.
)

ORACLE, OURS = "oracle", "stratified"
HONEST_SHARES = f"{OURS} --population (honest clients')"
TABLE_SHARES = f"{OURS} --population (whole table's)"
CERTIFY = f"{OURS} --certify"
VARIANTS: dict[str, dict[str, Any]] = {
    HONEST_SHARES: {"method": OURS, "shares": "honest"},
    TABLE_SHARES: {"method": OURS, "shares": "all"},
    CERTIFY: {"method": OURS, "certify": True},
}

SLOW_RIVALS = ("multi-krum+fcfl", "ndc+fcfl")
"""They take ten times the rounds, so they meet the common attacks on the paper's data alone."""
PAPERS_DATA = (REFERENCE.name, "meps")
QUICK_RIVALS = ("fedavg", "fairfed+multi-krum", "fedfb+rfa", "guardfed")
RIVALS = (
    *QUICK_RIVALS,
    "multi-krum+fairfed",
    "local-reweighing+trimmed-mean",
    "global-reweighing+rfa",
    "agnosticfair+multi-krum",
    "fedfb+multi-krum",
    "fedfb+centered-clipping",
    "fedfb+arc+nnm+trimmed-mean",
    "fedfb+caf",
    "agnosticfair+rfa",
    "fedfb+fltrust",
    "astral",
    *SLOW_RIVALS,
)

COMMON_ATTACKS = (NO_ATTACK, "label-flip", "ipm", "min-max", "group-flip+false-rates", "forge")
"""Every method meets these everywhere, so its mean is taken over them."""
ALL_ATTACKS = tuple(dict.fromkeys([*COMMON_ATTACKS, *ATTACKS, "inflate+group-flip"]))
_FOR_OURS_ALONE = ("stealth", "frame", "poison-moments", "swell-tau", "shrink-tau")
RIVALS_ATTACKS = tuple(name for name in ALL_ATTACKS if not name.startswith(_FOR_OURS_ALONE))
"""Without those that are tuned to thresholds or messages that only `stratified` has."""
FORGERIES = ("false-reports", "skew-hide", "skew-widen")
"""Every rival meets these everywhere too, as what they do depends on the federation."""
_AIMED = {NO_ATTACK, *INFORMED, "alie-tuned", "ipm-tuned"}
PLAIN_ATTACKS = tuple(name for name in ALL_ATTACKS if not _AIMED.intersection(name.split("+")))
"""Those that leave counts of rows true, and are not aimed at `stratified`."""
CERTIFY_ATTACKS = (NO_ATTACK, "sign-flip", "forge")
