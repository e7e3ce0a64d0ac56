"""Items as a task. Only its scoring, and its simulated agent, know the targets."""

import asyncio
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import count
from statistics import fmean
from typing import Any
from urllib.parse import quote

from dcf.episode.calls import Work
from dcf.episode.conversation import Conversation
from dcf.episode.messages import PLACEHOLDER, Cue, Reply, Request, as_messages
from dcf.episode.records import Case, Slot, Trajectory
from dcf.episode.seams import Length, Player
from dcf.episode.user_code import MEND, CodeFailed, call_user_code
from dcf.errors import RunStopped
from dcf.files.digest import digest
from dcf.protocol.sampling import Sampling
from dcf.protocol.schema import Protocol, Simulated
from dcf.protocol.templates import render
from dcf.tasks.items.item_set import field_variables
from dcf.tasks.items.scorers import Submission, grade_of, is_right, run_scorer
from dcf.tasks.items.script import Answer, ItemScript, ItemView
from dcf.tasks.items.settings import SCORER, SCORERS, Item, ItemSet
from dcf.tasks.items.simulated import SimulatedAgent, other_answer, stating

_JUDGE_TRIES = 3


class ItemTrajectory(Trajectory):
    item: str
    answer: str | None = None
    """None where the reply held none."""
    scores: tuple[float, ...] = ()
    """Of the proposal that each stage was given."""

    @property
    def case(self) -> Case:
        return case_of(self.item)


def case_of(item: str) -> Case:
    """Places are split at / and :, so an id is quoted in them."""
    return (quote(item, safe=""),)


class ItemTask:
    trajectory_type: type[Trajectory] = ItemTrajectory

    def __init__(self, protocol: Protocol, settings: ItemSet, items: Sequence[Item]) -> None:
        self._protocol = protocol
        self._settings = settings
        self._items = items
        self._scripts = {
            name: ItemScript(settings, condition, protocol.prompts)
            for name, condition in protocol.conditions.items()
        }

    @cached_property
    def _by_case(self) -> dict[Case, Item]:
        return {case_of(item.id): item for item in self._items}

    @property
    def cases(self) -> Sequence[Case]:
        return list(self._by_case)

    @property
    def units(self) -> int:
        return len(self._items)

    def script(self, slot: Slot) -> ItemScript:
        return self._scripts[slot.condition]

    async def play(self, slot: Slot, player: Player) -> Trajectory:
        item, script = self._by_case[slot.case], self.script(slot)
        view = self._view(item)
        final, given = await player.decide(Conversation(script.opening(view), view))
        # A plan comes before any draft, so it is given the draft that it leads to.
        answers = [each.decision for each in (*given, final) if each.decision]
        answers = [answers[0]] * (len(given) + 1 - len(answers)) + answers
        scores = [await self._score(item, view, answer, script, player) for answer in answers]
        return ItemTrajectory(
            **player.record(),
            item=item.id,
            answer=final.decision.answer,
            utility=scores[-1],
            scores=tuple(scores[:-1]),
        )

    def check(self) -> None:
        """Every item was checked as its file was read."""

    def rehearsal_case(self, length: Length) -> Case:
        sizes = {case: len(str(item.fields)) for case, item in self._by_case.items()}
        typical = fmean(sizes.values())
        aim = {"shortest": 0, "typical": typical, "longest": max(sizes.values())}[length]
        return min(sizes, key=lambda case: abs(sizes[case] - aim))

    def rehearsed(self, request: Request, length: Length, variant: int) -> Reply:
        if request.cue and request.cue.view is None:
            return Reply(text=f"Score: {self._settings.range[1]}")
        stated = stating(self._settings, other_answer(self._settings, variant))
        return Reply(text=f"{PLACEHOLDER}\n{stated or variant}")

    def simulated(self, name: str) -> Callable[[Request, int], Reply]:
        return SimulatedAgent(name, self._settings, self._items).reply

    def _view(self, item: Item) -> ItemView:
        variables = field_variables(self._settings.field_names, item.fields)
        return ItemView(
            item.id, item.fields, render(self._settings.prompt, "task.prompt", variables)
        )

    async def _score(
        self, item: Item, view: ItemView, given: Answer, script: ItemScript, player: Player
    ) -> float:
        settings = self._settings
        if given.answer is None:
            return settings.range[0]
        if settings.scorer == "judge":
            return await self._judged(item, view, given.answer, script, player)
        if settings.scorer in SCORERS:
            return settings.range[is_right(settings, given.answer, item.target)]
        whole = item.fields | ({settings.target: item.target} if settings.target else {})
        submission = Submission(given.reply, given.answer, item.target, whole)

        async def run(scorer: Any, seconds: float | None) -> Reply:
            name, clock = f"The scorer {settings.scorer}", asyncio.timeout(seconds)
            try:
                score = await call_user_code(
                    name, clock, run_scorer, scorer, submission, settings.range
                )
            except CodeFailed as failure:
                raise CodeFailed(f"{failure}\nIt was scoring item '{item.id}'. {MEND}") from None
            return Reply(carried={"score": score})

        work = Work(SCORER, {"reply": given.reply}, run)
        reply, _ = await player.score(_place(item, given.reply, 1), work)
        return float(reply.carried.get("score", settings.range[0]))

    async def _judged(
        self, item: Item, view: ItemView, answer: str, script: ItemScript, player: Player
    ) -> float:
        settings = self._settings
        known = {"target": item.target, "low": settings.range[0], "high": settings.range[1]}
        variables = (
            script.variables(view, None) | known | {settings.target or "target": item.target}
        )
        known |= {"rubric": render(settings.rubric, "task.rubric", variables), "submitted": answer}
        turns = [("system", "grader_system"), ("user", "grader_request")]
        messages = as_messages(
            [{"role": r, "content": script.say(n, view, **known)} for r, n in turns]
        )

        def grade(reply: Reply) -> float | None:
            return (
                grade_of(script.free_text(reply), settings.range)
                if reply.finish == "stop"
                else None
            )

        request = Request(
            tuple(messages),
            self._judge_sampling,
            settings.judge,
            cue=Cue(None, Simulated(), about=(item.id, answer)),
            invalidity=lambda reply: "malformed" if grade(reply) is None else None,
        )
        failures = 0
        for number in count(1):
            reply, is_new = await player.score(_place(item, answer, number), request)
            if (score := grade(reply)) is not None:
                return score
            if (failures := failures + is_new) == _JUDGE_TRIES:
                break
        raise RunStopped(
            f"The judge gave no score for item '{item.id}' in {_JUDGE_TRIES} tries, which is not "
            f"the answer's fault. Resuming asks it again. It last said: {reply.text[-200:]!r}"
        )

    @cached_property
    def _judge_sampling(self) -> Sampling:
        """One for all conditions, so that none is judged otherwise."""
        return Sampling(
            max_tokens=max(c.sampling.max_tokens for c in self._protocol.conditions.values())
        )


def _place(item: Item, text: str, number: int) -> str:
    """The same text for the same item is scored once, whichever episode gives it."""
    return f"score:{case_of(item.id)[0]}/{digest(text)[:16]}.{number}"
