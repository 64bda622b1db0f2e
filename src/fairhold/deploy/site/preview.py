"""What a site would send, found by a run with itself alone. Nothing leaves the machine."""

from dataclasses import dataclass

from msgspec.structs import replace

from fairhold.coordinator.training import coordinate, make_setup
from fairhold.deploy.protocol import Refused
from fairhold.deploy.site.bundle import Bundle
from fairhold.deploy.site.disclosure import Disclosure
from fairhold.deploy.site.table import Table
from fairhold.errors import InputError
from fairhold.federation.local import LocalRuntime
from fairhold.federation.messages import Clients, Fields, Request, Task
from fairhold.objectives.strata import Strata
from fairhold.privacy.ledger import Ledger
from fairhold.privacy.settings import PrivacySettings
from fairhold.schema.agreement import agree
from fairhold.schema.classes import class_key, in_class_order
from fairhold.schema.groups import parse_spec
from fairhold.schema.summary import Summary
from fairhold.settings import Settings


@dataclass(frozen=True)
class Preview:
    """The summary is as in a real run, but for noise. A vector's length depends on all sites."""

    summary: Summary
    withheld: list[str]
    """Columns that are neither named nor used."""
    strata: Strata
    replies: dict[str, Fields]
    """The first reply to each task."""


def preview(bundle: Bundle, table: Table, method: str) -> Preview:
    """Train on the site's own rows, as its policy stands, and keep what it answers."""
    settings = table.policy.fill(Settings(method=method, tolerate=0))
    try:
        disclosure = Disclosure.open(bundle, table, settings, "preview", Ledger())
    except Refused as refused:
        raise InputError(f"This site would refuse the run. {refused}") from None
    sites, summary = disclosure.sites, disclosure.summary()
    if settings.multiclass:
        settings = replace(settings, classes=_own_classes(summary))
    with PrivacySettings.of(settings).explaining_no_schema():
        schema = agree([summary], settings, 0)
    replies: dict[str, Fields] = {}

    def record(task: Task, clients: Clients, request: Request) -> Fields:
        fields = disclosure.guard.respond(task, clients, request)
        replies.setdefault(task.name, {name: values[0].copy() for name, values in fields.items()})
        return fields

    setup = make_setup(replace(settings, rounds=1), schema)
    runtime = LocalRuntime(disclosure.clients(setup, schema), record)
    coordinate(settings, setup, schema, runtime, sites.names)
    columns = sites.sources[0].columns
    named = [summary.label, *(each.name for each in summary.columns)]
    used = {columns[name] for name in (*named, *(parse_spec(s)[0] for s in settings.sensitive))}
    withheld = [cells.name for cells in columns if cells not in used]
    return Preview(summary, withheld, schema.strata, replies)


def _own_classes(summary: Summary) -> tuple[str, ...]:
    """The classes that the site names, with stand-ins for other sites' if it names too few."""
    named = in_class_order({class_key(name): name for name in summary.classes if name}.values())
    return (*named, *("(another class)", "(one more class)")[: max(0, 2 - len(named))])
