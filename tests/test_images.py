"""Images as arrays, through each front door."""

import numpy as np
import polars as pl
import pytest
import torch
from click.testing import CliRunner
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from torch import nn

import fairhold
from fairhold import InputError, Settings, simulate, sites_from_images
from fairhold.cli import main
from fairhold.export import to_onnx

DIGITS = load_digits()
IMAGES, LABELS = (DIGITS.images * 15).astype(np.uint8), DIGITS.target
FEW = {"images": IMAGES[:300], "labels": LABELS[:300]}
WITH_TEST = {
    "images": IMAGES[:1400],
    "labels": LABELS[:1400],
    "test_images": IMAGES[1400:],
    "test_labels": LABELS[1400:],
}


def train(arrays, module=None, **settings):
    settings = Settings(**{"method": "fedavg", "rounds": 2, "clients": 4} | settings)
    return simulate(settings, sites=sites_from_images(arrays, settings), module=module)


def cnn(shape, classes):
    size = 4 * shape[1] * shape[2]
    layers = nn.Conv2d(shape[0], 4, 3, padding=1), nn.ReLU(), nn.Flatten(), nn.Linear(size, classes)
    return nn.Sequential(*layers)


def test_the_test_set_is_what_is_scored_and_the_default_model_nears_scikit_learn():
    run = train(WITH_TEST, rounds=60, learning_rate=1.0)
    right = run.model.predict(IMAGES[1400:]) == LABELS[1400:].astype(str)
    assert run.result.accuracy == pytest.approx(right.mean())
    assert run.result.evaluation.accuracy.rows == len(right)
    rows = IMAGES.reshape(-1, 64) / 255
    central = LogisticRegression(max_iter=500).fit(rows[:1400], LABELS[:1400])
    assert run.result.accuracy > central.score(rows[1400:], LABELS[1400:]) - 0.03
    assert run.model.model.size == 10 * 65  # with the corners, which are always blank


def test_a_module_gets_the_pixels_unchanged_in_torch_s_order_past_a_table_s_limits(tmp_path):
    images = np.random.default_rng(0).normal(50, 30, (60, 70, 60, 3)).astype(np.float32)
    run = train({"images": images, "labels": np.arange(60) % 3}, cnn, rounds=1, learning_rate=1e-9)
    run.model.save(tmp_path / "model")
    model = fairhold.load(tmp_path / "model", module=cnn)
    expected = model.torch_module()(torch.tensor(images).permute(0, 3, 1, 2)).detach()
    np.testing.assert_allclose(model.logits(images), expected, atol=1e-2)


def test_groups_clients_and_a_class_that_one_client_holds_alone():
    clients = np.array(["north", "south", "west"])[LABELS[:300] % 3]
    groups = np.where(np.arange(300) % 2, "left", "right")
    run = train(FEW | {"clients": clients, "groups": groups}, method="median")
    assert [each.name for each in run.result.clients] == ["north", "south", "west"]
    assert run.model.schema.classes == tuple("0123456789")
    assert list(run.result.gaps) == ["group"]


def test_test_images_are_dealt_to_the_named_clients():
    arrays = WITH_TEST | {"clients": np.arange(1400) % 3}
    sites = sites_from_images(arrays, Settings())
    assert (sites.held_out == (np.arange(len(LABELS)) >= 1400)).all()
    assert np.bincount(sites.client[1400:]).min() > 100


def test_one_class_against_the_rest():
    with pytest.raises(InputError, match="no label"):
        train(FEW | {"labels": np.array(["", *map(str, LABELS[1:300])])}, positive="3")
    assert train(FEW, positive="3").model.logits(IMAGES[:7]).shape == (7,)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"images": IMAGES[:300].reshape(300, 64)}, "N × H × W"),
        ({"images": IMAGES[:0]}, "empty"),
        ({"images": np.where(np.arange(300)[:, None, None] == 7, np.nan, IMAGES[:300])}, "index 7"),
        ({"labels": LABELS[:299]}, "each of 300 images"),
        ({"labels": np.r_[np.nan, LABELS[1:300]]}, "missing value"),
        ({"labels": np.array(["", *map(str, LABELS[1:300])])}, "cannot be the name of a class"),
        ({"groups": LABELS[:300] % 2, "test_groups": LABELS[:5]}, "'test_images' is missing"),
        ({"group": LABELS[:300]}, "groups"),
        ({"test_images": IMAGES[:5]}, "'test_labels' is missing"),
        ({"test_images": IMAGES[:5, :7], "test_labels": LABELS[:5]}, "must be 8 × 8"),
        ({"test_images": IMAGES[:5] / 255, "test_labels": LABELS[:5]}, "training are uint8"),
        ({"images": IMAGES[:300, None]}, "channels come last"),
    ],
)
def test_bad_arrays_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        sites_from_images(FEW | change, Settings())


@pytest.mark.parametrize(("seen", "later"), [(IMAGES, IMAGES / 255), (IMAGES / 255, IMAGES)])
def test_images_on_another_scale_than_in_training_are_not_predicted(seen, later):
    model = train(FEW | {"images": seen[:300]}).model
    with pytest.raises(InputError, match="divided by 255"):
        model.predict(later)


def test_files_that_are_pickled_or_damaged_are_refused(tmp_path):
    np.savez(tmp_path / "pickled.npz", images=IMAGES[:2], labels=np.array([{}, {}]))
    (tmp_path / "text.npz").write_text("images")
    for name in ("pickled.npz", "text.npz", "absent.npz"):
        with pytest.raises(InputError, match="cannot be read"):
            simulate(Settings(data=(str(tmp_path / name),)))


def test_what_is_for_tables_refuses_a_model_of_images():
    model = train(FEW).model
    with pytest.raises(InputError, match="images of 8 × 8"):
        model.predict(pl.DataFrame({"x": [1.0]}))
    with pytest.raises(InputError, match="not for images"):
        model.reasons(IMAGES)
    with pytest.raises(InputError, match="ONNX"):
        to_onnx(model)


@pytest.mark.parametrize("privacy", [{"protect": True}, {"privacy_epsilon": 3.0}])
def test_nothing_moves_test_images_into_training(privacy):
    with pytest.raises(InputError, match="images"):
        train(WITH_TEST, method="stratified", **privacy)


def test_the_commands_train_and_predict(tmp_path):
    file, run, out = (str(tmp_path / name) for name in ("digits.npz", "run", "out.csv"))
    np.savez(file, images=IMAGES, labels=LABELS)
    for command in (["train", file, "--out", run], ["predict", run, file, "--out", out]):
        done = CliRunner().invoke(main, command, catch_exceptions=False)
        assert done.exit_code == 0, done.output
    assert (pl.read_csv(out)["prediction"].to_numpy() == LABELS).mean() > 0.8


def test_a_sweep_of_ten_classes_runs_and_resumes(tmp_path):
    np.savez(tmp_path / "digits.npz", **FEW)
    grid = {"data": str(tmp_path / "digits.npz"), "methods": ["constant", "median"], "clients": 4}
    done = fairhold.sweep(grid, tmp_path / "runs", workers=0)
    constant, median = done.table["accuracy"]
    assert constant < 0.2 < 0.7 < median
    assert fairhold.sweep(grid, tmp_path / "runs", workers=0).reused == 2
