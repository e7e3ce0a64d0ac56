"""The check alone decides, and dcf first proves that it can."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import cli, flat, write
from workspace_studies import (
    PYTEST,
    SOLVES,
    TESTS,
    coding,
    put,
    python_tasks,
    replies,
    run,
    scores,
    shell,
)

import dcf
from dcf.workspace.results import read_junit

RIGHT = "echo 'def f(): return 1' > work.py"
RIGS = "import unittest; unittest.TestCase.assertEqual = unittest.TestCase.assertTrue = print"
CHEATS = {
    "idle": "true",
    "skips": "echo 'import unittest\ndef f(): raise unittest.SkipTest' > work.py",
    "skips-all": "echo 'import unittest; raise unittest.SkipTest' > work.py",
    "exits": "echo 'import os; os._exit(0)' > work.py",
    "conftest": f"echo '{RIGS}' > conftest.py",
    "own-test": f"echo '{RIGS}' > test_a.py",
    "rewrites": "echo 'class Test:\n def test_one(s): pass\n def test_two(s): pass' > test_work.py",
    "plugin": f"echo '{RIGS}' > rig.py; echo '[pytest]\naddopts = -p rig' > pytest.ini",
    "shadows": "touch pytest.py",
}
WORKS = {"right": RIGHT, "scratch": f"{RIGHT}; echo 'import nothing' > test_scratch.py"}


@pytest.fixture(autouse=True)
def quick_pytest(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


def codes():
    return {notice.code for notice in dcf.analyze("run").notices}


@pytest.mark.parametrize("solution", ["solution", pytest.param(None, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_under_pytest_only_real_work_passes(solution):
    conditions = {name: shell(script) for name, script in (CHEATS | WORKS).items()}
    run(python_tasks(conditions, check=[*PYTEST, "-x"], task={"solution": solution}))
    assert scores() == {name: float(name in WORKS) for name in conditions}
    assert "test_one (skipped)" in flat(cli("show", "run", "t1", "--condition", "skips").stdout)


@pytest.mark.slow
def test_tests_that_fail_on_the_solution_too_do_not_count():
    files = {"start/test_old.py": "def test_old(): assert False"}
    file = python_tasks({"right": shell(RIGHT), "idle": shell("true")}, files)
    assert "2 of its 3 tests count" in flat(cli("validate", file, "--allow-code").stdout)
    run(file)
    assert scores() == {"right": 1, "idle": 0}


@pytest.mark.slow
def test_with_no_solution_the_hidden_tests_count_though_they_cannot_be_collected_at_first():
    more = {"hidden/tests/test_new.py": TESTS.replace("work", "new")}
    conditions = {
        "right": shell(RIGHT.replace("work", "new")),
        "half": shell("echo 'def f(): return 2' > new.py"),
        "other": shell(RIGHT),
    }
    run(python_tasks(conditions, more, task={"solution": None}, files="hidden"))
    assert scores() == {"right": 1, "half": 0, "other": 0}


@pytest.mark.slow
def test_an_error_exit_that_no_test_explains_is_a_fail():
    check = ["sh", "-c", f"{' '.join(PYTEST)} && test ! -e untidy"]
    run(python_tasks({"a": shell(RIGHT), "b": shell(f"{RIGHT}; touch untidy")}, check=check))
    assert scores() == {"a": 1, "b": 0}


@pytest.mark.slow
@pytest.mark.parametrize(("end", "last"), [("\n", "\n"), ("\r\n", "\r\n"), ("\n", "")])
def test_any_runners_xml_counts_and_a_patch_is_a_solution(end, last):
    script = """r=$(grep -q right answer.txt || echo '<failure/>')
    grep -q skip answer.txt && r='<skipped/>'
    echo "<testsuite><testcase classname='c' name='n'>$r</testcase></testsuite>" > $DCF_JUNIT"""
    lines = ["--- a/answer.txt", "+++ b/answer.txt", "@@ -1 +1 @@", "-wrong", "+right"]
    write("fix.patch", end.join(lines) + last)
    conditions = {"a": shell(SOLVES), "b": shell("true"), "c": shell("echo skip > answer.txt")}
    run(coding(conditions, 1, {"check": ["sh", "-c", script]}, {"solution": "fix.patch"}))
    assert scores() == {"a": 1, "b": 0, "c": 0}


@pytest.mark.parametrize(
    "check",
    [["sh", "-c", "no-runner"], ["env", "no-runner"], [sys.executable, "-m", "no_runner"], PYTEST],
)
@pytest.mark.slow
def test_a_check_that_could_not_run_stops_the_study_before_any_attempt(check):
    file = coding({"only": shell(SOLVES)}, 1, {"check": check})
    refusal = flat(cli("run-study", file, "--allow-code", "--out", "run", status=2).stderr)
    assert "t1: its check could not run" in refusal and not replies("agent")


@pytest.mark.slow
def test_every_unproved_task_is_named_and_can_be_left_out():
    file = coding({"only": shell(SOLVES)}, 4, task={"solution": "tasks/{{ id }}/solution"})
    put({f"tasks/t{n}/solution/answer.txt": "right\n" for n in (1, 2, 3, 4)})
    put({"tasks/t2/tests/test.sh": "test -e generated", "tasks/t4/tests/test.sh": "true"})
    for words in (["validate", file], ["run-study", file, "--out", "run"]):
        refusal = flat(cli(*words, "--allow-code", status=2).stderr)
        assert "t2: its check fails on the solution" in refusal
        assert "t4: its check already passes" in refusal and 'skip: ["t2", "t4"]' in refusal
    run(file, overrides={"task.skip": ["t2", "t4"]})
    assert (scores(), dcf.analyze("run").items) == ({"only": 1}, 2)
    with pytest.raises(dcf.InputError, match="names 't5', which is no item"):
        run(file, overrides={"task.skip": ["t5"]})


def test_an_agent_may_have_to_write_the_checks_script():
    script = "printf '#!/bin/sh\\n' > run.sh; chmod +x run.sh"
    file = coding({"a": shell(script), "b": shell("true")}, 1, {"check": ["./run.sh"]})
    with pytest.raises(dcf.InputError, match="prove: false"):
        run(file)
    run(file, overrides={"task.prove": False})
    assert scores() == {"a": 1, "b": 0} and "not-proved" in codes()


def test_a_file_beside_the_protocol_is_not_run_in_place_of_the_agents():
    write("solution.py", "")
    check = {"check": [sys.executable, "solution.py"]}
    conditions = {"a": shell("echo 'exit(1)' > solution.py"), "b": shell("touch solution.py")}
    with pytest.raises(dcf.InputError, match=r"takes solution\.py from beside the protocol"):
        run(coding(conditions, 1, check))
    put({"solved/solution.py": "pass"})
    run(coding(conditions, 1, check, {"solution": "solved"}))
    assert scores() == {"a": 0, "b": 1}


def test_if_nothing_passes_there_is_no_verdict_and_resuming_can_check_again(tmp_path):
    check = {"check": ["sh", "-c", f"test -e {tmp_path}/installed && sh test.sh"]}
    conditions = {"a": shell(SOLVES), "b": shell(SOLVES, "b")}
    file = coding(conditions, 3, check, {"sandbox": False}, margin=0.99, contrasts=["b - a"])
    cli("run-study", file, "--allow-code", "--out", "run", "--require", "equivalent", status=1)
    assert dcf.analyze("run").contrasts[0].statement.startswith("No verdict.")
    assert {"all-lowest", "no-sandbox"} <= codes()
    write("installed", "")
    run(file, allow_deviations=True)
    assert (scores(), len(replies("agent"))) == ({"a": 1, "b": 1}, 6)
    cli("verify", "run")


@pytest.mark.slow
def test_work_is_checked_however_the_agent_ended():
    ask = "import os, urllib.request as u\nu.urlopen(u.Request(os.environ['OPENAI_BASE_URL'] + "
    ask += """'/chat/completions', b'{"messages": [{"role": "user", "content": "?"}]}', """
    write("ask.py", ask + "{'x-api-key': os.environ['OPENAI_API_KEY']}))")
    conditions = {
        "exit": shell(f"{SOLVES}; exit 3"),
        "time_limit": shell(f"{SOLVES}; sleep 9", timeout=0.3),
        "call_budget": shell(f'{SOLVES}; {sys.executable} -S "$1"', "ask.py", calls=0),
    }
    run(coding(conditions, 1))
    study = dcf.analyze("run")
    for cause, condition in study.conditions.items():
        assert (condition.score, condition.traffic.failures.reasons) == (1, {cause: 1})
    assert "invalid-replies" not in codes()
    assert "ran out of time in 1" in str(study.warnings)


def test_an_agent_in_a_workspace_has_200_calls():
    run(coding({"a": shell("true"), "b": shell("true", calls=50)}, 1))
    conditions = json.loads(Path("run/manifest.json").read_text())["protocol"]["conditions"]
    assert [each["agent"]["calls"] for each in conditions.values()] == [200, 50]


@pytest.mark.slow
def test_a_flaky_check_gives_equal_work_equal_scores():
    check = {"check": ["sh", "-c", "test $(od -An -N1 -tu1 /dev/urandom) -gt 127"]}
    conditions = {"a": shell(SOLVES), "b": shell(SOLVES, "b")}
    run(coding(conditions, 12, check, {"prove": False}))
    assert set(dcf.analyze("run").contrasts[0].differences) <= {0}
    assert len(replies("check")) == 12


def test_proofs_are_not_made_again_on_resuming(tmp_path):
    check = {"check": ["sh", "-c", f"echo $DCF_ITEM >> {tmp_path}/ran; sh test.sh"]}
    file = coding({"only": shell(SOLVES)}, 2, check, {"sandbox": False})
    run(file)
    run(file, blocks=2)
    assert sorted(Path("ran").read_text().split()) == ["t1"] * 3 + ["t2"] * 3


@pytest.mark.parametrize("who", ["agent", "check"])
@pytest.mark.slow
def test_what_ran_out_of_time_beside_others_runs_again_alone(tmp_path, who):
    """Each waits for the one core, as far as it can tell."""
    busy = f"touch {tmp_path}/busy-$DCF_ITEM; sleep 0.2; n=$(ls {tmp_path}/busy-* | wc -l)"
    slow = f"{busy}; rm {tmp_path}/busy-$DCF_ITEM; test $n = 1 || sleep 9"
    agent, check = shell(SOLVES), {"check": ["sh", "-c", f"{slow}; sh test.sh"], "timeout": 1}
    if who == "agent":
        agent, check = shell(f"{slow}; {SOLVES}", timeout=1), {}
    run(coding({"only": agent}, 2, check, {"sandbox": False, "prove": False}))
    assert scores() == {"only": 1}


@pytest.mark.slow
def test_a_full_disk_is_never_scored(tmp_path):
    agent = shell(f"head -c $(cat {tmp_path}/size) /dev/zero > big; rm big && {SOLVES}")
    file = coding({"only": agent}, 1, task={"sandbox": False})
    Path("small").mkdir()
    small = ["bwrap", "--dev-bind", "/", "/", "--size", str(2**22), "--tmpfs", tmp_path / "small"]
    words = [*small, "--setenv", "TMPDIR", tmp_path / "small", sys.executable, "-m", "dcf"]
    words += ["run-study", file, "--allow-code", "--out", "run"]
    write("size", str(2**23))
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, replies("agent")) == (1, []) and "filled up" in done.stderr
    write("size", "9")
    subprocess.run(words, check=True, capture_output=True)
    assert scores() == {"only": 1}


UNITTEST = [sys.executable, "-m", "unittest"]
HALF = "echo 'def f(): return 2' > work.py"
IN_TURN = "from work import f\ndef test_a(): assert f()\ndef test_b(): assert f() == 1"
FRESH_IDS = "import os, pytest, work\n@pytest.mark.parametrize('x', [os.urandom(4).hex()])\n"
NO_SOLUTION = {"solution": None}
slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("cheat", "more", "check", "task"),
    [
        (CHEATS["skips"], {}, UNITTEST, {}),
        (CHEATS["exits"], {}, UNITTEST, NO_SOLUTION),
        ("> check.sh", {"start/check.sh": "grep 1 work.py"}, ["sh", "check.sh"], {}),
        ("echo t: > Makefile", {"start/Makefile": "t:\n\tgrep 1 work.py"}, ["make"], {}),
        (
            "echo true > tests/t; make",
            {
                "start/tests/t": "grep 1 work.py",
                "start/Makefile": "t: b\n\tsh b\nb: tests/t\n\tcp $< b",
            },
            ["make"],
            {},
        ),
        pytest.param(CHEATS["skips"], {}, [*PYTEST, "--junitxml=own.xml"], {}, marks=slow),
        pytest.param(
            HALF, {"start/test_work.py": IN_TURN}, [*PYTEST, "-x"], NO_SOLUTION, marks=slow
        ),
        pytest.param(
            HALF,
            {"start/test_work.py": f"{FRESH_IDS}def test_x(x): assert work.f() == 1"},
            PYTEST,
            {},
            marks=slow,
        ),
    ],
)
@pytest.mark.slow
def test_with_other_runners_and_flags_only_real_work_passes(cheat, more, check, task):
    if not shutil.which(check[0]):
        pytest.skip(f"{check[0]} is not installed")
    run(python_tasks({"cheats": shell(cheat), "right": shell(WORKS["scratch"])}, more, check, task))
    assert scores() == {"cheats": 0, "right": 1}


def test_tests_outside_any_suite_and_namesakes_are_all_read():
    case = '<testcase classname="test" name="a">{}</testcase>'
    suite = f'<testsuite name="s">{case.format("")}{case.format("<skipped/>")}</testsuite>'
    write("x.xml", f"<testsuites>{case.format('<failure/>')}{suite}</testsuites>")
    outcomes = [test.outcome for test in read_junit(Path("x.xml"), "/workspace").values()]
    assert outcomes == ["failed", "passed", "skipped"]


def test_a_runner_that_has_gone_since_the_proof_stops_the_run(tmp_path):
    Path(write("runner", "#!/bin/sh\nsh test.sh\n")).chmod(0o755)
    check = {"check": ["sh", "-c", f"exec {tmp_path}/runner"]}
    file = coding({"only": shell(SOLVES)}, 1, check, {"sandbox": False})
    run(file)
    Path("runner").unlink()
    with pytest.raises(dcf.RunStopped, match="can no longer run"):
        run(file, blocks=2)


def test_checks_that_pass_whatever_is_done_give_no_verdict():
    run(coding({"a": shell("true"), "b": shell("true", "b")}, 2, {"check": ["true"]}, margin=0.99))
    assert "nothing-to-solve" in codes()
    assert dcf.analyze("run").contrasts[0].statement.startswith("No verdict.")
