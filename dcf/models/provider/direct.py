"""A server that speaks the request's own API, reached without litellm."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import aiohttp
from yarl import URL

from dcf.apis import APIS
from dcf.apis.json_values import json_object, without_none
from dcf.episode.messages import CHAT, Json, Relayed
from dcf.files.digest import compact_json
from dcf.models.base import Fault
from dcf.models.provider.access import Access
from dcf.models.provider.network import HttpError, RoundTrip, no_completion

_OPENAI = "https://api.openai.com/v1"
_ANTHROPIC = "https://api.anthropic.com"
_ORDER = (
    "messages", "temperature", "top_p", "max_tokens", "presence_penalty", "frequency_penalty",
    "response_format", "seed", "tools", "tool_choice", "reasoning_effort",
)  # fmt: skip
"""The order in which litellm writes the fields of a body."""


class DirectTransport:
    """A transport with the methods of LibraryTransport, which sends the same bodies."""

    def __init__(self, model: str, access: Access) -> None:
        self._model = model.removeprefix(f"{access.provider}/").removeprefix("responses/")
        self._is_vllm = access.provider == "hosted_vllm"
        target = access.arguments()
        if access.provider == "anthropic":
            base = URL(target["api_base"] or _ANTHROPIC)
            root = base.path.rstrip("/").removesuffix("/messages").removesuffix("/v1") + "/v1"
            key = {"x-api-key": target["api_key"], "anthropic-version": "2023-06-01"}
        else:
            base = URL(target["api_base"] or _OPENAI)
            root = base.path.rstrip("/").removesuffix(f"/{CHAT}")
            key = {"Authorization": f"Bearer {target['api_key']}"}
        self._url = cache(lambda api: base.with_path(f"{root}/{api}", keep_query=True))
        self._headers = {"Content-Type": "application/json", **key}
        self._headers |= target.get("extra_headers", {})

    async def translate(self, arguments: Json) -> Json:
        """The body that litellm would send."""
        fields = {name: arguments[name] for name in _ORDER if name in arguments} | arguments
        extra = fields.pop("extra_body", {})
        fields["messages"] = list(map(without_none, fields["messages"]))
        if self._is_vllm and "tools" in fields:
            fields["tools"] = _without_strictness(fields.pop("tools"))
        return {"model": self._model, **fields, **extra}

    async def send(self, arguments: Json, trip: RoundTrip) -> None:
        await self._post(CHAT, await self.translate(arguments), {}, trip)

    async def relay(self, relayed: Relayed, trip: RoundTrip) -> None:
        body, headers = relayed.body | {"model": self._model}, dict(relayed.headers)
        if (name := APIS[relayed.api].version_header) and name in body:
            headers[name] = str(body.pop(name))
        await self._post(relayed.api, body, headers, trip)

    async def _post(self, api: str, body: Json, more: Mapping[str, str], trip: RoundTrip) -> None:
        trip.request = body
        try:
            status, data, headers = await trip.exchange(
                "POST", self._url(api), {**self._headers, **more}, compact_json(body).encode()
            )
        except Fault as fault:
            trip.fault = fault
        except aiohttp.ClientError as error:
            trip.fault = no_completion(f"{type(error).__name__}: {error}")
        else:
            text = data.decode(errors="replace")
            if status >= 300:
                trip.error = HttpError(status, text, headers)
            elif response := json_object(text):
                trip.response = response
            else:
                trip.fault = no_completion(text)


def _without_strictness(value: Any) -> Any:
    """Tools without the fields that litellm takes out for vLLM."""
    if isinstance(value, list):
        return list(map(_without_strictness, value))
    if not isinstance(value, dict):
        return value
    return {
        key: _without_strictness(item)
        for key, item in value.items()
        if not (key in ("strict", "additionalProperties") and isinstance(item, bool))
    }
