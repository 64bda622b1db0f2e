import csv
import errno
import io
import json
import os
from pathlib import Path

import polars as pl
import pytest
from clinics import patients, train_on

from fairhold import InputError, load, load_result, write_run
from fairhold.outputs import RUN_FILES, encode_table, prepare_folder
from fairhold.schema.declared import read_schema
from fairhold.storage import write_atomically

SAVED = Path(__file__).with_name("fixtures") / "version-1"


@pytest.fixture(scope="module")
def run():
    return train_on(patients())


@pytest.fixture
def folder(run, tmp_path):
    write_run(run, tmp_path)
    return tmp_path


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_a_run_reads_back_as_it_was(run, folder):
    assert contents(folder).keys() == set(RUN_FILES)
    assert load_result(folder) == run.result
    assert read_schema(folder) == run.model.schema


def test_files_of_version_1_are_still_read():
    written = json.loads((SAVED / "result.json").read_text())
    assert load_result(SAVED).bound == written["bound"]
    assert read_schema(SAVED) == load(SAVED).schema


def test_a_result_may_be_laid_out_again(run, folder):
    file = folder / "result.json"
    file.write_text(json.dumps(json.loads(file.read_text()), sort_keys=True))
    assert load_result(file) == run.result


@pytest.mark.parametrize(
    ("change", "message"),
    [({"bound": 0.0}, "changed"), ({"version": 3}, "Upgrade"), ({"version": None}, "not a fair")],
)
def test_an_edited_result_is_refused(folder, change, message):
    file = folder / "result.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(InputError, match=message):
        load_result(folder)


@pytest.mark.parametrize("text", [b"", b'{"version": 1, "accu', b"[]", b'{"a": "\xff"}'])
def test_a_broken_result_is_refused(folder, text):
    (folder / "result.json").write_bytes(text)
    with pytest.raises(InputError, match="damaged"):
        load_result(folder)


@pytest.mark.parametrize("room", range(len(RUN_FILES)))
def test_a_full_disk_leaves_the_earlier_run_whole(folder, monkeypatch, room):
    before, other, files = contents(folder), train_on(patients(400, seed=1)), iter(range(room))

    def fsync(descriptor):
        if next(files, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        write_run(other, folder)
    assert contents(folder) == before


def test_a_file_cannot_be_the_output_folder(folder):
    with pytest.raises(InputError, match="cannot be the output folder"):
        prepare_folder(folder / "result.json", overwrite=True)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="There are no named pipes here")
def test_a_link_and_a_pipe_are_written_through_and_not_replaced(tmp_path):
    link, pipe = tmp_path / "link", tmp_path / "pipe"
    link.symlink_to(tmp_path / "target")
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(link, b"one")
        write_atomically(pipe, b"two")
        assert ((tmp_path / "target").read_bytes(), reader.read()) == (b"one", b"two")
    assert link.is_symlink()
    assert pipe.is_fifo()


def exported(values, dtype=pl.String):
    table = pl.DataFrame({"=heading()": pl.Series(values, dtype=dtype), "n": -1.5})
    return list(csv.reader(io.StringIO(encode_table(table).decode(), newline="")))


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_formulas_are_exported_as_text(dtype):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1+1", "\t=1+1", "\r=1+1", "-inf"]
    assert exported(formulas, dtype) == [
        ["'=heading()", "n"],
        *([f"'{each}", "-1.5"] for each in formulas),
    ]


def test_ordinary_values_are_exported_as_they_are():
    values = [">50K", "<=50K", "-1", "+1", "-1e-3", "yes", "-", "+", "a=b", 'a,"b"', "<script>"]
    assert [row[0] for row in exported([*values, None])[1:]] == [*values, ""]


def test_a_result_beside_another_model_is_refused(folder):
    train_on(patients(400, seed=1)).model.save(folder / "model.safetensors")
    with pytest.raises(InputError, match="describes another model"):
        load_result(folder)


@pytest.mark.parametrize("moves", range(len(RUN_FILES)))
def test_a_stop_while_files_are_replaced_never_mixes_two_runs(folder, monkeypatch, moves):
    before, move, left = contents(folder), Path.replace, iter(range(moves))

    def stop_at_last(source, target):
        if target.parent == folder and next(left, None) is None:
            raise KeyboardInterrupt
        return move(source, target)

    monkeypatch.setattr(Path, "replace", stop_at_last)
    with pytest.raises(KeyboardInterrupt):
        write_run(train_on(patients(400, seed=1)), folder)
    assert len({data == before[name] for name, data in contents(folder).items()}) == 1
