"""math-verify, in a process of its own: nothing else can stop SymPy in mid-calculation."""

import atexit
import json
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

TIME_LIMIT = 10
"""Seconds of CPU time for one comparison."""

_PROGRAM = Path(__file__).with_name("math_compare.py")

_lock = threading.Lock()
_workers: list["subprocess.Popen[str]"] = []


def are_equal(target: str, answer: str) -> bool | None:
    """Whether the two are equal. False if either cannot be read, and None past the time limit."""
    with _lock:
        worker = _workers.pop() if _workers else _start()
        assert worker.stdin and worker.stdout
        print(json.dumps([target, answer, TIME_LIMIT]), file=worker.stdin, flush=True)
        if not (line := worker.stdout.readline()):
            worker.communicate()
            return None
        _workers.append(worker)
        return bool(json.loads(line))


def _start() -> "subprocess.Popen[str]":
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    # Its own session, so that Ctrl-C is not taken for the time limit.
    worker = subprocess.Popen(
        [sys.executable, "-P", _PROGRAM], stderr=subprocess.DEVNULL, start_new_session=True, **pipes
    )
    atexit.register(worker.kill)
    if not (worker.stdout and worker.stdout.readline()):
        raise OSError("The scorer `math` could not load math-verify. Install dcf again.")
    return worker
