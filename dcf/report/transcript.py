"""Every call of an episode in order, each with what is new in it."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import NamedTuple

from dcf.analysis.traffic.tools import chat_request
from dcf.apis import APIS
from dcf.apis.base import name_of, tools_in
from dcf.episode.calls import DRAFT, SCORING
from dcf.episode.messages import CHAT, AgentReport, Edit, Json, Reply, message_text
from dcf.episode.records import Trajectory
from dcf.episode.thinking import separate
from dcf.files.digest import compact_json
from dcf.report.speakers import Speaker, speakers
from dcf.report.wording import words
from dcf.store.blobs import unpack
from dcf.store.folder import Run
from dcf.store.journal import CallRecord
from dcf.store.split import edits_in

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


class Turn(NamedTuple):
    """One labelled text. `dcf show` and the report display any label as it is."""

    label: str
    text: str
    is_reply: bool = False
    """A model or an agent wrote it in this exchange."""


@dataclass(frozen=True)
class Exchange:
    title: str
    turns: Sequence[Turn]
    call: CallRecord | None = None
    """Set for the calls that are numbered, which are those that the condition's usage counts."""


class _Asked(NamedTuple):
    """An earlier request, which a later one may continue."""

    name: str
    speaker: str
    messages: list[Turn]
    answer: str


def transcript(run: Run, trajectory: Trajectory) -> Iterator[Exchange]:
    return _Reader(run, trajectory).exchanges()


class _Reader:
    def __init__(self, run: Run, trajectory: Trajectory) -> None:
        self._run = run
        named, roles = speakers(run, trajectory), trajectory.roles
        self._unread = deque(
            (run.journal.calls[place], named.get(place) or Speaker(role))
            for place, role in zip(
                trajectory.places, (*roles, *[SCORING] * len(trajectory.scoring)), strict=True
            )
        )
        self._scoring = trajectory.scoring
        self._numbered = 0
        self._asked_of_models: list[_Asked] = []
        self._asked_of_agents: list[_Asked] = []
        self._tools: list[str] = []
        self._edits = edits_in(trajectory, run.journal.calls)
        self._marked: set[object] = set()

    def exchanges(self, within: CallRecord | None = None) -> Iterator[Exchange]:
        """An agent's or a user's code is stored before the calls that it made, and ends after."""
        inner = within.inner_calls if within else set()
        while self._unread:
            call, speaker = self._unread[0]
            if within and not (call.place in inner or call.place.startswith(f"{within.place}:")):
                return
            self._unread.popleft()
            if call.reply.agent:
                yield self._agent_starts(call, speaker)
                yield from self.exchanges(call)
                yield Exchange("The agent ends", list(_output(call.reply, call.reply.agent)))
            elif "messages" in (request := chat_request(self._run, call)):
                yield self._model_call(call, speaker, request)
            else:
                yield from self.exchanges(call)
                if call.reply.text:
                    title = f"Result of the {speaker.name} ({call.model})"
                    yield Exchange(title, [Turn("code", call.reply.text)])

    def _agent_starts(self, call: CallRecord, speaker: Speaker) -> Exchange:
        earlier, messages = self._asked_of_agents, _messages(chat_request(self._run, call))
        _, known = _link(messages, speaker, earlier)
        earlier.append(_Asked("", speaker.name, messages, call.reply.text))
        who = "" if speaker == Speaker(DRAFT) else f": {speaker}"
        return Exchange(f"The agent starts{who}", messages[known:])

    def _model_call(self, call: CallRecord, speaker: Speaker, request: Json) -> Exchange:
        is_numbered = call.is_a_models and call.place not in self._scoring
        self._numbered += is_numbered
        title = f"Call {self._numbered}: {speaker}" if is_numbered else str(speaker).capitalize()
        title += "" if call.model == self._run.manifest.model else f" ({call.model})"
        match APIS[call.api].purpose:
            case "count":
                note, turns = ", a count of tokens", []
            case "embedding":
                note, turns = ", embeddings", _messages(request)
            case "reply":
                messages, said = _messages(request), list(_spoken(call))
                note, known = _link(messages, speaker, self._asked_of_models)
                turns = [*self._tools_if_new(request), *messages[known:]]
                turns += [*self._marks_if_new(call), *said]
                if is_numbered:
                    asked = _Asked(f"call {self._numbered}", speaker.name, messages, said[-1].text)
                    self._asked_of_models.append(asked)
        if edit := self._edits.get(call.place):
            note += f", changed by {', '.join(edit.by)}"
        if refusal := call.refusal:
            turns.append(Turn("error", str(refusal.body)))
        return Exchange(title + note, turns, call if is_numbered else None)

    def _marks_if_new(self, call: CallRecord) -> Iterator[Turn]:
        """Every later request repeats a changed turn, which is marked only once."""
        edit = self._edits.get(call.place)
        for mark in edit_marks(self._run, edit) if edit else ():
            if mark not in self._marked:
                self._marked.add(mark)
                _, sent, seen = mark
                yield from [Turn("the agent sent, and the model never saw", sent)] * bool(sent)
                yield from [Turn("the model saw, and the agent never sent", seen)] * bool(seen)

    def _tools_if_new(self, request: Json) -> Iterator[Turn]:
        if (tools := list(tools_in(request))) != self._tools:
            self._tools = tools
            yield Turn("tools offered", ", ".join(tools) or "none")


def _messages(request: Json) -> list[Turn]:
    return [Turn(message["role"], message_text(message)) for message in request["messages"]]


def _spoken(call: CallRecord) -> Iterator[Turn]:
    reply, parts = call.reply, separate(call.reply.text)
    if thinking := "\n".join(filter(None, [reply.thinking, parts.thinking])):
        yield Turn("thinking", thinking, is_reply=True)
    # A built-in or a custom tool's call is in the response alone.
    calls = reply.tool_calls if call.api == CHAT else APIS[call.api].calls(call)
    lines = [parts.answer, *(f"{each.name} {each.arguments}" for each in calls)]
    yield Turn("assistant", "\n".join(filter(None, lines)), is_reply=True)


def _output(reply: Reply, agent: AgentReport) -> Iterator[Turn]:
    if reply.text:
        yield Turn("output", reply.text, is_reply=True)
    if agent.failure or agent.stderr:
        failed = f"failed: {words(agent.failure)}; " if agent.failure else ""
        yield Turn(f"{failed}standard error", agent.stderr, is_reply=True)


def _link(messages: list[Turn], speaker: Speaker, earlier: Sequence[_Asked]) -> tuple[str, int]:
    """How the request stands to an earlier one, and how many of its messages that explains."""
    found = []
    for order, other in enumerate(earlier):
        length = len(other.messages)
        if not length or messages[:length] != other.messages:
            continue
        if len(messages) == length:
            return f", the same request as {other.name}", length
        if (heard := messages[length]).label == "assistant":
            found.append((length, heard.text == other.answer, other.speaker == speaker.name, order))
    if not found:
        return ", in a conversation of its own" if earlier else "", 0
    length, *_, order = max(found)
    return "" if order == len(earlier) - 1 else f", after {earlier[order].name}", length + 1
