"""A segmentation's areas and scores, as text and for JSON."""

from typing import Any

from gputex.evaluation.segments import Outcome
from gputex.jobs.segment import Segmented, SegmentedFolder

from .text import table


def as_folder(name: str, one: Segmented) -> SegmentedFolder:
    return SegmentedFolder([Outcome(name, one.areas, one.pixel_area, one.nodata)], one.model, one.scores, [])


def _areas(result: SegmentedFolder) -> str:
    """Of all images together. A physical area is given if they all have one unit."""
    images, classes = [image for image in result.images if image.areas], result.model.stored().classes
    units = {image.pixel_area and image.pixel_area[1] for image in images}
    unit, total = units.pop() if len(units) == 1 else None, sum(sum(image.areas) for image in images)
    rows = []
    for k, (label, name) in enumerate(zip(result.model.stored().labels, classes, strict=True)):
        pixels = sum(image.areas[k] for image in images)
        area = sum(image.areas[k] * image.pixel_area[0] for image in images if image.pixel_area)
        rows.append(
            [label, name, pixels, f"{100 * pixels / max(total, 1):.2f} %", *[f"{area:.6g}"] * bool(unit)]
        )
    return table(["label", "class", "pixels", "share", *[f"area ({unit}²)"] * bool(unit)], rows, left=2)


def describe(result: SegmentedFolder) -> str:
    if (scores := result.scores) is None:
        return _areas(result)
    rows = [
        (
            name,
            f"{iou:.3f}",
            f"{100 * scores.true_share[name]:.2f} %",
            f"{100 * scores.area_error[name]:+.2f}",
        )
        for name, iou in scores.iou.items()
    ]
    return (
        f"{_areas(result)}\n\nMean IoU {scores.mean_iou:.3f}, on {scores.images} image{'s' * (scores.images > 1)}.\n"
        + table(["class", "IoU", "true share", "error of the area, in points"], rows)
    )


def summary(result: SegmentedFolder) -> dict[str, Any]:
    classes = result.model.stored().classes
    return {
        "classes": classes,
        "labels": result.model.stored().labels,
        "tile": result.model.tile,
        "images": [
            {"file": image.file, "pixels": dict(zip(classes, image.areas, strict=False)), "note": image.note}
            for image in result.images
        ],
        **(result.scores.summary() if result.scores else {"scored_images": 0, "mean_iou": None, "iou": {}}),
    }
