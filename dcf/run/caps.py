"""What a run may spend and how fast, and what it has spent."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from dcf.errors import CapReached, DcfError, InputError, RunStopped
from dcf.models.base import Unbounded
from dcf.process.clock import awake
from dcf.run.event_loop import Halt
from dcf.store.journal import Journal
from dcf.store.manifest import Manifest
from dcf.store.records import Attempt, CallRecord


@dataclass(frozen=True)
class Caps:
    concurrency: int | None = None
    max_calls: int | None = None
    max_cost: float | None = None
    requests_per_minute: float | None = None
    patience: float = 300
    """Seconds for which one call is retried before the run stops."""

    def check(self, manifest: Manifest) -> None:
        for name, value in vars(self).items():
            may_be_zero = name in ("max_calls", "max_cost", "patience")
            if value is not None and not (value > 0 or (value == 0 and may_be_zero)):
                raise InputError(f"--{name.replace('_', '-')} must be above 0, not {value}.")
        unpriced = [name for name, route in manifest.routes.items() if route.price is None]
        if unpriced and self.max_cost is not None:
            raise InputError(
                f"--max-cost needs a price, and that of {unpriced[0]} is unknown. Give it in US "
                f"dollars a million tokens, as --price {unpriced[0]}=IN,OUT, or use --max-calls."
            )

    def calls_at_once(self, manifest: Manifest) -> int:
        # Ollama queues parallel requests, and each would evict the last one's cached prompt.
        local = any(name.startswith("ollama") for name in manifest.routes)
        return self.concurrency or (1 if local else 8)


@dataclass(frozen=True)
class Spent:
    attempts: int = 0
    usd: float = 0
    held: float = 0
    """The most that the attempts of unknown cost could have cost."""
    unbounded: bool = False
    """Whether some of those had no price, and so no such bound."""

    @classmethod
    def of(cls, journal: Journal) -> "Spent":
        unsettled = [attempt.most_usd for attempt in journal.unsettled()]
        numbered: list[Attempt | CallRecord] = [*journal.attempts, *journal.all_calls()]
        return cls(
            # A call counts too, since damage may have taken the line of its attempt.
            attempts=max((each.attempt or 0 for each in numbered), default=0),
            usd=sum(usd for usd in _costs(journal) if usd),
            held=sum(usd for usd in unsettled if usd),
            unbounded=bool(journal.calls) and None in unsettled,
        )

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(
            self.attempts + other.attempts,
            self.usd + other.usd,
            self.held + other.held,
            self.unbounded or other.unbounded,
        )


def _costs(journal: Journal) -> list[float | None]:
    costs = [call.usd for call in journal.all_calls() if call.attempt]
    return costs + [failure.usd for failure in journal.failures.values() if failure.usd]


class Ledger:
    """Counts every attempt of the whole run. One of unknown cost counts at its most."""

    def __init__(self, journal: Journal, caps: Caps, elsewhere: Spent) -> None:
        self._caps, self._elsewhere = caps, elsewhere
        spent, costs = Spent.of(journal), _costs(journal)
        self.attempts, self.usd = spent.attempts, spent.usd
        self.all_priced = None not in costs
        self._dearest = max((usd for usd in costs if usd), default=0.0)
        self._held = spent.held + elsewhere.held
        if caps.max_cost is not None and spent.unbounded:
            raise InputError(
                "--max-cost covers the whole run, and earlier calls of this one had no price. "
                "Use --max-calls."
            )

    def hold_for(self, most_usd: float | Unbounded) -> float | None:
        # A provider that has billed more than the bound once may do so again.
        return None if isinstance(most_usd, Unbounded) else max(most_usd, self._dearest)

    def refusal(self, most_usd: float | Unbounded) -> RunStopped | None:
        hold = self.hold_for(most_usd)
        max_calls, max_cost = self._caps.max_calls, self._caps.max_cost
        usd = self.usd + self._elsewhere.usd
        scope = " over all the sweep's runs" if self._elsewhere.attempts else ""
        sent = self.attempts + self._elsewhere.attempts
        if max_calls is not None and sent >= max_calls:
            message = f"--max-calls {max_calls} is reached{scope}. Raise it to go on."
            return CapReached(message, "max_calls", max(sent, 1))
        if max_cost is not None and isinstance(most_usd, Unbounded):
            return RunStopped(
                f"--max-cost needs the most that a call can cost, but {most_usd.reason}. "
                "You can use --max-calls instead."
            )
        if max_cost is not None and (most := usd + self._held + (hold or 0)) > max_cost:
            unknown = f", up to ${self._held:.4f} more may be" if self._held > 1e-9 else ""
            return CapReached(
                f"The next call could cost up to ${hold or 0:.4f} and pass --max-cost "
                f"{max_cost:g}: ${usd:.4f} is spent{scope}{unknown}. Raise it to go on.",
                "max_cost",
                most,
            )
        return None

    def open(self, hold: float | None) -> int:
        self.attempts += 1
        self._held += hold or 0
        return self.attempts

    def settle(self, hold: float | None, usd: float | None) -> None:
        if usd is None:
            self.all_priced = False
            return
        self._held -= hold or 0
        self.usd += usd
        self._dearest = max(self._dearest, usd)


class Throttle:
    """Lets calls leave at the allowed rate, and fewer at once while the provider throttles."""

    def __init__(self, concurrency: int, requests_per_minute: float | None, halt: Halt) -> None:
        self.width = float(concurrency)
        self.in_flight = 0
        self._widest = concurrency
        self._interval = 60 / requests_per_minute if requests_per_minute else 0.0
        self._halt = halt
        self._not_before = 0.0
        self._narrowed = 0.0
        self._queue = asyncio.Lock()
        self._freed = asyncio.Event()

    async def enter(
        self, refusal: Callable[[], DcfError | None], alone: Callable[[], bool]
    ) -> None:
        """Wait for a turn, first come first served. A cap is final once nothing is in flight."""
        async with self._queue:
            while True:
                self._halt.check()
                refused = refusal()
                if refused and not self.in_flight:
                    self._halt.request(refused)
                elif refused or self.in_flight >= (1 if alone() else int(self.width)):
                    self._freed.clear()
                    await self._freed.wait()
                elif (wait := self._not_before - awake()) > 0:
                    await self._halt.sleep(wait)
                else:
                    break
            self._not_before = awake() + self._interval
            self.in_flight += 1

    def leave(self) -> None:
        self.in_flight -= 1
        self._freed.set()

    def answered(self) -> None:
        self.width = min(self._widest, self.width + 1 / self.width)

    def throttled(self, started: float, retry_after: float | None) -> None:
        now = awake()
        # Calls that left before the last narrowing say nothing about the present width.
        if started >= self._narrowed:
            self.width, self._narrowed = max(1.0, self.width / 2), now
        self._not_before = max(self._not_before, now + (retry_after or 0))
