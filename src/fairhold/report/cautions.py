"""What a reader must know before relying on a verdict: whom it leaves out, and what it rests on."""

from collections.abc import Iterator

from fairhold.report.wording import counted, figure
from fairhold.result import Evaluation, Result
from fairhold.tables.spelling import quoted


def cautions(result: Result) -> list[str]:
    """The sentences that stand beside the verdict, in the terminal and in the report."""
    return [*_trust(result), *_coverage(result), *_new_rows(result), *_usefulness(result)]


def groups_left_out(evaluation: Evaluation, rows: str) -> Iterator[str]:
    """A gap is taken over the groups that have rows, so it may look smaller than it is."""
    for name, attribute in evaluation.attributes.items():
        if empty := [each.group for each in attribute.groups if not each.positive_rate.rows]:
            yield f"There are no {rows} of {quoted(empty)}, which the gap by {name} leaves out."


def _trust(result: Result) -> Iterator[str]:
    settings = result.settings
    if result.tolerate == 0:
        yield (
            "No lying client is tolerated (F = 0): "
            "the model and every figure here trust all clients completely."
        )
    if result.verdict != "unverified":
        return
    # The estimate met the target, but it is not always the gap that was measured.
    simulated = any(client.attacker for client in result.clients)
    whose = "the honest clients'" if simulated else "all the"
    shares = ", without the population shares," if settings.population else ""
    for name, gap in result.training.gaps(settings.metrics).items():
        if gap is not None and gap > settings.max_gap:
            yield (
                f"On {whose} training rows{shares} the gap by {name} is "
                f"{figure(gap, settings.max_gap)}, which is over the target."
            )


def _coverage(result: Result) -> Iterator[str]:
    clients, rows = result.clients, sum(client.rows for client in result.clients)
    for name, groups in clients[0].groups.items():
        if ungrouped := rows - sum(sum(client.groups[name].values()) for client in clients):
            yield (
                f"The verdict says nothing of rows with no value for {name}: "
                f"{ungrouped:,} of the {rows:,} training rows."
            )
        unseen, scarce = [], []
        for group in groups:
            holders = [client for client in clients if client.groups[name][group]]
            if all(client.excluded for client in holders):
                unseen.append(group)
            elif len(holders) <= result.tolerate:
                scarce.append(group)
        if unseen:
            yield (
                f"No kept client has training rows of {quoted(unseen)} in {name}, "
                "so nothing is known of the model's fairness to them."
            )
        if scarce:
            yield (
                f"At most {counted(result.tolerate, 'client')} reported on {quoted(scarce)} in "
                f"{name}, and that many may lie, so the gap has no bound. "
                "If that is another spelling of a group, make them alike."
            )


def _new_rows(result: Result) -> Iterator[str]:
    if result.evaluated_on == "training":
        yield (
            "No rows were held out, so accuracy and gaps are measured on the training rows. "
            "Expect them to be worse on new people."
        )
    else:
        target = result.settings.max_gap
        over = [name for name, gap in result.gaps.items() if gap is not None and gap > target]
        if over and result.verdict != "missed":
            yield (
                f"On the held-out rows the gap for {', '.join(over)} is over the target. "
                "The verdict covers the training rows only."
            )
        yield from groups_left_out(result.evaluation, "held-out rows")
    if undefined := [name for name, gap in result.gaps.items() if gap is None]:
        yield (
            f"The gap for {', '.join(undefined)} is undefined, which is not 0: "
            f"a group has no {result.evaluated_on} rows to compare."
        )


def _usefulness(result: Result) -> Iterator[str]:
    attributes = result.training.attributes.values()
    rates = {group.positive_rate.value for each in attributes for group in each.groups} - {None}
    majority = result.evaluation.majority_accuracy
    if rates in ({0}, {1}):
        yield "The model gives everyone the same answer, which meets any target and is of no use."
    elif result.accuracy is not None and majority is not None and result.accuracy <= majority:
        yield "The model is no more accurate than always giving the commoner answer."
