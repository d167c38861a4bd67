"""The site, which `make docs` builds.

The pages are plain Markdown, so that they read well in the repository too. What only the site has is added here, as
each page is read: the navigation, the commands' options, the Python reference and the changelog.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import typer
from sphinx.application import Sphinx

import gputex
from gputex.cli.app import app as commands
from gputex.features.settings import all_settings

project = "gputex"
version = release = gputex.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.extlinks", "numpydoc"]
html_theme = "furo"
html_title = f"gputex {version}"
html_show_copyright = html_copy_source = False
html_static_path = html_css_files = ["site.css"]
smartquotes = False  # they would turn -- into a dash
myst_heading_anchors = 3
default_role = "py:obj"
add_module_names = False
autodoc_typehints = "none"
numpydoc_show_class_members = False
extlinks = {"doi": ("https://doi.org/%s", "doi:%s")}

_METHODS = (
    "fit, transform, fit_transform, predict, predict_proba, predict_columns, predict_interval, decision_function, "
    "feature_names, resampled, save"
)


def _navigation(index: str) -> str:
    """A part for each heading of the index, with the pages in the first column of its table."""
    parts = []
    for section in index.split("\n## ")[1:]:
        if pages := re.findall(r"^\| \[.*?\]\((.*?)\.md\)", section, re.MULTILINE):
            parts += ["```{toctree}", ":hidden:", f":caption: {section.splitlines()[0]}", *pages, "```"]
    return "\n".join([*parts, "```{toctree}", ":hidden:", "changelog", "```"])


def _spelling(parameter: Any) -> str:
    names = [name for name in parameter.opts if name.startswith("-")]
    return " ".join(filter(None, [*names[-1:], parameter.metavar]))


def _table(parameters: Iterable[Any]) -> str:
    rows = ["| option | what it does |", "|---|---|"]
    for parameter in parameters:
        default = "" if parameter.default in (None, False) else f" Default: {parameter.default}."
        text = re.sub(r"--[a-z-]+|'[^' ]+'", r"`\g<0>`", parameter.help + default)
        cells = (cell.replace("|", r"\|") for cell in (f"`{_spelling(parameter)}`", text))
        rows.append(f"| {' | '.join(cells)} |")
    return "\n".join(rows) + "\n"


def _commands() -> str:
    """The options of the feature families are the same for all commands, so they come once, at the end."""
    families, parts = {settings.title: [] for settings in all_settings().values()}, []
    for name, command in typer.main.get_command(commands).commands.items():
        panels = defaultdict(list, {None: []})
        for parameter in command.params:
            panels[parameter.rich_help_panel].append(parameter)
        needed = [_spelling(parameter) for parameter in command.params if parameter.required]
        parts += [
            f"## {name}\n",
            f"{command.help}\n",
            f"```text\n{' '.join(['gputex', name, *needed])}\n```\n",
        ]
        for title, parameters in panels.items():
            if title in families:
                families[title] = parameters
            elif parameters:
                parts += [f"**{title}**\n" if title else "", _table(parameters)]
        if families.keys() & panels.keys():
            parts.append("It also takes the [options of the feature families](#feature-families).\n")
    parts.append("## Feature families\n")
    parts += [f"**{title}**\n\n{_table(options)}" for title, options in families.items() if options]
    return "\n".join(parts)


def _python_reference(page: str) -> str:
    """Under each heading, in place of its list of names, their docstrings."""

    def described(name: str) -> str:
        public = getattr(gputex, name)
        if not isinstance(public, type):
            return f".. autofunction:: gputex.{name}\n"
        methods = [method for method in _METHODS.split(", ") if _is_our_method(public, method)]
        return f".. autoclass:: gputex.{name}\n" + f"   :members: {', '.join(methods)}\n" * bool(methods)

    def block(names: re.Match[str]) -> str:
        return "```{eval-rst}\n" + "\n".join(map(described, re.findall(r"\w+", names[0]))) + "```"

    return re.sub(r"^(`\w+`,?\s)+", lambda names: block(names) + "\n", page, flags=re.MULTILINE)


def _is_our_method(kind: type, name: str) -> bool:
    method = getattr(kind, name, None)
    return bool(method and method.__doc__ and method.__module__.startswith("gputex"))


def _complete(_: Sphinx, page: str, text: list[str]) -> None:
    if page == "index":
        text[0] += "\n" + _navigation(text[0])
    elif page == "commands":
        text[0] += "\n" + _commands()
    elif page == "api":
        text[0] = _python_reference(text[0])
    elif page == "changelog":
        text[0] = (Path(__file__).parents[1] / "CHANGELOG.md").read_text("utf-8").replace("](docs/", "](")


def setup(app: Sphinx) -> None:
    app.connect("source-read", _complete)
