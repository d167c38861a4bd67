"""The options that several commands share, and their translation into the jobs' settings."""

import functools
import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from gputex.pipeline.inputs.images import Images
from gputex.pipeline.running.resources import Resources

from .messages import progress, reporting


class OptionGroup:
    """A base for classes that bundle options. Each parameter of one's signature is an option or a further group."""


def _flat_parameters(target: Callable[..., Any]) -> list[inspect.Parameter]:
    flat = []
    for parameter in inspect.signature(target).parameters.values():
        if isinstance(parameter.annotation, type) and issubclass(parameter.annotation, OptionGroup):
            flat += _flat_parameters(parameter.annotation)
        else:
            flat.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))
    return flat


def _call(target: Callable[..., Any], values: dict[str, Any]) -> Any:
    """Call a command or a group with the values of its options, building the groups that it takes."""
    parameters = inspect.signature(target).parameters.values()
    given = {p.name: values[p.name] if p.name in values else _call(p.annotation, values) for p in parameters}
    return target(**given)


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**values: Any) -> None:
        with reporting():
            _call(command, values)

    parameters = _flat_parameters(command)
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def leave_options_to(app: typer.Typer, args: Sequence[str]) -> None:
    """Strip the options from the commands that ``args`` do not name, or Typer would build them all."""
    for command in app.registered_commands:
        if command.callback and command.name not in args:
            command.help = command.callback.__doc__
            command.callback = lambda: None


def option(panel: str, help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=panel)


def flag(panel: str, help: str, name: str) -> Any:
    return option(panel, help, None, name)


def output_option(help: str, metavar: str) -> Any:
    return typer.Option("--output", "-o", help=help, metavar=metavar)


def whole_numbers(text: str | None, name: str) -> tuple[int, ...] | None:
    """Parse the value of an option that takes numbers such as "4,6,8" or "1-30"."""
    if text is None:
        return None
    try:
        spans = [[int(end) for end in part.replace("..", "-").split("-")] for part in text.split(",")]
        if all(len(span) <= 2 and 0 <= span[-1] - span[0] < 1 << 16 for span in spans):
            return tuple(number for span in spans for number in range(span[0], span[-1] + 1))
    except ValueError:
        pass
    raise ValueError(f"{name} takes whole numbers such as 4,6,8 or 1-30, not {text!r}")


def two_numbers(text: str, name: str, example: str) -> tuple[float, float]:
    try:
        low, high = map(float, re.split(r"\s*(?:,|:|\.\.|(?<=\d)-|\s)\s*", text.strip()))
    except ValueError:
        raise ValueError(f"{name} takes LOW,HIGH such as {example}; not {text!r}") from None
    return low, high


Input = Annotated[
    Path, typer.Argument(metavar="INPUT", help="An image, or a folder, which is searched recursively.")
]
OneImage = Annotated[Path, typer.Argument(metavar="IMAGE", help="One image file.")]
PageNumber = Annotated[int | None, option("Images", "The page of a stack, from 0.", "N")]
NoGuard = Annotated[bool, flag("Model", "Answer even for what is unlike the training images.", "--no-guard")]


@dataclass
class MaskOptions(OptionGroup):
    masks: Annotated[
        Path | None,
        option("Images", "A folder of masks or outlines, by stem; or one such file.", "DIR"),
    ] = None
    mask_orientation: Annotated[
        str | None,
        option("Images", "upright (default), or stored: masks ignore the EXIF turn of their images.", "NAME"),
    ] = None
    mask_threshold: Annotated[
        float | None,
        option("Images", "Cut soft masks at this value; below 1, a share of their full scale.", "X"),
    ] = None
    class_field: Annotated[
        str | None,
        option("Images", "The attribute of outlines that holds their class. Default: their label.", "NAME"),
    ] = None
    structure: Annotated[
        list[str] | None,
        option("Volumes", "Take only the mask's object of this name or number. Repeatable.", "NAME"),
    ] = None
    volume: Annotated[
        bool,
        flag(
            "Volumes",
            "Take stacks and numbered slices as volumes, and a DICOM slice as its series.",
            "--volume",
        ),
    ] = False
    slices: Annotated[bool, flag("Volumes", "Take the slices of any volume as pages.", "--slices")] = False

    def images(self, path: Path) -> Images:
        return Images(
            path,
            self.masks,
            mask_orientation=self.mask_orientation,
            mask_threshold=self.mask_threshold,
            class_field=self.class_field,
            volume=self.volume,
            slices=self.slices,
            structures=self.structure or (),
        )


@dataclass
class PickingOptions(OptionGroup):
    include: Annotated[
        list[str] | None,
        option("Images", "Take only the files that match, such as '*.jpg'. Repeatable.", "GLOB"),
    ] = None
    exclude: Annotated[
        list[str] | None, option("Images", "Leave out the files that match. Repeatable.", "GLOB")
    ] = None

    def picked(self, images: Images) -> Images:
        return replace(images, include=self.include or (), exclude=self.exclude or ())


@dataclass
class TableOptions(OptionGroup):
    masking: MaskOptions
    picking: PickingOptions
    labels: Annotated[
        Path | None, option("Labels", "A CSV or xlsx table of the files or boxes to use.", "TABLE")
    ] = None
    skip_missing: Annotated[
        bool, flag("Labels", "Leave out rows without a file or a value.", "--skip-missing")
    ] = False

    def images(self, path: Path) -> Images:
        chosen = self.picking.picked(self.masking.images(path))
        return replace(chosen, labels=self.labels, skip_missing=self.skip_missing)


@dataclass
class LabelOptions(OptionGroup):
    table: TableOptions
    label: Annotated[str | None, option("Labels", "Its column of classes.", "COLUMN")] = None
    target: Annotated[
        list[str] | None, option("Labels", "Its column of numbers, for regression. Repeatable.", "COLUMN")
    ] = None
    group: Annotated[
        str | None,
        option(
            "Labels",
            "Its column for samples that belong together; or file, for each file on its own.",
            "COLUMN",
        ),
    ] = None

    def images(self, path: Path) -> Images:
        return replace(self.table.images(path), label=self.label, targets=self.target or (), group=self.group)


@dataclass
class ModelOptions(OptionGroup):
    C: Annotated[float | None, option("Model", "The SVM's penalty. Default: 100.", "X", "--C")] = None
    gamma: Annotated[
        str | None,
        option("Model", "The RBF kernel's γ: a number, wide, scale, or auto for 1 / features.", "X"),
    ] = None
    scaling: Annotated[str | None, option("Model", "standard, minmax or none.", "NAME")] = None
    solver: Annotated[str | None, option("Model", "auto (default), sklearn or cuml.", "NAME")] = None
    balanced: Annotated[bool, flag("Model", "Weigh classes by their rarity.", "--balanced")] = False
    components: Annotated[str | None, option("Model", "For N-PLS: a number, or auto (default).", "N")] = None
    whiten: Annotated[
        float | None,
        option(
            "Model",
            "From 0 to 1. Default: 0.2 with ordinal features, 0.5 for several channels; otherwise 0.",
            "W",
        ),
    ] = None
    regressor: Annotated[
        str | None, option("Model", "kernel or npls. Default: kernel, except for AMT features alone.", "NAME")
    ] = None
    tune: Annotated[bool, flag("Model", "Search C and γ by grouped cross-validation.", "--tune")] = False
    no_near_copies: Annotated[
        bool, flag("Protocol", "Let near-copies fall into different folds.", "--no-near-copies")
    ] = False
    no_degraded_copies: Annotated[
        bool, flag("Model", "Do not learn from cropped, blurred or noisy copies.", "--no-degraded-copies")
    ] = False

    def settings(self, regression: bool) -> dict[str, Any]:
        balanced = "balanced" if self.balanced else None
        svm = {"C": self.C, "solver": self.solver, "class_weight": balanced, "whiten": self.whiten}
        if regression and any(value is not None for value in svm.values()):
            raise ValueError("--C, --solver, --balanced and --whiten are for the SVM, and not for regression")
        if self.components and (not regression or self.regressor == "kernel"):
            raise ValueError("--components is for regression by N-PLS, which needs --target")
        settings = svm | {
            "gamma": _number(self.gamma, float, "--gamma", "wide", "scale"),
            "n_components": _number(self.components, int, "--components"),
            "scaling": self.scaling,
        }
        return {name: value for name, value in settings.items() if value is not None}


def _number(text: str | None, kind: type, name: str, *words: str) -> Any:
    try:
        return text if text in (None, "auto", *words) else kind(text)
    except ValueError:
        raise ValueError(f"{name} takes a number or {' or '.join(['auto', *words])}, not {text!r}") from None


@dataclass
class GuardOptions(OptionGroup):
    min_confidence: Annotated[
        float | None, option("Model", "Withhold classes that are less probable.", "P")
    ] = None
    no_guard: NoGuard = False


@dataclass
class MachineOptions(OptionGroup):
    backend: Annotated[str, option("Machine", "auto, cuda, cupy, cpu or numpy.", "NAME")] = "auto"
    jobs: Annotated[int | None, option("Machine", "Threads. Default: every core.", "N")] = None
    scheduler: Annotated[str | None, option("Machine", "Run on this Dask cluster.", "ADDRESS")] = None
    gpus: Annotated[
        str | None, option("Machine", "Start a worker for each GPU: all, or such as 0,2.", "LIST")
    ] = None

    def resources(self) -> Resources:
        return Resources(self.backend, self.jobs, self.scheduler, self.gpus, progress)
