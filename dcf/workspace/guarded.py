"""Which of an agent's files reach the check, and which are restored for it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

_IN_A_FOLDER = r"(?:.*/)?"
_TEST_MODULE = re.compile(
    rf"{_IN_A_FOLDER}(?:test_[^/]*\.py|[^/]*_test\.(?:py|go|rb)|[^/]*\.(?:test|spec)\.[cm]?[jt]sx?)"
)
_AMONG_TESTS = re.compile(
    rf"spec/.*|{_IN_A_FOLDER}"
    r"(?:(?:tests?|test_?data|__(?:tests|snapshots|fixtures|mocks)__)/.*|tests?\.\w+)"
)
_SAYS_TEST = re.compile(r"(?<![a-z])(?:tests?|spec)(?![a-z])|Test")
_SAYS_CHECK = re.compile(r"(?<![a-z])(?:tests?|check|verify|grade|eval)", re.I)
_STEERS_THE_RUNNER = re.compile(
    rf"{_IN_A_FOLDER}(?:conftest\.py|\.?pytest\.(?:ini|toml)|tox\.ini|(?:site|user)customize\.py"
    r"|[^/]*\.(?:dist|egg)-info/entry_points\.txt|(?:jest|vitest)\.(?:config|setup)\.\w+"
    r"|\.mocharc\.\w+|\.rspec)"
    # `python -m` looks in the working folder first.
    r"|(?:_?pytest|pluggy|unittest)(?:\.py|/.*)"
)
_PROJECT_FILES = {
    "pytest tox nox": "pyproject.toml setup.cfg noxfile.py",
    "make": "Makefile makefile GNUmakefile",
    "npm npx yarn pnpm": "package.json",
    "cargo": "Cargo.toml",
    "ctest": "CMakeLists.txt",
    "mvn mvnw": "pom.xml",
    "gradle gradlew": "build.gradle build.gradle.kts",
}
"""The files from which each runner learns what to test. They may be a part of the work, too."""


def is_test_file(name: str) -> bool:
    return bool(_AMONG_TESTS.fullmatch(name) or _TEST_MODULE.fullmatch(name))


@dataclass(frozen=True)
class Guard:
    keep: Sequence[str]
    """Patterns for the only files of the agent's that reach the check, or none for all."""
    command: Sequence[str]
    restores: bool
    solved: Collection[str]
    """The files that the solution changes."""
    present: Collection[str]
    """The files of the untouched folder."""
    test_files: Collection[str]
    """The files of the tests that count, as far as those are known."""
    lists_tests: bool

    def lets_through(self, name: str) -> bool:
        is_kept = not self.keep or self._kept.fullmatch(name)
        return bool(is_kept) and not self.is_restored(name)

    def is_restored(self, name: str) -> bool:
        """Whether the check gets the file from the solution, or else from the untouched folder."""
        if not self.restores or name in self.keep or self._kept_tests.fullmatch(name):
            return False
        return bool(_STEERS_THE_RUNNER.fullmatch(name)) or self._is_test(name) or self.runs(name)

    def runs(self, name: str) -> bool:
        """Whether the file is the check's script, or tells its runner what to do."""
        if name in self.solved:
            return False
        if name in self._words and name in self.present:
            # Only a solution shows for sure that it is not the program under test.
            return bool(self.solved or _SAYS_CHECK.search(name))
        return name.rpartition("/")[2] in self._project_files

    def _is_test(self, name: str) -> bool:
        is_among_tests, is_named_so = _AMONG_TESTS.fullmatch(name), _TEST_MODULE.fullmatch(name)
        if name.endswith("_test.py") and self.test_files:
            # Unless the tests are named like that, ab_test.py is source.
            is_named_so = is_named_so if self._tests_end_so else None
        if name in self.present or name in self.solved:
            # A file with doctests is also source, which the agent may have to mend.
            is_counted = name in self.test_files and _SAYS_TEST.search(name)
            return bool(is_among_tests or is_named_so or is_counted)
        # The agent's own tests do not count, and could stop or rig those that do.
        return bool(is_among_tests or is_named_so) and (self.lists_tests or "pytest" in self._words)

    @cached_property
    def _tests_end_so(self) -> bool:
        return any(name.endswith("_test.py") for name in self.test_files)

    @cached_property
    def _words(self) -> set[str]:
        words = re.findall(r"[\w./-]+", " ".join(self.command))
        return {word.removeprefix("./") for word in words} | {w.rpartition("/")[2] for w in words}

    @cached_property
    def _project_files(self) -> set[str]:
        words = self._words | {"pytest"} if self.lists_tests else self._words
        used = (files for tools, files in _PROJECT_FILES.items() if words & set(tools.split()))
        return {name for files in used for name in files.split()}

    @cached_property
    def _kept(self) -> re.Pattern[str]:
        return _as_pattern(self.keep)

    @cached_property
    def _kept_tests(self) -> re.Pattern[str]:
        """The patterns that name tests. One such as `src` does not mean the tests under it."""
        return _as_pattern([glob for glob in self.keep if re.search("test|spec", glob, re.I)])


def _as_pattern(globs: Sequence[str]) -> re.Pattern[str]:
    """Globs as a regular expression. A folder stands for all that it holds."""
    marks = {"**/": _IN_A_FOLDER, "**": ".*", "*": "[^/]*", "?": "[^/]"}

    def translated(glob: str) -> str:
        parts = re.split(r"(\*\*/|\*\*|\*|\?)", glob.removeprefix("./").rstrip("/"))
        return "".join(marks.get(part) or re.escape(part) for part in parts) + "(?:/.*)?"

    return re.compile("|".join(map(translated, globs)), re.S)
