"""What dcf asks of git: a repository that holds no future, and a patch."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from dcf.errors import InputError
from dcf.files.digest import listing


def git(folder: Path, *arguments: str, given: bytes = b"", may_fail: bool = False) -> bytes:
    """What git prints, without the user's settings and without looking above the folder."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    variables |= {
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CEILING_DIRECTORIES": str(folder.parent),
        "GIT_NO_LAZY_FETCH": "1",
        "GIT_OPTIONAL_LOCKS": "0",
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


def git_lines(folder: Path, *arguments: str) -> list[str]:
    """The lines that git prints, or none if it fails."""
    return os.fsdecode(git(folder, *arguments, may_fail=True)).splitlines()


def storage_of(repository: Path) -> list[Path]:
    """Where a worktree or a submodule keeps its history, which may be outside it."""
    return [repository / line for line in git_lines(repository, "rev-parse", "--git-common-dir")]


def other_copies(repository: Path) -> list[Path]:
    """The worktrees, remotes and stores of objects on this computer that hold its later commits."""
    lines = git_lines(repository, "worktree", "list", "--porcelain")
    lines += git_lines(repository, "config", "--get-regexp", r"remote\..*\.url")
    lines += git_lines(repository, "count-objects", "-v")
    named = (line.partition(" ")[2].removeprefix("file://") for line in lines)
    paths = (repository / name for name in named if "/" in name)
    return [path.resolve() for path in paths if os.path.isdir(path)]  # noqa: PTH112


class History:
    """Makes repositories that hold only what one commit reaches: no later one, remote or reflog.

    `tips` are all the commits that will be asked for, or none for HEAD. No commit holds a `hidden`
    path. The source is only read.
    """

    def __init__(
        self, source: Path, tips: Sequence[str], hidden: Sequence[str], home: Path
    ) -> None:
        self._home, self._mirror = home, home / "mirror"
        self.files = cache(self._files)
        asked = [
            word for name in ("objects", "shallow", "info/exclude") for word in ("--git-path", name)
        ]
        # There are none if its .git is no repository.
        self._facts = git_lines(source, "rev-parse", "--show-object-format", *asked)
        if not self._facts:
            return
        self._kept = {"shallow": source / self._facts[2], "info/exclude": source / self._facts[3]}
        self._branch = (
            ["refs/heads/main"] if tips else git_lines(source, "symbolic-ref", "-q", "HEAD")
        )
        self._tips = list(tips) or git_lines(source, "rev-parse", "-q", "--verify", "HEAD")
        if not self._tips:
            return
        storage = self._new(self._mirror)
        alternate = os.fsencode((source / self._facts[1]).resolve())
        (storage / "objects/info/alternates").write_bytes(alternate)
        refs = [f"{tip} refs/tips/{tip}" for tip in self._tips] + _tags(source, self._tips)
        _write_refs(storage, refs)
        literal = [f":(literal){path}" for path in hidden]
        if hidden and git(
            self._mirror, "rev-list", "-1", "--all", "--full-history", "--", *literal
        ):
            self._rewrite_without(hidden)
        # What all the tips share is packed once, and then need not be copied for each episode.
        named = (f"refs/tips/{tip}" for tip in self._tips)
        self._base = git_lines(self._mirror, "merge-base", "--octopus", *named)
        self._pack(self._base, home / "base")

    def _files(self, tip: str | None = None) -> dict[str, str]:
        """Where each entry of the repository is, by its path from the working folder."""
        if not self._facts:
            return {}
        target = self._home / (tip or "HEAD")
        storage = self._new(target)
        wanted = [f"refs/tips/{tip or each}" for each in self._tips[:1]]
        head = git_lines(self._mirror, "rev-parse", *wanted) if wanted else []
        (storage / "HEAD").write_text(
            f"ref: {self._branch[0]}\n" if self._branch else f"{head[0]}\n"
        )
        if head:
            refs = [f"{head[0]} {branch}" for branch in self._branch] + _tags(self._mirror, head)
            _write_refs(storage, refs)
            own = [*head, *(ref.split()[0] for ref in refs), *(f"^{each}" for each in self._base)]
            self._pack(own, storage / "objects/pack")
            for shared in (self._home / "base").iterdir():
                if not (link := storage / "objects/pack" / shared.name).exists():
                    link.symlink_to(shared)
            git(target, "read-tree", "HEAD")
        return {name: str((target / name).resolve()) for name in listing(target)}

    def _new(self, folder: Path) -> Path:
        folder.mkdir(parents=True)
        git(folder, "init", "-q", "--template=", f"--object-format={self._facts[0]}")
        for name, source in self._kept.items():
            if source.is_file():
                (folder / ".git" / name).parent.mkdir(exist_ok=True)
                shutil.copyfile(source, folder / ".git" / name)
        return folder / ".git"

    def _rewrite_without(self, hidden: Sequence[str]) -> None:
        export = ("fast-export", "--all", "--no-data", "--full-history", "--sparse")
        tags = ("--signed-tags=strip", "--tag-of-filtered-object=rewrite", "--mark-tags")
        paths = (f":(exclude,literal){path}" for path in hidden)
        stream = git(self._mirror, *export, *tags, "--reencode=no", "--", ".", *paths)
        # Loose objects would be written by touching those that the source has already.
        packed = ("-c", "fastimport.unpackLimit=0")
        git(self._mirror, *packed, "fast-import", "--quiet", "--force", given=stream)

    def _pack(self, revisions: Sequence[str], folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        options = ("-q", "--revs", "--non-empty", "--window=0", "--missing=allow-any")
        given = "".join(f"{each}\n" for each in revisions).encode()
        git(self._mirror, "pack-objects", *options, str(folder / "pack"), given=given)


def _tags(repository: Path, tips: Sequence[str]) -> list[str]:
    """The earlier tags, which stay since a build may take its version from them."""
    merged = (f"--merged={tip}" for tip in tips)
    return git_lines(
        repository, "for-each-ref", *merged, "--format=%(objectname) %(refname)", "refs/tags"
    )


def _write_refs(storage: Path, refs: Sequence[str]) -> None:
    (storage / "packed-refs").write_bytes(os.fsencode("".join(f"{ref}\n" for ref in refs)))
