"""Taking replies from earlier runs, and noting what those runs had shown."""

import json
import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from dcf.episode.calls import AGENT, Call
from dcf.episode.messages import Json, Reply, Request, essence
from dcf.episode.place import Place, fork_name
from dcf.errors import InputError
from dcf.files.digest import compact_json, digest
from dcf.models.base import Price, Route
from dcf.models.connection import is_provider_model
from dcf.notices import warn
from dcf.protocol.schema import Protocol
from dcf.run.planning.routes import Routes
from dcf.run.stored.replay import same_request
from dcf.store.blobs import has_every_part, pack, unpack
from dcf.store.folder import JOURNAL, MANIFEST, Run, check_is_run, read_manifest, read_run, runs_in
from dcf.store.lines import Damaged, repair_advice
from dcf.store.manifest import DesignDigests, Manifest, SeenRun
from dcf.store.records import CallRecord, Origin

Cleaner = Callable[[Any], Any]
"""Takes keys out of a value."""


def run_id(manifest: Manifest) -> str:
    """An id that tells two runs of one protocol apart."""
    return digest([manifest.run_hash, manifest.sittings[0].started])[:12]


def condition_digests(manifest: Manifest) -> dict[str, str]:
    """A digest of each condition. Two with one digest play alike, whatever their names."""
    protocol = manifest.protocol
    return {
        name: digest(
            [
                condition.model_dump(mode="json", exclude_defaults=True, exclude={"watch"}),
                condition.model or manifest.model,
                protocol.agent_files.get(name),
                [
                    c.sha256
                    for n, c in protocol.extensions.items()
                    if n in condition.extension_names
                ],
            ]
        )[:16]
        for name, condition in protocol.conditions.items()
    }


def design_of(manifest: Manifest) -> DesignDigests:
    protocol, task = manifest.protocol, manifest.task()
    scorer = {
        "its settings": task.scoring_rules(),
        "the rules by which dcf reads replies": manifest.reading_rules,
        "how spend is counted": [sorted(protocol.uncounted_models), protocol.points_per_usd],
    }
    scorer |= {f"the settings of {name}": rules for name, rules in task.outcome_rules().items()}
    code = {
        f"its code ({name})": sha256
        for name, sha256 in manifest.materials.scorer_code(protocol).items()
    }
    # Under looks their order decides which units are played. Otherwise it is just the file's.
    sampled = [sorted(cases) for cases in task.sampled_cases()]
    if protocol.looks == 1:
        sampled.sort()
    return DesignDigests(
        conditions=condition_digests(manifest),
        units=digest([protocol.blocks, task.questions(), protocol.looks, sampled])[:16],
        scorer={part: digest(value)[:16] for part, value in (scorer | code).items()},
        targets=digest(task.targets())[:16],
        margin=protocol.margin,
        own_margins={each.name: each.margin for each in protocol.contrasts if each.margin},
        scope=protocol.scope,
        primary=protocol.contrasts[0] if protocol.contrasts else None,
    )


def seen_in(run: Run) -> tuple[SeenRun, ...]:
    """The run itself, after those that it reused."""
    manifest, design = run.manifest, design_of(run.manifest)
    played = {trajectory.condition for trajectory in run.trajectories}
    conditions = {name: each for name, each in design.conditions.items() if name in played}
    own = SeenRun(
        design=design.model_copy(update={"conditions": conditions}),
        was_extended=manifest.was_extended,
        was_rescored=manifest.scorer_revision > 0,
    )
    return *manifest.seen_runs, own


def played_in(runs: Sequence[SeenRun], now: DesignDigests) -> tuple[str, ...]:
    """The conditions that the runs played, under the same name or with the same settings."""
    known = {key for each in runs for pair in each.design.conditions.items() for key in pair}
    return tuple(name for name, settings in now.conditions.items() if {name, settings} & known)


def played_on_other_units(runs: Sequence[SeenRun], now: DesignDigests) -> tuple[str, ...]:
    return played_in([r for r in runs if r.design.units != now.units or r.was_extended], now)


class OldRun:
    """A run that is given to --reuse, and which of its replies a call may take. It is only read."""

    def __init__(self, folder: Path, new: Protocol) -> None:
        run = read_run(folder)
        manifest, journal = run.manifest, run.journal
        if run.orphans or not (manifest.was_repaired or has_every_part(journal.blobs)):
            raise Damaged(f"{folder / JOURNAL} has lost some lines. {repair_advice(folder)}")
        self.manifest, self.seen = manifest, seen_in(run)
        self._id = run_id(manifest)
        self._blobs = journal.blobs
        self._first_attempts = [sitting.first_attempt for sitting in manifest.sittings]
        self._old_limits, self._new_limits = _length_limits(manifest.protocol), _length_limits(new)
        del run  # Its episodes make room for the records as text, which take far less memory.
        self._calls = {
            place: compact_json(record.model_dump(mode="json", exclude_defaults=True))
            for place, record in journal.calls.items()
        }
        reports = filter(None, (call.reply.agent for call in journal.calls.values()))
        self._heard_by_agents = {place for report in reports for place in report.calls}

    def record_at(self, place: Place) -> CallRecord | None:
        text = self._calls.get(place)
        return CallRecord.model_validate(json.loads(text)) if text else None

    def reply_to(self, call: Call, route: Route) -> CallRecord | None:
        record, request = self.record_at(call.place), call.content
        while record and not same_request(record, call):
            record = self.record_at(record.place.spare)
        if not (record and isinstance(request, Request) and self.may_serve(record, route)):
            return None
        return record if self._context(record) in (None, request.sampling.context) else None

    def may_serve(self, record: CallRecord, route: Route) -> bool:
        """Whether the record is a provider's reply, such as `route` would give."""
        if not (record.is_a_models and is_same_source(record.model, self._route(record), route)):
            return False
        # A refusal that ended no agent's run may have had a cause that is mended by now.
        if record.refusal and record.place not in self._heard_by_agents:
            return False
        if record.role != AGENT or record.place.is_shared:
            return True
        # An agent's `max_tokens` is sent, and only a shared place holds it.
        player = record.place.player
        return self._old_limits.get(player) == self._new_limits.get(player)

    def copy(
        self, record: CallRecord, call: Call, route: Route, sitting: int, cleaned: Cleaner
    ) -> tuple[CallRecord, dict[str, str]]:
        """The record as the new run holds it, and the parts that it refers to."""
        blobs: dict[str, str] = {}
        old_route, sent = self._route(record), self._sent(record)
        changes = {
            "attempt": None,
            "place": call.place,
            "reused": Origin(
                paid_by=record.reused.paid_by if record.reused else self._id, sitting=sitting
            ),
            "role": call.role,
            "usd": _repriced(record, old_route.price if old_route else None, route.price),
            "request": pack(essence(unpack(record.request, self._blobs)), blobs),
            # The old run may have been made before a key was known to be one.
            "sent": pack(cleaned(sent), blobs) if sent else None,
            "reply": Reply.model_validate(cleaned(record.reply.model_dump())),
        }
        return record.model_copy(update=changes), blobs

    def _route(self, record: CallRecord) -> Route | None:
        """The route of the start that made the call, since a resume may change server or price."""
        began = max(1, bisect_right(self._first_attempts, record.attempt or 0))
        number = record.reused.sitting if record.reused else began
        return self.manifest.sittings[number - 1].routes.get(record.model)

    def _sent(self, record: CallRecord) -> Json:
        """The body that went over the wire. It is empty if a repair could not restore it."""
        try:
            return unpack(record.sent, self._blobs) or {}
        except KeyError:
            return {}

    def _context(self, record: CallRecord) -> Any:
        """Ollama's context length, which can cut a reply short and is not in a stored request."""
        options = self._blobs.get(record.sent or "", {}).get("options")
        if isinstance(options, str):
            options = self._blobs.get(options)
        return options.get("num_ctx") if isinstance(options, dict) else None


def is_same_source(model: str, was: Route | None, now: Route) -> bool:
    if was is None or was.stand_in or now.stand_in:
        return False
    return is_provider_model(model) and was.server == now.server


def obstacle(old: Manifest, new: Manifest) -> str | None:
    """Why the old run can give the new one nothing, if their manifests show that."""
    if (seed := old.protocol.seed) != new.protocol.seed:
        return f"its seed is {seed}, and this run's is {new.protocol.seed}"
    routes = [(name, route) for each in old.sittings for name, route in each.routes.items()]
    routes = [(n, route) for n, route in routes if is_provider_model(n) and not route.stand_in]
    shared = [(name, route) for name, route in routes if name in new.routes]
    if not routes:
        return "only providers' replies are reused, and it holds none"
    if not shared:
        return f"it was played on {', '.join(dict(routes))}"
    if any(is_same_source(name, route, new.routes[name]) for name, route in shared):
        return None
    name, route = shared[0]
    if stand_in := new.routes[name].stand_in:
        return f"in this run {stand_in} plays the part of {name}"
    was, now = (each.server or "the provider's own server" for each in (route, new.routes[name]))
    return f"it reached {name} at {was}, and this run uses {now}"


def _length_limits(protocol: Protocol) -> dict[str, int | None]:
    """Each agent's `max_tokens`, by the name that a place holds: a condition's, or a fork's."""
    limits = {n: c.agent.max_tokens if c.agent else None for n, c in protocol.conditions.items()}
    forks = enumerate(protocol.fork_groups(), 1)
    return limits | {fork_name(number): limits[group[0]] for number, group in forks}


def _repriced(record: CallRecord, was: Price | None, now: Price | None) -> float | None:
    """A reused call's cost at today's price, so that no contrast measures a change of price.

    An amount that the provider itself stated is kept.
    """

    def cost(price: Price | None) -> float | None:
        for_tokens = price.of_tokens(record) if price else None
        return None if for_tokens is None or record.fee_usd is None else for_tokens + record.fee_usd

    then = cost(was)
    is_by_price = record.usd is None or (then is not None and math.isclose(record.usd, then))
    return cost(now) if now and now != was and is_by_price else record.usd


class Reuse:
    """The runs given to --reuse. Where several hold a reply, the first one named gives it."""

    def __init__(
        self, paths: Sequence[Path], folder: Path, manifest: Manifest, routes: Routes
    ) -> None:
        """`manifest` and `routes` are those of the new run, which is played in `folder`."""
        self.runs: list[OldRun] = []
        self.warnings: list[str] = []
        self._routes = routes
        for path in dict.fromkeys(paths):
            try:
                self._open(path, folder, manifest)
            except InputError as error:
                raise type(error)(f"--reuse {path}: {error}") from None
        self._seen = [each for run in self.runs for each in run.seen]
        names = played_on_other_units(self._seen, design_of(manifest)) if self._seen else ()
        if len(names) > 1:
            self.warnings.append(
                f"these conditions were already played on other units or with other looks: "
                f"{', '.join(names)}. A contrast among them that reuses replies meets no --require."
            )

    def find(self, call: Call) -> tuple[OldRun, CallRecord] | None:
        if route := self._routes.found.get(call.model):
            for run in self.runs:
                if record := run.reply_to(call, route):
                    return run, record
        return None

    def copy(
        self, call: Call, sitting: int, cleaned: Cleaner
    ) -> tuple[CallRecord, dict[str, str]] | None:
        """A record for the new run's journal, and the parts that it refers to."""
        if not (found := self.find(call)):
            return None
        run, record = found
        return run.copy(record, call, self._routes.found[call.model], sitting, cleaned)

    def recorded_in(self, manifest: Manifest) -> Manifest:
        """The manifest with the runs that were seen. They stay on record when it is resumed."""
        seen = list(manifest.seen_runs)
        for each in self._seen:
            if each not in seen:
                seen.append(each)
        return manifest.model_copy(update={"seen_runs": tuple(seen)}).sealed()

    def announce(self, manifest: Manifest) -> None:
        """Warn before the first call, since a user who expects to pay little may want to stop."""
        for warning in self.warnings:
            warn(warning)
        if manifest.seen_runs and not (self.runs or self.warnings):
            warn("this run began with --reuse. Without it, every call that is left is paid for.")

    def _open(self, path: Path, folder: Path, manifest: Manifest) -> None:
        obstacles = {
            old: obstacle(read_manifest(old / MANIFEST), manifest)
            for old in _folders(path, folder.resolve())
        }
        usable = [old for old, why in obstacles.items() if not why]
        self.runs += [OldRun(old, manifest.protocol) for old in usable]
        if not usable:
            alone = next(iter(obstacles.values())) if len(obstacles) == 1 else None
            why = alone or "none of its runs has this run's seed, model and server"
            self.warnings.append(f"{folder} takes nothing from {path}, since {why}.")


def _folders(path: Path, new: Path) -> Iterator[Path]:
    """A run's own folder, or those of a sweep's runs."""
    within = [] if (path / MANIFEST).exists() else runs_in(path)
    for old in [each for each in within if each.resolve() != new] if within else [path]:
        check_is_run(old)
        if new.is_relative_to(old.resolve()):
            raise InputError(
                f"a run that is reused is never changed, and this run would be written to {old}. "
                "Give another --out."
            )
        yield old
