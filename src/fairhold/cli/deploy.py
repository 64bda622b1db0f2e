"""`fairhold deploy`: a real federation on Flower."""

import click

from fairhold.cli import deploy_audit
from fairhold.cli import deploy_coordinator as coordinator
from fairhold.cli import deploy_site as site

_COMMANDS = (
    *(coordinator.init, coordinator.enrol, coordinator.remove, coordinator.serve),
    *(site.preview, site.join, coordinator.train, deploy_audit.audit, site.log),
)


class _InOrderOfUse(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


command = _InOrderOfUse(
    "deploy",
    _COMMANDS,
    help="""Run a real federation on Flower, in which rows stay at their sites.

    The operator runs init, hands each site its bundle, and runs serve. Each site runs preview,
    then join. The operator then runs train or audit, as often as needed.
    """,
)
