"""The form of a decision, and reading a reply as a decision or as the reason why it is none."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dcf.episode.messages import Cause, Json, Reply
from dcf.episode.thinking import separate
from dcf.episode.user_code import ToolCard
from dcf.files.text import well_formed
from dcf.protocol.schema import Condition, Protocol
from dcf.tasks.machine.nearly_json import (
    Conflicting,
    FoundDecisions,
    call_object,
    find_decisions,
    is_one_object,
    is_padded_object,
    mended_call,
)
from dcf.tasks.machine.trajectory import ACT, PREDICT, TEST, Decision, View

_PREDICT_NEEDS = ("operations", "hypothesis")
_FINAL_ANSWER = re.compile(r"final (?:answer|decision)(?: is)?[* ]*:(.*)", re.I | re.S)


class Form:
    """A decision's kinds and fields under one condition, as a schema or as functions."""

    def __init__(
        self, protocol: Protocol, condition: Condition, cards: Mapping[str, ToolCard]
    ) -> None:
        self.needs: dict[str, tuple[str, ...]] = {TEST: ("operations",), ACT: ("action",)}
        """Each kind on offer, and the fields without which it is invalid."""
        for tool in condition.tools:
            self.needs[tool.upper()] = _PREDICT_NEEDS if tool == PREDICT else cards[tool].needs
        needed = [field for fields in self.needs.values() for field in fields]
        self.fields = tuple(dict.fromkeys((*condition.fields, *needed)))
        """The declared fields, and any more that an offered tool needs."""
        self.tools = tuple(tool.upper() for tool in condition.tools)
        self.max_tool_uses = protocol.budgets.tool_uses
        self._declared = condition.fields
        self._limits = condition.reply_limits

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
        strict = self._limits.legal_moves_only
        return [kind for kind in self.needs if not strict or self.within_budget(kind, view)]

    def _arguments(self, kind: str) -> tuple[str, ...]:
        needs = self.needs[kind]
        unused = ["kind"] if "operations" in needs else ["kind", "operations", "expected_reading"]
        return tuple(dict.fromkeys(f for f in (*self._declared, *needs) if f not in unused))

    def _object(self, fields: tuple[str, ...], view: View, nullable_reading: bool) -> Json:
        """An object's schema, within what every provider supports unless `reply_limits` is set."""

        def choice(names: object) -> Json:
            return {"type": "string", "enum": names}

        reading: Json = {"type": "integer"}
        if nullable_reading:
            reading = {"anyOf": [reading, {"type": "null"}]}
        known: dict[str, Json] = {
            "kind": choice(self._kinds(view)),
            "hypothesis": choice(list(view.machine.mechanisms)),
            "action": choice(list(view.configuration.payoffs)),
            "operations": {"type": "array", "items": choice(list(view.machine.operations))},
            "expected_reading": reading,
            "rationale": {"type": "string"},
        }
        if self._limits.rationale_length:
            known["rationale"]["maxLength"] = self._limits.rationale_length
        if self._limits.legal_moves_only:
            longest = view.machine.limits.operations_per_experiment
            known["operations"] |= {"minItems": 1, "maxItems": longest}
        return {
            "type": "object",
            "properties": {name: known.get(name, {"type": "string"}) for name in fields},
            "required": list(fields),
            "additionalProperties": False,
        }


@dataclass(frozen=True)
class Rejection:
    cause: Cause
    error: str
    """The name of the template, after `error_`, that explains the fault to the model."""
    field: str = ""
    allowed: tuple[str, ...] = ()


_NO_DECISION = Rejection("malformed", "no_decision")
_CONFLICT = Rejection("malformed", "conflict")


@dataclass(frozen=True)
class ParsedReply:
    result: Decision | Rejection
    heard: Reply
    """The reply as it stands in the conversation from now on."""
    repaired: bool = False


def read_reply(reply: Reply, form: Form, view: View) -> ParsedReply:
    parts = separate(reply.text)
    calls = tuple(map(mended_call, reply.tool_calls))
    text = parts.answer
    if not text.strip() and not calls:
        text = _misfiled_answer(reply) or text
    heard = reply.model_copy(update={"text": text, "tool_calls": calls})
    if parts.unended and not (parts.answer or calls) and reply.finish == "stop":
        return ParsedReply(_NO_DECISION, heard)
    padding = reply.text[len(reply.text.rstrip()) :]
    if rejection := _bad_ending(heard, parts.answer + padding):
        return ParsedReply(rejection, heard)
    found = FoundDecisions(repaired=calls != reply.tool_calls) if calls else find_decisions(text)
    objects = [call_object(call) for call in calls] or [*found.objects]
    mended = [_with_listed_operations(item) if item else None for item in objects]
    result = _NO_DECISION if found.broken else _agreed(mended, form, view)
    if isinstance(result, Rejection):
        return ParsedReply(result, heard)
    if _is_taken_back(result, found.tail):
        return ParsedReply(_CONFLICT, heard)
    return ParsedReply(result, heard, found.repaired or mended != objects)


def _bad_ending(reply: Reply, written: str) -> Rejection | None:
    if reply.finish == "refused":
        return Rejection("refused", "refused")
    if reply.finish == "cut_off" and not is_padded_object(written):
        return Rejection("cut_off", "cut_off")
    if reply.finish == "malformed":
        return _NO_DECISION
    if not reply.text.strip() and not reply.tool_calls:
        return Rejection("empty", "empty")
    return None


def _misfiled_answer(reply: Reply) -> str | None:
    """An answer that a server filed as reasoning, or closed as a thought that it never opened."""
    text = reply.text.strip().removesuffix("</think>") or reply.thinking
    is_decision = is_one_object(text) and len(find_decisions(text).objects) == 1
    return text.strip() if reply.finish == "stop" and is_decision else None


def _with_listed_operations(data: Json) -> Json:
    given = data.get("operations")
    if isinstance(given, str) and given.lstrip().startswith("["):
        return data | {"operations": re.findall(r"\w[\w .+-]*", given)}
    return data


def _is_taken_back(decision: Decision, tail: str) -> bool:
    """Whether the object was a draft, and the words after it give a final answer of their own."""
    final = _FINAL_ANSWER.search(tail)
    move = decision.move if decision.kind == ACT else " ".join(decision.operations)
    if not final or not decision.is_move or re.search("above|same", final[1]):
        return False
    stated, meant = (re.sub(r"[\W_]+", " ", str(text)).casefold() for text in (final[1], move))
    return f" {meant} " not in f" {stated} "


def _agreed(objects: Sequence[Json | None], form: Form, view: View) -> Decision | Rejection:
    readings = [_decision(item, form, view) if item else _NO_DECISION for item in objects]
    if not readings:
        return _NO_DECISION
    if len({_substance(reading, form) for reading in readings}) > 1:
        return _CONFLICT
    return readings[-1]


def _substance(reading: Decision | Rejection, form: Form) -> object:
    """The parts of a decision that have an effect, on which two objects must agree."""
    if isinstance(reading, Rejection):
        return reading
    stated = reading.model_dump() | reading.other
    return reading.kind, *(stated[field] for field in form.needs[reading.kind])


def _decision(data: Json, form: Form, view: View) -> Decision | Rejection:
    names = {
        "kind": tuple(form.needs),
        "hypothesis": tuple(view.machine.mechanisms),
        "action": tuple(view.configuration.payoffs),
        "operations": view.machine.operations,
    }
    kind = _named(data["kind"], names["kind"])
    stated: Json = {
        field: _named(data.get(field), names[field]) for field in ("hypothesis", "action")
    }
    stated |= {"kind": kind, "operations": _operations(data.get("operations"), names["operations"])}
    other = {
        field: text
        for field in form.fields
        if field not in Decision.model_fields and (text := _text(data.get(field.casefold())))
    }
    needs = form.needs[kind] if kind else ()
    for field in ("kind", *needs):
        if (stated | other).get(field):
            continue
        given = data.get(field)
        if given is Conflicting:
            return _CONFLICT
        if given and isinstance(given, str | list if field == "operations" else str):
            return Rejection("illegal", "unknown", field, names.get(field, ()))
        return Rejection("malformed", "missing", field)
    assert kind
    if not form.within_budget(kind, view):
        return Rejection("over_budget", "no_experiments" if kind == TEST else "no_tool_uses")
    if "operations" not in needs:
        stated["operations"] = ()
    if len(stated["operations"]) > view.machine.limits.operations_per_experiment:
        return Rejection("over_budget", "too_long")
    return Decision(
        **stated,
        expected_reading=None if kind == ACT else _number(data.get("expected_reading")),
        rationale=_text(data.get("rationale")),
        other=other,
    )


def _named(value: Any, names: Iterable[str]) -> str | None:
    """The name meant: case never matters, nor a space for an underscore."""
    if isinstance(value, bool) or not isinstance(value, str | int):
        return None
    word = str(value).strip().casefold()
    folded = {name.casefold(): name for name in names}
    return folded.get(word) or folded.get(re.sub(r"[\s-]+", "_", word))


def _operations(value: Any, names: tuple[str, ...]) -> tuple[str, ...]:
    words: list[Any] = []
    for item in value if isinstance(value, list) else [value]:
        whole = not isinstance(item, str) or _named(item, names)
        words += [item] if whole else re.findall(r"[^\s,;]+", item)
    operations = [_named(word, names) for word in words]
    return () if None in operations else tuple(map(str, operations))


def _number(value: Any) -> int | float | None:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    if not math.isfinite(number):
        return None
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _text(value: Any) -> str | None:
    if value is None or value is Conflicting:
        return None
    text = value if isinstance(value, str) else json.dumps(value, default=lambda _: None)
    return well_formed(text).strip() or None
