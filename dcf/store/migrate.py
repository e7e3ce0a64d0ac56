"""Stored data of earlier releases, as today's values. No other module knows of those releases.

Every release that wrote format 1 calls itself 0.1.0, so each function goes by the shape of the
data. It leaves today's data as it is, which lets one file hold the lines of several releases.
"""

import re
from collections.abc import Mapping
from typing import Any

Json = dict[str, Any]

_OVERRIDE = re.compile(r"(\S+) is (.+); in the protocol it is (.+)", re.S)
_SWEEP_SEED = re.compile(r"seed is \d+, derived for this run")
_UNSERVED = re.compile(
    r"^\(dcf: dcf records OpenAI's chat completions alone, and (.*?) is another API\.", re.M
)


def manifest(data: Json) -> Json:
    deviations = list(map(_deviation, data.get("deviations", ())))
    return {"reading_rules": 1} | data | {"deviations": deviations}


def _deviation(data: Json) -> Json:
    """A deviation's setting and values were once kept only in its sentence."""
    if "setting" in data:
        return data
    if found := _OVERRIDE.fullmatch(data["text"]):
        return data | {"setting": found[1], "values": (found[3], found[2])}
    if _SWEEP_SEED.match(data["text"]):
        return data | {"setting": "seed"}
    return data


def reply(data: Json) -> Json:
    """Several of a reply's fields were once kept under `carried`, or within an agent's `stderr`."""
    if calls := data.get("tool_calls"):
        data = data | {"tool_calls": [{"signatures": c.get("carried", {})} | c for c in calls]}
    if agent := data.get("agent"):
        data = data | {"agent": {"unserved": _UNSERVED.findall(agent.get("stderr", ""))} | agent}
    if not (carried := data.get("carried")):
        return data
    if "response" in carried:
        return data | {"response": {"status": carried["status"], "body": carried["response"]}}
    if carried.keys() & {"steps", "result"}:
        return data | {"trace": carried}
    if "score" in carried:
        return data | {"score": carried["score"]}
    return data | {"signatures": carried}


def has_no_digest(reading_rules: int, line: Json) -> bool:
    """Whether an episode's line is from a release that stored it without a digest."""
    return reading_rules < 3 and "check" not in line


def trajectory(line: Json, reading_rules: int, calls: Mapping[Any, Any]) -> Json:
    """An episode once had a single score. `calls` holds the journal's records, by place."""
    if isinstance(line.get("scores"), dict):
        return line
    line = line | {"scores": {"score": line["utility"]}, "stage_scores": line.get("scores", ())}
    if reading_rules < 3:
        line["guessed"] = None  # Those rules did not tell a stated answer from a guess.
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
