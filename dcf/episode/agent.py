"""A condition's `agent`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from dcf.files.spec import Count, Integer, Number, OneOrMany, Spec
from dcf.secrets import scrubbed_error


def _words(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else value


def _without_keys(command: tuple[str, ...]) -> tuple[str, ...]:
    if any(scrubbed_error(word) != word and not Path(word).exists() for word in command):
        raise ValueError("the command is stored, and this one seems to hold a key. Use `env`.")
    return command


class AgentSettings(Spec):
    """A command that reads the request on standard input, and prints its reply."""

    command: Annotated[
        tuple[str, ...], Field(min_length=1), BeforeValidator(_words), AfterValidator(_without_keys)
    ]
    """It runs in the protocol's folder, with no shell."""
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

    @property
    def label(self) -> str:
        return f"agent:{shlex.join(self.command)}"
