"""Proving, before any call, that each task's check can tell a solution from no work."""

import asyncio
import json
import os
import re
import time
from collections.abc import Sequence

from dcf.errors import InputError
from dcf.files.digest import digest
from dcf.notices import tell
from dcf.workspace.checking import AT_ONCE, Checker, CheckJob
from dcf.workspace.proofs import Proof, StoredProofs, Trial
from dcf.workspace.results import FileFinder
from dcf.workspace.values import FolderChange

_PROBLEMS_SHOWN = 10
_SECONDS_BETWEEN_LINES = 2
_FINDS_PROGRAMS = ("PATH", "PYTHONPATH")
_STOPPED_EARLY = re.compile(r"stopping after \d+ failures")


class Unproved(Exception):
    """The check cannot decide a task. The message says why."""


class FailsOnTheSolution(Unproved):
    def __init__(self, trial: Trial) -> None:
        super().__init__(f"its check fails on the solution. {trial.account}")


async def prove(
    checker: Checker, jobs: Sequence[CheckJob], stored: StoredProofs, scorer_revision: int
) -> list[str]:
    """Give the checker its proofs, and say how each went. InputError names all that fail."""
    sites = checker.folders.sites
    if not (sites.proves and jobs):
        return []
    setting: list[object] = [
        scorer_revision,
        sites.code_digest,
        sites.sandbox,
        sites.network,
        sites.varied,
    ]
    setting += map(os.getenv, _FINDS_PROGRAMS)
    problems: dict[str, str] = {}
    told, at_once = time.monotonic(), asyncio.Semaphore(AT_ONCE)

    async def prove_one(job: CheckJob) -> None:
        nonlocal told
        site = sites.by_item[job.item]
        own = [job.item, job.command, job.keep, job.timeout, job.env, site.digests]
        key = digest([setting, own])[:16]
        try:
            if key not in stored.by_key:
                make = with_a_solution if site.has_solution else _with_no_solution
                async with at_once:
                    stored.add(key, await make(checker, job))
            checker.proofs[job.item] = stored.by_key[key]
        except Unproved as problem:
            problems[job.item] = str(problem)
        if time.monotonic() - told > _SECONDS_BETWEEN_LINES:
            told, done = time.monotonic(), len(checker.proofs) + len(problems)
            tell(f"Proving the checks: {done:,} of {len(jobs):,} tasks.")

    for error in await asyncio.gather(*map(prove_one, jobs), return_exceptions=True):
        if error:
            raise error
    if problems:
        raise _refusal({job.item: problems[job.item] for job in jobs if job.item in problems})
    if sites.check_code and all(proof.passes_untouched for proof in checker.proofs.values()):
        names = ", ".join(path.name for path in sites.check_code)
        raise InputError(
            f"The check passes on every untouched folder. It takes {names} from beside the "
            "protocol, and not from the workspace. If it means the agent's file, rename the "
            "one beside the protocol. If it is meant to pass, set `task.prove: false`."
        )
    return [f"{job.item}: {checker.proofs[job.item].remark}" for job in jobs]


async def _tried(checker: Checker, job: CheckJob, proof: Proof, is_solved: bool = False) -> Trial:
    guard = await checker.guard(job, proof)
    trial, _ = await checker.trial(job, FolderChange(), "", guard, is_solved)
    return trial


async def _with_no_solution(checker: Checker, job: CheckJob) -> Proof:
    site, untouched = checker.folders.sites.by_item[job.item], await _tried(checker, job, Proof())
    if untouched.could_not_run(job.command):
        raise Unproved(f"its check could not run. {untouched.account}")
    laid = site.check_files.entries if site.check_files else {}
    proof = Proof.of_untouched(untouched, await checker.files(job.item), laid)
    score = job.score_of(proof.result(untouched))
    how = {job.lowest: "fails", job.highest: "ALREADY PASSES"}.get(score, "passes in part")
    ending = ": ".join([untouched.ending, *untouched.output.splitlines()[-1:]])
    remark = f"it {how} on the untouched folder, and has no solution. {ending:.200}"
    return proof.model_copy(update={"remark": remark, "passes_untouched": score == job.highest})


async def with_a_solution(checker: Checker, job: CheckJob) -> Proof:
    try:
        solution = await checker.folders.solution(job.item)
    except InputError as error:
        raise Unproved(f"its solution does not apply. {error}") from None
    files = [*await checker.files(job.item), *solution]
    solved = await _tried(checker, job, Proof(), is_solved=True)
    proof = Proof.of_solution(solved, files)
    best = job.score_of(proof.result(solved))
    if best == job.lowest or _STOPPED_EARLY.search(solved.output):
        raise FailsOnTheSolution(solved)
    untouched = await _tried(checker, job, proof)
    # A doctest that the solution brings into its source is not one that an agent can pass.
    guard, finder, tests = await checker.guard(job, proof), FileFinder(files), solved.tests or {}
    source = {name for name in solution if not guard.is_restored(name)}
    own = {n for n in tests if finder.file_of(tests[n]) in source} - {*(untouched.tests or ())}
    if required := tuple(name for name in proof.required if name not in own):
        proof = proof.model_copy(update={"required": required})
    if job.score_of(proof.result(untouched)) >= best:
        if solved.status:
            raise FailsOnTheSolution(solved)
        raise Unproved(
            "its check already passes on the untouched folder. If the task is to change tests "
            f"or their settings, name those files under `keep`. {untouched.account}"
        )
    remark = "it fails on the untouched folder, and passes on the solution."
    if proof.lists_tests:
        remark += f" {len(proof.required):,} of its {len(tests):,} tests count."
    if failing := ", ".join(proof.failing_on_the_solution):
        remark += f" These fail on the solution: {failing:.200}."
    return proof.model_copy(update={"remark": remark})


def _refusal(problems: dict[str, str]) -> InputError:
    lines = [
        f"  {item}: {text if number < _PROBLEMS_SHOWN else text.partition('. ')[0]}"
        for number, (item, text) in enumerate(problems.items())
    ]
    skipped = ", ".join(json.dumps(item, ensure_ascii=False) for item in problems)
    return InputError(
        "\n".join(
            [
                "The check cannot decide these tasks:",
                *lines,
                f"Mend them, or leave them out by writing under `task`: skip: [{skipped}]",
                "If the check needs your own HOME, write under `scorer`: env: [HOME]",
                "If the agent must write the check's script or its tests, write: prove: false",
            ]
        )
    )
