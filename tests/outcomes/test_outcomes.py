import csv
import io
import sys
import time
from math import comb
from pathlib import Path

import pytest
from helpers import cli, cli_json, flat, protocol, small_rig, write
from judged_studies import JUDGE, flags, judged, play, scripted
from loopback import Say, error

import dcf
from dcf.store.folder import read_run

NUMBER = {"scorer": "number", "target": "a"}
CODE = """
    def cites(reply):
        return "[1]" in reply

    def style(reply):
        return {"words": len(reply.split()), "ends": reply.endswith(".")}

    def both(answer, target):
        return {"score": str(target) in answer, "words": len(answer.split())}
"""


def courteous(item, condition, dice):
    """new says please on 3 items of 4, and is right on as many as old."""
    please = "Please see [1]. " if condition == "new" and item % 4 else ""
    return f"{please}Answer: {7 if item % 2 else 8}"


def exported(run="run"):
    return write("export.csv", cli("export", run).stdout)


def results(source):
    return [c.model_dump(exclude={"by_field", "statement"}) for c in dcf.analyze(source).contrasts]


@pytest.mark.slow
def test_each_outcome_scores_the_whole_reply_and_an_export_gives_the_same(server):
    server.script = scripted(courteous, grade=lambda text: 1 + 4 * ("Please" in text))
    write("mine.py", CODE)
    outcomes = {
        "polite": JUDGE | {"range": [1, 5]},
        "cites": "mine.py:cites",
        "style": "mine.py:style",
        "words": {"lower_is_better": True},
        "model": "number",
    }
    metrics = ["score", "polite", "cites", "words", "model", "seconds"]
    contrasts = [{"compare": "new - old", "metric": metric} for metric in metrics]
    study = dcf.analyze(play(server, judged(NUMBER | {"outcomes": outcomes}, contrasts)))
    assert [each.estimate for each in study.contrasts[:5]] == [0, 3, 0.75, 2.25, 0]
    assert [each.verdict for each in study.contrasts[1:4]] == ["better", "better", "worse"]
    means = {name: each.estimate for name, each in study.conditions["new"].outcomes.items()}
    assert means.pop("seconds") > 0
    assert means == {"polite": 4, "cites": 0.75, "words": 4.25, "model": 0.5, "ends": 0}
    judges = [seen for seen in server.seen if "to grade" in str(seen.body)]
    assert judges
    assert not any("reference" in str(seen.body) or "Be new" in str(seen.body) for seen in judges)
    assert results(exported()) == results("run")
    assert {"polite", "cites", "outcome:model", "seconds"} < set(dcf.episodes("run"))
    shown = flat(cli("analyze", "run", "--details").stdout)
    assert "new is better than old in cites on new tasks like these." in shown
    assert "+75.0 pp" in shown
    cli("verify", "run", "--allow-code")
    cli("unpack", "run", "again")
    assert (
        cli_json("run-study", "again/study.yaml", "--dry-run", *flags(server))["dry_runs"][0][
            "protocol_hash"
        ]
        == study.protocol_hash
    )


@pytest.mark.slow
def test_an_added_outcome_pays_only_for_its_judge(server):
    server.script = scripted(courteous, grade=lambda text: "Please" in text)
    play(server, judged(JUDGE))
    before = len(server.seen)
    file = judged(JUDGE | {"outcomes": {"polite": JUDGE | {"rubric": "Polite?"}}})
    left = cli_json("run-study", file, "--dry-run", "--reuse", "run", *flags(server))
    study = dcf.analyze(play(server, file, out="more", reuse="run"))
    assert len(server.seen) - before == 70 == left["dry_runs"][0]["left_to_pay"]["typical"]["calls"]
    assert all("Polite?" in str(seen.body) for seen in server.seen[before:])
    assert not study.contrasts[0].caveats
    assert study.conditions["new"].outcomes["polite"].estimate == 0.75


def test_a_reply_that_is_cut_off_gets_each_outcomes_worst_and_a_missing_number_does_not(server):
    def script(seen):
        is_new = "Be new" in str(seen.body)
        return Say("See [1]", finish="length") if is_new else Say("I cannot say.")

    server.script = script
    write("mine.py", "def calm(reply):\n    return True\ndef rude(reply):\n    return False\n")
    outcomes = {"calm": "mine.py:calm", "rude": {"scorer": "mine.py:rude", "lower_is_better": True}}
    outcomes["rude"]["range"] = [0, 1]
    study = dcf.analyze(play(server, judged(NUMBER | {"outcomes": outcomes}, size=3)))
    means = [[c.outcomes[n].estimate for n in outcomes] for c in study.conditions.values()]
    assert means == [[1, 0], [0, 1]]


def test_a_misspelt_metric_stops_the_run_at_its_first_score(server):
    server.script = scripted(courteous)
    write("mine.py", CODE)
    file = judged(
        {"scorer": "mine.py:both", "target": "a"}, [{"compare": "new - old", "metric": "word"}]
    )
    with pytest.raises(dcf.RunStopped, match=r"measures 'word'.* gave only score, words"):
        play(server, file, concurrency=1)
    assert len(server.seen) == 1


@pytest.mark.parametrize(
    ("task", "contrast", "message"),
    [
        ({}, {"metric": "polit"}, "no metric is named 'polit'"),
        ({}, {"metric": "pass^2"}, "needs 2 passes or more"),
        ({}, {"metric": "preference"}, "needs `task.preference`"),
        ({}, {"metric": "usd", "margin": "10%"}, "not in percent"),
        ({}, {"metric": "usd", "require": "not-worse"}, "takes only its own"),
        ({}, {"margin": 3}, "as large as the range"),
        ({"outcomes": {"seconds": "exact"}}, {}, "dcf uses this name"),
        ({"outcomes": {"polite": {"range": [0, 5]}}}, {}, "give it a `scorer`"),
        ({"outcomes": {"polite": JUDGE | {"rubric": "{{ tone }}"}}}, {}, "no field 'tone'"),
        ({"outcomes": {"near": {"scorer": "number", "target": "b"}}}, {}, "no field is named 'b'"),
        ({"preference": True}, {"compare": "2*new - 2*old", "metric": "preference"}, "two cond"),
    ],
)
def test_a_bad_metric_is_refused_before_any_call(task, contrast, message):
    file = judged(NUMBER | task, [{"compare": "new - old"} | contrast])
    assert message in flat(cli("validate", file, status=2).stderr)


@pytest.mark.slow
def test_one_gate_asks_for_a_better_score_at_no_higher_cost(server):
    def run(extra_tokens, status):
        def script(seen):
            is_new = "Be new" in str(seen.body)
            return Say(f"Answer: {7 if is_new else 8}", usage=(100, 10 + is_new * extra_tokens))

        server.script = script
        contrasts = [
            {"compare": "new - old", "require": "better"},
            {"compare": "new - old", "metric": "tokens", "require": "not-worse", "margin": 100},
        ]
        out = f"run-{extra_tokens}"
        file = judged(NUMBER, contrasts, size=60)
        done = cli("run-study", file, "--out", out, *flags(server), status=status)
        cli("analyze", out)
        cli("analyze", out, "--require", "better", status=status)
        cli("analyze", exported(out), "--require", "better", status=status)
        return done.stderr

    run(0, status=0)
    assert "`require: not-worse` is not met by new - old (tokens)" in run(150, status=1)
    asked = [
        "--contrast",
        "new - old",
        "--contrast",
        "new - old (tokens, margin=500, require=not-worse)",
    ]
    cli("analyze", "run-150", *asked, "--require", "better")


@pytest.mark.parametrize("more", [{}, {"cluster": "topic"}])
def test_pass_k_is_each_items_unbiased_estimate(server, more):
    server.script = scripted(
        lambda _, name, dice: str(7 + (dice.random() > 0.4 + 0.3 * (name == "new")))
    )
    contrasts = [{"compare": "new - old", "metric": metric} for metric in ("pass^3", "pass@2")]
    study = dcf.analyze(play(server, judged(NUMBER | more, contrasts, size=24, blocks=4)))
    right = dcf.episodes("run").groupby(["condition", "item"])["utility"].sum().astype(int)
    every = right.map(lambda c: comb(c, 3) / 4).groupby("condition").mean()
    some = right.map(lambda c: 1 - comb(4 - c, 2) / 6).groupby("condition").mean()
    for contrast, means in zip(study.contrasts, (every, some), strict=True):
        assert contrast.estimate == pytest.approx(means["new"] - means["old"])
        assert study.conditions["old"].outcomes[contrast.metric].estimate == pytest.approx(
            means["old"]
        )
    assert results(exported()) == results("run")
    (asked,) = dcf.analyze("export.csv", contrast="new - old (pass^5)").contrasts
    assert "needs 5 passes" in asked.statement


def test_any_column_of_a_file_is_a_metric():
    rows = (
        f"{n},{name},1,{name == 'b'},{3 + (name == 'b')},{n % 2 * (name == 'a')}"
        for n in range(50)
        for name in "ab"
    )
    file = write("r.csv", "id,condition,score,polite,took,errors\n" + "\n".join(rows))
    asked = [f"b - a ({metric})" for metric in ("polite", "seconds", "errors")]
    study = dcf.analyze(file, contrast=asked, seconds_column="took", outcome_column="errors:lower")
    assert [each.estimate for each in study.contrasts] == [1, 1, -0.5]
    assert [each.lower_is_better for each in study.contrasts] == [False, True, True]
    assert "have no rude" in cli("analyze", file, "--contrast", "b - a (rude)", status=2).stderr


def seconds(run):
    return [each.outcomes["seconds"].estimate for each in dcf.analyze(run).conditions.values()]


@pytest.mark.slow
def test_seconds_leave_out_queues_and_retries_and_count_parallel_calls_once(server):
    def script(seen):
        if is_throttling and seen.number % 3 == 0:
            return error(429, "Slow down.")
        time.sleep(0.1)
        return Say("Answer: 7")

    server.script, is_throttling = script, False
    write("own.py", OWN_STAGE)
    conditions = {
        "plain": {},
        "vote": {"stages": [{"vote": 4}]},
        "debate": {"stages": [{"debate": {"agents": 3, "rounds": 2}}]},
        "own": {"stages": ["twice"]},
    }

    def file(**more):
        timed = [{"compare": "vote - plain", "metric": "seconds"}]
        return judged(NUMBER, timed, 4, conditions, extensions={"twice": "own.py:twice"}, **more)

    expected = pytest.approx([0.1, 0.2, 0.4, 0.3], rel=0.35)
    assert seconds(play(server, file(), "alone", concurrency=1)) == expected
    assert seconds(play(server, file(), "crowd", concurrency=32)) == expected
    assert seconds(play(server, file(share=True), "shared")) == expected
    assert seconds(play(server, file(), "reused", reuse="alone")) == seconds("alone")
    is_throttling = True
    assert seconds(play(server, file(), "throttled", concurrency=32)) == expected
    for run in ("crowd", "shared"):
        cli("verify", run)


OWN_STAGE = """
    import dcf

    async def twice(context, draft):
        async def one(name):
            return await context.branch(name).ask("Question 1?", role="aside")

        for _ in range(2):
            await dcf.side_by_side(map(one, "abc"))
        return draft
"""


def test_the_machine_has_seconds_and_no_outcomes():
    timed = [{"compare": "b - a", "metric": "seconds"}]
    study = dcf.analyze(
        dcf.run_study(
            protocol({"a": {}, "b": {}}, blocks=2, contrasts=timed, environment=small_rig())
        )
    )
    assert study.contrasts[0].intervals.calibrated
    other = protocol({"a": {}, "b": {}}, contrasts=[{"compare": "b - a", "metric": "pass^2"}])
    assert "this needs items" in cli("validate", other, status=2).stderr


def test_a_watch_is_an_outcome_and_a_column(server):
    server.script = scripted(courteous)
    watch = {"watch": {"new": "Be new"}}
    conditions = {name: {"instruction": f"Be {name}."} | watch for name in ("old", "new")}
    contrasts = [{"compare": "new - old", "metric": "delivery:new"}]
    (result,) = dcf.analyze(play(server, judged(NUMBER, contrasts, 10, conditions))).contrasts
    assert result.estimate == 1
    rows = csv.DictReader(io.StringIO(cli("export", "run").stdout))
    assert {(row["condition"], row["delivery:new"]) for row in rows} == {("old", "0"), ("new", "1")}


@pytest.mark.slow
def test_a_check_returns_several_and_another_check_is_an_outcome():
    Path("task").mkdir()
    write("task/readme.txt", "Write done.txt.")
    write("check.py", CHECK)
    write("items.jsonl", '{"id": 1}\n{"id": 2}\n')
    task = {"items": "items.jsonl", "prompt": "Go.", "workspace": "task"}
    task["scorer"] = {"check": [sys.executable, "check.py"]}
    task["outcomes"] = {"tidy": {"scorer": {"check": ["test", "!", "-e", "junk.txt"]}}}
    conditions = {
        "old": {"agent": {"command": ["touch", "junk.txt", "more.txt"]}},
        "new": {"agent": {"command": ["touch", "done.txt"]}},
    }
    contrasts = [{"compare": "new - old", "metric": m} for m in ("score", "files", "tidy")]
    run = dcf.run_study(protocol(conditions, task=task, contrasts=contrasts), allow_code=True)
    assert [each.estimate for each in dcf.analyze(run).contrasts] == [1, -1, 1]
    cli("verify", run)


CHECK = """
    import glob, json, os, sys
    json.dump({"files": len(glob.glob("*.txt"))}, open(os.environ["DCF_SCORE"], "w"))
    sys.exit(not os.path.exists("done.txt"))
"""


@pytest.mark.slow
def test_a_missing_answer_has_no_value_on_a_scale_that_is_unknown(server):
    write("code.py", "def logp(reply):\n    return {'logp': -5.0}")
    cut_off = Say("Answer: 7", finish="length")
    server.script = lambda seen: cut_off if "Be new" in str(seen.body) else Say("Answer: 7")
    contrasts = [{"compare": "new - old", "metric": "logp"}]
    outcomes = {"own": {"scorer": "code.py:logp"}}
    (unknown,) = dcf.analyze(
        play(server, judged(NUMBER | {"outcomes": outcomes}, contrasts))
    ).contrasts
    assert unknown.estimate is None and "With a `range`" in unknown.statement
    outcomes["logp"] = {"range": [-20, 0]}
    run = play(server, judged(NUMBER | {"outcomes": outcomes}, contrasts), "ranged")
    assert dcf.analyze(run).contrasts[0].estimate == -15


@pytest.mark.slow
def test_an_outcome_on_its_own_scale_is_unpacked_headed_and_gated(server):
    server.script = scripted(lambda _, name, __: f"{name}: 7", lambda t: 2 + 2 * ("old" in t))
    task = NUMBER | {"outcomes": {"polite": JUDGE | {"range": [1, 5]}}}
    file = judged(task, [{"compare": "new - old", "metric": "polite", "require": "better"}])
    swept = cli("sweep", file, *flags(server), "--out", "sweep", status=1)
    assert "`require: better` is not met" in flat(swept.stderr)
    (run,) = (each for each in Path("sweep").iterdir() if each.is_dir())
    assert "percentage points" not in cli("analyze", run, "--format", "markdown").stdout
    cli("analyze", run, "--contrast", "new - old (polite, require=better)", status=1)
    cli("unpack", run, "unpacked")
    assert Path("unpacked/items.jsonl").is_file()


@pytest.mark.parametrize(
    ("calls", "sets"),
    [("await dcf.side_by_side(map(ask, branches))", 1), ("[await ask(b) for b in branches]", 0)],
)
def test_an_own_stages_branches_count_once_only_if_they_overlap(server, calls, sets):
    code = f"""
    import dcf

    async def own(context, draft):
        ask = lambda branch: branch.ask("Question 1?", role="aside")
        branches = [context.branch(name) for name in "abc"]
        {calls}
    """
    write("own.py", code)
    server.script = scripted(lambda *_: "7")
    file = judged(
        NUMBER, size=1, conditions={"own": {"stages": ["fan"]}}, extensions={"fan": "own.py:own"}
    )
    (episode,) = read_run(play(server, file)).trajectories
    assert [len(branches) for branches in episode.side_by_side] == [3] * sets
