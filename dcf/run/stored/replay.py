"""The journal as a source of replies."""

from collections.abc import Mapping
from typing import Any

from dcf.episode.calls import AGENT, Call, Source, Work, probe_place, unit_of
from dcf.episode.messages import Reply, Request
from dcf.episode.sharing import unit_sharing
from dcf.store.blobs import pack
from dcf.store.journal import CallRecord
from dcf.store.lines import Damaged
from dcf.workspace.values import WORKSPACES


class Unanswered(Exception):
    """The journal ends here for this episode."""


class Deferred(Exception):
    """The episode is to be played again, after the others."""


class Stored(Source):
    def __init__(self, calls: Mapping[str, CallRecord]) -> None:
        self.reached: set[str] = set()
        self._calls = calls
        self._holders: set[str] = set()
        self._units_with_holders: set[str | None] = set()

    async def answer(self, call: Call) -> Reply:
        self.reached.add(call.place)
        if not isinstance(call.content, Request):
            self._holders.add(call.place)
            self._units_with_holders.add(unit_of(call.place))
        if call.place not in self._calls:
            raise Unanswered
        return self._recalled(call)

    def has(self, call: Call) -> bool:
        return call.place in self._calls

    def is_taken(self, call: Call) -> bool:
        return call.place in self._calls and self._mismatch(call) is not None

    def accounts_for(self, place: str) -> bool:
        """A call was reached, or was made by a user's code or agent that was, or is its probe."""
        holders = (place[:end] for end, character in enumerate(place) if character == ":")
        return (
            place.removesuffix(probe_place("")) in self.reached
            or any(holder in self._holders for holder in holders)
            or unit_sharing(place) in self._units_with_holders
        )

    def _recalled(self, call: Call) -> Reply:
        if what := self._mismatch(call):
            raise Damaged(f"Call {call.place}: the stored {what} is not what the protocol gives.")
        return self._calls[call.place].reply

    def _mismatch(self, call: Call) -> str | None:
        record = self._calls[call.place]
        # An agent's request is compared by its place, which holds the digest of what counts.
        if call.role != AGENT and record.request != pack(call.content.as_json(), {}):
            return "request"
        return (
            "seed" if record.seed != call.seed else "model" if record.model != call.model else None
        )


class StoredWithCode(Stored):
    """It runs the user's code again, against the stored replies."""

    def __init__(self, calls: Mapping[str, CallRecord], extensions: Mapping[str, Any]) -> None:
        super().__init__(calls)
        self._extensions = extensions

    async def answer(self, call: Call) -> Reply:
        stored = await super().answer(call)
        if isinstance(work := call.content, Work) and work.extension != WORKSPACES:
            try:
                again = await work.run(self._extensions.get(work.extension or ""), None)
            except Unanswered:
                again = None
            if again is None or _substance(again) != _substance(stored):
                raise Damaged(f"Call {call.place}: {work.extension} now does something else.")
        return stored


def _substance(reply: Reply) -> object:
    """Steps taken side by side may come in another order, which renumbers them."""
    steps, result = reply.trace.steps, reply.trace.result

    def name(index: int) -> object:
        if index < 2:
            return index
        on = steps[index - 2]["on"]
        return name(on), sum(step["on"] == on for step in steps[: index - 2])

    return reply.text, reply.score, reply.trace.calls, result and name(result)
