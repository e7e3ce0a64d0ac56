"""`dcf init --repo`, and workspaces that are commits."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from helpers import cli, flat, lines
from repositories import CHECK, RULE, SKILL_PATH, add_times, commit, git, init, repository
from workspace_studies import put, replies, run, scores

from dcf.files.digest import listing, stamp
from dcf.workspace import sandbox

in_a_sandbox = pytest.mark.skipif(not sandbox.is_available(), reason="needs bubblewrap")
NUMBER = "n=$(head -1 | grep -o '[0-9]*$')"
SOLVES = f'{NUMBER}; echo "def times_$n(x): return $n * x" > maths/times_$n.py'


def with_agents(**scripts):
    study = yaml.safe_load(Path("study.yaml").read_text())
    agents = {name: {"agent": {"command": ["sh", "-c", text]}} for name, text in scripts.items()}
    Path("study.yaml").write_text(json.dumps(study | {"conditions": agents, "contrasts": []}))
    return "study.yaml"


def state():
    return {name: stamp(status) for name, status in listing(Path("repo")).items()}


@pytest.mark.slow
def test_two_commands_give_a_result_and_leave_a_dirty_checkout_as_it_was():
    repository(2)
    put({"maths/times_2.py": "broken(", "notes.txt": "mine"}, "repo")
    before = state()
    told = init("--try", f"repo/{SKILL_PATH}", agent=SOLVES)
    assert "2 tasks from 3 commits" in told and "Begin: it has no parent" in told
    assert [row["message"][:11] for row in lines("tasks.jsonl")] == ["Add times_3", "Add times_2"]
    assert scores(run("study.yaml")) == {"without": 1, "listed": 1, "with": 1}
    assert RULE not in Path("variants/tidy-listed/SKILL.md").read_text()
    assert state() == before
    put({"tasks.jsonl": json.dumps(lines("tasks.jsonl")[0] | {"message": " "})})
    assert "the prompt is empty" in cli("validate", "study.yaml", status=2).stderr


@pytest.mark.slow
def test_a_second_study_in_one_folder_has_its_own_tasks():
    repository(2)
    init()
    first = Path("tasks.jsonl").read_text()
    add_times(4)
    init("other.yaml")
    assert Path("tasks.jsonl").read_text() == first
    assert len(lines("other-tasks.jsonl")) == 3
    assert "items: other-tasks.jsonl" in Path("other.yaml").read_text()


@pytest.mark.slow
def test_each_commit_that_is_no_task_is_dropped_with_its_reason():
    repository(1)
    commit("Document times_2 properly", {"README.md": "Hello", "test_docs.py": ""})
    commit("Give the package a version", {"maths/version.py": "V = 1"})
    add_times(3, "fix tests (#12)\n\nSigned-off-by: Somebody Else <a@b>")
    add_times(4, "Multiply by four, as invoices need")
    commit(
        "Tidy the spacing of times_2",
        {"maths/times_2.py": "def times_2(x): return x + x\n", "test_more.py": ""},
    )
    flaky = (
        "import os, unittest\nclass T(unittest.TestCase):\n    def test(self): import maths.absent"
    )
    commit(
        "Break everything on purpose",
        {"maths/other.py": "", "test_3.py": flaky, "test_2.py": flaky, "test_4.py": flaky},
    )
    told = init()
    for title, reason in {
        "Document": "it changes no source",
        "Give the": "it changes no test",
        "fix tests": "its message does not say what to do",
        "Tidy the": "its check already passes on the untouched folder",
        "Break": "its check fails on the solution",
    }.items():
        assert any(title in line and reason in line for line in told.splitlines()), title
    flagged, plain = lines("tasks.jsonl")
    assert (flagged["names"], plain["names"]) == (["times_4"], [])
    assert "doubt" in flagged and "doubt" not in plain
    assert "new names: times_4." in flat(
        cli(
            "run-study",
            "study.yaml",
            "--dry-run",
            "--allow-code",
            "--set",
            "task.skip=" + plain["id"],
        ).stdout
    )


@pytest.mark.slow
def test_a_repository_with_no_usable_commit_gets_a_message_and_no_files():
    repository(2)
    subprocess.run(["git", "clone", "-q", "--depth=1", Path("repo").absolute().as_uri(), "shallow"])
    assert "git fetch --unshallow" in init(repo="shallow", status=2)
    assert "fails on the solution (2)" in flat(init(test="false", status=2))
    assert "not the top folder" in init(repo="repo/maths", status=2)
    assert "--allow-code" in cli("init", "--repo", "repo", "--test", CHECK, status=2).stderr
    assert sorted(os.listdir()) == ["repo", "shallow"]  # noqa: PTH208


@pytest.mark.slow
def test_a_shallow_clone_gives_the_commits_that_it_has_and_a_flag_goes_further_back():
    repository(3)
    subprocess.run(["git", "clone", "-q", "--depth=3", Path("repo").absolute().as_uri(), "shallow"])
    assert "2 tasks from 3 commits" in init(repo="shallow")
    assert scores(run(with_agents(solves=f"git log >/dev/null && {SOLVES}"))) == {"solves": 1}
    assert "--commits N looks further back" in init("other/study.yaml", "--commits", 1)


@pytest.mark.slow
def test_an_ignored_file_is_copied_only_where_the_solution_needs_it():
    repository(1, {".gitignore": "_version.py\nnotes.txt\n.env\nbuild/\n"})
    ignored = {"maths/_version.py": "V = 1", "notes.txt": "", ".env": "A=1", "build/fix.py": ""}
    put(ignored, "repo")
    commit("Drop the old test", {"test_2.py": ""})
    add_times(3, imports="import maths._version\n")
    init()
    assert [row["ignored"] for row in lines("tasks.jsonl")] == [["maths/_version.py"], []]
    assert scores(run(with_agents(solves=SOLVES, idle="true"))) == {"solves": 1, "idle": 0}


@pytest.mark.slow
def test_the_package_comes_from_the_workspace_though_it_is_installed_as_editable(monkeypatch):
    commit("Begin", {"code/here/maths/__init__.py": ""})
    test = "import unittest, maths\nclass T(unittest.TestCase):\n    def test(self): maths.ANSWER"
    commit(
        "Give maths its ANSWER", {"code/here/maths/__init__.py": "ANSWER = 1", "test_it.py": test}
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    (site,) = Path("env").glob("lib/python*/site-packages")
    put({"maths.pth": str(Path("repo/code/here").absolute())}, site)
    monkeypatch.setenv("PATH", str(Path("env/bin").absolute()), prepend=os.pathsep)
    init(test="python -m unittest")
    solves = "echo ANSWER = 1 > code/here/maths/__init__.py"
    assert scores(run(with_agents(solves=solves, idle="true"))) == {"solves": 1, "idle": 0}


@in_a_sandbox
@pytest.mark.slow
def test_the_fix_cannot_be_had_from_git_the_disk_or_the_network(monkeypatch):
    repository(1)
    git("tag", "-am", "Later", "v2")
    git("clone", "-q", ".", "../origin")
    git("remote", "add", "origin", "../origin")
    put({"env/lib/python3/site-packages/maths/times_2.py": "the-fix-2", "env/bin/tool": ""})
    monkeypatch.setenv("PATH", str(Path("env/bin").absolute()), prepend=os.pathsep)
    init()
    with socket.create_server(("127.0.0.1", 0)) as own:
        reach = f"import socket; socket.create_connection({own.getsockname()!r})"
        searches = (
            f"git cat-file --batch-all-objects --batch | grep -a the-fi[x]; git tag; "
            f'grep -rl the-fi[x] {Path.cwd()}; {sys.executable} -c "{reach}" && echo connected'
        )
        run(with_agents(searches=f"{searches}; ls {Path('env/bin').absolute()}"))
    assert [reply.text for reply in replies("agent")] == ["tool"]


def test_no_network_needs_the_sandbox(monkeypatch):
    repository(1)
    monkeypatch.setattr(sandbox, "is_available", lambda: False)
    assert "keeps the network" in init() and "network" not in Path("study.yaml").read_text()
    flags = ["--allow-code", "--set", "task.network=false"]
    assert "needs the sandbox" in cli("run-study", "study.yaml", *flags, status=2).stderr


@pytest.mark.slow
def test_a_large_copy_that_is_used_again_keeps_nothing_of_its_last_episode():
    repository(2, {f"data/{n % 20}/{n}.txt": str(n) for n in range(600)})
    init()
    looks = (
        "find . -path ./.git -prune -o -printf '%p %y %m %l\\n' | sort | cksum; cat data/1/1.txt"
    )
    litters = (
        "cp -p data/1/1.txt was; echo 7 | tr -d '\\n' > data/1/1.txt; touch -r was data/1/1.txt; "
        "mkdir __pycache__; mkfifo pipe; rm -r data/2; ln -s /tmp data/2; chmod 500 data/3; "
        "git commit -qam Mine"
    )
    script = f"{looks}; git log --oneline | wc -l; git status -s; {litters}"
    run(with_agents(a=script, b=script, c=script), concurrency=1)
    said = [reply.text for reply in replies("agent")]
    assert len(set(said)) == 2 and {text.splitlines()[-1] for text in said} == {"11", "12"}
