"""Getting one call answered: within the caps, retried on faults, journalled before it is used."""

import copy
import random
import time

from dcf.agent.extensions import Consultation
from dcf.agent.messages import Reply, Request
from dcf.errors import RunStopped
from dcf.models.base import Completion, Fault
from dcf.models.python_agent import call_user_code
from dcf.run.blobs import pack
from dcf.run.gate import Gate, Halt
from dcf.run.journal import JournalWriter
from dcf.run.limits import Ledger, Limits
from dcf.run.plan import Plan
from dcf.run.playing import PlacedCall
from dcf.run.records import Attempt, CallRecord, Failure

_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 30
_TRIES_BEFORE_GIVING_UP = 4


class Caller:
    def __init__(
        self, plan: Plan, limits: Limits, journal: JournalWriter, ledger: Ledger, halt: Halt
    ) -> None:
        self._plan = plan
        self._patience = limits.patience
        self._journal = journal
        self._halt = halt
        self.ledger = ledger
        self.gate = Gate(limits.calls_at_once(plan.manifest), limits.requests_per_minute, halt)
        self.faults = 0
        self.last_fault = ""
        self._answering: set[str] = set()

    async def answer(self, call: PlacedCall) -> Reply:
        if isinstance(call.content, Consultation):
            return await self._consult(call, call.content)
        return await self._with_retries(call, call.content)

    async def _with_retries(self, call: PlacedCall, request: Request) -> Reply:
        failing_since, tries = None, 0
        while True:
            tries += 1
            try:
                return await self._attempt(call, request)
            except Fault as fault:
                failing_since = failing_since or time.monotonic()
                if cure := fault.cure or self._hopeless(call, fault, tries, failing_since):
                    raise self._stop(f"{call.model}: {fault}\n{cure}") from None
                ceiling = min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** min(tries - 1, 16))
                pause = (fault.retry_after or 0) + random.uniform(ceiling / 4, ceiling)
            await self._halt.sleep(pause)

    def _hopeless(self, call: PlacedCall, fault: Fault, tries: int, since: float) -> str | None:
        if (fault.retry_after or 0) > self._patience:
            return f"The provider asks for a wait of {fault.retry_after:.0f} s, past --patience."
        if tries < _TRIES_BEFORE_GIVING_UP:
            return None
        if fault.unreachable and call.model not in self._answering:
            return "Check that the server is running and reachable, and --api-base if given."
        if (waited := time.monotonic() - since) >= self._patience:
            return f"{tries} tries in {waited:.0f} s all failed. Try later, or raise --patience."
        return None

    async def _attempt(self, call: PlacedCall, request: Request) -> Reply:
        model, ledger = self._plan.models[call.model], self.ledger
        most_usd = model.most_usd(request)
        await self.gate.enter(
            refusal=lambda: ledger.refusal(ledger.hold_for(most_usd)),
            # Until a model has answered, a wrong name or key should cost one request only.
            alone=lambda: call.model not in self._answering,
        )
        started = time.monotonic()
        try:
            hold = ledger.hold_for(most_usd)
            number = ledger.open(hold)
            self._journal.attempt(Attempt(attempt=number, place=call.place, most_usd=hold))
            try:
                completion = await model.complete(request, call.seed)
            except Fault as fault:
                self._note_fault(fault, number, hold, started)
                raise
            self._record(call, completion, number, started)
            ledger.settle(hold, completion.usd)
            self.gate.answered()
            self._answering.add(call.model)
            return completion.reply
        except RunStopped as reason:
            self._halt.request(reason)
            raise
        finally:
            self.gate.leave()

    def _note_fault(self, fault: Fault, number: int, hold: float | None, started: float) -> None:
        self.faults, self.last_fault = self.faults + 1, str(fault)
        self._journal.failure(
            Failure(attempt=number, reason=str(fault), maybe_billed=fault.maybe_billed)
        )
        if not fault.maybe_billed:
            self.ledger.settle(hold, 0.0)
        if fault.throttled:
            self.gate.throttled(started, fault.retry_after)

    async def _consult(self, call: PlacedCall, consultation: Consultation) -> Reply:
        self._halt.check()
        extension = self._plan.extensions[consultation.extension]
        method = getattr(extension, "show" if consultation.decision.is_move else "use")
        # Copies, so that an extension cannot alter the environment or the history.
        view, decision = copy.deepcopy((consultation.view, consultation.decision))
        started = time.monotonic()
        try:
            reply = await call_user_code(call.model, None, method, view, decision)
        except Fault as fault:
            raise self._stop(f"{fault}\nIt was given {decision!r:.400}\n{fault.cure}") from None
        self._record(call, Completion(reply), None, started)
        return reply

    def _record(
        self, call: PlacedCall, completion: Completion, attempt: int | None, started: float
    ) -> None:
        blobs: dict[str, str] = {}
        record = CallRecord(
            attempt=attempt,
            place=call.place,
            model=call.model,
            seed=call.seed,
            request=pack(call.as_json(), blobs),
            sent=pack(completion.sent, blobs) if completion.sent else None,
            reply=completion.reply,
            served_model=completion.served_model,
            input_tokens=completion.input_tokens,
            output_tokens=completion.output_tokens,
            usd=completion.usd,
            seconds=round(time.monotonic() - started, 3),
            time=round(time.time(), 1),
        )
        self._journal.call(record, blobs)

    def _stop(self, message: str) -> RunStopped:
        self._halt.request(reason := RunStopped(message))
        return reason
