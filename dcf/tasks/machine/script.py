"""Everything that the harness says under one condition, rendered from the protocol's templates."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from dcf.episode.conversation import Reading
from dcf.episode.messages import Json, Message, Reply, Request, Situation
from dcf.episode.task import Consult, Script
from dcf.episode.templates import loose, render, variables_in
from dcf.episode.user_code import ToolCard
from dcf.protocol.schema import Condition, Protocol, ReplyLimits
from dcf.tasks.machine.environment import Machine
from dcf.tasks.machine.nearly_json import call_object
from dcf.tasks.machine.parser import Form, Rejection, read_reply
from dcf.tasks.machine.trajectory import AID_VARIABLES, PREDICT, Decision, Step, View

_NO_LIMITS = ReplyLimits()


class MachineScript(Script):
    def __init__(
        self,
        protocol: Protocol,
        condition: Condition,
        machine: Machine,
        cards: Mapping[str, ToolCard],
    ) -> None:
        super().__init__(protocol.templates, condition.sampling)
        self.machine = machine
        stages = list(condition.named_stages.values())
        self.ends_in_review = bool(stages and stages[-1].review)
        self.condition = condition
        self.retries = protocol.budgets.retries
        self.form = Form(protocol, condition, cards)
        self._replies = protocol.replies
        self._cards = {name.upper(): card for name, card in cards.items()}
        # Plain data only: a template can reach no method of ours through it.
        self._variables = _machine_variables(machine) | {
            "tools": list(self.form.tools),
            "kind_names": list(self.form.needs),
            "native_tools": protocol.replies == "tools",
            "max_tool_uses": protocol.budgets.tool_uses,
        }

    def fill(self, source: str, name: str, view: Any, decision: Any, own: Json) -> str:
        wanted = variables_in(source)
        if "rules" in wanted:
            own = own | {"rules": self._rules}
        if view and "case" in wanted:
            own = own | {"case": self.say("case", View(view.machine, view.configuration))}
        return super().fill(source, name, view, decision, own)

    def progress(self, view: View) -> Any:
        return [[test.decision.operations, test.reading] for test in view.tests]

    def variables(self, view: View | None, decision: Decision | None) -> Json:
        variables = dict(self._variables)
        if view:
            variables |= _episode_variables(view, self.form.max_tool_uses)
        if decision:
            variables["decision"] = decision.model_dump()
        return variables

    def facts(self, view: View, decision: Decision) -> Json:
        stated = decision.model_dump() | decision.other
        fields = {name: loose(stated.get(name)) for name in self.form.fields}
        return self.variables(view, decision) | fields

    @cached_property
    def _rules(self) -> str:
        return "\n\n".join(filter(None, [self.say("rules"), self.machine.rules_note]))

    @cached_property
    def system(self) -> str:
        native = self._replies == "tools"
        fields = {f: self.say(f"field_{f}") for f in self.form.fields if f != "kind" or not native}
        return self.say(
            "system",
            reply_format=self.say("reply_format", kinds=self._kinds, fields=fields),
            instruction=render(self.condition.instruction, "instruction", self._variables),
        )

    def opening(self, view: View) -> tuple[Message, ...]:
        return Message("system", self.system), Message("user", self.say("case", view))

    def request(self, messages: tuple[Message, ...], situation: Situation) -> Request:
        view = situation.view
        tools = tuple(tool for tool in self.form.tools if self.form.within_budget(tool, view))
        return replace(
            super().request(messages, replace(situation, tools=tools)),
            schema=self.form.schema(view) if self._replies == "json" else None,
            functions=self.form.functions(view, self._kinds) if self._replies == "tools" else (),
            limited=self.condition.reply_limits != _NO_LIMITS,
        )

    def read(self, reply: Reply, view: View) -> Reading:
        parsed = read_reply(reply, self.form, view)
        message, result = self._message(parsed.heard), parsed.result
        if isinstance(result, Rejection):
            return Reading(message, cause=result.cause, complaint=lambda: self.complaint(result))
        effect = result.move if result.is_move else None
        return Reading(message, result, effect, repaired=parsed.repaired)

    def complaint(self, rejection: Rejection) -> str:
        reason = self.say(
            f"error_{rejection.error}", field=rejection.field, allowed=rejection.allowed
        )
        return self.say("invalid", reason=reason)

    def aid(self, name: str, view: View, decision: Decision) -> str | None:
        if name not in AID_VARIABLES:
            return None
        return self.say(name, view, decision, **AID_VARIABLES[name](view, decision))

    async def use_tool(self, decision: Decision, view: View, consult: Consult) -> tuple[View, str]:
        tool = next(name for name in self.condition.tools if name.upper() == decision.kind)
        if tool == PREDICT:
            value = view.machine.run(str(decision.hypothesis), decision.operations)
            result = self.say("prediction", view, decision, value=value)
        else:
            result = await consult(tool, view, decision)
        view = view.after(Step(decision=decision, result=result))
        return view, self.say("tool_result", view, decision, result=result)

    def _message(self, reply: Reply) -> Message:
        text, calls = reply.text, reply.tool_calls
        if any(call_object(call) is None for call in calls):
            # Providers refuse a conversation that holds a broken call, so it goes back as text.
            text = "\n".join([text, *(f"{call.name} {call.arguments}" for call in calls)]).strip()
            calls = ()
        if not text.strip() and not calls:
            # litellm would drop an empty turn, or fill it with words of its own.
            text = self.say("empty_reply")
        return Message("assistant", text, calls, signatures=reply.signatures)

    @cached_property
    def _kinds(self) -> dict[str, str]:
        """The description of each kind of decision."""
        cards = self._cards
        return {
            kind: cards[kind].description if kind in cards else self.say(f"kind_{kind.lower()}")
            for kind in self.form.needs
        }


def _machine_variables(machine: Machine) -> Json:
    mechanisms: dict[str, dict[str, list[Json]]] = {}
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


def _episode_variables(view: View, max_tool_uses: int) -> Json:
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
