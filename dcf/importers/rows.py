"""From a sheet to one row for each result, with the same columns whatever the file."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dcf.errors import InputError, suggestion
from dcf.files.table import folded, tidy
from dcf.importers import layout as usual
from dcf.importers.export_settings import ExportSettings, exported_settings
from dcf.importers.layout import Layout
from dcf.importers.sheet import METRICS_COLUMN, Sheet, each_distinct, is_number, number_columns
from dcf.notices import Notice
from dcf.protocol.metrics import Outcome, is_built_in, length_of

GRADED_COLUMNS = ("adjusted_score", "first_review_value")
"""Further metrics that an export may hold."""
OUTCOME = "outcome "
SCORE_WORDS = {
    **dict.fromkeys(("true", "pass", "passed", "yes", "correct", "c", "wahr", "vrai"), 1.0),
    **dict.fromkeys(
        ("false", "fail", "failed", "no", "incorrect", "i", "n", "falsch", "faux"), 0.0
    ),
    "p": 0.5,
}
_EMPTY = ("", "nan", "na", "n/a", "#n/a", "null", "none")
_NO_ERROR = (*_EMPTY, "false", "no", "-")
_BLANKS = (*_EMPTY, "error")
_UNKNOWN = dict.fromkeys(_BLANKS, np.nan)
_PLAIN_NAMES = {"block": "item", "utility": "score"}
_ONE_SYSTEM = Notice(
    "one-system", "note", "The file is read as one system. If not, give --condition-column."
)
_IF_WHOLE_RUNS = (
    "If they come from separate runs, mark each run in a column named 'run' or 'seed', or the "
    "interval may be too narrow."
)


@dataclass(frozen=True)
class ResultRows:
    """The results in one file."""

    sheet: Sheet
    frame: pd.DataFrame
    """A row for each result, indexed by line. One without a score has a `fault` that says why."""
    key: str
    """The column that names the item or block."""
    notices: tuple[Notice, ...]
    is_worded: bool
    """Whether every score is a word, such as C, P or I."""
    settings: ExportSettings | None = None
    """The run's settings, if the file is its export."""
    outcomes: Mapping[str, Outcome] = field(default_factory=dict)
    """The outcomes. The frame has each under its name, after `OUTCOME`."""

    @property
    def is_simulated(self) -> bool:
        if not self.sheet.has("simulated"):
            return self.sheet.origin.is_simulated
        marks = self.sheet.column("simulated").unique()
        return any(folded(mark) in ("true", "1", "yes", "wahr", "vrai") for mark in marks)


def error_at(files: Sequence[ResultRows], row: "pd.Series", message: str) -> InputError:
    """An error that names the file and the line from which a paired row came."""
    return files[int(row["file"])].sheet.error(row["line"], message)


def result_rows(
    whole: Sheet, layout: Layout, is_one_system: bool, metrics: Sequence[str] = ()
) -> ResultRows:
    """`metrics` are those that contrasts name, which are read if the file has their columns."""
    sheet = _selected(whole, layout.where)
    if is_one_system and sheet.origin.baseline:
        sheet = sheet.only(sheet.column("condition") != tidy(sheet.origin.baseline))
    if sheet.is_export and sheet.column("run_hash").nunique() > 1:
        raise InputError(
            f"{sheet.path} holds several runs, and runs are never pooled. Give a file each."
        )
    # In dcf's own export of an item run, a block is a pass.
    names = ["item"] if sheet.is_export and sheet.has("item") else usual.ITEM_NAMES
    key = _required(sheet, layout.block_column, names, "--item-column")
    shared = _shared_columns(sheet, layout, key)
    if not is_one_system and (systems := _wide_columns(sheet, layout, key)):
        return _wide_rows(sheet, layout, shared, key, systems)
    names_systems = layout.condition_column or sheet.first_of(usual.CONDITION_NAMES)
    is_alone = is_one_system or (not names_systems and _cannot_hold_systems(sheet, shared))
    conditions = _conditions(sheet, layout, is_alone)
    score = _score_column(sheet, layout)
    spend, unread = _spend_columns(sheet, layout, score)
    weight = _weight_column(sheet, layout, score)
    settings, graded = None, {}
    if sheet.is_export:
        settings = exported_settings(whole, sheet.column("run_hash").iloc[0])
        graded = {name: [name] for name in GRADED_COLUMNS if sheet.has(name)}
    if settings:
        _check_needed_columns(sheet, settings, layout)
        conditions = conditions.replace({tidy(name): name for name in settings.conditions})
    frame = shared.assign(condition=conditions).assign(
        **_scores(sheet, layout, key, score, weight), **_totals(sheet, layout, spend | graded)
    )
    outcomes = dict(_outcome_columns(sheet, layout, settings, metrics))
    for name, (column, _) in outcomes.items():
        (frame[OUTCOME + name],) = number_columns(
            sheet, {column: SCORE_WORDS | _UNKNOWN}, layout.decimal
        )
    used = [score, weight or "", *chain(*spend.values()), *(own for own, _ in outcomes.values())]
    notices = (
        *_column_notes(key, score, weight, spend["usd"]),
        *_averaging_warnings(sheet, frame, key, used),
        *_unused_clusters(sheet, layout, key),
        *unread,
        *([_ONE_SYSTEM] if not is_one_system and conditions.iloc[0] == "" else []),
    )
    return ResultRows(
        sheet,
        frame,
        key,
        notices,
        is_worded=_are_words(sheet, [score]),
        settings=settings,
        outcomes={name: outcome for name, (_, outcome) in outcomes.items()},
    )


def _outcome_columns(
    sheet: Sheet, layout: Layout, settings: ExportSettings | None, metrics: Sequence[str]
) -> Iterator[tuple[str, tuple[str, Outcome]]]:
    """Each outcome's column and how it is read, by name. A later one replaces an earlier."""
    named = [name for name in metrics if name == "seconds" or not is_built_in(name)]
    for name in filter(sheet.has, (*named, *sheet.origin.columns)):
        yield name, (name, Outcome())
    for name, outcome in settings.outcomes.items() if settings else ():
        if sheet.has(usual.outcome_column(name)):
            yield name, (usual.outcome_column(name), outcome)
    for given in layout.outcome_column:
        name = _required(sheet, given.removesuffix(":lower"), (), "--outcome-column")
        if is_built_in(name) and name != "seconds":
            raise InputError(f"dcf uses the name '{name}' itself. Rename the column.")
        yield name, (name, Outcome(lower_is_better=name != given))
    for name, flag, column in (
        ("seconds", "--seconds-column", layout.seconds_column),
        (length_of("score"), "--length-column", layout.length_column),
    ):
        if column:
            yield name, (_required(sheet, column, (), flag), Outcome())


def holds_one_system(sheet: Sheet, layout: Layout) -> bool:
    key = layout.block_column or sheet.first_of(usual.ITEM_NAMES) or ""
    conditions = _conditions(_selected(sheet, layout.where), layout, is_one_system=True)
    if sheet.origin.baseline:
        return True
    return conditions.nunique() == 1 and not _wide_columns(sheet, layout, key)


def _required(sheet: Sheet, given: str | None, names: Sequence[str], flag: str) -> str:
    """The column that was given, or else the first of `names` that the sheet has."""
    names = [given] if given else names
    if found := sheet.first_of(names):
        return found
    name = given or _PLAIN_NAMES.get(names[0], names[0])
    hint = suggestion(name, [cell[:40] for cell in sheet.header])
    raise sheet.error(
        sheet.header_line, f"no column is named '{name}'. {hint} Name it with {flag}."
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


def _exported_labels(sheet: Sheet, name: str) -> "pd.Series[str]":
    """An export's labels. One that is no longer distinct, once tidied, gets its number added."""
    # An export puts an apostrophe before what a spreadsheet would take for a formula.
    labels = each_distinct(sheet.column(name), lambda text: re.sub(r"^' ?(?=[-=+@])", "", text))
    if not sheet.has(f"{name}_number"):
        return labels
    numbers = sheet.column(f"{name}_number")
    is_clear = (numbers.groupby(labels).transform("nunique") == 1) & (labels != "")
    return labels.where(is_clear | (numbers == ""), labels + "  #" + numbers)


def _check_needed_columns(sheet: Sheet, settings: ExportSettings, layout: Layout) -> None:
    for name, given in (("weight", layout.weight_column), ("cluster", layout.cluster_column)):
        if name in settings.needed_columns and not (given or sheet.has(name)):
            raise sheet.error(
                sheet.header_line,
                f"the column '{name}' is missing, and the run's analysis rests on it. Export the "
                f"run again, or give --{name}-column none.",
            )


def _shared_columns(sheet: Sheet, layout: Layout, key: str) -> pd.DataFrame:
    """The columns that say what each row is about: its item, cluster, pass and run."""
    is_exported_item = sheet.is_export and key == "item"
    items = _exported_labels(sheet, key) if is_exported_item else _labels(sheet, key)
    for name in layout.key_column:
        items = items + " / " + _labels(sheet, _required(sheet, name, (), "--key-column"))
    columns = {"item": items}
    if (clusters := _clusters(sheet, layout.cluster_column)) is not None:
        columns["cluster"] = clusters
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
    # dcf interleaves its conditions, so an export's passes are never whole runs.
    if not (sheet.is_export or sheet.origin.is_one_run):
        columns |= {f"run {n}": labels for n, labels in enumerate(reversed(passes))}
    return pd.DataFrame(columns)


def _clusters(sheet: Sheet, given: str | None) -> "pd.Series[str] | None":
    if sheet.is_export and sheet.has("cluster") and given in (None, "cluster"):
        clusters = _exported_labels(sheet, "cluster")
        if (clusters != "").all():
            return clusters
        if (clusters != "").any():
            given = "cluster"
    if given in (None, "none"):
        return None
    return _labels(sheet, _required(sheet, given, ["cluster"], "--cluster-column"))


def _cannot_hold_systems(sheet: Sheet, shared: pd.DataFrame) -> bool:
    """Whether items and passes tell all rows apart, and no other column sorts the passes."""
    if shared.filter(["item", "pass"]).duplicated().any():
        return False
    if "pass" not in shared or sheet.origin.marks_faults:
        return True
    labels = sheet.cells.loc[:, [name not in usual.PASS_NAMES for name in sheet.header]]
    is_of_pass = labels.groupby(shared["pass"]).nunique().max() == 1
    return not (is_of_pass & (labels.nunique() > 1)).any()


def _conditions(sheet: Sheet, layout: Layout, is_one_system: bool) -> "pd.Series[str]":
    """Each row's condition, which is empty in a file of one system that does not name it."""
    flag = "--condition-column"
    if layout.condition_column == "none" and not sheet.has("none"):
        return pd.Series("", sheet.cells.index)
    if not is_one_system:
        flag += " (none for one system), or give a file a system to `dcf compare`"
    elif not (layout.condition_column or sheet.first_of(usual.CONDITION_NAMES)):
        return pd.Series("", sheet.cells.index)
    return _labels(sheet, _required(sheet, layout.condition_column, usual.CONDITION_NAMES, flag))


def _score_column(sheet: Sheet, layout: Layout) -> str:
    if given := layout.utility_column:
        return _required(sheet, None, [given, f"score_{given}"], "--score-column")
    found = []
    if sheet.has(METRICS_COLUMN):
        found = list(filter(sheet.has, sheet.column(METRICS_COLUMN).iloc[0].split(",")))
    if not found:
        found = [n for n in sheet.header if n.startswith("score_") or n in usual.SCORE_NAMES]
    if len(found) > 1 and not sheet.first_of(("utility", "score")):
        raise InputError(
            f"{sheet.path} has several scores: {', '.join(found)}. Pick one with --score-column."
        )
    return _required(sheet, None, ("utility", "score", *found), "--score-column")


def _are_words(sheet: Sheet, columns: Sequence[str]) -> bool:
    texts = {text.casefold() for name in columns for text in sheet.column(name).unique()}
    return texts <= {*SCORE_WORDS, *_BLANKS}


def _wide_columns(sheet: Sheet, layout: Layout, key: str) -> list[str]:
    """The columns that each hold one system's scores. A table with a row a result has none."""
    if layout.wide:
        given = (name.strip() for names in layout.wide for name in names.split(","))
        return [_required(sheet, name, (), "--wide") for name in dict.fromkeys(given)]
    is_long = sheet.first_of((*usual.CONDITION_NAMES, *usual.SCORE_NAMES, METRICS_COLUMN))
    if is_long or layout.condition_column or layout.utility_column:
        return []
    taken = {key, layout.cluster_column or "", *layout.key_column, *usual.PASS_NAMES, "weight", ""}
    spends = (*usual.COST_NAMES, "tokens")
    found = []
    for name, spelling in zip(sheet.header, sheet.spellings, strict=True):
        is_calls = name.endswith("_calls") and sheet.has(name.removesuffix("_calls"))
        if name in map(folded, taken) or name.endswith(spends) or is_calls:
            continue
        if any(is_number(t) or t.casefold() in SCORE_WORDS for t in sheet.column(name)[:100]):
            found.append(spelling)
    return found if len(found) > 1 else []


def _wide_rows(
    sheet: Sheet, layout: Layout, shared: pd.DataFrame, key: str, systems: Sequence[str]
) -> ResultRows:
    frames = []
    for name in systems:
        found = {
            "tokens": sheet.first_of([f"{name}_tokens"]),
            "usd": sheet.first_of([f"{name}_{ending}" for ending in usual.COST_NAMES]),
            "calls": sheet.first_of([f"{name}_calls"]),
        }
        spend = {spend: [column] for spend, column in found.items() if column}
        scores = _scores(sheet, layout, key, name, _weight_column(sheet, layout, name))
        totals = _totals(sheet, layout, spend)
        frames.append(shared.assign(condition=name).assign(**scores, **totals))
    notices = (
        Notice(
            "wide-table", "note", f"Each of these columns is a condition: {', '.join(systems)}."
        ),
        *_averaging_warnings(sheet, shared, key, systems),
        *_unused_clusters(sheet, layout, key),
    )
    return ResultRows(sheet, pd.concat(frames), key, notices, is_worded=_are_words(sheet, systems))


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
    """Each row's score, weight and fault."""
    columns = {score: SCORE_WORDS | _UNKNOWN}
    if weight:
        columns[weight] = {}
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
    """The fault that each cell of an `error` column reports, or an empty text."""
    # A whole number is a flag or a code, unless fractions show that the column is a measure.
    numbers = [text for text in cells.unique() if is_number(text)]
    is_measure = not all(re.fullmatch(r"-?\d+([.,]0+)?", text) for text in numbers)
    fine = {text for text in numbers if is_measure or not text.strip("-0.,")}

    def as_fault(text: str) -> str:
        is_fine = text in fine or text.casefold() in _NO_ERROR
        return "" if is_fine else f"it ended in an error ({text[:80]})"

    return each_distinct(cells, as_fault)


def _spend_columns(
    sheet: Sheet, layout: Layout, score: str
) -> tuple[dict[str, list[str]], list[Notice]]:
    """The columns of each spend, and a warning for each spend that cannot be read."""
    # In dcf's own exports, `cost` is in points.
    costs = ("price_usd", "usd") if sheet.is_export else usual.COST_NAMES
    found, unread = {}, []
    for spend, given, flag, choices in (
        ("tokens", layout.tokens_column, "--tokens-column", usual.TOKEN_NAMES),
        ("usd", layout.cost_column, "--cost-column", [[name] for name in costs]),
        ("calls", layout.calls_column, "--calls-column", [["calls"]]),
    ):
        names = next((list(each) for each in choices if all(map(sheet.has, each))), [])
        if given == "none" or (not given and folded(score) in names):
            names = []
        elif given:
            names = [_required(sheet, name, (), flag) for name in given.split("+")]
        else:
            # A column that the user did not name must never be the reason to refuse a file.
            try:
                _totals(sheet, layout, {spend: names})
            except InputError as error:
                names = []
                text = f"A spend is left out, as with {flag} none. {error}"
                unread.append(Notice("unreadable-spend", "warning", text))
        found[spend] = names
    return found, unread


def _totals(
    sheet: Sheet, layout: Layout, columns: dict[str, list[str]]
) -> dict[str, "pd.Series[float]"]:
    """The sum of each list of columns. It is unknown where any of its parts is."""
    totals = {}
    for spend, names in columns.items():
        if names:
            parts = number_columns(sheet, dict.fromkeys(names, _UNKNOWN), layout.decimal)
            totals[spend] = pd.concat(parts, axis=1).sum(axis=1, skipna=False)
    return totals


def _averaging_warnings(
    sheet: Sheet, frame: pd.DataFrame, key: str, used: Sequence[str]
) -> list[Notice]:
    """A warning, if the rows that will be averaged may be something other than repeats."""
    groups = frame.groupby([n for n in ("item", "condition", "pass") if n in frame], sort=False)
    if sheet.is_export or groups.ngroups == len(frame):
        return []
    advice = "" if "pass" in frame else f" {_IF_WHOLE_RUNS}"
    if names := _differing_columns(sheet, groups.ngroup().to_numpy(), (key, *used))[:3]:
        text = (
            f"In {sheet.path.name}, rows of one {key} and condition differ in "
            f"{', '.join(map(repr, names))}, and were averaged. To keep some, give --where "
            f"'{names[0]}={sheet.column(names[0]).iloc[0][:40]}'. If they are different items, "
            f"give --key-column '{names[0]}'."
        )
    elif advice and folded(key) in usual.ITEM_NAMES[1:]:
        text = f"In {sheet.path.name}, several rows of one {key} and condition were averaged."
    else:
        return []
    return [Notice("rows-averaged", "warning", text + advice)]


def _differing_columns(sheet: Sheet, group: NDArray[np.integer], used: Sequence[str]) -> list[str]:
    """The unused columns that vary within a group of rows, those that tell its rows apart first."""
    first_of_group = np.unique(group, return_index=True)[1][group]
    ranks = {}
    for name in sheet.header:
        if name and name not in map(folded, used) and sheet.header.count(name) == 1:
            codes, values = pd.factorize(sheet.column(name))
            if (codes != codes[first_of_group]).any():
                has_repeats = len(pd.unique(group * len(values) + codes)) < len(group)
                ranks[name] = (has_repeats, len(values), values[0][:40])
    return sorted(ranks, key=ranks.__getitem__)


def _column_notes(key: str, score: str, weight: str | None, costs: Sequence[str]) -> list[Notice]:
    unit = "a block" if folded(key) == "block" else "an item"
    weighting = f"weighted by '{weight}'" if weight else "with equal weights"
    averaging = f"Rows within {unit} and condition are averaged, {weighting}."
    notes = [Notice("row-weights", "note", averaging)]
    if score != "utility":
        notes.append(Notice("score-column", "note", f"The score is the column '{score}'."))
    for name in costs:
        notes.append(Notice("cost-column", "note", f"The column '{name}' is read as US dollars."))
    return notes


def _unused_clusters(sheet: Sheet, layout: Layout, key: str) -> list[Notice]:
    if layout.cluster_column or sheet.is_export:
        return []
    return [
        Notice(
            "unused-clusters",
            "warning",
            f"The column '{name}' of {sheet.path.name} is not used, so related items count as "
            f"independent and the interval may be too narrow. Give --cluster-column {name}, "
            "or --cluster-column none.",
        )
        for name in ("cluster", "cluster_id", "metadata.cluster", "doc.cluster")
        if name != folded(key) and sheet.header.count(name) == 1 and sheet.column(name).any()
    ]
