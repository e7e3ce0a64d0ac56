"""Studies on a loopback server that plays both the model and its judges."""

import json
import random
import re

from helpers import protocol, write
from loopback import DIRECT, Say

import dcf

JUDGE = {"scorer": "judge", "rubric": "Is it good?"}


def judged(task, contrasts=None, size=40, conditions=("old", "new"), **settings):
    rows = ({"id": n, "q": f"Question {n}", "a": 7, "topic": n % 12} for n in range(size))
    write("items.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    if not isinstance(conditions, dict):
        conditions = {name: {"instruction": f"Be {name}."} for name in conditions}
    task = {"items": "items.jsonl", "prompt": "{{ q }}", **task}
    return protocol(conditions, task=task, **{"contrasts": contrasts or []} | settings)


def scripted(answer, grade=None, compare=None):
    """`answer` gets the item's number, the condition and dice. The judges get what they see."""

    def script(seen):
        system, text = (seen.body["messages"][n]["content"] for n in (0, -1))
        if found := re.search(r"(?s)Answer 1:\n(.*)\n\nAnswer 2:\n(.*?)\n\n", text):
            return Say(f"Better: {compare(*found.groups())}")
        if found := re.search(r"(?s)The answer to grade:\n(.*?)\n\n", text):
            return Say(f"Score: {float(grade(found[1])):g}")
        item = int(re.search(r"Question (\d+)", json.dumps(seen.body))[1])
        condition = re.match(r"Be (\w+)", system)
        return Say(answer(item, condition and condition[1], random.Random(seen.seed)))

    return script


def play(server, file, out="run", **options):
    return dcf.run_study(file, DIRECT, out=out, api_base=server.url, allow_code=True, **options)


def flags(server):
    return "--model", DIRECT, "--api-base", server.url, "--allow-code", "--price", "1,1"
