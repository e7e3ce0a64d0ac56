"""Running a study's checks with no agent, to find the tasks that pass as they stand."""

import os
from contextlib import closing
from pathlib import Path

from dcf.process.running import Scratch
from dcf.protocol.loader import LoadedProtocol
from dcf.run.event_loop import drive
from dcf.run.gate import Halt
from dcf.workspace.folders import Workspaces
from dcf.workspace.sites import Sites


def try_checks(loaded: LoadedProtocol, sites: Sites) -> list[str]:
    async def work(halt: Halt) -> list[str]:
        nowhere = Path(f"/validate-{os.getpid()}")
        with closing(Scratch(nowhere)) as scratch:
            folders = Workspaces(sites, nowhere, scratch, halt.check)
            return await loaded.protocol.kind.task(loaded.protocol, loaded.materials).trial(folders)

    return drive(work)
