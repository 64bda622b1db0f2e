"""The server's side of privacy: how far the clients' figures can be from the exact ones."""

from collections.abc import Iterable
from math import ceil, sqrt
from statistics import NormalDist

from fairhold.arrays import Floats
from fairhold.federation.messages import Task
from fairhold.federation.release import Noise
from fairhold.federation.tasks import CENSUS, EVALUATION
from fairhold.metrics.bound import RISK
from fairhold.models.base import Model
from fairhold.privacy.clipping import Clip
from fairhold.privacy.plan import Plan
from fairhold.privacy.settings import PrivacySettings


def noise_of(
    settings: PrivacySettings, tasks: Iterable[Task], model: Model, frequencies: Floats
) -> Noise:
    """What the guard that these settings call for adds."""
    if settings.privacy_epsilon:
        return _PrivateNoise(settings, Plan.of(settings, tasks), Clip.by_rarity(model, frequencies))
    return _ProtectedNoise(Clip.ball(model)) if settings.protect else Noise()


class _ProtectedNoise(Noise):
    def __init__(self, clip: Clip) -> None:
        self._deviation = clip.protection * clip.reach

    def sums(self, task: str, field: str) -> float:
        return self._deviation

    def notes(self, margin: float) -> list[str]:
        return [
            "Each client clipped its rows and added noise to its vectors, which is not "
            "differential privacy. A stratum with too few training or held-out rows at a client "
            "is left out of those figures, and the bounds allow for the rows that it may hold."
        ]


class _PrivateNoise(Noise):
    def __init__(self, settings: PrivacySettings, plan: Plan, clip: Clip) -> None:
        self._settings, self._plan, self._clip = settings, plan, clip
        self.rounds = plan.rounds

    def counts(self, task: str, field: str) -> float:
        return self._plan.deviation(task, field)

    def sums(self, task: str, field: str) -> Floats:
        return self._clip.widths * self._plan.deviation(task, field)

    def rows_needed(self, cells: int, target: float) -> int:
        # Two groups, and a count of rows and one of yeses in each cell.
        deviation = self._training_counts * sqrt(2 * cells * (1 + 0.5**2))
        return ceil(NormalDist().inv_cdf(0.95) * deviation / max(target / 2, 1e-9))

    @property
    def _training_counts(self) -> float:
        return max(self.counts(CENSUS.name, "rows"), self.counts(EVALUATION.name, "positives"))

    def notes(self, margin: float) -> list[str]:
        settings = self._settings
        covered = (
            "Rows in a group that the schema does not declare are in no figure."
            if settings.schema
            else "A group that is small at every client could not be named, and no gap or bound "
            "covers it: declare the groups with --schema to be sure of them."
        )
        training, held_out = self._training_counts, self.counts(EVALUATION.name, "held_out_rows")
        return [
            f"Each client's messages are differentially private for each of its rows, at "
            f"ε = {settings.privacy_epsilon:g}, δ = {settings.privacy_delta:g}. {covered}",
            f"Every count is noisy. A client's count in a stratum is typically off by "
            f"{training:.1f} training rows or {held_out:.1f} held-out rows, which the intervals "
            f"leave out. The estimate includes {margin:.3f} for the noise. The bounds allow for "
            f"it, and hold with probability {1 - RISK:.1%}.",
        ]
