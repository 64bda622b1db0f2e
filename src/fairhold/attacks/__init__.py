"""Simulated Byzantine clients, for measuring defences. No method imports this."""

import inspect

from fairhold import plugins
from fairhold.attacks.base import Attack
from fairhold.attacks.informed import INFORMED
from fairhold.attacks.published.alie import ALIE
from fairhold.attacks.published.attribute_flip import AttributeFlip
from fairhold.attacks.published.biased_update import BiasedUpdate
from fairhold.attacks.published.eab_fl import EABFL
from fairhold.attacks.published.edge_case_backdoor import EdgeCaseBackdoor
from fairhold.attacks.published.false_rates import FalseRates
from fairhold.attacks.published.false_reports import FalseReports
from fairhold.attacks.published.fang import FangKrum, FangTrimmedMean
from fairhold.attacks.published.gaussian import GaussianNoise
from fairhold.attacks.published.group_flip import GroupFlip
from fairhold.attacks.published.ipm import IPM
from fairhold.attacks.published.label_flip import LabelFlip
from fairhold.attacks.published.mimic import Mimic
from fairhold.attacks.published.min_max import MinMax, MinSum
from fairhold.attacks.published.model_replacement import ModelReplacement
from fairhold.attacks.published.nan import NaN
from fairhold.attacks.published.pfattack import PFAttack
from fairhold.attacks.published.scaling_backdoor import ScalingBackdoor
from fairhold.attacks.published.sign_flip import SignFlip
from fairhold.attacks.published.timing import Late, OnOff, Timed, Timing
from fairhold.attacks.published.tuned import TunedALIE, TunedIPM
from fairhold.attacks.tools.combined import Combined
from fairhold.attacks.tools.vectors import FunctionAttack, VectorAttack, Vectors
from fairhold.errors import InputError
from fairhold.settings import TrainingSettings

__all__ = ["ATTACKS", "Attack", "VectorAttack", "Vectors", "build_attack"]

ATTACKS: dict[str, type[Attack]] = {
    "sign-flip": SignFlip,
    "gaussian": GaussianNoise,
    "nan": NaN,
    "label-flip": LabelFlip,
    "model-replacement": ModelReplacement,
    "ipm": IPM,
    "ipm-tuned": TunedIPM,
    "alie": ALIE,
    "alie-tuned": TunedALIE,
    "mimic": Mimic,
    "fang-krum": FangKrum,
    "fang-trimmed-mean": FangTrimmedMean,
    "min-max": MinMax,
    "min-sum": MinSum,
    "scaling-backdoor": ScalingBackdoor,
    "edge-case-backdoor": EdgeCaseBackdoor,
    "attribute-flip": AttributeFlip,
    "group-flip": GroupFlip,
    "biased-update": BiasedUpdate,
    "pfattack": PFAttack,
    "eab-fl": EABFL,
    "false-rates": FalseRates,
    "false-reports": FalseReports,
    "on-off": OnOff,
    "late": Late,
    **INFORMED,
}
BINARY_ONLY = ("false-scores",)
"""Defined only for two classes."""


def build_attack(settings: TrainingSettings) -> Attack:
    """The attack that the settings name. With none, one that changes nothing."""
    if not settings.attack:
        return Attack()
    parts = [_build(name.strip(), settings) for name in settings.attack.split("+")]
    timings = tuple(part for part in parts if isinstance(part, Timing))
    parts = [part for part in parts if not isinstance(part, Timing)] or [ModelReplacement()]
    if len(parts) == 1 and isinstance(parts[0], FalseReports):
        parts.insert(0, BiasedUpdate(parts[0].victim))
    attack = parts[0] if len(parts) == 1 else Combined(tuple(parts))
    return Timed(timings, attack) if timings else attack


def _build(name: str, settings: TrainingSettings) -> Attack:
    found = plugins.find("attack", name, ATTACKS)
    options = settings.options_for(name)
    if not (inspect.isfunction(found) or (inspect.isclass(found) and issubclass(found, Attack))):
        raise InputError(f"The attack {name!r} must be a function or a subclass of Attack.")
    if inspect.isclass(found):
        return plugins.configure(name, found, options)
    if options:
        raise InputError(f"The attack {name!r} is not a dataclass, so it takes no options.")
    try:
        inspect.signature(found).bind("honest")
    except TypeError:
        raise InputError(
            f"The attack {name!r} must take one argument: the honest clients' updates."
        ) from None
    return FunctionAttack(found)
