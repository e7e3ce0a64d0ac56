"""Cost in the verdict."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from helpers import cli, cli_json, flat, protocol, run_on, small_rig, write
from loopback import Say, decision
from result_files import by_the_rule

import dcf
from dcf.analysis.inference.contrasts import Rules, contrast_result
from dcf.analysis.inference.equal_spend import resamplers
from dcf.analysis.inference.sample import Sample
from dcf.protocol.schema import Condition, Contrast
from dcf.report.pages.contrasts import verdict_cell

VOTES = {"direct": Condition()} | {
    f"vote-{n}": Condition.model_validate({"stages": [{"vote": n}]}) for n in (2, 3, 7, 11)
}
SPENDS = {"direct": 100, "vote-3": 300, "vote-7": 700, "vote-11": 1100}
REVIEWED = {"direct": {}, "critique": {"review": True}}


def sample(spends, blocks=8, jitter=0.05):
    """`new` scores 5 points above the others."""
    dice, shape = np.random.default_rng(1), (blocks, len(spends))
    tokens = np.array([*spends.values()]) * (1 + jitter * dice.normal(size=shape))
    score = dice.normal(size=shape) + [5 * (name == "new") + n / 2 for n, name in enumerate(spends)]
    spent = {"tokens": tokens, "usd": tokens / 1e6, "calls": tokens / 100}
    episodes = dict.fromkeys(spends, 18)
    return Sample(
        tuple(spends), {"score": score, **spent}, scope=None, episodes=episodes, rare_loss=1
    )


def judge(data, status="primary", name="c", **settings):
    return contrast_result(
        data, Contrast(name=name, **settings), status, Rules(2, resamplers(VOTES))
    )


def matched(data, **settings):
    against = tuple(name for name in data.conditions if name != "new")
    return judge(data, weights={"new": 1}, at_equal="tokens", against=against, **settings)


def test_the_interval_at_equal_spend_is_the_jackknife_within_the_closest_bracket():
    data = sample({"new": 400} | SPENDS)
    data.metrics["score"][:, 1:] -= (8, 4, 0, 8)  # The bracket is clearly the best.

    def gain(rows):
        score, tokens = (data.metrics[metric][rows].mean(axis=0) for metric in ("score", "tokens"))
        return score[0] - np.interp(tokens[0], tokens[1:], score[1:])

    rows = np.arange(8)
    without = np.array([gain(np.delete(rows, row)) for row in rows])
    result = matched(data)
    assert result.estimate == pytest.approx(gain(rows))
    jackknife = gain(rows) + 7 * (without.mean() - without)
    assert result.intervals.calibrated == by_the_rule(jackknife, loss=1)
    assert result.mixture.bracket == ("vote-3", "vote-7")
    assert result.mixture.shares["vote-7"] == pytest.approx(0.25, abs=0.05)
    assert result.statement.startswith("Better than this mixture. The data")
    assert "a vote of 4, 5, 6." in result.statement


@pytest.mark.parametrize(
    ("spend", "advice"),
    [(1250, "{vote: 13}"), (50, "a cheaper model"), (0, "spent no tokens"), (np.nan, "unknown")],
)
def test_without_a_mixture_there_is_no_number(spend, advice):
    result = matched(sample({"new": spend} | SPENDS, jitter=0))
    assert (result.estimate, result.p_value, verdict_cell(result)) == (None, None, "no verdict")
    assert advice in result.statement


def test_a_control_that_spends_just_as_much_is_the_rival_alone():
    data = sample({"new": 300} | SPENDS | {"twin": 300}, jitter=0)
    data.metrics["score"][:, [1, 3, 4]] -= 20
    data.metrics["score"][:, 5] = data.of("score", "vote-3")
    result, plain = matched(data), judge(data, weights={"new": 1, "vote-3": -1})
    assert (result.mixture.shares, result.mixture.untried_votes) == ({"vote-3": 1}, ())
    assert result.intervals.calibrated == pytest.approx(plain.intervals.calibrated)


def test_a_vote_of_two_is_flagged_only_where_it_is_in_the_mixture():
    inside = matched(sample({"new": 250, "vote-2": 200, "vote-3": 300}))
    past = matched(sample({"new": 400, "vote-2": 200} | SPENDS))
    assert [each.code for each in inside.notices] == ["vote-of-two"]
    assert not past.caveats


def test_controls_that_cannot_be_told_apart_give_no_verdict():
    data = sample({"new": 300, "a": 299, "b": 301}, jitter=0)
    data.metrics["tokens"][:2, 2] += (50, -50)
    result = matched(data)
    assert (verdict_cell(result), result.p_value) == ("no verdict", None)
    assert "which is dearer" in result.statement


@pytest.mark.parametrize("jitter", [0, 0.05])
def test_less_spend_is_better_even_if_it_is_constant(jitter):
    data = sample({"new": 100, "old": 300}, jitter=jitter)
    result = judge(data, weights={"new": 1, "old": -1}, metric="usd")
    assert not result.within_margin
    assert result.statement.startswith("Better: it spends fewer dollars.")
    assert judge(data, weights={"new": -1, "old": 1}, metric="tokens").verdict == "worse"


def test_the_break_even_needs_a_gain():
    data = sample({"new": 300, "old": 100}, jitter=0)
    gain, loss = (judge(data, weights={"new": sign, "old": -sign}) for sign in (1, -1))
    assert gain.break_even["tokens"] == pytest.approx(200 / gain.estimate)
    assert loss.break_even == {"tokens": None, "usd": None, "calls": None}


def reviewed_run(server, usage, **options):
    server.script = lambda seen: Say(decision("ACT", action="PULSE"), usage=usage(seen))
    metrics = ("usd", "net_score", "tokens", "score")
    contrasts = [{"compare": "critique - direct", "metric": metric} for metric in metrics]
    settings = {"blocks": 3, "fork": True, "points_per_usd": 500, "contrasts": contrasts}
    file = protocol(REVIEWED, environment=small_rig(), **settings)
    return run_on(server, "openai/scripted", file, **options)


@pytest.mark.slow
def test_spend_is_weighted_as_the_score_is_and_a_shared_call_counts_in_each(server):
    run = reviewed_run(server, lambda seen: (700, seen.number**2), price="1,2")
    study, episodes = dcf.analyze(run), dcf.episodes(run)
    for name, own in episodes.groupby("condition"):
        tokens = np.average(own.input_tokens + own.output_tokens, weights=own.weight)
        assert study.conditions[name].spend["tokens"].estimate == pytest.approx(tokens)
    usd, net, tokens, score = study.contrasts
    assert usd.estimate == pytest.approx((700 + 2 * (tokens.estimate - 700)) / 1e6)
    assert net.estimate == pytest.approx(score.estimate - 500 * usd.estimate)
    assert score.extra_spend["usd"].estimate == pytest.approx(usd.estimate)
    plan = cli_json("power", run, "--effect", 1e-4)
    assert plan["sd"] == {"usd": pytest.approx(np.std(usd.differences, ddof=1))}
    assert [need["goal"] for need in plan["needs"]] == ["detect"]
    assert "--effect" in cli("power", run, status=2).stderr
    assert cli_json("power", run, "--contrast", net.name)["sd"].keys() == {"net_score"}
    cli("report", run, "--figures", "figures")
    assert Path("figures/1-trial-spend.png").exists()


@pytest.mark.slow
def test_an_unknown_price_gives_no_verdict_until_it_is_repriced(server):
    run = reviewed_run(server, lambda seen: (700, 40))
    usd, net, tokens, score = dcf.analyze(run).contrasts
    assert (usd.estimate, net.estimate, score.extra_spend["usd"]) == (None, None, None)
    assert tokens.estimate == pytest.approx(740)
    assert "--price" in cli("analyze", run).stdout
    rows = csv.DictReader(io.StringIO(cli("analyze", run, "--format", "csv").stdout))
    assert {row["estimate"] for row in rows if row["metric"] == "usd"} == {""}
    assert "unknown" in cli("power", run, status=2).stderr
    cli("report", run)
    study = dcf.analyze(run, price="openai/scripted=10,100")
    assert study.contrasts[0].estimate == pytest.approx(0.011)
    assert study.spent.usd == pytest.approx(0.011 * len(server.seen))
    assert "repriced" in cli("analyze", run, "--price", "10,100").stdout
    assert "no model of this run" in cli("analyze", run, "--price", "x=1,1", status=2).stderr


def test_unknown_tokens_cannot_be_repriced(server):
    run = reviewed_run(server, lambda seen: None if seen.number == 1 else (700, 40))
    (study,) = cli_json("analyze", run, "--price", "1,1")["studies"]
    assert [c["estimate"] for c in study["contrasts"]] == [None, None, None, 0]
    assert "NaN" not in json.dumps(study)


@pytest.mark.slow
def test_a_simulated_run_is_repriced_down_to_its_stages():
    conditions = {"direct": {}, "critique": {"review": True}, "vote-5": {"stages": [{"vote": 5}]}}
    contrast = {"compare": "critique", "at_equal": "usd", "against": ["direct", "vote-5"]}
    run = dcf.run_study(protocol(conditions, blocks=3, fork=True, contrasts=[contrast]))
    assert "spent no dollars" in dcf.analyze(run).contrasts[0].statement
    study = dcf.analyze(run, price="2,2")
    chain, result = study.conditions["vote-5"].stages["vote"], study.contrasts[0]
    assert chain.usd == pytest.approx(2e-6 * chain.tokens) != 0
    assert result.mixture.untried_votes == (3, 4)
    assert "repriced" in [each.code for each in result.notices]
    for metric, inference in (("score", result), ("adjusted_score", result.other_score)):
        terms = (w * getattr(study.conditions[n], metric) for n, w in result.weights.items())
        assert inference.estimate == pytest.approx(sum(terms))
    assert [c.vote_size for c in study.conditions.values()] == [1, None, 5]


@pytest.mark.slow
def test_a_users_code_is_flagged_beside_the_cost():
    write("aid.py", "import dcf\nclass Hint(dcf.Aid):\n    def show(self, *_): return 'Think.'")
    conditions = REVIEWED | {"aided": {"review": {"aids": ["hint"]}}}
    contrasts = [{"compare": f"{n} - direct", "metric": "tokens"} for n in ("aided", "critique")]
    file = protocol(conditions, extensions={"hint": "aid.py:Hint"}, contrasts=contrasts)
    run = dcf.run_study(file, allow_code=True)
    study = dcf.analyze(run)
    told = [each for each in study.notices if each.code == "unseen-calls"]
    assert [each.scope for each in told] == [None, study.contrasts[0].name]
    assert "aided (hint)" in told[0].text
    assert "* A user's code ran here" in flat(cli("analyze", run, "--details").stdout)
    assert told[0].text in flat(cli("analyze", run).stdout)
