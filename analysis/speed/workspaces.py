"""What a workspace, the sandbox and the proof of checks add to an episode, one at a time.

    python analysis/speed/workspaces.py [--files 200 10000]

Each task has two conditions. The agent appends a line to one file, and the check only looks for
that line, so the time is dcf's own.
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path

import dcf

SETUPS = {
    "neither": {"sandbox": False, "prove": False},
    "sandbox": {"prove": False},
    "sandbox and proof": {"solution": "solution"},
}


def seconds_and_bytes(folder: Path, tasks: int, setup: str) -> tuple[float, int]:
    (folder / "tasks.jsonl").write_text("\n".join(f'{{"id": {n}}}' for n in range(tasks)))
    task = {"items": "tasks.jsonl", "prompt": "Go.", "workspace": "start"} | SETUPS[setup]
    study = {
        "format": 1,
        "name": "timed",
        "task": task | {"scorer": {"check": ["grep", "more", "0/0.txt"]}},
        "conditions": {
            name: {"agent": {"command": ["sh", "-c", f"echo more {name} >> 0/0.txt"]}}
            for name in "ab"
        },
    }
    (folder / "study.yaml").write_text(json.dumps(study))
    run, started = folder / f"run-{tasks}-{setup}", time.perf_counter()
    dcf.run_study(folder / "study.yaml", out=run, allow_code=True, concurrency=1)
    return time.perf_counter() - started, sum(path.stat().st_size for path in run.iterdir())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="+", default=[200, 10_000])
    for files in parser.parse_args().files:
        with tempfile.TemporaryDirectory() as name:
            folder, more = Path(name), max(2, 5000 // files)
            texts = {"solution/0/0.txt": "more"}
            for number in range(files):
                text = random.Random(number).randbytes(2000).hex("\n", 32)
                texts[f"start/{number // 20}/{number}.txt"] = text
            for path, text in texts.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_text(text)
            seconds_and_bytes(folder, 1, "neither")  # Imports are not timed.
            for setup in SETUPS:
                few, many = (seconds_and_bytes(folder, n, setup) for n in (2, 2 + more))
                seconds, size = ((b - a) / (2 * more) for a, b in zip(few, many, strict=True))
                print(f"{files} files, {setup}: {1000 * seconds:.0f} ms, {size:.0f} bytes")


if __name__ == "__main__":
    main()
