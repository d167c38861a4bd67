"""Self-contained HTML reports."""

import json
import platform
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2

from gputex.io.atomic import replacing
from gputex.jobs.explore import Exploration
from gputex.pipeline.extraction import Extraction
from gputex.pipeline.outputs import checked_output
from gputex.pipeline.settings import PathLike
from gputex.pipeline.tasks.task import Evaluation

from . import text

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)
_TEMPLATES.filters["printable"] = text.printable


def _settings(extraction: Extraction, estimator: Any) -> list[tuple[str, str]]:
    settings = extraction.plan.description()
    chosen = {k: v for k, v in estimator.get_params().items() if k not in ("blocks", "feature_weights")}
    libraries = ("numpy", "numba", "scikit-learn", "tensorly")
    return [
        *((f"{family.pop('family')} features", json.dumps(family)) for family in settings.pop("features")),
        *(
            (name, "none" if settings[name] is None else str(settings[name]))
            for name in ("tile", "channel", "backend")
        ),
        (type(estimator).__name__, json.dumps(chosen, default=str)),
        (
            "versions",
            ", ".join(
                [
                    f"gputex {settings['gputex']}",
                    f"Python {platform.python_version()}",
                    *(f"{name} {version(name)}" for name in libraries),
                ]
            ),
        ),
    ]


def write_report(result: Evaluation | Exploration, path: PathLike) -> None:
    """Write what `evaluate` or `explore` found as one HTML file that needs no other.

    Parameters
    ----------
    result : Evaluation or Exploration
        What the job returned.
    path : path
        The page to write.
    """
    write_page(result, Path(path), result.failures)


def write_page(result: Evaluation | Exploration, path: Path, failures: Sequence[tuple[str, str]]) -> None:
    data, estimator, content = import_module(f"{__package__}.{result.report}.page").page(result)
    html = _TEMPLATES.get_template(f"{result.report}.html").render(
        result=result,
        title=f"{result.report.capitalize()}: {data.extraction.listing.folder.resolve().name}",
        settings=_settings(data.extraction, estimator),
        failures=failures,
        left_out=data.left_out,
        **content,
    )
    with replacing(checked_output(path, inputs=result.inputs())) as file:
        file.write(html.encode(errors="backslashreplace"))
