"""The settings that the layers which read tables see."""

from typing import Annotated

import msgspec
from msgspec import Meta

from fairhold.errors import InputError

MAX_CLIENTS = 5_000


def described(text: str) -> Meta:
    """A setting's line in `--help`."""
    return Meta(description=text)


class DataSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The part of `Settings` that says which rows each client holds, and how to read them."""

    data: Annotated[
        tuple[str, ...],
        described("A built-in name, a table, one per client, or an .npz of images."),
    ] = ()
    label: Annotated[str | None, described("The column to predict.")] = None
    positive: Annotated[
        str | None, described("The label's positive value, or a range such as 1..4.")
    ] = None
    multiclass: Annotated[bool, described("Make each of the label's values a class.")] = False
    classes: Annotated[
        tuple[str, ...], described("With --multiclass, declare each class, in order.")
    ] = ()
    sensitive: Annotated[
        tuple[str, ...], described("Groups to be fair between: sex, race=White or age=30..60.")
    ] = ()
    intersections: Annotated[bool, described("Also be fair between the groups' combinations.")] = (
        False
    )
    drop: Annotated[tuple[str, ...], described("A column that is not a feature.")] = ()
    categorical: Annotated[tuple[str, ...], described("A column of codes, not quantities.")] = ()
    missing: Annotated[
        tuple[str, ...], described("A code for a missing value, as VALUE or COL=VALUE.")
    ] = ()
    person: Annotated[
        str | None, described("The column that names each row's person, for the hold-out.")
    ] = None
    weight: Annotated[str | None, described("The column that holds each row's weight.")] = None
    schema: Annotated[str | None, described("A declared schema, in place of an agreed one.")] = None
    encoding: Annotated[str, described("The encoding of tables that are not Unicode.")] = "utf-8"
    client_column: Annotated[str | None, described("The column that names each row's client.")] = (
        None
    )
    clients: Annotated[
        int, Meta(ge=1, le=MAX_CLIENTS), described("Clients in a Dirichlet split of one table.")
    ] = 10
    alpha: Annotated[
        float, Meta(gt=0, le=1e9), described("The split's concentration: lower is more uneven.")
    ] = 5.0
    holdout: Annotated[
        float, Meta(ge=0, lt=1), described("The share of each client's rows kept for evaluation.")
    ] = 0.25
    seed: Annotated[int, Meta(ge=0, le=2**62), described("Fixes the split and the training.")] = 0
    model: Annotated[
        str, described("additive, logistic, mlp, or a torch module as package:function.")
    ] = "additive"

    def check_label(self) -> None:
        """Refuse settings that read the label in two ways."""
        if self.multiclass and self.positive is not None:
            raise InputError(
                "--positive sets one value against the rest, and --multiclass makes each value a "
                "class. Give only one of them."
            )
        if self.classes and not self.multiclass:
            raise InputError("--classes needs --multiclass.")
