"""Running users' agents, and telling their own failures from everything else."""

import asyncio
import json
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from dcf.agents.editor import Editor, EditorSettings
from dcf.agents.endpoint import Endpoint
from dcf.agents.matching import former_places
from dcf.agents.relay import Relay
from dcf.episode.calls import AgentRun, Call
from dcf.episode.messages import AgentFailure, AgentReport, Reply
from dcf.errors import RunStopped
from dcf.models.provider.outcomes import of_error
from dcf.notices import tell
from dcf.process.command import code_files, filled, located
from dcf.process.running import (
    Launch,
    Process,
    Scratch,
    environment,
    running,
    standard_input,
    withheld,
)
from dcf.run.gate import Halt
from dcf.run.live.source import Live
from dcf.run.planning.plan import Plan
from dcf.run.stored.replay import Deferred
from dcf.secrets import HIDDEN, scrubbed_error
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
class Standing:
    """Of one agent on one model. A bad run is in doubt until a good one clears it."""

    name: str
    has_worked: bool
    first_failures: int
    running: int = 0
    cleared: dict[str, Reply] = field(default_factory=dict)
    _doubtful: dict[str, FinishedRun] = field(default_factory=dict)

    @property
    def looks_broken(self) -> bool:
        return not self.has_worked and len(self._doubtful) >= self.first_failures

    def counts(self, place: str, outcome: FinishedRun) -> bool:
        """Notes a run, and says whether it can be scored now."""
        assert outcome.reply.agent
        if not (outcome.reply.agent.failure or outcome.refusal):
            self.has_worked = True
            self._clear()
        elif not self.has_worked or (outcome.refusal and not outcome.is_explained):
            self._doubtful[place] = outcome
        return place not in self._doubtful

    def conclude(self) -> None:
        """No more runs will come to clear those in doubt."""
        count = len(self._doubtful)
        if not count or (self.has_worked and count < IN_A_ROW):
            return self._clear()
        first = next(iter(self._doubtful.values()))
        report = first.reply.agent
        assert report
        what = (
            f"The provider refused its last call: {first.refusal}"
            if first.refusal
            else f"The first {_ENDINGS[report.failure]}. Its standard error:\n"
            f"{report.stderr[-1500:] or '(nothing)'}"
        )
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
    def __init__(self, plan: Plan, folder: Path, at_once: int, source: Live, halt: Halt) -> None:
        self._folders = plan.folders
        self._code = {
            each.agent.label: code_files(
                each.agent.command, each.agent.files, plan.folders[each.agent.label]
            )
            for each in plan.manifest.protocol.conditions.values()
            if each.agent
        }
        self._scratch = Scratch(folder)
        self.workspaces = (
            Workspaces(plan.sites, folder, self._scratch, halt.check) if plan.sites else None
        )
        self._room = asyncio.Semaphore(at_once)
        self._source = source
        protocol = plan.manifest.protocol
        self._editing = EditorSettings(
            plan.extensions,
            plan.timeout,
            protocol.uncounted_models,  # One that plays the user is no part of the agent.
            protocol.share or any(each.intervene for each in protocol.conditions.values()),
            source.keep_request,
        )
        self._halt = halt
        self._endpoint = Endpoint()
        self._standings: dict[tuple[str, str], Standing] = {}
        self._run_ended = asyncio.Condition()
        # Each resume looks further, or an unlucky order of episodes would strand the run.
        self._first_failures = IN_A_ROW * len(plan.manifest.sittings)
        self._former_places = former_places(source.earlier)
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

    async def answer(self, call: Call, run: AgentRun) -> Reply:
        standing = self._standing(run)
        async with self._run_ended:
            # Failures tend to come first, so slower runs are waited for.
            await self._run_ended.wait_for(lambda: not (standing.looks_broken and standing.running))
        if standing.looks_broken:
            standing.conclude()
        if call.place in standing.cleared:
            return standing.cleared[call.place]
        standing.running += 1
        try:
            outcome = await self._undisturbed(call, run)
            if not standing.counts(call.place, outcome):
                raise Deferred
            return outcome.reply
        finally:
            standing.running -= 1
            async with self._run_ended:
                self._run_ended.notify_all()

    async def restore(self, call: Call, run: AgentRun, stored: Reply) -> None:
        """Get back files that were too large to store, by a run on the stored replies."""
        if self.workspaces and stored.agent and self.workspaces.has_lost(stored.agent.change):
            await self._undisturbed(call, run)

    def conclude(self) -> None:
        for standing in self._standings.values():
            standing.conclude()

    def _standing(self, run: AgentRun) -> Standing:
        label, models = run.settings.label, {run.model, *run.settings.models.values()}
        if (label, run.model) not in self._standings:
            worked = any(name == label and used <= models for name, used in self._worked_earlier)
            self._standings[label, run.model] = Standing(
                f"{label} on {run.model}", worked, self._first_failures
            )
            if names := ", ".join(withheld(run.settings.env)):
                tell(f"{label} runs without {names}. List any that it needs under its `env`.")
        return self._standings[label, run.model]

    async def _undisturbed(self, call: Call, run: AgentRun) -> FinishedRun:
        """An agent that gave up during a delay is run again, with its replies but not the delay."""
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
        if not (self.workspaces and run.item_id and run.request.cue):
            return await self._once(call, run, None, is_rerun)
        async with self.workspaces.fresh(call.place, run.item_id, run.request.cue.change) as own:
            return await self._once(call, run, own, is_rerun)

    def _launch(self, run: AgentRun, token: str, workspace: Workspace | None) -> Launch:
        settings, text = run.settings, standard_input(run.request.messages)
        folder, words = self._folders[settings.label], filled(settings.command, text, run.item)
        variables = environment(settings, self._endpoint.url, token) | {"DCF_STUDY": str(folder)}
        variables |= {"DCF_ITEM": run.item_id} if run.item_id else {}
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
            source.earlier.calls,
            self._former_places,
            source.record,
            source.cleaned,
            editor,
            is_rerun,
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
            change = await self.workspaces.change(workspace, call.place)
        if not failure and (status := process.handle.returncode):
            failure, errors = "exit", f"{errors}\n(exit status {status})".strip()
        failure = failure or (None if said or workspace else "no_output")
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
        """Until it ends, or must. Time spent waiting for the model is not the agent's own."""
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
        return "too_much_output" if process.is_flooding else "time_limit" if limit <= 0 else None
