"""`dcf unpack`, which writes out a run's files."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from dcf.cli import options as o
from dcf.errors import DcfError


def unpack(
    run: o.RunFolder,
    folder: Annotated[Path, typer.Argument(help="A new folder for the files.")],
) -> None:
    """Write out a run's protocol, items and code, to play it again. No code is run."""
    from dcf.files.text import harmless
    from dcf.notices import warn
    from dcf.run.stored.unpacking import unpack_run

    done = unpack_run(run, folder)
    manifest = done.manifest
    for text in done.lacking:
        warn(text)
    if done.mismatch:
        raise DcfError(
            f"{done.protocol} is written, but does not yet give the run's protocol hash, "
            f"{manifest.protocol_hash[:12]}. {done.mismatch}"
        )
    command = ["dcf", "run-study", done.protocol.name]
    if manifest.model in manifest.routes:
        command += ["--model", manifest.model]
    lines = [
        f"{done.protocol} gives the run's protocol hash, {manifest.protocol_hash[:12]}.",
        *(f"It includes the run's deviation: {d.text}." for d in manifest.deviations if d.setting),
        f"To play it again, in {done.protocol.parent}: {shlex.join(command)}",
    ]
    print(harmless("\n".join(lines)))
