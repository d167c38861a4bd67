"""The options that several commands share, and their translation into the jobs' settings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from ..jobs.settings import Images, Recipe, Resources
from .messages import progress

Input = Annotated[
    Path, typer.Argument(metavar="INPUT", help="An image, or a folder, which is searched recursively.")
]


def option(panel: str, help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=panel)


def whole_numbers(text: str, name: str) -> tuple[int, ...]:
    """Numbers such as "4,6,8" or "1-30"."""
    try:
        spans = [[int(end) for end in part.replace("..", "-").split("-")] for part in text.split(",")]
        if all(len(span) <= 2 and 0 <= span[-1] - span[0] < 1 << 16 for span in spans):
            return tuple(number for span in spans for number in range(span[0], span[-1] + 1))
    except ValueError:
        pass
    raise ValueError(f"{name} takes whole numbers such as 4,6,8 or 1-30, not {text!r}")


@dataclass
class LabelOptions:
    labels: Annotated[Path | None, option("Labels", "A CSV or xlsx table of the files to use.", "TABLE")] = (
        None
    )
    label: Annotated[str | None, option("Labels", "Its column of classes.", "COLUMN")] = None
    group: Annotated[
        str | None, option("Labels", "Its column for samples that belong together.", "COLUMN")
    ] = None

    def images(self, path: Path) -> Images:
        return Images(path, labels=self.labels, label=self.label, group=self.group)


@dataclass
class FeatureOptions:
    features: Annotated[list[str] | None, option("Features", "ranklet.", "NAME")] = None
    tile: Annotated[int | None, option("Features", "Cut images into N×N tiles.", "N")] = None
    channel: Annotated[str | None, option("Features", "One band, from 0; or red, green or blue.", "BAND")] = (
        None
    )
    windows: Annotated[
        str | None, option("Features", "Ranklet windows. Default: 4,6,8,10,12,14,26.", "LIST")
    ] = None

    def recipe(self) -> Recipe:
        from ..features.families import as_transformer

        families = [as_transformer(name) for name in dict.fromkeys(self.features or ["ranklet"])]
        if self.windows:
            families[0].set_params(windows=whole_numbers(self.windows, "--windows"))
        return Recipe(families, self.tile, self.channel)


@dataclass
class ModelOptions:
    C: Annotated[float | None, option("Model", "The SVM's penalty. Default: 100.", "X", "--C")] = None
    gamma: Annotated[str | None, option("Model", "The RBF kernel's γ. Default: auto, 1 / features.", "X")] = (
        None
    )
    scaling: Annotated[str | None, option("Model", "standard (default), minmax or none.", "NAME")] = None
    solver: Annotated[str | None, option("Model", "auto (default), sklearn or cuml.", "NAME")] = None
    balanced: Annotated[bool, option("Model", "Weigh classes by their rarity.", None, "--balanced")] = False

    def settings(self) -> dict[str, Any]:
        try:
            gamma = self.gamma if self.gamma in (None, "auto") else float(str(self.gamma))
        except ValueError:
            raise ValueError(f"--gamma takes a number or auto, not {self.gamma!r}") from None
        given = {"C": self.C, "gamma": gamma, "scaling": self.scaling, "solver": self.solver}
        given["class_weight"] = "balanced" if self.balanced else None
        return {name: value for name, value in given.items() if value is not None}


@dataclass
class MachineOptions:
    backend: Annotated[str, option("Machine", "auto, cuda, cupy, cpu or numpy.", "NAME")] = "auto"
    jobs: Annotated[int | None, option("Machine", "Threads. Default: every core.", "N")] = None

    def resources(self) -> Resources:
        return Resources(self.backend, self.jobs, progress=progress)
