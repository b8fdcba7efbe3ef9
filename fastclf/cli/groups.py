"""Let a command take a dataclass of options, which Typer cannot."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from typing import Any


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command, with each dataclass among its parameters replaced by that class's fields."""
    signature = inspect.signature(command)
    groups: dict[str, Any] = {p.name: p.annotation for p in signature.parameters.values() if is_dataclass(p.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    spread = [
        member.replace(kind=member.KEYWORD_ONLY)
        for name, parameter in signature.parameters.items()
        for member in members.get(name, {name: parameter}).values()
    ]

    @wraps(command)
    def run(**given: Any) -> None:
        built = {
            name: group(**{member: given.pop(member) for member in members[name]}) for name, group in groups.items()
        }
        command(**built, **given)

    run.__signature__ = signature.replace(parameters=spread)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in spread}
    return run
