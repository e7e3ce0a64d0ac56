"""A check's results test by test, from JUnit XML or else from unittest's summary."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from dcf.secrets import scrubbed

if TYPE_CHECKING:
    from junitparser import TestCase

_MAX_BYTES = 64 * 1024 * 1024
_SCRIPT = re.compile(r"\S+\.[cm]?[jt]sx?")
_UNITTEST = re.compile(r"^Ran (\d+) tests? in \S+\n\n(?:OK|FAILED|NO TESTS RAN)(.*)", re.M)
Outcome = Literal["passed", "skipped", "failed"]


@dataclass(frozen=True)
class Test:
    outcome: Outcome
    origins: tuple[str, ...] = ()
    """The dotted names or paths that may stand for its file."""
    is_whole_file: bool = False
    """The runner could not load a file's tests, and reports that as one test."""


def read_junit(path: Path, workspace: str) -> dict[str, Test] | None:
    """The tests by name, or None if there is no readable XML."""
    from junitparser import JUnitXml, JUnitXmlError

    if path.is_symlink() or not path.is_file() or path.stat().st_size > _MAX_BYTES:
        return None
    try:
        cases = list(_cases(JUnitXml.fromfile(str(path)), ()))
    except (SyntaxError, ValueError, JUnitXmlError, RecursionError):
        return None
    tests: dict[str, Test] = {}
    namesakes: Counter[str] = Counter()
    for suites, case in cases:
        outcome: Outcome = "passed" if case.is_passed else "failed"
        if case.is_skipped and not (case.is_failure or case.is_error):
            outcome = "skipped"
        group, own = case.classname or "", case.name or ""
        parts = dict.fromkeys(part for part in (*suites, group, own) if part not in ("", "pytest"))
        name = scrubbed("::".join(parts).replace(workspace, "."))
        namesakes[name] += 1
        if namesakes[name] > 1:
            name += f" #{namesakes[name]}"
        is_whole_file = _SCRIPT.fullmatch(own) or (not group and "pytest" in suites)
        origins = filter(None, (case._elem.get("file"), group or own, *suites))
        tests[name] = Test(outcome, tuple(origins), bool(is_whole_file))
    return tests


def _cases(holder: Any, suites: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], "TestCase"]]:
    """Each test, with the suites around it. Node's runner puts some in none."""
    from junitparser import TestCase, TestSuite

    yield from ((suites, case) for case in holder.iterchildren(TestCase))
    for suite in holder.iterchildren(TestSuite):
        yield from _cases(suite, (*suites, suite.name or ""))


def read_unittest(output: str) -> dict[str, Test] | None:
    """unittest gives only counts, so its tests are numbered, with those that passed first."""
    if not (summaries := _UNITTEST.findall(output)):
        return None

    def total(*names: str) -> int:
        pattern = rf"(?:\(|, )(?:{'|'.join(names)})=(\d+)"
        return sum(int(n) for _, counts in summaries for n in re.findall(pattern, counts))

    ran, skipped = sum(int(n) for n, _ in summaries), total("skipped", "expected failures")
    # One test can fail several times, in its subtests.
    failed = min(total("failures", "errors", "unexpected successes"), max(0, ran - skipped))
    tests = [Test("passed")] * (ran - skipped - failed)
    tests += [Test("failed")] * failed + [Test("skipped")] * skipped
    return {f"test {number}": test for number, test in enumerate(tests, 1)}


class FileFinder:
    """Finds a test's file, which a runner names from a folder of its own choice."""

    def __init__(self, files: Iterable[str]) -> None:
        self._files: dict[str, str] = {}
        for file in sorted(files, key=len):
            for whole in (file, file.rpartition(".")[0]):
                parts = whole.split("/")
                for start in range(len(parts)):
                    self._files.setdefault(".".join(parts[start:]), file)

    def file_of(self, test: Test) -> str | None:
        for origin in test.origins:
            parts = origin.removeprefix("./").replace("/", ".").split(".")
            for end in range(len(parts), 0, -1):
                if file := self._files.get(".".join(parts[:end])):
                    return file
        return None
