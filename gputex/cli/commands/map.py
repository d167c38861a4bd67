"""``gputex map``."""

from pathlib import Path
from typing import Annotated

from gputex.cli.feature_options import FeatureOptions
from gputex.cli.messages import say
from gputex.cli.options import (
    GuardOptions,
    MachineOptions,
    MaskOptions,
    OneImage,
    PageNumber,
    option,
    output_option,
)
from gputex.core.messages import dimensions


def command(
    image: OneImage,
    output: Annotated[Path, output_option("The map to write; for a volume, NIfTI or NRRD.", "FILE.tif")],
    masking: MaskOptions,
    measuring: FeatureOptions,
    machine: MachineOptions,
    guarding: GuardOptions,
    model: Annotated[
        Path | None, option("Features", "Map this model's predictions, with a picture.", "MODEL", "--model")
    ] = None,
    stride: Annotated[int, option("Features", "Pixels from one tile to the next.", "N")] = 1,
    columns: Annotated[
        list[str] | None,
        option("Features", "Map only the features of this name or pattern; repeatable.", "NAME", "--column"),
    ] = None,
    page: PageNumber = None,
    layout: Annotated[
        str, option("Features", "tiled, or imagej for a stack of bands that ImageJ opens.", "NAME")
    ] = "tiled",
    full_size: Annotated[
        bool,
        option("Features", "A value for each of the image's pixels, edges included.", None, "--full-size"),
    ] = False,
) -> None:
    """Write the features, or a model's predictions, of a tile at every position."""
    from gputex.jobs.map import confidence_file, map_image, overlay_file, picture_file

    picture = model and overlay_file(output, image, masking.masks, model)
    recipe, resources = measuring.recipe(), machine.resources()
    mapped = map_image(
        masking.images(image),
        output,
        recipe,
        model=model,
        stride=stride,
        columns=columns,
        page=page,
        layout=layout,
        full_size=full_size,
        min_confidence=guarding.min_confidence,
        guard=not guarding.no_guard,
        resources=resources,
    )
    what = "pixels" if full_size else "positions"
    say(f"Wrote {output}: {dimensions(mapped.layout.shape)} {what}, of which {mapped.nodata} are nodata.")
    if mapped.has_confidence:
        say(f"Wrote {confidence_file(output)}.")
    if picture:
        from gputex.reports.overlay import write_overlay

        write_overlay(mapped, picture)
        say(f"Wrote {picture_file(output)}.")
