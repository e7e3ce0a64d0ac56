"""How a request that the model saw differs from the one that the agent sent."""

from collections.abc import Iterator
from difflib import SequenceMatcher

from dcf.agents.tools import name_of
from dcf.agents.wire import APIS
from dcf.episode.messages import Edit, Json, message_text
from dcf.files.digest import compact_json
from dcf.store.blobs import unpack
from dcf.store.folder import Run

_CONVERSATION = ("messages", "input", "system", "instructions", "tools")


def edit_marks(run: Run, edit: Edit) -> Iterator[tuple[int, str, str]]:
    """Each difference: its position, the lines that only the agent sent, and those only seen."""
    api, journal = run.journal.calls[edit.call].api, run.journal
    sent = list(_lines(api, unpack(edit.original, journal.blobs)))
    seen = list(_lines(api, journal.request(edit.call)))
    for kind, start, end, new_start, new_end in SequenceMatcher(None, sent, seen).get_opcodes():
        if kind != "equal":
            yield start, _text(sent[start:end]), _text(seen[new_start:new_end])


def _lines(api: str, request: Json) -> Iterator[tuple[str, str]]:
    """Each line, with the part of the request that it belongs to."""
    chat = APIS[api].as_chat(request).body
    for tool in chat.get("tools") or ():
        yield f"offered {name_of(tool)}", compact_json(tool)
    for name in sorted(request.keys() - {*_CONVERSATION}):
        yield name, compact_json(request[name])
    for message in chat["messages"]:
        yield from ((message["role"], line) for line in message_text(message).split("\n"))


def _text(lines: list[tuple[str, str]]) -> str:
    parts = [None, *(part for part, _ in lines)]
    return "\n".join(
        line if part == before else f"[{part}] {line}"
        for before, (part, line) in zip(parts, lines, strict=False)
    )
