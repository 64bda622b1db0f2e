"""The one check that every reply passes before a method sees it."""

from collections.abc import Mapping

import numpy as np

from fairhold.federation.messages import Field, Fields, Replies

Refusals = dict[int, str]


class Overflow(str):
    """The reason for refusing a reply whose form was right and whose numbers were not."""


def screen(
    received: Mapping[int, Fields | str], form: Mapping[str, Field], whole: bool = True
) -> tuple[Replies, Refusals]:
    """Check replies that came one by one, and stack them in the order of the clients."""
    refused: Refusals = {}
    formed: dict[int, Fields] = {}
    for client, reply in sorted(received.items()):
        if isinstance(reply, str):
            refused[client] = reply
        elif fault := _fault_of_form(reply, form):
            refused[client] = fault
        else:
            formed[client] = reply
    stacked = {
        name: np.array([reply[name] for reply in formed.values()], float).reshape(
            len(formed), *field.shape
        )
        for name, field in form.items()
    }
    replies, out_of_range = screen_stacked(
        Replies(np.array(list(formed), int), stacked), form, whole
    )
    return replies, refused | out_of_range


def screen_stacked(
    replies: Replies, form: Mapping[str, Field], whole: bool = True
) -> tuple[Replies, Refusals]:
    """Check the values of replies that are already stacked. Weighted counts are not `whole`."""
    refused: Refusals = {}
    for name, field in form.items():
        if not replies[name].size:
            continue
        values = replies[name].reshape(len(replies), -1)
        low, high = values.min(axis=1), values.max(axis=1)
        valid = (low >= field.low) & (high <= field.high)  # NaN fails both
        if whole and field.is_count:
            valid &= (values == np.rint(values)).all(axis=1)
        for row in np.flatnonzero(~valid):
            finite = np.isfinite(low[row]) and np.isfinite(high[row])
            fault = "was out of range" if finite else "was not finite"
            refused.setdefault(int(replies.senders[row]), Overflow(f"its {name!r} {fault}"))
    if refused:
        replies = replies.keep(~np.isin(replies.senders, list(refused)))
    return replies, refused


def _fault_of_form(reply: Fields, form: Mapping[str, Field]) -> str | None:
    if missing := form.keys() - reply.keys():
        return f"its reply lacked {min(missing)!r}"
    if len(reply) > len(form):
        return "its reply had a field that was not asked for"
    for name, field in form.items():
        value = reply[name]
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "fiu":
            return f"its {name!r} was not an array of numbers"
        if value.shape != field.shape:
            return f"its {name!r} had the shape {value.shape}, not {field.shape}"
    return None
