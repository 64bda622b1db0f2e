"""MEPS panel 19 from AHRQ's file HC-181, as the AIF360 toolkit derives it."""

import polars as pl

from fairhold.tables.cells import Columns

CODED = (
    *("MARRY", "FTSTU", "ACTDTY", "HONRDC", "RTHLTH", "MNHLTH", "HIBPDX", "CHDDX", "ANGIDX"),
    *("MIDX", "OHRTDX", "STRKDX", "EMPHDX", "CHBRON", "CHOLDX", "CANCERDX", "DIABDX", "JTPAIN"),
    *("ARTHDX", "ARTHTYPE", "ASTHDX", "ADHDADDX", "PREGNT", "WLKLIM", "ACTLIM", "SOCLIM"),
    *("COGLIM", "DFHEAR42", "DFSEE42", "ADSMOK42", "PHQ242", "EMPST", "POVCAT", "INSCOV"),
)
"""The features that are codes, not quantities."""
_SCORES = ("PCS42", "MCS42", "K6SUM42")
_VISITS = ("OBTOTV15", "OPTOTV15", "ERTOT15", "IPNGTD15", "HHTOTD15")
_SUFFIXES = {
    "53X": ("AGE", "MARRY", "FTSTU"),
    "15": ("POVCAT", "INSCOV"),
    "53": (
        *("REGION", "ACTDTY", "HONRDC", "RTHLTH", "MNHLTH", "CHBRON", "JTPAIN", "PREGNT"),
        *("WLKLIM", "ACTLIM", "SOCLIM", "COGLIM", "EMPST"),
    ),
}
_SHORT_NAMES = {name + suffix: name for suffix, names in _SUFFIXES.items() for name in names}
_RAW = {
    *("PANEL", "SEX", "RACEV2X", "HISPANX", "EDUCYR", "HIDEG", "PERWT15F"),
    *_VISITS,
    *_SCORES,
    *_SHORT_NAMES,
    *(set(CODED) - set(_SHORT_NAMES.values())),
}


def is_raw(frame: pl.DataFrame) -> bool:
    """Whether the table is HC-181 as AHRQ publishes it."""
    return _RAW.issubset(frame.columns)


def derive(raw: pl.DataFrame) -> pl.DataFrame:
    """The table of panel 19. `UTILIZATION` is 1 for ten or more visits in the year."""
    whole = sorted(_RAW - {"PCS42", "MCS42", "PERWT15F"})
    numbers = pl.DataFrame([cells.quantities for cells in Columns(raw.select(sorted(_RAW)))])
    table = numbers.with_columns(pl.col(whole).cast(pl.Int64)).rename(_SHORT_NAMES)
    white = (pl.col("RACEV2X") == 1) & (pl.col("HISPANX") == 2)
    # -1 is "does not apply". Lower codes are answers that were refused or not known.
    return table.filter(
        pl.col("PANEL") == 19,
        pl.all_horizontal(pl.col("REGION", "AGE", "MARRY", "ASTHDX") >= 0),
        pl.all_horizontal(pl.col(*CODED, "EDUCYR", "HIDEG") >= -1),
    ).select(
        "REGION",
        "AGE",
        pl.when(pl.col("SEX") == 1).then(pl.lit("Male")).otherwise(pl.lit("Female")).alias("SEX"),
        pl.when(white).then(pl.lit("White")).otherwise(pl.lit("Non-White")).alias("RACE"),
        *CODED,
        *_SCORES,
        (pl.sum_horizontal(_VISITS) >= 10).cast(pl.Int64).alias("UTILIZATION"),
        "PERWT15F",
    )
