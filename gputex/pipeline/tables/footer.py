"""What a Parquet table keeps about its samples, so that a model can be trained from it alone."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gputex.core.grouping import numbered
from gputex.core.origin import Traits
from gputex.core.places import are_boxes
from gputex.features.coverage import mostly_outside
from gputex.pipeline.inputs.inventory import Inventory
from gputex.pipeline.plan.plan import Plan

from .rows import Rows


@dataclass
class CoverageSummary:
    """What a guard needs to know of a table's samples besides their features. Its footer holds this."""

    rows: int = 0
    complete: int = 0
    outside: list[int] = field(default_factory=list)
    """The rows that lie mostly outside the intensity range."""

    slivers: list[int] = field(default_factory=list)
    least_pixels: int | None = None
    boxes: bool = False
    masks: list[int] = field(default_factory=list)
    """Each row's `Place.mask`, if a label table named the masks."""

    traits: set[Traits] = field(default_factory=set)

    def add(self, rows: Rows) -> None:
        self.traits |= rows.traits
        complete = np.isfinite(rows.features).all(axis=1)
        self.outside += (self.rows + np.flatnonzero(complete & mostly_outside(rows.coverage))).tolist()
        self.slivers += (self.rows + np.flatnonzero(rows.coverage["sliver"])).tolist()
        self.boxes |= are_boxes(rows.places)
        self.masks += rows.places["mask"].tolist() if rows.places["mask"].any() else []
        self.rows, self.complete = self.rows + len(rows), self.complete + int(complete.sum())
        if (usable := complete & ~rows.coverage["sliver"]).any():
            least = int(rows.coverage["valid"][usable].min())
            self.least_pixels = min(least, self.least_pixels or least)

    def stored(self, plan: Plan, inventory: Inventory) -> dict[str, Any]:
        """For JSON. Patients are numbered in the order in which they come."""
        cases = inventory.cases.values()
        with_patient = [case for case in cases if case.patient is not None]
        numbers = numbered(case.patient for case in with_patient).tolist()
        where_they_apply = {
            "masks": self.masks,
            "traits": sorted(self.traits) if any(map(any, self.traits)) else [],
            "structures": inventory.names_structures,
            "series": {case.name: case.series for case in cases if case.series},
            "patients": {case.name: number for case, number in zip(with_patient, numbers, strict=True)},
        }
        return {
            "depths": plan.depths,
            "least_pixels": self.least_pixels,
            "boxes": self.boxes,
            "rows_outside_range": self.outside,
            "rows_of_slivers": self.slivers,
            **{name: value for name, value in where_they_apply.items() if value},
        }
