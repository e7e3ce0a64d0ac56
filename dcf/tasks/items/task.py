"""Items as a task. Only its scoring, and its simulated agent, know the targets."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from statistics import fmean
from urllib.parse import quote

from dcf.episode.conversation import Conversation, Proposal
from dcf.episode.messages import PLACEHOLDER, AgentReport, Reply, Request
from dcf.episode.records import SCORE, Case, Effect, Slot, StageRun, Trajectory
from dcf.episode.settings import SIMULATED_PREFIX, Sampling
from dcf.episode.task import EpisodeScoring, Length, Player, Scores, Task
from dcf.errors import InputError
from dcf.files.digest import digest
from dcf.protocol.schema import Protocol
from dcf.scorers import scorer_of
from dcf.scorers.base import Item, ScorerSettings, Scoring
from dcf.scorers.check import CheckScorer
from dcf.store.manifest import Manifest
from dcf.tasks.items.field_text import FieldText
from dcf.tasks.items.script import Answer, ItemScript, ItemView
from dcf.tasks.items.settings import settings_of
from dcf.tasks.items.simulated import SimulatedAgent, stating
from dcf.workspace.checking import CheckJob
from dcf.workspace.values import FileState, FolderChange


class ItemTrajectory(Trajectory):
    item: str
    answer: str | None = None
    """The final answer, or None if the reply held none."""
    guessed: bool | None = False
    """Whether the last possible answer was taken for want of a stated one. None if unknown."""

    @property
    def reading(self) -> str:
        if self.answer is None:
            return "missing"
        return {True: "guessed", False: "stated", None: "unknown"}[self.guessed]

    @property
    def case(self) -> Case:
        return case_of(self.item)

    @property
    def scores_in_turn(self) -> tuple[float, ...]:
        """The draft's score, and then the score after each stage."""
        return *self.stage_scores, self.utility

    def gain(self, stage: StageRun) -> float:
        index = self.stages.index(stage)
        return self.scores_in_turn[index + 1] - self.scores_in_turn[index]

    def outcome(self, stage: StageRun) -> str:
        gain = self.gain(stage)
        if abs(gain) <= 1e-9:
            return "kept"
        return "mended" if gain > 0 else "spoiled"


def case_of(item: str) -> Case:
    """An item's id, quoted so that it can stand in a place."""
    return (quote(item, safe=""),)


class ItemTask(Task):
    trajectory_type = ItemTrajectory

    def __init__(self, protocol: Protocol, items: Sequence[Item]) -> None:
        self.settings = settings = settings_of(protocol)
        self.items = {item.id: item for item in items}
        """The items by id, in the order of the file."""
        self._protocol = protocol
        self._scorer = scorer_of(settings)
        self._writer = FieldText(settings.field_names)
        self._scripts = {
            name: ItemScript(settings, condition, protocol.templates, self.items, self._writer)
            for name, condition in protocol.conditions.items()
        }

    @cached_property
    def _by_case(self) -> dict[Case, Item]:
        return {case_of(name): item for name, item in self.items.items()}

    @property
    def cases(self) -> Sequence[Case]:
        return list(self._by_case)

    @property
    def units(self) -> int:
        return len(self.items)

    @property
    def replicate(self) -> str:
        return "cluster" if self.settings.cluster else "item"

    def sampled_cases(self) -> list[list[Case]]:
        cases: dict[str, list[Case]] = {}
        for case, item in self._by_case.items():
            name = str(item.cluster) if self.settings.cluster else item.id
            cases.setdefault(name, []).append(case)
        if self._protocol.looks == 1:
            return list(cases.values())
        # Use the seed of the items' draw, so that the runs of a sweep have the same groups.
        seed = self.settings.seed_or(self._protocol.seed)
        return [cases[name] for name in sorted(cases, key=lambda n: digest(["looks", seed, n]))]

    def script(self, slot: Slot) -> ItemScript:
        return self._scripts[slot.condition]

    async def play(self, slot: Slot, player: Player) -> Trajectory:
        view = self.view_of(self._by_case[slot.case])
        final, _ = await player.decide(Conversation(self.script(slot).opening(view), view))
        answer: Answer = final.decision
        return ItemTrajectory(
            **player.record(), item=view.id, answer=answer.answer, guessed=answer.guessed
        )

    async def before_stage(self, proposal: Proposal, scoring: EpisodeScoring) -> None:
        # Score it now, since a user's scorer may look at something that the stage changes.
        if proposal.decision:
            scoring.scored.append((proposal.decision, await self._score(proposal, scoring)))

    async def score(self, episode: Trajectory, final: Proposal, scoring: EpisodeScoring) -> Scores:
        score = await self._score(final, scoring)
        before = [each for _, each in scoring.scored]
        if len(before) < len(episode.stages):
            # A plan comes before any draft, so it is given the draft that it leads to.
            before.insert(0, before[0] if before else score)
        return Scores({SCORE: score}, tuple(before))

    def check(self, model: str) -> None:
        judge = self.settings.judge_or(model)
        if self.settings.scorer != "judge" or not judge.startswith(SIMULATED_PREFIX):
            return
        actors = [condition.model or model for condition in self._protocol.conditions.values()]
        if any(name and not name.startswith(SIMULATED_PREFIX) for name in actors):
            raise InputError(f"{judge} cannot judge real answers. Name a model as `task.judge`.")

    def check_jobs(self) -> list[CheckJob]:
        if not isinstance(self._scorer, CheckScorer):
            return []
        script, jobs = next(iter(self._scripts.values())), []
        for case, item in self._by_case.items():
            variables = {"id": item.id} | script.variables(self.view_of(item), None)
            jobs.append(self._scorer.job(item, Slot(1, case, "").unit, variables))
        return jobs

    def effect_of(self, slot: Slot, reply: Reply) -> Effect | None:
        item = self._by_case[slot.case]
        return self.script(slot).read(reply, ItemView(item.id, item.fields, "")).effect

    def questions(self) -> object:
        prompts = {name: self.view_of(item).prompt for name, item in self.items.items()}
        return sorted(prompts.items()), self.settings.workspaces_sha256

    def targets(self) -> object:
        return [self.items[name].target for name in sorted(self.items)]

    def scoring_rules(self) -> object:
        settings = self.settings.model_dump(
            mode="json", include=set(ScorerSettings.model_fields), exclude_defaults=True
        )
        return settings, [self._protocol.templates[name] for name in self._scorer.wording]

    def rehearsal_case(self, length: Length) -> Case:
        sizes = {case: len(str(item.fields)) for case, item in self._by_case.items()}
        typical = fmean(sizes.values())
        aim = {"shortest": 0, "typical": typical, "longest": max(sizes.values())}[length]
        return min(sizes, key=lambda case: abs(sizes[case] - aim))

    def rehearsed(self, request: Request, length: Length, variant: int) -> Reply:
        assert request.situation
        if request.situation.graded:
            return Reply(text=f"Score: {self.settings.range[1]}")
        item = self.items[request.situation.view.id]
        stated = stating(self._scorer, item, self._scorer.made_up_answer(item, variant))
        files = {f"{variant}.txt": FileState(kind="text")}
        work = AgentReport(calls=(), change=FolderChange(files=files, diff=PLACEHOLDER))
        return Reply(
            text=f"{PLACEHOLDER}\n{stated or variant}",
            agent=work if self.settings.workspace else None,
        )

    def simulated(self, name: str) -> Callable[[Request, int], Reply]:
        return SimulatedAgent(name, self._scorer, self.items).reply

    def view_of(self, item: Item) -> ItemView:
        prompt, turns = self._writer.prompt(self.settings.prompt, item.fields)
        return ItemView(item.id, item.fields, prompt, turns)

    def _keeps_score(self, before: Answer, after: Answer) -> bool:
        if before.answer is None or after.answer is None or before.change != after.change:
            return False
        return before is after or self._scorer.keeps_score(before.answer, after.answer)

    async def _score(self, proposal: Proposal, scoring: EpisodeScoring) -> float:
        given, view, slot = proposal.decision, proposal.conversation.view, scoring.slot
        if given.answer is None:
            return self.settings.range[0]
        if scoring.scored and self._keeps_score(scoring.scored[-1][0], given):
            return scoring.scored[-1][1]
        script = self.script(slot)
        return await self._scorer.score(
            Scoring(
                item=self.items[view.id],
                reply=given.reply,
                answer=given.answer,
                unit=slot.unit,
                occasion=f"{slot.block}.{slot.condition}.{len(scoring.scored) + 1}",
                call=partial(scoring.call, slot.case[0]),
                variables={"id": view.id} | script.variables(view, None),
                say=partial(script.say, view=view),
                sampling=self._judge_sampling,
                change=given.change,
                checker=scoring.source.checker,
            )
        )

    @cached_property
    def _judge_sampling(self) -> Sampling:
        """The judge's settings, which are the same for every condition."""
        return Sampling(
            max_tokens=max(c.sampling.max_tokens for c in self._protocol.conditions.values())
        )


def items_of(manifest: Manifest) -> ItemTask:
    task = manifest.task()
    assert isinstance(task, ItemTask)
    return task
