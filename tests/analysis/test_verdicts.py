"""Verdicts that once looked right and were not: gates, rivals, ranges and whole runs."""

import json
import re
from itertools import count

import numpy as np
import pytest
from helpers import cli, flat, protocol, run_on, write
from loopback import DIRECT, Say
from result_files import long_rows, table

import dcf
from dcf.report.pages.methods import methods_paragraph
from dcf.store.folder import read_run

VOTE = {"stages": [{"vote": 3}]}
MATCHED = {"compare": "critique", "at_equal": "calls", "against": ["direct", "vote-3"]}


def items_protocol(conditions, items=40, task=None, **settings):
    rows = (json.dumps({"q": f"Q{n}", "answer": 7}) for n in range(items))
    own = {"items": write("items.jsonl", "\n".join(rows)), "prompt": "{{ q }}", "target": "answer"}
    return protocol(conditions, task=own | {"scorer": "number"} | (task or {}), **settings)


def accurate(**accuracies):
    return {name: {"simulated": {"accuracy": share}} for name, share in accuracies.items()}


def failing(*arguments):
    return re.findall(r"not met by (\w+ - \w+)", flat(cli(*arguments, status=1).stderr))


@pytest.mark.slow
def test_a_gate_covers_the_named_contrasts_or_else_the_primary_one():
    file = items_protocol(accurate(a=0.1, b=0.9, c=0), contrasts=["b - a", "c - b"])
    cli("run-study", file, "--out", "run", "--require", "better")
    named = ["--contrast", "a - b", "--contrast", "b - c", "--contrast", "c - a"]
    for command in ("analyze", "compare"):
        assert failing(command, "run", *named, "--require", "better") == ["a - b", "c - a"]
        cli(command, "run", "--contrast", "b - c", "--require", "better")


def test_without_a_planned_contrast_a_gate_covers_every_condition_in_every_run():
    file = items_protocol(accurate(a=0.5, b=1, c=0), items=24)
    assert failing("run-study", file, "--out", "all/x", "--require", "better") == ["c - a"]
    dcf.run_study(file, seed=2, out="all/y")
    assert failing("compare", "all/x", "all/y", "--require", "better") == ["c - a"] * 2


@pytest.mark.slow
def test_a_gate_covers_every_file_as_one_family():
    for name, passed in {"base": 50, "good": 80, "bad": 10, "slight": 55, "twin": 55}.items():
        table("id,score", [(n, int(n < passed)) for n in range(100)], f"{name}.csv")
    flags = ["--margin", 0.05, "--require", "not-worse"]
    assert failing("compare", "base.csv", "good.csv", "bad.csv", *flags) == ["bad - base"]
    cli("compare", "base.csv", "slight.csv", "--require", "better")
    files = ["base.csv", "slight.csv", "twin.csv"]
    assert failing("compare", *files, "--require", "better") == ["slight - base", "twin - base"]
    alone = dcf.compare(*files[:2]).contrasts[0].p_value
    assert [(c.verdict, c.p_value) for c in dcf.compare(*files).contrasts] == [
        ("inconclusive", 2 * alone)
    ] * 2


@pytest.mark.slow
def test_a_review_that_changes_nothing_does_not_beat_votes_that_do_harm():
    conditions = {"direct": {}, "critique": {"review": True}}
    conditions["vote-3"] = VOTE | {"instruction": "Guess.", "simulated": {"accuracy": 0.05}}
    file = items_protocol(conditions, fork=True, contrasts=[MATCHED])
    cli("run-study", file, "--out", "run", "--require", "better", status=1)
    study = dcf.analyze("run")
    (result,) = study.contrasts
    assert [c.spend["calls"].estimate for c in study.conditions.values()] == [1, 2, 3]
    assert (result.estimate, result.verdict) == (0, "inconclusive")
    assert (result.mixture.shares, result.mixture.closest) == ({"direct": 1}, ("direct", "vote-3"))
    assert result.extra_spend["calls"].estimate == 1
    assert "The rival is direct alone" in result.statement and "scored best" in result.statement


@pytest.mark.slow
@pytest.mark.parametrize(
    ("temperature", "varies", "reason"),
    [(0, True, "temperature is 0"), (1, False, "8 of its 8 samples"), (1, True, None)],
)
def test_a_vote_of_identical_samples_is_no_control(server, temperature, varies, reason):
    numbers = count()
    server.script = lambda seen: Say(f"Try {next(numbers) * varies}. It is 7.")
    conditions = {"direct": {}, "critique": {"review": True}, "vote-3": VOTE}
    settings = {"defaults": {"sampling": {"temperature": temperature}}}
    file = items_protocol(conditions, 4, contrasts=[MATCHED, "critique - direct"], **settings)
    run = run_on(server, DIRECT, file)
    for study in map(dcf.analyze, (run, write("e.csv", cli("export", run).stdout))):
        told = [each for each in study.notices if each.code == "idle-vote"]
        expected = [("warning", None), ("caveat", study.contrasts[0].name)] if reason else []
        assert [(each.level, each.scope) for each in told] == expected
        assert all(reason in each.text for each in told)


def test_the_best_of_identical_samples_is_no_control():
    conditions = {"best": {"stages": [{"best_of": 3}], "sampling": {"temperature": 0}}}
    study = dcf.analyze(dcf.run_study(items_protocol(conditions, 4)))
    (told,) = [each.text for each in study.notices if each.code == "idle-vote"]
    assert "best_of in best is no control" in told


def test_a_files_calls_are_a_spend():
    rows = [(*row, 1 if row[1] == "old" else 3) for row in long_rows([0, 1] * 25, [1] * 50)]
    study = dcf.analyze(table("id,model,score,calls", rows), contrasts="new - old (calls)")
    assert (study.contrasts[0].estimate, study.contrasts[0].verdict) == (2, "worse")


def test_a_run_in_clusters_can_be_analysed_before_any_item_counts():
    run = dcf.run_study(items_protocol(accurate(a=0.5, b=1), 4, task={"cluster": "q"}))
    (run / "trajectories.jsonl").write_text("")
    study = dcf.analyze(run)
    assert (study.items, study.conditions, study.unfinished) == (0, {}, True)


@pytest.mark.parametrize(("lowest", "wobble"), [(0, 0), (0.01, 0), (0, 1e-4)])
@pytest.mark.parametrize(("gain", "verdict"), [(0.08, "better"), (0, "equivalent")])
def test_one_value_changes_neither_the_range_nor_the_verdict(lowest, wobble, gain, verdict):
    old = np.linspace(lowest, 0.9, 50)
    new = old + gain + wobble * (np.arange(50) == 7)
    study = dcf.analyze(table("id,model,score", long_rows(old, new)), margin=0.07)
    assert (study.score_range, study.contrasts[0].verdict) == (None, verdict)


@pytest.mark.parametrize("scores", [[0, 1, 1, 0.4], "PPPC"])
def test_words_or_scores_mostly_at_the_ends_range_from_0_to_1(scores):
    assert dcf.analyze(table("id,model,score", long_rows(scores, scores))).score_range == (0, 1)


def seeded(accuracies, column="seed", offset=0, **options):
    """Each condition's runs, of 500 items, have just these accuracies."""
    dice = np.random.default_rng(0)
    rows = [
        (item, name, run + offset * (name == "new"), int(rank < 500 * share))
        for name, shares in accuracies.items()
        for run, share in enumerate(shares)
        for item, rank in enumerate(dice.permutation(500))
    ]
    return dcf.analyze(table(f"id,model,{column},score", rows), **options)


@pytest.mark.slow
@pytest.mark.parametrize(("column", "offset"), [("seed", 0), ("run", 10)])
def test_runs_that_differ_widen_the_interval(column, offset):
    accuracies = {"old": (0.46, 0.55, 0.5), "new": (0.62, 0.5, 0.56)}
    assert seeded(accuracies, "unrelated").contrasts[0].verdict == "better"
    study = seeded(accuracies, column, offset)
    (result,) = study.contrasts
    assert (result.verdict, result.runs, result.p_value > 0.2) == ("inconclusive", 3, True)
    assert [each.code for each in result.notices] == ["runs-differ"]
    assert study.warnings == result.caveats
    assert seeded(accuracies, column, offset, scope="these").contrasts[0].verdict == "inconclusive"


def test_where_two_runs_leave_a_verdict_open_a_warning_asks_for_more():
    (result,) = seeded({"old": (0.48, 0.52), "new": (0.6, 0.57)}).contrasts
    assert result.verdict == "inconclusive" and "these tasks and runs" in result.statement
    assert [each.code for each in result.notices] == ["few-runs"]


def test_runs_with_the_same_label_are_paired():
    accuracies = {"old": (0.3, 0.5, 0.7), "new": (0.38, 0.59, 0.78)}
    assert seeded(accuracies).contrasts[0].verdict == "better"
    assert seeded(accuracies, offset=10).contrasts[0].verdict == "inconclusive"


def test_runs_that_agree_keep_their_verdict_and_a_lone_run_is_flagged():
    study = seeded({"old": (0.49, 0.5, 0.51), "new": (0.56, 0.55, 0.56)})
    assert (study.contrasts[0].verdict, study.warnings) == ("better", ())
    (caveat,) = seeded({"old": (0.5,), "new": (0.56, 0.55)}).contrasts[0].notices
    assert caveat.code == "single-run" and "only one of old" in caveat.text


@pytest.mark.parametrize(("wins", "is_shown"), [(31, False), (60, True)])
def test_only_a_gain_that_is_shown_gets_a_break_even_sentence(wins, is_shown):
    rows = long_rows([0] * wins + [1] * 30, [1] * wins + [0] * 30)
    file = table("id,model,score,usd", [(*row, 0.1 * (row[1] == "new")) for row in rows])
    assert ("it pays if" in flat(cli("analyze", file).stdout)) == is_shown
    assert dcf.analyze(file).contrasts[0].break_even["usd"] > 0


def test_the_methods_say_what_was_done():
    contrasts = [{"compare": "b - a", "metric": "net_score"}, "b - a", "c - a"]
    settings = {"points_per_usd": 5, "defaults": {"sampling": {"temperature": 0.7}}}
    task = {"sample": 9, "seed": 4}
    run = dcf.run_study(
        items_protocol(accurate(a=0.5, b=1, c=0), task=task, contrasts=contrasts, **settings)
    )
    text = methods_paragraph(dcf.analyze(run), read_run(run).manifest)
    for part in (
        "one unseen episode won or lost by the whole range",
        "claims about new tasks like these",
        "Bonferroni's adjustment",
        "temperature 0.7",
        "a random sample of 9 (seed 4) in items.jsonl",
        "by the scorer “number”",
    ):
        assert part in text


@pytest.mark.slow
def test_an_inspect_logs_own_reducer_is_used():
    inspect_ai = pytest.importorskip("inspect_ai")
    from inspect_ai.dataset import Sample
    from inspect_ai.log import write_eval_log
    from inspect_ai.scorer import Score, accuracy, scorer
    from inspect_ai.solver import solver

    @solver
    def idle():
        async def solve(state, generate):
            return state

        return solve

    @scorer(metrics=[accuracy()])
    def once(solved):
        async def score(state, target):
            return Score(value="C" if state.epoch == 2 and state.sample_id <= solved else "I")

        return score

    def log(name, solved):
        samples, epochs = (
            [Sample("?", id=n) for n in (1, 2, 3, 4)],
            inspect_ai.Epochs(4, "pass_at_4"),
        )
        task = inspect_ai.Task(
            samples, solver=idle(), scorer=once(solved), epochs=epochs, name=name
        )
        return inspect_ai.eval(task, model="mockllm/model", log_dir="logs", display="none")[0]

    old, new = log("old", 1), log("new", 3)
    study = dcf.compare(old.location, new.location)
    assert [c.score for c in study.conditions.values()] == [0.25, 0.75]
    assert (study.reducer, study.warnings) == ("pass_at_4", ())
    new.reductions = None
    write_eval_log(new, "bare.json")
    study = dcf.compare(old.location, "bare.json")
    assert study.conditions["new"].score == 3 / 16
    codes = [each.code for each in study.notices if each.level == "warning"]
    assert codes == ["reducer-unused", "reducers-differ"]
