"""What a verdict claims: its scope, its family, and a bill beside a typical ratio."""

import numpy as np
import pytest
from helpers import cli, cli_json, flat, run_on, write
from result_files import by_the_rule, long_rows, table
from test_verdicts import accurate, items_protocol

import dcf


def analysed(*arguments, status=0):
    return cli_json("analyze", *arguments, status=status)["studies"][0]


def subjects(count=14):
    """Each subject has 100 items, of which nine are won and none is lost."""
    rows = [
        (f"{subject}/{n}", subject, *((0, 1) if n < 9 else (n % 2, n % 2)))
        for subject in range(count)
        for n in range(100)
    ]
    return table("id,subject,old,new", rows), "--cluster-column", "subject"


def test_where_only_these_tasks_are_settled_the_statement_says_so():
    study = analysed(*subjects(), "--require", "better", status=1)
    (result,) = study["contrasts"]
    assert (study["scope"], result["verdict"]) == ("new", "inconclusive")
    assert result["on_these_tasks"] == "better"
    assert result["statement"].startswith("Inconclusive on new tasks like these.")
    assert "on these tasks it is better, from +8.8 pp to +9.2 pp" in result["statement"]
    narrow = [*subjects(), "--scope", "these", "--require", "better"]
    (result,) = analysed(*narrow)["contrasts"]
    assert tuple(result["intervals"]["calibrated"]) == by_the_rule([0.09] * 14, -1, 1, chances=1400)
    assert "new is better than old on these tasks." in flat(cli("analyze", *narrow).stdout)
    (result,) = analysed(*subjects(40))["contrasts"]
    assert (result["verdict"], result["on_these_tasks"]) == ("better", None)


@pytest.mark.parametrize(("vary", "chances"), [(True, 80), (False, 20)])
def test_on_these_tasks_every_pass_counts_unless_passes_never_disagree(vary, chances):
    rows = [
        (item, name, int(item < 10 + (name == "new")) if item < 19 else vary * number % 2)
        for item in range(20)
        for name in ("old", "new")
        for number in range(4)
    ]
    file, differences = table("id,model,score", rows), [1] + [0] * 19
    for scope, counted in ("these", chances), ("new", 20):
        (result,) = dcf.analyze(file, scope=scope).contrasts
        assert result.intervals.calibrated == by_the_rule(differences, -1, 1, chances=counted)


def test_a_runs_scope_is_its_protocols_or_the_flags_and_its_export_keeps_it():
    file = items_protocol(accurate(a=0.5, b=0.6), 6, blocks=3, contrasts=["b - a"])
    wide = dcf.analyze(dcf.run_study(file, out="wide"))
    narrow = dcf.analyze(dcf.run_study(file, out="narrow", scope="these"))
    later = dcf.analyze("wide", scope="these")
    exported = dcf.analyze(write("e.csv", cli("export", "narrow").stdout))
    assert [each.scope for each in (wide, narrow, later, exported)] == ["new", *["these"] * 3]
    (first,), (second,) = wide.contrasts, narrow.contrasts
    assert second.intervals.calibrated == by_the_rule(second.differences, -1, 1, chances=18)
    assert first.intervals.calibrated == by_the_rule(first.differences, -1, 1)
    assert exported.contrasts[0].sentences[:2] == second.sentences[:2]
    assert later.contrasts[0].statement == second.statement
    for each in later, dcf.analyze(write("w.csv", cli("export", "wide").stdout), scope="these"):
        assert [notice.code for notice in each.contrasts[0].notices] == ["scope-narrowed"]
    assert dcf.compare("wide", scope="these").studies[0].scope == "these"
    with pytest.raises(dcf.InputError, match="new or these"):
        dcf.analyze("wide", scope="those")


def test_a_scope_that_was_narrowed_under_reuse_is_marked(server):
    file = items_protocol({"a": {}, "b": {"instruction": "Think."}}, 4, contrasts=["b - a"])
    first = run_on(server, file=file, out="wide")
    again = run_on(server, file=file, out="again", scope="these", reuse=first)
    assert any("scope was narrowed" in text for text in dcf.analyze(again).contrasts[0].caveats)


@pytest.mark.parametrize("scores", [[1, 1], [0, 1], [0.7, 0.8], [40, 50]])
@pytest.mark.parametrize("key", ["id", "block"])
def test_two_identical_items_are_not_equivalent(scores, key):
    file = table(f"{key},model,score", long_rows(scores, scores))
    cli("analyze", file, "--margin", 0.001, "--require", "equivalent", status=1)


@pytest.mark.parametrize(("scale", "span"), [(1, 1), (0.1, 1), (50, 50)])
def test_with_no_range_scores_may_collapse_to_zero(scale, span):
    scores = scale * np.linspace(0.6, 1, 40)
    file = table("id,model,score", long_rows(scores, scores))
    (result,) = dcf.analyze(file, margin=0.03 * scale).contrasts
    assert result.intervals.calibrated == by_the_rule([0] * 40, -span, span)
    assert not result.not_worse


@pytest.mark.slow
def test_a_family_shares_its_error_rate():
    dice = np.random.default_rng(3)
    scores = (dice.random((200, 13)) < 0.5).astype(int)
    rows = [(item, f"v{n}", score) for (item, n), score in np.ndenumerate(scores)]
    file = table("id,model,score", rows)
    family = dcf.analyze(file).contrasts
    for result in family:
        expected = by_the_rule(result.differences, -1, 1, alpha=0.05 / 12)
        assert (result.family, result.intervals.calibrated) == (12, expected)
    luckiest = min(family, key=lambda result: result.p_value)
    (alone,) = dcf.analyze(file, contrast=luckiest.name).contrasts
    assert luckiest.p_value == luckiest.p_holm == pytest.approx(min(1, 12 * alone.p_value))
    assert "allow for a family of 12 contrasts" in flat(cli("analyze", file).stdout)


def spent(old, new):
    rows = [(item, name, item % 2, usd) for item, name, usd in long_rows(old, new)]
    return table("id,model,score,usd", rows), "--contrast", "new - old (usd)"


def test_a_saving_shows_in_the_typical_ratio_before_it_shows_in_the_bill():
    old = np.random.default_rng(0).lognormal(-2, 0.5, 200)
    flags = [*spent(old[:50], 0.7 * old[:50]), "--require", "better"]
    (result,) = analysed(*flags, status=1)["contrasts"]
    most, ratio = 10 * old[:50].mean(), result["typical_ratio"]
    assert tuple(result["intervals"]["calibrated"]) == by_the_rule(
        -0.3 * old[:50], -most, 0.85 * most
    )
    assert tuple(np.log(ratio["calibrated"])) == by_the_rule([np.log(0.7)] * 50, loss=np.log(10))
    assert "allows for one unseen episode of ten times the mean" in result["statement"]
    assert "On a typical item it spends 0.7 times as much [0.61, 0.804]" in result["statement"]
    shown = flat(cli("analyze", *spent(old, 0.7 * old), "--require", "better").stdout)
    assert "new spends fewer dollars than old on new tasks like these" in shown


def test_passes_that_vary_in_cost_are_evidence_on_it_though_all_score_alike():
    dice = np.random.default_rng(0)
    rows = [
        (item, name, 1, usd * dice.uniform(0.8, 1.2))
        for item in range(20)
        for name, usd in (("old", 1), ("new", 0.6))
        for _ in range(20)
    ]
    flags = table("id,model,score,usd", rows), "--contrast", "new - old (usd)"
    assert "one unseen item of ten times" in analysed(*flags)["contrasts"][0]["statement"]
    cli("analyze", *flags, "--scope", "these", "--require", "better")


@pytest.mark.parametrize(("first", "ratio"), [((0, 0), 2 ** (2 / 3)), ((1, 0), None)])
def test_an_item_that_spent_nothing_on_one_side_leaves_no_ratio(first, ratio):
    (result,) = analysed(*spent([first[0], 1, 1], [first[1], 2, 2]))["contrasts"]
    assert (result["typical_ratio"] or {}).get("estimate") == pytest.approx(ratio)
