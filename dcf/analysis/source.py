"""The analysis of whatever a path holds."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from dcf.analysis.comparison import compare_runs
from dcf.analysis.comparison_results import Comparison
from dcf.analysis.repricing import read_prices
from dcf.analysis.results import Study
from dcf.analysis.run_findings import findings_of_run
from dcf.analysis.study import Findings, study_of
from dcf.errors import InputError
from dcf.importers.layout import Layout
from dcf.notices import tell
from dcf.run.verify import open_run
from dcf.store.folder import MANIFEST, runs_in


def is_run(path: Path) -> bool:
    is_named_as_file = path.suffix.lower() in (".csv", ".tsv", ".jsonl", ".json", ".eval")
    return path.is_dir() or not (path.exists() or is_named_as_file)


def findings_of(
    paths: Sequence[Path], layout: Layout, price: Sequence[str] = ()
) -> Iterator[Findings]:
    """One for each path. `layout` is for files, and `price` is for runs."""
    folders = list(filter(is_run, paths))
    if len(folders) == len(paths):
        check_unused(layout)
        for name, value in asdict(layout).items():
            if value and name != "margin":
                tell(f"Warning: --{name.replace('_', '-')} is for files, and does nothing to runs.")
    prices = read_prices(price, (open_run(folder).manifest for folder in folders))
    for path in paths:
        yield (
            findings_of_run(open_run(path), prices)
            if path in folders
            else findings_of_files([path], layout)
        )


def analyze_sources(
    paths: Sequence[Path], contrasts: Sequence[str], layout: Layout, price: Sequence[str] = ()
) -> list[Study]:
    return [study_of(each, contrasts) for each in findings_of(paths, layout, price)]


def check_unused(layout: Layout, margin_too: bool = False) -> None:
    """On a run, these would be ignored, and leave a result that only looks as asked."""
    if margin_too and layout.margin is not None:
        raise InputError("--margin is for CSV files. A run's margin was fixed by its protocol.")
    chosen = (layout.where, layout.cluster_column, layout.key_column, layout.score_range)
    if any(chosen) or layout.lower_is_better:
        raise InputError(
            "--where, --range, --lower-is-better and the column flags are for files of results. "
            "A run's analysis was fixed by its protocol; `dcf export` gives its episodes as a file."
        )


def compare_sources(
    paths: Sequence[Path], contrasts: Sequence[str], layout: Layout
) -> Study | Comparison:
    """Folders of runs or of sweeps, or else files."""
    if not any(map(Path.is_dir, paths)) and not (paths and all(map(is_run, paths))):
        if len(paths) < 2:
            raise InputError(
                "Give two files or more, the baseline first. "
                "For one file that holds every system, use `dcf analyze`."
            )
        return study_of(findings_of_files(paths, layout), contrasts)
    for file in filter(Path.is_file, paths):
        raise InputError(
            f"{file} is a file among folders. Compare runs, or files of results, and not both. "
            "`dcf export` gives a run's episodes as a file."
        )
    check_unused(layout, margin_too=True)
    if layout != Layout():
        raise InputError("The flags for files of results do nothing to runs. Leave them out.")
    folders = {folder.resolve(): folder for path in paths for folder in _run_folders(path)}
    return compare_runs([open_run(folder) for folder in folders.values()], contrasts)


def _run_folders(path: Path) -> list[Path]:
    return [path] if (path / MANIFEST).exists() else runs_in(path) or [path]


def studies_of_files(paths: Sequence[Path], layout: Layout) -> list[Study]:
    """A study a file. Files that each hold one system are compared instead."""
    if not paths:
        return []  # Without waiting for pandas.
    from dcf.importers.formats import read_results
    from dcf.importers.rows import holds_one_system

    if len(paths) > 1 and all(holds_one_system(read_results(p, layout), layout) for p in paths):
        return [study_of(findings_of_files(paths, layout))]
    return [study_of(findings_of_files([path], layout)) for path in paths]


def findings_of_files(paths: Sequence[Path], layout: Layout) -> Findings:
    """Several paths are a file a system, of which the first is the baseline."""
    # Imported here, so that a run does not wait for pandas.
    from dcf.analysis.file_findings import FileFindings

    return FileFindings(paths, layout)
