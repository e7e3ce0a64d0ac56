"""The form of a decision under one condition: its kinds and fields, as a schema or as functions."""

from collections.abc import Mapping
from dataclasses import dataclass

from dcf.episode.messages import Json
from dcf.episode.user_code import ToolCard
from dcf.protocol.schema import Condition, Protocol, ReplyLimits
from dcf.tasks.machine.trajectory import ACT, PREDICT, TEST, View


@dataclass(frozen=True)
class Form:
    needs: Mapping[str, tuple[str, ...]]
    """Each kind on offer, and the fields without which it is invalid."""
    declared: tuple[str, ...]
    limits: ReplyLimits
    max_tool_uses: int

    @classmethod
    def of(cls, protocol: Protocol, condition: Condition, cards: Mapping[str, ToolCard]) -> "Form":
        needs: dict[str, tuple[str, ...]] = {TEST: ("operations",), ACT: ("action",)}
        for tool in condition.tools:
            needs[tool.upper()] = (
                ("operations", "hypothesis") if tool == PREDICT else cards[tool].needs
            )
        return cls(needs, condition.fields, condition.reply_limits, protocol.budgets.tool_uses)

    @property
    def fields(self) -> tuple[str, ...]:
        """The declared fields, and any more that an offered tool needs."""
        needed = (field for fields in self.needs.values() for field in fields)
        return tuple(dict.fromkeys((*self.declared, *needed)))

    @property
    def tools(self) -> tuple[str, ...]:
        return tuple(kind for kind in self.needs if kind not in (TEST, ACT))

    def within_budget(self, kind: str, view: View) -> bool:
        if kind == TEST:
            return view.experiments_left > 0
        return kind == ACT or view.tool_uses < self.max_tool_uses

    def schema(self, view: View) -> Json:
        return self._object(self.fields, view, nullable_reading=True)

    def functions(self, view: View, descriptions: Mapping[str, str]) -> tuple[Json, ...]:
        return tuple(
            {
                "type": "function",
                "function": {
                    "name": kind,
                    "description": descriptions[kind],
                    "parameters": self._object(self._arguments(kind), view, nullable_reading=False),
                },
            }
            for kind in self._kinds(view)
        )

    def _kinds(self, view: View) -> list[str]:
        strict = self.limits.legal_moves_only
        return [kind for kind in self.needs if not strict or self.within_budget(kind, view)]

    def _arguments(self, kind: str) -> tuple[str, ...]:
        needs = self.needs[kind]
        unused = {"kind"} | (set() if "operations" in needs else {"operations", "expected_reading"})
        return tuple(dict.fromkeys(f for f in (*self.declared, *needs) if f not in unused))

    def _object(self, fields: tuple[str, ...], view: View, nullable_reading: bool) -> Json:
        """Unless `reply_limits` asks for more, this keeps to what every provider supports."""

        def choice(names: object) -> Json:
            return {"type": "string", "enum": names}

        reading: Json = {"type": "integer"}
        known: dict[str, Json] = {
            "kind": choice(self._kinds(view)),
            "hypothesis": choice(list(view.machine.mechanisms)),
            "action": choice(list(view.configuration.payoffs)),
            "operations": {"type": "array", "items": choice(list(view.machine.operations))},
            "expected_reading": {"anyOf": [reading, {"type": "null"}]}
            if nullable_reading
            else reading,
            "rationale": {"type": "string"},
        }
        if self.limits.rationale_length:
            known["rationale"]["maxLength"] = self.limits.rationale_length
        if self.limits.legal_moves_only:
            longest = view.machine.limits.operations_per_experiment
            known["operations"] |= {"minItems": 1, "maxItems": longest}
        return {
            "type": "object",
            "properties": {name: known.get(name, {"type": "string"}) for name in fields},
            "required": list(fields),
            "additionalProperties": False,
        }
