"""Options that several commands share, declared once as the parameters of a function that builds their object."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from streamtu.core.errors import InputError

Command = Callable[..., Any]


class _WithoutTypes:
    """Help that shows what an option's value is called, and never a Python type such as <bool>."""

    def get_params(self, context: Any) -> list[Any]:
        parameters = super().get_params(context)  # type: ignore[misc]
        for parameter in parameters:
            takes_value = parameter.param_type_name == "option" and not parameter.is_flag
            shown = (parameter.metavar or "VALUE") if takes_value else None
            parameter.display_type_rich = lambda ctx, shown=shown: shown
        return parameters


class PlainCommand(_WithoutTypes, TyperCommand):
    pass


class PlainGroup(_WithoutTypes, TyperGroup):
    pass


def panel(title: str) -> Callable[..., Any]:
    """A way to declare the options that help shows under one title."""

    def option(text: str, metavar: str | None = None, *flags: str) -> Any:
        return typer.Option(*flags, help=text, metavar=metavar, rich_help_panel=title, show_default=False)

    return option


def option_groups(**builders: Command) -> Callable[[Command], Command]:
    """Replace each named parameter of a command by its builder's parameters. The command gets what is built."""

    def decorate(command: Command) -> Command:
        groups = {name: inspect.signature(builder).parameters for name, builder in builders.items()}
        own = inspect.signature(command).parameters.values()
        parameters = [
            each.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for parameter in own
            for each in (groups[parameter.name].values() if parameter.name in groups else [parameter])
        ]

        @functools.wraps(command)
        def run(**arguments: Any) -> Any:
            given = {name: {key: arguments.pop(key) for key in group} for name, group in groups.items()}
            return command(**arguments, **{name: builders[name](**values) for name, values in given.items()})

        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def build(kind: Any, word: str, options: dict[str, Any], flags: dict[str, str] | None = None) -> Any:
    """An instance of `kind` from the options that were given. One that it does not take is an error, never ignored."""
    accepted = inspect.signature(kind).parameters
    for name in [*options, *accepted]:
        flag = "--" + (flags or {}).get(name, name).replace("_", "-")
        if name in options and name not in accepted:
            raise InputError(f"{flag} does not apply to {word}")
        if name not in options and accepted[name].default is inspect.Parameter.empty:
            raise InputError(f"{word} needs {flag}")
    return kind(**options)


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def number_or_word(text: str | None) -> Any:
    """A whole number or a float where the text is one, and otherwise the text, for the class to check."""
    for kind in (int, float):
        try:
            return kind(text or "")
        except ValueError:
            continue
    return text
