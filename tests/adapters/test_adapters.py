"""Each adapter, under its real library, must give the score that `dcf benchmark` gives."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
from helpers import run_on
from loopback import Say, decision, player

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
    is_hard = "PLAN_A" in str(seen.body["messages"])
    move = Say(decision("ACT", action=f"PLAN_{'ABC'[seen.seed % 3]}")) if is_hard else player(seen)
    return [Say(""), Say("Pass."), *[move] * 4][seen.seed % 6]


def conversations(server):
    return {s.seed: [(m["role"], m["content"]) for m in s.body["messages"]] for s in server.seen}


@pytest.mark.parametrize(
    ("library", "code", "file"),
    [
        ("inspect_ai", INSPECT.format(task=BY_NAME), "benchmark"),
        ("inspect_ai", INSPECT.format(task=IMPORTED), "benchmark"),
        ("inspect_ai", INSPECT.format(task=BY_NAME), "hard-benchmark"),
        ("kaggle_benchmarks", KAGGLE, "benchmark"),
        ("kaggle_benchmarks", KAGGLE, "hard-benchmark"),
    ],
    ids=["inspect-by-name", "inspect-imported", "inspect-hard", "kaggle", "kaggle-hard"],
)
@pytest.mark.slow
def test_an_adapter_gives_the_benchmarks_score(server, library, code, file, tmp_path):
    code = code.replace("dcf_benchmark", f"dcf_{file.replace('-', '_')}")
    if not find_spec(library):
        pytest.skip(f"{library} is not installed")
    server.script = sloppy
    expected = dcf.analyze(run_on(server, "openai", file=file))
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
