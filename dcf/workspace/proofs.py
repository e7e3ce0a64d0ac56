"""What a check did on the untouched folder and on the solution, and so what counts as a pass."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from dcf.files.spec import Frozen
from dcf.workspace.results import FileFinder, Test
from dcf.workspace.values import CheckResult

_SHELL_COULD_NOT_RUN, _PYTEST_COULD_NOT_RUN = (126, 127), (4, 5)
_PYTEST = re.compile(r"pytest|py\.test|conftest|no tests ran|file or directory not found", re.I)
_NO_MODULE = re.compile(r"^\S*python[\w.]*: No module named", re.M)
_TESTS_NAMED = 3
_OUTPUT_SHOWN = 600


@dataclass(frozen=True)
class Trial:
    """One run of a check."""

    status: int | None
    output: str
    credit: str | None
    tests: Mapping[str, Test] | None

    @property
    def ending(self) -> str:
        return "It ran out of time" if self.status is None else f"It exited with {self.status}"

    @property
    def account(self) -> str:
        lines = self.output[-_OUTPUT_SHOWN:].splitlines() or ["(nothing)"]
        return "\n    ".join([f"{self.ending}, and its output ends:", *lines])

    def could_not_run(self, command: Sequence[str]) -> bool:
        is_pytest = self.tests is not None or _PYTEST.search(" ".join([*command, self.output]))
        return bool(
            self.status in _SHELL_COULD_NOT_RUN
            or (self.status in _PYTEST_COULD_NOT_RUN and is_pytest)
            or (self.status == 1 and self.tests is None and _NO_MODULE.search(self.output))
        )

    def named(self, *outcomes: str) -> tuple[str, ...]:
        tests = (self.tests or {}).items()
        return tuple(n for n, t in tests if t.outcome in outcomes and not t.is_whole_file)


class Proof(Frozen):
    """Which tests count for one task."""

    lists_tests: bool = False
    has_solution: bool = False
    required: tuple[str, ...] = ()
    unrequired: tuple[str, ...] = ()
    """The tests that the solution does not pass, or else that the untouched folder skips."""
    scope: tuple[str, ...] = ()
    """With no solution, the files whose tests count, or none for all."""
    test_files: tuple[str, ...] = ()
    passes_untouched: bool = False
    failing_on_the_solution: tuple[str, ...] = ()
    remark: str = ""

    @classmethod
    def of_solution(cls, trial: Trial, files: Collection[str]) -> "Proof":
        required, tests = trial.named("passed"), trial.tests or {}
        return cls(
            lists_tests=trial.tests is not None,
            has_solution=True,
            required=required,
            unrequired=trial.named("failed", "skipped"),
            test_files=_files_of(required, trial, files),
            failing_on_the_solution=tuple(n for n in tests if tests[n].outcome == "failed"),
        )

    @classmethod
    def of_untouched(cls, trial: Trial, files: Collection[str], laid: Collection[str]) -> "Proof":
        """`laid` are the check's own files. If they hold tests, only those count."""
        finder = FileFinder(files)
        own = {n: t for n, t in (trial.tests or {}).items() if finder.file_of(t) in laid}
        tests = own or trial.tests or {}
        required = tuple(name for name in trial.named("passed", "failed") if name in tests)
        skipped = tuple(name for name, test in tests.items() if test.outcome == "skipped")
        return cls(
            lists_tests=trial.tests is not None,
            required=required,
            unrequired=skipped,
            scope=tuple(name for name in files if name in laid) if own else (),
            test_files=_files_of(tuple(tests), trial, files),
        )

    def result(self, trial: Trial) -> CheckResult:
        has_tests = trial.tests is not None or self.lists_tests
        return CheckResult(
            status=trial.status,
            output=trial.output,
            credit=trial.credit,
            failed_tests=self._failure(trial) if has_tests else None,
            passes_untouched=self.passes_untouched,
            uncounted_failures=len(self.failing_on_the_solution),
        )

    def _failure(self, trial: Trial) -> str:
        """Why the tests make the trial a fail, or nothing if they make it a pass."""
        if trial.tests is None:
            return "The check gave no results of its tests."
        outcomes = {name: test.outcome for name, test in trial.tests.items()}
        counted = self._counted(trial.tests, trial.status)
        if unmet := [name for name in counted if outcomes.get(name) != "passed"]:
            shown = (f"{n} ({outcomes.get(n, 'not run')})" for n in unmet[:_TESTS_NAMED])
            return f"{len(unmet):,} of {len(counted):,} tests did not pass: {', '.join(shown)}."
        if not counted:
            return "No test that counts has passed."
        if trial.status and "failed" not in outcomes.values():
            return "Every test passed, but the check still exited with an error."
        return ""

    def _counted(self, tests: Mapping[str, Test], status: int | None) -> list[str]:
        required, unrequired = set(self.required), set(self.unrequired)
        if self.has_solution:
            # A test's parameters may differ from run to run.
            stems = set(map(_stem, required))
            more = [n for n in tests if _stem(n) in stems and n not in unrequired]
        else:
            # The untouched folder may not have reached every test.
            finder = FileFinder(self.scope)
            more = [
                name
                for name, test in tests.items()
                if not self.scope or finder.file_of(test)
                if not (name in unrequired and test.outcome == "skipped")
            ]
            if status == 0 and required.isdisjoint(tests):
                return more  # A later command of the check wrote the results.
        renamed = {_stem(name) for name in more if name not in required}
        kept = (n for n in self.required if n in tests or _stem(n) not in renamed)
        return list(dict.fromkeys([*kept, *more]))


def _stem(name: str) -> str:
    return name.partition("[")[0]


def _files_of(names: Sequence[str], trial: Trial, files: Collection[str]) -> tuple[str, ...]:
    finder, tests = FileFinder(files), trial.tests or {}
    return tuple(sorted(filter(None, {finder.file_of(tests[name]) for name in names})))


_STORED = TypeAdapter(dict[str, Proof])


class StoredProofs:
    """The proofs that held, by a digest of all that they depend on. Each has a line of the file."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self.by_key: dict[str, Proof] = {}
        for line in path.read_bytes().splitlines() if path and path.exists() else []:
            try:
                self.by_key |= _STORED.validate_json(line)
            except ValidationError:
                continue  # A kill cut it short, so that proof is made again.

    def add(self, key: str, proof: Proof) -> None:
        self.by_key[key] = proof
        if self._path:
            with self._path.open("ab") as file:
                file.write(_STORED.dump_json({key: proof}, exclude_defaults=True) + b"\n")
