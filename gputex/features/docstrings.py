"""Filling docstrings with the parameters that are declared elsewhere, so that each is described once."""

import inspect
import textwrap
from collections.abc import Callable
from string import Template
from typing import TypeVar

from gputex.core.settings import Setting, declared

from .settings import NDIM, OCTAVES, FamilySettings

Documented = TypeVar("Documented")

_SHARED = {
    "mask": """mask : array, optional
    Broadcasts against the images; non-zero is inside. NaN pixels are outside, and so are infinite ones for
    features that need an intensity range.""",
    "channel_axis": """channel_axis : int, optional
    The images' axis of channels. Each is analysed on its own, and the result has a channel axis after the images'
    (or positions', or objects') own. A mask with fewer axes than the images serves all channels.""",
    "sample_channels": """channel_axis : int, optional
    -1 if each image has its channels last; 0 or 1 if first. A row has one channel after another.""",
    "placement": """backend : {"auto", "numpy", "cpu", "cupy", "cuda"}
    Where it runs. "auto" takes a GPU if there is one.
n_jobs : int, optional
    Threads; by default one for each core that the process may use.""",
    "flatten": """flatten : bool
    Give a row for each image. Otherwise the features keep their axes, as `Tucker` and `NPLS` need.""",
    "features": """features : transformer, str, or a list of them
    Such as ``RankletFeatures(windows=(4, 8))`` or ``["ranklet", "glcm"]``.""",
}


def _entry(name: str, setting: Setting) -> str:
    description = textwrap.fill(setting.help, 110, initial_indent="    ", subsequent_indent="    ")
    return f"{name} : {setting.in_python()}\n{description}"


def documented(settings: type[FamilySettings] | None = None) -> Callable[[Documented], Documented]:
    """Return a decorator that fills in $mask and the other shared parts; with settings, $settings and $references."""
    parts = {**_SHARED, "octaves": _entry("octaves", OCTAVES), "ndim": _entry("ndim", NDIM)}
    if settings:
        parts["settings"] = "\n".join(_entry(*item) for item in declared(settings).items())
        parts["references"] = inspect.cleandoc(settings.references)

    def fill(target: Documented) -> Documented:
        target.__doc__ = Template(inspect.cleandoc(target.__doc__ or "")).substitute(parts)
        return target

    return fill
