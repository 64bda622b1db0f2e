"""The attackers of one run, standing between the honest client half and the server."""

from dataclasses import replace

import numpy as np

from fairhold.arrays import Ints
from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.tools.knowledge import DECLARED_ROWS
from fairhold.federation.messages import Clients, Fields, Request, Responder, Task, respond
from fairhold.federation.tasks import CENSUS


class Adversary:
    """Poisons the attackers' rows when it is made, and falsifies their replies from then on."""

    def __init__(
        self,
        attack: Attack,
        clients: Clients,
        attackers: Ints,
        tolerate: int,
        honestly: Responder = respond,
    ) -> None:
        attackers = np.unique(attackers).astype(int)
        honest = np.setdiff1d(np.arange(len(clients.cohort.names)), attackers)
        scene = Scene(clients, attackers, honest, tolerate)
        self._honestly = honestly
        self.attack = attack if len(attackers) else Attack()
        idle = () if self.attack.reads_own or not len(honest) else tuple(attackers.tolist())
        self.clients = replace(clients, cohort=self.attack.poison(scene), cache={}, idle=idle)
        self.scene = replace(scene, clients=self.clients)

    def respond(self, task: Task, clients: Clients, request: Request) -> Fields:
        """Every client's reply, with the attackers' falsified."""
        # Copied, because an honest answer may be an array that the clients keep.
        honest = self._honestly(task, clients, request)
        replies = {name: np.array(value) for name, value in honest.items()}
        self.attack.falsify(replace(self.scene, clients=clients), task, request, replies)
        if task is CENSUS:
            clients.memory[DECLARED_ROWS] = replies.get("mass", replies["rows"]).copy()
        return replies
