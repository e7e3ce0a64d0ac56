"""Getting one call answered: within the caps, retried on faults, journalled before it is used."""

import asyncio
import random
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from dcf.episode.calls import Call, Work
from dcf.episode.messages import CHAT, Reply, Request
from dcf.errors import DcfError, RunStopped, suggestion
from dcf.files.text import well_formed
from dcf.models.base import Completion, Fault, Model
from dcf.notices import warn
from dcf.process.clock import awake
from dcf.run.caps import Caps, Ledger, Throttle
from dcf.run.event_loop import Halt
from dcf.run.planning.plan import Plan
from dcf.run.stored.replay import same_request
from dcf.run.stored.reuse import Reuse
from dcf.secrets import scrubbed_json
from dcf.store.blobs import pack
from dcf.store.journal import Journal, JournalWriter
from dcf.store.records import Attempt, CallRecord, Failure

FIRST_REPLIES = 10


class InvalidReplyAlarm:
    """Warns early that every reply is invalid, before the run has cost much."""

    def __init__(self) -> None:
        self._invalid: Counter[str] = Counter()
        self._settled: set[str] = set()

    def note(self, model: str, request: Request, reply: Reply) -> None:
        if model in self._settled or not request.invalidity:
            return
        cause = request.invalidity(reply)
        self._invalid[model] += 1
        if not cause or self._invalid[model] == FIRST_REPLIES:
            self._settled.add(model)
        if cause and model in self._settled:
            calls = " ".join(f"{call.name} {call.arguments}" for call in reply.tool_calls)
            sample = reply.text or calls or reply.thinking
            warn(
                f"the first {FIRST_REPLIES} replies of {model} were all invalid, so this "
                "run measures the reply format and not the decisions. Ctrl-C stops it. "
                f"The latest ({cause.replace('_', ' ')}): {sample[:300]!r}"
            )


_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 30
_TRIES_BEFORE_GIVING_UP = 4
_LATE = 10
_FEWEST_TIMEOUTS, _SHARE_OF_TIMEOUTS = 3, 0.02


@dataclass
class _Outage:
    began: float
    noticed: float
    tries: int = 0


def _gave_up(tries: int, seconds: float) -> str:
    return f"{tries} tries in {seconds:.0f} s all failed. Try later, or raise --patience."


class Caller:
    def __init__(
        self,
        plan: Plan,
        caps: Caps,
        ledger: Ledger,
        halt: Halt,
        *,
        journal: JournalWriter,
        earlier: Journal,
        reuse: Reuse,
    ) -> None:
        self._plan = plan
        self._patience = caps.patience
        self._earlier = earlier
        self._journal = journal
        self._halt = halt
        self.ledger = ledger
        self._reuse = reuse
        self._throttle = Throttle(caps.calls_at_once(plan.manifest), caps.requests_per_minute, halt)
        self.faults = 0
        self.last_fault = ""
        self._answering: set[str] = set()
        self._outages: dict[str, _Outage] = {}
        self._alarm = InvalidReplyAlarm()
        self.vault = plan.vault
        late = filter(None, (failure.timed_out for failure in earlier.failures.values()))
        self._timeouts = Counter(model for model, limit in late if limit >= plan.timeout)
        self._slowest: dict[str, float] = defaultdict(float)
        self._replies = Counter(call.model for call in earlier.all_calls() if call.attempt)

    async def answer(self, call: Call) -> CallRecord:
        """The reply as it was stored, which is what a replay will read."""
        try:
            if isinstance(call.content, Work):
                return await self._run_code(call, call.content)
            assert isinstance(call.content, Request)
            model = await self._plan.routes.model_for(call.model, call.content)
            record = await self._reused(call) or await self._with_retries(call, call.content, model)
        except DcfError as error:
            # At once, since the episode may first wait for calls made side by side with this one.
            self._halt.request(error if isinstance(error, RunStopped) else RunStopped(str(error)))
            raise
        self._alarm.note(call.model, call.content, record.reply)
        return record

    def has(self, call: Call) -> bool:
        """Whether a stored reply would answer the call."""
        return bool(self._superseded(call) or self._reuse.find(call))

    def keep(self, call: Call, reply: Reply, started: float) -> CallRecord:
        """Journal a reply that is no model's."""
        return self._record(call, Completion(reply), None, started)

    def _superseded(self, call: Call) -> CallRecord | None:
        """A model's reply that the run's own journal holds, though another took its place."""
        for record in self._earlier.superseded.get(call.place, ()):
            if (record.is_a_models or record.reply.response) and same_request(record, call):
                return record
        return None

    async def _reused(self, call: Call) -> CallRecord | None:
        """A stored reply, from the run's own journal or else from a run given to --reuse."""
        blobs: dict[str, str] = {}
        if own := self._superseded(call):
            # Damage may have taken the text of its request, which the call gives again.
            record = own.model_copy(update={"request": pack(call.content.as_json(), blobs)})
        elif copy := self._reuse.copy(call, len(self._plan.manifest.sittings), self.vault.hidden):
            record, blobs = copy
        else:
            return None
        self._journal.call(record, blobs)
        await asyncio.sleep(0)  # A run that pays for nothing must still hear Ctrl-C.
        return record

    async def _with_retries(self, call: Call, request: Request, model: Model) -> CallRecord:
        if request.relayed:
            request = replace(request, relayed=await model.adapted(request.relayed))
        is_free = request.relayed and request.relayed.purpose == "count"
        send = self._count if is_free else self._attempt
        failing_since, tries = None, 0
        while True:
            tries += 1
            try:
                return await send(call, request, model)
            except Fault as fault:
                self._halt.check()
                failing_since = failing_since or awake()
                waited = awake() - failing_since
                if tries >= _TRIES_BEFORE_GIVING_UP and waited >= self._patience:
                    raise self._stop(f"{call.model}: {fault}\n{_gave_up(tries, waited)}") from None
                ceiling = min(
                    _LONGEST_PAUSE, self._patience, _FIRST_PAUSE * 2 ** min(tries - 1, 16)
                )
                pause = (fault.retry_after or 0) + random.uniform(ceiling / 4, ceiling)
            await self._halt.sleep(pause)

    def _hopeless(self, model: str, fault: Fault, started: float) -> str | None:
        """Why retrying is of no use. All of a model's calls count, so an outage is sat out once."""
        now = awake()
        outage = self._outages.setdefault(model, _Outage(began=started, noticed=now))
        outage.tries += 1
        # A gateway has a time limit of its own, which shows as a late 504 or a dropped connection.
        is_cut_off = fault.maybe_billed and now - started > max(_LATE, self._slowest[model])
        if (fault.timed_out or is_cut_off) and (cure := self._too_many_timeouts(model, fault)):
            return cure
        if (fault.retry_after or 0) > self._patience:
            return f"The provider asks for a wait of {fault.retry_after:.0f} s, past --patience."
        never_answered = fault.unreachable and model not in self._answering
        if never_answered and outage.tries >= _TRIES_BEFORE_GIVING_UP:
            return "Check that the server is running and reachable, and --api-base if given."
        # However long a call may take, one more try follows the first failure.
        if started >= outage.noticed and now - outage.began >= self._patience:
            return _gave_up(outage.tries, now - outage.began)
        return None

    def _too_many_timeouts(self, model: str, fault: Fault) -> str | None:
        """Count a time-out. Asking again after many would keep only the quick replies."""
        self._timeouts[model] += 1
        late, calls = self._timeouts[model], self._timeouts[model] + self._replies[model]
        if late < _FEWEST_TIMEOUTS or late <= _SHARE_OF_TIMEOUTS * calls:
            return None
        limit = (
            f"--timeout from {self._plan.timeout:g}" if fault.timed_out else "the server's limit"
        )
        return (
            f"{late} of its {calls} calls timed out, and asking again would favour quick replies. "
            f"Raise {limit}, and resume."
        )

    async def _count(self, call: Call, request: Request, model: Model) -> CallRecord:
        """Count tokens. That is free and is no model call, so it is journalled but not capped."""
        self._halt.check()
        started = awake()
        try:
            counted = await model.complete(request, call.seed)
        except Fault as fault:
            if fault.cure:
                raise self._stop(f"{call.model}: {fault}\n{fault.cure}") from None
            raise
        return self._record(call, Completion(counted.reply, sent=counted.sent), None, started)

    async def _attempt(self, call: Call, request: Request, model: Model) -> CallRecord:
        ledger, most_usd = self.ledger, model.most_usd(request)
        await self._throttle.enter(
            refusal=lambda: ledger.refusal(most_usd),
            # Until a model has answered, a wrong name or key should cost one request only.
            alone=lambda: call.model not in self._answering,
        )
        started = awake()
        try:
            hold = ledger.hold_for(most_usd)
            number = ledger.open(hold)
            self._journal.attempt(Attempt(attempt=number, place=call.place, most_usd=hold))
            try:
                completion = await model.complete(request, call.seed)
            except Fault as fault:
                self._note_fault(call.model, fault, number, hold, started)
                if cure := fault.cure or self._hopeless(call.model, fault, started):
                    self._stop(f"{call.model}: {fault}\n{cure}")
                raise
            left_out = request.relayed.left_out if request.relayed else ()
            record = self._record(call, completion, number, started, left_out)
            self._outages.pop(call.model, None)
            ledger.settle(hold, completion.usd)
            self._throttle.answered()
            self._answering.add(call.model)
            self._replies[call.model] += 1
            self._slowest[call.model] = max(self._slowest[call.model], record.seconds)
            return record
        except RunStopped as reason:
            self._halt.request(reason)
            raise
        finally:
            self._throttle.leave()

    def _note_fault(
        self, model: str, fault: Fault, number: int, hold: float | None, started: float
    ) -> None:
        self.faults, self.last_fault = self.faults + 1, str(fault)
        receipt = fault.receipt or Completion(Reply())
        self._journal.failure(
            Failure(
                attempt=number,
                reason=well_formed(str(fault)),
                maybe_billed=fault.maybe_billed,
                timed_out=(model, self._plan.timeout) if fault.timed_out else None,
                usd=receipt.usd,
                reply=self._clean(receipt.reply) if receipt.reply != Reply() else None,
            )
        )
        if receipt.usd is not None or not fault.maybe_billed:
            self.ledger.settle(hold, receipt.usd or 0.0)
        if fault.throttled:
            self._throttle.throttled(started, fault.retry_after)

    async def _run_code(self, call: Call, work: Work) -> CallRecord:
        self._halt.check()
        started = awake()
        if work.extension and work.extension not in self._plan.extensions:
            hint = suggestion(work.extension, self._plan.extensions)
            raise RunStopped(f"No extension is named '{work.extension}'. {hint}")
        reply = await work.run(self._plan.extensions.get(work.extension or ""), self._plan.timeout)
        return self.keep(call, reply, started)

    def _clean(self, reply: Reply) -> Reply:
        return Reply.model_validate(self.vault.hidden(reply.model_dump()))

    def _record(
        self,
        call: Call,
        completion: Completion,
        attempt: int | None,
        started: float,
        left_out: tuple[str, ...] = (),
    ) -> CallRecord:
        relayed = call.content.relayed if isinstance(call.content, Request) else None
        blobs: dict[str, str] = {}
        record = CallRecord(
            attempt=attempt,
            place=call.place,
            model=call.model,
            role=call.role,
            seed=call.seed,
            request=(relayed and relayed.reference) or pack(call.content.as_json(), blobs),
            basis=call.basis,
            api=relayed.api if relayed else CHAT,
            left_out=tuple(self.vault.hidden(left_out)),
            sent=pack(self.vault.hidden(completion.sent), blobs) if completion.sent else None,
            reply=self._clean(completion.reply),
            served_model=scrubbed_json(completion.served_model),
            **completion.tokens.model_dump(),
            usd=completion.usd,
            fee_usd=completion.fee_usd,
            seconds=round(awake() - started, 3),
            server_seconds=completion.server_seconds,
            time=round(time.time(), 1),
        )
        self._journal.call(record, blobs)
        return record

    def _stop(self, message: str) -> RunStopped:
        self._halt.request(reason := RunStopped(message))
        return reason
