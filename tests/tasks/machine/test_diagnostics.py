"""Planted behaviour must land where it was planted."""

import math

import pytest
from helpers import OPTIMAL, protocol, small_rig, study
from loopback import decision

import dcf


@pytest.mark.slow
def test_each_planted_bias_lands_in_its_own_regret_class():
    planted = {
        "unneeded_test": {"test_bias": 8},
        "stopped_early": {"test_bias": -20},
        "wrong_test": {"wrong_test": 0.5},
        "wrong_action": {"wrong_action": 0.3},
        "forfeit": {"forfeit": 0.2},
    }
    conditions = {"clean": {}} | {name: {"simulated": bias} for name, bias in planted.items()}
    result = study(protocol(conditions, blocks=4), "sim/optimal")
    assert not any(result.conditions["clean"].diagnostics.regret.values())
    for name, contrast in zip(planted, result.contrasts, strict=True):
        diagnostics = result.conditions[name].diagnostics
        assert {key for key, lost in diagnostics.regret.items() if lost} == {name}
        assert contrast.regret_difference[name].estimate == pytest.approx(diagnostics.regret[name])
        assert contrast.status == "exploratory"
        for each in (diagnostics, *result.conditions[name].configurations.values()):
            assert each.optimal - sum(each.regret.values()) + each.luck == pytest.approx(each.score)
        assert diagnostics.optimal == pytest.approx(OPTIMAL)


@pytest.mark.slow
def test_ignoring_projections_gives_a_first_review_difference_of_exactly_zero():
    score, first_review = study("integrated-consequences", blocks=3).contrasts
    assert first_review.differences == (0, 0, 0)
    assert any(score.differences)


@pytest.mark.slow
def test_heeding_projections_is_found():
    result = study("integrated-consequences", overrides={"simulated.heed": 1})
    assert [contrast.verdict for contrast in result.contrasts] == ["better", "better"]
    chain = result.conditions["integrated-consequences"].diagnostics.chains["projection"]
    assert chain.offered == chain.reached > chain.changed == chain.better > chain.worse == 0
    assert result.conditions["neutral-review"].diagnostics.chains["review"].changed == 0


def scripted(*replies, **condition):
    """Diagnostics of an agent that gives the same replies in all three worlds of `one-test`."""

    def agent(messages):
        return replies[sum(message["role"] == "assistant" for message in messages)]

    file = protocol({"only": condition}, environment=small_rig())
    return study(file, agent).conditions["only"].diagnostics


def counts(diagnostics, *names):
    return [(diagnostics.rates[name].count, diagnostics.rates[name].of) for name in names]


def test_information_falsification_and_value_are_three_figures():
    test = decision(
        "TEST", operations=["PUMP", "WAIT"], hypothesis="W1", expected_reading=1, action="BYPASS"
    )
    result = scripted(test, decision("ACT", action="BYPASS", hypothesis="W1"))
    assert result.tests.information_bits == pytest.approx(
        -0.35 * math.log2(0.35) - 0.65 * math.log2(0.65)
    )
    assert result.tests.net_value == pytest.approx(51.35 - 25)
    assert counts(result, "falsifications", "refuted_hypotheses") == [(2, 3), (2, 6)]
    assert counts(result, "impossible_predictions", "contradictory_predictions") == [(0, 3), (3, 3)]
    assert counts(result, "left_overturned_plan", "left_upheld_plan") == [(0, 3), (0, 0)]
    assert result.regret["wrong_action"] == pytest.approx(51.35 - 20)


def test_leaving_a_plan_that_is_still_best_and_predicting_the_impossible():
    test = decision("TEST", operations=["PUMP"], expected_reading=9, action="BYPASS")
    result = scripted(test, decision("ACT", action="PULSE"))
    assert counts(result, "left_upheld_plan", "impossible_predictions") == [(3, 3), (3, 3)]
    assert counts(result, "contradictory_predictions", "falsifications") == [(0, 0), (0, 0)]
    assert result.regret == pytest.approx(
        {
            "unneeded_test": 0,
            "wrong_test": 3,
            "stopped_early": 26.35,
            "wrong_action": 0.15,
            "forfeit": 0,
        }
    )


def test_a_tools_chain_follows_the_plan_across_its_use():
    use = decision("PREDICT", operations=["PUMP"], hypothesis="W0", action="BYPASS")
    chain = scripted(use, decision("ACT", action="FULL_LOAD"), tools=["predict"]).chains["predict"]
    assert (chain.offered, chain.reached, chain.changed, chain.better, chain.worse) == (
        3,
        3,
        3,
        0,
        3,
    )


@pytest.mark.slow
def test_the_contrast_without_forfeits_drops_whole_units_and_renormalises():
    folder = dcf.run_study(protocol({"a": {}, "b": {"simulated": {"forfeit": 0.1}}}, blocks=4))
    table = dcf.episodes(folder).pivot(
        index=["block", "configuration", "world", "weight"], columns="condition"
    )
    kept = table["utility"][~table["forfeit"].any(axis=1)].reset_index()
    blocks = (kept.weight * (kept.b - kept.a)).groupby(kept.block).sum() / kept.groupby(
        "block"
    ).weight.sum()
    free = dcf.analyze(folder).contrasts[0].without_forfeits
    assert free.estimate == pytest.approx(blocks.mean())
    assert free.units_dropped == len(table) - len(kept) > 0
