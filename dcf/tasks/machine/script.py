"""Everything that the harness says under one condition, rendered from the protocol's templates."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from dcf.episode.messages import Message, Reply, Request, Situation
from dcf.episode.thinking import separate
from dcf.protocol.schema import Condition, Protocol, ReplyLimits
from dcf.protocol.templates import render
from dcf.tasks.machine.aids import AID_VARIABLES
from dcf.tasks.machine.environment import Machine
from dcf.tasks.machine.extensions import ToolCard
from dcf.tasks.machine.form import Form
from dcf.tasks.machine.parser import Reading, Rejection, read_reply
from dcf.tasks.machine.trajectory import Decision
from dcf.tasks.machine.view import View


class Script:
    def __init__(
        self,
        protocol: Protocol,
        condition: Condition,
        machine: Machine,
        cards: Mapping[str, ToolCard],
        reading_rules: int,
    ) -> None:
        self.reading_rules = reading_rules
        self.condition = condition
        self.retries = protocol.budgets.retries
        self.form = Form.of(protocol, condition, cards)
        self._replies = protocol.replies
        self._templates = protocol.prompts
        self._cards = {name.upper(): card for name, card in cards.items()}
        # Plain data only: a template can reach no method of ours through it.
        self._variables = _machine_variables(machine) | {
            "tools": list(self.form.tools),
            "kind_names": list(self.form.needs),
            "native_tools": protocol.replies == "tools",
            "max_tool_uses": protocol.budgets.tool_uses,
        }

    def say(
        self, name: str, view: View | None = None, decision: Decision | None = None, **own: Any
    ) -> str:
        return self._render(self._templates[name], name, view, decision, own)

    @cached_property
    def system(self) -> str:
        native = self._replies == "tools"
        fields = {f: self.say(f"field_{f}") for f in self.form.fields if f != "kind" or not native}
        return self.say(
            "system",
            rules=self.say("rules"),
            reply_format=self.say("reply_format", kinds=self._kinds, fields=fields),
            instruction=self._render(self.condition.instruction, "instruction", None, None, {}),
        )

    def opening(self, view: View) -> tuple[Message, ...]:
        return Message("system", self.system), Message("user", self.say("case", view))

    def request(self, messages: tuple[Message, ...], situation: Situation) -> Request:
        view = situation.view
        return Request(
            messages,
            self.condition.sampling,
            self.condition.model,
            schema=self.form.schema(view) if self._replies == "json" else None,
            functions=self.form.functions(view, self._kinds) if self._replies == "tools" else (),
            limited=self.condition.reply_limits != ReplyLimits(),
            situation=situation,
            invalidity=lambda reply: getattr(self.read(reply, view).result, "cause", None),
        )

    def read(self, reply: Reply, view: View) -> Reading:
        return read_reply(reply, self.form, view, self.reading_rules)

    def free_text(self, reply: Reply) -> str:
        text = reply.text if self.reading_rules == 1 else separate(reply.text).answer
        return "" if reply.finish == "refused" else text.strip()

    def complaint(self, rejection: Rejection) -> str:
        reason = self.say(
            f"error_{rejection.error}", field=rejection.field, allowed=rejection.allowed
        )
        return self.say("invalid", reason=reason)

    def built_in_aid(self, name: str, view: View, provisional: Decision) -> str:
        return self.say(name, view, provisional, **AID_VARIABLES[name](view, provisional))

    def review(self, view: View, provisional: Decision, shown: Mapping[str, str]) -> str:
        assert self.condition.review
        source = self.condition.review.instruction
        instruction = self._render(source, "review.instruction", view, provisional, {})
        texts = [text for text in shown.values() if text]
        return self.say("review", view, provisional, shown=texts, instruction=instruction)

    def reviewer_request(self, view: View, provisional: Decision) -> Request:
        review = self.condition.review
        assert review
        case = self.say("case", View(view.machine, view.configuration))
        messages = (
            Message("system", self.say("reviewer_system", rules=self.say("rules"))),
            Message("user", self.say("reviewer_request", view, provisional, case=case)),
        )
        model = self.condition.model if review.reviewer == "self" else review.reviewer
        return Request(messages, review.reviewer_sampling, model)

    @cached_property
    def _kinds(self) -> dict[str, str]:
        return {
            kind: self._cards[kind].description
            if kind in self._cards
            else self.say(f"kind_{kind.lower()}")
            for kind in self.form.needs
        }

    def _render(
        self,
        source: str,
        name: str,
        view: View | None,
        decision: Decision | None,
        own: dict[str, Any],
    ) -> str:
        variables = self._variables | own
        if view:
            variables |= _episode_variables(view, self.form.max_tool_uses)
        if decision:
            variables["decision"] = decision.model_dump()
        return render(source, name, variables)


def _machine_variables(machine: Machine) -> dict[str, Any]:
    mechanisms: dict[str, dict[str, list[dict[str, Any]]]] = {}
    for name, mechanism in machine.mechanisms.items():
        mechanisms[name] = {operation: [] for operation in machine.operations}
        for operation, rules in mechanism.items():
            for rule in rules:
                mechanisms[name][operation].append(rule.model_dump())
                if not rule.when:
                    break  # No later rule can apply.
    return {
        "state": {name: variable.model_dump() for name, variable in machine.state.items()},
        "reading": machine.reading,
        "operations": list(machine.operations),
        "mechanisms": mechanisms,
        "mechanism_names": list(mechanisms),
        "max_operations": machine.limits.operations_per_experiment,
        "max_experiments": machine.limits.experiments_per_episode,
    }


def _episode_variables(view: View, max_tool_uses: int) -> dict[str, Any]:
    configuration = view.configuration
    return {
        "prior": configuration.prior,
        "payoffs": configuration.payoffs,
        "setup_cost": configuration.cost.setup,
        "operation_cost": configuration.cost.per_operation,
        "spent": view.spent,
        "experiments_left": view.experiments_left,
        "tool_uses_left": max_tool_uses - view.tool_uses,
        "tests": [{"operations": t.decision.operations, "value": t.reading} for t in view.tests],
    }
