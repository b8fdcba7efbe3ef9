"""Let a command take a dataclass of options, which Typer cannot."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from typing import Any


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command so that each dataclass among its parameters is replaced by that class's fields."""
    signature = inspect.signature(command)
    groups: dict[str, Any] = {p.name: p.annotation for p in signature.parameters.values() if is_dataclass(p.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat_parameters = [
        member.replace(kind=member.KEYWORD_ONLY)
        for name, parameter in signature.parameters.items()
        for member in members.get(name, {name: parameter}).values()
    ]

    @wraps(command)
    def run(**arguments: Any) -> None:
        instances = {
            name: group(**{member: arguments.pop(member) for member in members[name]}) for name, group in groups.items()
        }
        command(**instances, **arguments)

    run.__signature__ = signature.replace(parameters=flat_parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat_parameters}
    return run
