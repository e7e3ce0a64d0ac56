"""The analysis of one file that holds every condition, or of one file a system."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dcf.analysis.contrasts import Rules, asked_with_metrics, contrast_result, contrasts_to_judge
from dcf.analysis.headroom import ItemRoom, room_of_study, with_room
from dcf.analysis.item_sample import item_sample, score_interval
from dcf.analysis.results import ConditionResult, Interval, Study
from dcf.analysis.sample import Sample
from dcf.analysis.spend import SPENDS, mean_spend
from dcf.analysis.verdicts import with_holm
from dcf.analysis.whole_runs import run_caveats
from dcf.errors import InputError
from dcf.files.numbers import parse_number
from dcf.files.sheet import folded
from dcf.importers.export_settings import RunAnalysis
from dcf.importers.formats import read_results
from dcf.importers.inspect_log import epoch_reducers
from dcf.importers.layout import ITEM_NAMES, Layout
from dcf.importers.own_export import is_export
from dcf.importers.pairing import Pairs, paired
from dcf.importers.rows import Rows, result_rows
from dcf.protocol.schema import MAX_CONDITIONS
from dcf.stats.intervals import Values

_UNFINISHED = "This was exported from an unfinished run, so its verdicts are provisional."
_SELECTED = "The protocol planned its contrasts for all rows, and --where keeps only some."
_YES = {"true", "1", "yes", "wahr", "vrai"}


def read_pairs(paths: Sequence[Path], layout: Layout) -> tuple[list[Rows], Pairs]:
    """Several paths are a file a system."""
    if layout.decimal not in (None, ".", ","):
        raise InputError("--decimal takes . or ,")
    if len(paths) > MAX_CONDITIONS:
        raise InputError(f"At most {MAX_CONDITIONS} files can be compared. Give fewer.")
    files = [result_rows(read_results(path, layout), layout, len(paths) > 1) for path in paths]
    if len(files) > 1:
        named = zip(files, _system_names(files), strict=True)
        files = [replace(rows, frame=rows.frame.assign(condition=name)) for rows, name in named]
    return files, paired(files, layout.drop_missing)


def analyze_files(paths: Sequence[Path], layout: Layout, contrasts: Sequence[str] = ()) -> Study:
    files, pairs = read_pairs(paths, layout)
    own = _own_analysis(files, pairs, layout)
    sample = _sample(files, pairs, layout, own)
    items, count = sample.items, len(pairs.metrics["score"])
    _check_margin(layout.margin, items.score_range if items else None)
    rules = Rules(
        layout.margin or own.margin,
        own.rare_loss,
        own.resamplers,
        layout.lower_is_better,
        own.idle_votes,
        is_of_file=True,
    )
    asked = asked_with_metrics(contrasts, pairs.conditions, ("score", *sample.metrics))
    unfinished = any(is_export(rows.sheet) and rows.sheet.has("unfinished") for rows in files)
    blockers = [text for rows in files if rows.analysis for text in rows.analysis.gate_blockers]
    has_spend = "tokens" in sample.metrics
    room = ItemRoom(items, layout.lower_is_better)
    judged = contrasts_to_judge(
        () if asked else own.contrasts, asked, own.conditions or pairs.conditions
    )
    results = with_holm(
        [
            with_room(contrast_result(sample, contrast, status, rules), room.check).model_copy(
                update={"gated": gated}
            )
            for contrast, status, gated in judged
        ]
    )
    reducers, reducer_warnings = epoch_reducers([rows.sheet for rows in files])
    no_room = room_of_study(results, pairs.conditions, room.check)
    return Study(
        source=", ".join(map(str, paths)),
        unfinished=unfinished,
        simulated=any(map(_is_simulated, files)),
        blocks=pairs.passes if items else count,
        items=count if items else None,
        clusters=len(set(pairs.clusters)) if pairs.clusters else None,
        pass_fail=bool(items and items.pass_fail),
        score_range=items.score_range if items else None,
        lower_is_better=layout.lower_is_better,
        dropped=pairs.dropped,
        trajectories=len(pairs.frame),
        left_out=sum(len(rows.frame) for rows in files) - len(pairs.frame),
        margin=rules.margin,
        rare_loss=own.rare_loss,
        points_per_usd=own.points_per_usd,
        reducer=reducers,
        conditions={
            name: ConditionResult(
                score=float(sample.of("score", name).mean()),
                interval=score_interval(sample, name),
                spend=mean_spend(sample, name) if has_spend else {},
            )
            for name in pairs.conditions
        },
        contrasts=results,
        warnings=(
            *(text for rows in files for text in rows.warnings),
            *pairs.warnings,
            *reducer_warnings,
            *own.idle_votes.values(),
            *dict.fromkeys(
                t for each in results for t in run_caveats(sample.runs, each.weights, each)
            ),
            *[_UNFINISHED] * unfinished,
            *[_SELECTED] * bool(layout.where and own.contrasts and not asked),
            *blockers,
            *([no_room.statement] if no_room else []),
        ),
        gate_blockers=tuple(blockers),
        notes=(
            *dict.fromkeys(t for rows in files for t in rows.notes),
            *_notes(sample, layout, own),
        ),
    )


def _own_analysis(files: Sequence[Rows], pairs: Pairs, layout: Layout) -> RunAnalysis:
    """As much of an exported run's analysis as holds for the rows and columns that are read."""
    own, others = files[0].analysis, [rows.analysis for rows in files[1:]]
    if own is None or folded(layout.utility_column or "utility") != "utility":
        return RunAnalysis()
    key = "item" if own.score_range else "block"
    is_regrouped = layout.key_column or folded(layout.block_column or key) not in (key, "block")
    if others or is_regrouped or not set(pairs.conditions) <= set(own.conditions):
        is_shared = all(other and other.score_range == own.score_range for other in others)
        return RunAnalysis(score_range=own.score_range if is_shared else None)
    conditions = tuple(name for name in own.conditions if name in pairs.conditions)
    is_whole = all({*c.weights, *c.against} <= {*conditions} for c in own.contrasts)
    return own.model_copy(update={"conditions": conditions, "contrasts": own.contrasts * is_whole})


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
            [s.column(name).iloc[0] if s.place == "sample" else "" for s in sheets]
            for name in ("solver", "task")
        ),
        # lm-evaluation-harness dates its files, and names the model only in their folder.
        [re.sub(r"_\d{4}-\d\d-\d\dT[\d.-]+$", "", path.stem) for path in paths],
        [path.resolve().parent.name for path in paths],
        [path.name for path in paths],
        list(map(str, paths)),
    ]
    for names in choices:
        if all(names) and len(set(names)) == len(files):
            return names
    raise InputError("A file is given twice. Give one file a system.")


def _sample(files: Sequence[Rows], pairs: Pairs, layout: Layout, own: RunAnalysis) -> Sample:
    metrics, scores = _metrics(pairs, own), pairs.frame["score"]
    key = folded(files[0].key)
    given = _given_range(files, pairs, layout.score_range) or own.score_range
    is_of_machine = is_export(files[0].sheet) and files[0].sheet.has("world")
    at_ends = scores.isin((0, 1))
    pass_fail = bool(at_ends.all()) and given in (None, (0, 1)) and not is_of_machine
    is_share = key != "block" and scores.between(0, 1).all()
    fills_range = at_ends.mean() > 0.5 or all(rows.is_worded for rows in files)
    score_range = given or ((0.0, 1.0) if pass_fail or (is_share and fills_range) else None)
    if score_range or is_share or pairs.clusters or key in ITEM_NAMES[1:]:
        sample = item_sample(pairs.conditions, metrics, score_range, pairs.clusters, pass_fail)
        return replace(sample, runs=pairs.runs)
    return Sample(pairs.conditions, metrics, runs=pairs.runs)


def _metrics(pairs: Pairs, own: RunAnalysis) -> dict[str, Values]:
    metrics = dict(pairs.metrics)
    if own.conditions or metrics.keys() & set(SPENDS):
        metrics = dict.fromkeys(SPENDS, np.full_like(metrics["score"], np.nan)) | metrics
        is_uncounted = [name in own.uncounted for name in pairs.conditions]
        metrics["calls"] = np.where(is_uncounted, np.nan, metrics["calls"])
    if own.points_per_usd is not None:
        metrics["net_score"] = metrics["score"] - own.points_per_usd * metrics["usd"]
    for contrast in own.contrasts:
        if contrast.metric not in metrics:
            raise InputError(
                f"The contrast {contrast.name} needs the column {contrast.metric}. Export the run "
                "again."
            )
    return metrics


def _given_range(files: Sequence[Rows], pairs: Pairs, text: str | None) -> Interval | None:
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
        raise files[int(row["file"])].sheet.error(
            row["line"], f"the score {row['score']:g} is outside --range {text}. Correct either."
        )
    return low, high


def _check_margin(margin: float | None, score_range: Interval | None) -> None:
    if margin is not None and not 0 < margin < math.inf:
        raise InputError("--margin must be a finite number above 0.")
    if margin and score_range and margin >= score_range[1] - score_range[0]:
        raise InputError(
            f"--margin {margin:g} is as large as the scores' whole range, so anything would pass. "
            "It is in the score's own units: 0.02 is two percentage points."
        )


def _is_simulated(rows: Rows) -> bool:
    sheet = rows.sheet
    if sheet.place == "sample":
        return bool(sheet.column("model").iloc[0].startswith("mockllm/"))
    return sheet.has("simulated") and bool(
        _YES & set(map(folded, sheet.column("simulated").unique()))
    )


def _notes(sample: Sample, layout: Layout, own: RunAnalysis) -> Iterator[str]:
    if layout.lower_is_better:
        yield "Lower is better. Estimates keep the score's own sign."
    if own.conditions:
        yield "This is a run's export. Its protocol sets the analysis, unless a flag does."
        return
    if sample.items is None:
        yield "A file has no guarded interval, and does not show what was prespecified."
        return
    if sample.items.score_range is None:
        yield (
            "The score has no known range, so the interval is Student's, and is too narrow if few "
            "items differ. Give --range LOW,HIGH for the calibrated one."
        )
    elif not (layout.score_range or own.score_range or sample.items.pass_fail):
        yield "Scores are taken to range from 0 to 1. If they do not, give --range LOW,HIGH."
    yield "A file does not show what was prespecified."
