"""What a workspace and its check add to an episode, one episode at a time.

    python analysis/speed/workspaces.py [--files 200 10000]

The agent appends a line to one file, and the check does nothing, so the time is dcf's own.
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path

import dcf


def seconds_and_bytes(folder: Path, episodes: int, sandbox: bool) -> tuple[float, int]:
    task = {"items": "item.jsonl", "prompt": "Go.", "workspace": "start", "sandbox": sandbox}
    study = {
        "format": 1,
        "name": "timed",
        "blocks": episodes,
        "task": task | {"scorer": {"check": ["true"]}},
        "conditions": {"timed": {"agent": {"command": ["sh", "-c", "echo more >> 0/0.txt"]}}},
    }
    (folder / "study.yaml").write_text(json.dumps(study))
    run, started = folder / f"run-{episodes}-{sandbox}", time.perf_counter()
    dcf.run_study(folder / "study.yaml", out=run, allow_code=True, concurrency=1)
    return time.perf_counter() - started, sum(path.stat().st_size for path in run.iterdir())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="+", default=[200, 10_000])
    for files in parser.parse_args().files:
        with tempfile.TemporaryDirectory() as name:
            folder, more = Path(name), max(3, 10_000 // files)
            (folder / "item.jsonl").write_text('{"id": "only"}')
            for number in range(files):
                (path := folder / f"start/{number // 20}/{number}.txt").parent.mkdir(
                    0o777, True, True
                )
                path.write_text(random.Random(number).randbytes(2000).hex("\n", 32))
            seconds_and_bytes(folder, 1, False)  # Imports are not timed.
            for sandbox in (False, True):
                few, many = (seconds_and_bytes(folder, n, sandbox) for n in (2, 2 + more))
                time_taken, size = ((b - a) / more for a, b in zip(few, many, strict=True))
                print(f"{files} files, {sandbox=}: {1000 * time_taken:.0f} ms, {size:.0f} bytes")


if __name__ == "__main__":
    main()
