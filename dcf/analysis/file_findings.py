"""What files of results bring to a study."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse
from pathlib import Path

import numpy as np
import pandas as pd

from dcf.analysis.inference.asked import metrics_named
from dcf.analysis.inference.contrasts import Rules
from dcf.analysis.inference.derived import with_metric
from dcf.analysis.inference.sample import Measure, Sample, alpha_of, item_sample, looks_at
from dcf.analysis.inference.uncertainty import whole_run_notices
from dcf.analysis.results import ConditionResult, ContrastResult, Interval, Looks, NoRoom, Study
from dcf.analysis.spend import with_net_score
from dcf.analysis.study import Findings, SharedFields, unfinished_notice
from dcf.analysis.units import Units
from dcf.errors import InputError
from dcf.files.table import folded
from dcf.files.text import parse_number
from dcf.importers.export_settings import ExportSettings
from dcf.importers.layout import ITEM_NAMES, Layout
from dcf.importers.pairing import Pairs, read_pairs
from dcf.importers.rows import OUTCOME, error_at
from dcf.notices import Notice
from dcf.protocol.metrics import COSTS, PREFERENCE, SCORES, SPENDS, is_a_detail, preference_over
from dcf.protocol.schema import Contrast
from dcf.stats.intervals import Values
from dcf.stats.passes import all_of_k
from dcf.stats.runs import RunScores

_QUESTION_NAMES = ("question", "prompt", "input", "doc.question")


@dataclass(frozen=True)
class ItemScores:
    """The scores of each item, or of each block in a file of blocks, for a report to list."""

    pairs: Pairs
    sample: Sample

    @property
    def ids(self) -> list[str]:
        return list(self.pairs.frame["item"].unique())

    def questions(self) -> list[str] | None:
        """The text of each item, from the first file that has a column for it."""
        for number, rows in enumerate(self.pairs.files):
            sheet, frame = rows.sheet, self.pairs.frame
            for name in _QUESTION_NAMES:
                if sheet.header.count(name) == 1 and name != rows.key:
                    lines = frame[frame["file"] == number].groupby("item")["line"].first()
                    if len(lines) == len(self.ids):
                        return list(sheet.column(name).loc[lines[self.ids]])
        return None

    def repeats(self, condition: str) -> list[Values]:
        """The scores of the rows that an item's score is the mean of."""
        own = self.pairs.frame[self.pairs.frame["condition"] == condition]
        items = pd.Index(self.ids).get_indexer(pd.Index(own["item"]))
        scores = own["score"].to_numpy(float)[np.argsort(items, kind="stable")]
        return np.split(scores, np.bincount(items).cumsum()[:-1])

    def differences(self, contrast: ContrastResult) -> Values:
        asked = Contrast(name="", weights=contrast.weights, metric=contrast.metric)
        return with_metric(self.sample, asked).rows.differences(contrast.metric, contrast.weights)


class FileFindings(Findings):
    """The findings of one file that holds every system, or of one file for each."""

    if_no_metric = (
        "A file has its score, any column of numbers, and the costs that --tokens-column, "
        "--cost-column, --calls-column and --seconds-column name."
    )

    def __init__(self, paths: Sequence[Path], layout: Layout, asked: Sequence[str] = ()) -> None:
        self._pairs = pairs = read_pairs(paths, layout, metrics_named(asked))
        self._layout = layout
        self._own = own = _own_settings(pairs, layout)
        sheets = [rows.sheet for rows in pairs.files]
        self._unfinished = any(sheet.is_export and sheet.has("unfinished") for sheet in sheets)
        self._reducers = list(dict.fromkeys(s.origin.reducer for s in sheets if s.origin.reducer))
        self._is_reduced = any(name != "mean" for name in self._reducers)
        self._exported = [rows.settings for rows in pairs.files if rows.settings]
        self.prior_knowledge = [known for each in self._exported for known in each.hindsights]
        self.planned_scope = own.scope if own.conditions else None
        self.looks = _strictest_looks(self._exported)
        self.sample = replace(_sample(pairs, layout, own), alpha=alpha_of(self.looks))
        self._score_range = self.sample.items.score_range if self.sample.items else None
        _check_margin(layout.margin, self._score_range)
        self.rules = Rules(
            margin=layout.margin or own.margin,
            resamplers=own.resamplers,
            default_metric=own.default_metric,
            is_of_file=True,
            idle_votes={
                name: Notice("idle-vote", "warning", text) for name, text in own.idle_votes.items()
            },
            idle_interventions={
                name: Notice("idle-intervention", "blocker", text)
                for name, text in own.idle_interventions.items()
            },
        )

    @property
    def condition_order(self) -> Sequence[str]:
        return self._own.conditions or self.sample.conditions

    def planned(self, asked: Sequence[Contrast]) -> Sequence[Contrast]:
        return () if asked else self._own.contrasts

    def conditions(self) -> dict[str, ConditionResult]:
        results, sample = super().conditions(), self.sample
        is_pass_fail = sample.items and sample.items.pass_fail and not sample.lower_is_better
        if not (is_pass_fail and "pass" in self._pairs.frame and "score" in sample.cells):
            return results
        scores = sample.cells["score"]
        for number, name in enumerate(sample.conditions):
            successes, passes = np.nansum(scores[..., number], 0), (scores[..., number] >= 0).sum(0)
            pass_k = {k: all_of_k(successes, passes, k).mean() for k in range(1, passes.min() + 1)}
            results[name] = results[name].model_copy(update={"pass_k": pass_k})
        return results

    def extreme_samples(self, contrast: Contrast) -> Sequence[Sample]:
        if (whole := self._pairs.with_missing) is None:
            return ()
        return [self._at_extreme(whole, contrast, favourable) for favourable in (False, True)]

    def _at_extreme(self, whole: pd.DataFrame, contrast: Contrast, is_favourable: bool) -> Sample:
        values, weights = {}, contrast.weights
        for column in self._pairs.metrics:
            metric = column.removeprefix(OUTCOME)
            low, high = min(0, whole[column].min()), whole[column].max()
            measure = self.sample.measure(metric)
            if metric.startswith(preference_over("")):
                measure = Measure(Units.PERCENT, (-1, 1))
            if metric not in COSTS:
                low, high = measure.range or (low, max(1, high))
            if is_favourable != measure.lower_is_better:
                low, high = high, low
            values[column] = {
                name: low if weights.get(name, 0) > 0 else high for name in self.sample.conditions
            }
        sample = _sample(self._pairs.filled(values), self._layout, self._own)
        return replace(sample, alpha=self.sample.alpha)

    def study(self, shared: SharedFields) -> Study:
        pairs = self._pairs
        paths = tuple(rows.sheet.path for rows in pairs.files)
        uncounted = {model for each in self._exported for model in each.uncounted_models}
        return Study(
            **shared,
            source=", ".join(map(str, paths)),
            files=paths,
            unfinished=self._unfinished,
            simulated=any(rows.is_simulated for rows in pairs.files),
            blocks=pairs.passes if self.sample.items else len(pairs.metrics["score"]),
            score_range=self._score_range,
            dropped=pairs.dropped,
            trajectories=len(pairs.frame),
            left_out=max(0, sum(len(rows.frame) for rows in pairs.files) - len(pairs.frame)),
            uncounted_models=tuple(sorted(uncounted)),
            points_per_usd=self._own.points_per_usd,
            reducer=" and ".join(self._reducers) if self._is_reduced else None,
        )

    def notices(
        self, contrasts: Sequence[ContrastResult], no_room: NoRoom | None
    ) -> Iterator[Notice]:
        for rows in self._pairs.files:
            yield from rows.notices
        yield from self._pairs.notices
        for rows in self._pairs.files:
            yield from rows.sheet.origin.notices
        if len(self._reducers) > 1:
            yield Notice(
                "reducers-differ",
                "warning",
                f"The logs reduce their epochs differently ({', '.join(self._reducers)}), so "
                "their scores do not measure the same thing.",
            )
        yield from self.rules.idle_votes.values()
        for contrast in contrasts:
            yield from whole_run_notices(self.sample, contrast.weights, contrast)
        if self._unfinished:
            yield unfinished_notice()
        yield from self._departures_from_the_run(contrasts)
        for each in self._exported:
            yield from (Notice("exported-blocker", "blocker", text) for text in each.gate_blockers)
            yield from (Notice("uncounted-model", "note", text) for text in each.uncounted_notes)
        if no_room:
            yield no_room.notice
        yield from _notes(self.sample, self._layout, self._own)

    def _departures_from_the_run(self, contrasts: Sequence[ContrastResult]) -> Iterator[Notice]:
        own, file = self._own, self._pairs.files[0]
        if own.conditions and file.settings and file.settings.contrasts != own.contrasts:
            yield Notice(
                "export-lacks-condition",
                "warning",
                "The protocol's contrasts do not apply, and no gate covers them, because the rows "
                "of a condition that they need are missing.",
            )
        is_filtered = file.frame["condition"].value_counts().min() < own.rows_a_condition
        if is_filtered and any(each.status == "primary" for each in contrasts):
            cause = "--where" if self._layout.where else "this file"
            text = f"The protocol planned its contrasts for all rows, and {cause} keeps only some."
            yield Notice("export-filtered", "warning", text)

    def item_scores(self) -> ItemScores:
        return ItemScores(self._pairs, self.sample)


class _Cells(Mapping[str, Values]):
    """The rows' values as pass × item × condition. Each is laid out only when it is asked for."""

    def __init__(self, pairs: Pairs) -> None:
        self._pairs = pairs
        self._columns = {column.removeprefix(OUTCOME): column for column in pairs.metrics}

    def __getitem__(self, name: str) -> Values:
        frame, column = self._pairs.frame, self._columns[name]
        cells = np.full((self._pairs.passes, *self._pairs.metrics[column].shape), np.nan)
        in_order = frame.sort_values("pass", kind="stable") if "pass" in frame else frame
        passes = in_order.groupby(["item", "condition"]).cumcount()[frame.index]
        conditions = pd.Index(self._pairs.conditions).get_indexer(pd.Index(frame["condition"]))
        cells[passes, pd.factorize(frame["item"])[0], conditions] = frame[column]
        return cells

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


def _own_settings(pairs: Pairs, layout: Layout) -> ExportSettings:
    """The part of an exported run's settings that holds for the rows and columns that are read."""
    own, others = pairs.files[0].settings, [rows.settings for rows in pairs.files[1:]]
    if own is None or folded(layout.utility_column or "utility") != "utility":
        return ExportSettings()
    key = "item" if own.score_range else "block"
    is_regrouped = layout.key_column or folded(layout.block_column or key) not in (key, "block")
    if others or is_regrouped or not set(pairs.conditions) <= set(own.conditions):
        is_shared = all(other and other.score_range == own.score_range for other in others)
        return ExportSettings(score_range=own.score_range if is_shared else None)
    conditions = tuple(name for name in own.conditions if name in pairs.conditions)
    is_whole = all({*c.weights, *c.against} <= {*conditions} for c in own.contrasts)
    contrasts = own.contrasts if is_whole else ()
    return own.model_copy(update={"conditions": conditions, "contrasts": contrasts})


def _strictest_looks(exported: Sequence[ExportSettings]) -> Looks | None:
    """The strictest of the exports' looks. They decided the rows, so they hold under any flags."""
    looks = (looks_at(**dict(each.looks)) for each in exported if each.looks)
    return min(looks, key=alpha_of, default=None)


def _sample(pairs: Pairs, layout: Layout, own: ExportSettings) -> Sample:
    metrics, scores = _metrics(pairs, own), pairs.frame["score"]
    key = folded(pairs.files[0].key)
    sheet = pairs.files[0].sheet
    score_range = _given_range(pairs, layout.score_range) or own.score_range
    score_range = score_range or sheet.origin.score_range
    # The sample of a run on the machine is its blocks, whatever its scores happen to be.
    is_of_blocks = sheet.is_export and sheet.first_of(("world", "case"))
    at_ends = scores.isin((0, 1))
    pass_fail = bool(at_ends.all()) and score_range in (None, (0, 1)) and not is_of_blocks
    pass_fail = pass_fail or bool(sheet.origin.baseline) or own.default_metric == PREFERENCE
    is_share = key != "block" and scores.between(0, 1).all()
    fills_range = at_ends.mean() > 0.5 or all(rows.is_worded for rows in pairs.files)
    if not score_range and (pass_fail or (is_share and fills_range)):
        score_range = (0.0, 1.0)
    if score_range or is_share or pairs.clusters or key in ITEM_NAMES[1:]:
        sample = item_sample(pairs.conditions, metrics, score_range, pairs.clusters, pass_fail)
    else:
        sample = Sample(pairs.conditions, metrics)
    is_reduced = any(rows.sheet.origin.reducer not in (None, "mean") for rows in pairs.files)
    has_episodes = sample.items and pairs.frame["weight"].nunique() == 1 and not is_reduced
    has_passes = "pass" in pairs.frame
    repeats_tasks = not sample.items and (is_of_blocks or (key == "block" and not has_passes))
    return replace(
        sample,
        runs=_runs(pairs, "score"),
        lower_is_better=layout.lower_is_better,
        outcomes=dict(_measures(pairs)),
        cells=_Cells(pairs) if has_episodes else {},
        scope=None if repeats_tasks else layout.scope or own.scope,
        episodes=pairs.episodes,
        varying=_varying(pairs),
        rare_loss=own.rare_loss,
        span=(min(0.0, scores.min()), max(1.0, scores.max())),
    )


def _measures(pairs: Pairs) -> Iterator[tuple[str, Measure]]:
    outcomes = {name: each for rows in pairs.files for name, each in rows.outcomes.items()}
    for name in filterfalse(is_a_detail, outcomes):
        measure = Measure.of(outcomes[name], pairs.frame[OUTCOME + name].to_numpy(float))
        if name == "seconds":
            measure = Measure(Units.SECONDS, lower_is_better=True)
        yield name, replace(measure, runs=_runs(pairs, OUTCOME + name))


def _runs(pairs: Pairs, column: str) -> dict[str, RunScores]:
    ids = pd.Index(pairs.frame["item"].unique())
    groups = pairs.frame.groupby("condition", sort=False)
    return {str(name): found for name, rows in groups if (found := _whole_runs(rows, ids, column))}


def _varying(pairs: Pairs) -> list[tuple[str, str]]:
    if pairs.passes == 1:
        return []
    cells = pairs.frame.groupby(["condition", "item"])[list(pairs.metrics)]
    kinds = cells.nunique().groupby("condition").max()
    return [
        (m.removeprefix(OUTCOME), name)
        for m in pairs.metrics
        for name in pairs.conditions
        if kinds[m][name] > 1
    ]


def _whole_runs(frame: pd.DataFrame, ids: "pd.Index[str]", metric: str) -> RunScores | None:
    """One condition's runs, by the first column that has several. A run covers most items."""
    for column in sorted(name for name in frame.columns if name.startswith("run ")):
        covered = frame.groupby(column)["item"].nunique()
        labels = covered.index[covered > max(1, len(ids) / 2)]
        if len(labels) > 1:
            own = frame[frame[column].isin(labels)].assign(sum=frame[metric] * frame["weight"])
            cells = own.groupby(["item", column])[["sum", "weight"]].sum()
            table = (cells["sum"] / cells["weight"]).unstack().reindex(ids)
            residuals = table.sub(table.mean(axis=1), axis=0).fillna(0).round(12)
            return RunScores(tuple(table.columns), residuals.to_numpy(float))
    return None


def _metrics(pairs: Pairs, own: ExportSettings) -> dict[str, Values]:
    named = {column.removeprefix(OUTCOME): values for column, values in pairs.metrics.items()}
    metrics = {name: values for name, values in named.items() if not is_a_detail(name)}
    if own.conditions or metrics.keys() & set(SPENDS):
        metrics = dict.fromkeys(SPENDS, np.full_like(metrics["score"], np.nan)) | metrics
        is_unmetered = [name in own.unmetered for name in pairs.conditions]
        metrics["calls"] = np.where(is_unmetered, np.nan, metrics["calls"])
    metrics = with_net_score(metrics, own.points_per_usd)
    for contrast in own.contrasts:
        if contrast.metric not in metrics and contrast.metric in (*SCORES, *own.outcomes):
            raise InputError(
                f"The contrast {contrast.name} needs the column {contrast.metric}. Export the run "
                "again."
            )
    return metrics


def _given_range(pairs: Pairs, text: str | None) -> Interval | None:
    if text is None:
        return None
    try:
        low, high = map(parse_number, text.split(","))
    except ValueError:
        low = high = 0
    if low >= high:
        raise InputError(f"--range takes the lowest and highest score, as in 1,5, not '{text}'.")
    if len(outside := pairs.frame[~pairs.frame["score"].between(low, high)]):
        row = outside.iloc[0]
        message = f"the score {row['score']:g} is outside --range {text}. Correct either."
        raise error_at(pairs.files, row, message)
    return low, high


def _check_margin(margin: float | None, score_range: Interval | None) -> None:
    if margin is not None and not 0 < margin < math.inf:
        raise InputError("--margin must be a finite number above 0.")
    if margin and score_range and margin >= score_range[1] - score_range[0]:
        raise InputError(
            f"--margin {margin:g} is as large as the scores' whole range, so anything would pass. "
            "It is in the score's own units: 0.02 is two percentage points."
        )


def _notes(sample: Sample, layout: Layout, own: ExportSettings) -> Iterator[Notice]:
    if layout.lower_is_better:
        text = "Lower is better. Estimates keep the score's own sign."
        yield Notice("lower-is-better", "note", text)
    if own.conditions:
        text = "This is a run's export. Its protocol sets the analysis, unless a flag does."
        yield Notice("run-export", "note", text)
        return
    if not (sample.items and sample.items.score_range):
        text = (
            "The score has no known range, so an unseen one is taken to lie from {:g} to {:g}. "
            "If that is wrong, give --range LOW,HIGH."
        )
        yield Notice("range-unknown", "note", text.format(*sample.span))
    elif not (layout.score_range or own.score_range or sample.items.pass_fail):
        text = "Scores are taken to range from 0 to 1. If they do not, give --range LOW,HIGH."
        yield Notice("range-assumed", "note", text)
    yield Notice("not-prespecified", "note", "A file does not show what was prespecified.")
