"""What a site does with instructions from a coordinator that wants more than was agreed."""

import shutil

import numpy as np
import polars as pl
import pytest
from deploy.rehearsal import EXACT, MARKER
from msgspec.structs import replace

from fairhold.deploy.documents import write_document
from fairhold.deploy.protocol import (
    Heading,
    Instruction,
    Refusal,
    Reply,
    Terms,
    digest,
    seal,
    unseal,
)
from fairhold.errors import InputError
from fairhold.federation.messages import Request
from fairhold.models import build_model
from fairhold.privacy.guard import Guard
from fairhold.schema.agreement import agree
from fairhold.schema.definition import Category, Quantity
from fairhold.settings import Settings
from fairhold.storage import pack


class Interview:
    """Puts questions to the site a, as its coordinator."""

    def __init__(self, bench, **policy):
        self.bench = bench
        path = bench.consortium.bundle_of("a") / "policy.toml"
        write_document(path, replace(bench.consortium.policy, **policy))
        self.site = bench.restart("a")
        self.settings = bench.consortium.policy.fill(Settings())

    def instruction(self, terms, request=None, site="a"):
        number = request.round if request else 0
        heading = Heading("a" * 32, number, site, digest((terms, request)))
        return Instruction(heading, terms, request)

    def ask(self, terms, request=None):
        sealed = self.site.answer(seal(self.instruction(terms, request), self.bench.consortium.key))
        return unseal(sealed, Reply, self.site.bundle.key.public_key())

    def describe(self, **settings):
        return self.ask(Terms(replace(self.settings, **settings), 0))

    def terms(self, **settings):
        schema = agree([self.describe().summary], self.settings, 0)
        return Terms(replace(self.settings, **settings), 0, schema)


def request(terms, task, number=1, value=0.0, **values):
    arrays = {name: np.asarray(each) for name, each in values.items()}
    size = build_model(terms.settings.model, terms.schema).size
    return Request(task, number, np.full(size, value), np.empty(0), arrays)


@pytest.mark.parametrize(
    ("settings", "refusal"),
    [
        ({"sensitive": ("patient",)}, Refusal.SENSITIVE),
        ({"sensitive": ("sex", "age=37..37")}, Refusal.SENSITIVE),
        ({"label": "patient", "positive": f"{MARKER}-1"}, Refusal.LABEL),
        ({"positive": "<=50K"}, Refusal.LABEL),
        ({"holdout": 0.251}, Refusal.SPLIT),
        ({"seed": 1}, Refusal.SPLIT),
        ({"categorical": ("capital-gain",)}, Refusal.COLUMNS),
        ({"model": "os:abort"}, Refusal.CODE),
        ({"method": "fairfed+rule.py:f"}, Refusal.CODE),
        ({"options": {"fedavg.rule": "os:abort"}}, Refusal.CODE),
        ({"schema": "schema.json"}, Refusal.CODE),
        ({"data": ("adult",)}, Refusal.CODE),
        ({"client_column": "patient"}, Refusal.CODE),
        ({"attack": "sign-flip"}, Refusal.CODE),
        ({"reference": "rows.csv"}, Refusal.CODE),
        ({"protect": False}, Refusal.EXACT),
        ({"protect": None}, Refusal.EXACT),
        ({"method": "fedavg"}, Refusal.UNPROTECTED),
        ({"model": "mlp"}, Refusal.UNPROTECTED),
        ({"weight": "fnlwgt"}, Refusal.WEIGHT),
        ({"missing": ("sex=Female",)}, Refusal.MISSING),
        ({"person": "age"}, Refusal.PERSON),
    ],
    ids=str,
)
def test_the_policy_wins(bench, settings, refusal):
    reply = Interview(bench).describe(**settings)
    assert (reply.refusal, reply.summary) == (refusal, None)


@pytest.mark.parametrize("asked", [None, 3.5])
def test_a_run_outside_the_privacy_budget_is_refused(bench, asked):
    reply = Interview(bench, privacy_epsilon=3.0).describe(privacy_epsilon=asked)
    assert reply.refusal is Refusal.PRIVACY


def test_only_allowed_columns_and_common_categories_are_named(bench):
    summary = Interview(bench, columns=("age", "race"), min_rows=50).describe(drop=()).summary
    assert [column.name for column in summary.columns] == ["age", "race"]
    assert list(summary.columns[1].categories) == ["White"]


def test_a_schema_cannot_reach_a_column_that_was_not_offered(bench):
    interview = Interview(bench, protect=False)
    terms = interview.terms(protect=False, model="logistic")
    probes = Category("patient", (f"{MARKER}-1", f"{MARKER}-2")), Category("age", ("37", "38"))
    schema = replace(terms.schema, quantities=(Quantity("fnlwgt"),), categories=probes)
    terms = replace(terms, schema=schema)
    means = interview.ask(terms, request(terms, "report", threshold=0.0)).fields["gradients"]
    features = zip(schema.feature_names, means.any(axis=0), strict=False)
    assert [name for name, seen in features if seen] == ["patient (other)", "age (other)"]


def test_a_stratum_under_the_policys_minimum_is_sent_as_empty(bench):
    interview = Interview(bench, min_rows=100)
    terms = interview.terms()
    census = interview.ask(terms, request(terms, "census")).fields
    report = interview.ask(terms, request(terms, "report", 2, threshold=0.0)).fields
    rows = interview.site._work.clients.cohort.counts[0]
    assert ((rows >= 5) & (rows < 100)).any() and census["hidden"] == 99
    assert list(census["rows"]) == list(rows * (rows >= 100))
    assert list(report["gradients"].any(axis=1)) == list(rows >= 100)
    assert interview.describe().summary.rows == census["rows"].sum()


def test_coarser_groups_are_refused_where_their_counts_would_show_a_hidden_one(bench):
    interview = Interview(bench, sensitive=("sex", "race"))
    assert interview.describe(sensitive=("sex",)).refusal is Refusal.SUBSET
    assert interview.describe(sensitive=("sex", "race")).summary


@pytest.mark.parametrize("spec", ["patient", f"patient={MARKER}-1", "fnlwgt"])
def test_an_identifier_is_no_attribute_even_if_the_policy_says_so(bench, spec):
    table = Interview(bench, sensitive=(spec,)).site.table
    with pytest.raises(InputError, match=r"singles out rows|strata"):
        table.read(table.policy.fill(Settings()), Guard())


def test_a_failure_is_explained_at_the_site_alone(bench, tmp_path):
    bench.tables["a"] = shutil.copy(bench.tables["a"], tmp_path)
    spoilt = pl.when(pl.int_range(pl.len()) == 1).then(pl.lit(MARKER)).otherwise("age")
    pl.read_csv(bench.tables["a"]).with_columns(age=spoilt).write_csv(bench.tables["a"])
    reply = Interview(bench).describe()
    assert reply.refusal is Refusal.FAILED
    assert MARKER.encode() not in pack(reply)
    assert MARKER in bench.events[-1]


def test_parameters_of_the_wrong_length_never_reach_the_model(bench):
    interview = Interview(bench)
    short = Request("evaluation", 1, np.zeros(2), np.empty(0), {})
    assert interview.ask(interview.terms(), short).refusal is Refusal.FAILED


def test_an_instruction_from_or_for_anyone_else_gets_no_answer(bench):
    interview = Interview(bench)
    terms = Terms(interview.settings, 0)
    from_a_site = seal(interview.instruction(terms), bench.sites["b"][0].bundle.key)
    for_another = seal(interview.instruction(terms, site="b"), bench.consortium.key)
    assert [interview.site.answer(each) for each in (from_a_site, for_another, b"")] == [None] * 3
    assert not list(interview.site.bundle.journal.entries())


def test_a_table_that_changes_during_a_run_is_not_used(bench, tmp_path):
    bench.tables["a"] = shutil.copy(bench.tables["a"], tmp_path)
    interview = Interview(bench)
    terms = interview.terms()
    assert interview.ask(terms, request(terms, "census")).fields
    pl.read_csv(bench.tables["a"]).slice(1).write_csv(bench.tables["a"])
    assert Interview(bench).ask(terms, request(terms, "census", 2)).refusal is Refusal.CHANGED


@pytest.mark.parametrize("agreed", [EXACT])
def test_a_round_that_is_put_again_starts_from_the_memory_before_it(bench):
    bench.train(method="fedavg", rounds=3, momentum=0.5)
    journal = bench.sites["a"][0].bundle.journal
    entries = [entry for entry in journal.entries() if entry.task == "train"]
    before = journal.memory_before(entries[1].reply.heading)
    assert np.array_equal(before["momentum"][0], entries[0].reply.fields["update"])
    assert journal.memory_before(entries[0].reply.heading) == {}
