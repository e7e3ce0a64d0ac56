"""Warning early that every reply is invalid, before the run has cost much."""

from collections import Counter

from dcf.episode.messages import Reply, Request
from dcf.notices import tell

FIRST_REPLIES = 10


class InvalidReplyAlarm:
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
            tell(
                f"Warning: the first {FIRST_REPLIES} replies of {model} were all invalid, so this "
                "run measures the reply format and not the decisions. Ctrl-C stops it. "
                f"The latest ({cause.replace('_', ' ')}): {sample[:300]!r}"
            )
