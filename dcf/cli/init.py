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
        o.option("Study items: your CSV or JSON Lines file, or else an example.", None, "--task"),
    ] = False,
    environment: Annotated[
        bool, o.option("Write an environment, not a protocol.", None, "--environment")
    ] = False,
) -> None:
    """Write a short, commented protocol or environment that runs as it stands."""
    from dcf.cli.output import write_new
    from dcf.files.bundled import ROOT
    from dcf.notices import tell
    from dcf.protocol.kinds import kind_of

    item_files = [path for path in files or () if task and path.suffix not in (".yaml", ".yml", "")]
    named: list[Path | None] = [path for path in files or () if path not in item_files]
    file, *extra = named or [None]
    if extra or item_files[1:] or (task and environment):
        raise InputError("Name one file to write. With --task, you may also name one of items.")
    kind = "environment" if environment or str(file) == "environment" else "protocol"
    if file is None or str(file) == kind:
        file = Path("study.yaml" if kind == "protocol" else "environment.yaml")
    file = file if file.suffix else file.with_name(f"{file.name}.yaml")
    name = re.sub(r"[^\w.+-]+", "-", file.stem).strip(".+-")[:80] or kind
    if kind == "environment":
        text = (ROOT / "starters/environment.yaml").read_text(encoding="utf-8")
        text, remark = text.replace("name: my-environment", f"name: {name}"), ""
        beside: dict[Path, str] = {}
    else:
        starter = kind_of(["task"] if task else []).starter
        text, beside, remark = starter(name, file.parent, next(iter(item_files), None))
    if not (task or (for_editors := file.with_name(f"{kind}.schema.json")).exists()):
        beside[for_editors] = json.dumps(schema_of(FileKind(kind)), indent=1) + "\n"
        remark = f"{for_editors.name} is for editors."
    for path in filter(Path.exists, (file, *beside)):
        raise InputError(f"{path} exists already. Give another name, or remove it.")
    for path, content in {file: text, **beside}.items():
        write_new(path, content)
    following = "solve" if kind == "environment" else "run-study"
    tell(f"Wrote {file}. {remark}\nNext: dcf {following} {file}{' --model MODEL' * task}")
