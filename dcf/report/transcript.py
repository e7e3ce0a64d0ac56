"""Every call of an episode, each with what is new in it."""

from collections.abc import Iterator
from dataclasses import dataclass

from dcf.agents.wire import APIS
from dcf.analysis.tool_use import chat_request
from dcf.episode.calls import SCORING
from dcf.episode.messages import Reply, message_text
from dcf.episode.records import Trajectory
from dcf.episode.relayed import CHAT
from dcf.episode.thinking import separate
from dcf.store.folder import Run

Turn = tuple[str, str]
"""Who speaks, and what."""


@dataclass(frozen=True)
class Exchange:
    title: str
    turns: list[Turn]
    replies: range
    """The turns that a model wrote in this call."""


def transcript(run: Run, trajectory: Trajectory) -> Iterator[Exchange]:
    earlier: list[tuple[list[Turn], str]] = []
    roles = (*trajectory.roles, *[SCORING] * len(trajectory.scoring))
    for number, (place, role) in enumerate(zip(trajectory.places, roles, strict=True), 1):
        call = run.journal.calls[place]
        api, reply = APIS[call.api], call.reply
        if api.purpose == "count":
            yield Exchange(f"Call {number}: {role}, a count of tokens", [], range(0))
            earlier.append(([], ""))
            continue
        messages = [
            (m["role"], message_text(m)) for m in chat_request(run, call).get("messages", ())
        ]
        link, known = _link(messages, earlier, number)
        turns = messages[known:]
        if call.api != CHAT:  # A built-in or a custom tool's call is in the response alone.
            reply = reply.model_copy(update={"tool_calls": api.calls(call)})
        said = list(spoken(reply)) if messages else []
        if api.purpose == "embedding":
            link, turns, said = ", embeddings", messages, []
        replies = range(len(turns), len(turns) + len(said))
        turns += said or [("code", call.reply.text)] * bool(call.reply.text)
        earlier.append((messages, turns[-1][1] if turns else ""))
        if (agent := call.reply.agent) and (agent.failure or agent.stderr):
            failed = f"failed: {agent.failure.replace('_', ' ')}; " if agent.failure else ""
            turns.append((f"{failed}standard error", agent.stderr))
        elif refusal := call.refusal:
            turns.append(("error", str(refusal.body)))
        model = "" if call.model == run.manifest.model else f" ({call.model})"
        yield Exchange(f"Call {number}: {role}{model}{link}", turns, replies)


def spoken(reply: Reply) -> Iterator[Turn]:
    parts = separate(reply.text)
    if thinking := "\n".join(filter(None, [reply.thinking, parts.thinking])):
        yield "thinking", thinking
    calls = (f"{call.name} {call.arguments}" for call in reply.tool_calls)
    yield "assistant", "\n".join(filter(None, [parts.answer, *calls]))


def _link(
    messages: list[Turn], earlier: list[tuple[list[Turn], str]], number: int
) -> tuple[str, int]:
    """How the request stands to an earlier one, and how many of its messages that explains."""
    found = []
    for other, (asked, answer) in enumerate(earlier, 1):
        if not asked or messages[: len(asked)] != asked:
            continue
        if len(messages) == len(asked):
            return f", the same request as call {other}", len(asked)
        if messages[len(asked)][0] == "assistant":
            found.append((len(asked), messages[len(asked)][1] == answer, other))
    if not found:
        return ("" if number == 1 or not messages else ", in a conversation of its own"), 0
    length, _, other = max(found)
    return ("" if other == number - 1 else f", after call {other}"), length + 1
