"""Who made each of a stage's calls: which debater or sample, and in which round."""

from collections.abc import Iterator, Sequence
from itertools import count, cycle, takewhile
from typing import NamedTuple

from dcf.episode.calls import DRAFT
from dcf.episode.messages import Message, message_text
from dcf.episode.records import StageRun, Trajectory
from dcf.stages.best_of import BestOf
from dcf.stages.debate import Debate
from dcf.stages.review import Review
from dcf.stages.vote import Vote
from dcf.store.folder import Run

Answer = list[str]
"""The calls that lead to one decision. There are several after a retry or the use of a tool."""


class Speaker(NamedTuple):
    name: str
    occasion: str = ""

    def __str__(self) -> str:
        return ", ".join(filter(None, self))


def speakers(run: Run, trajectory: Trajectory) -> dict[str, Speaker]:
    """By the call's place. A call that its role names well enough is left out."""
    episode = _Episode(run, trajectory)
    return {
        place: speaker
        for stage in trajectory.stages
        for answer, speaker in episode.named(stage)
        for place in answer
    }


class _Episode:
    """A shared call's place does not say who made it, so this goes by the order of the calls."""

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
                    for number, answer in enumerate(answers if len(answers) > 1 else (), 1):
                        yield answer, Speaker(role, f"round {number}")

    def _debaters(self, stage: StageRun, agents: int) -> Iterator[tuple[Answer, Speaker]]:
        staged = {place for each in self._trajectory.stages for place in each.calls}
        unstaged = takewhile(lambda place: place not in staged, self._before(stage))
        yield [p for p in unstaged if self._roles[p] == DRAFT], Speaker("debater 1", DRAFT)
        # A debater with no valid draft sits out.
        answers, debating = self._answers(stage, "debater"), [1] * (stage.before is not None)
        for number, answer in enumerate(answers[: agents - 1], 2):
            yield answer, Speaker(f"debater {number}", DRAFT)
            debating += [number] * (answer[-1] not in self._invalid)
        for turn, number, answer in zip(count(), cycle(debating), answers[agents - 1 :]):
            yield answer, Speaker(f"debater {number}", f"round {turn // len(debating) + 1}")

    def _before(self, stage: StageRun) -> Sequence[str]:
        """The calls before the stage's, the latest first."""
        calls = self._trajectory.calls
        return calls[: calls.index(stage.calls[0])][::-1]

    def _answers(self, stage: StageRun, role: str) -> list[Answer]:
        free = {self._trajectory.calls[number - 1] for number in self._trajectory.free_text}
        decided = [place for place in self._before(stage) if place not in free][:1]
        answers: list[Answer] = []
        for place in (place for place in stage.calls if self._roles[place] == role):
            ends = [*decided, *(answer[-1] for answer in answers[:-1])]
            if answers and self._goes_on(answers[-1], place, ends):
                answers[-1].append(place)
            else:
                answers.append([place])
        return answers

    def _goes_on(self, answer: Answer, following: str, ends: Sequence[str]) -> bool:
        """`ends` are calls whose replies were decisions, and so no uses of a tool."""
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

    def _said(self, place: str) -> str:
        reply = self._run.journal.calls[place].reply
        return message_text(Message("assistant", reply.text, reply.tool_calls).as_json())
