"""Running users' agents, and telling their own failures from everything else."""

import asyncio
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dcf.agents.editor import Editor, EditorSettings
from dcf.agents.endpoint import Endpoint
from dcf.agents.relay import Relay
from dcf.episode.agent import AgentSettings
from dcf.episode.calls import AgentRun, Call
from dcf.episode.messages import AgentFailure, AgentReport, Message, Reply, transcript_of
from dcf.episode.place import Place
from dcf.errors import RunStopped
from dcf.models.provider.outcomes import of_error
from dcf.notices import tell
from dcf.process.command import code_files, filled, located
from dcf.process.running import (
    REPLACED_KEYS,
    Launch,
    Process,
    Scratch,
    running,
    withheld,
    without_keys,
)
from dcf.run.event_loop import Halt
from dcf.run.live.caller import Caller
from dcf.run.live.source import Deferred, Live
from dcf.run.planning.plan import Plan
from dcf.secrets import HIDDEN, scrubbed_error
from dcf.store.records import CallRecord
from dcf.workspace.folders import Workspace, Workspaces

IN_A_ROW = 5
_ENDINGS: dict[AgentFailure | None, str] = {
    "exit": "exited with an error",
    "no_output": "printed nothing",
    "time_limit": "ran out of time",
    "call_budget": "used up its budget of calls",
    "too_much_output": "printed too much",
}


@dataclass(frozen=True)
class FinishedRun:
    reply: Reply
    refusal: str | None
    """The provider's words, if it refused the run's last call."""
    is_explained: bool
    """The refusal was for the request's length, so it says nothing of other requests."""


@dataclass
class FailureStreak:
    """The latest bad runs of one agent on one model. Each is in doubt until a good one follows."""

    name: str
    has_worked: bool
    first_failures: int
    running: int = 0
    cleared: dict[Place, Reply] = field(default_factory=dict)
    _doubtful: dict[Place, FinishedRun] = field(default_factory=dict)

    @property
    def looks_broken(self) -> bool:
        return not self.has_worked and len(self._doubtful) >= self.first_failures

    def counts(self, place: Place, outcome: FinishedRun) -> bool:
        """Note a run, and say whether it can be scored now."""
        assert outcome.reply.agent
        if not (outcome.reply.agent.failure or outcome.refusal):
            self.has_worked = True
            self._clear()
        elif not self.has_worked or (outcome.refusal and not outcome.is_explained):
            self._doubtful[place] = outcome
        return place not in self._doubtful

    def conclude(self) -> None:
        """With no more runs to come, either score those in doubt or stop the study."""
        count = len(self._doubtful)
        if not count or (self.has_worked and count < IN_A_ROW):
            return self._clear()
        first = next(iter(self._doubtful.values()))
        report = first.reply.agent
        assert report
        if first.refusal:
            what = f"The provider refused its last call: {first.refusal}"
        else:
            errors = report.stderr[-1500:] or "(nothing)"
            what = f"The first {_ENDINGS[report.failure]}. Its standard error:\n{errors}"
        raise RunStopped(
            f"{self.name} failed in all of its {'last' if self.has_worked else 'first'} {count} "
            f"runs, so none was scored. {what}\n"
            "If you mend the agent, resume with --allow-deviations, which records the change."
        )

    def _clear(self) -> None:
        self.cleared |= {place: each.reply for place, each in self._doubtful.items()}
        self._doubtful.clear()


_RERUNS = 5
_TICK = 0.1


class Agents:
    """Runs each agent's process, and decides whether its run can be scored."""

    def __init__(
        self, plan: Plan, folder: Path, at_once: int, source: Live, caller: Caller, halt: Halt
    ) -> None:
        protocol = plan.manifest.protocol
        agents = [each.agent for each in protocol.conditions.values() if each.agent]
        self._folders = plan.folders
        self._code = {
            a.label: code_files(a.command, a.files, plan.folders[a.label]) for a in agents
        }
        self._scratch = Scratch(folder)
        self.workspaces = None
        if plan.sites:
            self.workspaces = Workspaces(plan.sites, folder, self._scratch, halt.check)
        self._room = asyncio.Semaphore(at_once)
        self._source = source
        self._caller = caller
        self._editing = EditorSettings(
            plan.extensions,
            plan.timeout,
            protocol.uncounted_models,  # One that plays the user is no part of the agent.
            protocol.share or any(each.intervene for each in protocol.conditions.values()),
            caller.keep_request,
        )
        self._halt = halt
        self._endpoint = Endpoint()
        self._streaks: dict[tuple[str, str], FailureStreak] = {}
        self._run_ended = asyncio.Condition()
        # Each resume looks further, or an unlucky order of episodes would strand the run.
        self._first_failures = IN_A_ROW * len(plan.manifest.sittings)
        known = source.known
        self._worked_earlier = {
            (call.model, frozenset(known[p].model for p in report.calls if p in known))
            for call in known.values()
            if (report := call.reply.agent) and not report.failure
        }

    async def start(self) -> None:
        await self._endpoint.start()

    async def close(self) -> None:
        await self._endpoint.close()
        await asyncio.to_thread(self._scratch.close)

    async def record(self, call: Call, run: AgentRun, stored: CallRecord | None) -> CallRecord:
        """The agent's result, from the journal if that has it."""
        if not stored:
            started = time.monotonic()
            return self._caller.keep(call, await self._answer(call, run), started)
        report = stored.reply.agent
        if self.workspaces and report and self.workspaces.has_lost(report.change):
            # A run on the stored replies makes again the files that were too large to store.
            await self._undisturbed(call, run)
        return stored

    async def _answer(self, call: Call, run: AgentRun) -> Reply:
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
        """Run the agent. If it gave up during a delay, run it again on the same replies."""
        async with self._room:
            for tries in range(_RERUNS):
                self._halt.check()
                reply, was_held_back = await self._in_its_folder(call, run, tries > 0)
                if not was_held_back:
                    return self._outcome(reply)
        raise RunStopped(
            f"{call.model} keeps giving up on calls that faults or --concurrency hold back. "
            "Try later, or raise its client's time-out."
        )

    def _outcome(self, reply: Reply) -> FinishedRun:
        assert reply.agent
        last = self._source.known[reply.agent.calls[-1]] if reply.agent.calls else None
        if last is None or not last.refusal:
            return FinishedRun(reply, None, False)
        status, body = last.refusal.status, json.dumps(last.refusal.body)
        return FinishedRun(
            reply, f"HTTP {status}: {body[:300]}", of_error(status, body) == "context"
        )

    async def _in_its_folder(self, call: Call, run: AgentRun, is_rerun: bool) -> tuple[Reply, bool]:
        if not (self.workspaces and run.item_id and run.request.situation):
            return await self._once(call, run, None, is_rerun)
        async with self.workspaces.fresh(
            call.place, run.item_id, run.request.situation.change
        ) as own:
            return await self._once(call, run, own, is_rerun)

    def _launch(self, run: AgentRun, token: str, workspace: Workspace | None) -> Launch:
        settings, text = run.settings, _standard_input(run.request.messages)
        folder, words = self._folders[settings.label], filled(settings.command, text, run.item)
        variables = _environment(settings, self._endpoint.url, token) | {"DCF_STUDY": str(folder)}
        if run.item_id:
            variables["DCF_ITEM"] = run.item_id
        launch = Launch(settings.label, words, folder, variables, text)
        if self.workspaces and workspace:
            return self.workspaces.launch(workspace, launch, self._code[settings.label])
        return replace(launch, words=located(words, folder))

    async def _once(
        self, call: Call, run: AgentRun, workspace: Workspace | None, is_rerun: bool
    ) -> tuple[Reply, bool]:
        source, settings = self._source, run.settings
        editor = Editor(run.interventions, self._editing)
        relay = Relay(
            call,
            run,
            earlier=source.earlier.calls,
            ask=source.record,
            cleaned=source.cleaned,
            editor=editor,
            is_rerun=is_rerun,
        )
        try:
            with self._endpoint.admitting(relay) as token:
                launch = self._launch(run, token, workspace)
                async with running(launch, self._scratch) as process:
                    failure = await self._watch(process, relay, settings.timeout)
                    was_stopped = process.handle.returncode is None and not failure
                    await process.end()
                    said, errors = (each.replace(token, HIDDEN) for each in process.output())
            places = await relay.settle()
        except asyncio.CancelledError:
            relay.cancel()
            raise
        if was_stopped:
            self._halt.check()
        change = None
        if self.workspaces and workspace:
            self.workspaces.check_started(launch, process.handle.returncode, errors)
            change = await self.workspaces.change(workspace, call.place.unit, call.place)
        if not failure and (status := process.handle.returncode):
            failure, errors = "exit", f"{errors}\n(exit status {status})".strip()
        if not (failure or said or workspace):
            failure = "no_output"
        errors = "\n".join([errors, *(f"(dcf: {text})" for text in dict.fromkeys(relay.refusals))])
        report = AgentReport(
            calls=places,
            failure=failure,
            change=change,
            stderr=scrubbed_error(errors).strip(),
            unserved=tuple(dict.fromkeys(map(scrubbed_error, relay.unserved))),
            declined=tuple(dict.fromkeys(map(scrubbed_error, relay.declined))),
            edits=tuple(editor.edits[place] for place in places if place in editor.edits),
        )
        return Reply(text=said, agent=report), relay.was_held_back(bool(failure))

    async def _watch(self, process: Process, relay: Relay, limit: float) -> AgentFailure | None:
        """Wait until the agent ends, or must. Waiting for the model does not use up its time."""
        ends = [
            asyncio.ensure_future(each) for each in (process.handle.wait(), relay.must_end.wait())
        ]
        try:
            while limit > 0 and not self._halt.reason and not process.is_flooding:
                since, was_waiting = time.monotonic(), relay.is_waiting
                done, _ = await asyncio.wait(ends, timeout=_TICK, return_when="FIRST_COMPLETED")
                if done:
                    break
                if not (was_waiting or relay.is_waiting):
                    limit -= time.monotonic() - since
        finally:
            for each in ends:
                each.cancel()
        if relay.is_over_budget:
            return "call_budget"
        if process.is_flooding:
            return "too_much_output"
        return "time_limit" if limit <= 0 else None


def _standard_input(messages: Sequence[Message]) -> str:
    if all(message.role != "assistant" for message in messages):
        return "\n\n".join(message.content for message in messages)
    return transcript_of(messages)


def _environment(settings: AgentSettings, url: str, token: str) -> dict[str, str]:
    kept = without_keys(settings.env)
    unproxied = ",".join(filter(None, [kept.get("no_proxy") or kept.get("NO_PROXY"), "127.0.0.1"]))
    return kept | {
        "OPENAI_BASE_URL": url,
        "OPENAI_API_BASE": url,
        "ANTHROPIC_BASE_URL": url.removesuffix("/v1"),
        **dict.fromkeys(REPLACED_KEYS, token),
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "PYTHONIOENCODING": "utf-8",
        "NO_PROXY": unproxied,
        "no_proxy": unproxied,
    }
