"""From a sheet to one row for each result, with the same columns whatever the file."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dcf.errors import InputError, suggestion
from dcf.files.sheet import Sheet, each_distinct, folded, is_number, number_columns, tidy
from dcf.importers import layout as usual
from dcf.importers.export_settings import ExportSettings
from dcf.importers.inspect_log import InspectLog
from dcf.importers.layout import Layout
from dcf.importers.lm_eval import METRICS_COLUMN, listed_scores
from dcf.importers.own_export import (
    GRADED_COLUMNS,
    check_needed_columns,
    exact_labels,
    export_settings,
    is_export,
)

_SCORE_WORDS = {
    **dict.fromkeys(("true", "pass", "passed", "yes", "correct", "c", "wahr", "vrai"), 1.0),
    **dict.fromkeys(
        ("false", "fail", "failed", "no", "incorrect", "i", "n", "falsch", "faux"), 0.0
    ),
    "p": 0.5,
}
_BLANKS = ("", "nan", "na", "n/a", "#n/a", "null", "none", "error")
_UNKNOWN = dict.fromkeys(_BLANKS, np.nan)
_IF_WHOLE_RUNS = (
    "If they come from separate runs, mark each run in a column named 'run' or 'seed', or the "
    "interval may be too narrow."
)


@dataclass(frozen=True)
class Rows:
    sheet: Sheet
    frame: pd.DataFrame
    """Indexed by line. A row without a result has a `fault` that says why."""
    key: str
    """The column that names the item or block."""
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    is_worded: bool
    """Whether every score is a word, such as C, P or I."""
    settings: ExportSettings | None = None
    """Those of the run, where the file is its export."""

    @property
    def is_simulated(self) -> bool:
        sheet = self.sheet
        if isinstance(sheet, InspectLog):
            return sheet.label("model").startswith("mockllm/")
        marks = sheet.column("simulated").unique() if sheet.has("simulated") else ()
        return any(folded(mark) in ("true", "1", "yes", "wahr", "vrai") for mark in marks)


def result_rows(whole: Sheet, layout: Layout, is_one_system: bool) -> Rows:
    sheet = _selected(whole, layout.where)
    if is_export(sheet) and sheet.column("run_hash").nunique() > 1:
        raise InputError(
            f"{sheet.path} holds several runs, and runs are never pooled. Give a file each."
        )
    # In dcf's own export of an item run, a block is a pass.
    names = usual.ITEM_NAMES[is_export(sheet) and sheet.has("item") :]
    key = _required(sheet, layout.block_column, names, "--block-column")
    shared = _shared_columns(sheet, layout, key)
    if not is_one_system and (systems := _wide_columns(sheet, layout, key)):
        frame = pd.concat([_wide_rows(sheet, layout, shared, key, name) for name in systems])
        note = f"Each of these columns is a condition: {', '.join(systems)}."
        warnings = (*_averaged(sheet, shared, key, systems), *_unused_clusters(sheet, layout, key))
        return Rows(sheet, frame, key, warnings, (note,), _are_words(sheet, systems))
    conditions = _conditions(sheet, layout, is_one_system)
    score = _score_column(sheet, layout)
    spend, unread = _spend_columns(sheet, layout, score)
    weight = _weight_column(sheet, layout, score)
    settings = export_settings(whole, sheet)
    if settings:
        check_needed_columns(sheet, settings, layout)
    if settings and not isinstance(conditions, str):
        conditions = conditions.replace({tidy(name): name for name in settings.conditions})
    frame = shared.assign(condition=conditions).assign(
        **_scores(sheet, layout, key, score, weight), **_totals(sheet, layout, spend)
    )
    if is_export(sheet):
        graded = {name: [name] for name in GRADED_COLUMNS if sheet.has(name)}
        frame = frame.assign(**_totals(sheet, layout, graded))
    used = [score, weight or "", *(name for names in spend.values() for name in names)]
    weighting = f"weighted by '{weight}'" if weight else "with equal weights"
    unit = "a block" if folded(key) == "block" else "an item"
    notes = [f"Rows within {unit} and condition are averaged, {weighting}."]
    notes += [] if score == "utility" else [f"The score is the column '{score}'."]
    notes += [f"The column '{name}' is read as US dollars." for name in spend["usd"]]
    warnings = (*_averaged(sheet, frame, key, used), *_unused_clusters(sheet, layout, key), *unread)
    return Rows(sheet, frame, key, warnings, tuple(notes), _are_words(sheet, [score]), settings)


def _are_words(sheet: Sheet, columns: Sequence[str]) -> bool:
    texts = {text.casefold() for name in columns for text in sheet.column(name).unique()}
    return texts <= {*_SCORE_WORDS, *_BLANKS}


def _unused_clusters(sheet: Sheet, layout: Layout, key: str) -> Iterator[str]:
    if layout.cluster_column or is_export(sheet):
        return
    for name in ("cluster", "cluster_id", "metadata.cluster", "doc.cluster"):
        if name != folded(key) and sheet.header.count(name) == 1 and sheet.column(name).any():
            yield (
                f"The column '{name}' of {sheet.path.name} is not used, so related items count as "
                f"independent and the interval may be too narrow. Give --cluster-column {name}, "
                "or --cluster-column none."
            )


def holds_one_system(sheet: Sheet, layout: Layout) -> bool:
    key = layout.block_column or sheet.first_of(usual.ITEM_NAMES) or ""
    conditions = _conditions(_selected(sheet, layout.where), layout, is_one_system=True)
    is_single = isinstance(conditions, str) or conditions.nunique() == 1
    return is_single and not _wide_columns(sheet, layout, key)


def _required(sheet: Sheet, given: str | None, names: Sequence[str], flag: str) -> str:
    names = [given] if given else names
    if found := sheet.first_of(names):
        return found
    hint = suggestion(names[0], [cell[:40] for cell in sheet.header])
    raise sheet.error(
        sheet.header_line, f"no column is named '{names[0]}'. {hint} Name it with {flag}."
    )


def _selected(sheet: Sheet, filters: Sequence[str]) -> Sheet:
    for text in filters:
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise InputError(f"--where takes COLUMN=VALUE, as in filter=strict, not '{text}'.")
        cells = sheet.column(_required(sheet, name, (), "--where"))
        kept = each_distinct(cells, folded) == folded(value)
        if not kept.any():
            raise InputError(
                f"{sheet.path}: no row has {name} '{value}'. {suggestion(value, cells.unique())}"
            )
        sheet = sheet.only(kept)
    return sheet


def _labels(sheet: Sheet, name: str) -> "pd.Series[str]":
    cells = sheet.column(name)
    if len(empty := cells.index[cells == ""]):
        raise sheet.error(empty[0], f"{name} is empty. Fill it in, or remove the row.")
    return cells


def _shared_columns(sheet: Sheet, layout: Layout, key: str) -> pd.DataFrame:
    items = exact_labels(sheet, key) if is_export(sheet) and key == "item" else _labels(sheet, key)
    for name in layout.key_column:
        items = items + " / " + _labels(sheet, _required(sheet, name, (), "--key-column"))
    columns = {"item": items}
    given = layout.cluster_column
    is_own = is_export(sheet) and sheet.has("cluster") and given in (None, "cluster")
    if is_own and ((clusters := exact_labels(sheet, "cluster")) != "").all():
        columns["cluster"] = clusters
    elif given not in (None, "none") or (is_own and (clusters != "").any()):
        columns["cluster"] = _labels(
            sheet, _required(sheet, given, ["cluster"], "--cluster-column")
        )
    if sheet.has("doc_hash"):
        columns["doc_hash"] = sheet.column("doc_hash")
    taken = {folded(name or "") for name in (key, layout.condition_column, layout.utility_column)}
    passes = [
        sheet.column(name)
        for name in usual.PASS_NAMES
        if sheet.has(name) and name not in taken and not _are_words(sheet, [name])
    ]
    if passes:
        columns["pass"] = passes[0]
    # dcf interleaves its conditions, and an Inspect log's epochs are all of one run.
    if not is_export(sheet) and not isinstance(sheet, InspectLog):
        columns |= {f"run {n}": labels for n, labels in enumerate(reversed(passes))}
    return pd.DataFrame(columns)


def _conditions(sheet: Sheet, layout: Layout, is_one_system: bool) -> "pd.Series[str] | str":
    if is_one_system and not (layout.condition_column or sheet.first_of(usual.CONDITION_NAMES)):
        return ""
    flag = "--condition-column" + ", or give a file a system to `dcf compare`" * (not is_one_system)
    return _labels(sheet, _required(sheet, layout.condition_column, usual.CONDITION_NAMES, flag))


def _score_column(sheet: Sheet, layout: Layout) -> str:
    given = layout.utility_column
    if given:
        return sheet.first_of([given, f"score_{given}"]) or _required(
            sheet, given, (), "--utility-column"
        )
    named = [n for n in sheet.header if n.startswith("score_") or n in usual.SCORE_NAMES]
    found = listed_scores(sheet) or named
    if len(found) > 1 and not sheet.first_of(("utility", "score")):
        raise InputError(
            f"{sheet.path} has several scores: {', '.join(found)}. Pick one with --utility-column."
        )
    return _required(sheet, None, ("utility", "score", *found), "--utility-column")


def _wide_columns(sheet: Sheet, layout: Layout, key: str) -> list[str]:
    if layout.wide:
        given = (name.strip() for names in layout.wide for name in names.split(","))
        return [_required(sheet, name, (), "--wide") for name in dict.fromkeys(given)]
    is_long = sheet.first_of((*usual.CONDITION_NAMES, *usual.SCORE_NAMES, METRICS_COLUMN))
    if is_long or layout.condition_column or layout.utility_column:
        return []
    taken = {key, layout.cluster_column or "", *layout.key_column, *usual.PASS_NAMES, "weight", ""}
    spends = (*usual.COST_NAMES, "tokens")
    found = [
        spelling
        for name, spelling in zip(sheet.header, sheet.spellings, strict=True)
        if name not in map(folded, taken) and not name.endswith(spends)
        if not (name.endswith("_calls") and sheet.has(name.removesuffix("_calls")))
        if any(is_number(t) or t.casefold() in _SCORE_WORDS for t in sheet.column(name)[:100])
    ]
    return found if len(found) > 1 else []


def _wide_rows(
    sheet: Sheet, layout: Layout, shared: pd.DataFrame, key: str, name: str
) -> pd.DataFrame:
    tokens = sheet.first_of([f"{name}_tokens"])
    cost = sheet.first_of([f"{name}_{ending}" for ending in usual.COST_NAMES])
    found = {"tokens": tokens, "usd": cost, "calls": sheet.first_of([f"{name}_calls"])}
    spend = {spend: [column] for spend, column in found.items() if column}
    scores = _scores(sheet, layout, key, name, _weight_column(sheet, layout, name))
    return shared.assign(condition=name).assign(**scores, **_totals(sheet, layout, spend))


def _weight_column(sheet: Sheet, layout: Layout, score: str) -> str | None:
    if layout.weight_column is None:
        return "weight" if sheet.has("weight") and folded(score) != "weight" else None
    if folded(layout.weight_column) == folded(score):
        raise InputError(f"'{score}' cannot weight itself. Leave out --weight-column.")
    if layout.weight_column == "none":
        return None
    return _required(sheet, layout.weight_column, (), "--weight-column")


def _scores(
    sheet: Sheet, layout: Layout, key: str, score: str, weight: str | None
) -> dict[str, "pd.Series"]:
    words = [_SCORE_WORDS | _UNKNOWN, {}]
    columns = dict(zip(filter(None, [score, weight]), words, strict=False))
    values, *weights = number_columns(sheet, columns, layout.decimal)
    shares = weights[0] if weights else pd.Series(1.0, values.index)
    if len(negative := shares.index[shares < 0]):
        raise sheet.error(negative[0], f"{weight} is below 0.")
    faults = pd.Series("", values.index, dtype=object)
    if (unscored := values.isna()).any():
        faults[unscored] = f"{score} '" + sheet.column(score)[unscored] + "' is not a number"
    if sheet.has("error") and folded(key) != "block" and folded(score) != "error":
        errors = _error_faults(sheet.column("error"))
        faults = errors.where(errors != "", faults)
    return {"score": values, "weight": shares, "fault": faults}


def _error_faults(cells: "pd.Series[str]") -> "pd.Series[str]":
    """A whole number is a flag or a code, unless fractions show that the column is a measure."""
    numbers = [text for text in cells.unique() if is_number(text)]
    is_measure = not all(re.fullmatch(r"-?\d+([.,]0+)?", text) for text in numbers)
    fine = {text for text in numbers if is_measure or not text.strip("-0.,")}

    def as_fault(text: str) -> str:
        is_fine = text in fine or text.casefold() in (*_BLANKS[:-1], "false", "no", "-")
        return "" if is_fine else f"it ended in an error ({text[:80]})"

    return each_distinct(cells, as_fault)


def _spend_columns(
    sheet: Sheet, layout: Layout, score: str
) -> tuple[dict[str, list[str]], list[str]]:
    """The columns of each spend, and a warning for each that cannot be read."""
    unread = []
    tokens = next((list(ns) for ns in usual.TOKEN_NAMES if all(map(sheet.has, ns))), [])
    # In dcf's own exports, `cost` is in points.
    cost = sheet.first_of(("price_usd", "usd") if is_export(sheet) else usual.COST_NAMES)
    found = {
        "tokens": tokens,
        "usd": [cost] if cost else [],
        "calls": ["calls"] * sheet.has("calls"),
    }
    for spend, given, flag in (
        ("tokens", layout.tokens_column, "--tokens-column"),
        ("usd", layout.cost_column, "--cost-column"),
        ("calls", layout.calls_column, "--calls-column"),
    ):
        if given:
            names = [] if given == "none" else given.split("+")
            found[spend] = [_required(sheet, name, (), flag) for name in names]
        elif folded(score) in found[spend]:
            found[spend] = []
        elif fault := _why_unreadable(sheet, layout, found[spend]):
            found[spend] = []
            unread.append(f"A spend is left out, as with {flag} none. {fault}")
    return found, unread


def _why_unreadable(sheet: Sheet, layout: Layout, names: Sequence[str]) -> str | None:
    """A column that the user did not name must never be the reason to refuse a file."""
    try:
        number_columns(sheet, dict.fromkeys(names, _UNKNOWN), layout.decimal)
    except InputError as error:
        return str(error)
    return None


def _totals(
    sheet: Sheet, layout: Layout, columns: dict[str, list[str]]
) -> dict[str, "pd.Series[float]"]:
    return {
        spend: pd.concat(
            number_columns(sheet, dict.fromkeys(names, _UNKNOWN), layout.decimal), axis=1
        ).sum(axis=1, skipna=False)
        for spend, names in columns.items()
        if names
    }


def _averaged(sheet: Sheet, frame: pd.DataFrame, key: str, used: Sequence[str]) -> Iterator[str]:
    """A warning, if rows that will be averaged are something other than repeats."""
    groups = frame.groupby([n for n in ("item", "condition", "pass") if n in frame], sort=False)
    if is_export(sheet) or groups.ngroups == len(frame):
        return
    cell = groups.ngroup().to_numpy()
    first = np.unique(cell, return_index=True)[1][cell]
    differing = {}
    for name in sheet.header:
        if name and name not in map(folded, (key, *used)) and sheet.header.count(name) == 1:
            codes, values = pd.factorize(sheet.column(name))
            if (codes != codes[first]).any():
                is_telling = len(pd.unique(cell * len(values) + codes)) == len(cell)
                differing[name] = (not is_telling, len(values), values[0][:40])
    runs = "" if "pass" in frame else f" {_IF_WHOLE_RUNS}"
    if names := sorted(differing, key=differing.__getitem__)[:3]:
        yield (
            f"In {sheet.path.name}, rows of one {key} and condition differ in "
            f"{', '.join(map(repr, names))}, and were averaged. To keep some, give --where "
            f"'{names[0]}={differing[names[0]][2]}'. If they are different items, give "
            f"--key-column '{names[0]}'.{runs}"
        )
    elif runs and folded(key) in usual.ITEM_NAMES[1:]:
        yield f"In {sheet.path.name}, several rows of one {key} and condition were averaged.{runs}"
