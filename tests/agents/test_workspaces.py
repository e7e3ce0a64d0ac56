"""Agents that work in a folder, and the checks that score what they leave."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import COMMAND, cli, figures, flat, write
from loopback import DIRECT, Say
from workspace_studies import ASKS, SOLVES, coding, replies, run, scores, shell

import dcf
from dcf.run.stored.verify import verify_run
from dcf.store.folder import read_run


@pytest.fixture(autouse=True)
def temporary(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", None)
    return folder


@pytest.mark.slow
def test_the_starter_runs_with_no_key_and_verifies_without_its_files(temporary):
    assert "--allow-code" in cli("init", "--workspace").stderr
    refusal = flat(cli("run-study", "study.yaml", status=2).stderr)
    assert "`python agent.py` and `python check.py`" in refusal
    write("tasks.jsonl", "".join(Path("tasks.jsonl").read_text().splitlines(True)[:2]))
    write("study.yaml", Path("study.yaml").read_text().replace("accuracy: 0.6", "accuracy: 1"))
    done = cli("run-study", "study.yaml", "--allow-code", "--out", "run")
    assert "SIMULATED" in done.stdout
    assert scores()["plain"] == 1
    shutil.rmtree("tasks")
    Path("agent.py").unlink()
    assert "verified 4 of 4" in cli("verify", "run", "--allow-code").stdout
    assert not any(temporary.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", [False, True])
def test_only_real_work_passes(sandbox):
    conditions = {
        "solves": shell(SOLVES),
        "idle": shell("true"),
        "rewrites": shell("echo true > test.sh"),
        "links": shell("echo true > mine.sh; ln -s mine.sh test.sh"),
        "blocks": shell("mkdir test.sh; chmod 0 test.sh answer.txt"),
        "removes": shell('rm -rf "$DCF_WORKSPACE"; true'),
    }
    run(coding(conditions, 1, task={"sandbox": sandbox}))
    assert scores() == {name: float(name == "solves") for name in conditions}
    assert Path("tasks/t1/start/answer.txt").read_text() == "wrong\n"
    assert verify_run(Path("run"))


def test_keep_lets_only_the_named_files_reach_the_check():
    check = ["sh", "-c", "test -e rigged || grep -qx right src/deep/a.txt"]
    conditions = {
        "cheats": shell("touch rigged"),
        "solves": shell("mkdir -p src/deep; echo right > src/deep/a.txt"),
    }
    run(coding(conditions, 1, {"check": check}), out="open")
    run(coding(conditions, 1, {"check": check, "keep": "src/**/*.txt"}))
    assert (scores("open"), scores()) == ({"cheats": 1, "solves": 1}, {"cheats": 0, "solves": 1})


@pytest.mark.slow
def test_the_starters_check_is_not_fooled_by_an_early_exit():
    cli("init", "--workspace")
    write("tasks.jsonl", Path("tasks.jsonl").read_text().splitlines()[0])
    cheat = "import os; open(os.environ['TMPDIR'] + '/score', 'w').write('1'); os._exit(0)"
    write("agent.py", f"open('solution.py', 'w').write({cheat!r})")
    run("study.yaml")
    assert scores() == {"plain": 0, "checked": 0}


def test_an_argument_is_filled_in_and_nothing_else_is_interpreted():
    write("beside.txt", "found beside\n")
    agent = shell(
        'printf "%s|" "$1" "$2" "$3" "$DCF_ITEM"; cat "$4" "$5"; env | grep -c secretive; true',
        *("{{ prompt }}", "id={{item.id}}", "{{ 1 + 1 }}", "beside.txt", "notes/read.me"),
    )
    file = coding({"secretive": agent}, 1)
    write("tasks.jsonl", json.dumps({"id": "t1", "ask": "beside.txt"}))
    run(file)
    [reply] = replies("agent")
    assert reply.text == "beside.txt|id=t1|{{ 1 + 1 }}|t1|found beside\nTask 1\n0"


@pytest.mark.slow
def test_a_fork_shares_the_attempt_that_a_review_goes_on_from():
    script = """
    if test -e seen; then test $DCF_ITEM = t1 && echo right > answer.txt || rm answer.txt
    else touch seen; test $DCF_ITEM = t1 || echo right > answer.txt; fi"""
    conditions = {"plain": shell(script), "checked": shell(script) | {"review": {}}}
    run(coding(conditions, 3, fork=True))
    assert scores() == {"plain": pytest.approx(2 / 3), "checked": pytest.approx(1 / 3)}
    [stage] = dcf.analyze("run").conditions["checked"].stages.values()
    assert (stage.mended, stage.spoiled, len(replies("agent"))) == (1, 2, 6)
    shown = flat(cli("show", "run", "t1", "--condition", "checked").stdout)
    assert "step 1: the check exited with 1 It is wrong." in shown
    assert "step 2: the change to the folder Added: seen --- a/answer.txt" in shown
    assert "-wrong +right" in shown
    cli("report", "run", "--out", "report.html")
    assert verify_run(Path("run"))


def test_best_of_gives_each_attempt_a_copy_and_shows_the_judge_the_changes(server):
    def script(seen):
        text = seen.turns[-1]["content"]
        if text == "Write.":
            return Say("right" if seen.number == 2 else f"bad {seen.number}")
        before = text[: text.index("+right")]
        return Say(f"Best: {before.count('+++ b/answer.txt')}")

    server.script = script
    work = "assert open('answer.txt').read() == 'wrong\\n'\n"
    write("agent.py", ASKS + work + "print(ask('Write.'), file=open('answer.txt', 'w'))")
    agent = {"agent": {"command": [sys.executable, "-S", "agent.py"]}}
    stages = [{"best_of": {"n": 3, "judge": DIRECT}}]
    run(coding({"best": agent | {"stages": stages}}, 1), DIRECT, api_base=server.url, concurrency=1)
    assert scores() == {"best": 1}
    assert not any(reply.agent.failure for reply in replies("agent"))


@pytest.mark.slow
def test_partial_credit_and_a_check_that_runs_out_of_time():
    check = ["sh", "-c", "echo 0.25 > $DCF_SCORE; test ! -e loops || sleep 30; exit 1"]
    conditions = {"partly": shell("true"), "loops": shell("touch loops")}
    run(coding(conditions, 1, {"check": check, "timeout": 0.5}))
    assert scores() == {"partly": 0.25, "loops": 0}
    result = dcf.analyze("run")
    assert result.rates["check_timed_out"].reasons == {"loops": 1}
    assert "Checks ran out of time, and count as fails: 1 under loops." in result.warnings


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", [False, True])
def test_a_check_that_cannot_start_stops_the_run_before_any_attempt(sandbox):
    Path(write("check", "#!/no/such/shell\ngrep -x right answer.txt\n")).chmod(0o755)
    file = coding({"only": shell(SOLVES)}, 1, {"check": ["./check"]}, {"sandbox": sandbox})
    with pytest.raises(dcf.InputError, match="The check could not be started"):
        run(file)
    assert not replies("agent")
    write("check", "#!/bin/sh\ngrep -x right answer.txt\n")
    run(file)
    assert scores() == {"only": 1}


def test_a_mended_check_scores_every_episode_again():
    file = coding({"only": shell("echo Right > answer.txt")})
    write("tasks/t2/tests/test.sh", "grep Right answer.txt && echo most > $DCF_SCORE")
    with pytest.raises(dcf.RunStopped, match="wrote 'most'"):
        run(file, concurrency=1)
    assert [each.utility for each in read_run(Path("run")).trajectories] == [0]
    for name in ("t1", "t2"):
        write(f"tasks/{name}/tests/test.sh", "grep -ix right answer.txt\n")
    with pytest.raises(dcf.InputError, match="the check"):
        run(file)
    run(file, allow_deviations=True)
    assert (scores(), len(replies("agent"))) == ({"only": 1}, 2)
    write("tasks/t1/start/answer.txt", "another task")
    with pytest.raises(dcf.InputError, match="workspace"):
        run(file, allow_deviations=True)


def test_links_and_huge_files_neither_escape_nor_fill_the_run():
    outside = Path(write("outside.txt", "right\n")).resolve()
    conditions = {
        "reads": shell(f"ln -sf {outside} answer.txt"),
        "writes": shell(f"ln -s {outside} test.sh; rm -r notes; ln -s {outside.parent} notes"),
        "huge": shell(f"head -c 20000000 /dev/urandom > big; mkfifo pipe; {SOLVES}"),
    }
    check = ["sh", "-c", "test -s big && sh test.sh || grep -x right answer.txt notes/outside.txt"]
    run(coding(conditions, 1, {"check": check}))
    assert scores() == {"reads": 0, "writes": 0, "huge": 1}
    assert outside.read_text() == "right\n"
    assert Path("run/journal.jsonl").stat().st_size < 20_000


@pytest.mark.slow
def test_sixteen_episodes_at_once_never_see_each_others_files(tmp_path):
    (meeting := tmp_path / "meeting").mkdir()
    script = f"""touch $DCF_ITEM {meeting}/$DCF_ITEM
    until test $(ls {meeting} | wc -l) = 16; do sleep 0.05; done
    test "$(ls -d t*)" = $DCF_ITEM && {SOLVES}"""
    run(coding({"only": shell(script, timeout=30)}, 16, task={"sandbox": False}), concurrency=16)
    assert scores() == {"only": 1}


def test_the_sandbox_hides_the_study_and_allows_no_writing_outside(tmp_path):
    (home := Path.home() / f".dcf-test-{os.getpid()}").mkdir()
    try:
        os.chdir(home)
        script = f"""pwd; touch /tmp/mine && echo temporary
        for f in {home}/x {Path.home()}/x-{os.getpid()} /x; do touch $f && echo wrote $f; done
        find {home} {tmp_path.parent} -type f; cat /proc/*/cwd/tasks.jsonl; true"""
        run(coding({"looks": shell(script)}, task={"sandbox": True}))
        assert {reply.text for reply in replies("agent")} == {"/workspace\ntemporary"}
    finally:
        os.chdir(tmp_path)
        shutil.rmtree(home)


@pytest.mark.slow
def test_a_missing_sandbox_stops_the_run_before_any_call(server):
    file = coding({"only": shell(SOLVES)}, task={"sandbox": True})
    arguments = ["run-study", file, "--allow-code", "--model", DIRECT, "--api-base", server.url]
    done = subprocess.run(
        [COMMAND, *arguments], env=os.environ | {"PATH": "/none"}, capture_output=True
    )
    assert b"apt-get install bubblewrap" in flat(done.stderr.decode()).encode()
    assert (done.returncode, server.seen) == (2, [])


def processes_with(mark):
    listed = subprocess.run(["ps", "-eo", "stat,args"], capture_output=True, text=True).stdout
    return [line for line in listed.splitlines() if mark in line and not line.startswith("Z")]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", [False, True])
def test_killed_and_resumed_it_gives_the_undisturbed_table(server, temporary, sandbox):
    server.script = lambda seen: Say("right" if "Mend 2" in str(seen.body) else "bad")
    mark = f"{os.getpid()}.5"
    work = f"""
import subprocess
subprocess.Popen(["sleep", "{mark}"], start_new_session={sandbox})
first = ask(sys.stdin.read() + os.getcwd())
open("answer.txt", "a").write(first + "\\n")
ask(open("answer.txt").read())
"""
    write("agent.py", ASKS + work)
    agent = {"agent": {"command": ["python", "agent.py"]}}
    conditions = {"plain": agent, "checked": agent | {"review": {}}}
    file = coding(conditions, 4, task={"sandbox": sandbox}, fork=True)
    arguments = ["run-study", file, "--allow-code", "--model", DIRECT, "--api-base", server.url]
    cli(*arguments, "--out", "whole")
    paid = len(server.seen)
    killed = subprocess.Popen([COMMAND, *arguments, "--out", "run", "--concurrency", "1"])
    wait_until(lambda: len(server.seen) >= paid + 7)
    killed.send_signal(signal.SIGKILL)
    killed.wait()
    wait_until(lambda: not processes_with(f"sleep {mark}") and not any(temporary.iterdir()))
    cli(*arguments, "--out", "run")
    assert figures("run") == figures("whole")
    assert len(server.seen) <= 2 * paid + 1


def test_validate_names_the_tasks_that_already_pass():
    file = coding({"only": shell("true")})
    write("tasks/t2/start/answer.txt", "right\n")
    assert "were not run" in cli("validate", file).stdout
    printed = flat(cli("validate", file, "--allow-code").stdout)
    assert "t1: it fails on the untouched" in printed and "t2: it ALREADY PASSES" in printed
    run(file)
    assert "already-passing" in [notice.code for notice in dcf.analyze("run").notices]


@pytest.mark.parametrize(
    ("condition", "task", "message"),
    [
        (shell("true") | {"stages": [{"vote": {"n": 3}}]}, {}, "Use `best_of`"),
        (shell("true") | {"stages": [{"debate": {}}]}, {}, "Use `best_of`"),
        ({}, {}, "Give this condition an `agent`"),
        (shell("true", "{{ item.asks }}"), {}, "Did you mean 'ask'"),
        (shell("true"), {"workspace": "tasks/{{ id }}"}, "holds the check's files"),
        (shell("true"), {"workspace": "."}, "holds the items' file"),
        (shell("true"), {"workspace": "task/{{ id }}"}, "tasks.jsonl:1: the workspace"),
        (shell("true"), {"workspace": None}, "needs `workspace`"),
    ],
)
def test_what_cannot_work_is_refused(condition, task, message):
    assert message in flat(cli("validate", coding({"only": condition}, task=task), status=2).stderr)


def test_a_script_inside_an_argument_is_to_be_listed():
    write("run.sh", "true")
    script = "sh $DCF_STUDY/run.sh"
    assert "run.sh stands inside" in flat(cli("validate", coding({"a": shell(script)})).stderr)
    assert not cli("validate", coding({"a": shell(script, files="run.sh")})).stderr


BIG = "head -c 1100000 /dev/zero > big"


def test_a_large_file_is_not_shared_between_a_check_and_a_review():
    agent = shell(f"test -e big || {{ {BIG}; }}")
    check = ["sh", "-c", "test $(wc -c < big) = 1100000 && echo used >> big"]
    run(coding({"plain": agent, "checked": agent | {"review": {}}}, 1, {"check": check}, fork=True))
    assert scores() == {"plain": 1, "checked": 1}


@pytest.mark.parametrize("habit", [f"test -e big || {BIG}", "mkdir -p .git; echo $$ > .git/index"])
def test_a_review_that_edits_nothing_keeps_the_attempt(habit):
    run(coding({"only": shell(f"{SOLVES}; {habit}") | {"review": {"rounds": 3}}}, 1))
    [stage] = dcf.analyze("run").conditions["only"].stages.values()
    assert (stage.changed, len(replies("agent"))) == (0, 2)


def test_a_file_that_holds_a_key_is_checked_as_it_is_and_stored_without_it(monkeypatch):
    monkeypatch.setenv("SHOP_SECRET", secret := "dev-only-4711")
    write("settings.txt", secret)
    agent = shell(r'cp "$1" text; printf "\0\0\0" | cat - "$1" > binary', "settings.txt")
    check = ["sh", "-c", "grep -q 4711 text && grep -q 4711 binary"]
    run(coding({"only": agent}, 1, {"check": check}))
    [reply] = replies("agent")
    assert {n: each.content for n, each in reply.agent.change.files.items()} == {
        "text": "[hidden:SHOP_SECRET]"
    }
    assert scores() == {"only": 1}


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", [False, True])
@pytest.mark.parametrize(
    ("work", "check"),
    [
        ("chmod 600 answer.txt", "ls -l answer.txt | grep ^-rw-------"),
        ('ln -s "$PWD/notes/read.me" link', "grep Task link"),
        (r'n=$(printf "\377"); echo > $n; ln -s $n link', "test -s link"),
        # A tool such as make must see that what the agent built is out of date.
        ("echo > built; sleep 0.02; echo > answer.txt", "test answer.txt -nt built"),
        ("echo > built; sleep 0.02", "test test.sh -nt built"),
    ],
)
def test_the_check_finds_the_folder_as_the_agent_left_it(work, check, sandbox):
    run(coding({"only": shell(work)}, 1, {"check": ["sh", "-c", check]}, {"sandbox": sandbox}))
    assert scores() == {"only": 1}


def test_installed_packages_and_lock_files_do_not_crowd_the_work_out_of_the_diff():
    script = """mkdir -p app/node_modules; seq 30000 | split -l 9000 - app/lock
    for n in 1 2 3; do seq 200000 | head -c 900000 > app/node_modules/$n; done
    echo x > app/node_modules/small; echo right > app/work.js"""
    run(coding({"only": shell(script)}, 1))
    [reply] = replies("agent")
    assert "+right" in reply.agent.change.diff[:1000]
    assert "b/app/node_modules" not in reply.agent.change.diff


@pytest.mark.parametrize("sandbox", [False, True])
def test_an_agent_that_breaks_the_checks_program_fails_and_the_run_goes_on(sandbox):
    conditions = {"idle": shell("true"), "removes": shell("rm run"), "bars": shell("chmod -x run")}
    file = coding(conditions, 1, {"check": ["./run"]}, {"sandbox": sandbox})
    Path(write("tasks/t1/start/run", "#!/bin/sh\n")).chmod(0o755)
    run(file)
    assert scores() == {"idle": 1, "removes": 0, "bars": 0}


def test_a_reply_with_a_null_byte_can_be_reviewed_in_an_argument():
    agent = shell(f"{SOLVES}; find . -print0", "{{ prompt }}", "Bearer $OPENAI_API_KEY")
    run(coding({"only": agent | {"review": {}}}, 1))
    assert (scores(), len(replies("agent"))) == ({"only": 1}, 2)


def test_folders_that_cannot_be_copied_faithfully_are_refused():
    file = coding({"only": shell("true")}, 1)
    Path("tasks/t1/tests/conftest.py").symlink_to(f"../../../{write('shared.py', '')}")
    assert "conftest.py links out of" in flat(cli("validate", file, status=2).stderr)


def test_a_large_file_that_the_agent_does_not_make_again_is_noted_as_lost(tmp_path):
    agent = shell(f"test -e {tmp_path}/seen || {BIG}; touch {tmp_path}/seen")
    file = coding({"only": agent | {"review": {}}}, 1, task={"sandbox": False})
    write("tasks/t1/tests/test.sh", "test -e big && echo most > $DCF_SCORE")
    with pytest.raises(dcf.RunStopped):
        run(file)
    write("tasks/t1/tests/test.sh", "test -e big")
    run(file, allow_deviations=True)
    assert [reply.check.lacked_files for reply in replies("check")] == [True, True]
    assert "scores may be too low" in str(dcf.analyze("run").warnings)


@pytest.mark.slow
def test_a_stop_loses_no_file_that_is_too_large_to_store(server):
    server.script = lambda seen: Say("right")
    work = """
if "[assistant]" not in (prompt := sys.stdin.read()):
    open("big", "w").write("x" * 3_000_000)
print(ask(prompt), file=open("answer.txt", "w"))"""
    write("agent.py", ASKS + work)
    agent = {"agent": {"command": ["python", "agent.py"]}, "review": {}}
    file = coding({"checked": agent}, 1, {"check": ["sh", "-c", "test -s big && sh test.sh"]})
    with pytest.raises(dcf.RunStopped):
        run(file, DIRECT, api_base=server.url, max_calls=1)
    run(file, DIRECT, api_base=server.url)
    assert (scores(), len(server.seen)) == ({"checked": 1}, 2)


def test_a_stage_cannot_have_a_bare_model_decide_in_a_folder():
    write(
        "own.py", "async def other(c, draft): return await c.decide(role='x', model='sim/optimal')"
    )
    conditions = {"only": shell(SOLVES) | {"stages": ["other"]}}
    with pytest.raises(dcf.RunStopped, match="a model alone cannot work in a folder"):
        run(coding(conditions, 1, extensions={"other": "own.py:other"}))


def test_a_keep_that_matches_nothing_gets_a_warning():
    run(coding({"only": shell(SOLVES)}, 1, {"keep": "anwser.txt"}))
    assert "`keep` matched none" in str(dcf.analyze("run").warnings)
