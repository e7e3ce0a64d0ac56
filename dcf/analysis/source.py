"""The analysis of whatever a path holds."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from dcf.analysis.comparison import compare_runs
from dcf.analysis.inference.contrasts import contrast_result
from dcf.analysis.results import Comparison, Study
from dcf.analysis.spend import read_prices
from dcf.analysis.study import Findings, study_of
from dcf.analysis.task_analysis import findings_of_run
from dcf.errors import InputError
from dcf.importers.harnesses.harbor import is_job
from dcf.importers.layout import Layout
from dcf.notices import tell, warn
from dcf.store.folder import MANIFEST, Run, read_run, runs_in

if TYPE_CHECKING:
    from dcf.analysis.file_findings import FileFindings

_FILE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".eval", ".xlsx", ".gz")


def is_run(path: Path) -> bool:
    if path.is_dir():
        return not is_job(path) or bool(_runs_at(path))
    return not (path.exists() or path.suffix.lower() in _FILE_SUFFIXES)


def findings_of(
    paths: Sequence[Path],
    layout: Layout,
    price: Sequence[str] = (),
    contrasts: Sequence[str] = (),
    labels: Sequence[Path] = (),
) -> Iterator[Findings]:
    """The findings in each path. `layout` is for files, and `price` and `labels` are for runs."""
    folders = list(filter(is_run, paths))
    check_labels(labels, len(folders), len(paths))
    if len(folders) == len(paths):
        check_unused(layout)
        for name, value in asdict(layout).items():
            if value and name not in ("margin", "scope"):
                warn(f"--{name.replace('_', '-')} is for files, and does nothing to runs.")
    prices = read_prices(price, (read_run(folder).manifest for folder in folders))
    for path in paths:
        if path in folders:
            yield findings_of_run(read_run(path), prices, layout.scope, labels)
        else:
            yield findings_of_files([path], layout, contrasts)


def check_labels(labels: Sequence[Path], runs: int, sources: int) -> None:
    if labels and not runs == sources == 1:
        raise InputError("--labels is for the one run from which they were drawn. Give just that.")


def check_unused(layout: Layout, margin_too: bool = False) -> None:
    """Refuse flags that a run would ignore, leaving a result that only looks as asked."""
    if margin_too and layout.margin is not None:
        raise InputError("--margin is for CSV files. A run's margin was fixed by its protocol.")
    chosen = (
        layout.where,
        layout.cluster_column,
        layout.key_column,
        layout.score_range,
        layout.outcome_column,
    )
    if any(chosen) or layout.lower_is_better or layout.missing_as is not None:
        raise InputError(
            "--where, --range, --lower-is-better, --missing-as and the column flags are for files "
            "of results. A run's analysis was fixed by its protocol; `dcf export` gives its "
            "episodes as a file."
        )


def compare_sources(
    paths: Sequence[Path], contrasts: Sequence[str], layout: Layout
) -> Study | Comparison:
    """A comparison of folders of runs or of sweeps, or else the study of a file for each system."""
    paths = without_strays(paths, layout)
    names_runs = bool(paths) and all(map(is_run, paths))
    if not (names_runs or any(path.is_dir() and is_run(path) for path in paths)):
        if len(paths) < 2:
            raise InputError(
                "Give two files or more, the baseline first. "
                "For one file that holds every system, use `dcf analyze`."
            )
        return study_of(findings_of_files(paths, layout, contrasts), contrasts)
    if file := next((path for path in paths if path.exists() and not is_run(path)), None):
        raise InputError(
            f"{file} is a file among folders. Compare runs, or files of results, and not both. "
            "`dcf export` gives a run's episodes as a file."
        )
    check_unused(layout, margin_too=True)
    if layout != Layout(scope=layout.scope):
        raise InputError("The flags for files of results do nothing to runs. Leave them out.")
    return compare_runs(read_runs(paths), contrasts, scope=layout.scope)


def read_runs(paths: Sequence[Path]) -> list[Run]:
    """The runs at or under these paths. A run that is named twice is opened once."""
    folders = {folder.resolve(): folder for path in paths for folder in _runs_at(path) or [path]}
    return list(map(read_run, folders.values()))


def _runs_at(path: Path) -> list[Path]:
    return [path] if (path / MANIFEST).exists() else runs_in(path)


def without_strays(paths: Sequence[Path], layout: Layout) -> list[Path]:
    """The paths, without the logs, figures and reports that `DIR/*` names beside its runs."""
    homes = {path.parent for path in paths if _runs_at(path)}
    globbed = set()
    for home, pattern in product(homes, ("[!.]*", "[!.]*/")):
        matches = set(home.glob(pattern))
        if matches.issubset(paths):
            globbed |= matches
    kept = []
    for path in paths:
        if path in globbed and (why := _why_stray(path, layout)):
            tell(f"Left out {path}. {why}")
        else:
            kept.append(path)
    return kept


def _why_stray(path: Path, layout: Layout) -> str | None:
    from dcf.importers.formats import read_results
    from dcf.importers.rows import holds_one_system, result_rows

    if path.is_dir():
        return None if _runs_at(path) else "It holds no run."
    if path.suffix.lower() not in _FILE_SUFFIXES:
        return "It is no file of results."
    try:
        sheet = read_results(path, layout)
        result_rows(sheet, layout, holds_one_system(sheet, layout))
    except InputError as error:
        return f"It cannot be read as results: {error}"
    return None


def findings_by_study(paths: Sequence[Path], layout: Layout) -> list["FileFindings"]:
    """The findings of each file, or of all together if each holds only one system."""
    if not paths:
        return []  # Without waiting for pandas.
    from dcf.importers.formats import read_results
    from dcf.importers.rows import holds_one_system

    if len(paths) > 1 and all(holds_one_system(read_results(p, layout), layout) for p in paths):
        return [findings_of_files(paths, layout)]
    return [findings_of_files([path], layout) for path in paths]


def findings_of_files(
    paths: Sequence[Path], layout: Layout, contrasts: Sequence[str] = ()
) -> "FileFindings":
    """The findings of one file, or of a file for each system with the baseline first."""
    # Imported here, so that a run does not wait for pandas.
    from dcf.analysis.file_findings import FileFindings

    return FileFindings(paths, layout, contrasts)


def ends_the_study(run: Run) -> bool:
    """Whether the look that a run has just reached settles its primary contrast."""
    findings, primary = findings_of_run(run), run.manifest.protocol.contrasts[0]
    result = contrast_result(findings.sample, primary, "primary", findings.rules)
    return result.verdict != "inconclusive"
