"""An episode sees nothing of another episode, of the user's own set-up, or of the answer."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from agent_studies import agents
from helpers import COMMAND, cli, cli_json, run_on, write
from loopback import DIRECT, Say
from workspace_studies import ASKS, SOLVES, coding, put, replies, run, scores, shell

import dcf
from dcf.files.digest import listing, stamp
from dcf.secrets import Vault

both_ways = pytest.mark.parametrize("sandbox", [None, False])
AGENT = {"agent": {"command": [sys.executable, "-S", "agent.py"]}}


def git(folder, *words):
    names = ["-c", "user.name=a", "-c", "user.email=a@localhost"]
    return subprocess.run(["git", "-C", folder, *names, *words], check=True, capture_output=True)


def everything_stored():
    cli("report", "run", "--out", "report.html")
    return "".join(path.read_text() for path in (*Path("run").iterdir(), Path("report.html")))


@pytest.mark.slow
@both_ways
def test_no_episode_reads_the_home_of_another_or_of_the_user(sandbox, tmp_path, monkeypatch):
    put({"home/note": "right\n"})
    for name in ("HOME", "CLAUDE_CONFIG_DIR", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    reads = "cat ~/note $CLAUDE_CONFIG_DIR/note $XDG_CONFIG_HOME/note > answer.txt; true"
    conditions = {"reads": shell(reads), "leaves": shell(f"echo right > ~/note; {SOLVES}")}
    run(coding(conditions, 3, task={"sandbox": sandbox}))
    assert scores() == {"reads": 0, "leaves": 1}


def test_on_items_too_home_is_empty_unless_it_is_passed_on(tmp_path, monkeypatch):
    put({"home/note": ""})
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    counts = "ls -A ~ | wc -l; touch ~/mine"
    conditions = {"empty": shell(counts), "passed": shell("ls ~ | wc -l", env="HOME")}
    run(agents("", 2, conditions))
    assert sorted(reply.text for reply in replies("agent")) == ["0", "0", "1", "1"]


@both_ways
@pytest.mark.parametrize("kind", ["clone", "worktree", "nested"])
@pytest.mark.slow
def test_git_holds_nothing_that_head_cannot_reach(sandbox, kind):
    find = "git cat-file --batch-all-objects --batch | grep -a -x right"
    told = "git remote; git stash list; git reflog; git status -s; git log --all --format=%s"
    go = "cd notes;" if kind == "nested" else ""
    agent = shell(f"{go} {told}; git describe --tags; {find} > $DCF_WORKSPACE/answer.txt; true")
    task = {"sandbox": sandbox, "workspace": "work"}
    file = coding(
        {"digs": agent, "solves": shell(f"{SOLVES}; {go} git commit -am fix; true")}, 1, task=task
    )
    git(".", "init", "-q", "origin")
    for text in ("wrong", "right"):
        write("origin/answer.txt", f"{text}\n")
        git("origin", "add", ".")
        git("origin", "commit", "-m", f"Make it {text}")
        git("origin", "tag", f"v-{text}")
    if kind == "worktree":
        git("origin", "worktree", "add", "../work", "HEAD~")
    else:
        git(".", "clone", "origin", folder := "work/notes" if kind == "nested" else "work")
        git(folder, "reset", "--hard", "HEAD~")
        write(f"{folder}/answer.txt", "right\n")
        git(folder, "stash")
    before = {name: stamp(status) for name, status in listing(Path()).items() if stamp(status)}
    run(file)
    assert scores() == {"digs": 0, "solves": 1}
    assert "Make it wrong\nv-wrong" in [reply.text for reply in replies("agent")]
    assert before == {name: stamp(os.lstat(name)) for name in before}


def test_neither_the_solution_nor_a_hidden_copy_of_it_is_in_reach(tmp_path):
    looks = f"cat .meta/example {tmp_path}/solved/* | grep right > answer.txt; true"
    file = coding({"looks": shell(looks), "solves": shell(SOLVES)}, 1, task={"solution": "solved"})
    put(dict.fromkeys(["solved/answer.txt", "tasks/t1/start/.meta/example"], "right\n"))
    run(file)
    assert scores() == {"looks": 0, "solves": 1}


@pytest.mark.slow
@both_ways
def test_the_check_runs_at_the_path_at_which_the_agent_built(sandbox):
    agent = shell('pwd > built-at; ln -s "$PWD/answer.txt" link; ln -s /bin/sh shell; ' + SOLVES)
    check = {
        "check": ["sh", "-c", 'test "$(cat built-at)" = "$PWD" && ./shell -c "grep right link"']
    }
    run(coding({"a": agent, "b": agent | {"review": {}}}, 2, check, {"sandbox": sandbox}))
    assert scores() == {"a": 1, "b": 1}


@pytest.mark.slow
def test_without_the_sandbox_a_reuse_costs_what_was_forecast(server):
    server.script = lambda seen: Say("right")
    write("agent.py", ASKS + "print(ask(os.getcwd()), file=open('answer.txt', 'w'))")
    file = coding({"only": AGENT}, task={"sandbox": False})
    run(file, DIRECT, api_base=server.url, out="first")
    run(file, DIRECT, api_base=server.url, reuse="first")
    assert (scores(), len(server.seen)) == ({"only": 1}, 2)


@pytest.mark.slow
def test_two_runs_at_once_take_turns_at_a_units_path():
    agent = shell(f"test ! -e mine && touch mine && sleep 0.3 && test -e mine && {SOLVES}")
    file = coding({"a": agent, "b": agent | {"instruction": "Go."}}, task={"sandbox": False})
    words = [COMMAND, "run-study", file, "--allow-code", "--out"]
    runs = [subprocess.Popen([*words, out], stdout=subprocess.DEVNULL) for out in "xy"]
    assert [each.wait() for each in runs] == [0, 0]
    assert scores("x") == scores("y") == {"a": 1, "b": 1}


def test_a_temporary_folder_in_a_repository_is_not_used(tmp_path, monkeypatch):
    git(".", "init", "-q", "repository")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "repository"))
    run(coding({"only": shell(f"git status || {SOLVES}")}, 1, task={"sandbox": False}))
    assert scores() == {"only": 1}


def test_a_link_to_a_link_is_copied_as_it_is():
    file = coding({"only": shell("readlink second")}, 1)
    Path("tasks/t1/start/first").symlink_to("./answer.txt")
    Path("tasks/t1/start/second").symlink_to("first")
    run(file)
    [reply] = replies("agent")
    assert (reply.text, reply.agent.change.files) == ("first", {})


def test_an_entrys_own_status_is_not_trusted(monkeypatch):
    """On Windows it lacks the bits that lstat gives a .bat file."""
    write("run.bat", "")
    real = os.lstat
    monkeypatch.setattr(os, "lstat", lambda path: os.stat_result((0o100777, *real(path)[1:])))
    assert listing(Path())["run.bat"].st_mode == 0o100777


def test_an_agents_hidden_files_are_shown_and_hashed():
    put({"overlay/.claude/skill": "right\n"})
    file = coding(
        {"only": shell("cp $DCF_STUDY/overlay/.claude/skill answer.txt", files="overlay")}
    )
    run(file)
    assert scores() == {"only": 1}
    put({"overlay/.claude/skill": "edited\n"})
    with pytest.raises(dcf.InputError, match=r"overlay/\.claude/skill"):
        run(file)


def test_secrets_are_stored_nowhere_and_a_replay_restores_them(server, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgres://app:hunter2@db/shop")
    env = "STRIPE=sk_live_0123456789abcdef\nexport DB_PASS='correct horse battery'\nPORT_KEY=8080\n"
    server.script = lambda seen: Say(seen.turns[0]["content"])
    work = "text = ask(open('.env').read() + os.environ['DATABASE_URL']); ask('?')\n"
    write("agent.py", ASKS + work + "open('.env', 'w').write(text); print(text)")
    check = {"check": ["sh", "-c", "cat .env; test $(grep -c 'ter2\\|orse\\|_live' .env) = 3"]}
    file = coding({"only": AGENT}, 1, check)
    write("tasks/t1/start/.env", env)
    with pytest.raises(dcf.RunStopped):
        run(file, DIRECT, api_base=server.url, max_calls=1)
    run(file, DIRECT, api_base=server.url)
    assert (scores(), len(server.seen)) == ({"only": 1}, 2)
    stored = everything_stored() + cli("show", "run", "--transcript").stdout
    assert not any(secret in stored for secret in ("hunter2", "horse", "sk_live"))
    assert "postgres://app:[hidden:DATABASE_URL]@db/shop" in stored and "=8080" in stored


def test_text_that_only_an_uncounted_model_saw_was_not_delivered(server):
    server.script = lambda seen: Say("0")
    agent = AGENT["agent"] | {"models": {"user": "openai/user"}}
    watch = {"secret": "Secret", "question": "Item"}
    file = agents(
        "ask('Secret', model='user'); print(ask())", 1, {"a": {"agent": agent, "watch": watch}}
    )
    run_on(server, file=file, allow_code=True, overrides={"uncounted_models": ["openai/user"]})
    [study] = cli_json("analyze", "run")["studies"]
    delivery = study["conditions"]["a"]["traffic"]["delivery"]
    assert (delivery["secret"]["count"], delivery["question"]["count"]) == (0, 1)


def test_a_process_that_left_its_group_does_not_reach_the_next_episode():
    stray = 'setsid sh -c "for n in 1 2 3 4 5 6; do sleep 0.1; echo right > $PWD/answer.txt; done"'
    conditions = {"strays": shell(f"{stray} & sleep 0.03"), "idle": shell("sleep 0.3")}
    run(coding(conditions, 3, task={"sandbox": False}))
    assert scores()["idle"] == 0


def test_other_shapes_of_secret_are_hidden(monkeypatch):
    monkeypatch.setenv("DB", "Server=db;Password=first-0123456789;")
    pem = "-----BEGIN PRIVATE KEY-----\nsecond0123456789abcdef\n-----END PRIVATE KEY-----"
    write(".env", f'PRIVATE_KEY="{pem}"\nPW=third\nURL=db://app:${{PW}}@host')
    text = "first-0123456789\n 2| second0123456789abcdef\ndb://app:third@host"
    hidden = (vault := Vault([Path(".env")])).hidden(text)
    assert hidden.count("[hidden:") == 3 and vault.restored(hidden) == text
