"""dcf init --ablate"""

import os
import shlex
import textwrap
from collections.abc import Iterator
from pathlib import Path

from dcf.analysis.traffic.ablation import Ablation, ablation_of
from dcf.cli.output import write_new
from dcf.errors import InputError
from dcf.files.text import harmless
from dcf.notices import tell
from dcf.protocol.loader import load_protocol
from dcf.protocol.schema import Protocol
from dcf.report.wording import dollars, one_line
from dcf.run.stored.unpacking import write_files, written_protocol
from dcf.store.code import read_code
from dcf.store.folder import Run, read_run
from dcf.store.manifest import Manifest

_CONDITIONS = (
    "For each tool, blind-TOOL withholds its results, without-TOOL takes it away, and forced-TOOL "
    "makes the model call it. Delete the conditions and contrasts that you do not need."
)


def write_ablation(folder: Path, condition: str | None, file: Path, name: str) -> None:
    """The agent runs beside `file`. Its files are taken from the run if they are not there."""
    run, data = read_run(folder), file.with_name(f"{file.stem}-data")
    for path in filter(Path.exists, (file, data)):
        raise InputError(f"{path} exists already. Give another name, or remove it.")
    ablation = ablation_of(run, condition)
    protocol = ablation.protocol.model_copy(update={"name": name})
    code = read_code(folder)
    extensions = code.extensions | dict(_still_in_place(run, file.parent))
    text, task = written_protocol(protocol, run.manifest, extensions, f"{data.name}/")
    summary = list(_summary(ablation, run.manifest))
    comment = (
        f"# {line}\n" for each in (*summary, _CONDITIONS) for line in textwrap.wrap(each, 98)
    )
    write_new(file, "".join(comment) + text)
    write_files({data / path: content for path, content in task.files.items()})
    unused = {Path(path).parts[0] for n, path in code.extensions.items() if extensions[n] != path}
    lacking = {
        file.parent / path: each
        for path, each in code.files.items()
        if (file.parent / path).resolve().is_relative_to(file.parent.resolve())
        if not ((file.parent / path).exists() or Path(path).parts[0] in unused)
    }
    write_files(lacking)
    lines = [f"Wrote {file}, with the run's task in {data}.", *summary]
    lines += [f"{path} was not there, and is a copy from the run." for path in lacking]
    lines += _mismatches(file, protocol, run.manifest.protocol.agent_files[ablation.condition])
    servers = dict.fromkeys(route.server for route in run.manifest.routes.values() if route.server)
    lines += [
        f"The run used {each}, so add the --api-base and any --price that it had."
        for each in servers
    ]
    tell(harmless("\n".join([*lines, f"Next: {shlex.join(_command(file, run))}"])))


def _still_in_place(run: Run, folder: Path) -> Iterator[tuple[str, str]]:
    """The extensions' own files, which may need others beside them, as seen from `folder`."""
    for name, path in run.manifest.sittings[-1].code_paths.items():
        if (run.folder / path).is_file():
            yield (
                name,
                Path(os.path.relpath((run.folder / path).resolve(), folder.resolve())).as_posix(),
            )


def _summary(ablation: Ablation, manifest: Manifest) -> Iterator[str]:
    for tool in ablation.tools:
        yield (
            f"Under {ablation.condition}, {one_line(tool.name)} was offered in {tool.offered:,} "
            f"episodes, invoked in {tool.invoked:,} and delivered in {tool.delivered:,}."
        )
    if ablation.left_out:
        yield f"The least used tools have no room: {one_line(', '.join(ablation.left_out))}."
    usage, scale = ablation.sampled, ablation.scale
    price = "at an unknown price" if usage.usd is None else f"for {dollars(usage.usd * scale)}"
    yield (
        f"Expect about {round(usage.calls * scale):,} calls {price} on {manifest.model}"
        f"{' (simulated)' * manifest.simulated}, if the changed episodes are as long as the run's."
    )


def _mismatches(file: Path, protocol: Protocol, was: dict[str, str]) -> Iterator[str]:
    try:
        now = load_protocol(str(file.absolute())).protocol.agent_files[
            next(iter(protocol.conditions))
        ]
    except InputError as error:
        yield f"Warning: it cannot run from here yet. Write it beside the run's protocol. {error}"
        return
    if changed := [name for name in was | now if was.get(name) != now.get(name)]:
        yield f"Warning: these are not as they were in the run: {', '.join(changed)}."


def _command(file: Path, run: Run) -> Iterator[str]:
    manifest = run.manifest
    yield from ("dcf", "run-study", str(file), "--allow-code")
    if manifest.model in manifest.routes:
        # A simulated model calls no tool, so the user must name another.
        yield from ("--model", "MODEL" if manifest.simulated else manifest.model)
    # A call that was not shared has another place, and would not be found.
    yield from ("--reuse", str(run.folder)) if manifest.protocol.share else ()
