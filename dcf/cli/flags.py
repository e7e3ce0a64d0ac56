"""Sharing a set of flags between commands."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

Command = Callable[..., None]


def taking(group: Callable[..., object]) -> Callable[[Command], Command]:
    """Give a command the group's parameters as flags, in place of its first argument."""
    flags = inspect.signature(group).parameters

    def decorate(command: Command) -> Command:
        _, *own = inspect.signature(command).parameters.values()

        @functools.wraps(command)
        def with_flags(**given: Any) -> None:
            command(group(**{name: given.pop(name) for name in flags}), **given)

        parameters = [*own, *flags.values()]
        vars(with_flags)["__signature__"] = inspect.Signature(parameters)
        with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_flags

    return decorate
