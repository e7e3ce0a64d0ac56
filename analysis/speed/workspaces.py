"""What a workspace, the sandbox and the proof of checks add to an episode, one at a time.

    python analysis/speed/workspaces.py [--files 200 10000]

Each task has two conditions. The agent appends a line to one file, and the check only looks for
that line, so the time is dcf's own.
"""

import argparse
import json
import random
import subprocess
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


def write_history(folder: Path, files: int, commits: int) -> None:
    """A repository whose last commits each ask for a line. Its first holds the skill."""
    stream = []
    for number in range(commits):
        texts = {f"{n // 20}/{n}.txt": _text(n) for n in range(files)} if not number else {}
        texts |= {} if number else {"skill/SKILL.md": "A skill."}
        texts[f"0/{number % 20}.txt"] = _text(files + number) + f"\nmore {number}"
        stream.append("commit refs/heads/main\ncommitter a <a@b> 1700000000 +0000\ndata 2\nGo\n")
        stream += [f"M 644 inline {name}\ndata {len(t)}\n{t}\n" for name, t in texts.items()]
    subprocess.run(["git", "init", "-qb", "main", folder], check=True)
    given = "".join(stream).encode()
    subprocess.run(["git", "-C", folder, "fast-import", "--quiet"], input=given, check=True)


def on_commits(folder: Path, tasks: int, commits: int) -> float:
    rows = ({"commit": f"main~{n}", "line": f"more {commits - 1 - n}"} for n in range(tasks))
    (folder / "tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))
    task = {"items": "tasks.jsonl", "prompt": "Go.", "workspace": "repo", "commit": "commit"}
    task |= {"network": False, "scorer": {"check": ["grep", "-rx", "{{ item.line }}", "0"]}}
    agent = {"command": ["sh", "-c", 'echo "$0" > 0/new; cat', "{{ item.line }}"]}
    study = {"format": 1, "name": "timed", "task": task, "defaults": {"agent": agent}}
    study["conditions"] = {"a": {"remove_files": "skill"}, "b": {"instruction": "Think."}}
    (folder / "study.yaml").write_text(json.dumps(study))
    started = time.perf_counter()
    dcf.run_study(folder / "study.yaml", out=folder / f"{tasks}", allow_code=True, concurrency=1)
    return time.perf_counter() - started


def _text(number: int) -> str:
    return random.Random(number).randbytes(2000).hex("\n", 32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="+", default=[200, 10_000])
    for files in parser.parse_args().files:
        with tempfile.TemporaryDirectory() as name:
            folder, more = Path(name), max(10, 5000 // files)
            texts = {"solution/0/0.txt": "more"}
            for number in range(files):
                texts[f"start/{number // 20}/{number}.txt"] = _text(number)
            for path, text in texts.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_text(text)
            seconds_and_bytes(folder, 1, "neither")  # Imports are not timed.
            for setup in SETUPS:
                few, many = (seconds_and_bytes(folder, n, setup) for n in (2, 2 + more))
                seconds, size = ((b - a) / (2 * more) for a, b in zip(few, many, strict=True))
                print(f"{files} files, {setup}: {1000 * seconds:.0f} ms, {size:.0f} bytes")
            write_history(folder / "repo", files, commits=5000)
            few, many = (on_commits(folder, n, 5000) for n in (2, 2 + more))
            print(
                f"{files} files, commits: {500 * (many - few) / more:.0f} ms; 2 tasks, {few:.1f} s"
            )


if __name__ == "__main__":
    main()
