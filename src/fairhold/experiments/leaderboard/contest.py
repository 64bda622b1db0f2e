"""Screen widely on a few seeds, then confirm each method's worst cases on all.

The search is widest for `stratified`. An attack that it misses can only flatter a rival.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from fairhold.errors import InputError, unknown
from fairhold.experiments.grid import NO_ATTACK
from fairhold.experiments.job import BEHAVE
from fairhold.experiments.leaderboard import field
from fairhold.experiments.leaderboard.field import OURS, REFERENCE, Federation
from fairhold.experiments.leaderboard.scores import Match, Scores, is_rival, needs_server_data
from fairhold.experiments.setups import why_missing

LEADERS = 3
"""How many of the best rivals get a place on a large federation."""
CHALLENGES = 4
"""How many of the best rival's worst attacks are confirmed, as screening can miss the worst."""


@dataclass(frozen=True)
class Contest:
    """How much of the field to run."""

    federations: Sequence[Federation]
    methods: Sequence[str]
    seeds: range
    screening: range
    """The first few of `seeds`."""
    attacks: Sequence[str] = field.ALL_ATTACKS
    notes: Sequence[str] = ()

    def screening_on(self, federation: Federation) -> range:
        """The seeds that attacks are screened on there."""
        return self.screening[:1] if federation.large else self.screening

    @property
    def rivals(self) -> list[str]:
        """The methods that `stratified` is ranked against."""
        return list(filter(is_rival, self.methods))


def make_plan(
    seeds: range,
    screening: int,
    only: Sequence[str] = (),
    more_rivals: Sequence[str] = (),
    quick: bool = False,
) -> Contest:
    """`only` names federations, methods or both. `quick` takes a corner of the field."""
    federations = {federation.name: federation for federation in field.FEDERATIONS}
    methods = [OURS, *field.RIVALS]
    for name in only:
        if name not in (*federations, *methods):
            raise unknown("federation or method", name, [*federations, *methods])
    usual = [REFERENCE] if quick else field.FEDERATIONS
    places = [each for name, each in federations.items() if name in only] or usual
    missing = {each.name: why for each in places if (why := why_missing(each.grid["data"]))}
    if len(missing) == len(places):
        raise InputError(" ".join(missing.values()))
    chosen = [name for name in methods if name in only]
    chosen = chosen or ([OURS, *field.QUICK_RIVALS] if quick else methods)
    return Contest(
        [each for each in places if each.name not in missing],
        list(dict.fromkeys([*chosen, *more_rivals])),
        seeds,
        seeds[:screening],
        field.COMMON_ATTACKS if quick else field.ALL_ATTACKS,
        [f"{name} is left out. {why}" for name, why in missing.items()],
    )


def hold_contest(plan: Contest, scores: Scores) -> None:
    """Each stage is chosen from the results of those before it."""
    small = [each for each in plan.federations if not each.large]
    large = [each for each in plan.federations if each.large]
    if REFERENCE in small:
        attacks = [name for name in field.RIVALS_ATTACKS if name in plan.attacks]
        scores.play(
            Match(REFERENCE, rival, attack, plan.screening)
            for rival in plan.rivals
            for attack in (field.COMMON_ATTACKS if rival in field.SLOW_RIVALS else attacks)
        )
    for federations in (small, large):
        rivals = plan.rivals
        if federations is large and small:
            rivals = _leaders(scores, small, rivals, len(plan.seeds))
        for of_ours, of_rivals in (
            (_screen_ours, _screen_rivals),
            (_confirm_ours, _confirm_rivals),
        ):
            matches: list[Match] = []
            for federation in federations:
                matches += of_ours(plan, scores, federation) if OURS in plan.methods else []
                matches += of_rivals(plan, scores, federation, rivals)
            scores.play(matches)
        while scores.play(
            match for each in federations for match in _challenge(plan, scores, each, rivals)
        ):
            pass


def _screen_ours(plan: Contest, scores: Scores, federation: Federation) -> Iterator[Match]:
    few = plan.screening_on(federation)
    for attack in plan.attacks:
        always = federation is REFERENCE or attack in (NO_ATTACK, "frame")
        yield Match(federation, OURS, attack, plan.seeds if always else few)
        yield Match(federation, field.HONEST_SHARES, attack, few)
    yield Match(federation, OURS, BEHAVE, plan.seeds)
    seeds = plan.seeds if federation is field.FOR_CERTIFYING else few
    yield from (Match(federation, field.CERTIFY, attack, seeds) for attack in field.CERTIFY_ATTACKS)


def _confirm_ours(plan: Contest, scores: Scores, federation: Federation) -> Iterator[Match]:
    worst = scores.worst(federation, OURS)[:3]
    with_shares = scores.worst(federation, field.HONEST_SHARES)[:1]
    for figure in ("accuracy_lost", "gap_excess"):
        worst += scores.worst(federation, OURS, figure, field.PLAIN_ATTACKS)[:1]
        with_shares += scores.worst(federation, field.HONEST_SHARES, figure)[:1]
    yield from (Match(federation, OURS, mean["attack"], plan.seeds) for mean in worst)
    for method in (field.HONEST_SHARES, field.TABLE_SHARES):
        yield from (Match(federation, method, mean["attack"], plan.seeds) for mean in with_shares)


def _screen_rivals(
    plan: Contest, scores: Scores, federation: Federation, rivals: Sequence[str]
) -> Iterator[Match]:
    few = plan.screening_on(federation)
    for rival in rivals:
        if rival not in field.SLOW_RIVALS or federation.name in field.PAPERS_DATA:
            own = [mean["attack"] for mean in scores.worst(REFERENCE, rival)[:2]]
            forgeries = [name for name in field.FORGERIES if name in plan.attacks]
            for name in (*field.COMMON_ATTACKS, *forgeries, *own):
                yield Match(federation, rival, name, few)


def _confirm_rivals(
    plan: Contest, scores: Scores, federation: Federation, rivals: Sequence[str]
) -> Iterator[Match]:
    for rival in rivals:
        for mean in scores.worst(federation, rival)[:1]:
            yield Match(federation, rival, mean["attack"], plan.seeds)


def _challenge(
    plan: Contest, scores: Scores, federation: Federation, rivals: Sequence[str]
) -> Iterator[Match]:
    """The best rival so far meets more attacks on every seed, and may then lose its place.

    So does `stratified`, until no attack that was only screened looks worse than those confirmed.
    """
    if OURS in plan.methods:
        yield from _confirm_ours(plan, scores, federation)
    for rival in _leaders(scores, [federation], rivals, len(plan.seeds))[:1]:
        for mean in scores.worst(federation, rival)[: 2 if federation.large else CHALLENGES]:
            yield Match(federation, rival, mean["attack"], plan.seeds)


def _leaders(
    scores: Scores, federations: Iterable[Federation], rivals: Sequence[str], least_seeds: int = 1
) -> list[str]:
    """The rivals with the least worst-case regret, and the best of those with server data."""
    regrets = {}
    for rival in rivals:
        worst = [scores.worst(each, rival, least_seeds=least_seeds) for each in federations]
        if all(worst):
            regrets[rival] = fmean(means[0]["regret"] for means in worst)
    ranked = sorted(regrets, key=regrets.__getitem__)
    without = [rival for rival in ranked if not needs_server_data(rival)]
    return [*without[:LEADERS], *list(filter(needs_server_data, ranked))[:1]]
