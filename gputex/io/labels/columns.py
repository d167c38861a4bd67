"""Which column of a label table holds what."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from gputex.core.places import BOX_COLUMNS
from gputex.io.names import plain

from .lookup import Lookup
from .table import Table

Need: TypeAlias = Literal["needed", "welcome", "optional", "ignored"]
"""What a job makes of labels. If they are optional, a table need not even make clear which column has them."""


class Roles(NamedTuple):
    """The headers of the columns that a job uses."""

    file: str
    values: Sequence[str]
    """The one of classes, or those of targets."""

    numeric: bool
    guessed: bool
    """Whether the column of classes was not named."""

    group: str | None

    @property
    def taken(self) -> list[str]:
        return [plain(name) for name in (self.file, *self.values, self.group) if name]


def structure_column(table: Table, taken: Sequence[str], mask: str | None, lookup: Lookup) -> str | None:
    """One that picks objects by their names. Where masks give none, it is a column like any other."""
    named = [name for name in ("object", "structure") if name in table.others(taken)]
    if not named or "object" in table.place_columns(taken):
        return None
    listed = map(lookup.mask, table.column(mask).values()) if mask and lookup.mask else ()
    return named[0] if lookup.has_structures(filter(None, listed)) else None


def choose_columns(
    table: Table,
    file: str,
    no_labels: Sequence[str | None],
    label: str | None,
    targets: Sequence[str],
    group: str | None,
    need: Need,
) -> Roles:
    if need == "ignored":
        return Roles(file, [], False, False, None)
    columns = Roles(file, [label] if label else targets, bool(targets), not (label or targets), group)
    if not columns.guessed:
        return columns
    boxes = BOX_COLUMNS if table.has_boxes(columns.taken) else ()
    taken = [*filter(None, no_labels), *columns.taken, *boxes, *table.place_columns([*columns.taken, *boxes])]
    if (need == "welcome" and not table.others(taken)) or (
        need == "optional" and len(table.label_columns(taken)) != 1
    ):
        return columns
    return columns._replace(values=[table.label_column(taken)], guessed=need != "optional")
