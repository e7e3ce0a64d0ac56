"""dcf init"""

from pathlib import Path
from typing import Annotated

import typer

from dcf.cli import options as o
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
        o.option("Study items: your CSV or JSON Lines file, or else an example.", None, "--task"),
    ] = False,
    environment: Annotated[
        bool, o.option("Write an environment, not a protocol.", None, "--environment")
    ] = False,
) -> None:
    """Write a short, commented protocol or environment that runs as it stands."""
    import json
    import re

    from dcf.cli.output import write_new
    from dcf.files.bundled import ROOT, Kind
    from dcf.notices import tell
    from dcf.protocol.json_schema import json_schema

    item_files = [path for path in files or () if task and path.suffix not in (".yaml", ".yml", "")]
    named: list[Path | None] = [path for path in files or () if path not in item_files]
    file, *extra = named or [None]
    if extra or item_files[1:] or (task and environment):
        raise InputError("Name one file to write. With --task, you may also name one of items.")
    kind: Kind = "environment" if environment or str(file) == "environment" else "protocol"
    if file is None or str(file) == kind:
        file = Path("study.yaml" if kind == "protocol" else "environment.yaml")
    file = file if file.suffix else file.with_name(f"{file.name}.yaml")
    name = re.sub(r"[^\w.+-]+", "-", file.stem).strip(".+-")[:80] or kind
    if task:
        _write_task(file, name, next(iter(item_files), None))
        return
    starter = (ROOT / "starters" / f"{kind}.yaml").read_text(encoding="utf-8")
    write_new(file, starter.replace(f"name: my-{kind}", f"name: {name}"))
    if not (for_editors := file.with_name(f"{kind}.schema.json")).exists():
        write_new(for_editors, json.dumps(json_schema(kind), indent=1) + "\n")
    following = "run-study" if kind == "protocol" else "solve"
    tell(f"Wrote {file}, and {for_editors.name} for editors. Next: dcf {following} {file}")


def _write_task(file: Path, name: str, items: Path | None) -> None:
    import os

    from dcf.cli.output import write_new
    from dcf.files.bundled import ROOT
    from dcf.notices import tell
    from dcf.tasks.items.starter import task_lines

    example = ROOT / "starters/questions.jsonl"
    if items is None and not file.exists():
        write_new(items := file.with_name(example.name), example.read_text(encoding="utf-8"))
    reference = Path(os.path.relpath(items or example, file.parent)).as_posix()
    lines, guesses = task_lines(items or example, reference)
    starter = (ROOT / "starters/task.yaml").read_text(encoding="utf-8")
    write_new(file, starter.replace("name: my-task", f"name: {name}").replace("TASK", lines))
    tell(f"Wrote {file} for {items}. {guesses}\nNext: dcf run-study {file} --model MODEL")
