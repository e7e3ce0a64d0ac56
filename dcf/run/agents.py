"""Running users' agents, and telling their own failures from everything else."""

import asyncio
import json
import time
from collections.abc import Mapping
from pathlib import Path

from dcf.agents.endpoint import Endpoint
from dcf.agents.matching import former_places
from dcf.agents.process import Process, environment, running, standard_input, withheld
from dcf.agents.relay import Relay
from dcf.episode.calls import AgentRun, Call
from dcf.episode.messages import AgentFailure, AgentReport, Reply
from dcf.errors import RunStopped
from dcf.models.provider.outcomes import of_error
from dcf.notices import tell
from dcf.run.failure_streaks import IN_A_ROW, FinishedRun, Standing
from dcf.run.gate import Halt
from dcf.run.live import Live
from dcf.run.stored import Deferred
from dcf.secrets import HIDDEN, scrubbed_error

_RERUNS = 5
_TICK = 0.1


class Agents:
    def __init__(
        self, folders: Mapping[str, Path], at_once: int, sittings: int, source: Live, halt: Halt
    ) -> None:
        self._folders = folders
        self._room = asyncio.Semaphore(at_once)
        self._source = source
        self._halt = halt
        self._endpoint = Endpoint()
        self._standings: dict[tuple[str, str], Standing] = {}
        self._run_ended = asyncio.Condition()
        # Each resume looks further, or an unlucky order of episodes would strand the run.
        self._first_failures = IN_A_ROW * sittings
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
            if names := ", ".join(withheld(run.settings)):
                tell(f"{label} runs without {names}. List any that it needs under its `env`.")
        return self._standings[label, run.model]

    async def _undisturbed(self, call: Call, run: AgentRun) -> FinishedRun:
        """An agent that gave up during a delay is run again, with its replies but not the delay."""
        async with self._room:
            for tries in range(_RERUNS):
                self._halt.check()
                reply, was_held_back = await self._once(call, run, tries > 0)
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

    async def _once(self, call: Call, run: AgentRun, is_rerun: bool) -> tuple[Reply, bool]:
        source, settings = self._source, run.settings
        relay = Relay(
            call,
            run,
            source.earlier.calls,
            self._former_places,
            source.record,
            source.cleaned,
            is_rerun,
        )
        text, folder = standard_input(run.request.messages), self._folders[settings.label]
        try:
            with self._endpoint.admitting(relay) as token:
                variables = environment(settings, self._endpoint.url, token)
                async with running(settings, folder, text, variables) as process:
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
        if not failure and (status := process.handle.returncode):
            failure, errors = "exit", f"{errors}\n(exit status {status})".strip()
        failure = failure or (None if said else "no_output")
        errors = "\n".join([errors, *(f"(dcf: {text})" for text in dict.fromkeys(relay.refusals))])
        report = AgentReport(
            calls=places,
            failure=failure,
            stderr=scrubbed_error(errors).strip(),
            unserved=tuple(dict.fromkeys(map(scrubbed_error, relay.unserved))),
            declined=tuple(dict.fromkeys(map(scrubbed_error, relay.declined))),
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
