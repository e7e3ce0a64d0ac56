"""The Python API: run a study, analyse it, and get its tables."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from dcf.analysis.results import Comparison, Study
from dcf.analysis.source import analyze_sources, compare_sources, ends_the_study
from dcf.errors import RunStopped
from dcf.importers.layout import Layout
from dcf.models.connection import Connection
from dcf.models.python_agent import Agent
from dcf.models.simulated import DEFAULT_MODEL
from dcf.protocol.loader import load_protocol
from dcf.protocol.overrides import flag_overrides
from dcf.run.caps import Caps
from dcf.run.event_loop import drive
from dcf.run.gate import Halt
from dcf.run.live.runner import execute
from dcf.run.planning.plan import make_plan
from dcf.store.folder import read_run

if TYPE_CHECKING:
    import pandas as pd

Location = str | PathLike[str]


class RunOptions(TypedDict, total=False):
    """The flags of `dcf run-study`, by the same names. `overrides` is --set."""

    out: Location
    reuse: Location | Sequence[Location]
    blocks: int
    seed: int
    overrides: Mapping[str, Any]
    small_model: bool
    api_base: str | Sequence[str]
    api_key_env: str | Sequence[str]
    price: str | Sequence[str]
    timeout: float
    allow_code: bool
    allow_deviations: bool
    note: str | Sequence[str]
    concurrency: int
    max_calls: int
    max_cost: float
    requests_per_minute: float
    patience: float


class FileOptions(TypedDict, total=False):
    """The flags for files of results, by the same names. `score_range` is --range."""

    margin: float | None
    block_column: str
    condition_column: str
    utility_column: str
    weight_column: str | None
    tokens_column: str
    cost_column: str
    calls_column: str
    cluster_column: str
    key_column: str | Sequence[str]
    where: str | Sequence[str]
    wide: str | Sequence[str]
    score_range: str | tuple[float, float]
    lower_is_better: bool
    drop_missing: bool
    decimal: str | None


def _several(texts: str | Sequence[str] | None) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str) else tuple(texts or ())


def _layout(options: Mapping[str, Any]) -> Layout:
    read: dict[str, Any] = {n: _several(options.get(n)) for n in ("key_column", "where", "wide")}
    if isinstance(ends := options.get("score_range"), tuple | list):
        read["score_range"] = ",".join(map(str, ends))
    return Layout(**{**options, **read})


@dataclass
class _Job:
    protocol: Location
    model: str | Agent
    options: Mapping[str, Any]

    async def __call__(self, halt: Halt) -> Path:
        options = self.options
        for name in options.keys() - RunOptions.__annotations__.keys():
            raise TypeError(f"run_study() got an unexpected keyword argument '{name}'")
        flags = self._pick("blocks", "seed", "small_model")
        loaded = load_protocol(
            fspath(self.protocol), flag_overrides(options.get("overrides", {}), **flags)
        )
        connection = Connection(
            self._texts("api_base"),
            self._texts("api_key_env"),
            self._texts("price"),
            **self._pick("timeout", "allow_code"),
        )
        plan = await make_plan(
            loaded,
            self.model,
            connection,
            allow_deviations=options.get("allow_deviations", False),
            notes=self._texts("note"),
            reuse=self._paths("reuse"),
        )
        folder = Path(options.get("out") or plan.default_folder)
        if callable(self.model) and not options.get("out"):
            # Two callables can look alike and differ, so one never inherits another's replies.
            numbered = (plan.default_folder.with_name(f"{folder.name}_{n}") for n in count(1))
            folder = next(path for path in numbered if not path.exists())
        try:
            caps = Caps(**self._pick(*Caps.__annotations__))
            await execute(plan, folder, caps, halt, rule=ends_the_study)
        except RunStopped as stop:
            raise stop.adding(f"Resume with out='{folder}'.") from None
        return folder

    def _pick(self, *names: str) -> dict[str, Any]:
        return {name: self.options[name] for name in names if name in self.options}

    def _paths(self, name: str) -> list[Path]:
        given = self.options.get(name) or ()
        return list(map(Path, [given] if isinstance(given, str | PathLike) else given))

    def _texts(self, name: str) -> tuple[str, ...]:
        return _several(self.options.get(name))


def run_study(
    protocol: Location, model: str | Agent = DEFAULT_MODEL, **options: Unpack[RunOptions]
) -> Path:
    """Start or resume a run, and return its folder. It also works inside a running event loop.

    Raises InputError before anything is spent, and RunStopped if work is left.
    """
    return drive(_Job(protocol, model, options))


async def run_study_async(
    protocol: Location, model: str | Agent = DEFAULT_MODEL, **options: Unpack[RunOptions]
) -> Path:
    """`run_study` on the caller's event loop, for an agent whose clients are bound to it."""
    return await _Job(protocol, model, options)(Halt(asyncio.get_running_loop()))


def analyze(
    source: Location,
    *,
    contrasts: str | Sequence[str] = (),
    price: str | Sequence[str] = (),
    **options: Unpack[FileOptions],
) -> Study:
    """The results of a run folder, or of a file that holds every condition.

    `price` reprices a run's stored tokens, as "IN,OUT" or "MODEL=IN,OUT" in US dollars a million
    tokens. The other options are for a file.
    """
    paths = [Path(source)]
    return analyze_sources(paths, _several(contrasts), _layout(options), _several(price))[0]


def compare(
    *sources: Location, contrasts: str | Sequence[str] = (), **options: Unpack[FileOptions]
) -> Study | Comparison:
    """Set runs side by side, or pair one file of results a system by item against the first.

    Folders of runs or sweeps give a Comparison: `compare("sweep").heterogeneity[0].p_value`.
    Files give a Study: `compare("old.jsonl", "new.jsonl", margin=0.02).contrasts[0].not_worse`.
    """
    return compare_sources(list(map(Path, sources)), _several(contrasts), _layout(options))


def episodes(run: Location) -> "pd.DataFrame":
    """One row for each episode of the run's complete blocks."""
    from dcf.analysis.export import frame

    return frame(read_run(Path(run)), "episodes")


def decisions(run: Location) -> "pd.DataFrame":
    """One row for each executed decision of the run's complete blocks."""
    from dcf.analysis.export import frame

    return frame(read_run(Path(run)), "decisions")
