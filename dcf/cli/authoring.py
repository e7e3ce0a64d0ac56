"""Commands for writing protocols and environments."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from dcf.cli import options as o


class FileKind(StrEnum):
    protocol = "protocol"
    environment = "environment"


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


def validate(
    file: Annotated[
        str, typer.Argument(help="A protocol's or environment's path or bundled name.")
    ],
    allow_code: o.AllowCode = False,
) -> None:
    """Check a protocol or an environment, and show how the conditions differ."""
    from dcf.cli.output import emit_page
    from dcf.environment.loading import is_environment, load_environment
    from dcf.environment.solver import solve as solved
    from dcf.protocol.loading import load_protocol
    from dcf.report.page import Line
    from dcf.report.preview import design_page
    from dcf.run.plan import draft_manifest, load_extensions
    from dcf.run.rehearsal import sample_requests

    if is_environment(file):
        environment = load_environment(file)
        sizes = (
            f"{len(environment.mechanisms)} mechanisms, {len(solved(environment))} configurations"
        )
        emit_page([Line(f"{environment.name} is a valid environment: {sizes}.")])
        return
    loaded = load_protocol(file)
    manifest = draft_manifest(loaded, "", load_extensions(loaded, True) if allow_code else {}, 1)
    sample_requests(manifest)
    page = [*design_page(manifest), Line("The protocol is valid.", "heading")]
    if loaded.sources and not allow_code:
        page.append(Line("Its Python code was not run. Pass --allow-code to check that it loads."))
    emit_page(page)


def solve(
    environment: Annotated[str, typer.Argument(help="A path or bundled name.")] = "pressure-rig",
    output_format: o.PlainFormatted = o.PlainFormat.table,
) -> None:
    """Print each configuration's exact values and optimal play."""
    from dcf.cli.output import emit_json, emit_page
    from dcf.environment.loading import load_environment
    from dcf.environment.solver import solve as solved
    from dcf.report.solution_page import solution_json, solution_page

    loaded = load_environment(environment)
    solution = solution_json(loaded, solved(loaded))
    if output_format is o.PlainFormat.json:
        emit_json(solution)
    else:
        emit_page(solution_page(solution))


def generate(
    seed: Annotated[
        int, typer.Option(help="The same seed gives the same environment.", min=0, max=10**18)
    ] = 1,
    out: Annotated[Path | None, o.option("The file to write; standard output by default.")] = None,
    mechanisms: Annotated[int, typer.Option(help="Hidden mechanisms, 3 to 10.")] = 4,
    operations: Annotated[int, typer.Option(help="Operations, 2 to 8.")] = 3,
    length: Annotated[int, typer.Option(help="Operations in an experiment, 2 to 16.")] = 6,
    experiments: Annotated[int, typer.Option(help="Experiments in an episode, 1 to 8.")] = 3,
) -> None:
    """Make a fresh environment from a seed, certified by the solver."""
    from dcf.cli.output import emit_text, write_new
    from dcf.environment.writing import environment_text
    from dcf.files.document import Document
    from dcf.files.spec import validated
    from dcf.notices import tell
    from dcf.protocol.loading import generated
    from dcf.protocol.schema import Generator

    sizes = {
        "mechanisms": mechanisms,
        "operations": operations,
        "length": length,
        "experiments": experiments,
    }
    generator = validated(Generator, Document(sizes, "dcf generate"), lambda _: ())
    flags = " ".join(f"--{name} {size}" for name, size in sizes.items())
    text = f"# dcf generate --seed {seed} {flags}\n{environment_text(generated(generator, seed))}"
    if out is None:
        emit_text(text)
    else:
        write_new(out, text)
        tell(f"Wrote {out}. Next: dcf solve {out}")


def schema(kind: Annotated[FileKind, typer.Argument(help="Which file's schema.")]) -> None:
    """Print the JSON Schema of a protocol or environment file, for editors."""
    from dcf.cli.output import emit_json
    from dcf.protocol.json_schema import json_schema

    emit_json(json_schema("protocol" if kind is FileKind.protocol else "environment"))
