"""The standard's reference values."""

import csv

AGGREGATIONS = {
    "merged": ("3D_comb", "3D"),
    "averaged": ("3D_avg", "3D"),
    "2d-averaged": ("2D_avg", "2D"),
    "2d-merged": ("2D_comb", "2D"),
    "2.5d-averaged": ("2_5D_avg", "2_5D"),
    "2.5d-merged": ("2_5D_comb", "2_5D"),
}
"""The tags of each aggregation have these endings."""


def reference_rows(shared, dataset):
    with (shared / "data" / "medical" / "ibsi" / "reference.csv").open(encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if row["dataset"] == dataset]


def by_tag(found):
    """Return the values by the standard's tags, from each aggregation's features by their names."""
    return {
        f"{name}_{ending}": value
        for aggregation, values in found.items()
        for name, value in values.items()
        for ending in AGGREGATIONS[aggregation]
    }


def misses(rows, found):
    """List the values beyond tolerance. The standard's have three significant figures, so ours are rounded alike."""
    values = by_tag(found)
    return [
        (row["tag"], values[row["tag"]], row["value"])
        for row in rows
        if not abs(float(f"{values[row['tag']]:.3g}") - float(row["value"]))
        <= float(row["tolerance"]) * (1 + 1e-9)
    ]
