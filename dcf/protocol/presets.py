"""The usual coding agents: how each is started, and where it looks for skills."""

import shutil
from functools import cache

from dcf.episode.agent import AgentSettings
from dcf.errors import InputError
from dcf.files.document import ROOT, read_document
from dcf.files.spec import Spec
from dcf.process.command import Arguments, Command


class Preset(Spec):
    programs: tuple[str, ...]
    """Those that it needs on PATH, with its own first."""
    install: str
    command: Command
    in_the_sandbox: Arguments = ()
    outside_the_sandbox: Arguments = ()
    """More arguments. An agent's own sandbox is turned off only inside dcf's."""
    skills: tuple[str, ...] = ()
    """The folders in which it looks for NAME/SKILL.md."""
    instructions: tuple[str, ...] = ()
    """The files, or folders of them, that it reads at the start."""

    def check_installed(self, name: str) -> None:
        for program in self.programs:
            if not shutil.which(program):
                raise InputError(
                    f"{name} needs the program '{program}', which is not on PATH. "
                    f"To get it: {self.install}."
                )


@cache
def presets() -> dict[str, Preset]:
    paths = sorted((ROOT / "presets").glob("*.yaml"))
    return {path.stem: Preset.model_validate(read_document(path).data) for path in paths}


def with_its_command(agent: AgentSettings, is_sandboxed: bool) -> AgentSettings:
    """The settings with the whole command. Those that have it already stay as they are."""
    command = agent.command
    if agent.preset:
        preset = presets()[agent.preset]
        more = preset.in_the_sandbox if is_sandboxed else preset.outside_the_sandbox
        command = (*preset.command, *more)
    if command[len(command) - len(agent.args) :] != agent.args:
        command += agent.args
    return agent.model_copy(update={"command": command})
