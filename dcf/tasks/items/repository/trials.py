"""Proving commits as tasks, each twice, with the fewest ignored files that it needs."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from dcf.episode.records import Slot
from dcf.process.scratch import Scratch
from dcf.run.event_loop import Halt, drive
from dcf.scorers.base import Check
from dcf.secrets import Vault
from dcf.tasks.items.repository.candidates import Candidate
from dcf.workspace.checking import AT_ONCE, Checker, CheckJob
from dcf.workspace.commits import PACKAGES, Commit, may_be_copied
from dcf.workspace.folders import Workspaces
from dcf.workspace.history import git
from dcf.workspace.proofs import Proof
from dcf.workspace.proving import FailsOnTheSolution, Unproved, with_a_solution
from dcf.workspace.sites import Site, Sites, without_committed

Ignored = tuple[str, ...]
Outcome = Ignored | Unproved
"""The ignored files with which a commit is proved, or why it is not."""
_MOST_IGNORED, _MOST_ENTRIES = 64, 2000


def prove_commits(
    candidates: Sequence[Candidate],
    checkout: Path,
    setting: Sites,
    check: Check,
    on_outcome: Callable[[Candidate, Outcome], None],
) -> None:
    """`setting` is the study's, without its tasks."""
    commits = {each.id: Commit(checkout, each.parents[0], each.commit) for each in candidates}
    by_item = {name: Site(commit, None, None) for name, commit in commits.items()}

    async def work(halt: Halt) -> None:
        nowhere, at_once = Path(f"/init-{os.getpid()}"), asyncio.Semaphore(AT_ONCE)
        with closing(Scratch(nowhere)) as scratch:
            code = without_committed(setting.check_code, by_item)
            sites = replace(setting, by_item=by_item, check_code=code)
            checker = Checker(Workspaces(sites, nowhere, scratch, Vault((), ""), halt.check))

            async def one(candidate: Candidate) -> None:
                async def attempt(ignored: Ignored) -> Proof:
                    commit = replace(commits[candidate.id], ignored=ignored)
                    by_item[candidate.id] = Site(commit, None, None)
                    return await with_a_solution(checker, _job(candidate.id, check))

                async with at_once:
                    try:
                        on_outcome(candidate, await search.proved_twice(attempt))
                    except Unproved as problem:
                        on_outcome(candidate, problem)

            search = _Search(_ignored_in(checkout))
            for error in await asyncio.gather(*map(one, candidates), return_exceptions=True):
                if error:
                    raise error

    drive(work)


def _job(item: str, check: Check) -> CheckJob:
    return CheckJob(
        item=item,
        unit=Slot(1, (item,), "").unit,
        command=check.command,
        keep=(),
        timeout=check.timeout,
        env=(),
        score_of=lambda result: float(result.has_passed),
        lowest=0,
        highest=1,
    )


def _ignored_in(checkout: Path) -> Ignored:
    listed = git(checkout, "ls-files", "-z", "-oi", "--exclude-standard", "--directory")
    names = [name.rstrip("/") for name in os.fsdecode(listed).split("\0")[:-1]]

    def is_small(path: Path) -> bool:
        return (
            path.name == PACKAGES
            or len(list(islice(path.rglob("*"), _MOST_ENTRIES))) < _MOST_ENTRIES
        )

    fit = (name for name in names if may_be_copied(checkout, name) and (checkout / name).exists())
    # A run's own folder may be ignored, and holds the answers.
    others = (name for name in fit if not any((checkout / name).glob("*/manifest.json")))
    return tuple(name for name in others if is_small(checkout / name))[:_MOST_IGNORED]


Attempt = Callable[[Ignored], Awaitable[Proof]]


class _Search:
    def __init__(self, ignored: Ignored) -> None:
        self._all = ignored
        self._likely: Ignored = ()
        """What the last task needed."""

    async def proved_twice(self, attempt: Attempt) -> Ignored:
        needed, first = await self._proved(attempt)
        if set(first.required) != set((await attempt(needed)).required):
            raise Unproved("its tests gave different results on the same files.")
        return needed

    async def _proved(self, attempt: Attempt) -> tuple[Ignored, Proof]:
        *fewer, most = dict.fromkeys([(), self._likely, self._all])
        for needed in fewer:
            with suppress(FailsOnTheSolution):
                proof = await attempt(needed)
                break
        else:
            needed, proof = most, await attempt(most)
        # With one, it is known already that the solution fails without it.
        for name in needed:
            if len(needed) > 1:
                rest = tuple(each for each in needed if each != name)
                with suppress(Unproved):
                    needed, proof = rest, await attempt(rest)
        self._likely = needed or self._likely
        return needed, proof
