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
    depth: Annotated[
        int | None, o.option("Operations in the optimal experiment, 3 to 9: for strong models.")
    ] = None,
    lead: Annotated[
        int | None,
        o.option("With --depth: draw payoffs until that experiment leads by so many points."),
    ] = None,
    mechanisms: Annotated[
        int | None, o.option("Hidden mechanisms, 3 to 10: 4 by default, or 10 with --depth.")
    ] = None,
    operations: Annotated[
        int | None, o.option("Operations, 2 to 8: 3 by default, or 4 with --depth.")
    ] = None,
    length: Annotated[
        int | None,
        o.option("Operations in an experiment, 2 to 16: 6 by default, or 9 with --depth."),
    ] = None,
    experiments: Annotated[
        int | None,
        o.option("Experiments in an episode, 1 to 8: 3 by default, and always 1 with --depth."),
    ] = None,
) -> None:
    """Make a fresh environment from a seed, certified by the solver."""
    from dcf.cli.output import emit_text, write_new
    from dcf.files.document import Document
    from dcf.files.spec import validated
    from dcf.notices import tell
    from dcf.tasks.machine.checks import generator_problems
    from dcf.tasks.machine.environment import environment_text
    from dcf.tasks.machine.settings import Generator

    sizes = {
        "mechanisms": mechanisms,
        "operations": operations,
        "length": length,
        "experiments": experiments,
        "depth": depth,
        "lead": lead,
    }
    generator = validated(Generator, Document(sizes, "dcf generate"), generator_problems).sized()
    used = generator.model_dump(include=set(sizes), exclude_none=True)
    flags = " ".join(f"--{name} {size}" for name, size in used.items())
    text = f"# dcf generate --seed {seed} {flags}\n{environment_text(generator.generated(seed))}"
    if out is None:
        emit_text(text)
    else:
        write_new(out, text)
        tell(f"Wrote {out}. Next: dcf solve {out}")
