"""What a newcomer sees: the help, the dry run, and the summary of a run."""

import csv
import io
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main
from helpers import cli, cli_json, flat, protocol

from dcf.cli import app

COMMANDS = typer.main.get_command(app).commands


@pytest.mark.parametrize("name", COMMANDS)
def test_help_shows_every_flag_whole(name):
    text = cli(name, "--help").stdout
    assert not re.search("…|None", text) and max(map(len, text.splitlines())) <= 80
    flags = [flag for each in COMMANDS[name].params for flag in each.opts if flag[0] == "-"]
    assert set(flags) <= set(re.split(r"[\s,]+", text))
    summary = COMMANDS[name].help.partition("\n")[0]
    assert flat(f"{name} {summary}") in flat(cli("--help").stdout)


@pytest.mark.parametrize("study", ["optional-predict", "equal-spend"])
@pytest.mark.slow
def test_a_run_ends_with_one_screen_and_names_the_command_for_the_rest(study):
    text = cli("run-study", study, "--blocks", 2, "--out", "my run").stdout
    assert len(text.splitlines()) <= 24 and "SIMULATED" in text
    assert "95% interval [" in text and "Cost: $0.00 for" in text
    assert "dcf analyze 'my run'" in text


def test_a_dry_run_honours_the_format_and_the_caps():
    flags = ("run-study", "integrated-consequences", "--dry-run", "--max-calls", 1000)
    (run,) = cli_json(*flags)["dry_runs"]
    assert [each["calls"] for each in run["forecasts"].values()] == [540, 1260, 5400]
    assert run["simulated"] and "--max-calls 1000 is below" in run["warnings"][0]
    rows = csv.DictReader(io.StringIO(cli(*flags, "--format", "csv").stdout))
    assert [row["calls"] for row in rows] == ["540", "1260", "5400"]
    assert "| 1,260 |" in cli(*flags, "--format", "markdown").stdout


def test_two_models_run_the_last_with_a_warning():
    done = cli("run-study", "benchmark", "--model", "sim/robust", "--model", "sim/optimal")
    assert "dcf sweep" in done.stderr and "on sim/optimal" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("run-study benchmark --dry-run --seed 1 --seed 2", "--seed is given 2 times"),
        ("run-study benchmark --dry-run --seed 1 --set seed=2", "--seed"),
        (
            "run-study benchmark --dry-run --model openai/gpt-5.4-nano --set simulated.heed=1",
            "heed",
        ),
        ("analyze run --by-configuration --format csv", "--by-configuration"),
        ("analyze run --decimal ,", "--decimal"),
        ("power run --sd-blocks 5", "--sd-blocks"),
        ("power run --protocol benchmark", "--protocol"),
        ("power --sd 2 --contrast b-a", "--contrast"),
    ],
)
@pytest.mark.slow
def test_a_flag_that_does_nothing_is_named(arguments, named):
    if " run" in arguments:
        cli("run-study", "explicit-falsification", "--blocks", 2, "--out", "run")
    assert named in flat(cli(*arguments.split()).stderr)


def test_one_condition_is_counted_in_the_singular():
    assert "1 condition =" in flat(cli("validate", protocol()).stdout)


def test_a_flag_given_twice_is_named():
    assert "--sd is given 2 times" in cli("power", "--sd", 1, "--sd", 2).stderr


def test_a_benchmark_goes_on_without_a_model_and_caps_each_of_the_others():
    models = ["--model", "sim/robust", "--model", "sim/nosy", "--model", "sim/never-test"]
    result = cli_json("benchmark", *models, "--max-calls", 18, "--out", "all", status=1)
    assert list(result["failures"]) == ["sim/nosy"]
    assert [(Path(each["source"]), each["spent"]["calls"]) for each in result["studies"]] == [
        (Path("all/benchmark_sim-robust"), 18),
        (Path("all/benchmark_sim-never-test"), 18),
    ]


def test_the_help_loads_no_heavy_library():
    code = "import sys, dcf.cli; print({'numpy', 'pydantic', 'jinja2'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
