"""Who meets whom: the federations, the methods and the attacks."""

from dataclasses import dataclass, replace
from typing import Any

from fairhold.attacks import ATTACKS
from fairhold.experiments.grid import NO_ATTACK

TARGET, REFERENCE_ROWS = 0.05, 2_000
ORACLE, CONSTANT, OURS = "oracle", "constant", "stratified"
WITH_REFERENCE = f"{OURS} --reference"
VARIANTS: dict[str, dict[str, Any]] = {
    OURS: {"method": OURS, "certify": True},
    WITH_REFERENCE: {"method": OURS, "certify": True, "reference_rows": REFERENCE_ROWS},
    f"{OURS} --population": {"method": OURS, "certify": True, "shares": "honest"},
    f"{OURS} --no-certify": {"method": OURS, "certify": False},
}

USUAL_RIVALS = (
    "fedavg",
    "local-reweighing+median",
    "local-reweighing+trimmed-mean",
    "fairfed+multi-krum",
    "multi-krum+fairfed",
    "fedfb+rfa",
    "astral",
)
RIVALS = (
    *USUAL_RIVALS,
    "global-reweighing+rfa",
    "agnosticfair+multi-krum",
    "agnosticfair+rfa",
    "fedfb+multi-krum",
    "fedfb+centered-clipping",
    "fedfb+arc+nnm+trimmed-mean",
    "fedfb+caf",
    "fedfb+fltrust",
    "guardfed",
    "multi-krum+fcfl",
    "ndc+fcfl",
)

COMMON_ATTACKS = (
    *(NO_ATTACK, "label-flip", "ipm", "alie-tuned", "group-flip+false-rates"),
    *("false-reports", "skew-hide", "skew-widen"),
)
"""Every rival meets these. Every form of `stratified` meets all."""
ALL_ATTACKS = tuple(dict.fromkeys([*COMMON_ATTACKS, *ATTACKS, "inflate+group-flip"]))
FOR_OURS_ALONE = ("sacrifice", "frame", "false-slopes", "false-scores", "swell-tau", "shrink-tau")
"""They aim at messages or rules that no rival has. The leading rivals meet the rest."""


@dataclass(frozen=True)
class Federation:
    """A split, and how many of its clients attack. As many are tolerated."""

    name: str
    split: str
    """How its rows are dealt out, in words."""
    attackers: int
    settings: dict[str, Any]
    methods: tuple[str, ...] = (OURS, WITH_REFERENCE, *USUAL_RIVALS)
    gap: str = "gap"
    """The column of `measures` that counts as its gap."""
    leaders: int = 2
    """How many of its rivals go on from the common attacks to the rest."""

    @property
    def grid(self) -> dict[str, Any]:
        """Its part of a grid."""
        return {"model": "logistic", "max_gap": TARGET, "tolerate": self.attackers} | self.settings


_EVERYONE = (*VARIANTS, *RIVALS)


def _dirichlet(
    name: str,
    data: str,
    alpha: float,
    attackers: int,
    methods: tuple[str, ...] = Federation.methods,
    **settings: Any,
) -> Federation:
    values = {"data": data, "alpha": alpha, "clients": 10} | settings
    split = f"Dirichlet {alpha}" + ", one outlier" * data.endswith("-site")
    return Federation(name, split, attackers, values, methods)


def _stress(name: str, data: str, alpha: float, attackers: int, **settings: Any) -> Federation:
    """A split so uneven that its runs are long. Fewer methods meet on it."""
    federation = _dirichlet(name, data, alpha, attackers, (OURS, *USUAL_RIVALS), **settings)
    return replace(federation, leaders=1)


QUICK = _dirichlet("adult-alpha-5-20-percent", "adult", 5, 2, _EVERYONE)
FRESH = Federation("acs", "natural", 6, {"data": "acs", "holdout": 0.9})
"""It trains on 60,000 rows and holds out 540,000, whose own noise in a gap is about 0.001."""

FEDERATIONS = (
    FRESH,
    Federation("meps", "natural", 1, {"data": "meps"}, _EVERYONE),
    Federation("bank-by-job", "natural", 2, {"data": "bank", "client_column": "job"}),
    Federation("oulad", "natural", 2, {"data": "oulad"}),
    Federation("adult-by-occupation", "natural", 4, {"data": "adult-by-occupation"}),
    # It has too few rows to spare a reference, and two hospitals hold out only a few women.
    Federation(
        "heart",
        "natural",
        1,
        {"data": "heart"},
        (OURS, *USUAL_RIVALS),
        gap="training_gap",
    ),
    QUICK,
    _dirichlet("adult-alpha-5-additive", "adult", 5, 2, (OURS,), model="additive"),
    _dirichlet("adult-alpha-5-min-ratio", "adult", 5, 2, (OURS,), min_ratio=0.8),
    _dirichlet("bank-alpha-5", "bank", 5, 2),
    _dirichlet("credit", "credit", 5, 2),
    _dirichlet("adult", "adult", 0.5, 3, _EVERYONE),
    _stress("adult-10-percent", "adult", 0.5, 1),
    _stress("adult-40-percent", "adult", 0.5, 4),
    _stress("adult-100-clients", "adult", 0.5, 30, clients=100),
    *(
        _stress(name, name, 0.5, 3)
        for name in ("adult-non-white-site", "adult-government-site", "adult-one-label-site")
    ),
    _stress("bank", "bank", 0.5, 3),
    _stress("adult-alpha-0.1", "adult", 0.1, 3),
)
