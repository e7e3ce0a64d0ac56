"""From what a server answered to a Reply or a Fault, by the tables in `outcomes`."""

import json
import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from dcf.episode.messages import Reply, Request
from dcf.models.base import Fault
from dcf.models.provider import outcomes
from dcf.models.provider.access import Access
from dcf.models.provider.parsing import Parsed, at, filter_category
from dcf.models.provider.transport import RoundTrip
from dcf.secrets import scrubbed_error

_CURES = {
    "context": "The context overflowed. Raise the server's context length and resume, or start a "
    "new run with a lower sampling.max_tokens.",
    "quota": "The quota or credit is used up. Add credit, or wait until it resets.",
    "key": "The server wants a key. Name its variable with --api-key-env.",
    "model": "The server does not know this model. Check --model, and any --api-base: "
    "that of an OpenAI-style server usually ends in /v1.",
    "account": "The provider has limited or disabled this account. See its console.",
    "signature": "The provider missed a reasoning signature. Please report this to dcf.",
    "request": "The provider refused the request. Change what it names; if that is the schema, "
    "pass --set replies=text.",
}
_OLLAMA_CONTEXT = (
    "The context overflowed. Raise sampling.num_ctx, as in --set sampling.num_ctx=32768, and the "
    "run resumes. For a reviewer it is review.reviewer_sampling.num_ctx."
)
_SMALLEST_CONTEXT = 2048
_SLACK = 16
"""Tokens by which a server's count may fall short of the limit that it met."""


class Classifier:
    def __init__(self, access: Access) -> None:
        self._cures = dict(_CURES)
        self._of_the_request = {"context", "request"}
        if access.provider == "ollama_chat":
            self._cures["context"] = _OLLAMA_CONTEXT
            self._of_the_request.remove("context")  # There it is dcf that sets the length.
        if name := access.key_variable:
            self._cures["key"] = f"The key was refused. Check {name}, and what it may use."
        self._counts_tokens = False

    def error(self, status: int, body: str, headers: Mapping[str, str]) -> Reply | Fault:
        try:
            data = json.loads(body)
            body = json.dumps(data, ensure_ascii=False)
        except (ValueError, RecursionError):
            data = None
        outcome = outcomes.of_error(status, body[:20_000])
        if outcome == "refused":
            category = filter_category(data) or at(data, "error", "code")
            return Reply(finish=outcome, filtered=str(category or "content filter"))
        if outcome in ("cut_off", "malformed"):
            return Reply(text=str(at(data, "error", "failed_generation") or ""), finish=outcome)
        return Fault(
            f"HTTP {status}: {one_line(body)}",
            # A gateway that gave up waiting may have left the model running.
            maybe_billed=status in (408, 502, 504) or (outcome == "context" and status == 500),
            throttled=outcome == "throttled",
            retry_after=_retry_after(headers, body),
            cure=self._cures.get(outcome),
            is_the_requests=outcome in self._of_the_request,
        )

    def answer(self, parsed: Parsed, trip: RoundTrip, request: Request) -> Reply | Fault:
        outcome = outcomes.of_ending(*parsed.endings)
        if request.relayed and {"pause_turn", "compaction"} & set(parsed.endings):
            outcome = "reply"  # The agent goes on from there.
        said = ", ".join(dict.fromkeys(parsed.endings))[:80] or "none given"
        if parsed.error and outcome in (None, "fault", "reply"):
            return self._error_in_a_200(parsed.error)
        if request.relayed and request.relayed.purpose != "reply":
            body = trip.translated or trip.response or {}
            if body.get("data") or "input_tokens" in body:
                return Reply()
        if outcome == "cut_off" and _filled_the_context(parsed, request):
            outcome, said = "context", f"{said}, short of max_tokens"
        reply = Reply(
            text=parsed.text,
            thinking=parsed.thinking,
            tool_calls=parsed.calls,
            signatures=parsed.signatures,
        )
        if outcome in ("cut_off", "malformed"):
            return reply.model_copy(update={"finish": outcome})
        if outcome == "refused":
            category = filter_category(trip.response) or said
            return reply.model_copy(update={"finish": outcome, "filtered": category})
        if outcome not in (None, "reply"):
            cure = self._cures.get(str(outcome))
            return Fault(
                f"HTTP 200, ended by: {said}",
                maybe_billed=True,
                cure=cure,
                is_the_requests=outcome in self._of_the_request,
            )
        if outcome is None or self._is_doubtful(parsed):
            if not request.finds_usable(reply):
                reason = f"HTTP 200 with no usable text (finish reason: {said}): {parsed.text}"
                return Fault(one_line(reason).rstrip(": "), maybe_billed=True)
            if not all(outcomes.of_ending(word) for word in parsed.endings or [""]):
                reply = reply.model_copy(update={"unknown_ending": said})
        self._counts_tokens |= bool(parsed.tokens.input_tokens)
        return reply

    def _is_doubtful(self, parsed: Parsed) -> bool:
        """A gateway says `stop` for whatever it does not know, even for its own notices."""
        relayed = any(outcomes.of_ending(word) is None for word in parsed.endings)
        nothing_read = parsed.tokens.input_tokens == 0 and (parsed.is_blank or self._counts_tokens)
        return relayed or nothing_read

    def _error_in_a_200(self, error: Any) -> Reply | Fault:
        code = str(at(error, "code"))
        status = int(code) if re.fullmatch(r"[45]\d\d", code) else 400
        verdict = self.error(status, json.dumps({"error": error}), {})
        if isinstance(verdict, Reply):
            return verdict
        if verdict.cure == self._cures["request"] and code != str(status):
            return Fault(f"HTTP 200 with an error: {one_line(str(error))}", maybe_billed=True)
        verdict.maybe_billed = True
        return verdict


def _filled_the_context(parsed: Parsed, request: Request) -> bool:
    """Most servers say `length` for a full context too. Then the reply is short of its limit."""
    written = parsed.tokens.output_tokens
    if "length" not in parsed.endings or not written or not parsed.tokens.input_tokens:
        return False
    total = parsed.tokens.input_tokens + written
    is_round = -total % 1024 <= 2
    # A round count of written tokens is the server's own limit on replies.
    if written + _SLACK >= request.sampling.max_tokens or (written % 1024 == 0 and not is_round):
        return False
    return is_round or total + _SLACK >= min(request.sampling.context, _SMALLEST_CONTEXT)


def one_line(text: str) -> str:
    # Scrubbed before it is cut, or half a key could be left.
    return " ".join(scrubbed_error(text[:20_000]).split())[:300]


def _retry_after(headers: Mapping[str, str], text: str) -> float | None:
    in_body = re.search(r'"retryDelay":\s*"([\d.]+)s"', text)
    value = headers.get("retry-after") or (in_body[1] if in_body else "")
    try:
        seconds = float(value)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        except ValueError:
            return None
    return max(0.0, seconds) if math.isfinite(seconds) else None
