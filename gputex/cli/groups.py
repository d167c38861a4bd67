"""Lets commands share options: a parameter whose type is an `OptionGroup` stands for that class's own."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import typer

from .messages import reporting


class OptionGroup:
    """The parameters of its signature are options, or further groups."""


def _flat_parameters(target: Callable[..., Any]) -> list[inspect.Parameter]:
    flat = []
    for parameter in inspect.signature(target).parameters.values():
        if isinstance(parameter.annotation, type) and issubclass(parameter.annotation, OptionGroup):
            flat += _flat_parameters(parameter.annotation)
        else:
            flat.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))
    return flat


def _call(target: Callable[..., Any], values: dict[str, Any]) -> Any:
    parameters = inspect.signature(target).parameters
    return target(
        **{
            name: values[name] if name in values else _call(p.annotation, values)
            for name, p in parameters.items()
        }
    )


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
    """Typer would build every option of every command, though only a command that is named can need them."""
    for command in app.registered_commands:
        if command.callback and command.name not in args:
            command.help = command.callback.__doc__
            command.callback = lambda: None
