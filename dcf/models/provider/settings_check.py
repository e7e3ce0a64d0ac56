"""Finding out, before any call, what a route does with each setting.

Each setting is translated with and without, and the two bodies are compared. That catches a drop
or a change on any route, with no table of providers to keep up to date.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from dcf.episode.messages import Json, Request
from dcf.errors import InputError
from dcf.models.provider.transport import Transport

_EFFORTS = {"none", "minimal", "low", "medium", "high", "xhigh", "max"}
NEVER_TRUNCATE = {"truncate": False, "shift": False}
"""Ollama would otherwise drop old messages, unannounced, when the context is full."""
_BOUNDS = ("maxLength", "minItems", "maxItems")

Leaf = tuple[tuple[str | int, ...], Any]


@dataclass
class Fit:
    settings: Json = field(default_factory=dict)
    takes_seed: bool = False
    takes_schema: bool = False
    api: str = "chat"
    notes: list[str] = field(default_factory=list)
    bends: list[str] = field(default_factory=list)


def response_format(schema: Json) -> Json:
    return {
        "type": "json_schema",
        "json_schema": {"name": "decision", "schema": schema, "strict": True},
    }


async def fit_route(transport: Transport, model: str, provider: str, request: Request) -> Fit:
    fit = Fit()
    base: Json = {"messages": [{"role": "user", "content": "."}]}
    if request.functions:
        base["tools"] = list(request.functions)
    if provider == "ollama_chat":
        fit.settings = {"num_ctx": request.sampling.context, "extra_body": dict(NEVER_TRUNCATE)}
    body = await transport.translate(base | fit.settings)
    if body is None or (request.functions and "tools" not in body):
        raise InputError(f"{model} cannot take function calls. Pass --set replies=json.")

    async def attempt(name: str, value: Any) -> list[Leaf] | None:
        """What a setting adds to the body, or None if litellm refuses it."""
        changed = await transport.translate(base | fit.settings | {name: value})
        return (
            None if changed is None else sorted(set(_leaves(changed)) - set(_leaves(body)), key=str)
        )

    async def adopt(name: str, value: Any) -> Json:
        fit.settings[name] = value
        return await transport.translate(base | fit.settings) or {}

    wanted = request.sampling.model_dump(exclude_none=True, exclude={"extra"})
    # The effort goes first, since it decides which other settings a route accepts.
    for name, value in sorted(wanted.items(), key=lambda item: item[0] != "reasoning_effort"):
        if name == "num_ctx":
            if provider == "ollama_chat":
                body = await adopt(name, value)
            else:
                fit.bends.append("sampling.num_ctx is for Ollama only, and is not sent")
            continue
        added = await attempt(name, value)
        if added is not None:
            body = await adopt(name, value)
        if bend := _bend(name, value, added, body):
            fit.bends.append(f"sampling.{name} = {value} {bend}")
    if extra := request.sampling.extra:
        before, body = body, await adopt("extra_body", fit.settings.get("extra_body", {}) | extra)
        _check_extra(extra, before, body, fit)
    fit.api = "responses" if "input" in body and "messages" not in body else "chat"
    _check_thinking(provider, body, fit)

    fit.takes_seed = bool(await attempt("seed", 1_234_567))
    if not fit.takes_seed:
        fit.notes.append("the route takes no sampling seed")
    if request.functions:
        if "thinking" not in body and await attempt("tool_choice", "required"):
            body = await adopt("tool_choice", "required")
        else:
            fit.notes.append("the route cannot require a function call; the prompt asks for one")
    if request.limited and not request.schema and not request.functions:
        fit.bends.append("reply_limits need a schema, and `replies: text` sends none")
    if request.schema:
        _check_schema(
            request.schema, await attempt("response_format", response_format(request.schema)), fit
        )
    return fit


def _leaves(value: Any, path: tuple[str | int, ...] = ()) -> Iterator[Leaf]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*path, key))
    else:
        yield path, value


def _bend(name: str, value: Any, added: list[Leaf] | None, body: Json) -> str | None:
    if added is None:
        return "is not accepted by the route"
    if name == "reasoning_effort":
        sent = [v.lower() for _, v in added if isinstance(v, str) and v.lower() in _EFFORTS]
        switches = [v for path, v in added if path == ("think",) and isinstance(v, bool)]
        if sent and value not in sent:
            return f"would be sent as {sent[0]}"
        if switches and value != "none":
            return f"would only turn thinking {'on' if switches[0] else 'off'}"
        return None if added or value == "none" else "would be dropped"
    # A value that the route would have sent anyway adds nothing, and is not bent.
    keys = [str(path[-1]) for path, v in added or _leaves(body) if v == value]
    if not added:
        return None if name in keys else "would be dropped"
    if not keys:
        return f"would be sent as {added[0][1]}"
    if name.endswith("_penalty") and not keys[0].lower().startswith(name.partition("_")[0]):
        return f"would be sent as {keys[0]}, which has another scale"
    return None


def _check_extra(extra: Json, before: Json, after: Json, fit: Fit) -> None:
    sent = set(_leaves(after))
    for path, _ in sorted(set(_leaves(before)) - sent, key=str):
        raise InputError(
            f"sampling.extra would replace {'.'.join(map(str, path))}, which dcf sets. "
            "Take that field out."
        )
    for path, value in _leaves(extra):
        # Bedrock nests a model's own fields.
        if not any(place[-len(path) :] == path and found == value for place, found in sent):
            fit.bends.append(f"sampling.extra.{path[0]} would be dropped or changed")


def _check_thinking(provider: str, body: Json, fit: Fit) -> None:
    """litellm passes on combinations that Anthropic refuses."""
    budget = (body.get("thinking") or {}).get("budget_tokens") if provider == "anthropic" else None
    if budget and body.get("max_tokens", budget + 1) <= budget:
        raise InputError(
            f"This reasoning_effort needs sampling.max_tokens above {budget}. Raise it."
        )
    if budget and body.get("temperature", 1) != 1:
        del fit.settings["temperature"]
        fit.bends.append(
            f"sampling.temperature = {body['temperature']} is not accepted with thinking"
        )


def _check_schema(schema: Json, added: list[Leaf] | None, fit: Fit) -> None:
    added = added or []
    # Some routes emulate a schema with a tool, or with words of litellm's own in the prompt.
    emulated = any(path[0] in ("tools", "messages", "contents", "system") for path, _ in added)
    fit.takes_schema = not emulated and any("properties" in path for path, _ in added)
    if not fit.takes_schema:
        fit.notes.append("the route cannot constrain replies to a schema; the prompt describes it")
    kept = {path[-1] for path, _ in added if fit.takes_schema}
    lost = {str(path[-1]) for path, _ in _leaves(schema) if path[-1] in _BOUNDS} - kept
    if lost:
        fit.bends.append(f"reply_limits ({', '.join(sorted(lost))}) would not be enforced")
