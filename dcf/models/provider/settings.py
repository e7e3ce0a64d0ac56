"""Finding out, before any call, what a route does with each setting of a protocol or an agent.

Each setting is translated with and without, and the two bodies are compared. That catches a drop
or a change on any route, with no table of providers to keep up to date.
"""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from dcf.apis.chat import LABEL_FIELDS, NEEDED_FIELDS, is_default
from dcf.apis.json_values import at, without
from dcf.episode.messages import Declined, Json, Relayed, Request
from dcf.errors import InputError
from dcf.files.digest import compact_json
from dcf.models.provider.library import LibraryTransport, takes_openai_fields

NEVER_TRUNCATE = {"truncate": False, "shift": False}
"""The fields that keep Ollama from dropping old messages, unannounced, when the context is full."""
_EFFORTS = {"none", "minimal", "low", "medium", "high", "xhigh", "max"}
_BOUNDS = ("maxLength", "minItems", "maxItems")
_NOT_PROBED = {"model", "messages", "max_tokens", "max_completion_tokens", *LABEL_FIELDS}
_PROBED_BY_NAME = {"seed", "tools", "functions"}
"""The fields that a route takes or lacks whatever their value."""
_ONE_MESSAGE: Json = {"messages": [{"role": "user", "content": "."}]}

_Translate = Callable[[Json], Awaitable[Json | None]]
_Leaf = tuple[tuple[str | int, ...], Any]


@dataclass
class RouteSettings:
    """What a route takes of a protocol's settings."""

    arguments: Json = field(default_factory=dict)
    """The arguments that go with every request."""
    takes_seed: bool = False
    takes_schema: bool = False
    api: str = "chat"
    notes: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    """The settings that the route would drop or change, in words."""


def response_format(schema: Json) -> Json:
    form = {"name": "decision", "schema": schema, "strict": True}
    return {"type": "json_schema", "json_schema": form}


async def check_settings(
    translate: _Translate, model: str, provider: str, request: Request
) -> RouteSettings:
    """Try the settings of one of dcf's own requests, one after another."""
    found, base = RouteSettings(), dict(_ONE_MESSAGE)
    if request.functions:
        base["tools"] = list(request.functions)
    if provider == "ollama_chat":
        found.arguments = {"num_ctx": request.sampling.context, "extra_body": dict(NEVER_TRUNCATE)}
    body = await translate(base | found.arguments)
    if body is None or (request.functions and "tools" not in body):
        raise InputError(f"{model} cannot take function calls. Pass --set replies=json.")

    async def added_by(name: str, value: Any) -> list[_Leaf] | None:
        """The leaves that a setting adds to the body, or None if litellm refuses it."""
        changed = await translate(base | found.arguments | {name: value})
        return None if changed is None else _new_leaves(changed, body)

    async def adopt(name: str, value: Any) -> Json:
        found.arguments[name] = value
        return await translate(base | found.arguments) or {}

    wanted = request.sampling.model_dump(exclude_none=True, exclude={"extra", "num_ctx"})
    # The effort goes first, since it decides which other settings a route accepts.
    for name, value in sorted(wanted.items(), key=lambda item: item[0] != "reasoning_effort"):
        added = await added_by(name, value)
        if added is not None:
            body = await adopt(name, value)
        if change := _change(name, value, added, body):
            found.changes.append(f"sampling.{name} = {value} {change}")
    if request.sampling.num_ctx is not None and provider != "ollama_chat":
        found.changes.append("sampling.num_ctx is for Ollama only, and is not sent")
    if extra := request.sampling.extra:
        before = body
        body = await adopt("extra_body", found.arguments.get("extra_body", {}) | extra)
        _check_extra(extra, before, body, found)
    if "input" in body and "messages" not in body:
        found.api = "responses"
    if provider == "anthropic":
        _check_thinking(body, found)

    found.takes_seed = bool(await added_by("seed", 1_234_567))
    if not found.takes_seed:
        found.notes.append("the route takes no sampling seed")
    if request.functions:
        if "thinking" not in body and await added_by("tool_choice", "required"):
            body = await adopt("tool_choice", "required")
        else:
            found.notes.append("the route cannot require a function call; the prompt asks for one")
    if request.limited and not request.schema and not request.functions:
        found.changes.append("reply_limits need a schema, and `replies: text` sends none")
    if request.schema:
        added = await added_by("response_format", response_format(request.schema))
        _check_schema(request.schema, added or [], found)
    return found


def _leaves(value: Any, path: tuple[str | int, ...] = ()) -> Iterator[_Leaf]:
    """Each plain value in a body, with the keys that lead to it."""
    if isinstance(value, dict | list):
        children = value.items() if isinstance(value, dict) else enumerate(value)
        for key, item in children:
            yield from _leaves(item, (*path, key))
    else:
        yield path, value


def _new_leaves(body: Any, other: Any) -> list[_Leaf]:
    return sorted(set(_leaves(body)) - set(_leaves(other)), key=str)


def _change(name: str, value: Any, added: list[_Leaf] | None, body: Json) -> str | None:
    """What the route would do to a setting, or None if it would send it as it is."""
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
    # A value that the route would have sent anyway adds nothing, and is not changed.
    keys = [str(path[-1]) for path, v in added or _leaves(body) if v == value]
    if not added:
        return None if name in keys else "would be dropped"
    if not keys:
        return f"would be sent as {added[0][1]}"
    if name.endswith("_penalty") and not keys[0].lower().startswith(name.partition("_")[0]):
        return f"would be sent as {keys[0]}, which has another scale"
    return None


def _check_extra(extra: Json, before: Json, after: Json, found: RouteSettings) -> None:
    if replaced := _new_leaves(before, after):
        name = ".".join(map(str, replaced[0][0]))
        raise InputError(
            f"sampling.extra would replace {name}, which dcf sets. Take that field out."
        )
    sent = set(_leaves(after))
    for path, value in _leaves(extra):
        # Bedrock nests a model's own fields.
        if not any(keys[-len(path) :] == path and leaf == value for keys, leaf in sent):
            found.changes.append(f"sampling.extra.{path[0]} would be dropped or changed")


def _check_thinking(body: Json, found: RouteSettings) -> None:
    """Catch the combinations that litellm passes on and Anthropic refuses."""
    if not (budget := at(body, "thinking", "budget_tokens")):
        return
    if body.get("max_tokens", budget + 1) <= budget:
        raise InputError(
            f"This reasoning_effort needs sampling.max_tokens above {budget}. Raise it."
        )
    if (temperature := body.get("temperature", 1)) != 1:
        del found.arguments["temperature"]
        found.changes.append(f"sampling.temperature = {temperature} is not accepted with thinking")


def _check_schema(schema: Json, added: list[_Leaf], found: RouteSettings) -> None:
    # Some routes emulate a schema with a tool, or with words of litellm's own in the prompt.
    emulated = any(path[0] in ("tools", "messages", "contents", "system") for path, _ in added)
    found.takes_schema = not emulated and any("properties" in path for path, _ in added)
    lost = {str(path[-1]) for path, _ in _leaves(schema) if path[-1] in _BOUNDS}
    if found.takes_schema:
        lost -= {path[-1] for path, _ in added}
    else:
        note = "the route cannot constrain replies to a schema; the prompt describes it"
        found.notes.append(note)
    if lost:
        found.changes.append(f"reply_limits ({', '.join(sorted(lost))}) would not be enforced")


class SettingsFilter:
    """Takes out of an agent's chat requests the settings that their route lacks."""

    def __init__(self, provider: str, library: LibraryTransport) -> None:
        self._provider = provider
        self._library = library
        self._lacking: dict[str, list[str]] = {}

    async def filtered(self, relayed: Relayed) -> Relayed:
        """The request with what it loses named. It is declined if the reply would lose too."""
        body = relayed.body
        # The tools and the effort go first, since they decide which other settings a route accepts.
        order = sorted(
            body.keys() - _NOT_PROBED, key=lambda n: (n != "tools", n != "reasoning_effort", n)
        )
        settings = {name: body[name] for name in order}
        key = compact_json(settings | {n: bool(body[n]) for n in order if n in _PROBED_BY_NAME})
        if key not in self._lacking:
            self._lacking[key] = await self._probe(settings)
        lacking = self._lacking[key]
        if not takes_openai_fields(self._provider):
            lacking = lacking + sorted(LABEL_FIELDS & body.keys())
        missed = [name for name in lacking if not is_default(name, body[name])]
        if needed := ", ".join(f"`{name}`" for name in missed if name in NEEDED_FIELDS):
            raise Declined(
                f"its provider has no {needed}, and the reply would lack what the agent asked "
                "for. Take that out of the agent, or use another model."
            )
        return replace(relayed, body=without(body, *lacking), left_out=(*relayed.left_out, *missed))

    async def _probe(self, settings: Json) -> list[str]:
        """The settings that litellm refuses, or that change nothing in the body it would send."""
        kept = dict(_ONE_MESSAGE)
        if not settings or (before := await self._sent(kept)) is None:
            return []  # If nothing can be sent, the call itself will say why.
        for name, value in settings.items():
            if (after := await self._sent(kept | {name: value})) not in (None, before):
                kept[name], before = value, after
        return [name for name in settings if name not in kept]

    async def _sent(self, body: Json) -> Json | None:
        try:
            return await self._library.translate(self._library.arguments_of(body))
        except InputError:
            return None
