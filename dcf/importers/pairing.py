"""Pairing the rows of one file or several by item. Nothing is dropped unless that is asked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dcf.errors import InputError
from dcf.files.sheet import each_distinct
from dcf.importers.formats import read_results
from dcf.importers.inspect_log import InspectLog
from dcf.importers.layout import Layout
from dcf.importers.lm_eval import undated_name
from dcf.importers.own_export import GRADED_COLUMNS, is_export
from dcf.importers.rows import Rows, result_rows
from dcf.protocol.schema import MAX_CONDITIONS, Spend

_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average", "avg", "overall", "all")
_DROP = "or give --drop-missing to leave such items out under every condition"


@dataclass(frozen=True)
class Pairs:
    files: Sequence[Rows]
    frame: pd.DataFrame
    """The rows that count."""
    conditions: tuple[str, ...]
    metrics: dict[str, NDArray[np.float64]]
    """Each is item × condition."""
    clusters: list[str] | None
    passes: int
    """The most rows that any item has under one condition."""
    dropped: tuple[str, ...]
    warnings: tuple[str, ...]


def read_pairs(paths: Sequence[Path], layout: Layout) -> Pairs:
    """Several paths are a file a system."""
    if layout.decimal not in (None, ".", ","):
        raise InputError("--decimal takes . or ,")
    if len(paths) > MAX_CONDITIONS:
        raise InputError(f"At most {MAX_CONDITIONS} files can be compared. Give fewer.")
    files = [result_rows(read_results(path, layout), layout, len(paths) > 1) for path in paths]
    if len(files) > 1:
        named = zip(files, _system_names(files), strict=True)
        files = [replace(rows, frame=rows.frame.assign(condition=name)) for rows, name in named]
    return _paired(files, layout.drop_missing)


def _system_names(files: Sequence[Rows]) -> list[str]:
    """The first of the files' own labels, their names and their folders that tells them apart."""
    for rows in files:
        if len(held := rows.frame["condition"].unique()) > 1:
            raise InputError(
                f"{rows.sheet.path} holds several systems, such as '{held[0]}' and '{held[1]}'. "
                "Give it to `dcf analyze`, or keep one with --where COLUMN=VALUE."
            )
    paths = [rows.sheet.path for rows in files]
    sheets = [rows.sheet for rows in files]
    choices = [
        [rows.frame["condition"].iloc[0] for rows in files],
        *(
            [s.label(name) if isinstance(s, InspectLog) else "" for s in sheets]
            for name in ("solver", "task")
        ),
        list(map(undated_name, paths)),
        [path.resolve().parent.name for path in paths],
        [path.name for path in paths],
        list(map(str, paths)),
    ]
    for names in choices:
        if all(names) and len(set(names)) == len(files):
            return names
    raise InputError("A file is given twice. Give one file a system.")


def _paired(files: Sequence[Rows], drop_missing: bool) -> Pairs:
    frame = pd.concat([rows.frame.assign(file=np.int8(n)) for n, rows in enumerate(files)])
    frame = frame.rename_axis("line").reset_index()
    merged: list[str] = []
    if is_handmade := not all(is_export(rows.sheet) for rows in files):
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
    if is_handmade:
        _check_no_summary(files, frame, ids, metrics["score"])
    clusters = frame["cluster"].groupby(item).first().tolist() if "cluster" in frame else None
    warnings = (*merged, *_unevenness(counts, ids, files[0].key), *_dropping(dropped))
    return Pairs(files, frame, conditions, metrics, clusters, int(counts.max()), dropped, warnings)


def _with_one_spelling(
    frame: pd.DataFrame, are_files_conditions: bool
) -> tuple[pd.DataFrame, list[str]]:
    """Ids that differ only in case are one id only where that is what makes the rows pair up."""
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
    return frame.assign(item=items), [warning]


def _as_first_spelt(labels: "pd.Series[str]") -> "pd.Series[str]":
    spellings: dict[str, str] = {}
    return each_distinct(labels, lambda text: spellings.setdefault(text.casefold(), text))


def _is_complete(frame: pd.DataFrame) -> bool:
    cells = frame.groupby(["item", "condition"], sort=False).ngroups
    return cells == frame["item"].nunique() * frame["condition"].nunique()


def _error(files: Sequence[Rows], row: "pd.Series", message: str) -> InputError:
    return files[int(row["file"])].sheet.error(row["line"], message)


def _check_agreement(files: Sequence[Rows], frame: pd.DataFrame, column: str) -> None:
    if column not in frame:
        return
    known = frame[frame[column].notna() & (frame[column] != "")].drop_duplicates(["item", column])
    if len(clashes := known[known.duplicated("item")]):
        row = clashes.iloc[0]
        what = "is in two clusters" if column == "cluster" else "names two different questions"
        raise _error(
            files,
            row,
            f"{files[0].key} '{row['item']}' {what}. Give results on the same items, or add the "
            "column that tells them apart with --key-column.",
        )


def _check_no_summary(
    files: Sequence[Rows], frame: pd.DataFrame, ids: "pd.Index[str]", scores: NDArray[np.float64]
) -> None:
    """A spreadsheet's row of totals would count as one more item. A word may be a real id too."""
    for index in np.flatnonzero(ids.str.lower().str.rstrip(":").isin(_SUMMARIES)).tolist():
        others = np.delete(scores, index, axis=0)
        if len(others) > 1 and any(
            np.allclose(scores[index], summary, rtol=0.02, atol=0)
            for summary in (others.sum(axis=0), others.mean(axis=0))
        ):
            row = frame[frame["item"] == ids[index]].iloc[0]
            raise _error(files, row, f"'{ids[index]}' sums up the other rows. Remove it.")


def _incomplete(
    files: Sequence[Rows], frame: pd.DataFrame, conditions: Sequence[str], drop_missing: bool
) -> tuple[str, ...]:
    """The items with a failed row, or with no row under some condition."""
    failed = frame[frame["fault"] != ""]
    if len(failed) and not drop_missing:
        row = failed.iloc[0]
        epoch = f", pass {row['pass']}" if "pass" in row else ""
        raise _error(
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


def _no_partner(files: Sequence[Rows], frame: pd.DataFrame, lacking: pd.DataFrame) -> InputError:
    row, sizes = lacking.iloc[0], frame["condition"].value_counts(ascending=True)
    own = lacking[lacking["item"] == row["item"]].groupby("condition")["weight"].sum()
    name = next(name for name in sizes.index if not own.get(name))
    hint = _all_of(lacking["item"])
    if sizes.iloc[0] == 1 < frame["item"].nunique():
        line = frame["line"][frame["condition"] == sizes.index[0]].iloc[0]
        hint = f" Only row {line} has '{sizes.index[0]}'."
    what = "row of weight above 0" if name in own else "row"
    message = (
        f"{files[0].key} '{row['item']}' has no {what} for '{name}'. Add the partner, {_DROP}."
    )
    return _error(files, row, message + hint)


def _all_of(items: "pd.Series[str]") -> str:
    ids = list(items.unique())
    return f" There are {len(ids):,}: {_listed(ids)}." if len(ids) > 1 else ""


def _listed(ids: Sequence[str]) -> str:
    return ", ".join(f"'{each}'" for each in ids[:10]) + " and more" * (len(ids) > 10)


def _dropping(dropped: Sequence[str]) -> Iterator[str]:
    if dropped:
        yield (
            f"{len(dropped):,} item(s) lack a result, and were dropped under every condition: "
            f"{_listed(dropped)}. If a failure depends on the system, the estimate is biased."
        )


def _unevenness(counts: NDArray[np.float64], ids: "pd.Index[str]", key: str) -> Iterator[str]:
    if len(uneven := ids[np.ptp(counts, axis=1) > 0]):
        yield (
            f"In {len(uneven)} {'block' if key == 'block' else 'item'}(s), first '{uneven[0]}', "
            "the conditions have different numbers of rows. If failed episodes were dropped, the "
            "estimate may be biased."
        )
