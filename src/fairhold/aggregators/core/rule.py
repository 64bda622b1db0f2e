"""What every rule shares: checked arguments, screening, preconditions and influence."""

import functools
import inspect
from collections.abc import Callable
from numbers import Real
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, overload

import numpy as np

from fairhold.aggregators.core.matrix import Blend, Matrix, NeedsScreening
from fairhold.aggregators.core.values import Values
from fairhold.arrays import Array, Floats, Ints, ratio
from fairhold.errors import InputError

Options = ParamSpec("Options")


class Outcome(NamedTuple):
    """An aggregate, and where it came from.

    `aggregate` is of the kind that the updates were. The other two are always NumPy arrays.
    `influence` is each client's share in it: the shares sum to 1, or to 0 if nobody was kept.
    For a pre-aggregator it is the m × n matrix that turns the updates into the output. It is None
    if the rule is a user's plain function. `dropped` lists the rows that were not finite.
    """

    aggregate: Any
    influence: Floats | None
    dropped: Ints


def honest_majority(f: int) -> int:
    return 2 * f + 1


class Rule(Generic[Options]):
    """A function of n updates: an n × d array or tensor, or a list of vectors or of state dicts.

    It returns one update of the same kind or, if it `mixes`, several.
    """

    def __init__(
        self,
        body: Callable[Concatenate[Matrix, Options], Blend],
        name: str,
        least_clients: Callable[[int], int] = honest_majority,
        mixes: bool = False,
        check_cost: Callable[[int, int], None] | None = None,
    ) -> None:
        functools.update_wrapper(self, body)
        self.name, self.least_clients, self.mixes = name, least_clients, mixes
        self._body, self._check_cost = body, check_cost
        updates, *options = inspect.signature(body).parameters.values()
        self.options = frozenset(option.name for option in options)
        self.__signature__ = inspect.Signature(
            [updates.replace(annotation=updates.empty), *options]
        )

    def __repr__(self) -> str:
        return f"<rule {self.name}>"

    def __reduce__(self) -> str:
        """Workers are sent a rule by name, like any function."""
        return self._body.__name__

    @overload
    def __call__(self, updates: Array, *args: Options.args, **kwargs: Options.kwargs) -> Floats: ...
    @overload
    def __call__(self, updates: Any, *args: Options.args, **kwargs: Options.kwargs) -> Any: ...
    def __call__(self, updates: Any, *args: Options.args, **kwargs: Options.kwargs) -> Any:
        """The aggregate of the finite `updates`."""
        rows = Matrix(updates)
        return rows.form.restore(self.aggregate(rows, args, kwargs))

    def explain(self, updates: Any, *args: Options.args, **kwargs: Options.kwargs) -> Outcome:
        """The same aggregate, with each client's influence and the rows that were dropped."""
        rows = Matrix(updates)
        result, influence, dropped = self.trace(rows, args, kwargs)
        return Outcome(rows.form.restore(result), influence, dropped)

    def aggregate(self, rows: Matrix, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Values:
        """A call on updates that have been read, whose result is not put in their form."""
        try:
            return self._run(rows, args, kwargs).result
        except NeedsScreening:
            rows.screen()
        return self._run(rows, args, kwargs).result

    def trace(self, rows: Matrix, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Outcome:
        """`explain`, likewise."""
        rows.screen()
        result, factors = self._run(rows, args, kwargs)
        missing = np.ones(len(rows.values), bool)
        missing[rows.rows] = False
        influence: Floats | None = None
        if factors is not None:
            influence = np.zeros((*result.shape[:-1], len(missing)))
            influence[..., rows.rows] = factors()
            if not self.mixes:
                influence = ratio(influence, influence.sum())
        return Outcome(result, influence, np.flatnonzero(missing))

    def check(self, n: int, f: int) -> None:
        """Refuse a federation of n clients, f of them Byzantine, that this rule cannot serve."""
        require_clients(self.name, self.least_clients, n, f)
        if self._check_cost:
            self._check_cost(n, f)

    def _run(self, updates: Matrix, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Blend:
        sent, left = len(updates.values), len(updates)
        if not left:
            raise InputError(f"None of the {sent} updates is finite.")
        if "f" in self.options and (args or "f" in kwargs):
            f = args[0] if args else kwargs["f"]
            self.check(sent, f)
            if left < sent:
                f = tolerable(self.least_clients, f, left, dropped=sent - left)
                if left < self.least_clients(f):
                    raise InputError(
                        f"{self.name} needs at least {self.least_clients(f)} finite updates, "
                        f"but only {left} of the {sent} are."
                    )
                args, kwargs = (f, *args[1:]), {k: v for k, v in kwargs.items() if k != "f"}
        return self._body(updates, *args, **kwargs)


def rule(
    name: str,
    *,
    least_clients: Callable[[int], int] = honest_majority,
    mixes: bool = False,
    check_cost: Callable[[int, int], None] | None = None,
) -> Callable[[Callable[Concatenate[Matrix, Options], Blend]], Rule[Options]]:
    """Make a rule of a function of `Matrix`. If it takes `f`, that is its second argument."""
    return lambda body: Rule(body, name, least_clients, mixes, check_cost)


def require_clients(name: str, least_clients: Callable[[int], int], n: int, f: int) -> None:
    if n < (least := least_clients(whole("f", f, 0))):
        raise InputError(
            f"{name} needs at least {least} clients to tolerate {f} Byzantine, but there are {n}."
        )


def tolerable(least_clients: Callable[[int], int], f: int, left: int, dropped: int) -> int:
    """The f to use once faulty senders are `dropped`.

    It stays as it is if enough clients are `left`. Otherwise those senders count toward it, so
    that an attacker cannot stop a run by sending NaN.
    """
    lowest = max(0, f - dropped)
    return next((k for k in range(f, lowest, -1) if least_clients(k) <= left), lowest)


def whole(name: str, value: int, least: int, most: float = np.inf) -> int:
    """`value`, checked to be a whole number in a range."""
    if not isinstance(value, int | np.integer) or not least <= value <= most:
        span = f"of at least {least}" if most == np.inf else f"from {least} to {most}"
        raise InputError(f"`{name}` must be a whole number {span}, not {value!r}.")
    return int(value)


def positive(name: str, value: float, most: float = np.inf) -> float:
    """`value`, checked to be a number above 0."""
    if not isinstance(value, Real) or not 0 < float(value) <= most:
        span = "" if most == np.inf else f" and at most {most}"
        raise InputError(f"`{name}` must be a number above 0{span}, not {value!r}.")
    return float(value)
