"""Check the sites' answers, and put them on one set of strata."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from fairhold.arrays import Floats
from fairhold.auditing.question import Answer, Question
from fairhold.errors import RunError
from fairhold.federation.messages import Fields
from fairhold.federation.screening import screen
from fairhold.metrics.counts import Counts
from fairhold.objectives.strata import BINARY, Strata, counted_answers
from fairhold.schema.definition import Schema, in_order
from fairhold.schema.groups import Combination, combination_key
from fairhold.tables.limits import MAX_NAME, MAX_STRATA

_ROUNDING = 1 + 1e-9


@dataclass(frozen=True)
class Returns:
    """The usable answers. Each field starts with the axes sites × strata, or sites × entries."""

    names: tuple[str, ...]
    strata: Strata
    fields: Fields
    hidden: Floats
    omitted: Floats
    """Columns with each site's figures of these names."""
    refused: dict[str, str]
    """Why each of the other sites has no usable answer."""

    def counts(self, part: str = "", which: str = "") -> Counts:
        """Of the `unlabelled_` rows or the others, under the `second_` model or the first."""
        rows, positives = self.fields[f"{part}rows"], self.fields[f"{part}{which}positives"]
        weight, squares = (self.fields.get(part + each) for each in ("weight", "squares"))
        return Counts.of(rows, positives, weight, squares)


def collect(
    question: Question,
    answers: Mapping[str, Answer | str],
    tolerate: int,
    features: int,
    expected: tuple[Combination, ...] = (),
) -> Returns:
    """Screen the answers, where a string says why a site has none.

    The `expected` combinations get strata even if no site has rows of them.
    """
    checked = {
        name: each if isinstance(each, str) else _fault(each, question, features) or each
        for name, each in answers.items()
    }
    usable = {name: each for name, each in checked.items() if isinstance(each, Answer)}
    refused = {name: each for name, each in checked.items() if isinstance(each, str)}
    keys = {name: list(map(combination_key, each.combinations)) for name, each in usable.items()}
    named = Counter(key for each in keys.values() for key in each)
    while len(named) > question.most_combinations:
        worst = max(usable, key=lambda name: sum(1 / named[key] for key in keys[name]))
        named -= Counter(keys[worst])
        del usable[worst]
        refused[worst] = f"its groups took the audit past the limit of {MAX_STRATA:,} strata"
    if len(refused) > tolerate and len(usable) <= 2 * tolerate:
        reasons = " ".join(f"{name}: {why}." for name, why in refused.items())
        raise RunError(
            f"Only {len(usable)} of {len(answers)} sites gave a usable answer, and tolerating "
            f"{tolerate} takes {2 * tolerate + 1}. {reasons}"
        )
    hidden, omitted = np.array(
        [[[a.hidden], [a.omitted]] for a in usable.values()], float
    ).swapaxes(0, 1)
    schema = _agree(
        question, [expected, *(each.combinations for each in usable.values())], hidden.any()
    )
    form = question.form(len(schema.combinations), features)
    fields = {key: np.zeros((len(usable), *field.shape)) for key, field in form.items()}
    for site, (name, answer) in enumerate(usable.items()):
        places = np.array([schema.combination_index[key] for key in keys[name]], int)
        for key, sums in answer.fields.items():
            run = len(fields[key][site]) // len(schema.combinations)
            fields[key][site, np.add.outer(run * places, np.arange(run)).ravel()] = sums
    return Returns(tuple(usable), schema.strata, fields, hidden, omitted, refused)


def _agree(
    question: Question,
    named: list[list[Combination] | tuple[Combination, ...]],
    hidden: bool | np.bool_,
) -> Schema:
    """Every combination that was named, with each group in its commonest spelling."""
    settings = question.settings
    votes = Counter(combination for each in named for combination in each)
    spelt: list[dict[str, str | None]] = [{} for _ in settings.sensitive]
    for combination, _ in votes.most_common():
        for known, key, group in zip(spelt, combination_key(combination), combination, strict=True):
            known.setdefault(key, group if key else None)
    combinations = {tuple(map(dict.get, spelt, combination_key(each))) for each in votes}
    if hidden and np.prod([len(each) for each in spelt], dtype=float) <= question.most_combinations:
        # Every site may have hidden a combination, whose rows still belong to their groups.
        combinations = set(product(*(each.values() for each in spelt)))
    if not combinations:
        raise RunError("No site has a stratum that is large enough to report on.")
    return Schema(
        label="",
        classes=question.classes,
        sensitive=settings.sensitive,
        combinations=in_order(combinations, settings.sensitive),
        intersections=settings.intersections,
    )


def _fault(answer: Answer, question: Question, features: int) -> str | None:
    combinations = answer.combinations
    if (
        len(combinations) > question.most_combinations
        or any(len(each) != len(question.settings.sensitive) for each in combinations)
        or any(len(group or "") > 2 * MAX_NAME for each in combinations for group in each)
        or len(set(map(combination_key, combinations))) < len(combinations)
    ):
        return "its groups were malformed"
    replies, refused = screen({0: answer.fields}, question.form(len(combinations), features))
    if refused:
        return refused[0]
    fields = {key: sums[0] for key, sums in replies.fields.items()}
    return (
        None if _possible(fields, len(question.classes)) else "no rows could have given its counts"
    )


def _possible(fields: Fields, classes: int) -> bool:
    def within(least: Floats, most: Floats) -> bool:
        return bool((least <= most * _ROUNDING).all())

    for part in ("", "unlabelled_"):
        rows = fields[f"{part}rows"]
        weight, squares = (fields.get(part + each, rows) for each in ("weight", "squares"))
        given = {
            which: fields[name].reshape(len(rows), len(counted_answers(classes))).sum(axis=1)
            for which in ("", "second_", "both_")
            if (name := f"{part}{which}positives") in fields
        }
        # Where every answer is counted, each model gives every row one.
        whole = [given[which] for which in given.keys() - {"both_"} if classes > BINARY]
        if not (
            all(within(each, weight) for each in given.values())
            and all(within(weight, each) for each in whole)
            and within(weight**2, rows * squares)
            and within(squares, weight**2)
        ):
            return False
    return True
