"""dcf report"""

from pathlib import Path
from typing import Annotated

import typer

from dcf.cli import options as o
from dcf.errors import InputError


def report(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run folders.")],
    out: Annotated[Path, typer.Option(help="The HTML file to write.")] = Path("report.html"),
    figures: Annotated[
        Path | None, o.option("A folder for the figures as SVG, PNG and PDF.")
    ] = None,
    price: Annotated[
        list[str] | None,
        o.option("Reprice stored tokens: [MODEL=]IN,OUT, in US dollars a million tokens."),
    ] = None,
) -> None:
    """Write one HTML file with the verdicts, the figures and every transcript."""
    from dcf.notices import tell
    from dcf.report.html.document import Report
    from dcf.report.html.figures import as_file
    from dcf.run.verify import open_run

    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out must name an .html file, not {out}.")
    document = Report([open_run(run) for run in runs], price or ())
    files = {out: document.html().encode()}
    if figures:
        files |= {
            figures / f"{name}.{extension}": as_file(figure, extension)
            for name, figure in document.figures.items()
            for extension in ("svg", "png", "pdf")
        }
    for path, data in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    tell(f"Wrote {out}{f', and the figures in {figures}' if figures else ''}.")
