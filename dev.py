"""Set up .venv if need be, then: `demo` runs a study, `test` runs the tests, `lint` the checks."""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
BIN = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")
# Compiling would take longer than the demo does, but spares the tests many slow imports.
EVERYTHING = ["--compile-bytecode", "-e", ".[dev,inspect,kaggle]"]
TASKS = {
    "demo": (["-e", "."], [["dcf", "run-study", "explicit-falsification"]]),
    "test": (EVERYTHING, [["pytest", "-n", "2", "--dist", "worksteal"]]),
    "lint": (
        EVERYTHING,
        [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]],
    ),
}


def run(program: str, *arguments: str) -> None:
    variables = {
        key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"
    }
    found = shutil.which(program, path=BIN) or program
    if status := subprocess.call([found, *arguments], cwd=ROOT, env=variables):
        sys.exit(status)


def install(target: list[str]) -> None:
    inputs = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    stamp = (
        BIN.parent / f"installed-{hashlib.sha256(inputs + str(target).encode()).hexdigest()[:12]}"
    )
    if stamp.exists():
        return
    print("Installing into .venv.", file=sys.stderr)
    if not any(BIN.glob("pip*")):
        venv.create(BIN.parent, with_pip=True, symlinks=os.name != "nt")
    pinned = ["--quiet", "-c", "constraints.txt"]
    run("python", "-m", "pip", "install", "--disable-pip-version-check", *pinned, "uv")
    run("uv", "pip", "install", "--python", str(BIN.parent), *pinned, *target)
    stamp.touch()


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("dcf needs Python 3.11 or later.")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(f"Usage: python3 dev.py {'|'.join(TASKS)} [more arguments]\n{__doc__}")
    target, commands = TASKS[sys.argv[1]]
    install(target)
    for command in commands:
        run(*command, *sys.argv[2:])
    if sys.argv[1] == "demo":
        activate = BIN.relative_to(ROOT) / "activate"
        print(f"To have `dcf` in this shell, first run: . {activate}", file=sys.stderr)


if __name__ == "__main__":
    main()
