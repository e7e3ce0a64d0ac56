"""Plans, held to the verdicts of studies of the size that they name."""

import numpy as np
import pytest
from helpers import cli, cli_json, flat, protocol
from result_files import counted, long_rows, table
from scipy import stats

import dcf
from dcf.stats.intervals import Evidence, WorstCase
from dcf.stats.looks import alphas_at_looks
from dcf.stats.power import Design


@pytest.mark.slow
def test_the_blocks_that_power_names_give_that_power():
    for need in cli_json("power", "--sd", 2.5, "--effect", 1)["needs"]:
        draws = np.random.default_rng(1).normal(need["effect"], 2.5, (3000, need["blocks"]))
        low, high = np.array([Evidence.of(d, WorstCase(loss=5.7745)).ends(0.05) for d in draws]).T
        share = np.mean(low > 0 if need["effect"] else np.maximum(-low, high) < 2)
        assert 0.79 <= share <= 0.86 and need["power"] >= 0.8
        assert need["calls"] == need["blocks"] * 72


def test_with_nothing_unseen_power_is_students_and_that_of_the_boundaries():
    plain = Design(sd=25, worst=WorstCase(), margin=None, best=100)
    expected = stats.nct.sf(stats.t.ppf(0.975, 999), 999, 2 / 25 * 1000**0.5)
    assert plain.power("detect", 2, 1000) == pytest.approx(expected, abs=0.01)
    z, shares = stats.norm.isf(np.array(alphas_at_looks([1, 2])) / 2), np.array([0.5, 1])
    law = stats.multivariate_normal(2.5 * np.sqrt(shares), [[1, 0.5**0.5], [0.5**0.5, 1]])
    design = Design(sd=100, worst=WorstCase(), margin=None, best=100, looks=2)
    power, at_first = 1 - law.cdf(z), stats.norm.sf(z[0] - law.mean[0])
    assert design.power("detect", 2.5, 10_000) == pytest.approx(power, abs=0.01)
    assert design.share_played("detect", 2.5, 10_000) == pytest.approx(1 - at_first / 2, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("target", [0.5, 0.8, 0.99])
def test_no_size_is_named_whose_power_is_below_the_target(target):
    flags = ["--effect", 0.2, "--margin", 0.15, "--power", target]
    needs = cli_json("power", counted(12, 5, 60), *flags)["needs"]
    needs += cli_json("power", "--sd", 1, "--effect", 4, "--power", target)["needs"]
    assert len(needs) == 4 and all(need["power"] >= target for need in needs)


def seeds(items, dice, gain=0.1):
    ease = dice.uniform(0.2, 0.8, items)
    rows = [
        (item, name, seed, int(passed))
        for name, more in (("old", 0), ("new", gain))
        for seed in (1, 2)
        for item, passed in enumerate(dice.random(items) < ease + more)
    ]
    return table("id,model,seed,score", rows)


@pytest.mark.slow
@pytest.mark.parametrize("scope", ["new", "these"])
def test_a_plan_from_two_seeds_uses_the_verdicts_rule_and_scope(scope):
    dice = np.random.default_rng(0)
    plan = cli_json("power", seeds(500, dice), "--effect", 0.1, "--passes", 2, "--scope", scope)
    (need,) = plan["needs"]
    assert plan["scope"] == scope and (need["items"] > 500) == (scope == "new")
    studies = (dcf.analyze(seeds(need["items"], dice), scope=scope) for _ in range(100))
    assert 72 <= sum(study.contrasts[0].verdict == "better" for study in studies) <= 92


@pytest.mark.slow
def test_power_from_a_pilot_allows_for_its_size_and_prices_a_budget():
    pilot = dcf.run_study("explicit-falsification", blocks=3)
    plan = cli_json("power", pilot, "--effect", 0.5, "--cost-per-block", 0.5, "--max-cost", 10)
    needs = [need for need in plan["needs"] if need["goal"] == "detect"]
    assert [need["metric"] for need in needs] == ["score", "adjusted_score"]
    assert all(
        n["blocks"] > n["blocks_if_sd_is_exact"] and n["usd"] == n["blocks"] / 2 for n in needs
    )
    reach = plan["reaches"][0]
    design = Design(
        sd=plan["sd"]["score"], worst=WorstCase(loss=5.7745), margin=2, best=100, pilot_size=3
    )
    assert reach["blocks"] == 20
    assert design.power("detect", reach["smallest_effect"], 20) == pytest.approx(0.81, abs=0.005)
    assert "SIMULATED" in cli("power", pilot).stdout
    assert "either a pilot run or --sd" in flat(cli("power", status=2).stderr)


def test_a_plan_for_spend_needs_a_pilot():
    file = protocol({"a": {}, "b": {}}, contrasts=[{"compare": "b - a", "metric": "tokens"}])
    refusal = cli("power", "--sd", 9, "--effect", 5, "--protocol", file, status=2).stderr
    assert "depends on the mean spend" in flat(refusal)


@pytest.mark.slow
@pytest.mark.parametrize("effect", [0.5, -0.3])
def test_a_plan_for_spend_follows_the_sign_and_the_bill_of_its_effect(effect):
    dice, contrast = np.random.default_rng(0), "new - old (usd)"

    def costs(items, more):
        rows = long_rows(dice.uniform(0.8, 1.2, items), dice.uniform(0.8, 1.2, items) + more)
        return table("block,model,usd,score", [(*row, 5 + row[0]) for row in rows])

    (need,) = cli_json("power", costs(100, 0), "--contrast", contrast, "--effect", effect)["needs"]
    studies = [dcf.analyze(costs(need["blocks"], effect), contrast=contrast) for _ in range(50)]
    assert 35 <= sum(study.contrasts[0].verdict != "inconclusive" for study in studies) < 50


@pytest.mark.slow
def test_a_loss_takes_more_items_than_a_gain_where_rare_items_gain_much():
    file = table("id,model,score", long_rows([0.5] * 400, [0.33] * 352 + [0.93] * 48))
    gain, loss = (
        cli_json("power", file, "--range", "0,1", "--effect", effect)["needs"][0]["items"]
        for effect in (0.1, -0.1)
    )
    assert loss > 1.3 * gain
