"""The two ways of letting figures out with noise: the default protection, and a budget."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from fairhold.arrays import Array, Floats
from fairhold.data.cohort import Cohort
from fairhold.federation.messages import Clients, Fields, Request, Setup
from fairhold.federation.release import GRID, Release, by_field
from fairhold.privacy.clipping import Clip
from fairhold.privacy.gaussian import Gaussian
from fairhold.privacy.ledger import OverBudget
from fairhold.privacy.plan import Plan
from fairhold.privacy.small_counts import blend_scores
from fairhold.storage import pack

KNOTS = np.arange(0, len(GRID), 8)
"""The thresholds that a private histogram counts at. Every further bin would add its own noise."""


class _ClippedRelease(Release, ABC):
    """Sums of clipped rows. In units of the clip's widths, one row moves a sum by 1 at most."""

    def means(
        self, clients: Clients, request: Request, fields: tuple[str, ...], coefficients: Floats
    ) -> Fields:
        cohort, model = clients.cohort, clients.setup.model
        clip = self._clip(clients.setup)
        clipped = clip.coefficients(fields, coefficients) * clip.weights(cohort.features)
        sums = model.gradients(np.zeros(model.size), cohort.features, clipped, cohort.cell_offsets)
        rows = self._enrolled(clients)
        sent, divisor = (rows >= clients.min_rows)[..., None], np.maximum(rows, 1)[..., None]
        # Not a product with 0, whose sign would be that of the hidden sum.
        sums = np.where(sent, sums.reshape(len(fields), *rows.shape, -1), 0.0) / clip.widths
        noisy = {}
        for name, each in by_field(fields, sums).items():
            widths = np.tile(clip.widths, fields.count(name))
            noisy[name] = np.where(sent, self._noisy(clients, name, each) * widths / divisor, 0.0)
        return noisy

    @abstractmethod
    def _clip(self, setup: Setup) -> Clip:
        """How rows are clipped."""

    @abstractmethod
    def _enrolled(self, clients: Clients) -> Floats:
        """The counts that the server knows, and that sums are divided by."""

    @abstractmethod
    def _noisy(self, clients: Clients, name: str, sums: Floats) -> Floats:
        """Sums that one row moves by 1 at most, with noise."""


@dataclass(frozen=True)
class ProtectedRelease(_ClippedRelease):
    """Counts are exact in a cell of at least `min_rows` rows. A smaller one is sent as empty."""

    secret: bytes

    def hidden(self, clients: Clients) -> int:
        return clients.min_rows - 1

    def people(self, clients: Clients, cohort: Cohort) -> Floats:
        return super().people(clients, cohort) * (cohort.counts >= clients.min_rows)

    def count(
        self, clients: Clients, cohort: Cohort, request: Request, field: str, chosen: Array
    ) -> Floats:
        shown = cohort.counts >= clients.min_rows
        return cohort.cell_sums(chosen) * np.repeat(shown, len(np.atleast_2d(chosen)), axis=1)

    def survival(
        self, clients: Clients, cohort: Cohort, request: Request, field: str, logits: Floats
    ) -> Floats:
        finite = np.nan_to_num(logits, nan=-np.inf).clip(2 * GRID[0], 2 * GRID[-1])
        blended = blend_scores(finite, cohort.cell_offsets, clients.min_rows)
        return cohort.survival(blended, GRID) * (cohort.counts >= clients.min_rows)[..., None]

    def _clip(self, setup: Setup) -> Clip:
        return Clip.ball(setup.model)

    def _enrolled(self, clients: Clients) -> Floats:
        return self.people(clients, clients.cohort)

    def _noisy(self, clients: Clients, name: str, sums: Floats) -> Floats:
        """The noise is a secret function of the exact sums. So asking again averages nothing out,
        and subtracting the answers of two tables does not cancel it."""
        subjects = (pack((*each, name)) for each in zip(clients.cohort.names, sums, strict=True))
        draws = (Gaussian.keyed(self.secret, subject) for subject in subjects)
        pairs = zip(draws, sums, strict=True)
        clip = self._clip(clients.setup)
        deviation = clip.protection / float(clip.axes[0])
        return np.stack([draw.add(own, deviation) for draw, own in pairs])


@dataclass(frozen=True)
class PrivateRelease(_ClippedRelease):
    """One answer under a budget. Each field that the plan pays for may leave once."""

    plan: Plan
    task: str
    noise: Gaussian
    rows: Floats | None
    """The noisy counts that were enrolled. The true ones never scale or limit a figure."""
    _sent: set[str] = field(default_factory=set)

    def people(self, clients: Clients, cohort: Cohort) -> Floats:
        return self.noise.count(cohort.counts, self._deviation("rows", cohort is clients.held_out))

    def count(
        self, clients: Clients, cohort: Cohort, request: Request, field: str, chosen: Array
    ) -> Floats:
        held_out = cohort is clients.held_out
        shares = np.atleast_2d(np.nan_to_num(chosen).clip(0, 1))
        exact = cohort.cell_sums(shares / np.maximum(shares.sum(axis=0), 1))
        noisy = self.noise.count(exact, self._deviation(field, held_out))
        if held_out or self.rows is None:
            return noisy
        return np.minimum(noisy, np.repeat(self.rows, len(shares), axis=1))

    def survival(
        self, clients: Clients, cohort: Cohort, request: Request, field: str, logits: Floats
    ) -> Floats:
        held_out = cohort is clients.held_out
        reaching = cohort.survival(logits, GRID[KNOTS])
        bins = -np.diff(reaching, prepend=cohort.counts[..., None], append=0)
        bins = self.noise.add(bins, self._deviation(field, held_out))
        rows = bins.sum(axis=-1).clip(0) if held_out or self.rows is None else self.rows
        bins += (rows - bins.sum(axis=-1))[..., None] / bins.shape[-1]
        reaching = np.sort(bins[..., :0:-1].cumsum(axis=-1))[..., ::-1].clip(0, rows[..., None])
        places = np.arange(len(GRID))
        between = np.array([np.interp(places, KNOTS, knot) for knot in np.eye(len(KNOTS))])
        return np.asarray(np.rint(reaching @ between))

    def _clip(self, setup: Setup) -> Clip:
        return Clip.by_rarity(setup.model, setup.frequencies)

    def _enrolled(self, clients: Clients) -> Floats:
        if self.rows is None:
            raise OverBudget(f"The run's schedule has the census before any {self.task}.")
        return self.rows

    def _noisy(self, clients: Clients, name: str, sums: Floats) -> Floats:
        return self.noise.add(sums, self._deviation(name, held_out=False))

    def _deviation(self, name: str, held_out: bool) -> float:
        if name in self._sent or not self.plan.pays_for(self.task, name, held_out=held_out):
            raise OverBudget(f"The run's schedule has no further {name!r} in a {self.task}.")
        self._sent.add(name)
        return self.plan.deviation(self.task, name)
