"""The interval, and the verdict, gate and p-value that follow from it."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import protocol
from result_files import by_the_rule
from scipy import stats

import dcf
from dcf.analysis.inference.contrasts import Rules, contrast_result
from dcf.analysis.inference.sample import Sample, item_sample
from dcf.protocol.schema import Contrast
from dcf.stats.across import gaps, p_of_any_gap
from dcf.stats.intervals import WorstCase
from dcf.stats.resampling import percentile_interval
from dcf.stats.runs import RunScores

B_LESS_A = Contrast(name="b - a", weights={"a": -1, "b": 1})
WOBBLE = np.array([-1, 1] * 5)


def on_blocks(values):
    scores = np.c_[np.zeros(len(values)), values]
    sample = Sample(("a", "b"), {"score": scores}, scope=None, rare_loss=5.8)
    return contrast_result(sample, B_LESS_A, "primary", Rules(2))


def on_items(differences, clusters=None, metric="score", cost=0):
    scores = np.c_[np.less(differences, 0), np.greater(differences, 0)].astype(float)
    scores[np.equal(differences, 0)] = 1
    metrics = {"score": scores, "net_score": scores - [0, cost], "usd": 0 * scores + [0, cost]}
    contrast = B_LESS_A.model_copy(update={"metric": metric})
    return contrast_result(
        item_sample("ab", metrics, (0, 1), clusters), contrast, "primary", Rules(None)
    )


@pytest.mark.parametrize("blocks", [3, 10, 40, 150])
def test_blocks_get_the_rule_and_scipys_bootstrap(blocks):
    dice = np.random.default_rng(blocks)
    differences = dice.gamma(2, 1.5, blocks) - 2.6
    result = on_blocks(differences)
    assert result.intervals.calibrated == by_the_rule(differences, loss=5.8)
    resampled = stats.bootstrap(
        (differences,), np.mean, method="percentile", n_resamples=20_000, rng=dice
    )
    assert result.intervals.percentile == pytest.approx(
        resampled.confidence_interval, abs=0.15 * stats.sem(differences)
    )
    assert on_blocks(differences[::-1]).intervals.percentile == result.intervals.percentile


def test_many_values_are_resampled_in_groups_to_the_same_end():
    values = np.random.default_rng(0).normal(0.05, 1, 5000)
    students = stats.ttest_1samp(values, 0).confidence_interval()
    assert percentile_interval(values) == pytest.approx(tuple(students), abs=0.002)


@pytest.mark.parametrize(
    ("values", "verdict", "words"),
    [
        (5 + WOBBLE, "better", "rule out differences below +3.26"),
        (-5 + WOBBLE, "worse", "Worse."),
        (1 + WOBBLE / 2, "inconclusive", "neither a difference nor equivalence"),
        (WOBBLE / 4, "equivalent", "Equivalent within ±2"),
        (np.full(40, 0.5), "better", "also within the margin"),
        (WOBBLE[:4] / 10, "inconclusive", "below -4.6"),
        ([0.1 + 0.2, 0.3, 0.3], "inconclusive", "below -8.0"),
        ([3], "inconclusive", "One block"),
    ],
)
def test_verdicts(values, verdict, words):
    result = on_blocks(values)
    assert result.verdict == verdict and words in result.statement


@pytest.mark.parametrize(
    ("wins", "losses", "same"), [(4, 0, 36), (0, 0, 100), (72, 15, 213), (5000, 4800, 90_200)]
)
def test_items_get_the_rule_and_its_p_value(wins, losses, same):
    differences = [1] * wins + [-1] * losses + [0] * same
    result = on_items(differences)
    assert result.intervals.calibrated == by_the_rule(differences, -1, 1)
    assert (result.wins, result.losses, result.estimate) == (wins, losses, np.mean(differences))
    if wins:
        at_p = by_the_rule(differences, -1, 1, alpha=result.p_value).expected
        assert at_p[0] == pytest.approx(0, abs=1e-9)
    else:
        assert result.p_value == 1


def test_an_interval_stays_within_what_is_possible():
    assert on_items([0, 0]).intervals.calibrated == (-1, 1)
    assert on_items([1] * 2000).p_value == 1e-150


def test_the_net_score_allows_for_a_lost_item_that_also_runs_away():
    differences = np.array([0] * 28 + [1, -1])
    net = on_items(differences, metric="net_score", cost=0.1)
    assert net.intervals.calibrated == by_the_rule(differences - 0.1, -2.1, 1.9)


def test_one_large_cluster_moves_the_estimate_and_is_one_piece_of_evidence():
    result = on_items([1] * 90 + [0] * 10, ["large"] * 90 + list("abcdefghij"))
    assert (result.estimate, result.wins) == (pytest.approx(0.9), 90)
    assert result.verdict == "inconclusive" and result.p_value > 0.5


def test_a_verdict_its_gates_and_its_p_value_never_disagree():
    dice, seen = np.random.default_rng(0), set()
    for _ in range(120):
        count, runs = dice.integers(2, 200), dice.integers(1, 4)
        passed = dice.random((count, 4, runs)) < dice.uniform(0.2, 1) * dice.uniform(0.7, 1, (4, 1))
        scores, spend = passed.mean(axis=2), dice.lognormal([0, 1, 1.5, 2], 0.1, (count, 4))
        metrics = {"score": scores, "usd": spend, "net_score": scores - 0.01 * spend}
        clusters = dice.integers(0, count, count) if dice.random() < 0.3 else None
        labels, residuals = tuple("xyz"[:runs]), passed - scores[..., None]
        sample = replace(
            item_sample("abcd", metrics, (0, 1), clusters),
            alpha=dice.choice([0.05, 0.007]),
            scope=dice.choice(["new", "these"]),
            episodes=dict.fromkeys("abcd", runs),
            varying=[("score", "a")],
            runs={n: RunScores(labels, residuals[:, i]) for i, n in enumerate("abcd") if runs > 1},
        )
        contrast = B_LESS_A.model_copy(update={"metric": str(dice.choice(list(metrics)))})
        if dice.random() < 0.2:
            contrast = Contrast(name="b", weights={"b": 1}, at_equal="usd", against=tuple("acd"))
        rules, sample = Rules(0.15), replace(sample, lower_is_better=dice.random() < 0.3)
        result = contrast_result(sample, contrast, "secondary", rules, int(dice.integers(1, 4)))
        if not result.intervals.calibrated:
            continue
        low, high = result.intervals.calibrated
        is_spend = contrast.metric == "usd"
        least, most = (-high, -low) if is_spend or sample.lower_is_better else (low, high)
        margin = 0 if is_spend else 0.15
        assert (result.verdict == "better", result.verdict == "worse") == (least > 0, most < 0)
        assert (result.p_value < result.alpha) == (least > 0 or most < 0)
        assert result.not_worse == (least > -margin)
        assert result.within_margin == (-margin < low and high < margin)
        seen.add(result.verdict)
    assert len(seen) == 4


def test_a_gap_between_runs_is_students_where_nothing_is_unseen():
    values = np.random.default_rng(0).normal(size=(3, 200))
    values = np.hstack([values, -values]) + np.c_[[0, 0.1, 0.2]]
    effects = [(each, WorstCase()) for each in values]
    paired = stats.ttest_rel(values[0], values[2]).pvalue
    assert p_of_any_gap(effects, is_paired=True) == pytest.approx(3 * paired)
    apart = stats.ttest_ind(values[0], values[1], equal_var=False).confidence_interval()
    assert gaps(effects, is_paired=False)[0](0.05) == pytest.approx(tuple(apart), abs=3e-4)


@pytest.mark.slow
def test_a_run_reports_its_families_and_both_scores():
    run = dcf.run_study("optional-predict", blocks=4)
    result = dcf.analyze(run, contrasts=["planner-predict - structured-planner"])
    assert [c.family for c in result.contrasts] == [1, 2, 2, 1]
    assert result.rare_loss == pytest.approx((48.941667 + 55) / 18)
    for each in result.contrasts:
        loss = result.rare_loss * max(map(abs, each.weights.values()))
        expected = by_the_rule(each.differences, loss=loss, alpha=0.05 / each.family)
        assert each.intervals.calibrated == expected
        assert each.p_holm == (each.p_value if each.family > 1 else None)
    primary = result.contrasts[0]
    adjusted = sum(w * result.conditions[n].adjusted_score for n, w in primary.weights.items())
    assert primary.other_score.estimate == pytest.approx(adjusted)


def test_the_adjusted_score_is_primary_where_a_protocol_says_so():
    contrast = {"compare": "b - a", "metric": "adjusted_score"}
    run = dcf.run_study(protocol({"a": {}, "b": {}}, blocks=2, contrasts=[contrast]))
    (result,) = dcf.analyze(run).contrasts
    assert (result.metric, result.other_score.metric) == ("adjusted_score", "score")
