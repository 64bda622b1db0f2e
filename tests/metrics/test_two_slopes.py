"""Calibration from histograms, against scikit-learn on the rows."""

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from fairhold.federation.release import GRID
from fairhold.metrics.calibration import calibrate, calibrated


def test_histograms_give_the_fit_that_the_rows_do():
    random = np.random.default_rng(0)
    logits = random.normal(-1, 2, 20_000)
    sides = np.column_stack([logits.clip(max=0), logits.clip(0)])
    labels = (random.random(len(logits)) < expit(sides @ [1.3, 0.6] + 0.4)).astype(int)
    survival = np.array([(logits[labels == y, None] >= GRID).mean(axis=0) for y in (0, 1)])
    found = calibrate(survival, np.bincount(labels), np.arange(2), GRID)
    expected = LogisticRegression(C=1e6).fit(sides, labels).predict_proba(sides)[:, 1]
    np.testing.assert_allclose(calibrated(logits, found), expected, atol=0.003)
