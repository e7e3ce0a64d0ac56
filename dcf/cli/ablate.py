"""`dcf init --ablate`, which writes the study that tests each tool of a run's agent."""

import os
import shlex
import textwrap
from collections.abc import Iterator
from pathlib import Path

from dcf.analysis.traffic.ablation import Ablation, ablation_of
from dcf.cli.output import check_new, write_new
from dcf.errors import InputError
from dcf.notices import tell, warn
from dcf.protocol.loader import load_protocol
from dcf.report.wording import dollars, one_line
from dcf.run.stored.unpacking import write_files, written_protocol
from dcf.store.folder import CodeFile, Run, StoredCode, read_code, read_run
from dcf.store.manifest import Manifest

_CONDITIONS = (
    "For each tool, blind-TOOL withholds its results, without-TOOL takes it away, and forced-TOOL "
    "makes the model call it. Delete the conditions and contrasts that you do not need."
)


def write_ablation(folder: Path, condition: str | None, file: Path, name: str) -> None:
    """Write the study to `file`, and beside it the run's task and any code that is not there."""
    run, data = read_run(folder), file.with_name(f"{file.stem}-data")
    check_new([file, data])
    ablation, code = ablation_of(run, condition, name), read_code(folder)
    extensions = code.extensions | _still_in_place(run, file.parent)
    text, task = written_protocol(
        ablation.protocol, run.manifest.materials, extensions, f"{data.name}/"
    )
    summary = list(_summary(ablation, run.manifest))
    comment = [line for each in (*summary, _CONDITIONS) for line in textwrap.wrap(each, 98)]
    write_new({file: "".join(f"# {line}\n" for line in comment) + text})
    write_files({file.parent / path: content for path, content in task.files.items()})
    lacking = _lacking(code, extensions, file.parent)
    write_files(lacking)
    lines = [f"Wrote {file}, with the run's task in {data}.", *summary]
    lines += [f"{path} was not there, and is a copy from the run." for path in lacking]
    tell("\n".join(lines))
    _check_agent_files(file, ablation)
    for server in dict.fromkeys(route.server for route in run.manifest.routes.values()):
        if server:
            tell(f"The run used {server}, so add the --api-base and any --price that it had.")
    tell(f"Next: {shlex.join(_command(file, run))}")


def _still_in_place(run: Run, folder: Path) -> dict[str, str]:
    """The path from `folder` of each extension's original file, which may need its neighbours."""
    paths = {}
    for name, path in run.manifest.sittings[-1].code_paths.items():
        if (original := (run.folder / path).resolve()).is_file():
            paths[name] = Path(os.path.relpath(original, folder.resolve())).as_posix()
    return paths


def _lacking(code: StoredCode, extensions: dict[str, str], folder: Path) -> dict[Path, CodeFile]:
    """The run's code files that the study needs, and that belong in `folder` but are not there."""
    unused = {Path(path).parts[0] for n, path in code.extensions.items() if extensions[n] != path}
    lacking = {}
    for name, content in code.files.items():
        path = folder / name
        is_inside = path.resolve().is_relative_to(folder.resolve())
        if is_inside and not path.exists() and Path(name).parts[0] not in unused:
            lacking[path] = content
    return lacking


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
    model = f"{manifest.model} (simulated)" if manifest.simulated else manifest.model
    yield (
        f"Expect about {round(usage.calls * scale):,} calls {price} on {model}, if the changed "
        "episodes are as long as the run's."
    )


def _check_agent_files(file: Path, ablation: Ablation) -> None:
    try:
        loaded = load_protocol(str(file.absolute()))
    except InputError as error:
        warn(f"it cannot run from here yet. Write it beside the run's protocol. {error}")
        return
    was = ablation.protocol.agent_files[ablation.condition]
    now = next(iter(loaded.protocol.agent_files.values()))
    if changed := [name for name in was | now if was.get(name) != now.get(name)]:
        warn(f"these are not as they were in the run: {', '.join(changed)}.")


def _command(file: Path, run: Run) -> list[str]:
    manifest = run.manifest
    command = ["dcf", "run-study", str(file), "--allow-code"]
    if manifest.model in manifest.routes:
        # A simulated model calls no tool, so the user must name another.
        command += ["--model", "MODEL" if manifest.simulated else manifest.model]
    # A call that was not shared has another place, and would not be found.
    if manifest.protocol.share:
        command += ["--reuse", str(run.folder)]
    return command
