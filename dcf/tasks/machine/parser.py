"""From a reply to a decision, or to the reason why it is none."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from dcf.episode.messages import Cause, Json, Reply
from dcf.episode.thinking import separate
from dcf.files.text import well_formed
from dcf.tasks.machine.form import Form
from dcf.tasks.machine.nearly_json import (
    Conflicting,
    Found,
    call_object,
    find_decisions,
    is_one_object,
    is_padded_object,
    mended_call,
)
from dcf.tasks.machine.trajectory import ACT, TEST, Decision, View


@dataclass(frozen=True)
class Rejection:
    cause: Cause
    error: str
    """The template `error_<this>` explains it to the model."""
    field: str = ""
    allowed: tuple[str, ...] = ()


_NO_DECISION = Rejection("malformed", "no_decision")
_CONFLICT = Rejection("malformed", "conflict")
_FINAL_ANSWER = re.compile(r"final (?:answer|decision)(?: is)?[* ]*:(.*)", re.I | re.S)


@dataclass(frozen=True)
class Parsed:
    result: Decision | Rejection
    heard: Reply
    """The reply as it stands in the conversation from now on."""
    repaired: bool = False


def read_reply(reply: Reply, form: Form, view: View) -> Parsed:
    parts = separate(reply.text)
    calls = tuple(map(mended_call, reply.tool_calls))
    heard = reply.model_copy(update={"text": parts.answer, "tool_calls": calls})
    if not parts.answer.strip() and not calls and (misfiled := _misfiled_answer(reply)):
        heard = heard.model_copy(update={"text": misfiled})
    if parts.unended and not (parts.answer or calls) and reply.finish == "stop":
        return Parsed(_NO_DECISION, heard)
    if rejection := _ending(heard, parts.answer + reply.text[len(reply.text.rstrip()) :]):
        return Parsed(rejection, heard)
    found = Found(repaired=calls != reply.tool_calls) if calls else find_decisions(heard.text)
    objects = [call_object(call) for call in calls] or [*found.objects]
    mended = [_with_listed_operations(item) if item else None for item in objects]
    result = _NO_DECISION if found.broken else _agreed(mended, form, view)
    if isinstance(result, Rejection):
        return Parsed(result, heard)
    if _is_taken_back(result, found.tail):
        return Parsed(_CONFLICT, heard)
    return Parsed(result, heard, found.repaired or mended != objects)


def _ending(reply: Reply, written: str) -> Rejection | None:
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
    """Some servers file the whole answer as reasoning, or close a thought that was never opened."""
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
    """Two objects agree when they would have the same effect."""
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
    if number - number != 0:
        return None
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _text(value: Any) -> str | None:
    if value is None or value is Conflicting:
        return None
    text = value if isinstance(value, str) else json.dumps(value, default=lambda _: None)
    return well_formed(text).strip() or None
