"""Statistics over items, held to scipy.stats and to simulated studies."""

import runpy

import numpy as np
import pytest
from helpers import ROOT
from scipy import stats

from dcf.analysis.inference.contrasts import Rules, contrast_result
from dcf.analysis.inference.sample import item_sample
from dcf.protocol.schema import Contrast
from dcf.stats.resampling import grouped_sign_flip_p, percentile_interval, sign_flip_p


def judged(differences, clusters=None, metric="score", cost=0):
    scores = np.stack([np.less(differences, 0), np.greater(differences, 0)], axis=1).astype(float)
    metrics = {"score": scores, "net_score": scores - [0, cost], "usd": scores}
    contrast = Contrast(name="b - a", weights={"a": -1, "b": 1}, metric=metric)
    sample = item_sample("ab", metrics, (0, 1), clusters)
    return contrast_result(sample, contrast, "primary", Rules(None, None))


@pytest.mark.parametrize(
    ("wins", "losses", "same"), [(4, 0, 36), (72, 15, 213), (5000, 4800, 90_200)]
)
def test_one_pass_gets_mcnemars_test_and_the_padded_interval(wins, losses, same):
    differences = [1] * wins + [-1] * losses + [0] * same
    result = judged(differences)
    assert result.p_value == pytest.approx(stats.binomtest(wins, wins + losses).pvalue)
    padded = stats.ttest_1samp([*differences, 1, -1], 0).confidence_interval()
    assert result.intervals.calibrated == pytest.approx(tuple(padded))
    assert (result.wins, result.losses, result.estimate) == (wins, losses, np.mean(differences))


def test_an_interval_that_leaves_out_zero_is_not_enough():
    sample = item_sample("ab", {"score": np.array([[0, 1], [0, 0.9]] * 2)}, None)
    contrast = Contrast(name="b - a", weights={"a": -1, "b": 1})
    result = contrast_result(sample, contrast, "primary", Rules(None, None))
    assert result.intervals.calibrated[0] > 0
    assert (result.p_value, result.verdict) == (0.125, "inconclusive")


def test_a_known_cost_moves_the_net_interval_by_just_that():
    low, high = judged([0] * 28 + [1, -1]).intervals.calibrated
    net = judged([0] * 28 + [1, -1], metric="net_score", cost=5)
    assert low < 0 < high and net.intervals.calibrated == pytest.approx((low - 5, high - 5))


def test_one_large_cluster_moves_the_estimate_and_is_one_piece_of_evidence():
    result = judged([1] * 90 + [0] * 10, ["large"] * 90 + list("abcdefghij"))
    assert (result.estimate, result.wins) == (pytest.approx(0.9), 90)
    assert (result.p_value, result.verdict) == (1, "inconclusive")


def test_flipping_and_resampling_in_groups_give_the_same_figures():
    values = np.random.default_rng(0).normal(0.05, 1, 5000)
    few = np.sign(values[:18]) * np.resize([0.25, 0.5, 1], 18)
    assert grouped_sign_flip_p(few) == pytest.approx(sign_flip_p(few))
    assert grouped_sign_flip_p(values[:900]) == pytest.approx(sign_flip_p(values[:900]), abs=0.015)
    students = stats.ttest_1samp(values, 0).confidence_interval()
    assert percentile_interval(values) == pytest.approx(tuple(students), abs=0.002)


@pytest.mark.parametrize("population", ["rare gains", "outright gains that small losses cancel"])
def test_the_interval_covers_where_few_items_change(monkeypatch, population):
    monkeypatch.syspath_prepend(ROOT / "analysis")
    script = runpy.run_path(str(ROOT / "analysis/calibration_items.py"))
    cell = script["Cell"](population, 20, "4 independent", fork=True)
    covered, decided = script["measure"](cell, 400, 0)
    assert covered >= 0.925 and decided <= 0.055
