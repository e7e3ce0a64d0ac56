"""A short use of every dependency. test_packaging.py runs it with their oldest releases."""

import importlib
import pkgutil
import sys

import pandas as pd
from agent_studies import agents, echo
from helpers import cli, cli_json, protocol, run_on
from loopback import DIRECT, Say
from PIL import Image
from workspace_studies import python_tasks, run, scores, shell

import dcf


def test_every_module_imports():
    for module in pkgutil.walk_packages(dcf.__path__, "dcf."):
        if not module.name.startswith(("dcf.adapters.", "dcf.__main__")):
            importlib.import_module(module.name)


def test_the_commands():
    assert "run-study" in cli("--help").stdout
    assert "--max-cost" in cli("run-study", "--help").stdout
    cli("analyze", "--no-such-flag", status=2)
    cli("run-study", "explicit-falsification", "--blocks", 2, "--out", "run")
    cli("verify", "run")
    cli("report", "run", "--figures", "figures")
    assert "tabular" in cli("analyze", "run", "--format", "latex").stdout
    dcf.episodes("run").to_excel("results.xlsx", index=False)
    assert cli_json("analyze", "results.xlsx")


def test_items_in_parquet_with_an_image_through_litellm(server):
    Image.new("RGB", (4, 4)).save("square.bmp")
    pd.DataFrame([{"image": "square.bmp", "a": r"\frac{1}{2}"}]).to_parquet("items.parquet")
    task = {"items": "items.parquet", "images": ["image"], "prompt": "{{ image }}", "target": "a"}
    server.script = lambda seen: Say(r"\boxed{\frac{\sqrt{4}}{4}}")
    run = run_on(server, "anthropic", protocol(task=task | {"scorer": "math"}))
    assert dcf.analyze(run).conditions["only"].score == 1


def test_an_agent_through_the_endpoint(server):
    server.script = echo
    run = run_on(server, DIRECT, agents("print(ask())"), allow_code=True)
    assert dcf.analyze(run).conditions["mine"].score == 1


def test_a_check_that_writes_junit_xml():
    conditions = {"right": shell("echo 'def f(): return 1' > work.py"), "idle": shell("true")}
    run(python_tasks(conditions, {"start/.env": "A_KEY=b"}, [sys.executable, "-m", "pytest"]))
    assert scores() == {"right": 1, "idle": 0}
