"""dcf init"""

import json
import re
from pathlib import Path
from typing import Annotated

import typer

from dcf.cli import options as o
from dcf.cli.schema import FileKind, schema_of
from dcf.errors import InputError


def init(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FILE]",
            help="study.yaml or environment.yaml by default. With --task, your items too.",
        ),
    ] = None,
    task: Annotated[
        bool,
        o.option("Study items: your file of them, or else an example.", None, "--task"),
    ] = False,
    workspace: Annotated[
        bool, o.option("Study an agent that works on files.", None, "--workspace")
    ] = False,
    environment: Annotated[
        bool, o.option("Write an environment, not a protocol.", None, "--environment")
    ] = False,
    ablate: Annotated[
        Path | None,
        o.option(
            "Test each tool of the agent in this run, in ablation.yaml by default.", metavar="RUN"
        ),
    ] = None,
    condition: Annotated[
        str | None, o.option("With --ablate, the condition to start from.", metavar="NAME")
    ] = None,
) -> None:
    """Write a short, commented protocol or environment that runs as it stands."""
    from dcf.cli.output import write_new
    from dcf.files.bundled import starter_text
    from dcf.notices import tell
    from dcf.protocol.kinds import Starter, kinds

    item_files = [path for path in files or () if task and path.suffix not in (".yaml", ".yml", "")]
    named: list[Path | None] = [path for path in files or () if path not in item_files]
    file, *extra = named or [None]
    if task + workspace + environment + bool(ablate) > 1:
        raise InputError("Give one of --task, --workspace, --environment and --ablate.")
    if condition and not ablate:
        raise InputError("--condition chooses from a run. Give that run with --ablate.")
    if extra or item_files[1:]:
        raise InputError("Name one file to write. With --task, you may also name one of items.")
    file = file or (Path("ablation.yaml") if ablate else None)
    kind = "environment" if environment or str(file) == "environment" else "protocol"
    if file is None or str(file) == kind:
        file = Path("study.yaml" if kind == "protocol" else "environment.yaml")
    file = file if file.suffix else file.with_name(f"{file.name}.yaml")
    name = re.sub(r"[^\w.+-]+", "-", file.stem).strip(".+-")[:80] or kind
    if ablate:
        from dcf.cli.ablate import write_ablation

        return write_ablation(ablate, condition, file, name)
    flag = "task" if task else "workspace" if workspace else kind
    starters = {key: make for each in kinds() for key, make in each.starters.items()}
    starters["environment"] = lambda *_: Starter(starter_text("environment.yaml"))
    starter = starters[flag](file.parent, next(iter(item_files), None))
    written = {file: re.sub(r"(?m)^name: \S+", f"name: {name}", starter.text), **starter.beside}
    remark = starter.remark
    if flag == kind and not (for_editors := file.with_name(f"{kind}.schema.json")).exists():
        written[for_editors] = json.dumps(schema_of(FileKind(kind)), indent=1) + "\n"
        remark = f"{for_editors.name} is for editors."
    for path in filter(Path.exists, written):
        raise InputError(f"{path} exists already. Give another name, or remove it.")
    for path, content in written.items():
        write_new(path, content)
    following = "solve" if kind == "environment" else "run-study"
    flags = " --allow-code" * workspace
    tell(f"Wrote {file}. {remark}\nNext: dcf {following} {file}{flags}")
