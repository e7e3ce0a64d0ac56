"""Results, on standard output and in files."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console

from dcf.analysis.results import Comparison, Study
from dcf.errors import DcfError, InputError
from dcf.report.formats import csv_text, markdown, print_page
from dcf.report.latex import latex
from dcf.report.page_parts import Line, Page, Rows
from dcf.report.pages.comparison import comparison_page
from dcf.report.pages.dry_run import DryRun, dry_run_json, dry_run_page, dry_run_rows
from dcf.report.pages.rows import comparison_rows, study_rows
from dcf.report.pages.study import overview
from dcf.report.pages.summary import summary_page
from dcf.run.caps import Caps
from dcf.secrets import scrubbed_error


def emit_page(page: Page, format_name: str = "table") -> None:
    if format_name == "table":
        print_page(page, Console(highlight=False, width=None if sys.stdout.isatty() else 80))
    else:
        emit_text({"markdown": markdown, "latex": latex}[format_name](page))


def emit(
    format_name: str, data: Callable[[], Any], rows: Callable[[], Rows], page: Callable[[], Page]
) -> None:
    """Print a result in a format, building only the form of it that the format needs."""
    if format_name == "json":
        emit_json(data())
    elif format_name == "csv":
        emit_text(csv_text(rows()))
    else:
        emit_page(page(), format_name)


def emit_studies(
    studies: Sequence[Study], format_name: str, page: Callable[[], Page], **more: Any
) -> None:
    """Print studies in a format. `more` is added to the JSON."""
    emit(
        format_name,
        lambda: {"studies": [study.model_dump(mode="json") for study in studies], **more},
        lambda: study_rows(studies),
        page,
    )


def emit_summaries(studies: Sequence[Study]) -> None:
    summaries = (part for study in studies for part in summary_page(study))
    emit_page([*summaries, *overview(studies), Line("--details adds every table.", "note")])


def emit_dry_runs(runs: Sequence[DryRun], format_name: str, caps: Caps) -> None:
    emit(
        format_name,
        lambda: {"dry_runs": [dry_run_json(run, caps) for run in runs]},
        lambda: dry_run_rows(runs),
        lambda: [part for run in runs for part in dry_run_page(run, caps)],
    )


def emit_comparison(
    comparison: Comparison,
    format_name: str,
    failures: Mapping[str, str] | None = None,
    details: bool = False,
) -> None:
    """Print a comparison in a format, with a sweep's failures by folder if it is a sweep's."""
    unfinished = [Line(f"{folder} did not finish.", "warning") for folder in failures or ()]
    more = {} if failures is None else {"failures": failures}
    emit(
        format_name,
        lambda: comparison.model_dump(mode="json") | more,
        lambda: comparison_rows(comparison),
        lambda: [*comparison_page(comparison, details), *unfinished],
    )


def messages(errors: Mapping[str, DcfError]) -> dict[str, str]:
    """Each error's text, without any key that it quotes."""
    return {name: scrubbed_error(str(error)) for name, error in errors.items()}


def emit_json(value: Any) -> None:
    emit_text(json.dumps(value, indent=2) + "\n")


def emit_text(text: str) -> None:
    """Print in UTF-8 whatever the terminal's encoding, since the text is meant for a file."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def check_new(paths: Iterable[Path]) -> None:
    for path in paths:
        if os.path.lexists(path):
            raise InputError(f"{path} exists already. Give another name, or remove it.")


def write_new(texts: Mapping[Path, str]) -> None:
    """Write the files, or none of them if one exists."""
    check_new(texts)
    for path, text in texts.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8", newline="\n") as file:
                file.write(text)
        except OSError as error:
            raise InputError(f"{path} cannot be written ({error.strerror}).") from None
