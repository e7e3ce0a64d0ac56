"""The metrics that follow from single episodes: pass^k, pass@k, a preference, and labels."""

from dataclasses import replace

import numpy as np

from dcf.analysis.inference.sample import Measure, NoVerdict, Sample, Weights
from dcf.analysis.inference.uncertainty import Uncertainty, uncertainty_of, worst_case
from dcf.analysis.results import AtEqualLength, Estimate, LabelsEffect, Orders, Rate
from dcf.analysis.units import Units
from dcf.errors import suggestion
from dcf.protocol.metrics import (
    OF_PASSES,
    PREFERENCE,
    labels_of,
    length_of,
    orders_against,
    preference_over,
)
from dcf.protocol.schema import Contrast
from dcf.stats.labels import corrected
from dcf.stats.lengths import at_equal_length
from dcf.stats.passes import all_of_k
from dcf.stats.runs import RunScores


def with_metric(sample: Sample, contrast: Contrast) -> Sample:
    """The sample with the contrast's metric in it. Raises NoVerdict if that cannot be had."""
    metric = contrast.metric
    if metric == PREFERENCE:
        return _with_preference(sample, contrast)
    if OF_PASSES.fullmatch(metric):
        return with_passes(sample, metric)
    if metric not in sample.metrics:
        hint = suggestion(metric, sample.outcomes) if sample.outcomes else ""
        raise NoVerdict(f"No episode has a value of {metric}. {hint}".strip())
    return sample


def with_passes(sample: Sample, metric: str) -> Sample:
    found, score = OF_PASSES.fullmatch(metric), sample.measure("score")
    assert found
    if "score" not in sample.cells or not score.range or score.lower_is_better:
        raise NoVerdict(f"{metric} needs the scores of single passes, with a known highest one.")
    scores, k, needs_all = sample.cells["score"], int(found[2]), found[1] == "^"
    passes, successes = (~np.isnan(scores)).sum(axis=0), (scores == score.range[1]).sum(axis=0)
    if not passes.size or passes.min() < k:
        raise NoVerdict(f"{metric} needs {k} passes of every item under every condition.")
    counted = successes if needs_all else passes - successes
    chances = all_of_k(counted, passes, k)
    # A whole run's luck moves an item by as much as one of its passes can.
    slopes = dict(zip(sample.conditions, k * all_of_k(counted, passes, k - 1).T, strict=True))
    runs = {n: RunScores(r.labels, r.residuals * slopes[n][:, None]) for n, r in score.runs.items()}
    measure = Measure(Units.PERCENT, (0, 1), runs=runs, passes_a_value=k)
    varying = [(metric, name) for name in sample.conditions if ("score", name) in sample.varying]
    sample = replace(sample, varying=[*sample.varying, *varying])
    return sample.with_values(metric, chances if needs_all else 1 - chances, measure)


def _with_preference(sample: Sample, contrast: Contrast) -> Sample:
    """Each side's share of the win, so that their difference is the preference."""
    if not contrast.sides:
        raise NoVerdict("A preference is between two conditions, as in `new - old`.")
    added, control = contrast.sides
    own, column = sample.conditions.index(added), preference_over(control)
    if column not in sample.cells or np.isnan(sample.cells[column][..., own]).all(axis=0).any():
        raise NoVerdict(
            f"No judge compared {added} with {control}. Add the contrast to the protocol, and run "
            "it with --reuse."
        )
    signs = np.array([contrast.weights.get(name, 0) for name in sample.conditions])
    cells = {
        name: (1 + sample.cells[source][..., own, None] * signs) / 2
        for name, source in ((PREFERENCE, column), (labels_of(PREFERENCE), labels_of(column)))
        if source in sample.cells
    }
    varying = [(PREFERENCE, added)] if (column, added) in sample.varying else []
    sample = replace(sample.with_cells(cells), varying=[*sample.varying, *varying])
    by_item = np.nanmean(cells[PREFERENCE], axis=0)
    return sample.with_values(PREFERENCE, by_item, Measure(Units.PERCENT, (0, 1)))


def orders_of(sample: Sample, contrast: Contrast) -> Orders | None:
    if contrast.metric != PREFERENCE or not contrast.sides:
        return None
    added, control = contrast.sides
    win_rate, disagree = float(sample.rows.of(PREFERENCE, added).mean()), None
    if (cells := sample.cells.get(orders_against(control))) is not None:
        judged = cells[..., sample.conditions.index(added)]
        disagree = Rate(count=int(np.nansum(judged)), of=int((~np.isnan(judged)).sum()))
    return Orders(win_rate=win_rate, orders_disagree=disagree)


def by_labels(sample: Sample, metric: str, weights: Weights, alpha: float) -> Sample | None:
    """The sample with a judge's scores corrected, if there are labels for them."""
    judged = "score" if metric == "net_score" else metric
    if (labels := sample.cells.get(labels_of(judged))) is None:
        return None
    values = corrected(sample.cells[judged], labels, sample.vector(weights), alpha).mean(axis=0)
    by_item = sample.rows.metrics[metric] - sample.rows.metrics[judged] + values
    # Only a label can show a case that the judge has wrong.
    is_labelled = ~np.isnan(labels).any(axis=-1)
    labelled_items = is_labelled.any(axis=0)
    clusters = sample.items.clusters if sample.items else None
    chances = labelled_items.sum() if clusters is None else len(set(clusters[labelled_items]))
    most_chances = is_labelled.sum() if sample.scope == "these" else chances
    return replace(sample.with_values(metric, by_item), most_chances=float(most_chances))


def labels_effect(
    judged: Sample, tested: Sample, metric: str, weights: Weights, alpha: float
) -> LabelsEffect:
    """What the judge alone gives, and the labels alone."""
    alone = None
    if (labels := judged.cells.get(labels_of(metric))) is not None:
        values = corrected(np.zeros(labels.shape), labels, judged.vector(weights), alpha)
        only = tested.with_values(metric, values.mean(axis=0))
        alone = uncertainty_of(only, metric, weights).estimate(alpha)
    by_judge = uncertainty_of(judged, metric, weights).estimate(alpha)
    return LabelsEffect(judge_alone=by_judge, labels_alone=alone)


def effect_at_equal_length(
    sample: Sample, metric: str, weights: Weights, alpha: float
) -> AtEqualLength | None:
    """None unless a judge gave the metric."""
    if length_of(metric) not in sample.cells or metric not in sample.cells:
        return None
    columns, vector = [sample.conditions.index(name) for name in weights], [*weights.values()]
    lengths = sample.cells[length_of(metric)][..., columns]
    differences = sample.cells[metric][..., columns] @ vector
    is_known = ~np.isnan(differences)
    lengths = np.nan_to_num(lengths[is_known])
    means = dict(zip(weights, lengths.mean(axis=0).tolist(), strict=True))
    found = at_equal_length(differences[is_known], lengths, np.array(vector), alpha)
    if found is None or not is_known.any(axis=0).all():
        return AtEqualLength(estimate=None, calibrated=None, lengths=means)
    differences[is_known], share = found
    plain, worst = uncertainty_of(sample, metric, weights), worst_case(sample, metric, weights)
    values = sample.by_replicate(np.nanmean(differences, axis=0))
    worst = replace(worst, chances=worst.chances * share)
    left: Estimate = Uncertainty.of(values, worst, worst.extremes, plain.runs).estimate(alpha)
    return AtEqualLength(**dict(left), lengths=means)
