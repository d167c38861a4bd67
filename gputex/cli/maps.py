"""The commands that write images: ``map`` and ``segment``; and ``paint``."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from gputex.core.messages import counted, dimensions

from .feature_options import FeatureOptions, PixelOptions
from .messages import finish, say, spelt_failures
from .options import (
    GuardOptions,
    Input,
    MachineOptions,
    MaskOptions,
    NoGuard,
    OneImage,
    OptionGroup,
    PageNumber,
    PickingOptions,
    option,
    output_option,
)


def map_command(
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
        mapped.write_overlay(picture)
        say(f"Wrote {picture_file(output)}.")


@dataclass
class ClassOptions(OptionGroup):
    scribbles: Annotated[
        Path | None,
        option("Classes", "Learn from strokes: a mask, or a folder of them. 0 is unlabelled.", "MASKS"),
    ] = None
    labelled: Annotated[
        Path | None,
        option("Classes", "Learn from masks with a class for every pixel. 0 is a class.", "MASKS"),
    ] = None
    classes: Annotated[int | None, option("Classes", "Find this many classes, with no labels.", "K")] = None
    model: Annotated[Path | None, option("Classes", "Apply this model of classes.", "MODEL", "--model")] = (
        None
    )
    truth: Annotated[Path | None, option("Classes", "Score the labels against these masks.", "MASKS")] = None
    ignore_label: Annotated[
        str | None,
        option("Classes", "The value of the masks that is no class, such as 255; or none.", "VALUE"),
    ] = None
    save_model: Annotated[Path | None, option("Classes", "Keep the model, for other images.", "MODEL")] = None


def segment_command(
    source: Input,
    output: Annotated[Path, output_option("The .tif file of labels; for a folder, a folder.", "OUTPUT")],
    classing: ClassOptions,
    masking: MaskOptions,
    picking: PickingOptions,
    measuring: FeatureOptions,
    machine: MachineOptions,
    no_guard: NoGuard = False,
    page: PageNumber = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Give every pixel a class: from strokes, from labelled images, by clustering, or by a model."""
    from gputex.jobs.map import MAP_SUFFIXES, confidence_file, picture_file
    from gputex.jobs.segment import segment_folder, segment_image
    from gputex.reports import segments

    images, recipe = picking.picked(masking.images(source)), measuring.recipe()
    options: dict[str, Any] = {
        **vars(classing),
        "guard": not no_guard,
        "page": page,
        "resources": machine.resources(),
    }
    is_series = masking.slices and output.suffix.lower() in MAP_SUFFIXES
    if source.is_dir() and not is_series:
        result = segment_folder(images, output, recipe, **options)
        labelled = sum(not image.note for image in result.images)
        say(f"Wrote the labels of {counted(labelled, 'image')}, and areas.csv, to {output}.")
    else:
        one = segment_image(images, output, recipe, overlay=True, **options)
        say(
            f"Wrote {output}, {confidence_file(output)} and {picture_file(output)}; {one.nodata} pixels have no data."
        )
        result = segments.as_folder(source.name, one)
    if classing.save_model:
        say(f"Wrote {classing.save_model}.")
    failures = [{"file": file, "cause": cause} for file, cause in spelt_failures(result.failures)]
    summary = {**segments.summary(result), "failures": failures}
    print(json.dumps(summary) if as_json else segments.describe(result))
    finish(result.failures)


def _check_can_open_a_window() -> None:
    """Try Qt in another process, since without a display it would abort this one."""
    import subprocess
    from importlib.util import find_spec

    if not find_spec("napari"):
        raise ValueError('painting needs napari; in a clone of gputex, run pip install ".[paint]"')
    trial = "from qtpy.QtWidgets import QApplication; QApplication([])"
    tried = subprocess.run([sys.executable, "-c", trial], capture_output=True, text=True, errors="replace")
    if tried.returncode:
        said = tried.stderr.strip().splitlines() or ["Qt gave no cause"]
        cause = said[-1] if said[0].startswith("Traceback") else said[0]
        raise ValueError(
            f"no window can be opened ({cause}). Run gputex paint on a desktop, or through ssh -X; "
            "or paint strokes in any editor, and give them to gputex segment --scribbles"
        )


def paint_command(
    images: Annotated[
        list[Path], typer.Argument(metavar="IMAGE...", help="Some images, or a folder of them.")
    ],
    pixels: PixelOptions,
    scribbles: Annotated[
        Path | None,
        option("Classes", "The folder that keeps the strokes. Default: strokes, among the images.", "DIR"),
    ] = None,
    backend: Annotated[str, option("Machine", "auto, cuda, cupy, cpu or numpy.", "NAME")] = "auto",
) -> None:
    """Paint strokes in napari, and see the labels at once."""
    from gputex.painting.strokes import open_images

    _check_can_open_a_window()
    painted, folder = open_images(images, scribbles)
    import napari

    from gputex.painting.window import open_window, rescue

    settings = {
        "channel": pixels.chosen_channel(),
        "value_range": pixels.range(),
        **pixels.omitted(),
        "backend": backend,
    }
    widget = open_window(painted, folder, settings)
    try:
        napari.run()
    finally:
        rescue(widget.images)
    if any(image.saved is not None for image in painted):
        say(f"The strokes are in {folder}; gputex segment takes that with --scribbles.")
