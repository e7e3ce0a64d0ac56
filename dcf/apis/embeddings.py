"""OpenAI's embeddings."""

import base64
import struct

from dcf.apis.base import AnsweredCall, Api, Destination, InvalidRequest, check_count
from dcf.episode.messages import Json, Translation

_MOST_DIMENSIONS = 65_536


class Embeddings(Api):
    path = "embeddings"
    purpose = "embedding"

    def check_fields(self, body: Json) -> None:
        if not (isinstance(body.get("input"), str | list) and body["input"]):
            raise InvalidRequest("`input` must be a text, or a list of texts or of tokens.")
        check_count(body, "dimensions", _MOST_DIMENSIONS)

    def as_chat(self, body: Json) -> Translation:
        """The request with one message for each input."""
        given = body["input"]
        inputs = [given] if isinstance(given, str) or isinstance(given[0], int) else given
        chat = Translation({"messages": [{"role": "user", "content": str(x)} for x in inputs]})
        chat.leave_out_the_rest(body, ("model", "input", "dimensions", "encoding_format"))
        return chat

    def is_spoken_at(self, destination: Destination) -> bool:
        return destination.is_openai_style and not destination.takes_only_responses

    def compose(self, body: Json, record: AnsweredCall) -> Json:
        assert record.reply.response
        vectors = [each["embedding"] for each in record.reply.response.body["data"]]
        if body.get("encoding_format") == "base64":
            vectors = [base64.b64encode(struct.pack(f"<{len(v)}f", *v)).decode() for v in vectors]
        read = record.input_tokens or 0
        return {
            "object": "list",
            "model": record.served_model or record.model,
            "data": [
                {"object": "embedding", "index": index, "embedding": vector}
                for index, vector in enumerate(vectors)
            ],
            "usage": {"prompt_tokens": read, "total_tokens": read},
        }
