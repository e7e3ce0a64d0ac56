"""The Python API, and the steps of a run and of an analysis that the commands share with it."""

import asyncio
from collections.abc import Mapping, Sequence
from itertools import count
from os import fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcf.analysis.inference.requirement import check_protocol, enforce, enforce_if_asked
from dcf.analysis.results import Comparison, Study
from dcf.analysis.source import (
    check_unused,
    compare_sources,
    ends_the_study,
    findings_of,
    is_run,
)
from dcf.analysis.study import study_of
from dcf.errors import InputError, RunStopped, suggestion
from dcf.importers.layout import Layout
from dcf.models.connection import Connection, priced_alike
from dcf.models.python_agent import Agent
from dcf.models.simulated import DEFAULT_MODEL
from dcf.notices import tell
from dcf.options import FIGURE_SUFFIXES, Requirement, RunOptions, StrPath, from_keywords, several
from dcf.protocol.loader import LoadedProtocol, load_protocol
from dcf.protocol.overrides import flag_overrides
from dcf.run.caps import Caps, Spent
from dcf.run.event_loop import Halt, drive
from dcf.run.live.runner import Watcher, execute
from dcf.run.planning.plan import Plan, make_plan
from dcf.store.folder import read_run

if TYPE_CHECKING:
    import pandas as pd


def run_study(protocol: StrPath, model: str | Agent = DEFAULT_MODEL, **options: Any) -> Path:
    """Start or resume a run, and return its folder. It also works inside a running event loop.

    The options are the flags of `dcf run-study`, and `overrides` takes --set as a mapping. Raises
    InputError before anything is spent, RunStopped if work is left, and DcfError if `require` is
    not met.
    """
    return drive(lambda halt: _run_study(protocol, model, halt, **options))


async def run_study_async(
    protocol: StrPath, model: str | Agent = DEFAULT_MODEL, **options: Any
) -> Path:
    """`run_study` on the caller's event loop, for an agent whose clients are bound to it."""
    return await _run_study(protocol, model, Halt(asyncio.get_running_loop()), **options)


def analyze(
    source: StrPath,
    *,
    contrast: str | Sequence[str] = (),
    contrasts: str | Sequence[str] = (),
    price: str | Sequence[str] = (),
    require: str | None = None,
    by_configuration: bool = False,
    labels: StrPath | Sequence[StrPath] = (),
    **options: Any,
) -> Study:
    """The results of a run folder, or of a file that holds every condition.

    The options are the flags of `dcf analyze`, and `contrasts` is the same as `contrast`. Like the
    JSON, the result holds each configuration's diagnostics whatever `by_configuration` says.
    """
    _check_requirement(require)
    named = several(contrast) + several(contrasts)
    (study,) = studies_of(
        [Path(source)], named, _layout(options), several(price), list(map(Path, several(labels)))
    )
    enforce_if_asked(require, [study])
    return study


def compare(
    *sources: StrPath,
    contrast: str | Sequence[str] = (),
    contrasts: str | Sequence[str] = (),
    require: str | None = None,
    figure: StrPath | None = None,
    figures: StrPath | None = None,
    **options: Any,
) -> Study | Comparison:
    """Set runs side by side, or pair one file of results a system by item against the first.

    The options are the flags of `dcf compare`, and `contrasts` is the same as `contrast`.
    Folders of runs or sweeps give a Comparison: `compare("sweep").heterogeneity[0].p_value`.
    Files give a Study: `compare("old.jsonl", "new.jsonl", margin=0.02).contrasts[0].not_worse`.
    """
    _check_requirement(require)
    if figure and Path(figure).suffix.lower() not in FIGURE_SUFFIXES:
        raise InputError(f"--figure must name an .svg, .png or .pdf file, not {figure}.")
    named = several(contrast) + several(contrasts)
    result = compare_sources(list(map(Path, sources)), named, _layout(options))
    if figure or figures:
        _write_figure(result, figure, figures)
    enforce_if_asked(require, [result] if isinstance(result, Study) else result.studies)
    return result


def episodes(run: StrPath) -> "pd.DataFrame":
    """One row for each episode of the run's complete blocks."""
    from dcf.analysis.export import frame

    return frame(read_run(Path(run)), "episodes")


def decisions(run: StrPath) -> "pd.DataFrame":
    """One row for each executed decision of the run's complete blocks."""
    from dcf.analysis.export import frame

    return frame(read_run(Path(run)), "decisions")


class Launcher:
    """Loads, plans and plays runs under one set of options.

    `models` names all the models, where a command runs several.
    """

    def __init__(
        self, options: RunOptions, dry_run: bool = False, models: Sequence[str] = ()
    ) -> None:
        self._options, self._models = options, models
        self._connection = Connection(
            api_base=options.api_base,
            api_key_env=options.api_key_env,
            price=priced_alike(options.price, models) if models else options.price,
            timeout=options.timeout,
            allow_code=options.allow_code,
            dry_run=dry_run,
        )
        self.caps = Caps(**{name: getattr(options, name) for name in Caps.__annotations__})
        self.overrides = flag_overrides(options)

    def load(self, protocol: StrPath, varied: Mapping[str, Any] | None = None) -> LoadedProtocol:
        return load_protocol(fspath(protocol), {**self.overrides, **(varied or {})})

    async def plan(
        self, loaded: LoadedProtocol, model: str | Agent, require: str | None = None
    ) -> Plan:
        check_protocol(require, loaded.protocol)
        plan = await make_plan(
            loaded,
            model,
            self._connection,
            allow_deviations=self._options.allow_deviations,
            notes=self._options.note,
            peers=self._models,
            reuse=list(map(Path, self._options.reuse)),
        )
        self.caps.check(plan.manifest)
        return plan

    async def play(
        self,
        plan: Plan,
        folder: Path,
        halt: Halt,
        watcher: Watcher | None = None,
        elsewhere: Spent | None = None,
    ) -> bool:
        """Start or resume the run, and say whether any of it was left to do."""
        return await execute(plan, folder, self.caps, halt, watcher, elsewhere, rule=ends_the_study)


def studies_of(
    paths: Sequence[Path],
    contrasts: Sequence[str],
    layout: Layout,
    price: Sequence[str],
    labels: Sequence[Path],
) -> list[Study]:
    """One study for each run or file."""
    if all(map(is_run, paths)):
        check_unused(layout, margin_too=True)
    found = findings_of(paths, layout, price, contrasts, labels)
    return [study_of(each, contrasts) for each in found]


async def _run_study(
    protocol: StrPath,
    model: str | Agent,
    halt: Halt,
    /,
    out: StrPath | None = None,
    require: str | None = None,
    **options: Any,
) -> Path:
    _check_requirement(require)
    launcher = Launcher(from_keywords(RunOptions, options))
    plan = await launcher.plan(launcher.load(protocol), model, require)
    folder = Path(out or plan.default_folder())
    if callable(model) and not out:
        # Two callables can look alike and differ, so one never inherits another's replies.
        numbered = (plan.default_folder(ending=f"_{n}") for n in count(1))
        folder = next(path for path in numbered if not path.exists())
    try:
        await launcher.play(plan, folder, halt)
    except RunStopped as stop:
        raise stop.adding(f"Resume with out='{folder}'.") from None
    if require or any(each.require for each in plan.manifest.protocol.contrasts):
        enforce(require, [analyze(folder)])
    return folder


def _check_requirement(require: str | None) -> None:
    if require is not None and require not in list(Requirement):
        raise InputError(f"require='{require}' is unknown. {suggestion(require, Requirement)}")


def _layout(options: dict[str, Any]) -> Layout:
    for name in ("range", "score_range"):
        if isinstance(options.get(name), tuple | list):
            options[name] = ",".join(map(str, options[name]))
    return from_keywords(Layout, options)


def _write_figure(result: Study | Comparison, file: StrPath | None, folder: StrPath | None) -> None:
    from dcf.report.figures.effects import comparison_figure, forest
    from dcf.report.figures.style import save
    from dcf.report.pages.contrasts import in_points

    if isinstance(result, Comparison):
        name, drawn = comparison_figure(result)
    elif in_points(result):
        name, drawn = "forest", forest(result)
    else:
        raise InputError("No contrast in score has an estimate, so there is no figure to draw.")
    paths = [Path(folder, name + suffix) for suffix in FIGURE_SUFFIXES] if folder else []
    if file:
        paths.append(Path(file))
    for path in paths:
        save(drawn, path)
    tell(f"Wrote {', '.join(map(str, paths))}.")
