"""What a reader must know before relying on a verdict: what it rests on, and whom it leaves out."""

import re
from collections.abc import Iterable, Iterator

from fairhold.metrics.disclosure import few
from fairhold.report import classes, wording
from fairhold.report.wording import METRIC_NAMES, counted, figure, listed, party, percent, span
from fairhold.result import Assessment, Audit, Evaluation, GroupRates, Result
from fairhold.tables.spelling import quoted

LOW_RECALL = 0.25
"""A model that finds less of the outcome than this, at the default point, flags almost nobody."""

_TRAITS = frozenset(
    """age birth birthdate birthplace dob sex gender race rac racial ethnic ethnicity hispanic
    colour color religion creed caste nationality citizen citizenship native origin disability
    disabled pregnant pregnancy marital married sexuality orientation veteran""".split()  # noqa: SIM905
)


def cautions(result: Assessment, inputs: Iterable[str] = ()) -> dict[str, list[str]]:
    """The sentences that stand beside the verdict, by heading, for a model with these inputs."""
    care = (_scarce, _other_rows, _other_metrics, _own_gaps, _usefulness, _drift)
    parts = {
        "It rests on": [*_conditions(result)],
        "It leaves out": [*_coverage(result)],
        "The cost": wording.costs(result),
        "Take care": [*(text for each in care for text in each(result)), *_traits(inputs)],
    }
    return {heading: sentences for heading, sentences in parts.items() if sentences}


def _conditions(result: Assessment) -> Iterator[str]:
    settings, who, count = result.settings, party(result), len(result.clients)
    if result.tolerate:
        lie = "lies" if result.tolerate == 1 else "lie"
        yield f"No more than {result.tolerate} of the {count:,} {who}s {lie}."
    elif count > 1:
        yield f"No lying {who} is tolerated (F = 0): every figure trusts them all completely."
    else:
        yield f"The rows come from one {who}, and are taken to be true."
    if settings.trust:
        yield f"These are taken to be honest: {listed(settings.trust)}."
    if settings.reference:
        yield "The reference rows are true, and are a fair sample of the people to come."
    if settings.population:
        yield "The given population shares are true, which fairhold cannot check."
    if result.new_bound is not None and not settings.reference:
        fresh = isinstance(result, Audit) and not result.on_training_rows
        unseen = ", and the model was not tuned to these" * fresh
        yield f"New people are like those in these rows{unseen}."
    if result.rests_on:
        yield (
            f"The reports of {listed(result.rests_on)} were too extreme to cover in full. "
            "If they are true, the target may be missed."
        )
    if result.verdict == "unverified" and result.estimate is not None:
        yield from _unproven(result)


def _unproven(result: Assessment) -> Iterator[str]:
    settings = result.settings
    if wording.holds_on_own_rows(result) and result.new_bound is not None:
        yield "The rows are too few to show the target for new people: sampling error is too large."
    elif wording.holds_on_own_rows(result):
        yield "Only rows that the model was not trained on can show the target for new people."
    if not isinstance(result, Result):
        return
    # The estimate met the target, but it is not always the gap that was measured.
    whose = "the honest clients'" if any(each.attacker for each in result.clients) else "all the"
    shares = ", without the population shares," if settings.population else ""
    for name, gap in _covered_gaps(result.training, result).items():
        if gap > settings.max_gap:
            yield (
                f"On {whose} training rows{shares} the gap by {name} is "
                f"{figure(gap, settings.max_gap)}, which is over the target."
            )


def _covered_gaps(evaluation: Evaluation, result: Assessment) -> dict[str, float]:
    return {
        name: max(each.covered.gaps[metric] or 0.0 for metric in result.settings.metrics)
        for name, each in evaluation.attributes.items()
    }


def _coverage(result: Assessment) -> Iterator[str]:
    if not wording.has_groups(result):
        return
    judged = result.training if isinstance(result, Result) else result.evaluation
    rows = wording.own_rows(result)
    said = list(_gaps_in_coverage(result, judged))
    if isinstance(result, Audit) and result.settings.protect:
        said.append("Any group with only a few rows at each site, since sites keep those back.")
    if result.absent:
        said.append(f"The rows of {listed(result.absent)}, from which no usable counts came.")
    if isinstance(result, Audit) and (left := result.unlabelled):
        text = f"{counted(left.rows) if left.rows else 'A few rows'} with no label"
        if left.rows and result.settings.protect:  # sites keep their smallest cells back
            text = f"At least {text}"
        if left.parity_gap is None:
            said.append(f"{text}.")
        else:
            said.append(
                f"{text}, from every figure but the verdict, which takes the worse of parity "
                f"without them and with them ({figure(left.parity_gap)})."
            )
    yield from said
    if not said:
        yield f"Nobody in the {rows}: every group by {listed(result.gaps)} is covered."
    if isinstance(result, Result) and result.settings.multiclass:
        yield "The verdict is only for people who have one of the model's classes."
    yield "Other ways to group people were not examined."


def _gaps_in_coverage(result: Assessment, judged: Evaluation) -> Iterator[str]:
    rows = wording.own_rows(result)
    by_label, least = result.settings.metrics != ("spd",), result.settings.min_group
    of_label = (" of some class" if judged.by_class else " of an outcome") * by_label
    for name, attribute in judged.attributes.items():
        if attribute.unknown:
            among = f"{attribute.unknown:,} of the {judged.rows:,} {rows}"
            yield f"Rows with no value for {name}: {among}."
        outside = result.small_groups.get(name, [])
        if small := [each for each in attribute.groups if each.group in outside and each.rows]:
            yield (
                f"Groups by {name} with fewer than {least} rows{of_label}: "
                f"{listed(map(_with_rate, small), 5)}."
            )
            if by_label and (rare := classes.scarce(judged, name, outside, least)):
                yield (
                    f"They have too few of {quoted(rare)}. "
                    "Merge a rare class with another, or lower --min-group."
                )
        if unseen := [each.group for each in attribute.groups if not each.rows]:
            yield f"Groups by {name} with no {rows}, or too few to report on: {quoted(unseen)}."
        if outside and result.settings.protect:
            yield (
                f"Sites keep their smallest cells back, so {quoted(outside)} may have many more "
                "rows than were counted, and the verdict says nothing of them."
            )


def _with_rate(group: GroupRates) -> str:
    rate = group.positive_rate
    if few(rate.rows):
        return f"{group.group!r} (too few rows to give a rate)"
    if rate.value is None:
        return f"{group.group!r} ({counted(rate.rows)})"
    return f"{group.group!r} ({percent(rate.value)} of {rate.rows:,} get a yes)"


def _scarce(result: Assessment) -> Iterator[str]:
    for name, groups in result.scarce_groups.items():
        yield (
            f"At most {counted(result.tolerate, party(result))} reported on {quoted(groups)} in "
            f"{name}, and that many may lie. If it is another spelling, make them alike."
        )


def _other_rows(result: Assessment) -> Iterator[str]:
    if not isinstance(result, Result):
        return
    target, attributes = result.settings.max_gap, result.evaluation.attributes
    by_class = result.evaluation.by_class and result.settings.metrics != ("spd",)
    of_class = " of some class" if by_class else ""
    if result.evaluated_on == "training":
        yield (
            "No rows were held out, so the figures are measured on the training rows. "
            "Expect them to be worse on new people."
        )
    for name, attribute in attributes.items():
        gaps = attribute.covered
        if any(gaps.gaps[metric] is None for metric in result.settings.metrics):
            yield (
                f"The gap for {name} is undefined, which is not 0: "
                f"a group has too few {result.evaluated_on} rows{of_class} to compare."
            )
        if result.evaluated_on == "training":
            continue
        worst = max(result.settings.metrics, key=lambda metric: gaps.gaps[metric] or 0)
        gap, interval = gaps.gaps[worst], gaps.intervals[worst]
        if gap and interval and gap > target and result.verdict != "missed":
            chance = "more than chance explains" if interval[0] > target else "within chance"
            yield (
                f"On the held-out rows the gap by {name} is {figure(gap, target)}, which is over "
                f"the target. The excess is {chance} (95% interval {span(interval)})."
            )
        outside = result.small_groups.get(name, [])
        empty = (each.group for each in attribute.groups if not each.rows)
        if lacking := [group for group in empty if group not in outside]:
            yield f"There are no held-out rows of {quoted(lacking)} in the gap by {name}."


def _other_metrics(result: Assessment) -> Iterator[str]:
    """Where the groups' outcomes differ, closing one gap opens another."""
    settings = result.settings
    found = [
        (each.covered.gaps[metric] or 0.0, metric, name)
        for name, each in result.evaluation.attributes.items()
        for metric in METRIC_NAMES
        if metric not in settings.metrics
        and (each.covered.intervals[metric] or (0, 0))[0] > settings.max_gap
    ]
    if found and result.verdict != "missed":
        gap, metric, name = max(found, key=lambda each: each[0])
        yield (
            f"Meeting this target leaves a gap of {figure(gap)} in {METRIC_NAMES[metric]} by "
            f"{name}. Where groups' outcomes differ, closing one gap opens another. "
            "Repeat --metric to hold several."
        )


def _own_gaps(result: Assessment) -> Iterator[str]:
    target = result.settings.max_gap
    over = [each for each in result.clients if each.gap_interval and each.gap_interval[0] > target]
    over = [each for each in over if not each.attacker and not each.excluded]
    if over and len(result.clients) > 1 and result.verdict != "missed":
        worst = max(over, key=lambda each: each.gap or 0)
        more = counted(len(over) - 1, f"more {party(result)}")
        others = f", and it is clearly over the target at {more}" * (len(over) > 1)
        yield (
            f"The target is for all rows together. On the rows of {worst.name} alone the gap is "
            f"{figure(worst.gap)}{others}."
        )


def _usefulness(result: Assessment) -> Iterator[str]:
    settings, evaluation = result.settings, result.evaluation
    judged = result.training if isinstance(result, Result) else evaluation
    grouped = wording.has_groups(result)
    accuracy, majority = evaluation.accuracy.value, evaluation.majority_accuracy
    default = not settings.select and settings.cost == 1
    if constant := all(map(_all_or_none, wording.by_answer(judged).values())):
        meets = "meets any target and " * grouped
        yield f"The model gives everyone the same answer, which {meets}is of no use."
    elif default and accuracy is not None and majority is not None and accuracy <= majority:
        yield f"The model is no more accurate than {wording.constant_answer(evaluation)}."
    recalls = classes.recalls(evaluation)
    if not constant and (missed := [name for name in recalls if recalls[name] < LOW_RECALL]):
        yield (
            f"The model finds under {LOW_RECALL:.0%} of those whose class is {quoted(missed)}."
            + " An answer that few get has a small gap by default." * grouped
        )
    found, flagged = evaluation.recall, evaluation.positive_rate
    if default and found and flagged and found.value is not None and found.value < LOW_RECALL:
        remedy = "Choose how many to flag with --select, or price a miss with --cost."
        yield (
            f"The model flags almost nobody: {percent(flagged.value)} of people, and "
            f"{percent(found.value)} of those with the outcome. "
            + "A gap is then small by default. " * grouped
            + (remedy if isinstance(result, Result) else "Audit the threshold that will be used.")
        )


def _all_or_none(evaluation: Evaluation) -> bool:
    groups = [group for each in evaluation.attributes.values() for group in each.groups]
    rates = [each.positive_rate for each in groups or (evaluation,)]
    return {rate.value for rate in rates if rate} - {None} in ({0}, {1})


def _drift(result: Assessment) -> Iterator[str]:
    if isinstance(result, Audit) and (
        shifted := [each.name for each in result.drift if each.notable]
    ):
        more = "; and more" * (len(shifted) > 4)
        yield f"These differ from training: {'; '.join(shifted[:4])}{more}."


def _traits(inputs: Iterable[str]) -> Iterator[str]:
    words = {name: re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name) for name in inputs}
    if traits := [name for name, each in words.items() if _TRAITS & {*map(str.lower, each)}]:
        yield (
            f"The model's inputs include {quoted(traits, 8)}, which by name may be protected "
            "traits. --drop leaves a column out of training."
        )
