"""OpenAI's embeddings."""

import base64
import struct
from collections.abc import Iterator

from dcf.apis.base import Api, count_problems
from dcf.episode.messages import Json, Translation
from dcf.store.journal import CallRecord

MAX_DIMENSIONS = 65_536


class Embeddings(Api):
    path = "embeddings"
    purpose = "embedding"

    def problems(self, body: Json) -> Iterator[str]:
        if not (isinstance(body.get("input"), str | list) and body["input"]):
            yield "`input` must be a text, or a list of texts or of tokens."
        yield from count_problems(body, "dimensions", MAX_DIMENSIONS)

    def as_chat(self, body: Json) -> Translation:
        """Each input is one message."""
        given = body["input"]
        inputs = [given] if isinstance(given, str) or isinstance(given[0], int) else given
        chat = Translation({"messages": [{"role": "user", "content": str(x)} for x in inputs]})
        chat.leave_out_the_rest(body, ("model", "input", "dimensions", "encoding_format"))
        return chat

    def compose(self, body: Json, record: CallRecord) -> Json:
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
