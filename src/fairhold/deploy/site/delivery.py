"""What a site keeps of a finished run: the model, and how it treats the site's own rows."""

from pathlib import Path

import msgspec

from fairhold.data.cohort import Cohort
from fairhold.deploy.protocol import Delivery
from fairhold.metrics.counts import Counts
from fairhold.metrics.evaluation import Reading, evaluate
from fairhold.models import MODELS
from fairhold.objectives.binary import decide
from fairhold.settings import Settings
from fairhold.storage import write_atomically
from fairhold.trained import MODEL_FILE, TrainedModel


def keep(delivery: Delivery, settings: Settings, held_out: Cohort, folder: Path) -> None:
    """Write the model, and its exact figures on the held-out rows. These never leave the site."""
    write_atomically(folder / MODEL_FILE, delivery.model)
    module = None if settings.model in MODELS else settings.model
    trained = TrainedModel.load(folder, module=module)
    logits = trained.model.logits(trained.parameters, held_out.features)
    counts = held_out.counts[0].astype(float), held_out.cell_sums(decide(logits))[0]
    evaluation = evaluate(Counts.of(*counts), Reading(trained.schema.strata))
    write_atomically(folder / "held-out.json", msgspec.json.format(msgspec.json.encode(evaluation)))
