"""Two fair classifiers on LightGBM, which see the pooled rows and no group when they predict."""

import numpy as np
import pandas as pd
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from lightgbm import LGBMClassifier
from sklearn.metrics import recall_score, roc_auc_score

MEASURES = ("accuracy", "auc", "gap", "recall", "flagged")


def trees():
    return LGBMClassifier(n_jobs=1, verbose=-1)


def as_table(cohort, schema):
    """The encoded rows, with categories that LightGBM splits on natively, and each row's group."""
    table = pd.DataFrame(cohort.features.dense).add_prefix("number")
    first = schema.dense_width
    for index, category in enumerate(schema.categories):
        slots = len(category.values) + 1
        codes = cohort.features.codes[:, index] - first
        table[f"category{index}"] = pd.Categorical.from_codes(codes, range(slots))
        first += slots
    return table, cohort.labels.astype(int), cohort.stratum // 2


def difference(yes, group):
    return yes[group == 0].mean() - yes[group == 1].mean()


def measure(yes, scores, labels, group):
    figures = (
        np.mean(yes == labels),
        roc_auc_score(labels, scores),
        abs(difference(yes, group)),
        recall_score(labels, yes),
        yes.mean(),
    )
    return dict(zip(MEASURES, map(float, figures), strict=True))


def reduction(group, gap):
    # Its bound is on each group's distance from the overall rate.
    bound = gap * max(group.mean(), 1 - group.mean())
    return ExponentiatedGradient(trees(), DemographicParity(difference_bound=bound))


def exponentiated_gradient(training, held_out, gap):
    """Agarwal et al. (2018). Its score is the mixture of its members' probabilities."""
    (x, y, group), (x_new, *truth) = training, held_out
    fitted = reduction(group, gap).fit(x, y, sensitive_features=group)
    members = [(w, fitted.predictors_[t]) for t, w in fitted.weights_.items() if w > 0]
    scores = sum(weight * member.predict_proba(x_new)[:, -1] for weight, member in members)
    return measure(fitted.predict(x_new, random_state=0), scores, *truth)


def xian_zhao(training, held_out, gaps, shares):
    """Xian and Zhao (2024): yes where P(y=1|x) - t > λ·(P(a|x)/P(a) - P(b|x)/P(b)).

    For each share to flag (None for t = ½) and each gap, λ is the least that meets the gap on the
    training rows.
    """
    (x, y, group), (x_new, *truth) = training, held_out
    fitted = trees().fit(x, 2 * group + y)

    def parts(rows):
        joint = fitted.predict_proba(rows).reshape(-1, 2, 2)
        return joint[:, :, 1].sum(axis=1), joint.sum(axis=2) @ ([1, -1] / np.bincount(group))

    (risk, lean), (risk_new, lean_new) = parts(x), parts(x_new)

    def threshold(multiplier, share):
        return np.quantile(risk - multiplier * lean, 1 - share) if share else 0.5

    def trained_difference(multiplier, share):
        return difference(risk - multiplier * lean > threshold(multiplier, share), group)

    def at(gap, share):
        sign = np.sign(trained_difference(0, share))
        low, high = 0.0, float(len(y))
        for _ in range(24):
            middle = (low + high) / 2
            met = sign * trained_difference(sign * middle, share) <= gap
            low, high = (low, middle) if met else (middle, high)
        scores = risk_new - sign * high * lean_new
        return measure(scores > threshold(sign * high, share), scores, *truth)

    return [[at(gap, share) for gap in gaps] for share in shares]
