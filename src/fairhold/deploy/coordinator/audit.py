"""A deployed audit: one exchange, in which each site scores its own rows."""

import secrets
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from fairhold.auditing.local import of_training_rows
from fairhold.auditing.question import Question
from fairhold.auditing.server import conclude
from fairhold.deploy.coordinator.consortium import Consortium
from fairhold.deploy.coordinator.runtime import FlowerRuntime
from fairhold.deploy.policy import Policy, for_sites
from fairhold.deploy.protocol import Inquiry, Terms
from fairhold.deploy.transport.grid import open_grid
from fairhold.errors import InputError, unknown
from fairhold.privacy.settings import PrivacySettings
from fairhold.result import Audit, Result
from fairhold.trained import TrainedModel


def agreed_options(policy: Policy) -> dict[str, Any]:
    """The options of an audit that the sites' policy gives."""
    names = ("label", "positive", "sensitive", "missing", "weight")
    return {name: value for name in names if (value := getattr(policy, name))}


def audit(
    consortium: Consortium,
    question: Question,
    models: Sequence[TrainedModel] = (),
    *,
    trained: Result | None = None,
    deadline: float,
    report: Callable[[str], None],
) -> Audit:
    """Put the question to the enrolled sites. No count of a few people is in what comes of it."""
    roster, settings = consortium.members(), question.settings
    if consortium.policy.privacy_epsilon:
        raise InputError("Sites with a privacy budget take no audits, whose counts are exact.")
    if strangers := set(settings.trust) - set(roster):
        raise unknown("site", min(strangers), roster)
    if settings.protect is None:
        settings = replace(settings, protect=consortium.policy.protect)
    PrivacySettings.of(settings).check_rows()
    terms = Terms(for_sites(settings), settings.tolerated(len(roster)))
    files = tuple(model.to_bytes() for model in models)
    with open_grid(consortium) as grid:
        run = secrets.token_hex(16)
        runtime = FlowerRuntime(grid, consortium.key, roster, run, terms, deadline, report)
        replies = runtime.inquire(Inquiry(replace(question, settings=terms.settings), files))
    answers = {
        name: reply if isinstance(reply, str) else reply.answer or "it sent no figures"
        for name, reply in replies.items()
    }
    found = conclude(replace(question, settings=settings), answers, models, trained=trained)
    fitted = any(not isinstance(reply, str) and reply.trained_on for reply in replies.values())
    return of_training_rows(found, trained) if fitted and trained else found
