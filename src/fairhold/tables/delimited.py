"""Split delimited text into a grid of cells."""

import codecs
import csv
import io
import re
from collections.abc import Iterable

import polars as pl

from fairhold.tables.limits import MAX_FILE_COLUMNS

_SEPARATORS = {"\t", ";", "|"}
"""The separators other than the comma and the blank, which numbers and prose hold too."""
_QUOTED = re.compile(r'(?<!\w)"(?:[^"]|"")*"')
"""What a quoted cell holds says nothing of the separator."""
_SAMPLE = 20_000
_SAMPLE_LINES = 100
_JOINT = "\0"
"""No decoded text holds this."""
_LATIN = {"cp1250", "cp1252"}
"""Nothing in a table tells these code pages apart, so unless one is named they must agree."""


def read_delimited(content: bytes, encoding: str) -> tuple[pl.DataFrame, str]:
    """Every cell as text, titles and header included, and the separator between them."""
    import clevercsv

    content = _decode(content, encoding).encode()
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8")
    sample = _QUOTED.sub("text", "".join(lines.readlines(_SAMPLE)[:_SAMPLE_LINES]))
    lines.seek(0)
    # Prose can split at its blanks as evenly as a table does at its tabs.
    offered = [*_SEPARATORS, ",", *" " * _SEPARATORS.isdisjoint(sample)]
    dialect = clevercsv.Sniffer().sniff(sample, sorted(offered)) if sample.strip() else None
    separator = (dialect and dialect.delimiter) or ","
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    grid = _grid(rows, open_quote=content.count(b'"') % 2 == 1)
    grid.columns = [f"column {place + 1}" for place in range(grid.width)]
    return grid.with_columns(c.replace("", None) for c in grid if (c == "").any()), separator


def _decode(content: bytes, encoding: str) -> str:
    """Unicode shows itself, so `encoding` is that of the files that are not Unicode."""
    from charset_normalizer import from_bytes

    named = codecs.lookup(encoding).name != "utf-8"
    candidates = ["utf_8", "utf_16", *([encoding] if named else [*sorted(_LATIN), "cp1251"])]
    matches = from_bytes(
        content, cp_isolation=candidates, threshold=1e9, preemptive_behaviour=False
    )
    # The library ranks by likeness to prose, by which valid UTF-8 can lose to its own garbling.
    best = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    pages = set(best.could_be_from_charset if best else ())
    if not best or not (named or pages & {"utf_8", "utf_16"} or pages >= _LATIN):
        raise ValueError(
            f"It is {f'neither {encoding} nor' if named else 'not'} Unicode. Name its encoding "
            "with --encoding. On Windows that is cp1252 in Western Europe and the Americas, "
            "cp1250 in Central Europe, and cp1251 for Cyrillic"
        )
    return str(best).removeprefix("\ufeff").replace(_JOINT, "")


def _grid(cells: Iterable[list[str]], *, open_quote: bool) -> pl.DataFrame:
    """Rows of unequal length, side by side. A blank line is a row only in a lone column."""
    # Polars takes in a string for each row several times as fast as one for each cell.
    rows = pl.Series(list(map(_JOINT.join, cells)), dtype=pl.String)
    # A cell that swallowed the next row shows an open quote, not a line break in a text.
    if open_quote and len(broken := rows.filter(rows.str.contains("\n"))):
        cell = broken[0].partition("\n")[0].rpartition(_JOINT)[2]
        raise ValueError(f"The quote before {cell[:60]!r} is never closed")
    width = 1 + rows.str.count_matches(_JOINT, literal=True).to_numpy().max(initial=0).item()
    if width > MAX_FILE_COLUMNS:
        raise ValueError(f"It has {width:,} columns, and the limit is {MAX_FILE_COLUMNS:,}")
    rows = rows.filter(rows != "") if width > 1 else rows
    return rows.str.split_exact(_JOINT, width - 1).struct.unnest()
