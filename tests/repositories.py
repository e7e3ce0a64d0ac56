"""Small git repositories whose commits are tasks, and a skill to try on them."""

import subprocess
import sys
from pathlib import Path

from helpers import cli
from workspace_studies import put

SKILL_PATH = ".claude/skills/tidy"
DESCRIPTION = "The rules of this house. Use it before you write any function."
RULE = "Every function of ours gives zero for a negative number."
SKILL = f"""---
name: tidy
description: {DESCRIPTION}
---

{RULE}
Keep each function to a single line, and name it as you were asked.
"""
CHECK = f"{sys.executable} -S -m unittest -q"


def git(*arguments, repo="repo"):
    command = ["git", "-C", repo, "-c", "user.name=a", "-c", "user.email=a@b", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def commit(message, files, repo="repo"):
    if not Path(repo, ".git").exists():
        Path(repo).mkdir(exist_ok=True)
        git("init", "-q", "-b", "main", repo=repo)
    put(files, repo)
    git("add", "-A", repo=repo)
    git("commit", "-q", "--allow-empty", "-m", message, repo=repo)


def add_times(number, message=None, imports=""):
    test = (
        f"import unittest\n{imports}from maths.times_{number} import times_{number}\n"
        "class Test(unittest.TestCase):\n"
        f"    def test(self): self.assertEqual(times_{number}(3), {3 * number})\n"
    )
    source = f"def times_{number}(x): return {number} * x  # the-fix-{number}\n"
    files = {f"maths/times_{number}.py": source, f"test_{number}.py": test}
    commit(message or f"Add times_{number}, which multiplies by {number}", files)


def repository(tasks=2, more=None):
    commit("Begin", {"maths/__init__.py": "", f"{SKILL_PATH}/SKILL.md": SKILL} | (more or {}))
    for number in range(2, 2 + tasks):
        add_times(number)


def init(*flags, agent="true", repo="repo", test=CHECK, status=0):
    given = ["--repo", repo, "--test", test, "--agent", agent, "--allow-code"]
    return cli("init", *given, *flags, status=status).stderr
