"""Every call of an episode in order, with who made it and what is new in it."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import count, cycle, takewhile
from typing import NamedTuple

from dcf.analysis.traffic.tools import chat_request
from dcf.apis import APIS
from dcf.apis.base import name_of, tools_in
from dcf.episode.calls import DRAFT, SCORING
from dcf.episode.messages import AgentReport, Edit, Json, Message, Reply, message_text
from dcf.episode.place import Place
from dcf.episode.records import StageRun, Trajectory
from dcf.episode.thinking import separate
from dcf.files.digest import compact_json
from dcf.report.wording import words
from dcf.stages.best_of import BestOf
from dcf.stages.debate import Debate
from dcf.stages.review import Review
from dcf.stages.vote import Vote
from dcf.store.blobs import unpack
from dcf.store.folder import Run
from dcf.store.records import CallRecord
from dcf.store.split import edits_in

_CONVERSATION = ("messages", "input", "system", "instructions", "tools")

Answer = list[Place]
"""The calls that lead to one decision. There are several after a retry or the use of a tool."""


class Speaker(NamedTuple):
    """Who made a call, such as debater 2, and when, such as in round 1."""

    name: str
    occasion: str = ""

    def __str__(self) -> str:
        return ", ".join(filter(None, self))


class Turn(NamedTuple):
    """One labelled text. `dcf show` and the report display any label as it is."""

    label: str
    text: str
    is_reply: bool = False
    """Whether a model or an agent wrote the text in this exchange."""


@dataclass(frozen=True)
class Exchange:
    """One call, or the start or end of an agent, with the texts that are new in it."""

    title: str
    turns: Sequence[Turn]
    call: CallRecord | None = None
    """The call, if it has a number. Those that the condition's usage counts have one."""


class _Asked(NamedTuple):
    """An earlier request, which a later one may continue."""

    name: str
    speaker: str
    messages: list[Turn]
    answer: str


def transcript(run: Run, trajectory: Trajectory) -> Iterator[Exchange]:
    return _TranscriptReader(run, trajectory).exchanges()


class _TranscriptReader:
    def __init__(self, run: Run, trajectory: Trajectory) -> None:
        self._run = run
        named = speakers(run, trajectory)
        roles = [*trajectory.roles, *(SCORING for _ in trajectory.scoring)]
        self._unread = deque(
            (run.journal.calls[place], named.get(place) or Speaker(role))
            for place, role in zip(trajectory.places, roles, strict=True)
        )
        self._scoring = trajectory.scoring
        self._numbered = 0
        self._asked_of_models: list[_Asked] = []
        self._asked_of_agents: list[_Asked] = []
        self._tools: list[str] = []
        self._edits = edits_in(trajectory, run.journal.calls)
        self._edits_shown: set[object] = set()

    def exchanges(self, within: CallRecord | None = None) -> Iterator[Exchange]:
        """The exchanges that remain, or only those of one run of an agent or a user's code.

        Such a run is stored before the calls that it made, but its result is shown after them.
        """
        inner = within.inner_calls if within else set()
        while self._unread:
            call, speaker = self._unread[0]
            if within and not (call.place in inner or within.place in call.place.holders):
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
        _, known = _continuation(messages, speaker, earlier)
        earlier.append(_Asked("", speaker.name, messages, call.reply.text))
        who = "" if speaker == Speaker(DRAFT) else f": {speaker}"
        return Exchange(f"The agent starts{who}", messages[known:])

    def _model_call(self, call: CallRecord, speaker: Speaker, request: Json) -> Exchange:
        is_numbered = call.is_a_models and call.place not in self._scoring
        title = str(speaker).capitalize()
        if is_numbered:
            self._numbered += 1
            title = f"Call {self._numbered}: {speaker}"
        if call.model != self._run.manifest.model:
            title += f" ({call.model})"
        match APIS[call.api].purpose:
            case "count":
                note, turns = ", a count of tokens", []
            case "embedding":
                note, turns = ", embeddings", _messages(request)
            case "reply":
                messages, said = _messages(request), list(_spoken(call))
                note, known = _continuation(messages, speaker, self._asked_of_models)
                turns = [*self._tools_if_new(request), *messages[known:]]
                turns += [*self._edits_if_new(call), *said]
                if is_numbered:
                    asked = _Asked(f"call {self._numbered}", speaker.name, messages, said[-1].text)
                    self._asked_of_models.append(asked)
        if edit := self._edits.get(call.place):
            note += f", changed by {', '.join(edit.by)}"
        if refusal := call.refusal:
            turns.append(Turn("error", str(refusal.body)))
        return Exchange(title + note, turns, call if is_numbered else None)

    def _edits_if_new(self, call: CallRecord) -> Iterator[Turn]:
        """What an intervention changed, shown only once although every later request repeats it."""
        if not (edit := self._edits.get(call.place)):
            return
        for difference in _edit_differences(self._run, edit):
            if difference not in self._edits_shown:
                self._edits_shown.add(difference)
                _, sent, seen = difference
                if sent:
                    yield Turn("the agent sent, and the model never saw", sent)
                if seen:
                    yield Turn("the model saw, and the agent never sent", seen)

    def _tools_if_new(self, request: Json) -> list[Turn]:
        tools = list(tools_in(request))
        if tools == self._tools:
            return []
        self._tools = tools
        return [Turn("tools offered", ", ".join(tools) or "none")]


def _messages(request: Json) -> list[Turn]:
    return [Turn(message["role"], message_text(message)) for message in request["messages"]]


def _spoken(call: CallRecord) -> Iterator[Turn]:
    reply, parts = call.reply, separate(call.reply.text)
    if thinking := "\n".join(filter(None, [reply.thinking, parts.thinking])):
        yield Turn("thinking", thinking, is_reply=True)
    calls = APIS[call.api].calls(call)
    lines = [parts.answer, *(f"{each.name} {each.arguments}" for each in calls)]
    yield Turn("assistant", "\n".join(filter(None, lines)), is_reply=True)


def _output(reply: Reply, agent: AgentReport) -> Iterator[Turn]:
    if reply.text:
        yield Turn("output", reply.text, is_reply=True)
    if agent.failure or agent.stderr:
        failed = f"failed: {words(agent.failure)}; " if agent.failure else ""
        yield Turn(f"{failed}standard error", agent.stderr, is_reply=True)


def _continuation(
    messages: list[Turn], speaker: Speaker, earlier: Sequence[_Asked]
) -> tuple[str, int]:
    """A note on which earlier request this one continues, and how many messages they share."""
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
        note = ", in a conversation of its own" if earlier else ""
        return note, 0
    # The longest one wins, then one whose reply is repeated, then the speaker's, then the latest.
    length, *_, order = max(found)
    note = "" if order == len(earlier) - 1 else f", after {earlier[order].name}"
    return note, length + 1


def _edit_differences(run: Run, edit: Edit) -> Iterator[tuple[int, str, str]]:
    """What an intervention changed: where, what only the agent sent, and what only was seen."""
    api, journal = run.journal.calls[edit.call].api, run.journal
    sent = list(_request_lines(api, unpack(edit.original, journal.blobs)))
    seen = list(_request_lines(api, journal.request(edit.call)))
    for kind, start, end, new_start, new_end in SequenceMatcher(None, sent, seen).get_opcodes():
        if kind != "equal":
            yield start, _labelled_text(sent[start:end]), _labelled_text(seen[new_start:new_end])


def _request_lines(api: str, request: Json) -> Iterator[tuple[str, str]]:
    """A request's lines, each with the part of the request that it belongs to."""
    chat = APIS[api].as_chat(request).body
    for tool in chat.get("tools") or ():
        yield f"offered {name_of(tool)}", compact_json(tool)
    for name in sorted(request.keys() - {*_CONVERSATION}):
        yield name, compact_json(request[name])
    for message in chat["messages"]:
        yield from ((message["role"], line) for line in message_text(message).split("\n"))


def _labelled_text(lines: list[tuple[str, str]]) -> str:
    parts = [None, *(part for part, _ in lines)]
    return "\n".join(
        line if part == before else f"[{part}] {line}"
        for before, (part, line) in zip(parts, lines, strict=False)
    )


def speakers(run: Run, trajectory: Trajectory) -> dict[Place, Speaker]:
    """The speaker of each call, by its place, except where its role names it well enough."""
    finder = _SpeakerFinder(run, trajectory)
    return {
        place: speaker
        for stage in trajectory.stages
        for answer, speaker in finder.named(stage)
        for place in answer
    }


class _SpeakerFinder:
    """Finds speakers from the order of the calls, since a shared call's place names none."""

    def __init__(self, run: Run, trajectory: Trajectory) -> None:
        self._run, self._trajectory = run, trajectory
        self._condition = run.manifest.protocol.conditions[trajectory.condition]
        self._roles = dict(zip(trajectory.calls, trajectory.roles, strict=True))
        self._invalid = {trajectory.calls[each.call - 1]: each.cause for each in trajectory.invalid}

    def named(self, stage: StageRun) -> Iterator[tuple[Answer, Speaker]]:
        if [self._roles[place] for place in stage.calls] in ([], ["review"]):
            return
        match self._condition.named_stages[stage.name].stage:
            case Vote(n=samples) | BestOf(n=samples):
                for number, answer in enumerate(self._answers(stage, "sample"), 2):
                    yield answer, Speaker(f"sample {number} of {samples}")
            case Debate(agents=agents):
                yield from self._debaters(stage, agents)
            # With tools, a further round cannot be told from the answer to a tool.
            case Review() if not self._condition.tools:
                for role in ("reviewer", "review"):
                    answers = self._answers(stage, role)
                    if len(answers) > 1:
                        for number, answer in enumerate(answers, 1):
                            yield answer, Speaker(role, f"round {number}")

    def _debaters(self, stage: StageRun, agents: int) -> Iterator[tuple[Answer, Speaker]]:
        staged = {place for each in self._trajectory.stages for place in each.calls}
        unstaged = takewhile(lambda place: place not in staged, self._before(stage))
        yield [p for p in unstaged if self._roles[p] == DRAFT], Speaker("debater 1", DRAFT)
        # A debater with no valid draft sits out.
        debating = [] if stage.before is None else [1]
        answers = self._answers(stage, "debater")
        for number, answer in enumerate(answers[: agents - 1], 2):
            yield answer, Speaker(f"debater {number}", DRAFT)
            if answer[-1] not in self._invalid:
                debating.append(number)
        for turn, number, answer in zip(count(), cycle(debating), answers[agents - 1 :]):
            yield answer, Speaker(f"debater {number}", f"round {turn // len(debating) + 1}")

    def _before(self, stage: StageRun) -> Sequence[Place]:
        """The calls before the stage's, the latest first."""
        calls = self._trajectory.calls
        return calls[: calls.index(stage.calls[0])][::-1]

    def _answers(self, stage: StageRun, role: str) -> list[Answer]:
        free = {self._trajectory.calls[number - 1] for number in self._trajectory.free_text}
        decided = [place for place in self._before(stage) if place not in free][:1]
        answers: list[Answer] = []
        for place in (place for place in stage.calls if self._roles[place] == role):
            ends = [*decided, *(answer[-1] for answer in answers[:-1])]
            if answers and self._continues(answers[-1], place, ends):
                answers[-1].append(place)
            else:
                answers.append([place])
        return answers

    def _continues(self, answer: Answer, following: Place, ends: Sequence[Place]) -> bool:
        """Whether the following call is a retry of this answer, or follows its use of a tool.

        `ends` are calls whose replies were decisions, and so no uses of a tool.
        """
        last = answer[-1]
        if cause := self._invalid.get(last):
            tries = len(list(takewhile(self._invalid.__contains__, reversed(answer))))
            script = self._run.manifest.task().script(self._trajectory.slot)
            return cause != "agent_failed" and tries <= script.retries
        if not self._condition.tools or self._said(last) in map(self._said, ends):
            return False
        asked, then = (self._run.journal.request(each)["messages"] for each in (last, following))
        heard = [message_text(message) for message in then[len(asked) :]]
        return then[: len(asked)] == asked and heard[:1] == [self._said(last)]

    def _said(self, place: Place) -> str:
        reply = self._run.journal.calls[place].reply
        return message_text(Message("assistant", reply.text, reply.tool_calls).as_json())
