"""Find the features that say again what a sensitive column says."""

import re

import numpy as np

from fairhold.data.leaks import separations
from fairhold.schema.groups import Membership, parse_spec
from fairhold.settings import DataSettings
from fairhold.tables.cells import Cells, Columns
from fairhold.tables.kinds import Kind, keeps_raw_numbers
from fairhold.tables.spelling import quoted

_OPTION = re.compile(r"(.+?)(___|[_.:=])\W*.+")
_SAME = 0.99
_MOST_GROUPS = 8


def without_twins(
    features: list[tuple[Cells, Kind]],
    columns: Columns,
    membership: Membership,
    settings: DataSettings,
) -> tuple[list[tuple[Cells, Kind]], list[str]]:
    """The features that are left, and notes. Those in `--categorical` or a schema are kept."""
    named = {columns.get(name) for name in settings.categorical}
    kept = {cells for cells, _ in features if settings.schema or cells in named}
    free = [(c, kind) for c, kind in features if not keeps_raw_numbers(settings, c.name)]
    codes = [(c, kind) for c, kind in free if kind == "category" or _has_few_values(c)]
    notes = []
    for place, spec in enumerate(settings.sensitive):
        sensitive = columns[parse_spec(spec)[0]]
        names = [each[place] for each in membership.combinations]
        groups = list(dict.fromkeys(filter(None, names)))[:_MOST_GROUPS]
        twins = {cells for cells, _ in codes if _are_options(sensitive, cells)}
        telling = set()
        for group in groups[: 1 if len(groups) == 2 else None]:
            side = np.array([-1 if name is None else name == group for name in names], np.int8)
            found = separations(free if len(groups) == 2 else codes, side[membership.of_row])
            telling |= {cells for cells, separation in found if separation >= _SAME}
        twins |= telling & {cells for cells, _ in codes}
        telling |= twins
        twins -= kept
        if gone := [cells.name for cells, _ in features if cells in twins]:
            notes.append(
                f"Left out as another form of {sensitive.name!r}: {quoted(gone, 20)}. "
                "To use one as a feature, name it in --categorical."
            )
        features = [(cells, kind) for cells, kind in features if cells not in twins]
        if proxies := [cells.name for cells, _ in features if cells in telling]:
            notes.append(
                f"The groups of {spec!r} show plainly in {quoted(proxies)}. "
                "If the model must not see the groups, leave it out with --drop."
            )
    return features, notes


def _has_few_values(cells: Cells) -> bool:
    return cells.series.head(500).n_unique() <= 2 * _MOST_GROUPS


def _are_options(one: Cells, other: Cells) -> bool:
    """Whether two columns are tick boxes of one question: race___1 and race___2, or dummies."""
    first, second = _OPTION.fullmatch(one.name), _OPTION.fullmatch(other.name)
    if not first or not second or first.groups() != second.groups():
        return False
    if first[2] == "___":
        return True
    ticks = np.nan_to_num([one.numbers(), other.numbers()])
    # Two questions that were never both answered yes would have been, some ten times, by chance.
    by_chance = ticks.sum(axis=1).prod() / ticks.shape[1]
    return bool(np.isin(ticks, (0, 1)).all() and by_chance >= 10 and not ticks.all(axis=0).any())
