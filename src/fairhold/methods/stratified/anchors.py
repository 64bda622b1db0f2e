"""What the coordinator's own rows and known shares add to the clients' reports."""

import numpy as np

from fairhold.arrays import Floats, ratio
from fairhold.federation.messages import Clients, Fields, Request, Task
from fairhold.federation.server import Server
from fairhold.methods.stratified.check import Report
from fairhold.metrics.sets import Sets


def at_reference(task: Task, report: Report, server: Server) -> Fields:
    """The task's answer on the reference rows, as one more client's. Without any, zeros."""
    setup, rows = server.setup, server.anchors.reference
    values = {"threshold": np.array(report.threshold)}
    request = Request(task.name, 0, report.parameters, setup.model.buffers, values)
    if rows is None:
        form = task.form(setup, request)
        return {name: np.broadcast_to(0.0, (1, *field.shape)) for name, field in form.items()}
    return task.answer(Clients(setup, rows, rows, min_rows=1), request)


def shares(
    counted: Floats, scores: Floats, reference: Floats, sets: Sets, server: Server
) -> Floats:
    """Each stratum's part in the loss, on any scale: as counted, unless an anchor gives it.

    `scores` holds each entry's mean σ(z) at the median client, and `reference` the gradients on the
    reference rows.
    """
    anchors, strata = server.anchors, server.setup.strata
    if anchors.population is not None:
        return anchors.population
    if anchors.reference is None:
        return counted
    if anchors.labelled:
        return _completed(anchors.reference.mass[0], counted)
    # A group's mean score is its labels' means, weighed by their shares. While the scores do not
    # tell the labels apart, a ridge regression for those shares leans on the counts.
    answers, table = len(strata.answers), strata.by_label(counted)
    means = scores.reshape(*table.shape, answers)
    wanted = (reference[:, -answers:] + strata.right).reshape(means.shape)[:, :1]
    reported = ratio(table, table.sum(axis=1, keepdims=True), 1 / strata.classes)[:, None]
    apart = means - means.mean(axis=1, keepdims=True)
    noise = ratio(1, strata.by_label(anchors.reference.counts[0])[:, :1, None], 1) / 2
    inverse = np.linalg.inv(apart.mT @ apart + noise * np.eye(answers))
    rates = (reported + (wanted - reported @ means) @ inverse @ apart.mT)[:, 0]
    # The honest clients' own rates are those of one of the sets.
    rows = strata.by_label(server.roll.mass)
    most = np.column_stack([sets.highest(each.T, rows.sum(axis=2))[0] for each in rows.T])
    rates = rates.clip(np.maximum(1 - most.sum(axis=1, keepdims=True) + most, 0), most)
    rates = ratio(rates, rates.sum(axis=1, keepdims=True))
    mix = strata.by_label(anchors.reference.mass[0])[:, :1] * rates
    return _completed(mix.ravel(), counted)


def _completed(mix: Floats, counted: Floats) -> Floats:
    """A stratum that the reference lacks keeps its counted share of the loss."""
    return np.where(mix > 0, mix, counted * ratio(mix.sum(), counted[mix > 0].sum(), 1))
