"""Agree on the label's classes, when up to f clients may say anything."""

from collections import defaultdict
from collections.abc import Sequence

from fairhold.errors import InputError
from fairhold.schema.classes import check_classes, class_key, in_class_order
from fairhold.schema.labels import label_key, rest
from fairhold.schema.vetting import Vetted
from fairhold.schema.votes import plurality
from fairhold.settings import DataSettings
from fairhold.tables.selection import as_range
from fairhold.tables.spelling import counted, fold, quoted


def agree_classes(vetted: Sequence[Vetted], settings: DataSettings, f: int) -> tuple[str, ...]:
    """The declared classes, or else those that more than f clients name.

    A class that f clients could make up would be theirs to have predicted for anyone.
    """
    if not settings.multiclass:
        return _negative_and_positive(vetted, settings.positive, f)
    votes = _votes(vetted)
    confirmed = in_class_order(plurality(names) for names in votes.values() if len(names) > f)
    if not settings.classes and len(confirmed) < 2:
        raise InputError(
            f"Fewer than two classes are common enough to be named by {counted(f + 1, 'client')}, "
            "so no schema can be agreed. Declare each class with --classes."
        )
    check_classes(classes := settings.classes or confirmed)
    return classes


def classes_left_out(
    vetted: Sequence[Vetted], classes: Sequence[str], settings: DataSettings, f: int
) -> list[str]:
    """Notes on the rows whose label is, or may be, none of the classes."""
    if not settings.multiclass:
        return []
    known = set(map(class_key, classes))
    votes = _votes(vetted)
    # The most widely held come first, so that a liar's flood cannot push them out of the note.
    others = sorted(votes.keys() - known, key=lambda key: (-len(votes[key]), key))
    declared = bool(settings.classes or settings.schema)
    notes = []
    if others:
        why = (
            "These are not among the declared classes."
            if declared
            else f"A class needs {counted(f + 1, 'client')} to name it, or it could be made up. "
            "To keep one, declare every class with --classes."
        )
        notes.append(
            "Left out of training and of every figure: the rows labelled "
            f"{quoted((plurality(votes[key]) for key in others), 20)}. {why}"
        )
    if not declared and (unsure := sum(None in each.classes for each in vetted)):
        notes.append(
            f"{counted(unsure, 'client')} may hold a class too rare to be named. Its rows are left "
            "out unless it is one of the model's. To be sure, declare every class with --classes."
        )
    return notes


def _votes(vetted: Sequence[Vetted]) -> dict[str, list[str]]:
    """For each class, one spelling from each client that names it."""
    votes = defaultdict(list)
    for each in vetted:
        for key, name in {class_key(name): name for name in each.classes if name}.items():
            votes[key].append(name)
    return votes


def _negative_and_positive(
    vetted: Sequence[Vetted], positive: str | None, f: int
) -> tuple[str, str]:
    if positive is not None and as_range(positive):
        return rest(positive), positive
    noes, yeses = (
        [name for each in vetted for name in each.classes[y : y + 1] if name] for y in (0, 1)
    )
    if positive is None:
        noes = [name for name in noes if label_key(name) == "0"]
        yeses = [name for name in yeses if label_key(name) == "1"]
        return plurality(noes or ["0"]), plurality(yeses or ["1"])
    yes = plurality(
        [name for name in yeses if label_key(name) == label_key(positive)] or [positive]
    )
    noes = [name for name in noes if fold(name) != fold(yes)] or [rest(yes)]
    key = plurality(map(label_key, noes))
    alike = [name for name in noes if label_key(name) == key]
    return plurality(alike) if len(noes) - len(alike) <= f else rest(yes), yes
