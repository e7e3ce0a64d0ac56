"""Each adapter, under its real library, must give the score that `dcf benchmark` gives."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
from helpers import run_on
from loopback import Say, player

import dcf

INSPECT = """
from inspect_ai import eval
{task}
(log,) = eval(task, model="openai-api/local/scripted", display="none")
assert log.status == "success", log.error
print(log.results.scores[0].metrics["points"].value)
"""
BY_NAME = 'task = "dcf/dcf_benchmark"'
IMPORTED = "from dcf.adapters.inspect_task import dcf_benchmark; task = dcf_benchmark()"
KAGGLE = """
import kaggle_benchmarks as kbench
from dcf.adapters.kaggle_task import dcf_benchmark
print(dcf_benchmark.run(kbench.llm).result)
"""


def sloppy(seen):
    return [Say(""), Say("Pass."), *[player(seen)] * 4][seen.seed % 6]


def conversations(server):
    return {s.seed: [(m["role"], m["content"]) for m in s.body["messages"]] for s in server.seen}


@pytest.mark.parametrize(
    ("library", "code"),
    [
        ("inspect_ai", INSPECT.format(task=BY_NAME)),
        ("inspect_ai", INSPECT.format(task=IMPORTED)),
        ("kaggle_benchmarks", KAGGLE),
    ],
    ids=["inspect-by-name", "inspect-imported", "kaggle"],
)
@pytest.mark.slow
def test_an_adapter_gives_the_benchmarks_score(server, library, code, tmp_path):
    if not find_spec(library):
        pytest.skip(f"{library} is not installed")
    server.script = sloppy
    expected = dcf.analyze(run_on(server, "openai", file="benchmark"))
    assert expected.rates["forfeits"].count
    own = conversations(server)
    server.seen.clear()
    settings = {
        "LOCAL_BASE_URL": server.url,
        "LOCAL_API_KEY": "none",
        "MODEL_PROXY_URL": server.url,
        "MODEL_PROXY_API_KEY": "none",
        "LLM_DEFAULT": "scripted",
        "XDG_DATA_HOME": str(tmp_path),
    }
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split()[-1]) == pytest.approx(
        expected.conditions["structured-planner"].score
    )
    assert conversations(server) == own
