"""Find the table in a grid of text cells: under any titles, and above any footer."""

import re
from collections import Counter

import polars as pl

from fairhold.tables.spelling import NO_NUMBER, REPEAT, as_number, fold, quoted

_HEAD = 50
_TAIL = 10
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum|summe|gesamt", re.IGNORECASE)
_UNIT = re.compile(r"[-=–—]+|\[\D+\]|\(\D+\)")
_WORD = re.compile(r"[^\W\d_]{2}")
_REMARK = re.compile(
    r"[#*`]|--|==|\x1a|\(?\d+ (rows?|records?)"
    r"|(source|notes?|total|generated|exported|printed|end of)\b",
    re.IGNORECASE,
)

Row = tuple[str | None, ...]


def table_in(grid: pl.DataFrame) -> pl.DataFrame:
    """The rows under the header, by its names. Nameless empty columns go.

    An empty row between others stays, so that predictions line up with the rows that they are for.
    """
    used = _rows_in_use(grid)
    if used.is_empty():
        raise ValueError("It is empty")
    start = used[header_row(grid[used.head(_HEAD)])]
    header, first = grid.row(start), start + 1
    if len(header) > 1 and used[-1] > first and _holds_units(grid.row(first)):
        first += 1
    used = used.filter(used >= first)
    if more := _further_headers(grid[used.head(_HEAD)], grid):
        first, used = used[more], used[more:]
    used = used.head(len(used) - _footer_rows(grid, used))
    if used.is_empty():
        raise ValueError("It has a header but no rows")
    body = grid[first : used[-1] + 1]
    names: dict[str, str] = {}
    repeats: Counter[str] = Counter()
    for place, (series, name) in enumerate(zip(body, header, strict=True)):
        if name := " ".join((name or "").split()):
            repeats[name] += 1
            names[series.name] = name + REPEAT * (repeats[name] - 1)
        elif series.null_count() < len(series):
            if place and all(each is None for each in header[place:]) and series.has_nulls():
                row = series.is_not_null().arg_max() or 0
                raise ValueError(
                    f"Row {row + 1} has more cells than the header: "
                    f"{quoted(_filled(body.row(row)))}. Put quotes around a cell that holds the "
                    "separator, or give the last column a name"
                )
            names[series.name] = f"Unnamed: {place}"
    _check_header(list(names.values()))
    # Files that were joined end to end repeat their header.
    repeated = (pl.col(key).eq_missing(header[grid.get_column_index(key)]) for key in names)
    last = next(reversed(names))
    if len(names) > 1 and (body[last] == (header[grid.get_column_index(last)] or "")).any():
        body = body.filter(~pl.all_horizontal(repeated))
    if body.is_empty():
        raise ValueError("It has a header but no rows")
    return body[list(names)].rename(names)


def _rows_in_use(grid: pl.DataFrame) -> pl.Series:
    """The places of the rows that are not empty."""
    empty = pl.repeat(True, grid.height, eager=True)
    for series in grid:
        empty &= series.str.strip_chars().fill_null("") == ""
        if not empty.any():
            break
    return (~empty).arg_true()


def _holds_units(row: Row) -> bool:
    return bool(cells := _filled(row)) and all(map(_UNIT.fullmatch, cells))


def _further_headers(head: pl.DataFrame, grid: pl.DataFrame) -> int:
    """How many of the first rows describe the columns, as a survey's questions do.

    Each cell of such a row is a phrase that its column never repeats, and several of them stand
    above numbers, or above a few answers that do repeat.
    """
    count = 0
    for row in head.rows()[: min(3, head.height // 6)]:
        cells = {place: cell for place, cell in enumerate(row) if cell and cell.strip()}
        if not all(
            _WORD.search(cell)
            and fold(cell) not in NO_NUMBER
            and (grid.to_series(place) == cell).sum() <= 2
            and (head.to_series(place) == cell).sum() == 1
            for place, cell in cells.items()
        ):
            break
        below = [head.to_series(place)[3:].drop_nulls() for place in cells]
        numbers = sum(
            len(each) > 0 and not each.str.contains(_WORD.pattern).any() for each in below
        )
        answers = sum(0 < 4 * each.n_unique() <= len(each) for each in below)
        if 2 * len(cells) <= head.width or 2 * numbers + answers < 3:
            break
        count += 1
    return count


def _filled(row: Row) -> list[str]:
    return [cell.strip() for cell in row if cell and cell.strip()]


def header_row(grid: pl.DataFrame) -> int:
    """The first row that is about as full as the fullest. An index column may have no name."""
    head = grid.head(_HEAD).rows()
    filled = [len(_filled(row)) for row in head]
    most = Counter(count for count in filled if count > 1).most_common(1) or [(max(filled), 0)]
    enough = max(min(most[0][0], 2), min(most[0][0] - 1, 0.8 * most[0][0]))
    comments = [re.match("# (?!of )", row[0] or "") for row in head]
    rows = [index for index, count in enumerate(filled) if count >= enough]
    return next((index for index in rows if not comments[index]), rows[0])


def _footer_rows(grid: pl.DataFrame, used: pl.Series) -> int:
    """How many of the last rows in use are totals or remarks."""
    footer: list[Row] = []
    for row in reversed(grid[used.tail(_TAIL)].rows()):
        first, *others = _filled(row)
        total = _TOTAL.fullmatch(first) and all(re.fullmatch(r"[\W\d]+", each) for each in others)
        remark = len(row) > 1 and not others and _REMARK.match(first)
        if not total and not remark:
            break
        footer.append(row)
    # A word that its column also holds further up is a value, as in a "total" knee replacement.
    above = used.head(len(used) - len(footer))
    for count, row in enumerate(footer):
        place, word = next((i, cell) for i, cell in enumerate(row) if cell and cell.strip())
        if (grid.to_series(place).gather(above) == word).any():
            return count
    return len(footer)


def _check_header(names: list[str]) -> None:
    numbers = [number for name in names if (number := as_number(name)) is not None]
    # Columns may be numbered, or named after years.
    if 3 * len(numbers) > len(names) and (len(numbers) < 2 or numbers != sorted(set(numbers))):
        raise ValueError(f"Its first row, {quoted(names)}, is data. Add a row of column names")
