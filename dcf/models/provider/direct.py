"""A server that speaks the request's own API, reached without litellm."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import aiohttp
from yarl import URL

from dcf.episode.messages import CHAT, Json, Relayed
from dcf.files.digest import compact_json
from dcf.models.base import Fault
from dcf.models.provider.access import Access
from dcf.models.provider.network import Network
from dcf.models.provider.transport import RoundTrip, json_object

_OPENAI = "https://api.openai.com/v1"
_ANTHROPIC = "https://api.anthropic.com"
_ORDER = (
    "messages", "temperature", "top_p", "max_tokens", "presence_penalty", "frequency_penalty",
    "response_format", "seed", "tools", "tool_choice", "reasoning_effort",
)  # fmt: skip


class DirectTransport:
    def __init__(self, model: str, access: Access, network: Network) -> None:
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
        self._network = network

    async def translate(self, arguments: Json) -> Json:
        """The body that litellm would send."""
        fields = {name: arguments[name] for name in _ORDER if name in arguments} | arguments
        extra = fields.pop("extra_body", {})
        fields["messages"] = [
            {key: value for key, value in message.items() if value is not None}
            for message in fields["messages"]
        ]
        if self._is_vllm and "tools" in fields:
            fields["tools"] = _without_strictness(fields.pop("tools"))
        return {"model": self._model, **fields, **extra}

    async def send(self, arguments: Json, trip: RoundTrip) -> None:
        await self._post(CHAT, await self.translate(arguments), {}, trip)

    async def relay(self, relayed: Relayed, trip: RoundTrip) -> None:
        await self._post(relayed.api, relayed.body | {"model": self._model}, relayed.headers, trip)

    async def _post(self, api: str, body: Json, more: Mapping[str, str], trip: RoundTrip) -> None:
        trip.request = body
        try:
            status, data, headers = await self._network.request(
                "POST", self._url(api), {**self._headers, **more}, compact_json(body).encode()
            )
        except Fault as fault:
            trip.undelivered = fault
        except aiohttp.ClientError as error:
            trip.detail = f"{type(error).__name__}: {error}"
        else:
            text = data.decode(errors="replace")
            if status >= 300:
                trip.refusal = status, text, headers
            else:
                trip.response, trip.detail = json_object(text), text


def _without_strictness(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_without_strictness, value))
    if not isinstance(value, dict):
        return value
    return {
        key: _without_strictness(item)
        for key, item in value.items()
        if not (key in ("strict", "additionalProperties") and isinstance(item, bool))
    }
