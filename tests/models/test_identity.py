"""The hash of a callable is stored with its run, so a change in it would stop a resume."""

import importlib

from helpers import write

from dcf.models.python_agent import code_of

CALLABLES = """
import dataclasses, functools

@dataclasses.dataclass
class Settings:
    depth: int = 2
    words: frozenset = frozenset("ba")

class Counting:
    limit: int = 3

    def __init__(self):
        self.name, self.settings, self.seen = "one", Settings(), []

    def __call__(self, messages):
        self.seen.append(messages)

def asked(messages, style, times=1.5): ...

def around(inner, table):
    def agent(messages):
        return inner(messages, table)
    return agent

instance = Counting()
method = Counting().__call__
partial = functools.partial(asked, style="brief")
closure = around(asked, {"a": [1, None], "b": (object(), True)})
"""


def test_a_callables_hash_is_the_one_that_stored_runs_hold(tmp_path, monkeypatch):
    write(tmp_path / "pinned_callables.py", CALLABLES)
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("pinned_callables")
    stored = {
        "instance": "028e2617505a",
        "method": "028e2617505a",
        "partial": "09654b26923f",
        "closure": "8438c2b711ed",
    }
    assert {name: code_of(getattr(module, name)).sha256[:12] for name in stored} == stored
