"""Whose doing an answer was: the tables, and nothing else. The first row that fits decides.

An outcome is one of:
  reply                        read, and scored
  cut_off, refused, malformed  the model's failure: scored as an invalid reply, and never retried,
                               since that would resample until the model behaved
  fault, throttled             the provider's: retried, and never scored
  context, key, quota, model,  a stop: asking again cannot help
  account, signature, request,
  too_large
"""

import re
from collections.abc import Container
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from dcf.apis.json_values import at

Outcome = Literal[
    "reply", "cut_off", "refused", "malformed", "fault", "throttled",
    "context", "key", "quota", "model", "account", "signature", "request", "too_large",
]  # fmt: skip


@dataclass(frozen=True)
class Ending:
    """Why a 200 says that it ended, in the server's own words or those that a gateway relays."""

    outcome: Outcome
    words: str
    source: str


@dataclass(frozen=True)
class Error:
    """The statuses of an error, and a pattern in its body."""

    outcome: Outcome
    statuses: Container[int]
    pattern: str
    source: str


_OPENAI = "the openai package, types/chat and types/responses"
_ANTHROPIC = "the anthropic package, types/message.py"
_GEMINI = "the google-genai package, types.py: FinishReason and BlockedReason"
_BEDROCK = "botocore's bedrock-runtime service description"
_COHERE = "the cohere package, types/chat_finish_reason.py and finish_reason.py"
_MISTRAL = "the mistralai package, models/chatcompletionchoice.py"
_VLLM = "vllm/v1/engine/__init__.py"
_LITELLM = "litellm/litellm_core_utils/core_helpers.py"
_INSPECT = "inspect_ai/model/_openai.py and _providers"
_REPORTED = "users' reports of"

# fmt: off
ENDINGS = (
    Ending("context",   "model_context_window_exceeded", f"{_ANTHROPIC}; {_BEDROCK}"),
    Ending("context",   "model_length", _MISTRAL),
    Ending("context",   "error_limit", _COHERE),
    Ending("account",   "pup_limited_disabled", _GEMINI),
    Ending("signature", "missing_thought_signature", _GEMINI),
    Ending("malformed", "malformed_function_call malformed_response unexpected_tool_call "
                        "too_many_tool_calls", _GEMINI),
    Ending("malformed", "malformed_model_output malformed_tool_use", _BEDROCK),
    Ending("malformed", "schema_enforcement_failed", _ANTHROPIC),
    Ending("refused",   "content_filter", _OPENAI),
    Ending("refused",   "refusal", _ANTHROPIC),
    Ending("refused",   "safety recitation language blocklist prohibited_content spii escalation "
                        "model_armor jailbreak image_safety image_prohibited_content", _GEMINI),
    Ending("refused",   "guardrail_intervened content_filtered", _BEDROCK),
    Ending("refused",   "error_toxic", _COHERE),
    Ending("refused",   "sensitive", f"Z.ai, in {_LITELLM}"),
    Ending("fault",     "error abort", f"{_VLLM}; OpenRouter; {_MISTRAL}"),
    Ending("fault",     "failed cancelled in_progress queued", _OPENAI),
    Ending("fault",     "pause_turn server_timeout", _ANTHROPIC),
    Ending("fault",     "timeout user_cancel", _COHERE),
    Ending("fault",     "network_error", f"Z.ai, in {_LITELLM}"),
    Ending("fault",     "insufficient_system_resource aborted", f"{_REPORTED} DeepSeek"),
    Ending("fault",     "load unload unfinished", "Ollama's done_reason, and its done: false"),
    Ending("cut_off",   "length max_output_tokens", _OPENAI),
    Ending("cut_off",   "max_tokens continuation", f"{_ANTHROPIC}; {_GEMINI}; {_BEDROCK}"),
    Ending("cut_off",   "repetition", _VLLM),
    Ending("reply",     "stop tool_calls function_call completed", _OPENAI),
    Ending("reply",     "end_turn stop_sequence tool_use", f"{_ANTHROPIC}; {_BEDROCK}"),
    Ending("reply",     "complete tool_call", _COHERE),
    Ending("reply",     "eos eos_token", f"Together and TGI, in {_LITELLM}"),
)

_ANY, _CLIENT, _SERVER = range(600), range(400, 500), range(500, 600)
_BAD = (400, 422, 424, 500, 502)

ERRORS = (
    # The model's doing comes first: these bodies quote its output, which may hold any words.
    Error("malformed", _BAD, "tool_use_failed|json_validate_failed|output_parse_failed",
          f"groq/groq-typescript#28; {_REPORTED} Groq"),
    Error("malformed", _BAD, "Failed to parse (tool call arguments|input at pos)"
                             "|does not match the expected [\\w -]+ format",
          f"{_REPORTED} llama.cpp"),
    Error("malformed", _BAD, "error parsing tool call|XML syntax error|failed to parse XML"
                             "|expected element type",
          "ollama/ollama#17638, #14834; continuedev/continue#10896, #10897"),
    Error("malformed", _BAD, "unexpected tokens remaining in message header"
                             "|Unexpected token \\d+ while expecting",
          "vllm-project/vllm#51977, #22515"),
    Error("malformed", _BAD, "invalid sequence as part of ToolUse",
          "Bedrock, in strands-agents/harness-sdk#649"),
    Error("malformed", _BAD, "model produced invalid content", f"{_REPORTED} OpenAI"),
    Error("malformed", _BAD, "Failed to generate tool_calls|INVALID_TOOL_GENERATION"
                             "|NO_VALID_RESPONSE_GENERATED|HALLUCINATED_ALL_TOOL_CALLS",
          f"{_REPORTED} Cerebras and Cohere"),
    Error("cut_off", (400,), "Could not finish the message because max_tokens",
          "litellm/llms/openai/common_utils.py"),
    Error("cut_off", _BAD, "token repeat limit reached", f"{_REPORTED} Ollama"),
    Error("refused", (400, 403, 451), "content_policy_violation|content_filter|invalid_prompt"
                                      "|(bio|cyber)_policy|content (management|filtering) policy",
          _INSPECT),
    Error("refused", (400, 403), "misalignment_policy_violation",
          "developers.openai.com/api/docs/guides/safety-checks/misalignment-monitoring"),
    Error("refused", (403,), 'flagged_input|input was flagged|"error_type": ?"refusal"'
                             "|Request blocked(: prompt injection| by content filter)",
          "openrouter.ai/docs, on errors and on guardrails"),
    Error("refused", (400, 403), "Content violates usage guidelines", f"{_REPORTED} xAI"),
    Error("refused", (400,), 'data_?inspection_?failed|Content Exists Risk|"code": "?1301\\b',
          f"{_REPORTED} Alibaba and DeepSeek; litellm/llms/bigmodel/common_utils.py"),
    Error("too_large", (413, 429), "Request too large for", f"{_REPORTED} OpenAI and Groq"),
    Error("quota", (402,), "", "HTTP"),
    Error("quota", _CLIENT, "insufficient_quota|credit balance|PerDay|billing_hard_limit",
          "OpenAI's, Anthropic's and Gemini's error bodies"),
    Error("quota", (400,), "(usage|spend|spending) (limit|cap)|budget (has been )?exceeded"
                           "|budget_exceeded|enable billing|quota exceeded|Arrearage",
          f"{_REPORTED} Anthropic, Gemini, Alibaba and litellm's proxy"),
    Error("key", (401, 403), "", "HTTP"),
    Error("key", (400,), "API[ _]key[ _](not valid|invalid|expired)", "Gemini's error body"),
    Error("model", (404,), "", "HTTP"),
    Error("model", (400,), "model_not_found|(unknown|invalid) model"
                           "|model .{0,80}(not found|not exist)",
          "OpenAI-style servers' error bodies"),
    Error("throttled", (429, 529), "", "HTTP, and Anthropic's overloaded_error"),
    Error("throttled", (400,), "Too many tokens, please wait|ServiceQuotaExceeded", _BEDROCK),
    Error("context", (413,), "", "HTTP"),
    Error("context", _BAD, "context[ _](length|window|size|limit)|maximum (context|model length)"
                           "|max_model_len|prompt (is )?too long|input (is )?too (long|large)"
                           "|too many (input )?tokens|exceeds the maximum number of tokens"
                           "|input length (exceeds|should be)|maximum (allowed input|prompt) length"
                           "|model token limit|`max_new_tokens` must be|context the overflows",
          f"vllm/renderers/params.py; {_INSPECT}; litellm's exception_mapping_utils.py"),
    Error("fault", (408, 409, 424, 425), "", f"HTTP; {_BEDROCK}"),
    Error("fault", _SERVER, "", "HTTP"),
    Error("request", _ANY, "", "what is left"),
)

_STATUSES = {
    "invalid_request_error": 400, "authentication_error": 401, "billing_error": 402,
    "permission_error": 403, "misalignment_policy_violation": 403, "not_found_error": 404,
    "request_too_large": 413, "rate_limit_error": 429, "rate_limit_exceeded": 429,
    "insufficient_quota": 429, "api_error": 500, "server_error": 500, "timeout_error": 504,
    "overloaded_error": 529,
}
"""The HTTP status that goes with each of Anthropic's and OpenAI's names for an error."""
# fmt: on


@lru_cache
def of_ending(*words: str) -> Outcome | None:
    """The outcome of a 200 that ended with these words, or None if no row knows any of them."""
    return next(
        (row.outcome for row in ENDINGS if any(w in words for w in row.words.split())), None
    )


def status_of(error: Any) -> int:
    """The status that an error within a stream would have had before it."""
    for field in ("code", "status_code", "type"):
        name = str(at(error, field))
        if re.fullmatch(r"[45]\d\d", name):
            return int(name)
        if name in _STATUSES:
            return _STATUSES[name]
    # Where nothing shows that the request was wrong, it is worth asking again.
    return 500 if of_error(400, str(error)) == "request" else 400


def of_error(status: int, body: str) -> Outcome:
    return next(
        row.outcome
        for row in ERRORS
        if status in row.statuses and re.search(row.pattern, body, re.I)
    )
