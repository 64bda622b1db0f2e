"""The default at a real site: what it hides, and that training still works through it."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from clinics import patients, sites_of, train_on
from privacy.lone_site import ask
from privacy.rebuilding import attack, listen
from scipy import stats

from fairhold.coordinator.training import make_setup
from fairhold.data.encoding import encode_sites
from fairhold.data.sites import load_sites, sites_from_frame
from fairhold.data.summaries import summarise
from fairhold.errors import InputError
from fairhold.federation.messages import Clients
from fairhold.federation.release import GRID
from fairhold.metrics import gaps
from fairhold.privacy.guard import Guard, Protector
from fairhold.privacy.small_counts import blend_scores
from fairhold.schema.agreement import agree
from fairhold.settings import Settings
from fairhold.simulation import simulate
from fairhold.storage import pack

TABLE = patients(400, sites=["east"])
GUARD = Protector(secret=bytes(32))


def with_rare(rows, **columns):
    """The table, with so many ill people of a third group."""
    rare = patients(rows, 1, sites=["east"]).with_columns(sex=pl.lit("X"), ill=pl.lit("yes"))
    return pl.concat([TABLE, rare.with_columns(**columns)], how="diagonal")


def site(frame, guard=GUARD, **changes):
    sites = sites_of(frame, **changes)
    schema = agree(summarise(sites_of(with_rare(3))), sites.settings, 0)
    setup = make_setup(sites.settings, schema)
    return Clients(setup, *guard.encode(sites, schema), guard.least_rows(sites))


def messages(frame, **changes):
    clients = site(frame, **changes)
    tasks = ("census", "report", "histogram", "evaluation")
    return [
        GUARD.summarise(sites_of(frame, **changes)),
        *(ask(GUARD, clients, t, 0.1) for t in tasks),
    ]


@pytest.mark.parametrize("model", ["logistic", "additive"])
def test_no_row_is_rebuilt_where_exact_statistics_give_most_away(model):
    table = load_sites(Settings(data=("adult",))).table.drop("fnlwgt", "split").head(1200)
    women, rich = pl.col("sex") == "Female", pl.col("income") == ">50K"
    number = pl.int_range(pl.len()).over(women, rich)
    table = table.with_columns(site=number % 3).filter(~(women & rich) | (number < 15))
    settings = {"label": "income", "positive": ">50K", "sensitive": ("sex",), "holdout": 0}
    sites = sites_from_frame(
        table, Settings(**settings, client_column="site", model=model, rounds=20)
    )
    exact, _ = attack(listen(sites, protect=False), largest=5)
    own, look_alike = attack(listen(sites, protect=True), largest=5)
    assert len(own) == 15 and (exact == 1).sum() >= 10
    assert own.max() < 1 and (own >= 0.8).sum() <= (look_alike >= 0.8).sum()


def test_a_site_sends_the_same_whether_a_stratum_has_one_row_or_four():
    assert len({pack(messages(with_rare(rows), holdout=0)) for rows in (1, 2, 3, 4)}) == 1
    assert messages(with_rare(5), holdout=0)[1]["rows"][0, -1] == 5


def test_the_held_out_total_does_not_give_the_training_total_away():
    sites, excess = sites_of(with_rare(4)), []
    for secret in range(60):
        held_out = Protector(secret=bytes([secret])).split(sites).held_out
        excess.append(int(held_out.sum()) - round(len(held_out) / 4))
    assert set(excess) >= set(range(-3, 4)) and np.abs(excess).max() < 12
    assert np.array_equal(GUARD.split(sites_of(TABLE)).held_out, sites_of(TABLE).held_out)


def test_many_rows_of_few_persons_are_hidden_too():
    visits = with_rare(12, who=pl.format("p{}", pl.int_range(pl.len()) % 3))
    census = messages(visits, holdout=0, person="who")[1]
    assert census["rows"][0, -1] == 0 and census["hidden"] >= 12


def test_a_summary_does_not_count_a_rare_value_by_subtraction():
    def summary(rare):
        first = pl.int_range(pl.len()) < rare
        pain, height = pl.when(first).then(pl.lit("odd")), pl.when(~first).then(170)
        frame = TABLE.with_columns(pain=pain.otherwise(pl.lit("dull")), height=height)
        return pack(GUARD.summarise(sites_of(frame, holdout=0)))

    assert summary(1) == summary(3) != summary(0)


def test_a_histogram_rests_on_means_of_five_scores_and_stays_near_the_true_one():
    random = np.random.default_rng(0)
    offsets = np.cumsum([0, 0, 5, 9, 0, 23, 400])
    scores = random.normal(size=offsets[-1])
    blended = blend_scores(scores, offsets, 5)
    for own, sent in zip(np.split(scores, offsets), np.split(blended, offsets), strict=True):
        apart = (own[:, None] >= GRID).sum(axis=0) - (sent[:, None] >= GRID).sum(axis=0)
        assert np.abs(apart).max() <= max(5, len(own) * (len(own) < 10))
        assert not np.isin(sent, own).any()
    lowest = offsets[-2] + scores[offsets[-2] :].argmin()
    scores[lowest] -= 1  # and the histogram sees a fifth of it
    assert blend_scores(scores, offsets, 5)[offsets[-2]] == pytest.approx(
        blended[offsets[-2]] - 0.2
    )


def test_noise_is_fixed_by_the_secret_the_question_and_the_rows():
    def noise(frame=TABLE, guard=GUARD, at=0.1):
        clients = site(frame, holdout=0)
        silent = replace(clients, cohort=replace(clients.cohort, names=("other",)))
        difference = (ask(guard, c, "report", at)["gradients"][0, :4] for c in (clients, silent))
        return ((next(difference) - next(difference)) * clients.cohort.counts[0, :4, None]).ravel()

    assert np.array_equal(noise(), noise())
    for other in (noise(TABLE.slice(1)), noise(guard=Protector(secret=b"1")), noise(at=0.11)):
        assert abs(stats.pearsonr(noise(), other).statistic) < 0.6
    length = np.sqrt(len(["height", "marker", "pain"]) + 1)
    drawn = np.concatenate([noise(at=each) for each in np.linspace(0, 1, 20)])
    assert stats.kstest(drawn, stats.norm(0, np.sqrt(2) * length / 3).cdf).pvalue > 0.01


def test_a_question_cannot_carry_a_value_for_each_row():
    clients = site(TABLE)
    each = np.zeros(len(clients.cohort.features))
    assert ask(Guard(), clients, "report", threshold=each)
    with pytest.raises(InputError, match="only single numbers"):
        ask(GUARD, clients, "report", threshold=each)


@pytest.mark.parametrize(
    "changes", [{"method": "fedavg"}, {"model": "mlp"}, {"weight": "height"}], ids=str
)
def test_what_cannot_be_protected_is_refused(changes):
    with pytest.raises(InputError, match=r"cannot be protected.*--no-protect"):
        train_on(patients(100), protect=True, **changes)


@pytest.mark.parametrize("seed", range(100, 104))
def test_the_bound_covers_the_hidden_rows(seed):
    frame = patients(500, seed, sites=list("abcdefghij"))
    sites = sites_of(frame, protect=True, tolerate=0, max_gap=0.3, rounds=8, seed=seed)
    run = simulate(sites.settings, sites=sites, guard=GUARD)
    cohort, _ = encode_sites(GUARD.split(sites), run.model.schema)
    yeses = cohort.cell_sums(run.model.model.logits(run.model.parameters, cohort.features) >= 0)
    comparisons = run.model.schema.strata.comparisons("spd")
    assert ((cohort.counts > 0) & (cohort.counts < 5)).any()
    assert (
        gaps.largest_gap(cohort.counts.sum(axis=0), yeses.sum(axis=0), comparisons)
        <= run.result.bound
    )


def test_a_simulation_repeats_and_catches_a_sign_flipper():
    first, again = (train_on(patients(), protect=True, attack="sign-flip") for _ in range(2))
    assert np.array_equal(first.model.parameters, again.model.parameters)
    assert [c.excluded for c in first.result.clients] == [c.attacker for c in first.result.clients]
