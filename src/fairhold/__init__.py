"""Federated learning that resists Byzantine clients and stays fair between groups."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fairhold import aggregators
    from fairhold.auditing.local import audit, audit_scores
    from fairhold.data.sites import sites_from_images
    from fairhold.errors import InputError, RunError
    from fairhold.estimator import FederatedClassifier
    from fairhold.experiments.sweeping import sweep
    from fairhold.outputs import load_result, write_run
    from fairhold.settings import Settings
    from fairhold.simulation import simulate
    from fairhold.trained import TrainedModel, load

__all__ = [
    "FederatedClassifier",
    "InputError",
    "RunError",
    "Settings",
    "TrainedModel",
    "aggregators",
    "audit",
    "audit_scores",
    "load",
    "load_result",
    "simulate",
    "sites_from_images",
    "sweep",
    "write_run",
]

_HOMES = {
    "FederatedClassifier": "estimator",
    "InputError": "errors",
    "RunError": "errors",
    "Settings": "settings",
    "TrainedModel": "trained",
    "audit": "auditing.local",
    "audit_scores": "auditing.local",
    "load": "trained",
    "load_result": "outputs",
    "simulate": "simulation",
    "sites_from_images": "data.sites",
    "sweep": "experiments.sweeping",
    "write_run": "outputs",
}


def __getattr__(name: str) -> object:
    """Import a public name on first use, so that nobody waits for a library they don't need."""
    if name == "aggregators":
        return import_module("fairhold.aggregators")
    if name not in _HOMES:
        raise AttributeError(f"module 'fairhold' has no attribute {name!r}")
    return getattr(import_module(f"fairhold.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
