"""Every call of an episode, each with what is new in it."""

from collections.abc import Iterator
from dataclasses import dataclass

from dcf.episode.messages import Json, Reply, message_text
from dcf.episode.records import Trajectory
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
    earlier: list[tuple[list[Json], str]] = []
    roles = (*trajectory.roles, *["scorer"] * len(trajectory.scoring))
    for number, (place, role) in enumerate(zip(trajectory.places, roles, strict=True), 1):
        call, messages = run.journal.calls[place], run.journal.request(place).get("messages", [])
        link, known = _link(messages, earlier, number)
        turns = [(message["role"], message_text(message)) for message in messages[known:]]
        said = list(spoken(call.reply)) if messages else []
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
    messages: list[Json], earlier: list[tuple[list[Json], str]], number: int
) -> tuple[str, int]:
    """How the request stands to an earlier one, and how many of its messages that explains."""
    found = []
    for other, (asked, answer) in enumerate(earlier, 1):
        if not asked or messages[: len(asked)] != asked:
            continue
        if len(messages) == len(asked):
            return f", the same request as call {other}", len(asked)
        if messages[len(asked)]["role"] == "assistant":
            found.append((len(asked), message_text(messages[len(asked)]) == answer, other))
    if not found:
        return ("" if number == 1 or not messages else ", in a conversation of its own"), 0
    length, _, other = max(found)
    return ("" if other == number - 1 else f", after call {other}"), length + 1
