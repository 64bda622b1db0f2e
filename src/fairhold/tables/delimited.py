"""Split delimited text into a grid of cells."""

import codecs
import csv
import io
import re
from itertools import chain, islice

import numpy as np
import polars as pl

from fairhold.arrays import Ints
from fairhold.tables.limits import MAX_FILE_COLUMNS

_SEPARATORS = [",", "\t", ";", "|", " "]
_QUOTED = re.compile(r'(?<!\w)"(?:[^"]|"")*"')
"""What a quoted cell holds says nothing of the separator."""
_SAMPLE = 20_000
_SAMPLE_LINES = 100
_BATCH = 500
"""Rows that are Python objects at one time."""


def read_delimited(content: bytes, encoding: str) -> tuple[pl.DataFrame, str]:
    """Every cell as text, titles and header included, and the separator between them."""
    import clevercsv

    text = _decode(content, encoding)
    lines = io.StringIO(text, newline=None)
    sample = _QUOTED.sub("text", "".join(lines.readlines(_SAMPLE)[:_SAMPLE_LINES]))
    lines.seek(0)
    dialect = clevercsv.Sniffer().sniff(sample, _SEPARATORS) if sample.strip() else None
    separator = (dialect and dialect.delimiter) or ","
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    cells = [pl.Series([], dtype=pl.String)]
    lengths: list[int] = []
    while batch := list(islice(rows, _BATCH)):
        cells.append(pl.Series(list(chain.from_iterable(batch)), dtype=pl.String))
        lengths += map(len, batch)
    flat = pl.concat(cells, rechunk=True).replace("", None)
    # A cell that swallowed the next row shows an open quote, not a line break in a text.
    if text.count('"') % 2 and len(broken := flat.filter(flat.str.contains("\n"))):
        raise ValueError(f"The quote before {broken[0].splitlines()[0][:60]!r} is never closed")
    return _grid(flat, np.array(lengths, np.int64)), separator


def _decode(content: bytes, encoding: str) -> str:
    """Unicode shows itself, so `encoding` is that of the files that are not Unicode."""
    from charset_normalizer import from_bytes

    other = "cp1252" if codecs.lookup(encoding).name == "utf-8" else encoding
    candidates = ["utf_8", "utf_16", other]
    matches = from_bytes(
        content, cp_isolation=candidates, threshold=1e9, preemptive_behaviour=False
    )
    if not matches:
        raise ValueError(f"It is neither Unicode nor {other}. Name its encoding with --encoding")
    # The library ranks by likeness to prose, by which valid UTF-8 can lose to its own garbling.
    text = str(min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset))
    return text.removeprefix("\ufeff").replace("\0", "")


def _grid(cells: pl.Series, lengths: Ints) -> pl.DataFrame:
    """Rows of unequal length, side by side. A blank line is a row only in a lone column."""
    width = lengths.max(initial=1)
    if width > MAX_FILE_COLUMNS:
        raise ValueError(f"It has {width:,} columns, and the limit is {MAX_FILE_COLUMNS:,}")
    cells, starts = cells.extend_constant(None, 1), lengths.cumsum() - lengths
    if width > 1:
        kept = lengths > cells.is_null().to_numpy()[starts]
        starts, lengths = starts[kept], lengths[kept]
    places = (np.where(j < lengths, starts + j, len(cells) - 1) for j in range(width))
    return pl.DataFrame({f"column {j + 1}": cells.gather(each) for j, each in enumerate(places)})
