"""The recent commits, and what their files and messages say of them as tasks."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from dcf.errors import InputError
from dcf.workspace.guarded import is_test_file
from dcf.workspace.history import git, git_lines

_NOT_SOURCE = re.compile(
    r"(?:docs?|\.\w+)/.*|(?:.*/)?(?:.*\.(?:md|rst|txt|lock)|package-lock\.json|[A-Z_]+|\.[\w.-]+)"
)
_TRAILER = re.compile(r"(?im)^(?:[\w-]+-by|change-id|git-svn-id): .*\n?")
_REFERENCE = re.compile(r"https?://\S+|\b[0-9a-f]{7,40}\b|\b[A-Z]+-\d+\b")
_FILLER = re.compile(
    r"(?:fix|fixup|bug|bugfix|hotfix|issue|pr|gh|close|resolve|address|update|change|add|improve"
    r"|tweak|clean|cleanup|up|refactor|test|review|comment|feedback|wip|misc|minor|small|more|some"
    r"|stuff|thing|typo|oop|chore|feat|work|progress|again|it|this|that|the|an|and|for|from|in|of"
    r"|on|to|with|now|final|try|another|various|code|commit|merge|pull|request|squash)(?:e?s|e?d)?"
)
_WORDS_THAT_TELL = 3
_DEFINED = re.compile(
    r"\b(?:def|class|function|func|fn|const|let|var|type|interface|struct|enum)\s+(\w{3,})"
    r"|\b([^\W\d]\w{2,})\??\s*[=:(]"
)
_ADDED_CODE = re.compile(r"\+(?!\+\+|\s*(?:#|//|/?\*|>>>))")
_DATA = re.compile(
    r".*\.(?:jsonl?|[ct]sv|txt|ya?ml|xml|html?|snap|golden|in|out|bin|dat|png|jpe?g|pdf|zip|gz)"
)
_MOST_NAMES = 200


@dataclass(frozen=True)
class Candidate:
    commit: str
    parents: tuple[str, ...]
    message: str
    files: tuple[str, ...]

    @property
    def id(self) -> str:
        return self.commit[:10]

    @property
    def title(self) -> str:
        return f"{self.id} {self.message.partition(chr(10))[0]:.50}"

    @property
    def tests(self) -> list[str]:
        return list(filter(is_test_file, self.files))

    @property
    def source(self) -> list[str]:
        return [n for n in self.files if not (is_test_file(n) or _NOT_SOURCE.fullmatch(n))]

    @property
    def telling_words(self) -> int:
        words = re.findall(r"[^\W\d_]\w+", _REFERENCE.sub("", self.message).lower())
        # A script without spaces has several words in each run of letters.
        return sum(
            1 if w.isascii() else len(w) // 2 for w in set(words) if not _FILLER.fullmatch(w)
        )

    @property
    def is_terse(self) -> bool:
        return self.telling_words < _WORDS_THAT_TELL

    def why_unfit(self, checkout: Path, is_shallow: bool) -> str | None:
        if not self.parents:
            return "its parent is not in this shallow clone" if is_shallow else "it has no parent"
        if not self.tests:
            return "it changes no test"
        if not self.source:
            return "it changes no source"
        if not self.telling_words:
            return "its message does not say what to do"
        if self._tests_read_new_data(checkout):
            return "its tests read new data from outside their folder, which no agent could guess"
        return None

    def _tests_read_new_data(self, checkout: Path) -> bool:
        data = [Path(n) for n in self.files if _DATA.fullmatch(n) and not is_test_file(n)]
        words = set(re.findall(r"[\w.-]+", self._added(checkout, self.tests))) if data else set()
        named = (str(each) for each in data if words & {each.name, each.parent.name})
        return any(not git_lines(checkout, "ls-tree", self.parents[0], "--", n) for n in named)

    def _added(self, checkout: Path, files: list[str]) -> str:
        paths = (f":(literal){name}" for name in files[:_MOST_NAMES])
        patch = git_lines(checkout, "diff-tree", "-p", "-U0", self.commit, "--", *paths)
        return "\n".join(filter(_ADDED_CODE.match, patch))

    def new_names(self, checkout: Path) -> list[str]:
        """The names that the commit brings in and its tests use, but its message does not give."""
        added = partial(self._added, checkout)
        # A file of types repeats the source's names, and its examples have names of their own.
        source = added([name for name in self.source if not name.endswith(".d.ts")] or self.source)
        defined = {name for pair in _DEFINED.findall(source) for name in pair if name}
        used = set(re.findall(r"\w+", added(self.tests))) - set(re.findall(r"\w+", self.message))
        if not (names := sorted(defined & used)[:_MOST_NAMES]):
            return []
        sought = (word for name in names for word in ("-e", name))
        known = set(git_lines(checkout, "grep", "-IwohF", *sought, self.parents[0]))
        return [name for name in names if name not in known]


def recent_commits(checkout: Path, count: int) -> list[Candidate]:
    """The latest commits that are no merges, newest first."""
    if not git_lines(checkout, "rev-parse", "-q", "--verify", "HEAD"):
        raise InputError(f"{checkout} has no commit yet.")
    options = ("--no-merges", "--no-renames", "--name-only", "-z", "--format=%x01%H %P%x00%B")
    log = git(checkout, "-c", "log.showSignature=false", "log", f"-{count}", *options, "HEAD", "--")
    found = []
    for entry in re.split(rb"(?:^|\0)\x01(?=[0-9a-f]{40})", log)[1:]:
        hashes, message, *files = entry.split(b"\0")
        commit, *parents = hashes.decode().split()
        text = _TRAILER.sub("", message.decode(errors="replace")).strip()
        names = (os.fsdecode(name).lstrip("\n") for name in files if name)
        found.append(Candidate(commit, tuple(parents), text, tuple(names)))
    return found


def files_of(checkout: Path, commits: Iterable[Candidate]) -> set[str]:
    """Every file that the latest commit has, or that one of these had."""
    latest = os.fsdecode(git(checkout, "ls-tree", "-r", "-z", "--name-only", "HEAD")).split("\0")
    return {*latest, *(name for each in commits for name in each.files)}
