"""The paper's figures and observations as experiments, each with the claims that it tests."""

from dataclasses import dataclass, field
from typing import Any

from fairhold.experiments.job import BEHAVE
from fairhold.experiments.setups import OUTLIER

Values = dict[str, Any]
Place = tuple[str, str]
"""A panel, and a bar in it."""

OURS = "stratified"
COMMON: Values = {
    "model": "logistic",
    "clients": 10,
    "alpha": 0.5,
    "max_gap": 0.05,
    "protect": False,
}
SITE_IS_HONEST, SITE_IS_BYZANTINE = "A: the site is honest", "B: the site is Byzantine"


@dataclass(frozen=True)
class Claim:
    """That a figure is higher (or lower) at one place than at another, seed by seed."""

    text: str
    at: Place
    against: Place
    figure: str = "gap"
    higher: bool = True


@dataclass(frozen=True)
class Exhibit:
    """One picture: the same bars in each of several panels."""

    name: str
    title: str
    panels: dict[str, Values]
    bars: dict[str, Values]
    claims: list[Claim]
    figure: str = "gap"
    axis: str = "SPD"
    lines: int = 1
    """The lines of panels in the picture."""
    exceptions: dict[Place, Values] = field(default_factory=dict)
    """What holds at one place alone."""


def _methods(*names: str) -> dict[str, Values]:
    return {name: {"method": name} for name in names}


def _with_site(**rows: str) -> Values:
    return {"data": "site", "setups": {"site": {"data": "adult", OUTLIER: rows}}}


_PANELS: dict[str, Values] = {
    "Adult by sex": {"data": "adult", "sensitive": "sex"},
    "Adult by age": {"data": "adult", "sensitive": "age=30..60"},
    "MEPS by race": {"data": "meps"},
}
_OURS = {f"Ours: {name}": values for name, values in _PANELS.items()}
_LAB_SPLITS = {
    name: values | {"lab_split": values["data"] == "adult", "own_scales": True}
    for name, values in _PANELS.items()
}
_LAB = {f"Lab's: {name}": values for name, values in _LAB_SPLITS.items()}
_ONE_SCALE = {
    f"Lab's, one scale: {name}": values | {"own_scales": False}
    for name, values in _LAB_SPLITS.items()
    if values["lab_split"]
}
# Its checks compare clients' features, so it always has the schema's one scale.
_OUR_BAR = {OURS: {"method": OURS, "own_scales": False}}

FIGURE_3 = Exhibit(
    "figure-3",
    "Figure 3: robust rules with no attacker",
    _LAB | _OURS | _ONE_SCALE,
    {
        name: {"method": name, "batch_size": 128}
        for name in ("fedavg", "multi-krum", "trimmed-mean", "rfa", "ndc", "ndc-model")
    }
    | _OUR_BAR,
    [
        Claim(f"{rule} raises SPD above fedavg's", (panel, rule), (panel, "fedavg"))
        for rule in ("multi-krum", "rfa", "ndc-model")
        for panel in _LAB | _OURS | (_ONE_SCALE if rule == "multi-krum" else {})
    ],
    lines=3,
)

_PIPELINES = ("fcfl", "ndc+fcfl", "multi-krum+fcfl")
_THRESHOLD: Values = {"ndc.threshold": 0.1}

FIGURE_4 = Exhibit(
    "figure-4",
    "Figure 4: a robust rule in front of FCFL, with no attacker",
    _LAB | _OURS,
    _methods(*_PIPELINES) | _OUR_BAR,
    [
        Claim(f"{name} leaves more SPD than fcfl", (panel, name), (panel, "fcfl"))
        for name in _PIPELINES[1:]
        for panel in _LAB | _OURS
    ],
    lines=2,
    exceptions={
        (panel, "ndc+fcfl"): {"options": _THRESHOLD | {"fcfl.unclipped": panel in _LAB}}
        for panel in _LAB | _OURS
    },
)

_MINORITIES = {
    "Adult by sex": _PANELS["Adult by sex"],
    "Adult by race, one non-White site": {
        "data": "adult-non-white-site",
        "sensitive": "race=White",
    },
    "MEPS by race": _PANELS["MEPS by race"],
    "Adult, high-earning women apart": _with_site(sex="Female", income=">50K"),
}

OBSERVATION_1 = Exhibit(
    "observation-1",
    "Observation 1: the weight of the honest client that is richest in the smaller group",
    _MINORITIES,
    # With rows weighted equally, a client's size would move its weight more than any rule does.
    {
        name: {"method": name, "weighting": "clients"}
        for name in ("fedavg", "multi-krum", "rfa", "trimmed-mean", OURS)
    },
    [
        Claim(
            f"{rule} gives the minority's client less weight than fedavg",
            (panel, rule),
            (panel, "fedavg"),
            "minority_weight",
            higher=False,
        )
        for rule in ("multi-krum", "rfa", "trimmed-mean")
        for panel in _MINORITIES
    ],
    figure="minority_weight",
    axis="Its weight, over an equal share",
)

_MITIGATIONS = ("fairfed", "fairfed+multi-krum", "fedfb+multi-krum")
_BEHAVE, _LIE, _POISON, _BOTH = "behave", "false reports", "biased updates", "both"

OBSERVATION_2 = Exhibit(
    "observation-2",
    "Observation 2: 3 of 10 clients steer the mitigation, on Adult by sex",
    {name: {"data": "adult", "method": name, "tolerate": 3} for name in (*_MITIGATIONS, OURS)},
    {
        _BEHAVE: {"attack": BEHAVE},
        _LIE: {"attack": f"{BEHAVE}+false-reports"},
        _POISON: {"attack": "biased-update"},
        _BOTH: {"attack": "biased-update+false-reports"},
    },
    [
        *(
            Claim("False reports alone raise SPD", (name, _LIE), (name, _BEHAVE))
            for name in _MITIGATIONS
        ),
        *(
            Claim(text, (name, _BOTH), (name, _POISON), figure)
            for text, figure in [
                ("False reports win biased updates more weight", "attackers_weight"),
                ("False reports let biased updates raise SPD further", "gap"),
            ]
            for name in _MITIGATIONS[:2]
        ),
    ],
)

# A site of young men on low incomes pulls the men's rate down. If it is honest, a fair model must
# count them. If it made them up, a model that counts them is unfair to the people who exist.
_TWINS = _with_site(sex="Male", age="..29", income="<=50K") | {
    "tolerate": 1,
    "outlier_attacks": True,
}
KEEP_ALL = f"{OURS} --no-certify"
INFORMED_BARS = (f"{OURS} --population", "oracle")
"""These are told something that no update reveals."""

OBSERVATION_3 = Exhibit(
    "observation-3",
    "Observation 3: two federations that send identical messages, on Adult by sex",
    {SITE_IS_HONEST: _TWINS, SITE_IS_BYZANTINE: _TWINS | {"attack": BEHAVE}},
    {
        KEEP_ALL: {"method": OURS, "certify": False},
        **_methods("fedfb+multi-krum", OURS),
        INFORMED_BARS[0]: {"method": OURS, "shares": "honest"},
        INFORMED_BARS[1]: {"method": "oracle"},
    },
    [
        Claim(
            "The model that is right for A leaves more SPD in B than B's own",
            (SITE_IS_BYZANTINE, KEEP_ALL),
            (SITE_IS_BYZANTINE, "oracle"),
        )
    ],
)

EXHIBITS = (FIGURE_3, FIGURE_4, OBSERVATION_1, OBSERVATION_2, OBSERVATION_3)
