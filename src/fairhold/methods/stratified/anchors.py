"""What the coordinator's own rows and known shares add to the clients' reports."""

import numpy as np

from fairhold.arrays import Floats, ratio
from fairhold.federation.messages import Clients, Fields, Request, Task
from fairhold.federation.server import Server
from fairhold.methods.stratified.check import Report
from fairhold.metrics.sets import Sets
from fairhold.objectives.strata import BINARY, by_label


def at_reference(task: Task, report: Report, server: Server) -> Fields:
    """The task's answer on the reference rows, as one more client's. Without any, zeros."""
    setup, rows = server.setup, server.anchors.reference
    values = {"threshold": np.array(report.threshold)}
    request = Request(task.name, 0, report.parameters, setup.model.buffers, values)
    if rows is None:
        form = task.form(setup, request)
        return {name: np.zeros((1, *field.shape)) for name, field in form.items()}
    return task.answer(Clients(setup, rows, rows, min_rows=1), request)


def shares(
    counted: Floats, scores: Floats, reference: Floats, sets: Sets, server: Server
) -> Floats:
    """Each stratum's part in the loss, on any scale: as counted, unless an anchor gives it.

    `scores` and `reference` are the strata's means of σ(z), at the median client and on the
    reference rows.
    """
    anchors, rows = server.anchors, by_label(server.roll.mass, BINARY)
    if anchors.population is not None:
        return anchors.population
    if anchors.reference is None:
        return counted
    if anchors.labelled:
        return _completed(anchors.reference.mass[0], counted)
    # A group's mean score lies between its two labels' means, in the ratio of their shares. While
    # the scores do not tell the labels apart, that leans on the counts.
    (low, high), score = by_label(scores, BINARY).T, by_label(reference, BINARY)[:, 0]
    noise = ratio(1, by_label(anchors.reference.counts[0], BINARY)[:, 0], 1)
    reported = ratio(by_label(counted, BINARY)[:, 1], by_label(counted, BINARY).sum(axis=1))
    rate = ((high - low) * (score - low) + noise * reported) / ((high - low) ** 2 + noise)
    # The honest clients' own rate is that of one of the sets.
    no, yes = (sets.highest(each, rows.sum(axis=2))[0] for each in np.moveaxis(rows, 2, 0))
    rate = rate.clip(1 - no, yes)
    mix = by_label(anchors.reference.mass[0], BINARY)[:, :1] * np.column_stack([1 - rate, rate])
    return _completed(mix.ravel(), counted)


def _completed(mix: Floats, counted: Floats) -> Floats:
    """A stratum that the reference lacks keeps its counted share of the loss."""
    return np.where(mix > 0, mix, counted * ratio(mix.sum(), counted[mix > 0].sum(), 1))
