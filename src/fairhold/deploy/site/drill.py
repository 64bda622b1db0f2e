"""A site that attacks by its own choice, so that a consortium can try its defences."""

import numpy as np

from fairhold.attacks import build_attack
from fairhold.attacks.tools.adversary import Adversary
from fairhold.federation.messages import Clients, Responder
from fairhold.schema.summary import Summary
from fairhold.settings import Settings

_ITSELF = np.array([0])


class Drill:
    """One of the simulation's attacks, by an attacker that sees only its own rows."""

    def __init__(self, attack: str) -> None:
        self.attack = build_attack(Settings(attack=attack))

    def misdescribe(self, summary: Summary) -> Summary:
        """The summary that it sends."""
        return self.attack.misdescribe([summary], _ITSELF)[0]

    def corrupt(
        self, clients: Clients, tolerate: int, honestly: Responder
    ) -> tuple[Clients, Responder]:
        """The rows that it uses, and how it answers."""
        adversary = Adversary(self.attack, clients, _ITSELF, tolerate, honestly)
        return adversary.clients, adversary.respond
