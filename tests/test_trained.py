import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from clinics import patients, train_on

from fairhold import InputError, load, trained

SAVED = Path(__file__).with_name("fixtures") / "version-1"


@pytest.fixture(scope="module")
def model():
    return train_on(patients()).model


@pytest.fixture
def file(model, tmp_path):
    model.save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("name", ["logistic", "mlp"])
def test_case_24_predicting_twice_and_after_loading_is_identical(name, tmp_path):
    model, rows = train_on(patients(), model=name).model, patients(300, seed=1)
    model.save(tmp_path / "model.safetensors")
    loaded = load(tmp_path)
    assert set(model.predict(rows)) == {"no", "yes"}
    for other in (model, loaded):
        np.testing.assert_array_equal(other.predict(rows), model.predict(rows))
        np.testing.assert_array_equal(other.scores(rows), model.scores(rows))
    assert loaded.to_bytes() == model.to_bytes()


def test_a_model_of_version_1_still_gives_its_scores():
    rows = pl.read_csv(SAVED / "scored.csv")
    np.testing.assert_allclose(load(SAVED).scores(rows), rows["score"], atol=1e-6)


def test_a_cut_file_is_refused(file):
    whole = file.read_bytes()
    for length in range(0, len(whole), 23):
        file.write_bytes(whole[:length])
        with pytest.raises(InputError, match="damaged"):
            load(file)


def test_a_change_to_any_byte_is_refused(file):
    whole = file.read_bytes()
    for place in range(len(whole)):
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with pytest.raises(InputError):
            load(file)


def test_a_later_version_asks_for_an_upgrade(file):
    header = json.dumps({"version": 3, "model": {"of": "another shape"}})
    safetensors.numpy.save_file({}, file, {"fairhold": header})
    with pytest.raises(InputError, match="Upgrade"):
        load(file)


def test_another_librarys_file_and_no_file_are_named(file, tmp_path):
    safetensors.numpy.save_file({"weight": np.ones(3)}, file)
    with pytest.raises(InputError, match="not a fairhold model"):
        load(file)
    with pytest.raises(InputError, match="no model at"):
        load(tmp_path / "elsewhere")


def test_loading_runs_no_code_that_the_file_names(model, tmp_path):
    script, proof = tmp_path / "net.py", tmp_path / "ran"
    script.write_text(f"open({str(proof)!r}, 'w')")
    trained.TrainedModel(model.schema, f"{script}:build", model.model, model.parameters).save(
        tmp_path / "model.safetensors"
    )
    with pytest.raises(InputError, match="Supply the module"):
        load(tmp_path)
    assert not proof.exists()


def test_a_torch_model_keeps_its_frozen_layer_and_its_buffers(tmp_path):
    from torch import nn

    def network(width, hidden=4):
        frozen = nn.Linear(width, hidden).requires_grad_(False)
        return nn.Sequential(frozen, nn.BatchNorm1d(hidden), nn.Linear(hidden, 1))

    from fairhold import FederatedClassifier

    rows = patients(400)
    X = rows.select("marker").to_numpy()
    fitted = FederatedClassifier(model=network(1), rounds=3, max_gap=1, n_clients=3)
    fitted.fit(X, rows["ill"], sensitive_features=rows["sex"]).save(tmp_path)
    loaded = FederatedClassifier.load(tmp_path, module=network(1))
    np.testing.assert_array_equal(loaded.predict_proba(X), fitted.predict_proba(X))
    assert isinstance(loaded.model_.torch_module()[1], nn.BatchNorm1d)
    with pytest.raises(InputError, match="Supply the module"):
        load(tmp_path)
    with pytest.raises(InputError):
        load(tmp_path, module=network(1, hidden=5))
