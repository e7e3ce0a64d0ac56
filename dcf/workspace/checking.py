"""Running a task's check on a copy of what an agent left."""

import asyncio
import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dcf.errors import RunStopped
from dcf.process.clock import paused
from dcf.process.running import Launch, NotStarted, running
from dcf.secrets import scrubbed_error
from dcf.workspace.changes import lay, lay_over, put
from dcf.workspace.folders import Workspace, Workspaces
from dcf.workspace.guarded import Guard
from dcf.workspace.proofs import Proof, Trial
from dcf.workspace.results import read_junit, read_unittest
from dcf.workspace.values import CheckResult, FileState, FolderChange

AT_ONCE = max(2, os.cpu_count() or 1)
"""More checks than cores would run out of time through no fault of the agent's."""
_CANNOT_RUN = 126  # As a shell has it.
_LONGEST_CREDIT = 10_000
_OWN_XML = re.compile(r"--junit-?xml[= ](?:\./)?(\w[\w./-]*)")


@dataclass(frozen=True)
class CheckJob:
    """One task's check, with its templates filled in."""

    item: str
    unit: str
    command: Sequence[str]
    keep: Sequence[str]
    timeout: float
    env: Sequence[str]
    score_of: Callable[[CheckResult], float]
    lowest: float
    highest: float


class Checker:
    def __init__(self, folders: Workspaces) -> None:
        self.folders = folders
        self.proofs: dict[str, Proof] = {}
        """By item, the proofs that have held so far."""
        self._sites = folders.sites
        self._cores = asyncio.Semaphore(AT_ONCE)

    async def check(self, job: CheckJob, change: FolderChange, reply: str) -> CheckResult:
        proof = self.proofs.get(job.item, Proof())
        guard = await self.guard(job, proof)
        trial, workspace = await self.trial(job, change, reply, guard)
        if job.item in self.proofs and (account := await self._if_broken(job, trial, guard)):
            raise RunStopped(f"The check of {job.item} can no longer run. {account}")
        undone = (name for name in change.files if guard.is_restored(name) and guard.runs(name))
        return proof.result(trial).model_copy(
            update={
                "kept_nothing": bool(job.keep and change.files and not workspace.changed),
                "lacked_files": workspace.lacks_files,
                "undone": tuple(undone),
            }
        )

    async def measure(self, job: CheckJob, change: FolderChange, reply: str) -> CheckResult:
        """Run an outcome's check, which has no proof and goes by its exit status."""
        guard = await self.guard(job, self.proofs.get(job.item, Proof()))
        trial, _ = await self.trial(job, change, reply, guard)
        if account := await self._if_broken(job, trial, guard):
            raise RunStopped(f"{shlex.join(job.command)} cannot run. {account}")
        return CheckResult(status=trial.status, output=trial.output, credit=trial.credit)

    async def _if_broken(self, job: CheckJob, trial: Trial, guard: Guard) -> str | None:
        """What a check that could not run does on the solution, if it cannot run there either."""
        if not trial.could_not_run(job.command):
            return None
        control, _ = await self.trial(job, FolderChange(), "", guard, is_solved=True)
        return control.account if control.could_not_run(job.command) else None

    async def guard(self, job: CheckJob, proof: Proof) -> Guard:
        return Guard(
            job.keep,
            job.command,
            restores=self._sites.proves,
            solved=await self.folders.solution(job.item),
            present=(await self.folders.start(job.item)).entries,
            test_files=proof.test_files,
            lists_tests=proof.lists_tests,
        )

    async def files(self, item: str) -> list[str]:
        """The files that a check finds in the untouched folder."""
        laid = self._sites.by_item[item].check_files
        return [*(await self.folders.start(item)).files, *(laid.files if laid else ())]

    async def trial(
        self, job: CheckJob, change: FolderChange, reply: str, guard: Guard, is_solved: bool = False
    ) -> tuple[Trial, Workspace]:
        """Run the check, and again if a pause or a busy machine may be why it failed."""
        site, alone = self._sites.by_item[job.item], False
        solution, start = await self.folders.solution(job.item), await self.folders.start(job.item)
        # A restored file is copied anew, so that what the agent built from its own looks stale.
        wanted: dict[str, Path | None] = {
            name: Path(start.source(name))
            for name in change.files.keys() & start.files
            if not guard.lets_through(name)
        }
        for name, source in solution.items():
            if guard.is_restored(name) or (is_solved and guard.lets_through(name)):
                wanted[name] = source
        while True:
            fresh = self.folders.fresh(job.unit, job.item, change, guard.lets_through)
            async with self._cores, fresh as workspace:
                await asyncio.to_thread(lay_over, wanted, workspace.folder)
                if site.check_files:
                    await asyncio.to_thread(lay, site.check_files, workspace.folder)
                async with self.folders.scratch.crowd.joined(alone) as member:
                    pauses = paused()
                    trial = await self._run(job, replace(workspace, solved=solution), reply)
            if trial.status is None and member.had_company:
                alone = True
            elif trial.status == 0 or paused() == pauses:
                return trial, workspace

    async def _run(self, job: CheckJob, workspace: Workspace, reply: str) -> Trial:
        folders, sites = self.folders, self._sites
        variables = {"DCF_ITEM": job.item, "DCF_STUDY": str(sites.study)}
        plain = Launch("The check", job.command, sites.study, variables, reply, job.env)
        launch = folders.launch(workspace, plain, sites.check_code, is_check=True)
        seen_as, temporary = launch.variables["DCF_WORKSPACE"], launch.variables["TMPDIR"]
        junit = f"{temporary}/junit.xml"
        options = f"--junitxml={shlex.quote(junit)} --continue-on-collection-errors"
        variables = {
            "DCF_SCORE": f"{temporary}/score",
            "DCF_JUNIT": junit,
            "PYTEST_ADDOPTS": f"{launch.variables.get('PYTEST_ADDOPTS', '')} {options}".strip(),
        }
        launch = replace(launch, variables=launch.variables | variables)
        xml = workspace.room / "tmp/junit.xml"
        if (own := _OWN_XML.search(" ".join(job.command))) and ".." not in own[1]:
            put(workspace.folder, own[1], FileState(kind="deleted"))
            xml = workspace.folder / own[1]
        try:
            async with running(launch, folders.scratch, joins_output=True) as process:
                await process.watch(job.timeout, must_end=folders.check_halt)
                status = process.handle.returncode
                await process.end()
                output = scrubbed_error(process.output()[1])
            folders.check_started(launch, status, output)
        except NotStarted as error:
            is_proving = sites.proves and job.item not in self.proofs
            program = job.command[0]
            is_the_agents = program in launch.words and not Path(program).is_absolute()
            if not (is_proving or is_the_agents):
                raise
            return Trial(_CANNOT_RUN, str(error), None, None)
        process.check_disk(output if status else "")
        tests = await asyncio.to_thread(read_junit, xml, seen_as)
        if tests is None:
            tests = read_unittest(output)
        credit = _credit(workspace.room / "tmp/score")
        return Trial(status, output.replace(seen_as, "."), credit, tests)


def _credit(path: Path) -> str | None:
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as file:
        return file.read(_LONGEST_CREDIT).decode(errors="replace").strip() or None
