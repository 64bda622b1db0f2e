"""A site's commands under `fairhold deploy`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from fairhold.cli.deploy_service import report, until_stopped
from fairhold.cli.terminal import compile_notice, say, show_table
from fairhold.settings import Settings

if TYPE_CHECKING:
    from fairhold.federation.messages import Fields
    from fairhold.schema.summary import ColumnSummary

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

bundle_folder = click.argument(
    "folder", metavar="BUNDLE", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
table_file = click.argument("path", metavar="TABLE", type=_FILE)
encoding_option = click.option(
    "--encoding", default="utf-8", show_default=True, help="The table's text encoding."
)


@click.command()
@bundle_folder
@table_file
@encoding_option
@click.option("--method", default="stratified", show_default=True, help="The method to try.")
def preview(folder: Path, path: Path, encoding: str, method: str) -> None:
    """Show what this site would send, without connecting."""
    from fairhold.deploy.site.bundle import Bundle
    from fairhold.deploy.site.preview import preview
    from fairhold.deploy.site.table import Table

    bundle = Bundle(folder)
    with compile_notice():
        seen = preview(bundle, Table(path, bundle.membership.name, bundle.policy, encoding), method)
    summary, min_rows = seen.summary, bundle.policy.min_rows
    hides = seen.replies["census"]["hidden"] > 0
    classes = " and ".join(repr(name) for name in summary.classes if name)
    if bundle.policy.privacy_epsilon:
        say("These figures have privacy noise, which a run draws anew. This spends no budget.")
    elif not bundle.policy.protect:
        say("The policy allows exact statistics, from which the coordinator can rebuild some rows.")
    say(f"To agree a schema: {summary.rows:,} training rows, with {summary.label!r} of {classes}.")
    show_table(["Column", "Sent"], [[each.name, _describe(each)] for each in summary.columns])
    for name, values in zip(
        (summary.label, *bundle.policy.sensitive), summary.values, strict=False
    ):
        if values:
            shares = ", ".join(f"{value} (about {share:.0%})" for value, share in values.items())
            say(f"Common values of {name}, to compare with other sites: {shares}.")
    say(f"Never named or used: {', '.join(seen.withheld) or 'no column'}.")
    say()
    say("To enrol: the name and the count of each stratum.")
    small = f"under {min_rows} rows, so sent as empty"
    show_table(
        ["Stratum", "Rows", ""],
        [
            [
                seen.strata.describe(stratum),
                f"{rows:,.0f}",
                small if rows < min_rows and hides else "",
            ]
            for stratum, rows in enumerate(seen.replies["census"]["rows"])
        ],
    )
    say()
    say(f"With {method}: arrays of these shapes, whose last axis grows with the agreed schema.")
    show_table(["Task", "Sent"], [[task, _shapes(each)] for task, each in seen.replies.items()])


@click.command()
@bundle_folder
@table_file
@encoding_option
@click.option("--key", type=_FILE, help="The site's private key, if it brought its own.")
@click.option("--device", default="cpu", show_default=True, help="Where a torch module runs.")
@click.option("--attack", metavar="NAME", help="For a drill: behave as this attack does.")
def join(
    folder: Path, path: Path, encoding: str, key: Path | None, device: str, attack: str | None
) -> None:
    """Connect with a table, and answer the runs that the policy allows."""
    from fairhold.deploy.site.answering import Site
    from fairhold.deploy.site.bundle import Bundle
    from fairhold.deploy.site.disclosure import Disclosure
    from fairhold.deploy.site.table import Table
    from fairhold.deploy.transport.supernode import attend

    bundle = Bundle(folder, key)
    table = Table(path, bundle.membership.name, bundle.policy, encoding)
    usual = bundle.policy.fill(Settings())
    for note in Disclosure.open(bundle, table, usual, "", bundle.ledger).sites.notes:
        report(note)
    site = Site(bundle, table, report, device)
    if attack:
        from fairhold.deploy.site.drill import Drill

        site.drill = Drill(attack)
    with until_stopped():
        attend(bundle, site, report)


@click.command()
@bundle_folder
@click.option("--json", "in_full", is_flag=True, help="Every value, as a line of JSON a message.")
def log(folder: Path, in_full: bool) -> None:
    """Show what this site was asked, and what it sent."""
    import json

    import msgspec

    from fairhold.deploy.site.bundle import Bundle

    bundle = Bundle(folder)
    name, rows = bundle.membership.name, []
    for entry in bundle.journal.entries():
        reply, heading = entry.reply, entry.reply.heading
        if in_full:
            line = {
                "time": entry.time,
                "task": entry.task,
                "settings": entry.settings,
                "asked": entry.request or entry.audit,
                "sent": reply,
            }
            click.echo(json.dumps(msgspec.to_builtins(line, enc_hook=lambda array: array.tolist())))
            continue
        sent = reply.refusal.value if reply.refusal else _shapes(reply.fields or {})
        if reply.answer:
            sent = _shapes(reply.answer.fields)
        if reply.summary:
            sent = ", ".join(column.name for column in reply.summary.columns)
        time = f"{entry.time.astimezone():%Y-%m-%d %H:%M:%S}"
        rows.append([time, heading.run[:8], str(heading.round + 1), entry.task, sent])
    if rows:
        show_table(["Time", "Run", "Round", "Task", "Sent"], rows)
    elif not in_full:
        say(f"{name} has sent nothing.")
    ledger = bundle.ledger
    if not in_full and (ledger.epsilon or ledger.accounts()):
        say(ledger.balance())


def _describe(column: ColumnSummary) -> str:
    if column.kind == "category":
        named = (f"{name} ({rows:,})" for name, rows in column.categories.items())
        return ", ".join(named) or "its name alone"
    moments = "" if column.mean is None else f", mean {column.mean}, deviation {column.deviation}"
    codes = "".join(f", {code:g} as a code for missing" for code in column.codes)
    return f"{column.present:,} {column.kind}s{moments}{codes}"


def _shapes(fields: Fields) -> str:
    shapes = {name: "×".join(map(str, values.shape)) or "1" for name, values in fields.items()}
    return ", ".join(f"{name} [{shape}]" for name, shape in shapes.items())
