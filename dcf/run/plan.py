"""Everything that is settled, and checked, before the first call."""

import platform
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from dcf.errors import InputError
from dcf.files.text import check_typed
from dcf.models.base import Model, Route
from dcf.models.connection import Connection, is_provider_model, open_model
from dcf.models.identity import code_of, format_1_digests
from dcf.models.python_agent import Agent, PythonAgent
from dcf.protocol.code import PYTHON_PREFIX, describe
from dcf.protocol.loader import LoadedProtocol, environment_of_block
from dcf.protocol.overrides import Deviation
from dcf.protocol.schema import Protocol
from dcf.run.rehearsal import sample_requests
from dcf.secrets import remember_environment, scrubbed
from dcf.store.records import Manifest, Sitting
from dcf.tasks.machine.extensions import Aid, Tool, ToolCard
from dcf.tasks.machine.parser import READING_RULES
from dcf.tasks.machine.simulated import DEFAULT_MODEL
from dcf.tasks.machine.solver import solve
from dcf.version import __version__

MAX_FRESH_BLOCKS = 1000


@dataclass(frozen=True)
class Plan:
    manifest: Manifest
    models: Mapping[str, Model]
    extensions: Mapping[str, Aid | Tool]
    allow_deviations: bool
    timeout: float
    former_digests: Collection[str] = ()
    """What earlier releases would have stored for a callable."""

    @property
    def default_folder(self) -> Path:
        model = re.sub(r"[^\w.-]+", "-", self.manifest.model).strip("-.")
        protocol = self.manifest.protocol
        version = "" if protocol.version == "1" else "-v" + re.sub(r"[^\w.]", "-", protocol.version)
        return Path("runs") / f"{protocol.name}{version}_{model}"


async def make_plan(
    loaded: LoadedProtocol,
    model: str | Agent,
    connection: Connection,
    *,
    allow_deviations: bool = False,
    notes: Sequence[str] = (),
    peers: Sequence[str] = (),
) -> Plan:
    """`peers` are the command's models, where it runs several studies with one set of flags."""
    remember_environment()
    extensions = load_extensions(loaded, connection.allow_code)
    models: dict[str, Model] = {}
    former: Collection[str] = ()
    for note in notes:
        check_typed(note, "--note")
    if isinstance(model, str):
        check_typed(model, "--model")
    else:
        code, former = code_of(model), format_1_digests(model)
        models[PYTHON_PREFIX + code.reference] = PythonAgent(model, code, connection.timeout)
        model = next(iter(models))
    draft = draft_manifest(loaded, model, extensions, loaded.protocol.blocks)
    samples = sample_requests(draft)
    if model != DEFAULT_MODEL and model not in samples:
        raise InputError(f"Every condition names its own model, so {model} would never be called.")
    names = sorted(samples, key=lambda name: name != model)
    for name in names:
        if name not in models:
            models[name] = open_model(name, [*peers, *names], connection, loaded.agents.get(name))
    routes = {name: await models[name].prepare(samples[name]) for name in names}
    bends = [f"{name}: {bend}" for name, route in routes.items() for bend in route.bends]
    if bends and not allow_deviations:
        cure = "Change the setting, or pass --allow-deviations to run anyway and record it."
        raise InputError("\n".join(["The route would bend the protocol:", *bends, cure]))
    manifest = draft.model_copy(
        update={
            "model": model if model in samples else " + ".join(names),
            "deviations": (*loaded.deviations, *(Deviation(kind="route", text=b) for b in bends)),
            "notes": tuple(map(scrubbed, notes)),
            "sittings": (_sitting(routes),),
        }
    )
    return Plan(manifest.sealed(), models, extensions, allow_deviations, connection.timeout, former)


def draft_manifest(
    loaded: LoadedProtocol, model: str, extensions: Mapping[str, Aid | Tool], blocks: int
) -> Manifest:
    """Enough of a manifest to play from. An extension that was not loaded gets a stand-in card."""
    protocol = loaded.protocol
    if protocol.generator and protocol.blocks > MAX_FRESH_BLOCKS:
        raise InputError(f"With `each_block`, blocks is past the limit of {MAX_FRESH_BLOCKS:,}.")
    if protocol.environment:
        # A run whose environment is past the solver's limits could not be analysed.
        solve(protocol.environment)
    cards = {}
    for name in sorted(_used_as_tools(protocol) & protocol.extensions.keys()):
        tool = extensions.get(name)
        cards[name] = _card(name, tool) if tool else ToolCard(description="(given by its code)")
    fresh = range(1, blocks + 1) if protocol.generator else ()
    environments = tuple(environment_of_block(protocol, block) for block in fresh)
    return Manifest(
        model=model,
        protocol=protocol,
        environments=environments,
        cards=cards,
        reading_rules=READING_RULES,
    )


def load_extensions(loaded: LoadedProtocol, allowed: bool) -> dict[str, Aid | Tool]:
    conditions = loaded.protocol.conditions.values()
    aids = {name for c in conditions if c.review for name in c.review.aids}
    extensions = {}
    for name, source in loaded.sources.items():
        made = source.load(allowed)
        for base, used in ((Tool, name in _used_as_tools(loaded.protocol)), (Aid, name in aids)):
            if used and not (isinstance(made, type) and issubclass(made, base)):
                raise InputError(
                    f"{source.code.reference} must be a subclass of dcf.{base.__name__}."
                )
        try:
            extensions[name] = made()
        except Exception as error:
            raise InputError(f"{source.code.reference}() failed: {describe(error)}") from None
    return extensions


def _used_as_tools(protocol: Protocol) -> set[str]:
    return {name for condition in protocol.conditions.values() for name in condition.tools}


def _card(name: str, tool: Any) -> ToolCard:
    try:
        return ToolCard(description=tool.description, needs=tool.needs)
    except (AttributeError, ValueError):
        raise InputError(
            f"The tool '{name}' needs a `description`, and `needs` may list only operations, "
            "hypothesis, action and query."
        ) from None


def _sitting(routes: dict[str, Route]) -> Sitting:
    libraries = ["jinja2", "json-repair", "numpy", "pydantic", "scipy"]
    if any(map(is_provider_model, routes)):
        libraries += ["aiohttp", "litellm", "openai"]
    versions = {"dcf": __version__, "python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in libraries}
    started = datetime.now(UTC).isoformat(timespec="seconds")
    return Sitting(started=started, versions=versions, routes=routes)
