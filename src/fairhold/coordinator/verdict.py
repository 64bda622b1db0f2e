"""What a finished run establishes: on the honest clients' training rows, and for new people."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairhold.arrays import ratio
from fairhold.federation.messages import Replies
from fairhold.federation.method import Findings, State
from fairhold.federation.server import Server
from fairhold.metrics.bound import Claims
from fairhold.metrics.guarantee import Guarantee, establish
from fairhold.objectives.strata import Strata


def judge(
    server: Server, claims: Claims, evaluation: Replies, findings: Findings, state: State
) -> tuple[Guarantee, Guarantee | None, bool]:
    """Both guarantees, and whether they certify the model. An anchor can do so alone."""
    setup, anchors = server.setup, server.anchors
    own = establish(setup.constraints, claims)
    if findings.constant:
        own = replace(own, gap=0.0, ratio=None if own.ratio is None else 1.0, met=True)
        return own, own, True
    if refutation(server, state.disproved):
        return replace(own, gap=1.0, ratio=own.ratio and 0.0, met=False), None, False
    optimism = findings.optimism
    if optimism is not None:
        clients = replace(claims, optimism=optimism)
    elif setup.settings.holdout:
        clients = _held_out(claims, evaluation, setup.strata)
    else:
        return own, None, False
    clients = replace(clients, shares=server.known_shares)
    new = establish(setup.constraints, clients, new=True)
    certified = new.met and (own.met or anchors.population is not None)
    if certified or (rows := anchors.reference) is None:
        return own, new, certified
    yeses = rows.weighted(
        setup.objective.decide(setup.model.logits(state.parameters, rows.features))
    )
    reference = server.reference_claims(rows.cell_sums(yeses))
    evidence = [reference if anchors.measure(each) else clients for each in setup.constraints]
    anchored = establish(setup.constraints, evidence, new=True, compared=claims)
    return own, anchored if anchored.met or anchored.gap < new.gap else new, anchored.met


def refutation(server: Server, disproved: Sequence[int]) -> list[str]:
    """A note, if the run has itself shown an assumption of the bound to be false."""
    if len(disproved) <= server.tolerate and set(disproved).isdisjoint(server.anchors.trusted):
        return []
    names = ", ".join(server.names[client] for client in disproved)
    return [
        f"The reports of {names} were proved false, which --tolerate or --trust had ruled out. "
        "So no bound holds. Mend or remove those clients, and train again."
    ]


def _held_out(training: Claims, evaluation: Replies, strata: Strata) -> Claims:
    """Rows that the model never saw. Those of a silent client may have any predictions."""
    clients, there = len(training.rows), training.rows.any(axis=1, keepdims=True)
    rows = strata.per_entry(evaluation.spread("held_out_rows", clients, np.nan))
    rows = np.where(np.isnan(rows), training.rows, rows) * there
    positives = np.where(there, evaluation.spread("held_out_positives", clients, np.nan), 0)
    counts, share = Claims.of(rows, positives), ratio(rows, training.rows)
    # `people` stays, so that the same groups are compared.
    return replace(
        training,
        rows=rows,
        fewest=counts.fewest,
        most=counts.most,
        squares=np.where(training.rows > 0, share * training.squares, rows),
    )
