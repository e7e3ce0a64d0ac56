"""Whose doing a failed call was, judged by the real HTTP response and not litellm's class."""

import math
import re
import time
from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from typing import Any

from dcf.agent.messages import Reply
from dcf.models.base import Fault
from dcf.models.provider.access import Access
from dcf.models.provider.wire import Exchange
from dcf.models.secrets import scrubbed_error

_OVERFLOW = re.compile(
    r"context[ _](length|window|size)|prompt is too long|too many tokens|maximum context"
    r"|exceeds the maximum number of tokens|input length exceeds",
    re.I,
)
_QUOTA = re.compile(r"insufficient_quota|credit balance|PerDay|billing_hard_limit", re.I)
_BAD_KEY = re.compile(r"API[ _]key[ _](not valid|invalid|expired)", re.I)
_NO_MODEL = re.compile(
    r"model_not_found|(unknown|invalid) model|model .{0,80}(not found|not exist)", re.I
)
_FILTERED = re.compile(r"content_policy_violation|content_filter|content management policy", re.I)


def overflow(reason: str, provider: str, maybe_billed: bool = False) -> Fault:
    cure = (
        "Raise sampling.num_ctx, as in --set sampling.num_ctx=32768, and the run resumes. "
        "For a reviewer it is review.reviewer_sampling.num_ctx."
        if provider == "ollama_chat"
        else "Raise the server's context length and resume, or start a new run with a lower "
        "sampling.max_tokens."
    )
    return Fault(reason, maybe_billed=maybe_billed, cure=f"The context overflowed. {cure}")


def judge(error: Exception, exchange: Exchange, access: Access, timeout: float) -> Reply | Fault:
    """A Reply where the error is really the model's answer, and otherwise a Fault."""
    causes = list(_chain(error))
    response = next((c.response for c in causes if type(c).__name__ == "HTTPStatusError"), None)
    if response is not None:
        return _judge_status(response, access)
    names = " ".join(type(cause).__name__ for cause in causes)
    summary = _one_line(str(error))
    if exchange.request is None:
        cure = "litellm could not build the request. Check the model's name and settings."
        return Fault(summary, maybe_billed=False, cure=cure)
    if re.search("ClientConnector|ConnectionRefused|gaierror", names):
        return Fault("no connection could be made", maybe_billed=False, unreachable=True)
    if "Timeout" in names:
        return Fault(f"no answer within {timeout:g} s (see --timeout)", maybe_billed=True)
    return Fault(
        f"the connection dropped, or the answer was no completion: {summary}",
        maybe_billed=True,
        unreachable=True,
    )


def _judge_status(response: Any, access: Access) -> Reply | Fault:
    status, text = response.status_code, response.text
    reason = f"HTTP {status}: {_one_line(text)}"

    def final(cure: str) -> Fault:
        return Fault(reason, maybe_billed=False, cure=cure)

    if status == 402 or (status < 500 and _QUOTA.search(text)):
        return final("The quota or credit is used up. Add credit, or wait until it resets.")
    if status in (401, 403) or (status == 400 and _BAD_KEY.search(text)):
        if access.key_variable:
            return final(f"The key was refused. Check {access.key_variable}, and what it may use.")
        return final("The server wants a key. Name its variable with --api-key-env.")
    if status == 404 or (status == 400 and _NO_MODEL.search(text)):
        return final(
            "The server does not know this model. Check --model, and any --api-base: "
            "that of an OpenAI-style server usually ends in /v1."
        )
    if status == 413 or (status in (400, 422, 500) and _OVERFLOW.search(text)):
        return overflow(reason, access.provider)
    # These two are the model's doing. Retrying would resample until it behaved.
    if status == 400 and _FILTERED.search(text):
        return Reply(finish="refused")
    if "error parsing tool call" in text or "tool_use_failed" in text:
        return Reply(finish="malformed")
    if status in (408, 409, 425, 429) or status >= 500:
        return Fault(
            reason,
            # A gateway that gave up waiting may have left the model running.
            maybe_billed=status in (408, 502, 504),
            throttled=status in (429, 529),
            retry_after=_retry_after(response.headers, text),
        )
    return final(
        "The provider refused the request. Change what it names; if that is the schema, "
        "pass --set replies=text."
    )


def _chain(error: BaseException | None) -> Iterator[Any]:
    for _ in range(30):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def _one_line(text: str) -> str:
    # Scrubbed before it is cut, or half a key could be left.
    return " ".join(scrubbed_error(text[:20_000]).split())[:300]


def _retry_after(headers: Any, text: str) -> float | None:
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
