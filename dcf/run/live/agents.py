"""Running users' agents, and telling their own failures from everything else."""

import asyncio
import json
import os
import sys
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from dcf.agents.editor import Editor, EditorSettings
from dcf.agents.endpoint import Client, Endpoint
from dcf.agents.forwarding import Forwarding
from dcf.agents.relay import Relay
from dcf.agents.rerun import Likeness
from dcf.agents.volatile import Volatile
from dcf.episode.agent import AgentSettings
from dcf.episode.calls import AgentRun, Call
from dcf.episode.messages import AgentFailure, AgentReport, Message, Reply, transcript_of
from dcf.errors import RunStopped
from dcf.files.digest import derived_seed, digest
from dcf.files.text import texts_in
from dcf.models.provider.outcomes import of_error
from dcf.notices import tell
from dcf.process.clock import awake, paused
from dcf.process.command import code_files, digests_of, filled, located, with_imports
from dcf.process.running import Launch, Process, running
from dcf.process.scratch import Scratch
from dcf.process.variables import REPLACED_KEYS, environment, withheld
from dcf.run.event_loop import Halt
from dcf.run.live.caller import Caller
from dcf.run.live.source import Deferred, Live
from dcf.run.live.streaks import IN_A_ROW, FailureStreak, FinishedRun
from dcf.run.live.tool_trial import MARK, ToolTrial, is_a_coding_agent
from dcf.run.planning.plan import Plan
from dcf.secrets import HIDDEN, scrubbed_error
from dcf.store.records import CallRecord
from dcf.workspace import offline
from dcf.workspace.folders import Workspace, Workspaces
from dcf.workspace.values import FolderChange
from dcf.workspace.variants import Variant

_LONG_PAUSE = 2
_MOST_FRUITLESS_RERUNS = 3
_LARGEST_FILE_READ = 1024 * 1024


class _Code:
    """An agent's files beside the protocol."""

    def __init__(self, settings: AgentSettings, folder: Path) -> None:
        self.paths = code_files(settings.command, settings.files, folder)
        every = with_imports(self.paths)
        self.digests = digests_of(every, folder)
        self.volatile = Volatile.of(settings.volatile).sparing(_texts_of(every))


class _Added:
    """The files that a condition puts in the workspace."""

    def __init__(self, variant: Variant, digests: Mapping[str, str]) -> None:
        self.digests = [list(variant.added), variant.removed, digests]
        self.texts = _texts_of(variant.added.values())


def _texts_of(paths: Iterable[Path]) -> list[str]:
    small = (path for path in paths if path.stat().st_size <= _LARGEST_FILE_READ)
    return [path.read_text("utf-8", errors="replace") for path in small]


@dataclass
class _Tries:
    """What the runs of an agent for one reply have shown so far."""

    least: Likeness
    is_rerun: bool = False
    is_alone: bool = False
    fruitless: int = 0
    """How many paid for new replies while they left stored ones unused."""


class Agents:
    """Runs each agent's process, and decides whether its run can be scored."""

    def __init__(
        self, plan: Plan, folder: Path, at_once: int, source: Live, caller: Caller, halt: Halt
    ) -> None:
        protocol = plan.manifest.protocol
        agents = [each.agent for each in protocol.conditions.values() if each.agent]
        self._folders = plan.folders
        self._code = {repr(agent): _Code(agent, plan.folders[agent.label]) for agent in agents}
        self._extensions = protocol.extensions
        self._added = {
            name: _Added(variant, protocol.agent_files[name])
            for name, variant in (plan.sites.variants if plan.sites else {}).items()
        }
        self._scratch = Scratch(folder)
        self.workspaces = None
        if plan.sites:
            self.workspaces = Workspaces(plan.sites, folder, self._scratch, plan.vault, halt.check)
        if any(each.metric == "seconds" for each in protocol.contrasts):
            from joblib import cpu_count  # It knows a container's share of the cores.

            at_once = min(at_once, cpu_count())  # Waiting for a core would count as their time.
        self._room = asyncio.Semaphore(at_once)
        self._source = source
        self._caller = caller
        self._vault = plan.vault
        self._seed = protocol.seed
        self._may_be_mended = plan.allow_deviations
        self._editing = EditorSettings(
            plan.extensions,
            plan.timeout,
            protocol.uncounted_models,  # One that plays the user is no part of the agent.
            protocol.share or any(each.intervene for each in protocol.conditions.values()),
            source.keep_request,
        )
        self._halt = halt
        self._endpoint = Endpoint()
        self._streaks: dict[tuple[str, str], FailureStreak] = {}
        self._tool_checks: dict[str, asyncio.Future[None]] = {}
        self._run_ended = asyncio.Condition()
        # Each resume looks further, or an unlucky order of episodes would strand the run.
        self._first_failures = IN_A_ROW * len(plan.manifest.sittings)
        known = source.known
        self._worked_earlier = {
            (call.model, frozenset(known[p].model for p in report.calls if p in known))
            for call in known.values()
            if (report := call.reply.agent) and report.has_worked
        }

    async def start(self) -> None:
        await self._endpoint.start()

    async def close(self) -> None:
        await self._endpoint.close()
        await asyncio.to_thread(self._scratch.close)

    async def record(self, call: Call, run: AgentRun, stored: CallRecord | None) -> CallRecord:
        """The agent's result, from the journal if that has it."""
        if not stored:
            started = awake()
            return self._caller.keep(call, await self._answer(call, run), started)
        report = stored.reply.agent
        if self.workspaces and report and self.workspaces.has_lost(report.change):
            # A run on the stored replies makes again the files that were too large to store.
            await self._undisturbed(call, run)
        return stored

    async def _answer(self, call: Call, run: AgentRun) -> Reply:
        is_new = self.workspaces and not (self._worked_earlier or self._may_be_mended)
        if is_new and is_a_coding_agent(run.settings):
            if run.settings.label not in self._tool_checks:
                check = asyncio.ensure_future(self._check_tools(call, run))
                self._tool_checks[run.settings.label] = check
            await asyncio.gather(*map(asyncio.shield, self._tool_checks.values()))
        streak = self._streak(run)
        async with self._run_ended:
            # Failures tend to come first, so slower runs are waited for.
            await self._run_ended.wait_for(lambda: not (streak.looks_broken and streak.running))
        if streak.looks_broken:
            streak.conclude()
        if call.place in streak.cleared:
            return streak.cleared[call.place]
        streak.running += 1
        try:
            outcome = await self._undisturbed(call, run)
            if not streak.counts(call.place, outcome):
                raise Deferred
            return outcome.reply
        finally:
            streak.running -= 1
            async with self._run_ended:
                self._run_ended.notify_all()

    def conclude(self) -> None:
        for streak in self._streaks.values():
            streak.conclude()

    def _streak(self, run: AgentRun) -> FailureStreak:
        label, models = run.settings.label, {run.model, *run.settings.models.values()}
        if (label, run.model) not in self._streaks:
            worked = any(name == label and used <= models for name, used in self._worked_earlier)
            self._streaks[label, run.model] = FailureStreak(
                f"{label} on {run.model}", worked, self._first_failures
            )
            if names := ", ".join(withheld(run.settings.env)):
                tell(f"{label} runs without {names}. List any that it needs under its `env`.")
        return self._streaks[label, run.model]

    async def _undisturbed(self, call: Call, run: AgentRun) -> FinishedRun:
        """Run the agent, and again on the same replies while anything else may have ended it."""
        # A mend may be in a file that is not hashed, and then other words are no noise.
        may_differ = self._may_be_mended and self._source.was_begun_earlier(call.place)
        tries = _Tries(Likeness.WORDS if may_differ else Likeness.ANY)
        async with self._room:
            while tries.fruitless < _MOST_FRUITLESS_RERUNS:
                self._halt.check()
                async with AsyncExitStack() as stack:
                    place = await self._place_of_work(call, run, stack)
                    joined = self._scratch.crowd.joined(tries.is_alone)
                    member = await stack.enter_async_context(joined)
                    reply, was_disturbed = await self._once(call, run, place, tries)
                assert reply.agent
                if reply.agent.failure == "time_limit" and member.had_company:
                    tries.is_alone = True
                elif not was_disturbed:
                    return self._outcome(reply)
                tries.is_rerun = True
        raise RunStopped(
            f"{call.model} keeps failing on calls that faults or --concurrency hold back, and asks "
            "something else each time. Raise --concurrency or its time-out, or try later."
        )

    def _outcome(self, reply: Reply) -> FinishedRun:
        assert reply.agent
        last = self._source.known[reply.agent.calls[-1]] if reply.agent.calls else None
        if last is None or not last.refusal:
            return FinishedRun(reply, None, False)
        status, body = last.refusal.status, json.dumps(last.refusal.body)
        return FinishedRun(
            reply, f"HTTP {status}: {body[:300]}", of_error(status, body) in ("context", "refused")
        )

    async def _place_of_work(
        self, call: Call, run: AgentRun, stack: AsyncExitStack
    ) -> Workspace | Path:
        """A workspace, or else a room that only serves as the agent's HOME."""
        if not (self.workspaces and run.item_id and run.request.situation):
            return await stack.enter_async_context(self._scratch.room(call.place))
        change = run.request.situation.change or FolderChange()
        fresh = self.workspaces.fresh(call.place.unit, run.item_id, change, condition=run.condition)
        return await stack.enter_async_context(fresh)

    @asynccontextmanager
    async def _started(
        self, call: Call, run: AgentRun, place: Workspace | Path, client: Client
    ) -> AsyncIterator[tuple[Process, Launch, str]]:
        """The agent's process, its launch, and the token with which it reaches the client."""
        async with AsyncExitStack() as stack:
            token, bridge = stack.enter_context(self._endpoint.admitting(client)), None
            if self.workspaces and not self.workspaces.sites.network:
                bridge = await stack.enter_async_context(self._endpoint.bridge())
            launch = self._launch(call, run, token, place, bridge)
            yield await stack.enter_async_context(running(launch, self._scratch)), launch, token

    async def _check_tools(self, call: Call, run: AgentRun) -> None:
        """Stop the study if a coding agent is denied its shell, before any call is paid for."""
        trial = ToolTrial()
        async with AsyncExitStack() as stack:
            place = await self._place_of_work(call, run, stack)
            assert isinstance(place, Workspace)
            async with self._started(call, run, place, trial) as (process, _, _):
                await process.watch(
                    run.settings.timeout, lambda: trial.result is not None or self._halt.reason
                )
            if trial.result is not None and not (place.folder / MARK).exists():
                raise RunStopped(
                    f"{run.settings.label} was denied its tool {trial.tool}, so it could run no "
                    f"tests. Nothing was paid for. The tool said: {trial.result:.300}\n"
                    "Use a `preset`, or allow the tool. If this is meant, pass --allow-deviations."
                )

    def _launch(
        self, call: Call, run: AgentRun, token: str, place: Workspace | Path, bridge: int | None
    ) -> Launch:
        settings, text = run.settings, self._vault.restored(_standard_input(run.request.messages))
        folder, words = self._folders[settings.label], filled(settings.command, text, run.item)
        variables = _variables(self._endpoint.url, token) | {"DCF_STUDY": str(folder)}
        if "PYTHONHASHSEED" not in os.environ:
            # Otherwise the order of a set would differ between conditions, and on each rerun.
            variables["PYTHONHASHSEED"] = str(derived_seed(self._seed, call.place.unit))
        if run.item_id:
            variables["DCF_ITEM"] = run.item_id
        launch = Launch(settings.label, words, folder, variables, text, settings.env)
        if bridge is not None:
            source = Path(offline.__file__).read_text("utf-8")
            port = self._endpoint.port
            first = [sys.executable, "-I", "-S", "-c", source, str(bridge), str(port)]
            launch = replace(launch, first=first, inherited=[bridge])
        if isinstance(place, Workspace):
            assert self.workspaces
            return self.workspaces.launch(place, launch, self._code[repr(settings)].paths)
        variables = environment(settings.env, home=place / "tmp") | variables
        return replace(launch, words=located(words, folder), variables=variables)

    def _setting(self, call: Call, run: AgentRun) -> tuple[str, Volatile]:
        """A digest of all that the agent is given, and its patterns, which spare that."""
        code = self._code[repr(run.settings)]
        edits = [each.model_dump(mode="json") for each in run.interventions.values()]
        own = [self._extensions.get(edit.get("name", "")) for edit in edits]
        given = [run.as_json(), run.settings.command, edits]
        parts: list[object] = [given, call.basis, code.digests, [c.sha256 for c in own if c]]
        texts = list(texts_in([given, dict(run.item)]))
        if added := self._added.get(run.condition):
            parts.append(added.digests)
            texts += added.texts
        return digest(parts)[:12], code.volatile.sparing(texts)

    async def _once(
        self, call: Call, run: AgentRun, place: Workspace | Path, tries: _Tries
    ) -> tuple[Reply, bool]:
        """The agent's reply, and whether a delay or a pause may have shaped it."""
        pauses, editor = paused(), Editor(run.interventions, self._editing, call.place.unit)
        setup, volatile = self._setting(call, run)
        relay = Relay(
            Forwarding(call.place, run, self._vault, volatile),
            seed=call.seed,
            setup=setup,
            source=self._source,
            editor=editor,
            is_disturbed=lambda: paused() - pauses > _LONG_PAUSE or self._scratch.is_full(),
            is_rerun=tries.is_rerun,
            least=tries.least,
        )
        try:
            async with self._started(call, run, place, relay) as (process, launch, token):
                started = awake()
                is_late = await process.watch(
                    run.settings.timeout,
                    must_end=lambda: relay.must_end or bool(self._halt.reason),
                    is_waiting=lambda: relay.is_waiting,
                )
                status, is_flooding = process.handle.returncode, process.is_flooding
                seconds = awake() - started
                await process.end()
                said, errors = (each.replace(token, HIDDEN) for each in process.output())
            places = await relay.settle()
        except asyncio.CancelledError:
            relay.cancel()
            raise
        process.check_disk(errors + said)
        tries.least = relay.earlier.least
        tries.fruitless += bool(relay.earlier.left and relay.has_paid)
        failure: AgentFailure | None = None
        if relay.is_over_budget:
            failure = "call_budget"
        elif is_flooding or is_late:
            failure = "too_much_output" if is_flooding else "time_limit"
        elif status is None:
            self._halt.check()
        elif status:
            failure = "exit"
        elif not (said or self.workspaces):
            failure = "no_output"
        change = None
        if isinstance(place, Workspace):
            assert self.workspaces
            self.workspaces.check_started(launch, status, errors)
            change = await self.workspaces.change(place, call.place.unit, call.place)
        if failure == "exit":
            errors = f"{errors}\n(exit status {status})".strip()
        errors = "\n".join([errors, *(f"(dcf: {text})" for text in dict.fromkeys(relay.refusals))])
        report = AgentReport(
            calls=places,
            failure=failure,
            change=change,
            stderr=scrubbed_error(errors).strip(),
            unserved=tuple(dict.fromkeys(map(scrubbed_error, relay.unserved))),
            declined=tuple(dict.fromkeys(map(scrubbed_error, relay.declined))),
            edits=tuple(editor.edits[place] for place in places if place in editor.edits),
            reworded=relay.earlier.reworded,
            seconds=round(max(0, seconds - relay.delay), 3),
        )
        may_be_late = failure not in (None, "call_budget")
        was_paused = paused() - pauses > (0 if may_be_late else _LONG_PAUSE)
        return Reply(text=said, agent=report), was_paused or relay.was_held_back(may_be_late)


def _standard_input(messages: Sequence[Message]) -> str:
    if all(message.role != "assistant" for message in messages):
        return "\n\n".join(message.content for message in messages)
    return transcript_of(messages)


def _variables(url: str, token: str) -> dict[str, str]:
    given = os.getenv("no_proxy") or os.getenv("NO_PROXY")
    unproxied = f"{given},127.0.0.1" if given else "127.0.0.1"
    return {
        "OPENAI_BASE_URL": url,
        "OPENAI_API_BASE": url,
        "ANTHROPIC_BASE_URL": url.removesuffix("/v1"),
        **dict.fromkeys(REPLACED_KEYS, token),
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "PYTHONIOENCODING": "utf-8",
        "NO_PROXY": unproxied,
        "no_proxy": unproxied,
    }
