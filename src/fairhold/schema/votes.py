"""Combine what clients say, when up to f of them may say anything."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from math import fsum
from typing import TypeVar

import numpy as np

from fairhold.arrays import Floats

Name = tuple[str, ...]
Text = TypeVar("Text", bound=str)

_EACH_LIAR = 4


def plurality(votes: Iterable[Text]) -> Text:
    """The commonest vote. A tie goes to the first in the alphabet, whoever voted first."""
    counts = Counter(votes)
    return min(counts, key=lambda vote: (-counts[vote], vote))


def winsorised_mean(values: Floats, weights: Floats, f: int) -> float:
    """A weighted mean that stays within the honest clients' range, given more than 2f values.

    The f highest and lowest values, and the f largest weights, are moved in to the next one.
    """
    f = min(f, (len(values) - 1) // 2)
    low, high = np.sort(values)[[f, -1 - f]]
    return float(low + np.average(values.clip(low, high) - low, weights=capped(weights, f)))


def capped(weights: Floats, f: int) -> Floats:
    """The weights, with none above the (f+1)-th largest."""
    return weights.clip(max=np.sort(weights)[-1 - min(f, len(weights) - 1)])


def admit(lists: Sequence[Sequence[Name]], f: int, allowance: int, room: int) -> list[Name]:
    """Choose at most `room` names from the clients' lists, which put their commonest first.

    A name on more than f lists is real, and those come first. Any other may be invented, or be
    what one honest site alone holds. Clients take turns to add their own, so a flood loses its
    tail first. Places for these are `allowance`, a few for each possible liar, and twice what the
    clients need if none needs more than the (f+1)-th neediest.
    """
    holders = Counter(chain.from_iterable(lists))
    turn = {name: -count for name, count in holders.items() if count > f}
    own = [[name for name in names if name not in turn] for names in lists]
    needs = np.array([round(fsum(1 / holders[name] for name in names)) for names in own], float)
    places = len(turn) + allowance + _EACH_LIAR * f + 2 * int(capped(needs, f).sum())
    for names in own:
        for rank, name in enumerate(names):
            turn[name] = min(rank, turn.get(name, rank))
    return sorted(turn, key=lambda name: (turn[name], name))[: min(places, room)]
