"""Running users' agents, and telling their own failures from everything else."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping
from pathlib import Path

from dcf.agents.endpoint import Endpoint
from dcf.agents.process import Process, environment, running, standard_input
from dcf.agents.relay import Relay
from dcf.episode.calls import AgentRun, Call
from dcf.episode.messages import AgentFailure, AgentReport, Json, Reply
from dcf.errors import RunStopped
from dcf.run.gate import Halt
from dcf.run.stored import Deferred
from dcf.secrets import HIDDEN, scrubbed_error
from dcf.store.records import CallRecord

FIRST_FAILURES = 5
_RERUNS = 5
_TICK = 0.1


class Agents:
    def __init__(
        self,
        folders: Mapping[str, Path],
        at_once: int,
        earlier: Iterable[CallRecord],
        ask: Callable[[Call], Awaitable[CallRecord]],
        cleaned: Callable[[Json], Json],
        halt: Halt,
    ) -> None:
        self._folders = folders
        self._room = asyncio.Semaphore(at_once)
        self._ask = ask
        self._cleaned = cleaned
        self._halt = halt
        self._endpoint = Endpoint()
        self._proven = {call.model for call in earlier if call.reply.agent}
        self._doubtful: dict[str, dict[str, Reply]] = defaultdict(dict)

    async def start(self) -> None:
        await self._endpoint.start()

    async def close(self) -> None:
        await self._endpoint.close()

    async def answer(self, call: Call, run: AgentRun) -> Reply:
        """Until an agent has worked once, a failure may be of its set-up, and is not scored."""
        doubtful = self._doubtful[call.model]
        reply = doubtful.get(call.place) or await self._undisturbed(call, run)
        assert reply.agent
        if not reply.agent.failure:
            self._proven.add(call.model)
        if call.model in self._proven:
            return reply
        doubtful[call.place] = reply
        if len(doubtful) >= FIRST_FAILURES:
            self.check_all_have_worked()
        raise Deferred

    def check_all_have_worked(self) -> None:
        for name, replies in sorted(self._doubtful.items(), key=lambda each: -len(each[1])):
            if name not in self._proven and (
                report := next(iter(replies.values())).agent if replies else None
            ):
                raise RunStopped(
                    f"{name} failed in all of its first {len(replies)} runs, so none was scored. "
                    f"The first ended by: {report.failure}. Its standard error:\n"
                    f"{report.stderr[-1500:] or '(nothing)'}\n"
                    "If you mend it, resume with --allow-deviations, which records the change."
                )

    async def _undisturbed(self, call: Call, run: AgentRun) -> Reply:
        """An agent that gave up on a delayed call is run again, and gets the reply at once."""
        async with self._room:
            for _ in range(_RERUNS):
                self._halt.check()
                reply, was_held_back = await self._once(call, run)
                if not was_held_back:
                    return reply
        raise RunStopped(
            f"{call.model} keeps giving up on calls that faults or --concurrency hold back. "
            "Try later, or raise its client's time-out."
        )

    async def _once(self, call: Call, run: AgentRun) -> tuple[Reply, bool]:
        settings, relay = run.settings, Relay(call, run, self._ask, self._cleaned)
        text, folder = standard_input(run.request.messages), self._folders[settings.label]
        try:
            with self._endpoint.admitting(relay) as token:
                variables = environment(settings, self._endpoint.url, token)
                async with running(settings, folder, text, variables) as process:
                    failure = await self._watch(process, relay, settings.timeout)
                    was_stopped = process.handle.returncode is None and not failure
                    await process.end()
                    said, errors = (each.replace(token, HIDDEN) for each in process.output())
            places, was_held_back = await relay.settle()
        except asyncio.CancelledError:
            relay.cancel()
            raise
        if was_stopped:
            self._halt.check()
        if not failure and (status := process.handle.returncode):
            failure, errors = "exit", f"{errors}\n(exit status {status})".strip()
        failure = failure or (None if said else "no_output")
        errors = "\n".join([errors, *(f"(dcf: {text})" for text in dict.fromkeys(relay.refusals))])
        report = AgentReport(calls=places, failure=failure, stderr=scrubbed_error(errors).strip())
        return Reply(text=said, agent=report), was_held_back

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
