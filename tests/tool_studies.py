"""An agent with a search tool, and scripted models that use it well or badly."""

import json
import random
import sys
from collections import Counter

from agent_studies import agents, number_in
from helpers import protocol, run_on
from loopback import Say

import dcf

AGENT = """
turns = [{"role": "user", "content": question}]
tools = [{"type": "function", "function": {"name": name}} for name in ("search", "clock")]
seed = {"seed": 7} if "--seed" in sys.argv else {}
for _ in range(3):
    said = post({"messages": turns, "tools": tools, **seed})[1]["choices"][0]["message"]
    if "tool_calls" not in said or "--drops" in sys.argv:
        break
    result = {"role": "tool", "tool_call_id": "call_0", "content": "Found."}
    turns += [said, result | {"role": "user"} if "--pastes" in sys.argv else result]
print(said["content"] or "It is -1.")
"""
SEARCH = Say(calls=[("search", {})])
TASK = {"items": "items.jsonl", "prompt": "{{ q }}", "target": "a", "scorer": "number"}
COMMAND = [sys.executable, "-S", "agent.py"]


def twins(count, *arguments, task=TASK, **settings):
    agents(AGENT, count)
    conditions = {"plain": {}, "blind": {"intervene": {"withhold_result": "search"}}}
    usual = {
        "defaults": {"agent": {"command": [*COMMAND, *arguments]}},
        "share": True,
        "probe": True,
    }
    return protocol(conditions, task=task, contrasts="plain - blind", **usual | settings)


def model(with_result, without, calls=lambda item: True):
    """Its answers are right with these chances."""
    asked = Counter()

    def script(seen):
        item = number_in(seen)
        if len(seen.turns) == 1 and calls(item):
            return SEARCH
        asked[request := json.dumps(seen.turns)] += 1
        dice = random.Random(f"{request} {asked[request]}")
        chance = with_result if seen.turns[-1]["content"] == "Found." else without
        return Say(f"It is {item if dice.random() < chance else -1}.")

    return script


def studied(server, script, file, **options):
    server.script = script
    return dcf.analyze(run_on(server, file=file, allow_code=True, **{"concurrency": 4} | options))
