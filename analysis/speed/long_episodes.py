"""How the journal and the run time grow with the length of an agent's episode."""

import statistics
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import dcf

AGENT = """
import http.client, json, os, sys
from urllib.parse import urlsplit

address = urlsplit(os.environ["OPENAI_BASE_URL"])
line = http.client.HTTPConnection(address.hostname, address.port)
key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
turns = [{"role": "user", "content": sys.stdin.read()}]
for number in range(int(sys.argv[1])):
    line.request("POST", "/v1/chat/completions", json.dumps({"messages": turns}), key)
    turns.append(json.load(line.getresponse())["choices"][0]["message"])
    turns.append({"role": "user", "content": f"Result {number}: " + "text " * 100})
print(1)
"""
STUDY = """
format: 1
name: long
task: {items: items.jsonl, prompt: "{{ q }}", target: a, scorer: number}
conditions: {only: {agent: {command: [python, agent.py, "CALLS"], calls: CALLS}}}
"""


def measure(calls: int, number: int) -> tuple[float, int]:
    Path("study.yaml").write_text(STUDY.replace("CALLS", str(calls)))
    started = time.perf_counter()
    run = dcf.run_study("study.yaml", allow_code=True, out=f"run-{calls}-{number}")
    return time.perf_counter() - started, (run / "journal.jsonl").stat().st_size


def main(rounds: int) -> None:
    Path("agent.py").write_text(AGENT)
    Path("items.jsonl").write_text('{"q": "Go.", "a": 1}\n')
    measure(1, 0)  # The first run loads the libraries.
    print("calls  seconds  journal (KB), on a simulated model")
    for calls in (20, 200):
        times, sizes = zip(*(measure(calls, number) for number in range(rounds)), strict=True)
        print(f"{calls:5}  {statistics.median(times):7.2f}  {sizes[0] / 1000:7.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        main(int(sys.argv[1]) if sys.argv[1:] else 5)
