"""All clients in this process, answering as one cohort."""

from dataclasses import dataclass

import numpy as np

from fairhold.arrays import Ints
from fairhold.federation.messages import Clients, Fields, Replies, Request, Responder, Task, respond


@dataclass
class LocalRuntime:
    """The runtime of a simulation."""

    clients: Clients
    respond: Responder = respond

    def exchange(self, task: Task, request: Request, clients: Ints) -> Replies:
        """Have the whole cohort answer, and keep the part of those that were asked."""
        memory = self.clients.memory
        everyone = len(self.clients.cohort.names)
        sampled = len(clients) < everyone
        before = {name: held.copy() for name, held in memory.items()} if sampled else {}
        fields = self.respond(task, self.clients.with_buffers(request.buffers), request)
        if not sampled:
            return Replies(clients, fields)
        for name, held in memory.items():
            if held.shape[:1] == (everyone,):  # those that were not asked remember nothing new
                kept = before.get(name, np.zeros_like(held))
                kept[clients] = held[clients]
                memory[name] = kept
        return Replies(clients, {name: values[clients] for name, values in fields.items()})

    def memory(self) -> Fields:
        """The clients' memory."""
        return self.clients.memory
