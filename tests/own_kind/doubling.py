"""A toy kind of task. With `doubling: 4`, the model doubles each number from 1 to 4."""

from own_kind.closeness import closeness

import dcf
from dcf.episode.conversation import Conversation, Reading
from dcf.episode.messages import Message, Reply
from dcf.episode.records import Trajectory
from dcf.episode.task import Script, Task
from dcf.files.spec import Frozen
from dcf.protocol.kinds import Resolved, Setup, TaskKind


class DoublingSetup(Setup):
    doubling: int


class Answer(Frozen):
    text: str


class Doubled(Trajectory):
    number: int

    @property
    def case(self):
        return (str(self.number),)


class DoublingScript(Script):
    def read(self, reply, view):
        return Reading(Message("assistant", reply.text), Answer(text=reply.text), effect=reply.text)

    def variables(self, view, decision):
        task = {"prompt": f"Double {view}.", "reply": decision and decision.text}
        return {"task": task, "system": ""}


class DoublingTask(Task):
    trajectory_type = Doubled

    def __init__(self, protocol):
        self._protocol = protocol

    @property
    def cases(self):
        return [(str(n),) for n in range(1, self._protocol.setup.doubling + 1)]

    def script(self, slot):
        condition = self._protocol.conditions[slot.condition]
        return DoublingScript(self._protocol.templates, condition.sampling)

    async def play(self, slot, player):
        number = int(slot.case[0])
        opening = Conversation((Message("user", f"Double {number}."),), number)
        final, _ = await player.decide(opening)
        score = closeness(dcf.Submission(final.decision.text, final.effect, 2 * number, {}))
        return Doubled(**player.record(), number=number, utility=score)

    def rehearsed(self, request, length, variant):
        return Reply(text=str(int(variant)))

    def simulated(self, name):
        return lambda request, seed: Reply(text=str(2 * request.cue.view))


class Doubling(TaskKind):
    """How many numbers are doubled."""

    key = "doubling"
    settings = int
    setup = DoublingSetup
    noun = "doubling"

    def resolve(self, file, document):
        return Resolved(DoublingSetup(doubling=file.task_settings))

    def task(self, protocol, materials, reading_rules):
        return DoublingTask(protocol)


DOUBLING = Doubling()
