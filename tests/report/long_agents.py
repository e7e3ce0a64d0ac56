"""Studies of a coding agent that makes many calls, and gets long results from its tools."""

import json
import sys
from pathlib import Path

from agent_studies import LIGHT_AGENT, number_in
from helpers import protocol, write
from loopback import DIRECT, Say

import dcf

HOSTILE = "</script><img src=x onerror=alert(1)> [bold]x[/] \x1b[2J $a_b$"
_AGENT = """
import random
warned_after, lines, hostile = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
tools = [{"type": "function", "function": {"name": name}} for name in ("read", "search")]
messages = [{"role": "user", "content": question}]
while True:
    said = post({"model": "m", "messages": messages, "tools": tools})[1]["choices"][0]["message"]
    if not said.get("tool_calls"):
        break
    call, dice = len(messages) // 2 + 1, random.Random(question + str(len(messages)))
    result = [f"Result {call}. {hostile}", *(f"{dice.getrandbits(200):x}" for _ in range(lines))]
    result += ["Careful now."] * (call == warned_after)
    answer = {"role": "tool", "tool_call_id": "call_0", "content": "\\n".join(result)}
    messages += [said, answer]
open("answer.txt", "w").write(said["content"] + "\\n" + hostile + "\\n")
print("I wrote the answer.")
"""


def long_run(server, items, calls, warned_after, lines=100, **settings):
    """`warned_after` has, for each condition, the call whose result ends in a warning, or 0.

    The model searches on every third item, and gets the answer right only after a warning.
    """

    def model(seen):
        if seen.replies_so_far < calls - 1:
            searches = number_in(seen) % 3 == 0 and seen.replies_so_far == 1
            return Say(calls=[("search" if searches else "read", {"part": seen.replies_so_far})])
        return Say("right" if "Careful now." in json.dumps(seen.turns) else "wrong")

    server.script = model
    Path("start").mkdir()
    write("start/answer.txt", "none\n")
    write("agent.py", LIGHT_AGENT + _AGENT)
    rows = ({"id": f"t{n}", "q": f"Item {n}."} for n in range(items))
    write("items.jsonl", "\n".join(map(json.dumps, rows)))
    check = {"check": ["sh", "-c", "cat answer.txt; grep -qx right answer.txt"]}
    task = {"items": "items.jsonl", "prompt": "{{ q }}", "workspace": "start", "scorer": check}
    command = [sys.executable, "-S", "agent.py"]
    conditions = {
        name: {
            "agent": {"command": [*command, str(call), str(lines), HOSTILE]},
            "watch": {"warning": "Careful now"},
        }
        for name, call in warned_after.items()
    }
    file = protocol(conditions, task=task, **settings)
    return dcf.run_study(file, DIRECT, out="run", api_base=server.url, allow_code=True)
