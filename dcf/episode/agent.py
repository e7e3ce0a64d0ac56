"""A condition's `agent`."""

import shlex
from typing import Annotated

from pydantic import Field

from dcf.files.spec import Count, Integer, Number, OneOrMany, Pattern, Spec
from dcf.process.command import Command


class AgentSettings(Spec):
    """A command that reads the request on standard input, and prints its reply."""

    command: Command
    """The command. It runs in the workspace, or else in the protocol's folder, with no shell."""
    files: Annotated[tuple[str, ...], OneOrMany] = ()
    """Files, folders or patterns to hash, beside the files that the command names."""
    models: dict[str, str] = {}
    """For a name that the agent asks for, the model that answers. Others get the condition's,
    except for embeddings, whose model must be named here."""
    timeout: Annotated[Number, Field(gt=0)] = 600
    """Seconds for one reply, without its waits for the model."""
    calls: Annotated[Integer, Field(ge=0, le=10_000)] = 50
    """Its budget of model calls for one reply."""
    max_tokens: Count | None = None
    """A length limit for those of its requests that set none."""
    env: Annotated[tuple[str, ...], OneOrMany] = ()
    """Variables with keys that it needs for its own tools. All others are taken away."""
    volatile: Annotated[tuple[Pattern, ...], OneOrMany] = ()
    """Regular expressions for what is left out when its requests are compared, such as times."""

    @property
    def label(self) -> str:
        return f"agent:{shlex.join(self.command)}"
