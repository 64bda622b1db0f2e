"""The sentences that the terminal and the report share, so that they never disagree."""

import math
from itertools import count

from fairhold.metrics.bound import RISK
from fairhold.result import ClientRecord, Interval, Result
from fairhold.settings import Metric
from fairhold.tables.spelling import counted as counted

METRIC_NAMES: dict[Metric, str] = {
    "spd": "statistical parity",
    "equal-opportunity": "equal opportunity",
    "equalized-odds": "equalized odds",
}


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


def percent(value: float | None) -> str:
    """A share, such as 83.9%."""
    return "undefined" if value is None else f"{value:.1%}"


def span(interval: Interval | None) -> str:
    """An interval, such as 0.031 to 0.058."""
    return "undefined" if interval is None else " to ".join(map(figure, interval))


def grade(result: Result) -> str:
    """The verdict in a word. Any model meets a target of 1, so that certifies nothing."""
    return "no target" if result.settings.max_gap == 1 else result.verdict


def headline(result: Result) -> str:
    """The verdict in a sentence, with all that it rests on."""
    if result.settings.max_gap == 1:
        return "The model was not held to any fairness target"
    if result.verdict == "missed":
        return "The fairness target is not met"
    if result.verdict == "certified":
        trust = "" if result.tolerate else ", if no client lies"
        return f"The fairness target is met on the training rows{trust}"
    shares = " and the population shares" if result.settings.population else ""
    return f"The fairness target is met only if the clients' reports{shares} are true"


def verdict(result: Result) -> str:
    """The estimate, the bound and the target. The estimate is never given alone."""
    target = result.settings.max_gap
    estimate = figure(result.estimate, target)
    if result.settings.population:
        sentence = (
            f"At the given population shares the largest gap is {estimate}. On the training rows it"
        )
    elif any(client.excluded for client in result.clients):
        sentence = f"On the kept clients' training rows the largest gap is {estimate}, and"
    else:
        sentence = f"On the training rows the largest gap is {estimate}, and"
    sentence += f" could be up to {at_most(result.bound)}"
    if result.tolerate:
        liars = "lies" if result.tolerate == 1 else "lie"
        sentence += f" if {result.tolerate} of the {len(result.clients)} clients {liars}"
    sentence += "." if target == 1 else f". The target is {target:g}."
    if epsilon := result.settings.privacy_epsilon:
        sentence += (
            f" The counts carry privacy noise (ε = {epsilon:g}), which both figures allow for: "
            f"the bound holds with probability {1 - RISK:.1%}."
        )
    return sentence


def evaluated_rows(result: Result) -> str:
    """The rows behind `accuracy` and `gaps`."""
    rows = counted(result.evaluation.accuracy.rows, f"{result.evaluated_on} row")
    simulated = any(client.attacker for client in result.clients)
    return f"{rows} of the honest clients" if simulated else rows


def simulated_attack(result: Result) -> str | None:
    """Who was made to attack, if anyone was."""
    names = [client.name for client in result.clients if client.attacker]
    if not names:
        return None
    sentence = f"The attack {result.settings.attack} was simulated by {', '.join(names)}."
    if result.attack_success is not None:
        sentence += f" Its success rate is {percent(result.attack_success)}."
    return sentence


def cost(result: Result) -> str | None:
    """What the target cost in accuracy, where a run without it is to hand."""
    if result.unconstrained_accuracy is None or result.accuracy is None:
        return None
    points = 100 * (result.unconstrained_accuracy - result.accuracy)
    price = f"cost {points:.1f} points of accuracy" if points >= 0.05 else "cost no accuracy"
    return (
        f"Fairness {price}: with no target, the same training reaches "
        f"{percent(result.unconstrained_accuracy)} on the same rows."
    )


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
