"""Pairing the rows of one file or several by item. Nothing is dropped unless that is asked."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dcf.errors import InputError
from dcf.files.table import unpacked_name
from dcf.importers.formats import read_results
from dcf.importers.layout import Layout
from dcf.importers.rows import GRADED_COLUMNS, ResultRows, result_rows
from dcf.importers.sheet import each_distinct
from dcf.notices import Notice
from dcf.protocol.schema import MAX_CONDITIONS, Spend

_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average", "avg", "overall", "all")
_DROP = "or give --drop-missing to leave such items out under every condition"


@dataclass(frozen=True)
class Pairs:
    """The results of every condition on the same items."""

    files: Sequence[ResultRows]
    frame: pd.DataFrame
    """The rows that count, each with its `file` and `line`."""
    conditions: tuple[str, ...]
    metrics: dict[str, NDArray[np.float64]]
    """For each metric, its mean by item and condition."""
    clusters: list[str] | None
    passes: int
    """The most rows that any item has under one condition."""
    dropped: tuple[str, ...]
    notices: tuple[Notice, ...]


def read_pairs(paths: Sequence[Path], layout: Layout) -> Pairs:
    """The results of one file that holds every system, or of one file for each."""
    if layout.decimal not in (None, ".", ","):
        raise InputError("--decimal takes . or ,")
    if len(paths) > MAX_CONDITIONS:
        raise InputError(f"At most {MAX_CONDITIONS} files can be compared. Give fewer.")
    files = [result_rows(read_results(path, layout), layout, len(paths) > 1) for path in paths]
    if len(files) > 1:
        named = zip(files, _system_names(files), strict=True)
        files = [replace(rows, frame=rows.frame.assign(condition=name)) for rows, name in named]
    return _paired(files, layout.drop_missing)


def error_at(files: Sequence[ResultRows], row: "pd.Series", message: str) -> InputError:
    """An error that names the file and the line from which a paired row came."""
    return files[int(row["file"])].sheet.error(row["line"], message)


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


def _paired(files: Sequence[ResultRows], drop_missing: bool) -> Pairs:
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
    dropped = _incomplete(files, frame, conditions, drop_missing)
    frame = frame[~frame["item"].isin(dropped)] if dropped else frame
    if frame.empty:
        raise InputError("No item has a result under every condition. Check that the ids match.")
    item, ids = pd.factorize(frame["item"])
    cell = item * len(conditions) + pd.Index(conditions).get_indexer(pd.Index(frame["condition"]))

    def sums(values: "pd.Series[float] | None") -> NDArray[np.float64]:
        return np.bincount(cell, values).reshape(len(ids), len(conditions)).astype(float)

    weights, counts = frame["weight"], sums(None)
    metrics = {
        name: sums(frame[name] * weights) / sums(weights)
        for name in ("score", *GRADED_COLUMNS, *get_args(Spend))
        if name in frame
    }
    if is_foreign:
        _check_no_summary(files, frame, ids, metrics["score"])
    clusters = frame["cluster"].groupby(item).first().tolist() if "cluster" in frame else None
    return Pairs(
        files=files,
        frame=frame,
        conditions=conditions,
        metrics=metrics,
        clusters=clusters,
        passes=int(counts.max()),
        dropped=dropped,
        notices=(*merged, *_imbalance_warnings(counts, ids, files[0].key, dropped)),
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
    files: Sequence[ResultRows],
    frame: pd.DataFrame,
    ids: "pd.Index[str]",
    scores: NDArray[np.float64],
) -> None:
    """Refuse a row of totals, which would count as an item. Its word alone may be a real id."""
    for index in np.flatnonzero(ids.str.lower().str.rstrip(":").isin(_SUMMARIES)).tolist():
        others = np.delete(scores, index, axis=0)
        if len(others) > 1 and any(
            np.allclose(scores[index], summary, rtol=0.02, atol=0)
            for summary in (others.sum(axis=0), others.mean(axis=0))
        ):
            row = frame[frame["item"] == ids[index]].iloc[0]
            raise error_at(files, row, f"'{ids[index]}' sums up the other rows. Remove it.")


def _incomplete(
    files: Sequence[ResultRows], frame: pd.DataFrame, conditions: Sequence[str], drop_missing: bool
) -> tuple[str, ...]:
    """The items with a failed row, or with no row under some condition."""
    failed = frame[frame["fault"] != ""]
    if len(failed) and not drop_missing:
        row = failed.iloc[0]
        epoch = f", pass {row['pass']}" if "pass" in row else ""
        raise error_at(
            files,
            row,
            f"{row['fault']}, so {files[0].key} '{row['item']}'{epoch} has no result for "
            f"'{row['condition']}'. Correct it, {_DROP}.{_all_of(failed['item'])}",
        )
    present = frame.loc[frame["weight"] > 0, ["item", "condition"]].drop_duplicates()
    counts = present["item"].value_counts()
    lacking = frame[~frame["item"].isin(counts.index[counts == len(conditions)])]
    if len(lacking) and not drop_missing:
        raise _no_partner(files, frame, lacking)
    return tuple(dict.fromkeys([*failed["item"], *lacking["item"].unique()]))


def _no_partner(
    files: Sequence[ResultRows], frame: pd.DataFrame, lacking: pd.DataFrame
) -> InputError:
    row, sizes = lacking.iloc[0], frame["condition"].value_counts(ascending=True)
    own = lacking[lacking["item"] == row["item"]].groupby("condition")["weight"].sum()
    name = next(name for name in sizes.index if not own.get(name))
    hint = _all_of(lacking["item"])
    if sizes.iloc[0] == 1 and frame["item"].nunique() > 1:
        line = frame["line"][frame["condition"] == sizes.index[0]].iloc[0]
        hint = f" Only row {line} has '{sizes.index[0]}'."
    what = "row of weight above 0" if name in own else "row"
    message = (
        f"{files[0].key} '{row['item']}' has no {what} for '{name}'. Add the partner, {_DROP}."
    )
    return error_at(files, row, message + hint)


def _all_of(items: "pd.Series[str]") -> str:
    ids = list(items.unique())
    return f" There are {len(ids):,}: {_listed(ids)}." if len(ids) > 1 else ""


def _listed(ids: Sequence[str]) -> str:
    first = ", ".join(f"'{each}'" for each in ids[:10])
    return f"{first} and more" if len(ids) > 10 else first


def _imbalance_warnings(
    counts: NDArray[np.float64], ids: "pd.Index[str]", key: str, dropped: Sequence[str]
) -> Iterator[Notice]:
    if len(uneven := ids[np.ptp(counts, axis=1) > 0]):
        yield Notice(
            "uneven-rows",
            "warning",
            f"In {len(uneven)} {'block' if key == 'block' else 'item'}(s), first '{uneven[0]}', "
            "the conditions have different numbers of rows. If failed episodes were dropped, the "
            "estimate may be biased.",
        )
    if dropped:
        yield Notice(
            "items-dropped",
            "warning",
            f"{len(dropped):,} item(s) lack a result, and were dropped under every condition: "
            f"{_listed(dropped)}. If a failure depends on the system, the estimate is biased.",
        )
