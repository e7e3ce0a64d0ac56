"""`dcf init --repo` on repositories as people really keep them: renamed, linked and tagged."""

import sys
from pathlib import Path

import pytest
from helpers import cli, flat, lines
from repositories import RULE, SKILL, SKILL_PATH, add_times, commit, git, init, repository
from workspace_studies import put, run

from dcf.store.folder import read_run
from dcf.workspace import sandbox

pytestmark = pytest.mark.slow
SKILLS = "cat .claude/skills/*/SKILL.md | grep -c -e ^name -e zero"


def seen(tried, looks):
    """By condition, the different things that an agent prints when it looks."""
    init("--try", tried, agent=f"({looks}) 2>/dev/null; true")
    run("study.yaml")
    stored, said = read_run(Path("run")), {}
    for episode in stored.trajectories:
        text = stored.journal.calls[episode.calls[-1]].reply.text
        said.setdefault(episode.slot.condition, set()).add(text.strip())
    return said


def test_a_skill_is_taken_out_under_its_earlier_name_too():
    repository(1)
    git("tag", "-am", "First", "v1", "HEAD~")
    git("tag", "-am", "A tag of a tag", "nested", "v1")
    git("mv", SKILL_PATH, ".claude/skills/neat")
    commit("Rename", {".claude/skills/neat/SKILL.md": "---\nname: n\ndescription: B\n---\nzero"})
    assert seen(".claude/skills/neat", SKILLS) == {"without": {"0"}, "listed": {"1"}, "with": {"2"}}


@pytest.mark.parametrize("link", [".claude/skills", SKILL_PATH])
def test_a_skill_that_came_to_be_linked_is_where_the_agent_looks_in_every_task(link):
    repository(1)
    Path("repo/skills").mkdir()
    git("mv", SKILL_PATH, "skills/tidy")
    if (path := Path("repo", link)).exists():
        path.rmdir()
    path.symlink_to("../skills" if link != SKILL_PATH else "../../skills/tidy")
    commit("Link the skills", {})
    add_times(3)
    assert seen("skills/tidy", SKILLS) == {"without": {"0"}, "listed": {"1"}, "with": {"2"}}


@pytest.mark.parametrize("tried", ["AGENTS.md", "CLAUDE.md"])
def test_no_other_file_of_instructions_stands_in_for_the_one_that_is_tried(tried):
    repository(1, {"CLAUDE.md": "An earlier wording of the rules."})
    commit("Move the rules", {"CLAUDE.md": "@AGENTS.md\n", "AGENTS.md": RULE})
    add_times(3)
    said = seen(tried, "cat CLAUDE.md AGENTS.md; echo end")
    imports = "@AGENTS.md\n" * (tried == "CLAUDE.md")
    assert said == {"without": {"end"}, "with": {f"{imports}{RULE}end"}}


def test_a_linked_folder_in_a_skill_is_copied_and_a_loop_or_the_whole_repository_is_refused():
    repository(1, {"shared/rules.md": RULE, "SKILL.md": SKILL})
    (link := Path("repo", SKILL_PATH, "references")).symlink_to(".")
    assert "links to a folder that holds it" in flat(init("--try", SKILL_PATH, status=2))
    assert "holds the repository" in flat(init("--try", "repo", status=2))
    link.unlink()
    link.symlink_to("../../../shared")
    init("--try", SKILL_PATH)
    assert Path("variants/tidy/references/rules.md").read_text() == RULE


def test_a_commit_whose_tests_read_new_data_from_elsewhere_is_no_task():
    repository(1)
    put({"fixtures/3.json": "9"}, "repo")
    add_times(3, imports="open('fixtures/3.json').close()\n")
    assert "no agent could guess" in flat(init()) and len(lines("tasks.jsonl")) == 1


def test_without_a_sandbox_an_agent_still_cannot_change_the_installed_packages(monkeypatch):
    monkeypatch.setattr(sandbox, "is_available", lambda: False)
    repository(0, {".gitignore": "node_modules\n"})
    put({(name := "node_modules/dep/lib/index.js"): "one\n"}, "repo")
    add_times(2, imports=f"open({name!r}).close()\n")
    said = seen(SKILL_PATH, f"cat {name}; echo more >> {name}")
    assert set().union(*said.values()) == {"one"} and Path("repo", name).read_text() == "one\n"


def test_a_study_inside_its_repository_stores_none_of_its_source(monkeypatch):
    commit("Begin", {"maths.py": "", "test.py": ""})
    commit(
        "Give maths its ANSWER", {"maths.py": "ANSWER = 1", "test.py": "from maths import ANSWER"}
    )
    monkeypatch.chdir("repo")
    init(repo=".", test=f"{sys.executable} -S test.py")
    run("study.yaml")
    done = cli("unpack", "run", "../again", status=1)
    assert "a clone of the repository" in flat(done.stdout + done.stderr)
    assert not list(Path("../again").rglob("*.py"))
