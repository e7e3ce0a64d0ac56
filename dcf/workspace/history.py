"""What dcf asks of git: a repository that holds no future, and a patch."""

import os
import shutil
import subprocess
from pathlib import Path

from dcf.errors import InputError


def git(folder: Path, *arguments: str, given: bytes = b"", may_fail: bool = False) -> bytes:
    """What git prints, without the user's settings and without looking above the folder."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    variables |= {
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CEILING_DIRECTORIES": str(folder.parent),
        "GIT_NO_LAZY_FETCH": "1",
    }
    if not (program := shutil.which("git")):
        raise InputError(f"{folder} needs git, which was not found. Install it.")
    command = [program, "-c", "safe.directory=*", "-c", "core.fsmonitor=false", *arguments]
    if (folder / ".git").exists():
        command.insert(1, f"--git-dir={folder / '.git'}")
    done = subprocess.run(command, cwd=folder, env=variables, input=given, capture_output=True)
    if done.returncode and not may_fail:
        raise InputError(f"git {arguments[0]} failed in {folder}: {os.fsdecode(done.stderr):.500}")
    return done.stdout


def _lines(folder: Path, *arguments: str) -> list[str]:
    return os.fsdecode(git(folder, *arguments, may_fail=True)).splitlines()


def storage_of(repository: Path) -> list[Path]:
    """Where a worktree or a submodule keeps its history, which may be outside it."""
    return [repository / line for line in _lines(repository, "rev-parse", "--git-common-dir")]


def copy_history(source: Path, target: Path) -> None:
    """Give `target` a repository of only what HEAD reaches: no other commit, remote or reflog."""
    facts = ("--show-object-format", "--git-path", "shallow", "--git-path", "info/exclude")
    if not (found := _lines(source, "rev-parse", *facts)):
        return  # Its .git is no repository.
    hashes, shallow, exclude = found
    branch = _lines(source, "symbolic-ref", "-q", "HEAD")
    target.mkdir(parents=True, exist_ok=True)
    git(target, "init", "-q", "--template=", f"--object-format={hashes}")
    storage = target / ".git"
    for kept, name in ((shallow, "shallow"), (exclude, "info/exclude")):
        if (source / kept).is_file():
            (storage / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(source / kept, storage / name)
    head = _lines(source, "rev-parse", "-q", "--verify", "HEAD")
    (storage / "HEAD").write_text(f"ref: {branch[0]}\n" if branch else f"{head[0]}\n")
    if not head:
        return
    # Earlier tags stay, since a build may take its version from them.
    listed = ("for-each-ref", "--merged", "HEAD", "--format=%(objectname) %(refname)")
    refs = _lines(source, *listed, "refs/tags", *branch)
    (storage / "packed-refs").write_bytes(os.fsencode("".join(f"{ref}\n" for ref in refs)))
    tips = "".join(f"{line.split()[0]}\n" for line in (*head, *refs)).encode()
    packing = ("pack-objects", "-q", "--revs", "--stdout", "--window=0", "--missing=allow-any")
    git(target, "index-pack", "--stdin", given=git(source, *packing, given=tips))
    git(target, "read-tree", "HEAD")
