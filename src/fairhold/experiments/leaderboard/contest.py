"""Screen widely on a few seeds, then confirm each method's worst attacks on all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fairhold.errors import InputError, unknown
from fairhold.experiments.grid import NO_ATTACK
from fairhold.experiments.leaderboard import field
from fairhold.experiments.leaderboard.field import CONSTANT, OURS, VARIANTS, Federation
from fairhold.experiments.leaderboard.scores import Match, Scores, needs_server_data
from fairhold.experiments.setups import why_missing


@dataclass(frozen=True)
class Contest:
    """How much of the field to run."""

    federations: Sequence[Federation]
    seeds: range
    screening: range
    """The first few of `seeds`."""
    attacks: Sequence[str] = field.ALL_ATTACKS
    named: Sequence[str] = ()
    """Rivals that are treated as leaders, however they do."""
    notes: Sequence[str] = ()


def make_plan(
    seeds: range,
    screening: int,
    only: Sequence[str] = (),
    more_rivals: Sequence[str] = (),
    quick: bool = False,
) -> Contest:
    """`only` names federations, methods or both. `quick` takes a corner of the field."""
    federations = {federation.name: federation for federation in field.FEDERATIONS}
    methods = [*VARIANTS, *field.RIVALS]
    for name in only:
        if name not in (*federations, *methods):
            raise unknown("federation or method", name, [*federations, *methods])
    usual = [field.QUICK] if quick else field.FEDERATIONS
    places = [each for name, each in federations.items() if name in only] or usual
    missing = {each.name: why for each in places if (why := why_missing(each.grid["data"]))}
    if len(missing) == len(places):
        raise InputError(" ".join(missing.values()))
    named = [*(name for name in field.RIVALS if name in only), *more_rivals]
    wanted = [name for name in methods if name in only]
    wanted = wanted or ([OURS, *field.USUAL_RIVALS] if quick else methods)

    def entrants(federation: Federation) -> tuple[str, ...]:
        entered = (name for name in methods if name in federation.methods or name in only)
        return tuple(dict.fromkeys([*(name for name in entered if name in wanted), *named]))

    return Contest(
        [replace(each, methods=entrants(each)) for each in places if each.name not in missing],
        seeds,
        seeds[:screening],
        field.COMMON_ATTACKS if quick else field.ALL_ATTACKS,
        named,
        [f"{name} is left out. {why}" for name, why in missing.items()],
    )


def hold_contest(plan: Contest, scores: Scores) -> None:
    """Each stage is chosen from the results of those before it."""
    common = [attack for attack in plan.attacks if attack in field.COMMON_ATTACKS]
    scores.play(
        Match(federation, method, attack, plan.screening)
        for federation in plan.federations
        for method in federation.methods
        for attack in (plan.attacks if method in VARIANTS else common)
    )
    leaders = {each.name: _leaders(plan, scores, each) for each in plan.federations}
    scores.play(
        Match(federation, rival, attack, plan.screening)
        for federation in plan.federations
        for rival in leaders[federation.name]
        for attack in plan.attacks
        if attack not in field.FOR_OURS_ALONE
    )
    scores.play(
        Match(federation, method, attack, plan.seeds)
        for federation in plan.federations
        for method, attack in _to_confirm(scores, federation, leaders[federation.name])
    )


def _leaders(plan: Contest, scores: Scores, federation: Federation) -> list[str]:
    """The rivals without server data whose worst regret is least so far, and the named ones."""
    regrets = {
        rival: worst[0]["regret"]
        for rival in federation.methods
        if rival not in VARIANTS and not needs_server_data(rival)
        if (worst := scores.worst(federation, rival))
    }
    best = sorted(regrets, key=regrets.__getitem__)[: federation.leaders]
    return list(dict.fromkeys([*best, *plan.named]))


def _to_confirm(
    scores: Scores, federation: Federation, leaders: Sequence[str]
) -> Iterator[tuple[str, str]]:
    # An attack changes the rows that are scored, and the constant model only if it swings the vote.
    yield from ((CONSTANT, attack) for attack in (NO_ATTACK, "skew-positive"))
    for method in federation.methods:
        if method in (*VARIANTS, *leaders) or needs_server_data(method):
            worst = scores.worst(federation, method)[:1]
            if method == OURS:
                worst += scores.worst(federation, method, "overshoot")[:1]
                yield method, NO_ATTACK
            yield from ((method, mean["attack"]) for mean in worst)
