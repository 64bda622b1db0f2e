"""A site's answer to an audit, under its policy and behind its guard."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from fairhold.arrays import Bools
from fairhold.auditing.question import Answer, Question
from fairhold.auditing.site import score
from fairhold.data.sites import Sites
from fairhold.deploy.protocol import Inquiry, Refusal, Refused
from fairhold.deploy.site.bundle import Bundle
from fairhold.deploy.site.delivery import load_model, with_known_classes
from fairhold.deploy.site.table import Table, withheld_columns
from fairhold.privacy.choice import guard_for
from fairhold.privacy.settings import PrivacySettings
from fairhold.schema.classes import places_among, read_classes
from fairhold.schema.declared import declared_classes
from fairhold.schema.groups import read_membership
from fairhold.schema.labels import read_labels
from fairhold.settings import Settings
from fairhold.storage import write_atomically
from fairhold.tables.cells import Columns
from fairhold.tables.missing import parse_missing
from fairhold.tables.spelling import column_key
from fairhold.trained import MODEL_FILE, TrainedModel


def answer_audit(
    bundle: Bundle, table: Table, inquiry: Inquiry, run: str
) -> tuple[Answer, bool, list[str]]:
    """The sums, whether the model was trained on this very table, and notes that stay here."""
    question, policy = inquiry.question, table.policy
    policy.check_audit(question)
    privacy = PrivacySettings.of(question.settings)
    privacy.check_rows()
    guard = guard_for(privacy, (), bundle.secret, policy.min_rows)
    sites = table.read(policy.fill(Settings()), guard)
    models = []
    for number, contents in enumerate(inquiry.models):
        write_atomically(path := bundle.journal.folder / run / f"model-{number}", contents)
        models.append(load_model(path, question.settings))
    whole = table.whole(sites.settings)
    _check_reading(question, models, sites, whole)

    # A run's counts leave these rows out, so an audit's must, or the difference would count them.
    least, hidden = guard.least_rows(sites), guard.hidden_rows(sites)
    label = whole[policy.label]
    if policy.multiclass:
        labels = read_classes(label, declared_classes(sites.settings))[1]
    else:
        labels = read_labels(label, policy.positive)
    labelled = labels >= 0
    left_out = np.zeros(len(labelled), bool)
    left_out[labelled] = hidden
    if not privacy.exact:
        left_out |= _few_unlabelled(whole, policy.sensitive, ~labelled, least)
    rows = Columns(whole.frame.filter(~left_out), whole.origin)
    if models and question.settings.label:
        rows = Columns(with_known_classes(rows, models[0].schema), whole.origin)
    scored = score(question, rows, models, names=(table.site,))
    answer = scored.answers(guard.release, min_rows=least)[table.site]
    if left_out.any():
        answer = replace(answer, omitted=(least - 1) * _cells_in_a_stratum(question, sites))
    return answer, _trained_here(bundle, inquiry.models[:1], sites), scored.notes


def _check_reading(
    question: Question, models: Sequence[TrainedModel], sites: Sites, whole: Columns
) -> None:
    for schema in (model.schema for model in models):
        features = set(map(column_key, schema.columns))
        blanked = [
            code
            for code in sorted(set(schema.missing) - set(sites.settings.missing))
            if column_key(parse_missing(code)[0] or "") not in features
        ]
        if barred := [*withheld_columns(sites, schema), *blanked]:
            raise Refused(Refusal.SCORES, f"The model reads {barred[0]!r}.")
    for scorer in question.scorers:
        if not scorer.saved and scorer.threshold is not None and scorer.states_chances:
            scores = whole[scorer.name].numbers()
            if ((scores < 0) | (scores > 1)).any():
                raise Refused(Refusal.RANGE, f"The column is {scorer.name!r}.")


def _few_unlabelled(
    whole: Columns, sensitive: tuple[str, ...], unlabelled: Bools, least: int
) -> Bools:
    groups = read_membership(whole, sensitive).of_row
    return np.asarray(unlabelled & (np.bincount(groups, unlabelled)[groups] < least))


def _cells_in_a_stratum(question: Question, sites: Sites) -> int:
    """The most cells of the site's own that one stratum of the audit joins."""
    sides, source = 1 + bool(sites.held_out.any()), sites.sources[0]
    labels = len(source.classes)
    if question.settings.label:  # Those that the model lacks join the unlabelled.
        unknown = places_among(source.classes, question.classes) < 0
        labels = 1 + int(unknown.sum()) * question.settings.multiclass
    combinations = len(source.membership.combinations)
    coarser = len(question.settings.sensitive) < len(sites.settings.sensitive)
    return (sides * labels + 1) * (combinations if coarser else 1)


def _trained_here(bundle: Bundle, models: Sequence[bytes], sites: Sites) -> bool:
    kept = bundle.runs.glob(f"*/{MODEL_FILE}")
    runs = (
        bundle.journal.undertaking(path.parent.name) for path in kept if path.read_bytes() in models
    )
    return any(run and run.table_hashes == sites.hashes for run in runs)
