"""Stored data of earlier releases, as today's values. No other module knows of those releases.

Every release that wrote format 1 calls itself 0.1.0, so each function goes by the shape of the
data. It leaves today's data as it is, which lets one file hold the lines of several releases.
"""

import re
from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any

from dcf.episode.messages import Json, essence
from dcf.episode.place import Place, Samples
from dcf.protocol.schema import Protocol
from dcf.store.blobs import unpack
from dcf.store.records import Attempt, CallRecord

_OVERRIDE = re.compile(r"(\S+) is (.+); in the protocol it is (.+)", re.S)
_SWEEP_SEED = re.compile(r"seed is \d+, derived for this run")
_UNSERVED = re.compile(
    r"^\(dcf: dcf records OpenAI's chat completions alone, and (.*?) is another API\.", re.M
)


def manifest(data: Json) -> Json:
    """The first release named no reading rules, and hashed a Python callable in another way."""
    data = {"reading_rules": 1} | data
    for start in data["sittings"]:
        start.setdefault("callable_is_comparable", data["reading_rules"] > 1)
        for route in start["routes"].values():
            route.setdefault("unsupported", route.get("bends", ()))
    return data | {"deviations": list(map(_deviation, data.get("deviations", ())))}


def _deviation(data: Json) -> Json:
    """A deviation's setting and values were once kept only in its sentence."""
    if "setting" in data:
        return data
    if found := _OVERRIDE.fullmatch(data["text"]):
        return data | {"setting": found[1], "values": (found[3], found[2])}
    if _SWEEP_SEED.match(data["text"]):
        return data | {"setting": "seed"}
    return data


def as_it_began(asked: Protocol, stored: Protocol) -> Protocol:
    """The protocol with which to resume a run. `hard-benchmark` once meant other machines."""
    was, now = stored.model_dump(mode="json"), asked.model_dump(mode="json")
    old, new = was.get("generator") or {}, now.get("generator") or {}
    if (old.get("depth"), old.get("lead"), new.get("search_lead")) != (9, 7, 12):
        return asked
    version = stored.version if asked.name == "hard-benchmark" else asked.version
    return asked.model_copy(update={"setup": stored.setup, "version": version})


def call(line: Json, reply: Json) -> Json:
    """A call's line, with its reply. A check was once stored as if it were a user's code."""
    model = "dcf" if line["model"] == "extension:dcf:workspaces" else line["model"]
    return line | {"model": model, "reply": _reply(reply)}


def _reply(data: Json) -> Json:
    """Several of a reply's fields were once kept under `carried`, or within an agent's `stderr`."""
    if calls := data.get("tool_calls"):
        data = data | {"tool_calls": [{"signatures": c.get("carried", {})} | c for c in calls]}
    if agent := data.get("agent"):
        data = data | {"agent": {"unserved": _UNSERVED.findall(agent.get("stderr", ""))} | agent}
    carried: Json = data.get("carried") or {}
    if not carried:
        return data
    if "response" in carried:
        return data | {"response": {"status": carried["status"], "body": carried["response"]}}
    if carried.keys() & {"steps", "result"}:
        return data | {"trace": carried}
    if "score" in carried:
        return data | carried
    return data | {"signatures": carried}


def move_agents_calls(
    calls: dict[Place, CallRecord], attempts: list[Attempt], blobs: Json
) -> dict[str, Place]:
    """An agent's call was once placed by its whole request, with fields such as `user`.

    Each such call moves to the place that the same request has today. Returns the moves.
    """
    moved: dict[str, Place] = {}
    for record in list(calls.values()):
        fields = blobs.get(record.request, {})
        if record.role != "agent" or essence(fields) == fields:
            continue
        try:
            request = essence(unpack(record.request, blobs))
        except KeyError:
            continue  # The request is damaged, which `dcf repair` deals with.
        samples = Samples.of_agent(record.place.holders[-1], request)
        place = next(each for each in map(samples.at, count(1)) if each not in calls)
        moved[record.place] = place
        calls[place] = calls.pop(record.place).model_copy(update={"place": place})
    if not moved:
        return moved
    for place, record in calls.items():
        if agent := record.reply.agent:
            agent = agent.model_copy(update={"calls": tuple(_now(agent.calls, moved))})
            reply = record.reply.model_copy(update={"agent": agent})
            calls[place] = record.model_copy(update={"reply": reply})
    attempts[:] = [a.model_copy(update={"place": moved.get(a.place, a.place)}) for a in attempts]
    return moved


def _now(places: Iterable[str], moved: Mapping[str, Place]) -> list[str]:
    return [moved.get(place, place) for place in places]


def has_no_digest(reading_rules: int, line: Json) -> bool:
    """Whether an episode's line is from a release that stored it without a digest."""
    return reading_rules < 3 and "check" not in line


def trajectory(
    line: Json, reading_rules: int, calls: Mapping[Place, CallRecord], moved: Mapping[str, Place]
) -> Json:
    """An episode once had a single score, and `scores` held those before its stages."""
    if isinstance(line.get("scores"), dict):
        return line
    line = line | {"scores": {"score": line["utility"]}, "stage_scores": line.get("scores", ())}
    for part in (line, *line.get("stages", ())):
        part["calls"] = _now(part.get("calls", ()), moved)
    if reading_rules < 3:
        line["guessed"] = None  # Those rules did not tell a stated answer from a guess.
    if {"sample", "debater", "stage"}.intersection(line.get("roles", ())):
        line["side_by_side"] = None
    if "roles" in line:
        return line
    is_code = [p in calls and calls[p].model.startswith("extension:") for p in line["calls"]]
    return line | _roles_and_stages(line, is_code)


def _roles_and_stages(line: Json, is_code: list[bool]) -> Json:
    """The first release had the machine and one stage, a review, which its steps describe."""
    places = line["calls"]
    roles = {number: "tool" if code else "draft" for number, code in enumerate(is_code, 1)}
    reviews = [step["review"] for step in line["steps"] if "review" in step]
    starts = [_name_the_calls_before(review, roles) for review in reviews]
    invalid = {each["call"]: each.get("in_review") for each in line.get("invalid", ())}
    free_text = [number for number, role in roles.items() if role != "draft"]
    valid = [number for number in roles if number not in invalid and number not in free_text]

    stages: list[Json] = []
    used = 0
    for step in line["steps"]:
        # Each step took one valid reply, and each review that did not fail took another.
        used += 1
        if not (review := step.get("review")):
            continue
        used += not review.get("failed")
        following = valid[used] if used < len(valid) else len(places) + 1
        failed_tries = [n for n, in_review in invalid.items() if in_review and n < following]
        last = max([valid[used - 1], *failed_tries])
        for number in range(review["call"], last + 1):
            if roles[number] == "draft":
                roles[number] = "review"
        stages.append(
            {
                "name": "review",
                "decision": len(stages) + 1,
                "before": _move(review["provisional"]),
                "after": _move(step["decision"]),
                "failed": review.get("failed", False),
                "calls": places[starts[len(stages)] - 1 : last],
                "shown": review.get("shown", {}),
                "shown_in": places[review["call"] - 1],
            }
        )
    return {"roles": list(roles.values()), "free_text": free_text, "stages": stages}


def _name_the_calls_before(review: Json, roles: dict[int, str]) -> int:
    """Give a review's aids and reviewer their roles, and return the number of its first call."""
    first: int = review["call"]
    if "advice" in review.get("shown", {}):
        first -= 1
        roles[first] = "reviewer"
    while roles[first - 1] == "tool":
        first -= 1
        roles[first] = "aid"
    return first


def _move(decision: Json) -> Any:
    return decision["action"] if decision["kind"] == "ACT" else decision["operations"]
