"""dcf generate"""

from pathlib import Path
from typing import Annotated

import typer

from dcf.cli import options as o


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
    from dcf.files.document import Document
    from dcf.files.spec import validated
    from dcf.notices import tell
    from dcf.protocol.loader import generated
    from dcf.protocol.schema import Generator
    from dcf.tasks.machine.environment_file import environment_text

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
