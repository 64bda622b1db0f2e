"""The methods by name. Each is imported only when it is built."""

import pkgutil
from typing import TYPE_CHECKING, Any

from fairhold import plugins
from fairhold.errors import InputError
from fairhold.settings import TrainingSettings

if TYPE_CHECKING:
    from fairhold.federation.method import Method
    from fairhold.objectives.strata import Strata

_RULE = None
"""In place of a stage's class: the stage is made from the rule of that name in `aggregators`."""

_PLACES: dict[str, tuple[str | None, str]] = {
    "stratified": (
        "stratified:Stratified",
        "Compares clients within each group and label; trains under the gap's target.",
    ),
    "oracle": (
        "stratified:Stratified",
        "The solver of stratified, with no defence, on the honest clients alone.",
    ),
    "constant": ("constant:Constant", "Always the commonest answer: the trivial baseline."),
    "fedavg": (_RULE, "The weighted mean of the clients' updates. No defence, no fairness."),
    "mean": (_RULE, "Another name for fedavg."),
    "krum": (_RULE, "The update that is closest to its neighbours."),
    "multi-krum": (_RULE, "The mean of the n - f updates that are closest to their neighbours."),
    "rfa": (_RULE, "The geometric median."),
    "trimmed-mean": (_RULE, "Each coordinate's mean without its f lowest and f highest values."),
    "median": (_RULE, "Each coordinate's median."),
    "ndc": ("robust.ndc:NDC", "Clips the norm of each update."),
    "ndc-model": ("robust.ndc:ModelNDC", "Clips the norm of each client's whole model."),
    "centered-clipping": (_RULE, "Clips each update around the last aggregate."),
    "bulyan": (_RULE, "Krum repeated, then a mean around each coordinate's median."),
    "mda": (_RULE, "The mean of the n - f updates with the least diameter."),
    "meamed": (_RULE, "Each coordinate's mean of the n - f values nearest to its median."),
    "monna": (_RULE, "The mean of the n - f updates nearest to one trusted client's."),
    "caf": (_RULE, "Shrinks the weight of updates far out along the top eigenvector."),
    "smea": (_RULE, "The mean of the n - f updates with the least top eigenvalue."),
    "dnc": (_RULE, "Drops the updates farthest out along the top singular vector."),
    "signguard": (_RULE, "Keeps the updates with a common norm and common shares of signs."),
    "foolsgold": (_RULE, "Gives little weight to clients whose updates keep pointing one way."),
    "fltrust": ("robust.fltrust:FLTrust", "Trusts updates by their angle to the server's own."),
    "bucketing": (_RULE, "Averages random pairs of updates, before a rule: bucketing+rfa."),
    "nnm": (_RULE, "Averages each update with its neighbours, before a rule: nnm+median."),
    "arc": (_RULE, "Clips the longest updates, before a rule: arc+nnm+trimmed-mean."),
    "fedinv": ("robust.fedinv:FedInv", "Inverts updates into dummy rows, and drops the odd ones."),
    "rffl": ("robust.rffl:RFFL", "Weighs clients by a reputation for agreeing with the rest."),
    "micro-aggregation": (
        "robust.micro_aggregation:MicroAggregation",
        "Looks for outliers only among clients with similar demographics.",
    ),
    "local-reweighing": (
        "fair.reweighing:LocalReweighing",
        "Weighs rows so that group and label are independent at each client.",
    ),
    "global-reweighing": (
        "fair.reweighing:GlobalReweighing",
        "Weighs rows so that group and label are independent overall.",
    ),
    "fairfed": ("fair.fairfed:FairFed", "Favours clients whose own gap is near the pooled gap."),
    "fcfl": ("fair.fcfl:FCFL", "Lowers the worst client's loss, with every client's gap bounded."),
    "agnosticfair": (
        "fair.agnosticfair:AgnosticFair",
        "Penalises the covariance of group and score, under a worst-case shift of the rows.",
    ),
    "fairfl": ("fair.fairfl:FairFL", "Learns which clients should take part, for a fair model."),
    "fedfb": ("fair.fedfb:FedFB", "Adjusts each stratum's weight in the loss by the pooled gap."),
    "astral": ("fair.astral:Astral", "Searches for a fair mix of the models, on server rows."),
    "guardfed": (
        "fair.guardfed:GuardFed",
        "Trusts updates by their angle to the server's own, and their gap on its rows.",
    ),
    "ditto": ("fair.ditto:Ditto", "Trains a personal model at each client, beside the shared one."),
    "q-ffl": ("fair.qffl:QFFL", "Gives more weight to the clients with a higher loss."),
    "contribution-index": (
        "fair.contribution_index:ContributionIndex",
        "Reports each client's Shapley value, measured on server rows.",
    ),
}

METHODS = {name: description for name, (_, description) in _PLACES.items()}
"""Each method's description, by name."""

OUR_READINGS = ("fedinv", "micro-aggregation", "agnosticfair", "fairfl", "contribution-index")
"""Written from an outline, without the authors' full text. Their figures are not the authors'."""

BINARY_ONLY = ("agnosticfair", "fedfb")
"""Defined only for two classes."""


def check_classes(settings: TrainingSettings, strata: "Strata") -> None:
    """Refuse more than two classes, if a stage of the method is defined only for two."""
    for name in settings.method.split("+"):
        if name in BINARY_ONLY:
            strata.require_binary(name)


def build_method(settings: TrainingSettings) -> "Method[Any]":
    """The method that the settings name, or the reason that it cannot honour them."""
    from fairhold.federation.method import Method

    found = [(name, _find(name)) for name in settings.method.split("+")]
    for name, kind in found:
        if isinstance(kind, type) and issubclass(kind, Method):
            if len(found) > 1:
                raise InputError(f"{name} is a whole method, so it cannot be joined to a stage.")
            method: Method[Any] = plugins.configure(name, kind, settings.options_for(name))
            method.check(settings)
            return method
    from fairhold.methods.pipeline.compose import compose

    return compose(settings, found)


def _find(name: str) -> Any:
    """A method's or a stage's class, a user's own object, or None for a rule of `aggregators`."""
    if name not in _PLACES:
        from fairhold.aggregators import RULES

        return plugins.find("method", name, dict.fromkeys([*METHODS, *RULES]))
    place = _PLACES[name][0]
    return place and pkgutil.resolve_name(f"{__name__}.{place}")
