"""``gputex segment``."""

from pathlib import Path
from typing import Annotated

from gputex.cli.feature_options import FeatureOptions
from gputex.cli.messages import say
from gputex.cli.options import (
    MachineOptions,
    MaskOptions,
    OneImage,
    PageNumber,
    option,
    output_option,
)
from gputex.reports import text


def command(
    image: OneImage,
    output: Annotated[Path, output_option("The labels to write.", "FILE.tif")],
    masking: MaskOptions,
    measuring: FeatureOptions,
    machine: MachineOptions,
    scribbles: Annotated[
        Path | None, option("Classes", "A mask in which each value is a class.", "MASK")
    ] = None,
    classes: Annotated[int | None, option("Classes", "Find this many classes, with no labels.", "K")] = None,
    model: Annotated[
        Path | None, option("Classes", "Apply this model of classes.", "MODEL", "--model")
    ] = None,
    save_model: Annotated[
        Path | None, option("Classes", "Keep the model, for map and other images.", "MODEL")
    ] = None,
    page: PageNumber = None,
) -> None:
    """Give every pixel the class of its texture: from a few strokes, by clustering, or by a model."""
    from gputex.jobs.map import overlay_file, picture_file
    from gputex.jobs.segment import segment_image

    picture = overlay_file(output, image, masking.masks, scribbles, model)
    result = segment_image(
        masking.images(image),
        output,
        measuring.recipe(),
        scribbles=scribbles,
        classes=classes,
        model=model,
        save_model=save_model,
        page=page,
        resources=machine.resources(),
    )
    from gputex.reports.overlay import write_overlay

    write_overlay(result, picture)
    print(text.areas(result))
    say(f"Wrote {output}, with tiles of {result.model.tile} pixels; {result.nodata} pixels have no data.")
    for path in filter(None, (picture_file(output), save_model)):
        say(f"Wrote {path}.")
