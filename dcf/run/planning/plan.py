"""Everything that is settled, and checked, before the first call."""

import os
import platform
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from importlib import metadata
from itertools import chain
from pathlib import Path
from typing import Any, get_args

from dcf.episode.calls import SCORING
from dcf.episode.messages import Request
from dcf.episode.settings import SIMULATED_PREFIX, Sampling
from dcf.episode.task import Length
from dcf.errors import InputError, suggestion
from dcf.files.text import check_typed
from dcf.models.base import Route
from dcf.models.connection import Connection, is_provider_model
from dcf.models.python_agent import Agent, PythonAgent, code_of
from dcf.models.simulated import DEFAULT_MODEL
from dcf.notices import tell, warn
from dcf.process.command import code_files, located
from dcf.process.scratch import Scratch
from dcf.protocol.code import PYTHON_PREFIX, SourceFile
from dcf.protocol.deviations import Deviation
from dcf.protocol.extensions import call_budgets, load_extensions
from dcf.protocol.loader import LoadedProtocol
from dcf.protocol.presets import presets
from dcf.protocol.schema import ReplyLimits
from dcf.run.event_loop import Halt, drive
from dcf.run.looks import check_looks
from dcf.run.planning.rehearsal import rehearse, sample_requests
from dcf.run.planning.routes import Routes
from dcf.run.planning.sources import own_code
from dcf.secrets import Vault, is_env_file, remember_environment, scrubbed
from dcf.store.folder import MANIFEST, StoredCode, read_manifest, read_run
from dcf.store.manifest import Manifest, RunStart
from dcf.store.migrate import as_it_began
from dcf.version import __version__
from dcf.workspace.checking import Checker
from dcf.workspace.folders import Workspaces
from dcf.workspace.proofs import StoredProofs
from dcf.workspace.proving import prove
from dcf.workspace.sandbox import bubblewrap
from dcf.workspace.sites import Sites


def check_uncounted(manifest: Manifest) -> None:
    """Raises InputError for a name that would leave out nothing, or the model under study."""
    protocol = manifest.protocol
    if not protocol.uncounted_models:
        return
    conditions = protocol.conditions.values()
    own = manifest.model if any(not condition.model for condition in conditions) else None
    aliases = {k: v for each in conditions if each.agent for k, v in each.agent.models.items()}
    called = sorted(_called_models(manifest) - {own})
    for name in protocol.uncounted_models:
        if name == own:
            raise InputError(
                f"uncounted_models: {name} is also the run's own model, so the spend under study "
                "would be left out too. Choose another --model, or give the uncounted part to "
                "another model."
            )
        if name in called:
            continue
        if name in aliases:
            raise InputError(
                f"uncounted_models: '{name}' is an agent's name for {aliases[name]}. "
                f"Write {aliases[name]}."
            )
        hint = suggestion(name, called) if called else "They call only the run's own model."
        if not any(each.extension_names & protocol.extensions.keys() for each in conditions):
            raise InputError(f"uncounted_models: no condition can call '{name}'. {hint}")
        # A user's code may call any model.
        warn(f"uncounted_models: only your own code could call '{name}'. {hint}")


def _called_models(manifest: Manifest) -> set[str]:
    """The models that the conditions can call. A judge is no part of a condition's spend."""
    return {
        call.model
        for name in manifest.protocol.conditions
        for length in get_args(Length)
        for call in rehearse(manifest, name, length)
        if isinstance(call.content, Request) and call.role != SCORING
    }


@dataclass(frozen=True)
class Plan:
    manifest: Manifest
    routes: Routes
    extensions: dict[str, Any]
    """The user's loaded code, by name."""
    sources: Mapping[str, SourceFile]
    folders: Mapping[str, Path]
    """Where each agent's command runs."""
    allow_deviations: bool
    timeout: float
    vault: Vault
    sites: Sites | None = None
    code: StoredCode = field(default_factory=StoredCode)
    reuse: Sequence[Path] = ()
    """Runs, or folders of runs, whose replies it may take."""
    mistakes: Sequence[str] = ()

    def check_may_run_in(self, folder: Path) -> None:
        """Refuse to begin with mistakes in the items. A run that has begun is not stranded."""
        if self.mistakes and not (folder / MANIFEST).exists():
            raise InputError("\n".join(self.mistakes))

    def default_folder(self, within: Path = Path("runs"), ending: str = "") -> Path:
        """The run's folder, unless an unfinished run of an earlier version is there to resume."""
        model = re.sub(r"[^\w.-]+", "-", self.manifest.model).strip("-.")
        protocol = self.manifest.protocol
        version = "" if protocol.version == "1" else "-v" + re.sub(r"[^\w.]", "-", protocol.version)
        own, first = (within / f"{protocol.name}{each}_{model}{ending}" for each in (version, ""))
        if not own.exists() and (first / MANIFEST).is_file():
            is_earlier = as_it_began(protocol, read_manifest(first / MANIFEST).protocol) != protocol
            if is_earlier and len((run := read_run(first)).trajectories) < run.manifest.episodes:
                return first
            if is_earlier:
                tell(f"{first} holds a finished run of version 1. This is a new run, in {own}.")
        return own

    def for_every_block(self, check: Callable[[], None] = lambda: None) -> "Plan":
        """The plan with every block's materials, which are put off in case a run has them."""
        protocol = self.manifest.protocol
        materials = self.manifest.materials.covering(protocol, protocol.blocks, check)
        manifest = self.manifest.model_copy(update={"materials": materials})
        return replace(self, manifest=manifest.sealed())

    def code_paths(self, folder: Path) -> dict[str, str]:
        """Where the code is, seen from the run's folder, so that no home folder is named."""
        return {
            name: Path(os.path.relpath(source.path.resolve(), folder.resolve())).as_posix()
            for name, source in self.sources.items()
            if source.path.resolve().anchor == folder.resolve().anchor
        }


async def make_plan(
    loaded: LoadedProtocol,
    model: str | Agent,
    connection: Connection,
    *,
    allow_deviations: bool = False,
    notes: Sequence[str] = (),
    peers: Sequence[str] = (),
    reuse: Sequence[Path] = (),
) -> Plan:
    """`peers` are the command's models, where it runs several studies with one set of flags."""
    remember_environment()
    if connection.dry_run:
        loaded.check_may_start()
    for note in notes:
        check_typed(note, "--note")
    extensions = load_extensions(loaded.protocol, loaded.sources, connection.allow_code)
    unapplied = _check_agents(loaded, str(model), connection.allow_code, allow_deviations)
    code = None if isinstance(model, str) else code_of(model)
    name = PYTHON_PREFIX + code.reference if code else str(model)
    check_typed(name, "--model")
    draft = draft_manifest(loaded, name, extensions, 1)
    try:
        samples = sample_requests(draft)
    except (InputError, ValueError):
        loaded.check_may_start()  # It names the cause better.
        raise
    if name != DEFAULT_MODEL and name not in samples:
        raise InputError(f"Every condition names its own model, so {name} would never be called.")
    check_uncounted(draft)
    planted = [d.setting for d in loaded.deviations if "simulated" in str(d.setting).split(".")]
    if planted and not any(each.startswith(SIMULATED_PREFIX) for each in samples):
        warn(f"{planted[0]} is for simulated agents, and does nothing to {name}.")
    names = sorted(samples, key=lambda each: each != name)
    # A user's code may call a model that only a flag names.
    known = [*peers, *names, *(connection.named_models if extensions else ())]
    routes = Routes(draft, connection, known, loaded.agents, allow_deviations)
    if code and callable(model):
        routes.models[name] = PythonAgent(model, code, connection.timeout)
    for each in names:
        await routes.prepare(each, samples[each])
    changes = {
        "model": name if name in samples else " + ".join(names),
        "deviations": (*loaded.deviations, *unapplied, *routes.deviations),
        "notes": tuple(map(scrubbed, notes)),
        "sittings": (_run_start(routes.found),),
    }
    manifest = draft.model_copy(update=changes).sealed()
    check_looks(manifest)
    return Plan(
        manifest=manifest,
        routes=routes,
        extensions=extensions,
        sources=loaded.sources,
        folders={label: folder.absolute() for label, folder in loaded.folders.items()},
        allow_deviations=allow_deviations,
        timeout=connection.timeout,
        vault=vault_of(loaded, manifest),
        sites=loaded.sites,
        code=own_code(loaded, name),
        reuse=reuse,
        mistakes=loaded.mistakes,
    )


def draft_manifest(
    loaded: LoadedProtocol, model: str, extensions: Mapping[str, Any], blocks: int
) -> Manifest:
    """Enough of a manifest to play from."""
    return Manifest(
        model=model,
        protocol=loaded.protocol,
        budgets=call_budgets(extensions),
        materials=loaded.protocol.kind.prepare(
            loaded.protocol, loaded.materials, dict(extensions), blocks
        ),
    )


def _check_agents(
    loaded: LoadedProtocol, model: str, allowed: bool, allow_deviations: bool
) -> list[Deviation]:
    unapplied = []
    sites, conditions = loaded.sites, loaded.protocol.conditions
    commands = [each.agent.command for each in conditions.values() if each.agent]
    commands += map(tuple, sites.checks if sites else ())
    if commands and not allowed:
        listed = " and ".join(f"`{shlex.join(each)}`" for each in dict.fromkeys(commands))
        raise InputError(
            f"This run would execute {listed}. Read it, and pass --allow-code if you trust it."
        )
    if sites and sites.sandbox:
        bubblewrap()
    elif sites and not sites.network:
        raise InputError(
            "`network: false` needs the sandbox, which is off here. Install bubblewrap, or take "
            "the setting out, which lets an agent download a task's fix."
        )
    if sites:
        for check in sites.checks:
            _check_program(check, sites.study, sites, is_check=True)
    for name, condition in conditions.items():
        if agent := condition.agent:
            if agent.preset:
                presets()[agent.preset].check_installed(agent.preset)
            _check_program(agent.command, loaded.folders[agent.label], loaded.sites)
            sampling = condition.sampling
            if (condition.model or model).startswith("ollama"):
                sampling = sampling.model_copy(update={"num_ctx": None})
            if sampling != Sampling() or condition.reply_limits != ReplyLimits():
                unapplied.append(f"{name}: sampling and reply_limits do not reach an agent's calls")
    if unapplied and not allow_deviations:
        cure = "Set them in the agent, or pass --allow-deviations to run anyway and record it."
        raise InputError("\n".join([*unapplied, cure]))
    return [Deviation(kind="route", text=text) for text in unapplied]


def _check_program(
    command: Sequence[str], folder: Path, sites: Sites | None, is_check: bool = False
) -> None:
    if "{{" not in command[0]:
        site = next(iter(sites.by_item.values())) if sites else None
        located(
            command[:1],
            folder.absolute(),
            [site.start, *(site.trees if is_check else ())] if site else (),
        )


def _run_start(routes: Mapping[str, Route]) -> RunStart:
    libraries = ["jinja2", "json-repair", "numpy", "pydantic", "scipy"]
    if any(map(is_provider_model, routes)):
        libraries += ["aiohttp", "litellm", "openai"]
    versions = {"dcf": __version__, "python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in libraries}
    started = datetime.now(UTC).isoformat(timespec="seconds")
    return RunStart(started=started, versions=versions, routes=dict(routes))


def vault_of(loaded: LoadedProtocol, manifest: Manifest) -> Vault:
    """The secrets of the environment, and of the .env files that an agent or a check may read."""
    sites = loaded.sites
    paths, words = (list(sites.env_files()), list(chain(*sites.checks))) if sites else ([], [])
    for condition in loaded.protocol.conditions.values():
        if agent := condition.agent:
            folder = loaded.folders[agent.label].absolute()
            paths += [*(above / ".env" for above in folder.parents), *sorted(folder.glob("*/.env"))]
            near = [*sorted(folder.iterdir()), *code_files(agent.command, agent.files, folder)]
            paths += [path for path in near if is_env_file(path.name)]
            words += agent.command
    readable = (p for p in dict.fromkeys(paths) if os.access(p, os.R_OK) and p.is_file())
    vault = Vault(readable, manifest.model_dump_json(exclude={"notes", "sittings"}))
    if any(scrubbed(word) != word and not os.path.exists(word) for word in words):  # noqa: PTH110
        raise InputError("A command is stored, and one seems to hold a key. Use `env`.")
    return vault


def try_checks(loaded: LoadedProtocol, manifest: Manifest) -> list[str]:
    """Prove the checks with no run, and give a line on each."""

    async def work(halt: Halt) -> list[str]:
        assert loaded.sites
        nowhere, vault = Path(f"/validate-{os.getpid()}"), vault_of(loaded, manifest)
        with closing(Scratch(nowhere)) as scratch:
            checker = Checker(Workspaces(loaded.sites, nowhere, scratch, vault, halt.check))
            return await prove(checker, manifest.task().check_jobs(), StoredProofs(None), 0)

    return drive(work)
