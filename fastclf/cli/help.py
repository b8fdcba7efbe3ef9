"""Make `--help` show the placeholders that the options name, such as COLUMN, and no Python types."""

from typing import Any

from typer.core import TyperCommand, TyperGroup


class _WithoutTypes:
    """A mixin that hides the type of each positional argument and flag in the help."""

    def get_params(self, context: Any) -> list[Any]:
        parameters = super().get_params(context)  # type: ignore[misc]
        for parameter in parameters:
            if parameter.param_type_name == "argument" or parameter.is_flag:  # Typer would show <str> or <bool>
                parameter.display_type_rich = lambda ctx: None
        return parameters


class Command(_WithoutTypes, TyperCommand):
    """A command of fastclf."""


class Group(_WithoutTypes, TyperGroup):
    """The program, or a command that has subcommands."""
