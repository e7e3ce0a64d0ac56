"""Results, on standard output and in files."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console

from dcf.analysis.requirement import enforce
from dcf.analysis.results import Study
from dcf.errors import DcfError, InputError
from dcf.report.formats.latex import latex, markdown
from dcf.report.formats.terminal import print_page
from dcf.report.page_parts import Page
from dcf.report.pages.dry_run import dry_run_json, dry_run_page, dry_run_rows
from dcf.report.pages.study import studies_page
from dcf.report.pages.study_rows import csv_text, studies_csv
from dcf.report.pages.summary import summary_page
from dcf.run.caps import Caps
from dcf.secrets import scrubbed_error
from dcf.store.manifest import Manifest
from dcf.tasks.machine.report.leaderboard import leaderboard_page


def emit_page(page: Page, format_name: str = "table") -> None:
    if format_name == "table":
        print_page(page, Console(highlight=False, width=None if sys.stdout.isatty() else 80))
    else:
        emit_text({"markdown": markdown, "latex": latex}[format_name](page))


def emit_studies(
    studies: Sequence[Study], format_name: str, details: bool = False, require: str | None = None
) -> None:
    if format_name == "json":
        emit_json({"studies": [study.model_dump(mode="json") for study in studies]})
    elif format_name == "csv":
        emit_text(studies_csv(studies))
    else:
        emit_page(studies_page(studies, details), format_name)
    if require:
        enforce(require, studies)


def emit_ending(study: Study, format_name: str, require: str | None) -> None:
    if format_name != "table":
        return emit_studies([study], format_name, require=require)
    emit_page(summary_page(study))
    if require:
        enforce(require, [study])


def emit_dry_runs(manifests: Sequence[Manifest], format_name: str, caps: Caps) -> None:
    if format_name == "json":
        emit_json({"dry_runs": [dry_run_json(manifest, caps) for manifest in manifests]})
    elif format_name == "csv":
        emit_text(csv_text(*dry_run_rows(manifests)))
    else:
        emit_page([part for each in manifests for part in dry_run_page(each, caps)], format_name)


def emit_leaderboard(
    studies: Sequence[Study], errors: Mapping[str, DcfError], format_name: str
) -> None:
    failures = {model: scrubbed_error(str(error)) for model, error in errors.items()}
    if format_name == "json":
        emit_json({"studies": [s.model_dump(mode="json") for s in studies], "failures": failures})
    elif format_name == "csv":
        emit_text(studies_csv(studies))
    else:
        emit_page(leaderboard_page(studies, failures), format_name)


def emit_json(value: Any) -> None:
    emit_text(json.dumps(value, indent=2) + "\n")


def emit_text(text: str) -> None:
    """Files are UTF-8 whatever the terminal's encoding."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def write_new(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8", newline="\n") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(f"{path} exists already. Give another name, or remove it.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}).") from None
