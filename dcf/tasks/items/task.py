"""Items as a task. Only its scoring, and its simulated agent, know the targets."""

from collections.abc import Callable, Sequence
from functools import cached_property
from statistics import fmean

from dcf.episode.conversation import Conversation, Proposal
from dcf.episode.messages import PLACEHOLDER, AgentReport, Reply, Request
from dcf.episode.records import SCORE, Case, Effect, Slot, Trajectory
from dcf.episode.settings import SIMULATED_PREFIX
from dcf.episode.task import EpisodeScoring, Length, Played, Player, Scores, Task
from dcf.errors import InputError
from dcf.files.digest import digest
from dcf.protocol.metrics import PREFERENCE
from dcf.protocol.schema import Protocol
from dcf.scorers.base import Item, ScorerSettings
from dcf.scorers.check import CheckScorer
from dcf.store.manifest import Manifest
from dcf.tasks.items.field_text import FieldText
from dcf.tasks.items.scoring import ItemScorers
from dcf.tasks.items.script import Answer, ItemScript, ItemView
from dcf.tasks.items.settings import settings_of
from dcf.tasks.items.simulated import SimulatedAgent, stating
from dcf.tasks.items.trajectory import ItemTrajectory, case_of
from dcf.workspace.checking import CheckJob
from dcf.workspace.values import FileState, FolderChange


class ItemTask(Task):
    trajectory_type = ItemTrajectory

    def __init__(self, protocol: Protocol, items: Sequence[Item]) -> None:
        self.settings = settings = settings_of(protocol)
        self.items = {item.id: item for item in items}
        """The items by id, in the order of the file."""
        self._protocol = protocol
        self.scorers = ItemScorers(protocol, self.items, self.script)
        self._scorer = self.scorers.main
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
            **player.record(),
            item=view.id,
            answer=answer.answer,
            guessed=answer.guessed,
            reply=self.scorers.whole_reply(answer),
            unanswered=self.scorers.unanswered(answer, self.items[view.id]),
        )

    async def before_stage(self, proposal: Proposal, scoring: EpisodeScoring) -> None:
        # Score it now, since a user's scorer may look at something that the stage changes.
        if proposal.decision:
            scores = await self.scorers.main_scores(proposal, scoring)
            scoring.scored.append((proposal.decision, scores))

    async def score(self, episode: Trajectory, final: Proposal, scoring: EpisodeScoring) -> Scores:
        scores = await self.scorers.final_scores(final, scoring)
        if self.settings.scorer == PREFERENCE:
            return Scores(scores)
        before = [each[SCORE] for _, each in scoring.scored]
        if len(before) < len(episode.stages):
            # A plan comes before any draft, so it is given the draft that it leads to.
            before.insert(0, before[0] if before else scores[SCORE])
        return Scores(scores, tuple(before))

    async def compared(self, played: Sequence[Played]) -> list[Trajectory]:
        return await self.scorers.compared(played)

    def check(self, model: str) -> None:
        actors = [condition.model or model for condition in self._protocol.conditions.values()]
        if all(not name or name.startswith(SIMULATED_PREFIX) for name in actors):
            return
        for judge in (each.model_or(model) for each in self.scorers.judges.values()):
            if judge.startswith(SIMULATED_PREFIX):
                raise InputError(
                    f"{judge} cannot judge real answers. Name a model as `task.judge`."
                )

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

    def outcome_rules(self) -> dict[str, object]:
        templates = self._protocol.templates
        return {
            name: [each.settings.model_dump(mode="json"), [templates[n] for n in each.wording]]
            for name, each in self.scorers.others.items()
        }

    def rehearsal_case(self, length: Length) -> Case:
        sizes = {case: len(str(item.fields)) for case, item in self._by_case.items()}
        typical = fmean(sizes.values())
        aim = {"shortest": 0, "typical": typical, "longest": max(sizes.values())}[length]
        return min(sizes, key=lambda case: abs(sizes[case] - aim))

    def rehearsed(self, request: Request, length: Length, variant: int) -> Reply:
        assert request.situation
        if graded := request.situation.graded:
            return Reply(text=f"Score: {graded.range[1]}" if graded.is_alone else "Better: 1")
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


def items_of(manifest: Manifest) -> ItemTask:
    task = manifest.task()
    assert isinstance(task, ItemTask)
    return task
