"""Small studies of agents that work in a folder."""

import json
import sys
from pathlib import Path

from helpers import protocol, write

import dcf
from dcf.store.folder import read_run

PASSES = ["sh", "test.sh"]
SOLVES = "echo right > answer.txt"
ASKS = """
import json, os, sys, urllib.request
def ask(text):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}).encode()
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    reply = json.load(urllib.request.urlopen(urllib.request.Request(url, body, headers)))
    return reply["choices"][0]["message"]["content"]
"""


def shell(script, *arguments, **settings):
    return {"agent": {"command": ["sh", "-c", script, "sh", *arguments], **settings}}


def coding(conditions, count=2, scorer=None, task=None, **settings):
    """Each task is solved by an answer.txt that says `right`."""
    for number in range(1, count + 1):
        for name, text in {
            "start/answer.txt": "wrong\n",
            "start/notes/read.me": f"Task {number}\n",
            "tests/test.sh": "grep -x right answer.txt || { echo It is wrong.; exit 1; }\n",
        }.items():
            (path := Path(f"tasks/t{number}/{name}")).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
    rows = ({"id": f"t{n}", "ask": f"Mend {n}."} for n in range(1, count + 1))
    write("tasks.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows))
    task = {
        "items": "tasks.jsonl",
        "prompt": "{{ ask }}",
        "workspace": "tasks/{{ id }}/start",
        "scorer": {"check": PASSES, "files": "tasks/{{ id }}/tests"} | (scorer or {}),
    } | (task or {})
    return protocol(conditions, task=task, **settings)


def run(file, model="sim/noisy", **options):
    return dcf.run_study(file, model, **{"out": "run", "allow_code": True} | options)


def scores(folder="run"):
    return {name: each.score for name, each in dcf.analyze(folder).conditions.items()}


def replies(field):
    calls = read_run(Path("run")).journal.calls.values()
    return [call.reply for call in calls if getattr(call.reply, field)]


PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
TESTS = """
import unittest
from work import f
class Test(unittest.TestCase):
    def test_one(self): self.assertEqual(f(), 1)
    def test_two(self): self.assertTrue(f())
"""


def put(files, under="."):
    for name, text in files.items():
        (path := Path(under, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def python_tasks(conditions, more=None, check=PYTEST, task=None, **scorer):
    """One task, which is to make f() in work.py return 1. Its tests are in the workspace."""
    start = {"start/work.py": "def f(): return 0", "start/test_work.py": TESTS}
    put(start | {"solution/work.py": "def f(): return 1"} | (more or {}))
    write("tasks.jsonl", json.dumps({"id": "t1", "ask": "Mend f."}))
    usual = {"items": "tasks.jsonl", "prompt": "{{ ask }}", "workspace": "start"}
    usual |= {"solution": "solution", "scorer": {"check": check, **scorer}}
    return protocol(conditions, task=usual | (task or {}))
