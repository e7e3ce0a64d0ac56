"""Pairing the rows of one file or several by item."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dcf.errors import InputError
from dcf.files.table import unpacked_name
from dcf.importers.formats import read_results
from dcf.importers.layout import Layout
from dcf.importers.missing import Counted, counted_rows
from dcf.importers.rows import GRADED_COLUMNS, OUTCOME, ResultRows, error_at, result_rows
from dcf.importers.sheet import each_distinct
from dcf.notices import Notice
from dcf.protocol.metrics import SPENDS
from dcf.protocol.schema import MAX_CONDITIONS

_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average", "avg", "overall", "all")


@dataclass(frozen=True)
class Pairs:
    """The results of every condition on the same items."""

    files: Sequence[ResultRows]
    frame: pd.DataFrame
    """The rows that count, each with its `file` and `line`."""
    conditions: tuple[str, ...]
    metrics: dict[str, NDArray[np.float64]]
    """For each metric, its mean by item and condition."""
    episodes: dict[str, float]
    """By condition, the effective number of rows that an item has."""
    clusters: list[str] | None
    passes: int
    """The most rows that any item has under one condition."""
    dropped: tuple[str, ...]
    with_missing: pd.DataFrame | None
    """Every row, with a score of NaN where it is missing. None if no row was left out."""
    notices: tuple[Notice, ...]

    def filled(self, values: Mapping[str, Mapping[str, float]]) -> "Pairs":
        """These pairs with nothing left out. `values` stand in, by metric and condition."""
        assert self.with_missing is not None
        frame = self.with_missing.copy()
        is_missing = frame["score"].isna()
        for metric, value in values.items():
            frame[metric] = frame[metric].mask(is_missing, frame["condition"].map(value))
        return _averaged(self.files, Counted(frame), self.conditions)


def read_pairs(paths: Sequence[Path], layout: Layout, metrics: Sequence[str] = ()) -> Pairs:
    """The results of one file that holds every system, or of one file for each."""
    if layout.decimal not in (None, ".", ","):
        raise InputError("--decimal takes . or ,")
    if len(paths) > MAX_CONDITIONS:
        raise InputError(f"At most {MAX_CONDITIONS} files can be compared. Give fewer.")
    files = [
        result_rows(read_results(path, layout), layout, len(paths) > 1, metrics) for path in paths
    ]
    if len({rows.sheet.origin.baseline for rows in files}) > 1:
        raise InputError(
            "These files' win rates are not against one baseline, so they do not compare."
        )
    if len(files) > 1 or (files[0].frame["condition"] == "").all():
        named = zip(files, _system_names(files), strict=True)
        files = [replace(rows, frame=rows.frame.assign(condition=name)) for rows, name in named]
    return _paired(files, layout)


def _system_names(files: Sequence[ResultRows]) -> list[str]:
    """The first of the files' own labels, their names and their folders that tells them apart."""
    for rows in files:
        if len(held := rows.frame["condition"].unique()) > 1:
            raise InputError(
                f"{rows.sheet.path} holds several systems, such as '{held[0]}' and '{held[1]}'. "
                "Give it to `dcf analyze`, or keep one with --where COLUMN=VALUE."
            )
    paths = [rows.sheet.path for rows in files]
    choices = [
        [rows.frame["condition"].iloc[0] for rows in files],
        [rows.sheet.origin.solver for rows in files],
        [rows.sheet.origin.task for rows in files],
        # lm-evaluation-harness dates its files, and names the model only in their folder.
        [re.sub(r"_\d{4}-\d\d-\d\dT[\d.-]+$", "", unpacked_name(path).stem) for path in paths],
        [path.resolve().parent.name for path in paths],
        [path.name for path in paths],
        list(map(str, paths)),
    ]
    for names in choices:
        if all(names) and len(set(names)) == len(files):
            return names
    raise InputError("A file is given twice. Give one file a system.")


def _paired(files: Sequence[ResultRows], layout: Layout) -> Pairs:
    frame = pd.concat([rows.frame.assign(file=np.int8(n)) for n, rows in enumerate(files)])
    frame = frame.rename_axis("line").reset_index()
    merged: list[Notice] = []
    is_foreign = not all(rows.sheet.is_export for rows in files)
    if is_foreign:
        frame, merged = _with_one_spelling(frame, are_files_conditions=len(files) > 1)
    conditions = tuple(frame["condition"].unique())
    if len(conditions) > MAX_CONDITIONS:
        raise InputError(
            f"{files[0].sheet.path} has {len(conditions):,} conditions, past the limit of "
            f"{MAX_CONDITIONS}. Check --condition-column."
        )
    for column in ("doc_hash", "cluster"):
        _check_agreement(files, frame, column)
    counted = counted_rows(files, frame, layout)
    if counted.rows.empty:
        raise InputError("No item has a result under every condition. Check that the ids match.")
    pairs = _averaged(files, counted, conditions)
    if is_foreign:
        _check_no_summary(files, pairs.frame, pairs.metrics["score"])
    return replace(pairs, notices=(*merged, *pairs.notices))


def _averaged(files: Sequence[ResultRows], counted: Counted, conditions: tuple[str, ...]) -> Pairs:
    frame = counted.rows
    item, ids = pd.factorize(frame["item"])
    cell = item * len(conditions) + pd.Index(conditions).get_indexer(pd.Index(frame["condition"]))

    def sums(values: "pd.Series[float] | None") -> NDArray[np.float64]:
        return np.bincount(cell, values).reshape(len(ids), len(conditions)).astype(float)

    weights, counts = frame["weight"], sums(None)
    metrics = {
        str(name): sums(frame[name] * weights) / sums(weights)
        for name in frame
        if name in ("score", *GRADED_COLUMNS, *SPENDS) or str(name).startswith(OUTCOME)
    }
    episodes = 1 / (sums(weights**2) / sums(weights) ** 2).mean(axis=0)
    clusters = frame["cluster"].groupby(item).first().tolist() if "cluster" in frame else None
    lost_passes = counted.with_missing is not None and "pass" in frame
    uneven = () if lost_passes else _imbalance_warnings(counts, ids, files[0].key)
    return Pairs(
        files=files,
        frame=frame,
        conditions=conditions,
        metrics=metrics,
        episodes=dict(zip(conditions, episodes.tolist(), strict=True)),
        clusters=clusters,
        passes=int(counts.max()),
        dropped=counted.dropped,
        with_missing=counted.with_missing,
        notices=(*counted.notices, *uneven),
    )


def _with_one_spelling(
    frame: pd.DataFrame, are_files_conditions: bool
) -> tuple[pd.DataFrame, list[Notice]]:
    """The rows with each label in one case. Ids are respelt only if that makes the rows pair up."""
    if "cluster" in frame:
        frame = frame.assign(cluster=frame["cluster"].map(str.casefold, na_action="ignore"))
    if not are_files_conditions:
        frame = frame.assign(condition=_as_first_spelt(frame["condition"]))
    items = _as_first_spelt(frame["item"])
    respelt = frame["item"][items != frame["item"]]
    if respelt.empty or _is_complete(frame) or not _is_complete(frame.assign(item=items)):
        return frame, []
    warning = (
        f"Ids that differ only in case were merged, such as '{respelt.iloc[0]}' and "
        f"'{items[respelt.index[0]]}', since they do not pair up otherwise."
    )
    return frame.assign(item=items), [Notice("ids-merged", "warning", warning)]


def _as_first_spelt(labels: "pd.Series[str]") -> "pd.Series[str]":
    spellings: dict[str, str] = {}
    return each_distinct(labels, lambda text: spellings.setdefault(text.casefold(), text))


def _is_complete(frame: pd.DataFrame) -> bool:
    cells = frame.groupby(["item", "condition"], sort=False).ngroups
    return cells == frame["item"].nunique() * frame["condition"].nunique()


def _check_agreement(files: Sequence[ResultRows], frame: pd.DataFrame, column: str) -> None:
    if column not in frame:
        return
    known = frame[frame[column].notna() & (frame[column] != "")].drop_duplicates(["item", column])
    if len(clashes := known[known.duplicated("item")]):
        row = clashes.iloc[0]
        what = "is in two clusters" if column == "cluster" else "names two different questions"
        raise error_at(
            files,
            row,
            f"{files[0].key} '{row['item']}' {what}. Give results on the same items, or add the "
            "column that tells them apart with --key-column.",
        )


def _check_no_summary(
    files: Sequence[ResultRows], frame: pd.DataFrame, scores: NDArray[np.float64]
) -> None:
    """Refuse a row of totals, which would count as an item. Its word alone may be a real id."""
    ids = pd.Index(frame["item"].unique())
    for index in np.flatnonzero(ids.str.lower().str.rstrip(":").isin(_SUMMARIES)).tolist():
        others = np.delete(scores, index, axis=0)
        if len(others) > 1 and any(
            np.allclose(scores[index], summary, rtol=0.02, atol=0)
            for summary in (others.sum(axis=0), others.mean(axis=0))
        ):
            row = frame[frame["item"] == ids[index]].iloc[0]
            raise error_at(files, row, f"'{ids[index]}' sums up the other rows. Remove it.")


def _imbalance_warnings(
    counts: NDArray[np.float64], ids: "pd.Index[str]", key: str
) -> Iterator[Notice]:
    if len(uneven := ids[np.ptp(counts, axis=1) > 0]):
        yield Notice(
            "uneven-rows",
            "warning",
            f"In {len(uneven)} {'block' if key == 'block' else 'item'}(s), first '{uneven[0]}', "
            "the conditions have different numbers of rows. If failed episodes were dropped, the "
            "estimate may be biased.",
        )
