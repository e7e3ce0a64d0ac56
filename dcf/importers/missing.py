"""Results that are missing: refused, left out, or counted as a given score."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dcf.errors import InputError
from dcf.importers.layout import Layout
from dcf.importers.rows import ResultRows, error_at
from dcf.notices import Notice

_FLAGS = "or give --drop-missing to leave it out, or --missing-as SCORE to count it"


@dataclass(frozen=True)
class Counted:
    rows: pd.DataFrame
    with_missing: pd.DataFrame | None = None
    """Every row, with a score of NaN where it is missing. None if no row was left out."""
    dropped: tuple[str, ...] = ()
    notices: tuple[Notice, ...] = ()


def counted_rows(files: Sequence[ResultRows], frame: pd.DataFrame, layout: Layout) -> Counted:
    failed, absent = frame[frame["fault"] != ""], _absent(frame)
    if not layout.drop_missing and layout.missing_as is None:
        # Only a harness's own format says that an error was not the system's doing.
        explained = [n for n, rows in enumerate(files) if rows.sheet.origin.marks_faults]
        if len(unexplained := failed[~failed["file"].isin(explained)]):
            raise _no_result(files, unexplained)
        if len(absent):
            raise _no_partner(files, frame, absent)
    has_passes = "pass" in frame and files[0].key != "block"
    if has_passes:
        absent = pd.concat([absent, _absent_passes(frame)])
    if failed.empty and absent.empty:
        return Counted(frame)
    whole = frame.assign(score=frame["score"].mask(frame["fault"] != ""))
    whole = pd.concat([whole, absent], ignore_index=True)
    missing = whole[whole["score"].isna()]
    counts = missing["condition"].value_counts(sort=False).items()
    lacking = f"Results are missing: {', '.join(f'{n:,} for {name}' for name, n in counts)}."
    if len(failed):
        lacking += f" For the first, {failed['fault'].iloc[0]}."
    if layout.missing_as is not None:
        if len(files) == 1 and files[0].sheet.origin.baseline and layout.missing_as != 0.5:
            raise InputError(
                "The two sides share each win, so a missing one can only count as a tie. "
                "Give --missing-as 0.5."
            )
        is_pass_fail = whole["score"].dropna().isin((0, 1)).all() and not layout.score_range
        if is_pass_fail and not 0 <= layout.missing_as <= 1:
            raise InputError("These scores are 0 or 1, so --missing-as must lie between those.")
        text = f"{lacking} Each counts as {layout.missing_as:g}."
        filled = whole.fillna({"score": layout.missing_as})
        return Counted(filled, notices=(Notice("missing-counted", "warning", text),))
    scored = whole.dropna(subset="score")
    dropped = missing["item"]
    if has_passes:
        # Passes repeat one another, so an item stays while every condition has one.
        covered = scored[scored["weight"] > 0].groupby("item")["condition"].nunique()
        dropped = dropped[dropped.map(covered) != frame["condition"].nunique()]
    ids = tuple(dropped.unique())
    fate = "Their items count by their other passes."
    if ids:
        fate = f"{len(ids):,} item(s) were dropped under every condition: {_listed(ids)}."
    text = (
        f"{lacking} {fate} If a failure depends on the system, the estimate is biased. "
        "--missing-as SCORE counts them instead."
    )
    notice = (
        Notice("items-dropped", "warning", text)
        if ids
        else Notice("passes-dropped", "warning", text)
    )
    return Counted(scored[~scored["item"].isin(ids)], whole, ids, (notice,))


def _absent(frame: pd.DataFrame) -> pd.DataFrame:
    """A row with no score for each condition that an item lacks, at the line of its first row."""
    conditions = frame["condition"].unique()
    present = frame.loc[frame["weight"] > 0, ["item", "condition"]].drop_duplicates()
    counts = present["item"].value_counts()
    lacking = frame[~frame["item"].isin(counts.index[counts == len(conditions)])]
    firsts = lacking.drop_duplicates("item").filter(["item", "cluster", "file", "line"])
    cells = firsts.merge(pd.DataFrame({"condition": conditions}), how="cross")
    cells = cells.merge(present.assign(weight=1.0), how="left", on=["item", "condition"])
    return cells[cells["weight"].isna()].assign(weight=1.0, score=np.nan)


def _absent_passes(frame: pd.DataFrame) -> pd.DataFrame:
    """A row with no score for each of a condition's passes that an item has only under another."""
    rows, cell = frame.dropna(subset="pass"), ["item", "condition"]
    sizes = rows.groupby(cell).size()
    short = sizes[sizes < sizes.groupby("condition").transform("max")].index.to_frame(index=False)
    played = rows.drop_duplicates(["item", "pass"]).filter(
        ["item", "pass", "cluster", "file", "line"]
    )
    wanted = short.merge(played).merge(rows[["condition", "pass"]].drop_duplicates())
    wanted = wanted.merge(rows[[*cell, "pass", "weight"]], how="left")
    return wanted[wanted["weight"].isna()].assign(weight=1.0, score=np.nan)


def _no_result(files: Sequence[ResultRows], failed: pd.DataFrame) -> InputError:
    row = failed.iloc[0]
    epoch = f", pass {row['pass']}" if "pass" in row else ""
    return error_at(
        files,
        row,
        f"{row['fault']}, so {files[0].key} '{row['item']}'{epoch} has no result for "
        f"'{row['condition']}'. Correct it, {_FLAGS}.{_all_of(failed['item'])}",
    )


def _no_partner(
    files: Sequence[ResultRows], frame: pd.DataFrame, absent: pd.DataFrame
) -> InputError:
    row, sizes = absent.iloc[0], frame["condition"].value_counts(ascending=True)
    without = set(absent["condition"][absent["item"] == row["item"]])
    name = next(name for name in sizes.index if name in without)
    hint = _all_of(absent["item"])
    if sizes.iloc[0] == 1 and frame["item"].nunique() > 1:
        line = frame["line"][frame["condition"] == sizes.index[0]].iloc[0]
        hint = f" Only row {line} has '{sizes.index[0]}'."
    has_rows = ((frame["item"] == row["item"]) & (frame["condition"] == name)).any()
    what = "row of weight above 0" if has_rows else "row"
    message = (
        f"{files[0].key} '{row['item']}' has no {what} for '{name}'. Add the partner, {_FLAGS}."
    )
    return error_at(files, row, message + hint)


def _all_of(items: "pd.Series[str]") -> str:
    ids = list(items.unique())
    return f" There are {len(ids):,}: {_listed(ids)}." if len(ids) > 1 else ""


def _listed(ids: Sequence[str]) -> str:
    first = ", ".join(f"'{each}'" for each in ids[:10])
    return f"{first} and more" if len(ids) > 10 else first
