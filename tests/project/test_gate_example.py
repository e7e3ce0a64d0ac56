"""The gate for pull requests in examples/, run as CI would run it."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import COMMAND, ROOT
from loopback import DIRECT, Say


def calculator(seen):
    first, second = map(int, re.findall(r"\d+", seen.turns[0]["content"]))
    return Say(str(first * second // (100 if "%" in seen.turns[0]["content"] else 1)))


@pytest.mark.slow
def test_the_gate_pays_for_the_change_alone_and_fails_a_worse_agent(server):
    shutil.copytree(ROOT / "examples/pull-request-gate", "gate")
    server.script = calculator
    agent, helper = Path("gate/agent.py"), Path("gate/helper.py")
    agent.write_text(
        agent.read_text().replace("print(answer)", "import helper; helper.say(answer)")
    )
    helper.write_text("say = print")

    def gate():
        before = len(server.seen)
        path = f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}"
        done = subprocess.run(
            ["sh", "gate/gate.sh", "--model", DIRECT, "--api-base", server.url],
            env=os.environ
            | {"PATH": path, "GITHUB_STEP_SUMMARY": str(Path("summary.md").absolute())},
            capture_output=True,
            text=True,
        )
        return done, len(server.seen) - before, Path("summary.md").read_text()

    done, calls, summary = gate()
    assert (done.returncode, calls) == (0, 50 + 10), done.stderr
    assert "branch - main" in summary
    assert "The conditions parted in 10 of 50 units" in summary
    assert "Reused from earlier runs: 50 more calls" in summary

    helper.write_text("def say(answer): print(answer[:3])")
    done, calls, summary = gate()
    assert (done.returncode, calls) == (1, 0)
    assert "--require not-worse is not met by branch - main" in done.stderr
    assert "| verdict | worse |" in summary
