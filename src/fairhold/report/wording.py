"""The sentences that the terminal and the report share, so that they never disagree."""

import math
from collections.abc import Iterable
from itertools import count, groupby

from fairhold.metrics.bound import RISK, SAMPLING_RISK
from fairhold.result import Assessment, Audit, ClientRecord, Evaluation, Interval, Result, Threshold
from fairhold.settings import Metric
from fairhold.tables.spelling import counted as counted

METRIC_NAMES: dict[Metric, str] = {
    "spd": "statistical parity",
    "equal-opportunity": "equal opportunity",
    "equalized-odds": "equalized odds",
}
CLASSES_EXPLAINED = 3
"""The most classes for which a report gives one input's weights."""


def figure(value: float | None, target: float | None = None) -> str:
    """Three decimals, or more if three would hide that the value is over its target."""
    if value is None:
        return "undefined"
    if target is None or value <= target:
        return f"{value:.3f}"
    digits = next(digits for digits in count(3) if round(value, digits) > target)
    return f"{value:.{digits}f}"


def at_most(bound: float) -> str:
    """A bound, rounded up so that it stays one."""
    return f"{math.ceil(round(bound * 1000, 9)) / 1000:.3f}"


def at_least(bound: float) -> str:
    """A lower bound, rounded down so that it stays one."""
    return f"{math.floor(round(bound * 1000, 9)) / 1000:.3f}"


def percent(value: float | None) -> str:
    """A share, such as 83.9%."""
    return "undefined" if value is None else f"{value:.1%}"


def span(interval: Interval | None) -> str:
    """An interval, such as 0.031 to 0.058."""
    return "undefined" if interval is None else " to ".join(map(figure, interval))


def listed(names: Iterable[str], most: int = 6) -> str:
    """Some names, and how many more there are."""
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" * (len(names) > most))


def party(result: Assessment) -> str:
    """What holds rows: a client in training, a site in an audit."""
    return "client" if isinstance(result, Result) else "site"


def own_rows(result: Assessment) -> str:
    """The rows that the estimate and the bound are about."""
    return "training rows" if isinstance(result, Result) else "audited rows"


def has_groups(result: Assessment) -> bool:
    """Whether fairness was measured at all."""
    return result.verdict != "unmeasured"


def has_target(result: Assessment) -> bool:
    """Any model meets a gap of 1, so that certifies nothing."""
    settings = result.settings
    return has_groups(result) and (settings.max_gap < 1 or settings.min_ratio is not None)


def has_favourable(result: Assessment) -> bool:
    """Whether some answer is the one that people want. Of two, one always is."""
    return not result.evaluation.by_class or result.settings.favourable is not None


def by_answer(evaluation: Evaluation) -> dict[str, Evaluation]:
    """The figures of each counted answer against the rest, by the words for that answer."""
    return {f"“{name}”": each for name, each in evaluation.by_class.items()} or {
        "a yes": evaluation
    }


def constant_answer(evaluation: Evaluation) -> str:
    """The rule that any model should beat."""
    return f"always giving the {'commonest' if evaluation.by_class else 'commoner'} answer"


def grade(result: Assessment) -> str:
    """The verdict in a word."""
    return result.verdict if has_target(result) or not has_groups(result) else "no target"


def holds_on_own_rows(result: Assessment) -> bool:
    """Whether the worst case on the clients' own rows meets the target."""
    floor, least = result.settings.min_ratio, result.ratio_bound
    return result.bound <= result.settings.max_gap and (not floor or (least or 0) >= floor)


def headline(result: Assessment) -> str:
    """The verdict in a sentence, with all that it rests on."""
    settings, met, rows = result.settings, "The fairness target is met", own_rows(result)
    if not has_groups(result):
        return "No fairness was asked for, and none was measured"
    if not has_target(result):
        return "The model was not held to any fairness target"
    if result.verdict == "missed":
        return "The fairness target is not met"
    trust = "" if result.tolerate or len(result.clients) < 2 else f", if no {party(result)} lies"
    if result.verdict == "certified":
        if result.new_bound is None:
            return f"{met} on the {rows}{trust}"
        if holds_on_own_rows(result):
            return f"{met} on the {rows} and for new people like them{trust}"
        if settings.reference:
            return f"{met} for new people like those in the reference rows"
        return f"{met} for new people at the given population shares{trust}"
    if result.estimate is None:
        return "There are too few rows to compare the groups"
    if holds_on_own_rows(result):
        return f"{met} on the {rows}{trust}, but is not shown for new people"
    if result.rests_on:
        return f"{met} only if the reports of {listed(result.rests_on, 3)} are false"
    shares = " and the population shares" if settings.population else ""
    if not (result.tolerate or shares or any(client.excluded for client in result.clients)):
        return f"{met} as measured, but the counts are too coarse to prove it"
    return f"{met} only if the {party(result)}s' reports{shares} are true"


def target(result: Assessment) -> str:
    """What the model is held to."""
    settings = result.settings
    metrics = " and ".join(METRIC_NAMES[each] for each in settings.metrics)
    metrics += " for every class" * bool(result.evaluation.by_class)
    parts = [f"a gap of at most {settings.max_gap:g} in {metrics}"] * (settings.max_gap < 1)
    if settings.min_ratio:
        parts.append(f"a ratio of at least {settings.min_ratio:g}")
    return " and ".join(parts)


def worst_case(result: Assessment) -> float:
    """The bound to show. Beside an estimate for the same rows, it is never the lower."""
    same_rows = result.estimate is not None and not result.settings.population
    return max(result.bound, result.estimate or 0) if same_rows else result.bound


def has_worse_case(result: Assessment) -> bool:
    """Whether the bound says more than the estimate."""
    return result.estimate is None or abs(worst_case(result) - result.estimate) > 1e-9


def verdict(result: Assessment) -> str:
    """The estimate, the bounds and the target. The estimate is never given alone."""
    if not has_groups(result):
        return (
            "No sensitive attribute was named, so the model may treat groups of people very "
            "differently. To train for fairness and measure it, name the groups with --sensitive."
        )
    settings, rows = result.settings, own_rows(result)
    estimate, worst = figure(result.estimate, settings.max_gap), worst_case(result)
    if settings.population:
        text = f"At the given population shares the largest gap is {estimate}. On the {rows} it"
    elif result.rests_on:
        text = f"Without {listed(result.rests_on, 3)} the largest gap is {estimate}. With all, it"
    elif any(client.excluded for client in result.clients):
        text = f"On the kept clients' {rows} the largest gap is {estimate}, and"
    else:
        text = f"On the {rows} the largest gap is {estimate}, and"
    if result.tolerate:
        liars = (
            f"{len(result.clients)} {party(result)}s {'lies' if result.tolerate == 1 else 'lie'}"
        )
        text += f" could be up to {at_most(worst)} if {result.tolerate} of the {liars}."
    elif text.endswith(", and") and not has_worse_case(result):
        text = f"{text.removesuffix(', and')}."
    else:
        text += f" could be up to {at_most(worst)}."
    if result.verdict == "missed" and result.estimate is None:
        text += " The rates that can be compared already miss the target."
    if result.new_bound is not None:
        text += (
            f" For new people it is at most {at_most(result.new_bound)}, "
            f"with {1 - SAMPLING_RISK:.0%} confidence."
        )
    if result.ratio_bound is not None:
        text += (
            " The lowest group's rate of the favourable answer over the highest's is at least "
            f"{at_least(result.ratio_bound)} on the {rows}"
        )
        new = result.new_ratio_bound
        text += "." if new is None else f", and {at_least(new)} for new people."
    if has_target(result):
        text += f" The target is {target(result)}."
    if epsilon := settings.privacy_epsilon:
        text += (
            f" The counts carry privacy noise (ε = {epsilon:g}), which these figures allow for: "
            f"the bound holds with probability {1 - RISK:.1%}."
        )
    return text


def evaluated_rows(result: Assessment) -> str:
    """The rows behind `evaluation`."""
    if isinstance(result, Result):
        rows = counted(result.evaluation.rows, f"{result.evaluated_on} row")
    else:
        rows = counted(result.evaluation.rows, "labelled row" if result.settings.label else "row")
    if any(client.attacker for client in result.clients):
        rows += " of the honest clients"
    return f"{rows}, weighted by {result.settings.weight}" if result.settings.weight else rows


def operating_point(result: Assessment) -> str:
    """Who gets a yes, or which class."""
    if classes := result.evaluation.by_class:
        return f"The answer is whichever of {len(classes)} classes scores highest."
    settings, rate = result.settings, result.evaluation.positive_rate
    if isinstance(result, Audit):
        rule = "The decisions were given, with no scores"
        if result.threshold is not None:
            rule = f"The answer is yes from a score of {result.threshold:g} up"
    elif settings.select:
        rule = f"The model was trained to say yes to {100 * settings.select:g}% of people"
    elif settings.cost != 1:
        rule = f"The model was trained to count a missed positive as {settings.cost:g} false alarms"
    else:
        rule = "The model was trained to count a missed positive and a false alarm alike"
    return f"{rule}. {percent(rate.value)} of the rows get a yes." if rate else f"{rule}."


def weights(result: Assessment) -> str:
    """What a linear model's weights are."""
    classes = len(result.evaluation.by_class)
    logit = "a class's logit less the mean logit" if classes else "the score's log-odds"
    text = f"Each figure is what a value adds to {logit}, against the training rows' average."
    if classes > CLASSES_EXPLAINED:
        text += f" An input is shown for the {CLASSES_EXPLAINED} classes that it moves most."
    return text


def simulated_attack(result: Result) -> str | None:
    """Who was made to attack, if anyone was."""
    names = [client.name for client in result.clients if client.attacker]
    if not names:
        return None
    sentence = f"The attack {result.settings.attack} was simulated by {', '.join(names)}."
    if result.attack_success is not None:
        sentence += f" Its success rate is {percent(result.attack_success)}."
    return sentence


def costs(result: Assessment) -> list[str]:
    """What the target and distrust cost in accuracy, or what meeting the target would."""
    if not has_groups(result):
        return []
    unproven = result.verdict == "unverified" and not holds_on_own_rows(result)
    remedy = [f"To prove more, {anchors(result)}."] * bool(unproven and result.tolerate)
    if isinstance(result, Audit):
        return _cost_of_thresholds(result) + remedy
    assert isinstance(result, Result)
    accuracy, fair, free = result.accuracy, result.trusting_accuracy, result.unconstrained_accuracy
    sentences = []
    if accuracy is not None and free is not None:
        what = "Fairness" if fair is not None or not _distrusts(result) else "The guarantee"
        sentences.append(
            f"{what} cost {_points(free - max(accuracy, fair or 0))}: "
            f"with no target, the same training reaches {percent(free)}."
        )
    if accuracy is not None and fair is not None:
        sentences.append(
            f"Distrust cost {_points(fair - accuracy)}: "
            f"believing every client's counts, it reaches {percent(fair)}."
        )
        if fair - accuracy >= _LEAST_COST:
            remedy = [f"To lower that{' and prove more' * unproven}, {anchors(result)}."]
    if not sentences and has_target(result):
        sentences.append("It was not measured, as no run without the target was made.")
    return sentences + remedy


_LEAST_COST = 0.0005


def _distrusts(result: Result) -> bool:
    return result.settings.certify and result.tolerate > 0


def _points(loss: float) -> str:
    return f"{100 * loss:.1f} points of accuracy" if loss >= _LEAST_COST else "no accuracy"


def anchors(result: Assessment) -> str:
    """The ways to rely less on what might be false."""
    settings, trains = result.settings, isinstance(result, Result)
    ways = {
        "give rows that you trust (--reference)": trains and not settings.reference,
        f"name an honest {party(result)} (--trust)": True,
        "give known shares (--population)": trains and not settings.population,
        "leave smaller groups out (--min-group)": any(
            len(each.groups) > 2 for each in result.evaluation.attributes.values()
        ),
    }
    return f"{', '.join(way for way, open in ways.items() if open)}, or lower --tolerate"


def best_threshold(result: Assessment) -> Threshold | None:
    """The certified threshold that is the most accurate, or without labels the nearest in use.

    One that gives almost everyone the same answer meets any target, so it does not count.
    """
    rate = result.evaluation.positive_rate
    now = (rate and rate.value) or 0.0
    return max(
        (
            row
            for row in result.thresholds
            if row.verdict == "certified" and now / 10 < row.positive_rate < 1 - (1 - now) / 10
        ),
        key=lambda row: (row.accuracy or 0, -abs(row.positive_rate - now)),
        default=None,
    )


def certified_thresholds(result: Assessment) -> str:
    """The thresholds that meet the target, as ranges."""
    runs = groupby(result.thresholds, lambda row: row.verdict == "certified")
    ranges = [[f"{row.threshold:g}" for row in rows] for met, rows in runs if met]
    names = (each[0] if len(each) == 1 else f"{each[0]} to {each[-1]}" for each in ranges)
    if not ranges:
        return "No threshold is certified."
    trivial = " They give almost everyone the same answer." * (best_threshold(result) is None)
    return f"These thresholds are certified: {listed(names)}.{trivial}"


def _cost_of_thresholds(audit: Audit) -> list[str]:
    if not audit.thresholds or not has_target(audit) or audit.new_bound is None:
        return []
    accuracy = audit.evaluation.accuracy.value
    if audit.verdict == "certified":
        if accuracy is None:
            return []
        price = _points(max(row.accuracy or 0 for row in audit.thresholds) - accuracy)
        return [f"Beside the most accurate threshold, this one costs {price}."]
    if (best := best_threshold(audit)) is None:
        return ["No threshold that tells people apart would be certified."]
    text = f"A threshold of {best.threshold:g} would be certified. "
    text += f"It says yes to {percent(best.positive_rate)}"
    if accuracy is None or best.accuracy is None:
        return [f"{text}."]
    price = _points(accuracy - best.accuracy)
    return [f"{text}, has a recall of {percent(best.recall)}, and costs {price}."]


def exclusions(result: Result) -> str:
    """How many clients were left out of the model."""
    excluded = sum(client.excluded for client in result.clients)
    if not excluded:
        return "No client was excluded."
    verb = "was" if excluded == 1 else "were"
    return f"{excluded} of the {len(result.clients)} clients {verb} excluded."


def standing(client: ClientRecord) -> str:
    """A client's place in the model, in a word or three."""
    status = "excluded" if client.excluded else "kept"
    return f"{status}, simulated attacker" if client.attacker else status
