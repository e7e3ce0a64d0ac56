"""dcf init"""

from pathlib import Path
from typing import Annotated

import typer

from dcf.cli import options as o


def init(
    file: Annotated[
        Path | None, typer.Argument(help="study.yaml or environment.yaml by default.")
    ] = None,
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

    kind: Kind = "environment" if environment or str(file) == "environment" else "protocol"
    if file is None or str(file) == kind:
        file = Path("study.yaml" if kind == "protocol" else "environment.yaml")
    file = file if file.suffix else file.with_name(f"{file.name}.yaml")
    name = re.sub(r"[^\w.+-]+", "-", file.stem).strip(".+-")[:80] or kind
    starter = (ROOT / "starters" / f"{kind}.yaml").read_text(encoding="utf-8")
    write_new(file, starter.replace(f"name: my-{kind}", f"name: {name}"))
    if not (for_editors := file.with_name(f"{kind}.schema.json")).exists():
        write_new(for_editors, json.dumps(json_schema(kind), indent=1) + "\n")
    following = "run-study" if kind == "protocol" else "solve"
    tell(f"Wrote {file}, and {for_editors.name} for editors. Next: dcf {following} {file}")
