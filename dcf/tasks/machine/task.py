"""The machine as a task. `play` alone knows the world."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

from dcf.episode.conversation import Conversation, Proposal
from dcf.episode.messages import PLACEHOLDER, Message, Reply, Request
from dcf.episode.records import SCORE, Case, Effect, Slot, Trajectory
from dcf.episode.task import EpisodeScoring, Length, Player, Scores, Task
from dcf.protocol.schema import Protocol
from dcf.store.manifest import Manifest
from dcf.tasks.machine.checks import ERRORS
from dcf.tasks.machine.environment import Environment
from dcf.tasks.machine.parser import Rejection
from dcf.tasks.machine.script import MachineScript
from dcf.tasks.machine.settings import MachineMaterials, setup_of
from dcf.tasks.machine.simulated import SimulatedPlayer
from dcf.tasks.machine.trajectory import ACT, TEST, MachineTrajectory, Reviewed, Step, View


class MachineTask(Task):
    trajectory_type = MachineTrajectory

    def __init__(self, protocol: Protocol, materials: MachineMaterials) -> None:
        self.setup = setup_of(protocol)
        self.materials = materials
        self._protocol = protocol
        self._scripts: dict[tuple[int, str], MachineScript] = {}
        self._openings: dict[tuple[MachineScript, str], tuple[Message, ...]] = {}

    def environment(self, block: int) -> Environment:
        return self.setup.environment or self.materials.environments[block - 1]

    @cached_property
    def cases(self) -> Sequence[Case]:
        return list(self.environment(1).units())

    def script(self, slot: Slot) -> MachineScript:
        key = (slot.block if self.setup.generator else 1, slot.condition)
        if key not in self._scripts:
            self._scripts[key] = MachineScript(
                self._protocol,
                self._protocol.conditions[slot.condition],
                self.environment(slot.block).machine(),
                self.materials.cards,
            )
        return self._scripts[key]

    async def play(self, slot: Slot, player: Player) -> Trajectory:
        script, (name, world) = self.script(slot), slot.case
        configuration = self.environment(slot.block).configurations[name]
        view = View(script.machine, configuration)
        if (script, name) not in self._openings:
            self._openings[script, name] = script.opening(view)
        conversation, action = Conversation(self._openings[script, name], view), None
        while True:
            proposal, given = await player.decide(conversation)
            view, decision = proposal.conversation.view, proposal.decision
            if decision is None:
                break
            step = Step(decision=decision, review=_first_review(player, given, proposal))
            if decision.kind == ACT:
                view, action = view.after(step), str(decision.action)
                break
            value = script.machine.run(world, decision.operations)
            cost = configuration.cost.of(len(decision.operations))
            view = view.after(step.model_copy(update={"reading": value, "cost": cost}))
            text = script.say("reading", view, decision, value=value)
            if given and player.stages[-1].failed and script.ends_in_review:
                text = f"{script.say('review_failed')}\n{text}"
            conversation = replace(proposal.conversation, view=view).told(text)
        payoff = configuration.payoffs[action][world] if action else configuration.lowest_payoff
        return MachineTrajectory(
            **player.record(),
            configuration=name,
            world=world,
            steps=view.history,
            action=action,
            payoff=payoff,
            cost=view.spent,
        )

    async def score(self, episode: Trajectory, final: Proposal, scoring: EpisodeScoring) -> Scores:
        assert isinstance(episode, MachineTrajectory)
        return Scores({SCORE: episode.payoff - episode.cost})

    def effect_of(self, slot: Slot, reply: Reply) -> Effect | None:
        script, configurations = self.script(slot), self.environment(slot.block).configurations
        reading = script.read(reply, View(script.machine, configurations[slot.case[0]]))
        return reading.effect or (reading.decision and reading.decision.kind)

    def check(self, model: str) -> None:
        for name, condition in self._protocol.conditions.items():
            script = self.script(Slot(1, self.cases[0], name))
            errors = (*ERRORS, "no_tool_uses") if condition.tools else ERRORS
            for error in errors:
                script.complaint(Rejection("malformed", error, "kind", (TEST, ACT)))
            if condition.reviews:
                script.say("review_failed")

    def questions(self) -> object:
        parts = {"mechanisms", "configurations"}
        return self.environment(1).model_dump(mode="json", include=parts, exclude_defaults=True)

    def rehearsed(self, request: Request, length: Length, variant: int) -> Reply:
        assert request.situation
        view, tools = request.situation.view, request.situation.tools
        wants_test = {"shortest": False, "typical": not view.tests, "longest": True}[length]
        kind = TEST if wants_test and view.experiments_left else ACT
        if length == "longest" and tools:
            kind = tools[view.tool_uses % len(tools)]
        operations, actions = view.machine.operations, list(view.configuration.payoffs)
        decision = {
            "rationale": PLACEHOLDER,
            "hypothesis": next(iter(view.machine.mechanisms)),
            "kind": kind,
            "operations": [operations[variant % len(operations)]],
            "expected_reading": 0,
            "action": actions[variant % len(actions)],
            "query": "...",
        }
        return Reply(text=json.dumps(decision))

    def simulated(self, name: str) -> Callable[[Request, int], Reply]:
        return SimulatedPlayer(name, self._protocol).reply


def machine_of(manifest: Manifest) -> MachineTask:
    task = manifest.task()
    assert isinstance(task, MachineTask)
    return task


def _first_review(player: Player, given: list[Proposal], final: Proposal) -> Reviewed | None:
    """The first review of the latest decision. `given` is what each of its stages was given."""
    runs = player.stages[len(player.stages) - len(given) :]
    for run, before, after in zip(runs, given, [*given[1:], final], strict=False):
        if run.name == "review" and run.shown_in:
            return Reviewed(
                provisional=before.decision,
                call=player.number(run.shown_in),
                shown=run.shown,
                failed=run.failed,
                answer=None if after == final else after.decision,
            )
    return None
