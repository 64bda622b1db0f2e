"""FairFL (Zhang, Kou and Wang 2020)."""

from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Bools, Floats, ratio, sigmoid
from fairhold.federation.messages import (
    Clients,
    Field,
    Fields,
    Request,
    Role,
    Setup,
    Task,
    count_field,
)
from fairhold.federation.server import Server
from fairhold.federation.tasks import predicted_positives
from fairhold.methods.pipeline.census import Census, within
from fairhold.methods.pipeline.stage import Count, NonNegative, Round, Stage
from fairhold.methods.pipeline.updates import Updates
from fairhold.metrics.gaps import accuracies, measurable_gaps


def _trial_form(setup: Setup, request: Request) -> dict[str, Field]:
    return {"positives": count_field((setup.strata.entries,), Role.POSITIVES)}


def _trial(clients: Clients, request: Request) -> Fields:
    return {"positives": predicted_positives(clients, request, clients.cohort)}


TRIAL = Task("trial", _trial_form, _trial)


@dataclass(frozen=True)
class FairFL(Stage):
    """Clients are agents that learn when to take part, for a reward that they all share.

    That outline is the authors'; the rest is ours. Client i takes part with probability σ(ψ·oᵢ).
    A round plays `trials` joint actions, and rewards each by the accuracy of its model less κ
    times the gap in excess of the target. ψ follows REINFORCE, and the best action is adopted.
    """

    kappa: NonNegative = 1.0
    trials: Count = 8
    policy_rate: NonNegative = 0.1

    reads_positives = True
    tasks = (TRIAL,)
    default_rounds = 25

    def start(self, server: Server, census: Census) -> Fields:
        return {"last_action": np.ones(len(server.names))}

    def apply(self, updates: Updates, now: Round, memory: Fields) -> Updates:
        seen = _observations(updates, now, memory["last_action"][updates.senders])
        policy = memory.setdefault("policy", np.zeros(seen.shape[1]))
        chances = sigmoid(seen @ policy)
        actions = now.server.random("fairfl").random((self.trials, len(updates))) < chances
        actions[~actions.any(axis=1)] = True
        rewards = np.array([self._reward(updates, action, now) for action in actions])
        advantages = ratio(rewards - rewards.mean(), rewards.std())
        policy += self.policy_rate * (advantages @ (actions - chances)) @ seen / self.trials
        memory["last_action"][updates.senders] = best = actions[rewards.argmax()]
        return updates.keep(best)

    def _reward(self, updates: Updates, action: Bools, now: Round) -> float:
        model = now.parameters + updates.keep(action).mean()
        replies = now.server.ask(TRIAL, model, to=updates.senders)
        counts = now.census.pooled_counts(replies["positives"], replies.senders)
        accuracy, gap = _standing(*counts, now.setup)
        return float(accuracy - self.kappa * np.maximum(0, gap - now.setup.settings.max_gap))


def _standing(rows: Floats, positives: Floats, setup: Setup) -> tuple[Floats, Floats]:
    """The accuracy and the largest gap. Leading axes are kept."""
    accuracy = np.nan_to_num(accuracies(rows, positives))
    return accuracy, measurable_gaps(rows, positives, setup.comparisons).max(axis=-1)


def _observations(updates: Updates, now: Round, last_action: Floats) -> Floats:
    """A row for each agent: how it differs from the others, and how the federation stands."""
    rows = now.census.rows[updates.senders]
    positives = within(now.reported("positives", updates), rows)
    mix = rows / rows.sum(axis=1, keepdims=True)
    own = np.column_stack(
        [*_standing(rows, positives, now.setup), mix, updates.shares, last_action]
    )
    shared = np.r_[*_standing(*now.census.pooled_counts(positives, updates.senders), now.setup), 1]
    standardised = (own - own.mean(axis=0)) / (own.std(axis=0) + 1e-6)
    return np.hstack([standardised, np.tile(shared, (len(rows), 1))])
