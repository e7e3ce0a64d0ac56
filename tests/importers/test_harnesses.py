"""Results as other harnesses write them, and results that are missing."""

import json
from pathlib import Path

import pytest
from helpers import cli, cli_json, flat, write
from result_files import long_rows, table

import dcf


def scores(study):
    return {name: round(each.score, 6) for name, each in study.conditions.items()}


def codes(study):
    return {notice.code for notice in study.notices}


def trial(task, reward, error=None, agent="coder", **fields):
    return {
        "task_name": task,
        "task_checksum": f"sum of {task}",
        "agent_info": {"name": agent, "model_info": {"name": "m"}},
        "agent_result": {"n_input_tokens": 90, "n_output_tokens": 10, "cost_usd": 0.5},
        "verifier_result": None if reward is None else {"rewards": {"reward": reward}},
        "exception_info": error and {"exception_type": error},
    } | fields


def job(name, trials, planned=None):
    for number, each in enumerate(trials):
        Path(name, f"trial{number}").mkdir(parents=True)
        write(f"{name}/trial{number}/result.json", json.dumps(each))
    write(f"{name}/result.json", json.dumps({"n_total_trials": planned or len(trials)}))
    return name


@pytest.mark.slow
@pytest.mark.parametrize("says", [{"reward_valid": False}, {}])
def test_a_harbor_trial_that_a_429_ended_is_missing_and_costs_only_its_pass(says):
    whole = [trial(f"t{n}", 1) for n in range(20) for _ in "ab"]
    limited = [trial(f"t{n}", 0, "ApiRateLimitError", **says) for n in range(20)]
    study = dcf.compare(job("plain", whole[::2] + limited), job("skill.v2", whole))
    assert scores(study) == {"plain": 1, "skill.v2": 1}
    assert (study.items, study.left_out, study.dropped) == (20, 20, ())
    assert "20 for plain" in study.warnings[0] and "ApiRateLimitError" in study.warnings[0]
    assert scores(dcf.compare("plain", "skill.v2", missing_as=0))["plain"] == 0.5
    cli("report", "plain", "skill.v2", "--out", "report.html")
    assert "20 for plain" in Path("report.html").read_text()


def test_a_harbor_agents_own_failure_is_a_fail_and_steps_add_up():
    steps = [{"agent_result": trial("", 1)["agent_result"]}] * 5
    trials = [
        trial("a", 0, "AgentTimeoutError", reward_valid=True),
        trial("b", None, "NonZeroAgentExitCodeError"),
        trial("c", 1, "AgentTimeoutError"),
        trial("d", 1, agent_result=None, step_results=steps),
    ]
    for path in (job("job", trials), "job/result.json"):
        study = dcf.analyze(path)
        assert (scores(study), study.items) == ({"job": 0.5}, 4)
        spend = study.conditions["job"].spend
        assert (spend["tokens"].estimate, spend["usd"].estimate) == (200, 1)


def test_the_agents_of_one_harbor_job_are_never_pooled():
    def trials(reward, agent, skills):
        return [trial(t, reward, agent=agent, config={"agent": {"skills": skills}}) for t in "ab"]

    study = dcf.analyze(job("agents", trials(0, "x", []) + trials(1, "y", [])))
    assert scores(study) == {"x m": 0, "y m": 1}
    study = dcf.analyze(job("skills", trials(0, "x", []) + trials(1, "x", ["s"])))
    assert sorted(scores(study).values()) == [0, 1]


def test_an_unfinished_harbor_job_meets_no_gate():
    old, new = ([trial(f"t{n}", reward) for n in range(20)] for reward in (0, 1))
    done = cli("compare", job("old", old), job("new", new, 25), "--require", "better", status=1)
    assert "Only 20 of the 25 trials of new" in flat(done.stderr)


def test_a_swe_bench_patch_that_is_empty_or_does_not_apply_is_a_fail():
    report = {
        "submitted_ids": [*"abcdef", "not evaluated"],
        "resolved_ids": ["a"],
        "unresolved_ids": ["b", "c"],
        "empty_patch_ids": ["d"],
        "error_ids": ["e", "f"],
        "infra_failure_ids": ["c", "f"],
        "incomplete_ids": ["g"],
    }
    study = dcf.analyze(write("model.json", json.dumps(report, indent=4)))
    assert (scores(study), study.dropped) == ({"model": 0.25}, ("c", "f"))
    assert "not-submitted" in codes(study)


def test_tau_bench_gives_one_system_its_pass_k():
    rewards = [[1, 1, 1], [1, 1, 0], [1, 0, 0], [0, 0, 0]]
    rows = [
        {"task_id": task, "trial": number, "reward": float(reward), "info": {}, "traj": []}
        for task, own in enumerate(rewards)
        for number, reward in enumerate(own)
    ]
    rows[-1]["info"] = {"error": "litellm.ContextWindowExceededError"}
    rows.append(rows[0] | {"trial": 3, "reward": 0.0, "info": {"error": "RateLimitError"}})
    file = write("airline.json", json.dumps(rows, indent=2))
    (study,) = cli_json("analyze", file)["studies"]
    own = study["conditions"]["airline"]
    assert own["pass_k"] == pytest.approx({"1": 1 / 2, "2": 1 / 3, "3": 1 / 4})
    assert own["interval"][0] < round(own["score"], 9) == 0.5 < own["interval"][1]
    assert "pass^2 33.3%" in flat(cli("analyze", file).stdout)


@pytest.mark.parametrize("is_index", [False, True])
def test_tau2_bench_leaves_out_only_infrastructure_errors(is_index):
    endings = [("user_stop", 1), ("max_steps", 0), ("infrastructure_error", 0), ("agent_error", 0)]
    rows = [
        {"task_id": str(n // 2), "trial": n % 2, "termination_reason": ending, "agent_cost": 2}
        | ({"reward": reward} if is_index else {"reward_info": {"reward": reward}})
        for n, (ending, reward) in enumerate(endings)
    ]
    results = {"info": {"agent_info": {"llm": "m"}}}
    results["simulation_index" if is_index else "simulations"] = rows
    study = dcf.analyze(write("results.json", json.dumps(results)))
    assert (scores(study), study.left_out) == ({"m": 0.25}, 1)
    assert study.conditions["m"].spend["usd"].estimate == 2


@pytest.mark.parametrize("as_lines", [False, True])
def test_a_failed_assertion_of_promptfoos_is_a_fail_and_a_repeat_is_no_new_item(as_lines):
    rows = [
        {
            "id": f"{column} {index}",
            "testIdx": index,
            "promptIdx": column,
            "vars": {"n": index // 2},
            "provider": {"id": "same", "label": name},
            "success": (passes := index // 2 < passing),
            "score": 1 if passes else 0.5,
            "failureReason": 0 if passes else 1,
            "error": None if passes else "Expected output to contain yes",
            "cost": 0,
        }
        for column, name, passing in ((1, "new", 6), (0, "old", 9))
        for index in range(20)
    ]
    rows[0] |= {"success": False, "failureReason": 2, "error": "429"}
    text = (
        "\n".join(map(json.dumps, rows)) if as_lines else json.dumps({"results": {"results": rows}})
    )
    study = dcf.analyze(write("output.json", text))
    assert list(scores(study).items()) == [("old", 0.9), ("new", 0.6)]
    assert (study.items, study.blocks, study.left_out) == (10, 2, 1)
    assert study.conditions["new"].spend["usd"] is None


@pytest.mark.slow
@pytest.mark.parametrize("lost", ["old", "new"])
@pytest.mark.parametrize("requirement", ["better", "not-worse", "equivalent"])
@pytest.mark.parametrize("flags", [(), ("--lower-is-better",)])
def test_a_gate_holds_only_if_the_missing_results_could_not_undo_it(lost, requirement, flags):
    old = [int((n % 4 == 0) != bool(flags)) for n in range(200)]
    new = [int((n % 4 > 0) != bool(flags)) for n in range(200)] if requirement == "better" else old
    for scored, status in ((60, 1), (198, 0)):
        rows = [row for row in long_rows(old, new) if row[1] != lost or row[0] < scored]
        file = table("id,model,score", rows)
        gate = ("--drop-missing", "--margin", 0.2, "--require", requirement, *flags)
        done = cli("analyze", file, *gate, status=status)
        assert ("missing results had gone against it" in flat(done.stderr)) == bool(status)


def test_missing_as_counts_empty_failed_and_absent_rows():
    old = table(
        "id,score,error,question",
        [(1, "", "", "x"), (2, 1, "429", "y"), (3, 1, "", "z")],
        "old.csv",
    )
    new = table("id,score", [(n, 1) for n in (1, 2, 3, 4)], "new.csv")
    study = dcf.compare(old, new, missing_as=0)
    assert (scores(study), study.items) == ({"old": 0.25, "new": 1}, 4)
    assert study.contrasts[0].met_despite_missing is None
    cli("report", old, new, "--missing-as", 0, "--out", "report.html")
    assert "3 for old" in Path("report.html").read_text()
    with pytest.raises(dcf.InputError, match="not both"):
        dcf.compare(old, new, missing_as=0, drop_missing=True)


def test_a_block_with_a_missing_row_is_dropped_whole():
    rows = [(b, name, seed, 5 + b) for b in range(3) for name in "ab" for seed in (1, 2)]
    file = table("block,condition,seed,utility", [*rows[:-1], (2, "b", 2, "")])
    assert dcf.analyze(file, drop_missing=True).dropped == ("2",)


@pytest.mark.parametrize(
    ("header", "word"),
    [("name,model,score", "item"), ("id,model,grade", "score"), ("id,arm,score", "condition")],
)
def test_a_column_that_is_lacking_is_named_in_plain_words(header, word):
    with pytest.raises(dcf.InputError, match=f"named '{word}'.* --{word}-column"):
        dcf.analyze(table(header, long_rows()))


def test_a_pass_with_no_row_is_missing_unless_its_condition_never_played_it():
    rows = [(i, name, n, (i + n) % 2) for i in range(100) for name in "ab" for n in range(4)]
    flattered = [(i, name, n, won) for i, name, n, won in rows if won or name == "a" or i < 10]
    file = table("id,model,epoch,score", flattered)
    done = cli("analyze", file, "--require", "better", status=1)
    assert "missing results had gone against it" in flat(done.stderr)
    assert scores(dcf.analyze(file, missing_as=0)) == {"a": 0.5, "b": 0.5}
    with pytest.raises(dcf.InputError, match="0 or 1"):
        dcf.analyze(file, missing_as=50)
    fewer = table("id,model,epoch,score", [row for row in rows if row[1] == "a" or row[2] < 2])
    assert dcf.analyze(fewer).contrasts[0].met_despite_missing is None


def test_a_harbor_failure_is_a_fail_in_a_reward_of_any_name():
    passed = [trial(task, 1, verifier_result={"rewards": {"accuracy": 1}}) for task in "abc"]
    failed = trial("d", None, "AgentTimeoutError", reward_valid=False)
    assert scores(dcf.analyze(job("job", [*passed, failed]))) == {"job": 0.75}


def test_a_file_with_a_score_of_its_own_is_not_taken_for_tau_benchs():
    rows = [{"task_id": n, "trial": 0, "reward": 7, "passed": n < 1} for n in range(4)]
    assert scores(dcf.analyze(write("own.json", json.dumps(rows)))) == {"own": 0.25}


def test_promptfoos_tests_are_told_apart_by_what_the_user_wrote():
    def output(name, order):
        rows = [
            {"testIdx": index, "promptIdx": 0, "success": True, "vars": {"reply": index}}
            | {"testCase": {"options": {"prefix": prefix, "storeOutputAs": "reply"}}}
            for index, prefix in enumerate(order)
        ]
        return write(name, "\n".join(map(json.dumps, rows)))

    assert dcf.analyze(output("old.jsonl", "aabbcc")).items == 3
    with pytest.raises(dcf.InputError, match="two different questions"):
        dcf.compare("old.jsonl", output("new.jsonl", "ccbbaa"))


def test_runs_that_another_column_sorts_are_not_pooled_as_one_system():
    rows = [(i, name, f"run of {name}", score) for i, name, score in long_rows()]
    file = table("id,variant,run,score", rows)
    with pytest.raises(dcf.InputError, match="--condition-column"):
        dcf.analyze(file)
    assert list(dcf.analyze(file, condition_column="none").conditions) == ["data"]
