"""From names joined by + to a pipeline, or to the reason that it would make no sense."""

import dataclasses
import inspect
from typing import Any

from fairhold import plugins
from fairhold.errors import InputError
from fairhold.methods.fair.reweighing import LocalReweighing
from fairhold.methods.pipeline.method import Pipeline
from fairhold.methods.pipeline.stage import Form, Stage
from fairhold.methods.robust.rules import rule_stage
from fairhold.settings import Settings, TrainingSettings

_NEVER = {
    "reference": "it does not measure gaps on the coordinator's rows",
    "select": "it does not choose a threshold",
    "cost": "it does not choose a threshold",
    "weight": "its clients count every row once",
    "population": "it does not weigh strata by known shares",
}
_LOCAL_TRAINING = ("local_epochs", "local_steps", "batch_size", "momentum", "participation")


def compose(settings: TrainingSettings, found: list[tuple[str, Any]]) -> Pipeline:
    """The pipeline of these stage classes, rules' names (with None) or users' functions."""
    stages: dict[str, Stage] = {}
    for position, (name, kind) in enumerate(found, 1):
        if name in stages:
            raise InputError(f"{settings.method} has the stage {name} twice.")
        options = settings.options_for(name)
        if inspect.isclass(kind) and issubclass(kind, Stage):
            if not dataclasses.is_dataclass(kind):
                raise InputError(f"The stage {name!r} must be a dataclass of its options.")
            stages[name] = plugins.configure(name, kind, options)
        else:
            stages[name] = rule_stage(name, kind, options, followed=position < len(found))
    _check_order(stages)
    _check_clients(stages)
    _check_settings(settings, stages)
    wanted = any(stage.wants_reweighing for stage in stages.values())
    if wanted and not any(stage.weighs_rows for stage in stages.values()):
        stages = {"local-reweighing": LocalReweighing(), **stages}
    return Pipeline(stages)


def _check_order(stages: dict[str, Stage]) -> None:
    form, source, waiting = Form.CLIENTS, "", None
    for position, (name, stage) in enumerate(stages.items()):
        if stage.needs is Form.ANY and stage.weighs_rows and position:
            raise InputError(f"{name} acts before any update is sent, so write it first.")
        if form is Form.ONE and stage.needs is not Form.ANY:
            raise InputError(f"{source} leaves one vector, so {name} has nothing to work on.")
        if form is Form.MIXTURES and stage.needs is Form.CLIENTS:
            raise InputError(f"{name} needs each client's own update, and {source} merges them.")
        if stage.leaves is not Form.ANY:
            form, source = stage.leaves, name
        if stage.needs is not Form.ANY:
            waiting = name if stage.unfinished else None
    if waiting:
        raise InputError(f"{waiting} only prepares updates for a rule: try {waiting}+median.")


def _check_clients(stages: dict[str, Stage]) -> None:
    weighers = [name for name, stage in stages.items() if stage.weighs_rows]
    if len(weighers) > 1:
        raise InputError(f"{weighers[0]} and {weighers[1]} would both set the weight of each row.")
    for sender in (name for name, stage in stages.items() if stage.sends_gradients):
        for name, stage in stages.items():
            if not stage.takes_gradients:
                raise InputError(f"{name} needs clients to train, and under {sender} they do not.")


def _check_settings(settings: TrainingSettings, stages: dict[str, Stage]) -> None:
    reasons = dict(_NEVER)
    if any(stage.sends_gradients for stage in stages.values()):
        reasons |= dict.fromkeys(_LOCAL_TRAINING, "a round is one step on every client's gradient")
    defaults = Settings()
    for setting, reason in reasons.items():
        if getattr(settings, setting) != getattr(defaults, setting):
            flag = setting.replace("_", "-")
            advice = " Use stratified, or leave it out." if setting in _NEVER else ""
            raise InputError(f"{settings.method} cannot honour --{flag}: {reason}.{advice}")
