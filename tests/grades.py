"""A small synthetic federation whose label has more than two classes."""

import numpy as np
import polars as pl
from clinics import train_on


def graded(rows=2100, seed=0, *, classes=3, sites="abcdefg"):
    """Rows in which men, whom `height` gives away, have the last class far more often than women,
    who have each of the others more often."""
    random = np.random.default_rng(seed)
    group = random.integers(2, size=rows)
    last = random.random(rows) < np.array([0.5, 1.6])[group] / classes
    grade = np.where(last, classes - 1, random.integers(classes - 1, size=rows))
    return pl.DataFrame(
        {
            "site": np.array(list(sites))[random.integers(len(sites), size=rows)],
            "sex": np.array(["F", "M"])[group],
            "height": random.normal(163 + 14 * group, 7).round(1),
            "marker": random.normal(1.8 * grade).round(2),
            "pain": [f"level {each}" for each in grade + random.integers(2, size=rows)],
            "ward": random.choice(["heart", "lung", "skin"], rows, p=[0.4, 0.4, 0.2]),
            "grade": [f"class {each}" for each in grade],
        }
    )


def train_classes(frame=None, **changes):
    """A run on `graded` rows, with a client for each site."""
    values = {"label": "grade", "multiclass": True, "model": "logistic"} | changes
    return train_on(graded() if frame is None else frame, **values)
