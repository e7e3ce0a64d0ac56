"""The episode loop. It does no I/O: it yields calls, and is sent their replies."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import TypeVar

from dcf.episode.messages import Message, Reply, Request, Situation
from dcf.episode.strict_json import call_object
from dcf.protocol.schema import PREDICT
from dcf.tasks.machine.aids import AID_VARIABLES
from dcf.tasks.machine.extensions import Consultation
from dcf.tasks.machine.script import Script
from dcf.tasks.machine.trajectory import ACT, Decision, InvalidReply, Outcome, Reviewed, Step
from dcf.tasks.machine.view import View

T = TypeVar("T")


@dataclass(frozen=True)
class Call:
    number: int
    content: Request | Consultation
    opening: bool
    """Whether it leads up to the first TEST or ACT, which a fork shares."""


Asking = Generator[Call, Reply, T]


def play(script: Script, view: View, world: str) -> Asking[Outcome]:
    """One episode. This function alone knows the world; the player below is never told it."""
    configuration = view.configuration
    player = _Player(script, view)
    while decision := (yield from player.decide()):
        review = None
        if script.condition.review:
            decision, review = yield from player.review(decision)
        if decision.kind == ACT:
            player.record(Step(decision=decision, review=review))
            action = str(decision.action)
            return player.outcome(action, configuration.payoffs[action][world])
        reading = view.machine.run(world, decision.operations)
        cost = configuration.cost.of(len(decision.operations))
        player.observe(Step(decision=decision, reading=reading, cost=cost, review=review))
    return player.outcome(None, configuration.lowest_payoff)


class _Player:
    """The model's side of an episode: the conversation and the public view."""

    def __init__(self, script: Script, view: View) -> None:
        self._script = script
        self._view = view
        self._messages = list(script.opening(view))
        self._invalid: list[InvalidReply] = []
        self._repaired: list[int] = []
        self._calls = 0
        self._opening = True

    def decide(
        self, provisional: Decision | None = None, aided: bool = False
    ) -> Asking[Decision | None]:
        """The next TEST or ACT, after any tool uses; None if the replies stay invalid."""
        while decision := (yield from self._valid_reply(provisional, aided)):
            if decision.is_move:
                self._opening = False
                return decision
            yield from self._use_tool(decision)
        return None

    def review(self, provisional: Decision) -> Asking[tuple[Decision, Reviewed]]:
        script, view = self._script, self._view
        assert script.condition.review
        shown = {}
        for aid in script.condition.review.aids:
            if aid in AID_VARIABLES:
                shown[aid] = script.built_in_aid(aid, view, provisional)
            else:
                shown[aid] = (yield from self._ask(Consultation(aid, view, provisional))).text
        if script.condition.review.reviewer:
            reply = yield from self._ask(script.reviewer_request(view, provisional))
            advice = script.free_text(reply)
            shown["advice"] = advice and script.say("advice", view, provisional, advice=advice)
        self._say(script.review(view, provisional, shown))
        call = self._calls + 1
        final = yield from self.decide(provisional, aided=any(shown.values()))
        record = Reviewed(provisional=provisional, call=call, shown=shown, failed=final is None)
        return final or provisional, record

    def record(self, step: Step) -> None:
        self._view = self._view.after(step)

    def observe(self, step: Step) -> None:
        self.record(step)
        text = self._script.say("reading", self._view, step.decision, value=step.reading)
        if step.review and step.review.failed:
            text = f"{self._script.say('review_failed')}\n{text}"
        self._say(text)

    def outcome(self, action: str | None, payoff: float) -> Outcome:
        return Outcome(
            steps=self._view.history,
            invalid=tuple(self._invalid),
            repaired=tuple(self._repaired),
            action=action,
            payoff=payoff,
            cost=self._view.spent,
            utility=payoff - self._view.spent,
        )

    def _valid_reply(self, provisional: Decision | None, aided: bool) -> Asking[Decision | None]:
        script, view = self._script, self._view
        tools = tuple(tool for tool in script.form.tools if script.form.within_budget(tool, view))
        planted = script.condition.simulated
        for attempt in range(script.retries + 1):
            situation = Situation(view, planted, tools, provisional, aided, is_retry=attempt > 0)
            reply = yield from self._ask(script.request(tuple(self._messages), situation))
            reading = script.read(reply, view)
            self._hear(reading.heard)
            self._repaired += [self._calls] * reading.repaired
            if isinstance(result := reading.result, Decision):
                return result
            self._invalid.append(
                InvalidReply(call=self._calls, cause=result.cause, in_review=bool(provisional))
            )
            if attempt < script.retries:
                self._say(script.complaint(result))
        return None

    def _use_tool(self, decision: Decision) -> Asking[None]:
        view = self._view
        tool = next(name for name in self._script.condition.tools if name.upper() == decision.kind)
        if tool == PREDICT:
            value = view.machine.run(str(decision.hypothesis), decision.operations)
            result = self._script.say("prediction", view, decision, value=value)
        else:
            result = (yield from self._ask(Consultation(tool, view, decision))).text
        self.record(Step(decision=decision, result=result))
        self._say(self._script.say("tool_result", self._view, decision, result=result))

    def _ask(self, content: Request | Consultation) -> Asking[Reply]:
        self._calls += 1
        return (yield Call(self._calls, content, self._opening))

    def _hear(self, reply: Reply) -> None:
        text, calls = reply.text, reply.tool_calls
        if any(call_object(call) is None for call in calls):
            # Providers refuse a conversation that holds a broken call, so it goes back as text.
            text = "\n".join([text, *(f"{call.name} {call.arguments}" for call in calls)]).strip()
            calls = ()
        if not text.strip() and not calls:
            # Otherwise litellm would drop the turn, or fill it with words of its own.
            text = self._script.say("empty_reply")
        self._messages.append(Message("assistant", text, calls, carried=reply.carried))

    def _say(self, text: str) -> None:
        answers = [Message("tool", text, answers=c.id) for c in self._messages[-1].tool_calls]
        self._messages += answers or [Message("user", text)]
