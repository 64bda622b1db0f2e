"""The data sets that go by a name."""

import os
from dataclasses import dataclass
from pathlib import Path

import msgspec
import polars as pl

from fairhold.data import meps
from fairhold.data.images import holds_images
from fairhold.errors import InputError, unknown
from fairhold.schema.declared import declared_schema
from fairhold.settings import Settings
from fairhold.tables.cells import Columns
from fairhold.tables.files import read_table
from fairhold.tables.spelling import column_key

_BUNDLED = Path(__file__).with_name("bundled")


@dataclass(frozen=True)
class Dataset:
    """Where a data set comes from, and the settings that it implies."""

    description: str
    source: str
    files: tuple[str, ...]
    """The names under which it is looked for."""
    label: str
    positive: str
    sensitive: tuple[str, ...]
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    client_column: str | None = None

    def find(self) -> Path | None:
        """Its file, in the package or else in the data folder."""
        paths = (folder / name for folder in (_BUNDLED, data_folder()) for name in self.files)
        return next((path for path in paths if path.is_file()), None)


DATASETS = {
    "adult": Dataset(
        "Income in the 1994 US census. Comes with fairhold.",
        "Becker and Kohavi (1996), https://doi.org/10.24432/C5XW20",
        ("adult.parquet",),
        label="income",
        positive=">50K",
        sensitive=("sex",),
        drop=("fnlwgt", "split"),
    ),
    "meps": Dataset(
        "Use of health care in MEPS panel 19, in 4 regions.",
        "AHRQ. Accept its terms at https://meps.ahrq.gov/data_stats/data_use.jsp, then get "
        "https://meps.ahrq.gov/mepsweb/data_files/pufs/h181ssp.zip",
        ("meps19.csv.gz", "meps19.csv", "h181.ssp", "h181ssp.zip"),
        label="UTILIZATION",
        positive="1",
        sensitive=("RACE",),
        drop=("PERWT15F",),
        categorical=meps.CODED,
        client_column="REGION",
    ),
    "acs": Dataset(
        "Income in the 2018 American Community Survey, by state.",
        "Ding et al. (2021), https://www.openml.org/d/43141, with a column 'income' that is "
        "'>50K' where PINCP is over 50,000, in place of PINCP",
        ("acs_income.csv.gz", "acs_income.csv"),
        label="income",
        positive=">50K",
        sensitive=("SEX",),
        categorical=("COW", "MAR", "OCCP", "POBP", "RELP", "RAC1P"),
        client_column="ST",
    ),
    "bank": Dataset(
        "Subscriptions after a Portuguese bank's calls.",
        "Moro, Cortez and Rita (2014), https://doi.org/10.24432/C5K306",
        ("bank.csv.gz", "bank.csv", "bank-additional-full.csv"),
        label="y",
        positive="yes",
        sensitive=("age=..24",),
        drop=("duration",),
        missing=("pdays=999",),
    ),
    "heart": Dataset(
        "Heart disease at 4 hospitals.",
        "Janosi, Steinbrunn, Pfisterer and Detrano (1989), https://doi.org/10.24432/C52P4X: the "
        "four 'processed' files in one table, with a header and a column 'hospital'",
        ("heart.csv.gz", "heart.csv"),
        label="num",
        positive="1..4",
        sensitive=("sex",),
        categorical=("cp", "restecg", "slope", "thal"),
        client_column="hospital",
    ),
    "credit": Dataset(
        "Defaults on credit cards in Taiwan, 2005.",
        "Yeh and Lien (2009), https://doi.org/10.24432/C55S3H, with the label named 'default'",
        ("credit.csv.gz", "credit.csv"),
        label="default",
        positive="1",
        sensitive=("AGE=..25",),
        categorical=("EDUCATION", "MARRIAGE"),
    ),
    "oulad": Dataset(
        "Failed courses at the Open University, in 13 regions.",
        "Kuzilek, Hlosta and Zdrahal (2017), https://doi.org/10.1038/sdata.2017.171: the rows of "
        "studentInfo.csv whose final_result is Pass or Fail",
        ("oulad.csv.gz", "oulad.csv"),
        label="final_result",
        positive="Fail",
        sensitive=("disability",),
        client_column="region",
    ),
}


def data_folder() -> Path:
    """Where the data sets that fairhold may not ship are looked for."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("FAIRHOLD_DATA") or cache / "fairhold").expanduser()


def with_defaults(settings: Settings) -> Settings:
    """Fill in what the user left open from the declared schema, and then from the data set."""
    if settings.schema:
        schema = declared_schema(settings)
        coded = (*settings.categorical, *(each.name for each in schema.categories))
        settings = msgspec.structs.replace(
            settings,
            label=schema.label,
            positive=schema.positive,
            multiclass=schema.multiclass,
            sensitive=schema.sensitive,
            intersections=schema.intersections,
            categorical=tuple(dict.fromkeys(coded)),
            missing=schema.missing,
        )
    keys = [column_key(spec) for spec in settings.sensitive]
    if len(set(keys)) < len(keys):
        raise InputError("A sensitive attribute is named twice.")
    dataset = DATASETS.get(settings.data[0]) if len(settings.data) == 1 else None
    if dataset is None:
        return settings
    label = settings.label or dataset.label
    usual = column_key(label) == column_key(dataset.label) and not settings.schema
    column = dataset.client_column if settings.client_column is None else settings.client_column
    # Under another split, the natural clients' column is still not a feature.
    unused = [name for name in [dataset.client_column] if name and name != column]
    return msgspec.structs.replace(
        settings,
        label=label,
        positive=settings.positive
        or (dataset.positive if usual and not settings.multiclass else None),
        sensitive=settings.sensitive or dataset.sensitive,
        drop=tuple(dict.fromkeys([*dataset.drop, *unused, *settings.drop])),
        categorical=tuple(dict.fromkeys([*dataset.categorical, *settings.categorical])),
        missing=tuple(dict.fromkeys([*dataset.missing, *settings.missing])),
        client_column=column,
    )


def read_data(data: str, settings: Settings) -> tuple[Path, pl.DataFrame]:
    """The file that a data set's name or a path stands for, and its rows."""
    path = _locate(data)
    if holds_images(path):
        raise InputError(f"{path.name} is a file of images, and this takes a table.")
    frame = read_table(path, settings.encoding)
    if meps.is_raw(frame) and Columns(frame).get(settings.label or "") is None:
        frame = meps.derive(frame)
    return path, frame


def _locate(data: str) -> Path:
    if (dataset := DATASETS.get(data)) is None:
        path = Path(os.path.expanduser(data))  # noqa: PTH111 (Path's raises for an unknown user)
        if data.isalnum() and not path.exists():
            raise unknown("file or data set", data, DATASETS)
        return path
    if found := dataset.find():
        return found
    raise InputError(
        f"The data set {data!r} does not come with fairhold. Put {' or '.join(dataset.files)} in "
        f"{data_folder()}, or set FAIRHOLD_DATA to its folder. Source: {dataset.source}"
    )
