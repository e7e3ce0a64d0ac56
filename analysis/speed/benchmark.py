"""Time whole processes that play the same two-call episodes against one loopback server.

    python analysis/speed/benchmark.py [--episodes 360 3600] [--latency 0 0.5] [--repeats 3]

Needs the `dev` and `inspect` extras, on Linux. dcf's time includes its analysis.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from urllib.request import urlopen

from rivals import CONCURRENCY, LISTED_MODEL

HERE = Path(__file__).resolve().parent
DCF = Path(sys.executable).with_name("dcf")
EPISODES_A_BLOCK = 36
PLAYERS = ["direct", "litellm", "bare", "inspect"]
AGENTS_CALLS = [
    ("chat/completions", LISTED_MODEL),
    ("responses", "openai/responses/gpt-5.4-nano"),
    ("responses stream", "openai/responses/gpt-5.4-nano"),
    ("responses stream", LISTED_MODEL),
    ("messages", "anthropic/claude-haiku-4-5"),
    ("messages stream", "anthropic/claude-haiku-4-5"),
    ("messages stream", LISTED_MODEL),
    ("embeddings", LISTED_MODEL),
    # These two go through litellm.
    ("chat/completions", "anthropic/claude-haiku-4-5"),
    ("responses", "anthropic/claude-haiku-4-5"),
]


@contextmanager
def serving(latency: float) -> Iterator[str]:
    command = [sys.executable, HERE / "server.py", str(latency)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f"http://127.0.0.1:{server.stdout.readline().strip()}"
        finally:
            server.terminate()


def timed(folder: Path, *command: object) -> tuple[float, float]:
    """Seconds and peak megabytes."""
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def one_round(url: str, episodes: int, players: list[str]) -> dict[str, float]:
    figures = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        study = [DCF, "run-study", "explicit-falsification", "--api-base", url]
        study += ["--blocks", episodes // EPISODES_A_BLOCK, "--concurrency", CONCURRENCY]
        rival = [sys.executable, HERE / "rivals.py"]
        commands = {
            "direct": [*study, "--model", "openai/scripted", "--out", "run"],
            "litellm": [*study, "--model", LISTED_MODEL, "--out", "through"],
            "bare": [*rival, "bare", url, "episodes.json"],
            "inspect": [*rival, "inspect", url, "episodes.json"],
        }
        for label in dict.fromkeys(["direct", *players]):
            figures[f"{label}, s"], figures[f"{label}, MB"] = timed(folder, *commands[label])
            assert json.load(urlopen(f"{url}/served")) == 2 * episodes, label
            if label == "direct":
                subprocess.run([*rival, "prepare", "run", "episodes.json"], cwd=folder, check=True)
        figures["run folder, MB"] = sum(p.stat().st_size for p in (folder / "run").iterdir()) / 1e6
        figures["analyze, s"], _ = timed(folder, DCF, "analyze", "run")
    return figures


def endpoint_overhead(url: str, call: str, model: str) -> dict[str, float]:
    """An agent's median call in milliseconds, straight to the server and through dcf."""
    agent = [sys.executable, str(HERE / "agent.py"), *call.split()]
    straight = subprocess.check_output(
        agent, env={"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"}
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "item.jsonl").write_text('{"answer": 0}')
        task = {"items": "item.jsonl", "prompt": "Go.", "target": "answer", "scorer": "number"}
        models = {"embedder": "openai/text-embedding-3-small"} if call == "embeddings" else {}
        conditions = {"timed": {"agent": {"command": agent, "calls": 1000, "models": models}}}
        study = {"format": 1, "name": "timed", "task": task, "conditions": conditions}
        (folder / "study.yaml").write_text(json.dumps(study))
        flags = ["--model", model, "--api-base", url, "--allow-code", "--out", "run"]
        timed(folder, DCF, "run-study", "study.yaml", *flags)
        through = json.loads((folder / "run/trajectories.jsonl").read_text())["answer"]
    return {"straight, ms": float(straight), "through dcf, ms": float(through)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, nargs="*", default=[360, 3600])
    parser.add_argument("--latency", type=float, nargs="+", default=[0, 0.5])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--players", nargs="*", choices=PLAYERS, default=PLAYERS)
    options = parser.parse_args()
    with serving(0) as url:
        for call, model in AGENTS_CALLS:
            print(f"{call} on {model}:", endpoint_overhead(url, call, model), flush=True)
    for latency in options.latency:
        for episodes in options.episodes:
            rounds = defaultdict(list)
            with serving(latency) as url:
                for _ in range(options.repeats):
                    for name, value in one_round(url, episodes, options.players).items():
                        rounds[name].append(value)
            medians = {name: median(values) for name, values in rounds.items()}
            if latency:
                medians["floor, s"] = 2 * episodes * latency / CONCURRENCY
            for ours, rival in (("direct", "inspect"), ("direct", "floor"), ("litellm", "bare")):
                if f"{ours}, s" in medians and f"{rival}, s" in medians:
                    medians[f"{ours} / {rival}"] = medians[f"{ours}, s"] / medians[f"{rival}, s"]
            print(f"{episodes} episodes, latency {latency:g} s")
            print(
                *(f"  {name}: {value:.2f}" for name, value in medians.items()), sep="\n", flush=True
            )


if __name__ == "__main__":
    main()
