import numpy as np
import polars as pl
import pytest

from fairhold.data.encoding import encode_sites
from fairhold.data.reference import read_reference
from fairhold.errors import InputError

ROW = pl.int_range(pl.len())


def test_each_weight_stays_with_its_row_and_is_no_feature(patients, federate):
    sites, schema = federate(patients.with_columns(w=pl.col("age") / 10), weight="w")
    assert "w" not in schema.columns
    age = schema.quantities[0]
    for cohort in encode_sites(sites, schema):
        ages = cohort.features.dense[:, 0] * age.scale + age.centre
        assert np.allclose(cohort.weights, ages / 10, atol=1e-4)


@pytest.mark.parametrize("bad", [None, -1.0, np.inf, np.nan])
def test_a_weight_that_is_not_one_is_refused(patients, federate, bad):
    frame = patients.with_columns(w=pl.when(ROW == 6).then(bad).otherwise(1.0))
    with pytest.raises(InputError, match=r"'w'.*row 7"):
        federate(frame, weight="w")


def test_reference_rows_with_and_without_labels(patients, federate, tmp_path):
    _, schema = federate(patients)
    path = tmp_path / "trusted.csv"
    patients.write_csv(path)
    cohort, labelled = read_reference(path, schema)
    expected = patients.group_by("sex", "ill").len().sort("sex", "ill")["len"].to_numpy()
    assert labelled
    assert cohort.counts.tolist() == [expected.tolist()]

    patients.drop("ill").write_csv(path)
    cohort, labelled = read_reference(path, schema)
    assert not labelled
    assert cohort.counts.tolist() == [[expected[:2].sum(), 0, expected[2:].sum(), 0]]

    patients.drop("age").write_csv(path)
    with pytest.raises(InputError, match=r"trusted\.csv.*'age'"):
        read_reference(path, schema)
