"""The commands."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from gputex import __version__
from gputex.core.messages import dimensions
from gputex.reports import text

from .feature_options import FeatureOptions, PixelOptions
from .groups import with_option_groups
from .messages import finish, say
from .options import (
    GuardOptions,
    Input,
    LabelledInput,
    LabelOptions,
    MachineOptions,
    MaskOptions,
    ModelOptions,
    Seed,
    TableOptions,
    option,
    output_option,
    whole_numbers,
)
from .single_values import SingleValues
from .spelling import spelt_failures

Table = Annotated[Path, output_option("The .csv or .parquet file to write.", "TABLE")]
OneImage = Annotated[Path, typer.Argument(metavar="IMAGE", help="One image file.")]
PageNumber = Annotated[int | None, option("Images", "The page of a stack, from 0.", "N")]

HTML = (".html", ".htm")

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"gputex {__version__}")
        raise typer.Exit


@app.callback()
def gputex(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Exact, fast image texture analysis on CPUs and CUDA GPUs."""


@app.command(cls=SingleValues)
@with_option_groups
def demo(
    machine: MachineOptions,
    output: Annotated[
        Path | None, output_option("Where to leave the model and the map. Default: gputex-demo.", "DIR")
    ] = None,
) -> None:
    """Train and test on three bundled photographs, and segment a mosaic of them."""
    import tempfile

    from gputex.jobs.demo import RECIPE, demo
    from gputex.pipeline.outputs import checked_output
    from gputex.reports.overlay import write_overlay

    folder = output or Path("." if os.access(".", os.W_OK) else tempfile.mkdtemp(), "gputex-demo")
    result, mapped = demo(folder, machine.resources())
    print(f"Brick, grass and gravel in tiles of {RECIPE.tile} pixels: ranklet features and an SVM.")
    print(text.describe(result))
    write_overlay(mapped, checked_output(folder / "map.overlay.png"))
    print(
        f"\nA mosaic of the test halves, segmented by the same model: {text.printable(folder / 'map.overlay.png')}"
    )


@app.command(cls=SingleValues)
@with_option_groups
def doctor() -> None:
    """List the backends, say why any cannot run, and check the others."""
    from gputex.backends.registry import resolve
    from gputex.jobs.doctor import doctor
    from gputex.models.svm.settings import cuml_problem

    findings = doctor()
    rows = [(f.backend, "ok" if f.right else "WRONG" if f.usable else "unusable", f.detail) for f in findings]
    print(text.table(["backend", "state", "detail"], rows, left=3))
    print(f"\nauto takes {resolve()}.\n{text.printable(cuml_problem() or 'cuML is installed')}.")
    finish([(f.backend, f.detail) for f in findings if f.usable and not f.right])


@app.command(cls=SingleValues)
@with_option_groups
def evaluate(
    source: LabelledInput,
    labelling: LabelOptions,
    measuring: FeatureOptions,
    modelling: ModelOptions,
    machine: MachineOptions,
    cv: Annotated[
        str | None, option("Protocol", "Folds (default: 5), or loo for leave-one-out.", "K|loo")
    ] = None,
    test: Annotated[
        Path | None, option("Protocol", "Train on INPUT, and test on these images.", "INPUT")
    ] = None,
    test_labels: Annotated[
        Path | None, option("Protocol", "Their table. Default: --labels.", "TABLE")
    ] = None,
    test_masks: Annotated[Path | None, option("Protocol", "Their masks.", "DIR")] = None,
    invariance: Annotated[
        bool, option("Protocol", "Also test changed and turned samples.", None, "--invariance")
    ] = False,
    seed: Seed = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    report: Annotated[
        Path | None, typer.Option(help="Also write an HTML report.", metavar="FILE.html")
    ] = None,
    predictions: Annotated[
        Path | None, typer.Option(help="Also write each sample's truth and prediction.", metavar="TABLE")
    ] = None,
) -> None:
    """Measure how well the features predict classes or numbers."""
    from gputex.jobs.evaluate import evaluate
    from gputex.pipeline.outputs import checked_output

    if (cv and test) or ((test_labels or test_masks) and not test):
        raise ValueError("give either --cv, or --test and perhaps --test-labels and --test-masks")
    if test and labelling.table.masking.masks and not test_masks:
        raise ValueError("with --masks, the test images need theirs too: give --test-masks")
    page = report and checked_output(report, HTML, [source, labelling.table.labels, test, test_labels])
    result = evaluate(
        labelling.images(source),
        measuring.recipe(),
        cv=int(cv) if cv and cv.isdecimal() else (cv or 5),
        test=test
        and replace(
            labelling.images(test), labels=test_labels or labelling.table.labels, masks=test_masks, group=None
        ),
        invariance=invariance,
        seed=seed,
        model=modelling.settings(bool(labelling.target)),
        regressor=modelling.regressor,
        tune=modelling.tune,
        predictions=predictions,
        resources=machine.resources(),
    )
    print(json.dumps(result.summary()) if as_json else text.describe(result))
    if predictions:
        say(f"Wrote {predictions}.")
    if page:
        from gputex.reports.html import write_page

        write_page(result, page, spelt_failures(result.failures))
        say(f"Wrote {report}.")
    finish(result.failures)


@app.command(cls=SingleValues)
@with_option_groups
def extract(
    source: Input, output: Table, measuring: FeatureOptions, machine: MachineOptions, listing: TableOptions
) -> None:
    """Write a table of features. After a stop, the same command resumes."""
    from gputex.jobs.extract import extract

    written = extract(listing.images(source), output, measuring.recipe(), resources=machine.resources())
    say(f"Wrote {written.rows} rows to {output}.")
    finish(written.failures)


@app.command(cls=SingleValues)
@with_option_groups
def train(
    source: LabelledInput,
    output: Annotated[Path, output_option("The model file to write.", "MODEL")],
    labelling: LabelOptions,
    measuring: FeatureOptions,
    modelling: ModelOptions,
    machine: MachineOptions,
    seed: Seed = 0,
) -> None:
    """Train a classifier or a regression on all labelled images, and save it."""
    from gputex.jobs.train import train

    model, samples, failures = train(
        labelling.images(source),
        output,
        measuring.recipe(),
        model=modelling.settings(bool(labelling.target)),
        regressor=modelling.regressor,
        tune=modelling.tune,
        seed=seed,
        resources=machine.resources(),
    )
    say(f"Wrote {output}: {model.fitted.in_words()}, from {samples} samples.")
    finish(failures)


@app.command(cls=SingleValues)
@with_option_groups
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that train wrote.")],
    source: Input,
    output: Table,
    pixels: PixelOptions,
    machine: MachineOptions,
    listing: TableOptions,
    guarding: GuardOptions,
    probabilities: Annotated[
        bool, option("Model", "Add a column for each class.", None, "--probabilities")
    ] = False,
) -> None:
    """Write a table of a model's predictions. After a stop, the same command resumes."""
    from gputex.jobs.predict import predict

    images, resources = listing.images(source), machine.resources()
    written = predict(
        model,
        images,
        output,
        channel=pixels.chosen_channel(),
        value_range=pixels.range(),
        probabilities=probabilities,
        min_confidence=guarding.min_confidence,
        guard=not guarding.no_guard,
        resources=resources,
    )
    say(f"Wrote {written.rows} rows to {output}.")
    finish(written.failures)


@app.command(cls=SingleValues)
@with_option_groups
def explore(
    source: Input,
    output: Annotated[Path, output_option("The page to write.", "FILE.html")],
    labelling: LabelOptions,
    measuring: FeatureOptions,
    machine: MachineOptions,
    rank: Annotated[
        str | None, option("Model", "The number of scores (default: 4), or one rank per axis.", "LIST")
    ] = None,
) -> None:
    """Plot Tucker scores, loadings and mean spectra, with labels or without."""
    from gputex.jobs.explore import explore
    from gputex.pipeline.outputs import checked_output
    from gputex.reports.html import write_page

    page, ranks = (
        checked_output(output, HTML, [source, labelling.table.labels]),
        whole_numbers(rank, "--rank"),
    )
    chosen = ranks[0] if ranks and len(ranks) == 1 else ranks
    found = explore(labelling.images(source), measuring.recipe(), rank=chosen, resources=machine.resources())
    write_page(found, page, spelt_failures(found.failures))
    say(f"Wrote {output}.")
    finish(found.failures)


@app.command("map", cls=SingleValues)
@with_option_groups
def map_(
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

    picture = model and overlay_file(masking.images(image), output, model)
    recipe, resources = measuring.recipe(), machine.resources()
    mapped = map_image(
        masking.images(image),
        output,
        recipe,
        model=model,
        stride=stride,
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


@app.command(cls=SingleValues)
@with_option_groups
def segment(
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

    picture = overlay_file(masking.images(image), output, scribbles, model)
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
