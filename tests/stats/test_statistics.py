import numpy as np
import pytest
from helpers import command, command_json, flat, protocol
from scipy import stats

import dcf
from dcf.analysis.inference.verdicts import Criteria, infer
from dcf.stats.intervals import holm
from dcf.stats.power import Design


def judged(values, margin=2, rare_loss=5.8):
    return infer(np.array(values, dtype=float), "score", Criteria(margin), rare_loss)


@pytest.mark.parametrize("blocks", [3, 10, 14, 40, 150])
def test_intervals_and_p_values_agree_with_scipy(blocks):
    dice = np.random.default_rng(blocks)
    first = dice.normal(40, 5, blocks)
    second = first + dice.gamma(2, 1.5, blocks) - 2.6
    differences = second - first
    result = judged(differences)
    error = stats.sem(differences)
    assert result.intervals.calibrated == pytest.approx(
        stats.ttest_rel(second, first).confidence_interval()
    )
    guarded = stats.t.interval(0.95, blocks - 1, differences.mean(), np.hypot(error, 5.8 / blocks))
    assert result.intervals.guarded == pytest.approx(guarded)
    resampled = stats.bootstrap(
        (differences,), np.mean, method="percentile", n_resamples=20_000, rng=dice
    )
    assert result.intervals.percentile == pytest.approx(
        resampled.confidence_interval, abs=0.15 * error
    )
    flips = stats.permutation_test(
        (differences,), np.mean, permutation_type="samples", n_resamples=2**15, rng=dice
    )
    assert result.p_value == pytest.approx(flips.pvalue, abs=1e-12 if blocks <= 15 else 0.02)
    assert judged(differences[::-1]).intervals.percentile == result.intervals.percentile


def test_the_sign_flip_test_counts_ties_despite_rounding():
    assert judged([0.1, 0.2, -0.3, 0.3]).p_value == judged([1, 2, -3, 3]).p_value
    assert judged(range(1, 21)).p_value == 2 / 2**20


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


WOBBLE = np.array([-1, 1] * 5)


@pytest.mark.parametrize(
    ("values", "verdict", "fragile", "words"),
    [
        (5 + WOBBLE, "better", False, "rule out differences below +4.25"),
        (-5 + WOBBLE, "worse", False, "Worse."),
        (1 + WOBBLE / 2, "better", True, "Fragile"),
        (WOBBLE / 4, "equivalent", False, "Equivalent within ±2"),
        (4 * WOBBLE, "inconclusive", False, "neither a difference nor equivalence"),
        (WOBBLE[:4] / 10, "inconclusive", False, "rare losses could have gone unseen"),
        ([3], "inconclusive", False, "One block"),
        ([0.1 + 0.2, 0.3, 0.3], "inconclusive", False, "same in all 3 blocks"),
    ],
)
def test_verdicts(values, verdict, fragile, words):
    result = judged(values)
    assert (result.verdict, result.fragile) == (verdict, fragile)
    assert words in result.statement
    assert "no effect" not in result.statement
    assert all(interval is None or interval[0] < interval[1] for _, interval in result.intervals)


@pytest.mark.slow
def test_a_run_reports_its_guard_holm_and_both_scores():
    result = dcf.analyze(
        dcf.run_study("optional-predict", blocks=4),
        contrasts=["planner-predict - structured-planner"],
    )
    primary, *secondary, extra = result.contrasts
    assert [bool(c.caveats) for c in result.contrasts] == [True, False, True, True]
    assert result.rare_loss == pytest.approx((48.941667 + 55) / 18)
    assert [c.p_holm for c in secondary] == holm([c.p_value for c in secondary])
    assert (primary.p_holm, extra.p_holm, extra.status) == (None, None, "exploratory")
    adjusted = sum(
        w * result.conditions[name].adjusted_score for name, w in primary.weights.items()
    )
    assert primary.other_score.estimate == pytest.approx(adjusted)


def test_the_adjusted_score_is_primary_where_a_protocol_says_so():
    contrast = {"compare": "b - a", "metric": "adjusted_score"}
    result = dcf.analyze(
        dcf.run_study(protocol({"a": {}, "b": {}}, blocks=2, contrasts=[contrast]))
    )
    assert (result.contrasts[0].metric, result.contrasts[0].other_score.metric) == (
        "adjusted_score",
        "score",
    )


@pytest.mark.parametrize(("goal", "effect"), [("detect", 1.0), ("equivalence", 0.0)])
@pytest.mark.slow
def test_the_blocks_that_power_names_give_that_power(goal, effect):
    plan = command_json("power", "--sd", 2.5, "--effect", 1)
    (need,) = (need for need in plan["needs"] if need["goal"] == goal)
    draws = np.random.default_rng(1).normal(effect, 2.5, (1500, need["blocks"]))
    results = [judged(row, rare_loss=103.9417 / 18) for row in draws]
    share = np.mean(
        [r.verdict == "better" if goal == "detect" else r.within_margin for r in results]
    )
    assert 0.77 <= share <= 0.85
    assert need["calls"] == need["blocks"] * 72


def test_power_agrees_with_the_noncentral_t():
    expected = stats.nct.sf(stats.t.ppf(0.975, 9), 9, 2 / 2.5 * 10**0.5)
    assert Design(2.5, None, 2, None).power("detect", 2, 10) == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_power_from_a_pilot_allows_for_its_size_and_prices_a_budget():
    pilot = dcf.run_study("explicit-falsification", blocks=3)
    plan = command_json("power", pilot, "--effect", 0.5, "--cost-per-block", 0.5, "--max-cost", 10)
    needs = [need for need in plan["needs"] if need["goal"] == "detect"]
    assert [need["metric"] for need in needs] == ["score", "adjusted_score"]
    assert all(
        n["blocks"] > n["blocks_if_sd_is_exact"] and n["usd"] == n["blocks"] / 2 for n in needs
    )
    reach = plan["reaches"][0]
    design = Design(plan["sd"]["score"], 3, 2, None)
    assert design.power("detect", reach["smallest_effect"], reach["blocks"]) == pytest.approx(0.8)
    assert reach["blocks"] == 20
    assert "SIMULATED" in command("power", pilot).stdout
    assert "either a pilot run or --sd" in flat(command("power", status=2).stderr)
