"""Self-contained HTML reports."""

import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2

from gputex.evaluation.results import Evaluation
from gputex.io.files import replacing
from gputex.jobs.explore import Exploration
from gputex.pipeline.inputs.images import PathLike
from gputex.pipeline.plan.plan import Plan
from gputex.pipeline.running.outputs import checked_output

from . import text
from .pages import PAGES

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)
_TEMPLATES.filters["printable"] = text.printable


def _in_words(value: object) -> str:
    if isinstance(value, Mapping):
        items = (f"{str(name).replace('_', ' ')} {_in_words(item)}" for name, item in value.items())
        return "; ".join(items) or "none"
    if isinstance(value, list | tuple):
        return ", ".join(map(_in_words, value))
    if value is None or isinstance(value, bool):
        return {None: "none", True: "yes", False: "no"}[value]
    return f"{value:g}" if isinstance(value, float) else str(value)


def _settings(plan: Plan, estimator: Any, asked: Mapping[str, object]) -> list[tuple[str, str]]:
    settings = plan.description()
    families = settings.pop("features")
    own_version = settings.pop("gputex")
    hidden = ("blocks", "feature_weights", "probability")
    parameters = estimator.get_params() if estimator else {}
    chosen = {name: value for name, value in parameters.items() if name not in hidden}
    libraries = [f"{name} {version(name)}" for name in ("numpy", "numba", "scikit-learn", "tensorly")]
    rows = [
        *((f"{family.pop('family')} features", family or "they have no settings") for family in families),
        *((name.replace("_", " "), value) for name, value in {**settings, **asked}.items()),
        *[(type(estimator).__name__, chosen)] * bool(estimator),
        ("versions", [f"gputex {own_version}", f"Python {platform.python_version()}", *libraries]),
    ]
    return [(name, _in_words(value)) for name, value in rows]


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
    data, estimator, content = PAGES[result.report](result)
    html = _TEMPLATES.get_template(f"{result.report}.html").render(
        result=result,
        title=f"{result.report.capitalize()}: {data.source.path.resolve().name}",
        settings=_settings(data.plan, estimator, getattr(result, "asked", {})),
        failures=failures,
        left_out=data.left_out,
        **content,
    )
    with replacing(checked_output(path, inputs=result.inputs())) as file:
        file.write(html.encode(errors="backslashreplace"))
