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

HERE = Path(__file__).resolve().parent
DCF = Path(sys.executable).with_name("dcf")
EPISODES_A_BLOCK = 36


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


def write_episodes(folder: Path) -> None:
    """dcf's own requests, for the rivals to send."""
    from dcf.run.folder import read_run

    run = read_run(folder / "run")
    episodes = []
    for trajectory in run.trajectories:
        request = run.journal.request(trajectory.calls[-1])
        *opening, _, reading = request["messages"]
        schema = request["form"]["schema"]
        episodes.append({"opening": opening, "reading": reading["content"], "schema": schema})
    (folder / "episodes.json").write_text(json.dumps(episodes))


def one_round(url: str, episodes: int) -> dict[str, float]:
    figures = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        study = [DCF, "run-study", "explicit-falsification", "--model", "openai/scripted"]
        study += ["--api-base", url, "--blocks", episodes // EPISODES_A_BLOCK]
        rival = [sys.executable, HERE / "rivals.py"]
        for label, command in {
            "dcf": [*study, "--concurrency", 32, "--out", "run"],
            "bare loop": [*rival, "bare", url, "episodes.json"],
            "Inspect AI": [*rival, "inspect", url, "episodes.json"],
        }.items():
            figures[f"{label}, s"], megabytes = timed(folder, *command)
            assert json.load(urlopen(f"{url}/served")) == 2 * episodes, label
            if label == "dcf":
                figures["dcf memory, MB"] = megabytes
                write_episodes(folder)
        figures["run folder, MB"] = sum(p.stat().st_size for p in (folder / "run").iterdir()) / 1e6
        figures["analyze, s"], _ = timed(folder, DCF, "analyze", "run")
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, nargs="+", default=[360, 3600])
    parser.add_argument("--latency", type=float, nargs="+", default=[0, 0.5])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    for latency in options.latency:
        for episodes in options.episodes:
            rounds = defaultdict(list)
            with serving(latency) as url:
                for _ in range(options.repeats):
                    for name, value in one_round(url, episodes).items():
                        rounds[name].append(value)
            medians = {name: median(values) for name, values in rounds.items()}
            for rival in ("bare loop", "Inspect AI"):
                medians[f"dcf / {rival}"] = medians["dcf, s"] / medians[f"{rival}, s"]
            print(f"{episodes} episodes, latency {latency:g} s")
            print(
                *(f"  {name}: {value:.2f}" for name, value in medians.items()), sep="\n", flush=True
            )


if __name__ == "__main__":
    main()
