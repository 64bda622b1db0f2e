import bz2
import gzip
import lzma
import zipfile

import polars as pl
import pyreadstat
import pytest
import xlsxwriter

from fairhold.errors import InputError
from fairhold.tables.cells import Columns
from fairhold.tables.files import read_table, stem

PLAIN = "name,dose,visits\nZoë,1.5,1200\nAl,-2.25,3\n"
ROWS = [
    {"name": "Zoë", "dose": 1.5, "visits": 1200},
    {"name": "Al", "dose": -2.25, "visits": 3},
]


def typed(frame):
    return pl.DataFrame([c.quantities if c.numeric else c.series for c in Columns(frame)])


@pytest.fixture
def read(tmp_path):
    def run(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return typed(read_table(path, **options))

    return run


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN,
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", "|"),
        PLAIN.replace(",", " "),
        "name   dose  visits\n Zoë    1.5    1200\n  Al  -2.25       3\n",
        PLAIN.replace("\n", ",\n"),
        PLAIN.replace("\n", "\n\n  \n") + ",,\n",
        "Ward report\n\n" + PLAIN,
        "Ward report,,\n,,\n" + PLAIN,
        "# Exported today, by us, for you\n" + PLAIN,
        PLAIN + "Total,-0.75,1203\n",
        PLAIN + "\n(2 rows)\n",
        "name,dose,visits\n,(mg),-\nZoë,1.5,1200\nAl,-2.25,3",
        "name,dose,visits\nZoë,1.5,1200\nname,dose,visits\nAl,-2.25,3",
        'name , dose, visits\nZoë, 1.5, "1,200"\nAl, (2.25), 3',
        "sep=;\nname;dose;visits\nZoë;1,5;1.200\nAl;−2,25;3",
        "name;dose;visits\nZoë;1,50 €;1\u00a0200\nAl;2,25-;3",
        "name,dose,visits\nZoë,150%,$1200\nAl,-225%,$3",
    ],
)
def test_ways_to_save_one_table(read, text):
    assert read(text).to_dicts() == ROWS


@pytest.mark.parametrize("named", ["utf-8", "cp1252"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_unicode_and_windows_text_read_alike(read, encoding, named):
    assert read(PLAIN.encode(encoding), encoding=named).to_dicts() == ROWS


@pytest.mark.parametrize(("word", "encoding"), [("Женский", "cp1251"), ("女性", "shift_jis")])
def test_another_encoding_is_named_and_does_not_garble_unicode(read, word, encoding):
    text = PLAIN.replace("Zoë", word)
    for content in (text.encode(encoding), text.encode()):
        assert read(content, encoding=encoding)["name"][0] == word


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        *[("Třebíč", "cp1250"), ("Płeć", "cp1250"), ("Liège", "cp1252"), ("Beşiktaş", "cp1254")],
        *[("Женский", "cp1251"), ("Ж", "cp1251"), ("нет", "cp1251"), ("女性", "shift_jis")],
    ],
)
def test_text_that_could_be_misread_needs_its_encoding_named(read, word, encoding):
    content = PLAIN.replace("Zoë", word).encode(encoding)
    with pytest.raises(InputError, match="--encoding"):
        read(content)
    assert read(content, encoding=encoding)["name"][0] == word


@pytest.mark.parametrize("separator", "\t|;")
def test_prose_is_not_split_at_its_blanks(read, separator):
    rows = [("first note", "last note"), ("in pain", "no change"), ("seen today", "follow up")]
    assert read("\n".join(map(separator.join, rows))).rows() == rows[1:]


@pytest.mark.parametrize("suffix", ["dta", "sav", "xpt"])
def test_statistical_files(tmp_path, suffix):
    table = pl.DataFrame({"name": ["Zoe", "Al"], "dose": [0.0, None], "visits": [1200, 3]})
    path = tmp_path / f"table.{suffix}"
    getattr(pyreadstat, "write_" + suffix.replace("xpt", "xport"))(table, path)
    assert read_table(path).rows() == [("Zoe", 0, 1200), ("Al", None, 3)]


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed(read, suffix, module):
    packed = module.compress(PLAIN.encode())
    assert read(packed, f"table.csv.{suffix}").to_dicts() == ROWS
    with pytest.raises(InputError, match="cannot be read"):
        read(packed[:-9], f"table.csv.{suffix}")


def test_zip_and_parquet(tmp_path):
    pl.DataFrame(ROWS).write_parquet(tmp_path / "table.parquet")
    with zipfile.ZipFile(tmp_path / "table.zip", "w") as archive:
        archive.write(tmp_path / "table.parquet", "export/table.parquet")
    assert read_table(tmp_path / "table.parquet").to_dicts() == ROWS
    assert read_table(tmp_path / "table.zip").to_dicts() == ROWS


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index + 1, 1, row)
    return path


def test_workbook_keeps_its_numbers_under_a_title_and_behind_a_cover(tmp_path):
    rows = [["Report"], [], ["a", "b", "c"], [1.234, 1.5e-12, "1,5"], [2.345, 2, "2,5"]]
    path = workbook(tmp_path / "book.xlsx", cover=[["Read me"], ["Hello"]], data=rows)
    assert typed(read_table(path)).rows() == [(1.234, 1.5e-12, 1.5), (2.345, 2, 2.5)]


def test_two_tables_in_a_workbook_are_ambiguous(tmp_path):
    rows = [["a", "b"], [1, 2]]
    with pytest.raises(InputError, match="both hold tables"):
        read_table(workbook(tmp_path / "book.xlsx", north=rows, south=rows))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_quote_in_the_header_changes_no_row(read, end):
    body = end.join(["", "1,,x y", ",,", " 2, ,b ", "#3,'c,d\x0c", "NA,null,é", ""])
    assert read("a,b,c" + body).equals(read('"a",b,c' + body))


def test_quotes(read):
    assert read('a,b\n"x,\ny",1\n').rows() == [("x,\ny", 1)]
    assert read("a,b\n5'10\",1\n6',2\n").rows() == [("5'10\"", 1), ("6'", 2)]


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("", "t.csv", "empty"),
        ("a,b\n", "t.csv", "no rows"),
        pytest.param("a," * 10_000, "t.csv", "10,001 columns", id="wide"),
        ("63,male,1\n67,male,0\n", "t.csv", "column names"),
        ("a,b\n1,2\n1,2,3\n1,2\n", "t.csv", "Row 2 has more cells"),
        ('a,b\n"x,1\n6,y\n', "t.csv", "never closed"),
        ("a;b\n1,234;2\n", "t.csv", "'a'.*'1,234'.*thousands or decimals"),
        (PLAIN, "t.parquet", "cannot be read"),
        (PLAIN, "t.xlsx", "cannot be read"),
        (PLAIN, "t.dta", "cannot be read"),
        (PLAIN, "t.zip", "cannot be read"),
    ],
)
def test_refusals_name_the_file_and_the_cause(read, content, name, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read(content, name)


def test_a_misspelt_file_gets_a_suggestion(tmp_path):
    (tmp_path / "north.csv").write_text(PLAIN, "utf-8")
    with pytest.raises(InputError, match=r"Did you mean .*north\.csv"):
        read_table(tmp_path / "nroth.csv")


def test_stem(tmp_path):
    assert [stem(tmp_path / name) for name in ("st.mary.csv", "st.mary.csv.gz")] == ["st.mary"] * 2


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a,b\n,\n1,2\n\n \n,\n3,4\n,\n\n", [None, 1, None, 3]),
        ("\n\nTitle\n\na,b\n\n1,2\n,\n3,4\n,\nTotal,6\n", [1, None, 3]),
        ("a\n1\n\n3\n", [1, None, 3]),
        ("kind,a\nTotal,1\nPartial,2\nTotal,3\nTotal,4\n", [1, 2, 3, 4]),
    ],
)
def test_rows_keep_their_places(read, text, values):
    assert read(text)["a"].to_list() == values
