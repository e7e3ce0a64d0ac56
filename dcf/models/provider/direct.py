"""An OpenAI-compatible server, reached without litellm but with the body that it would send."""

from typing import Any

import aiohttp
from yarl import URL

from dcf.episode.messages import Json
from dcf.files.digest import compact_json
from dcf.models.base import Fault
from dcf.models.provider.access import Access
from dcf.models.provider.network import Network
from dcf.models.provider.transport import RoundTrip, json_object

_OPENAI = "https://api.openai.com/v1"
_ORDER = (
    "messages", "temperature", "top_p", "max_tokens", "presence_penalty", "frequency_penalty",
    "response_format", "seed", "tools", "tool_choice", "reasoning_effort",
)  # fmt: skip


class DirectTransport:
    def __init__(self, model: str, access: Access, network: Network) -> None:
        self._model = model.removeprefix(f"{access.provider}/")
        self._is_vllm = access.provider == "hosted_vllm"
        target = access.arguments()
        base = URL(target["api_base"] or _OPENAI)
        path = base.path.rstrip("/").removesuffix("/chat/completions")
        self._url = base.with_path(f"{path}/chat/completions", keep_query=True)
        self._headers = {
            "Content-Type": "application/json",
            "Authorization": f"Bearer {target['api_key']}",
            **target.get("extra_headers", {}),
        }
        self._network = network

    async def translate(self, arguments: Json) -> Json:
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
        await self._post(await self.translate(arguments), trip)

    async def relay(self, body: Json, trip: RoundTrip) -> None:
        await self._post(body | {"model": self._model}, trip)

    async def _post(self, body: Json, trip: RoundTrip) -> None:
        trip.request = body
        try:
            status, data, headers = await self._network.request(
                "POST", self._url, self._headers, compact_json(body).encode()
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
