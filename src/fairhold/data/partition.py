"""Deal rows out to clients, and set some of each client's aside."""

from collections.abc import Sequence

import numpy as np

from fairhold.arrays import Bools, Floats, Ints, generator
from fairhold.errors import InputError


def dirichlet_split(
    stratum: Ints, clients: int, alpha: float, random: np.random.Generator, at_least: int = 2
) -> Ints:
    """Each row's client. Each stratum is shared out in proportions drawn from Dirichlet(alpha).

    A client left with fewer than `at_least` rows is topped up at random from the others' spare
    rows, so the split ends at once, however small alpha is.
    """
    if clients * at_least > len(stratum):
        raise InputError(
            f"{len(stratum):,} rows cannot give {clients:,} clients at least {at_least} rows "
            "each. Ask for fewer with --clients."
        )
    sizes = np.bincount(stratum)
    counts = random.multinomial(sizes, random.dirichlet(np.full(clients, alpha), len(sizes)))
    totals = counts.sum(axis=0)
    lacking = np.maximum(at_least - totals, 0)
    if lacking.any():
        taken = random.multivariate_hypergeometric(np.maximum(totals - at_least, 0), lacking.sum())
        spare = np.zeros(len(sizes), int)
        for donor in np.flatnonzero(taken):
            given = random.multivariate_hypergeometric(counts[:, donor], taken[donor])
            counts[:, donor] -= given
            spare += given
        strata = random.permutation(np.repeat(np.arange(len(sizes)), spare))
        np.add.at(counts, (strata, np.repeat(np.arange(clients), lacking)), 1)
    client = np.empty(len(stratum), np.int32)
    for rows, shares in zip(_rows_of(stratum, len(sizes)), counts, strict=True):
        client[rows] = random.permutation(np.repeat(np.arange(clients), shares))
    return client


def hold_out(
    client: Ints, names: Sequence[str], share: float, seed: int, draws: Floats | None = None
) -> Bools:
    """The rows kept for evaluation. Each client draws its own, as it would at its site.

    A row that has its person's draw, between 0 and 1, goes by that. The others have NaN.
    """
    held_out = np.zeros(len(client), bool)
    for name, rows in zip(names, _rows_of(client, len(names)), strict=True):
        size = min(round(share * len(rows)), len(rows) - 1)
        random = generator(seed, "holdout", name)
        held_out[random.choice(rows, size, replace=False, shuffle=False)] = True
        if draws is not None and len(tied := rows[~np.isnan(draws[rows])]):
            held_out[tied] = draws[tied] < share
            held_out[rows] &= not held_out[rows].all()
    return held_out


def _rows_of(owner: Ints, owners: int) -> list[Ints]:
    """Each owner's rows, in order."""
    order = np.argsort(owner.astype(np.min_scalar_type(owners)), kind="stable")
    return np.split(order, np.bincount(owner, minlength=owners).cumsum()[:-1])
