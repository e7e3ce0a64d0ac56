"""The Python functions take the flags of their commands, and mean the same by them."""

from pathlib import Path

import pytest
import typer.main
from helpers import cli, cli_json, protocol, small_rig, write

import dcf
from dcf.cli import app

COMMANDS = typer.main.get_command(app).commands
PAIR = {"good": {}, "bad": {"simulated": {"wrong_action": 1}}}


def keywords(command):
    """Each flag as a keyword with its default, but for those that choose what is printed."""
    return [
        pytest.param(command, flag[2:].replace("-", "_"), option.default, id=f"{command} {flag}")
        for option in COMMANDS[command].params
        for flag in option.opts
        if flag.startswith("--") and flag not in ("--format", "--dry-run", "--details")
    ]


def ratings(name, *scores):
    return write(name, "case,stars\n" + "".join(f"{n},{s}\n" for n, s in enumerate(scores)))


@pytest.mark.parametrize(
    ("command", "keyword", "default"),
    [*keywords("run-study"), *keywords("analyze"), *keywords("compare")],
)
def test_every_flag_is_a_keyword(command, keyword, default):
    function = getattr(dcf, command.replace("-", "_"))
    # The options are read before the source is looked for.
    with pytest.raises(dcf.InputError, match="nowhere"):
        function("nowhere", **{keyword: default})


@pytest.mark.parametrize("function", [dcf.run_study, dcf.analyze, dcf.compare])
def test_an_unknown_keyword_or_requirement_is_refused(function):
    with pytest.raises(TypeError, match="'blcks'"):
        function("nowhere", blcks=None)
    with pytest.raises(dcf.InputError, match="Did you mean 'not-worse'"):
        function("nowhere", require="not_worse")


def test_two_names_for_one_option_are_refused():
    with pytest.raises(TypeError, match="'block_column' and 'item_column'"):
        dcf.analyze("results.csv", item_column="a", block_column="b")


def test_compare_gives_what_the_command_prints_and_draws_its_figure():
    files = ratings("old.csv", 1, 2, 3, 2), ratings("new.csv", 2, 2, 5, 3)
    flags = ("--item-column", "case", "--score-column", "stars", "--range", "1,5")
    (printed,) = cli_json("compare", *files, *flags, "--contrast", "old - new")["studies"]
    options = {"item_column": "case", "score_column": "stars", "range": (1, 5)}
    study = dcf.compare(*files, **options, contrast="old - new", figure="effect.svg")
    assert study.model_dump(mode="json") == printed
    assert (study.score_range, study.contrasts[0].estimate) == ((1, 5), -1)
    assert "<svg" in Path("effect.svg").read_text()
    with pytest.raises(dcf.DcfError, match="--require better is not met by new - old"):
        dcf.compare(*files, **options, require="better")


def test_require_gates_a_run_as_the_command_does():
    file = protocol(PAIR, environment=small_rig(), blocks=2, contrasts=["bad - good"])
    with pytest.raises(dcf.InputError, match="needs a contrast"):
        dcf.run_study("benchmark", require="better", out="run")
    assert not Path("run").exists()
    with pytest.raises(dcf.DcfError, match="not met by bad - good") as unmet:
        dcf.run_study(file, require="better", out="run", set="margin=10000")
    assert unmet.value.exit_status == 1
    assert str(unmet.value) in cli("analyze", "run", "--require", "better", status=1).stderr
    assert dcf.analyze("run", require="not-worse").margin == 10000
    with pytest.raises(dcf.DcfError, match="not met"):
        dcf.analyze("run", require="better")
    with pytest.raises(dcf.InputError, match="fixed by its protocol"):
        dcf.analyze("run", margin=1)


@pytest.mark.parametrize(
    ("command", "name", "value"),
    [("analyze", "margin", -1), ("run-study", "timeout", 0), ("run-study", "concurrency", 1025)],
)
def test_a_value_out_of_range_is_refused_alike(command, name, value):
    with pytest.raises(dcf.InputError, match=f"--{name}") as refusal:
        getattr(dcf, command.replace("-", "_"))("benchmark", **{name: value})
    assert str(refusal.value) in cli(command, "benchmark", f"--{name}", value, status=2).stderr
