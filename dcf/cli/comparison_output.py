"""Several runs together, on standard output and in files."""

from collections.abc import Mapping
from pathlib import Path

from dcf.analysis.comparison_results import Comparison
from dcf.cli.output import emit_json, emit_page, emit_text
from dcf.errors import DcfError
from dcf.report.page_parts import Line
from dcf.report.pages.comparison import comparison_csv, comparison_page
from dcf.report.pages.sweep_price import price_csv, price_json, price_page
from dcf.run.caps import Caps, Spent
from dcf.secrets import scrubbed_error
from dcf.store.manifest import Manifest


def emit_comparison(
    comparison: Comparison, format_name: str, errors: Mapping[str, DcfError] | None = None
) -> None:
    """`errors` are a sweep's, by folder."""
    failures = {folder: scrubbed_error(str(error)) for folder, error in (errors or {}).items()}
    if format_name == "json":
        more = {} if errors is None else {"failures": failures}
        emit_json(comparison.model_dump(mode="json") | more)
    elif format_name == "csv":
        emit_text(comparison_csv(comparison))
    else:
        lines = [Line(f"{folder} did not finish.", "warning") for folder in failures]
        emit_page([*comparison_page(comparison), *lines], format_name)


def emit_sweep_price(
    manifests: Mapping[Path, Manifest], format_name: str, caps: Caps, others: Spent
) -> None:
    if format_name == "json":
        emit_json(price_json(manifests, caps, others))
    elif format_name == "csv":
        emit_text(price_csv(manifests))
    else:
        emit_page(price_page(manifests, caps, others), format_name)
