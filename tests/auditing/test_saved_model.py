import numpy as np
from clinics import patients, train_on

from fairhold import audit


def test_an_audit_weighs_the_rows_as_the_training_did():
    rows = patients(3000).with_columns(w=np.random.default_rng(0).lognormal(0, 1, 3000))
    run = train_on(rows, weight="w")

    def gaps(table, **options):
        return audit(run.model, table, trained=run.result, **options).gaps

    assert gaps(rows) == gaps(rows, weight="w") != gaps(rows, weight=None) == gaps(rows.drop("w"))
