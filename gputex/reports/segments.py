"""A segmentation's areas and scores, as text and for JSON."""

import math
from typing import Any

import numpy as np

from gputex.core.messages import counted
from gputex.core.spacing import fitting_unit
from gputex.evaluation.segments import Scores
from gputex.jobs.segment import Segmented, SegmentedFolder
from gputex.jobs.segment_files import Outcome

from .text import table

_MOST_LISTED = 30


def as_folder(name: str, one: Segmented) -> SegmentedFolder:
    return SegmentedFolder([Outcome(name, one.areas, one.pixel_area, one.nodata)], one.model, one.scores, [])


def _areas(result: SegmentedFolder) -> str:
    """Tabulate the areas of all images together. A physical area is given if they all have one unit."""
    images, classes = [image for image in result.images if image.areas], result.model.stored().classes
    units = {image.pixel_area and image.pixel_area[1] for image in images}
    unit, total = units.pop() if len(units) == 1 else None, sum(sum(image.areas) for image in images)
    size = 1.0
    if unit == "mm":
        size, unit = fitting_unit(
            math.sqrt(sum(sum(image.areas) * image.pixel_area[0] for image in images if image.pixel_area))
        )
    rows = []
    for k, (label, name) in enumerate(zip(result.model.stored().labels, classes, strict=True)):
        pixels = sum(image.areas[k] for image in images)
        area = sum(image.areas[k] * image.pixel_area[0] for image in images if image.pixel_area)
        rows.append(
            [
                label,
                name,
                pixels,
                f"{100 * pixels / max(total, 1):.2f} %",
                *[np.format_float_positional(area / size**2, 6, fractional=False, trim="-")] * bool(unit),
            ]
        )
    return table(["label", "class", "pixels", "share", *[f"area ({unit}²)"] * bool(unit)], rows, left=2)


def _scores(scores: Scores) -> str:
    headline = (
        f"Mean IoU {scores.mean_iou:.3f}, on {counted(scores.images, 'image')}, over "
        f"{100 * scores.scored_share:.1f} % of the labelled pixels. "
        f"An image's areas are off by {100 * scores.mean_absolute_area_error:.2f} points on average."
    )
    by_class = [
        (
            name,
            f"{iou:.3f}",
            f"{100 * scores.true_share[name]:.2f} %",
            f"{100 * scores.area_error[name]:+.2f}",
            f"{100 * scores.absolute_area_error[name]:.2f}",
        )
        for name, iou in scores.iou.items()
    ]
    text = f"{headline}\n" + table(
        ["class", "IoU", "true share", "error of the area, in points", "mean absolute error"], by_class
    )
    if scores.images == 1:
        return text
    worst = sorted(scores.by_image, key=lambda name: scores.by_image[name].mean_iou)[:_MOST_LISTED]
    by_image = [
        (
            name,
            f"{own.mean_iou:.3f}",
            f"{100 * own.mean_absolute_area_error:.2f}",
            f"{100 * own.scored_share:.1f} %",
        )
        for name, own in scores.by_image.items()
        if name in worst
    ]
    title = "image" if len(worst) == scores.images else f"the {len(worst)} worst images"
    return f"{text}\n\n" + table(
        [title, "mean IoU", "error of the areas, in points", "pixels scored"], by_image
    )


def describe(result: SegmentedFolder) -> str:
    if not any(image.areas for image in result.images):
        return "No image was labelled."
    model = result.model.stored()
    method = "Labelled pixel by pixel" if model.kind == "pixels" else "Labelled by the votes of tiles"
    method += (
        f", from what lies within about {model.reach_in_pixels} pixels." if model.reach_in_pixels else "."
    )
    if model.held_out_strokes is not None:
        method += (
            f" Of the strokes that were held out in turn, {100 * model.held_out_strokes:.1f} % were right."
        )
    return "\n\n".join([f"{method}\n{_areas(result)}", *([_scores(result.scores)] if result.scores else [])])


def summary(result: SegmentedFolder) -> dict[str, Any]:
    model = result.model.stored()
    scores = result.scores
    images = [
        {
            "file": image.file,
            "pixels": dict(zip(model.classes, image.areas, strict=False)),
            "note": image.note,
        }
        | (scores.by_image[image.file].summary() if scores and image.file in scores.by_image else {})
        for image in result.images
    ]
    return {
        "classes": model.classes,
        "labels": model.labels,
        "method": "pixels" if model.kind == "pixels" else "tiles",
        "reach": model.reach_in_pixels,
        "tile": result.model.tile,
        "held_out_strokes": model.held_out_strokes,
        "images": images,
        "scored_images": scores.images if scores else 0,
        **(scores.summary() if scores else {"mean_iou": None, "iou": {}}),
    }
