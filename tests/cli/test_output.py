"""What the commands print."""

import csv
import io
import json
import re
from pathlib import Path

import pytest
from helpers import RIG, cli, cli_json, flat, protocol, small_rig, write
from loopback import decision
from rich.console import Console

import dcf
from dcf.report.formats import print_page
from dcf.report.page_parts import Table

HOSTILE = "=HYPERLINK(1) [bold red]x[/] \x1b[2J\x9b\u202e </script> | $_%&\\"


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.mark.parametrize(
    ("arguments", "cause", "cure"),
    [
        (["missing.yaml"], "neither a file nor", "Check the path"),
        (["misspelt.yaml"], "misspelt.yaml:3: blcoks: unknown key", "Did you mean 'blocks'"),
        (["benchmark", "--set", "environment=rig.yaml"], "priors sum to 1.1", "Change them"),
        (["benchmark", "--model", "opneai/gpt"], "unknown provider", "Did you mean 'openai'"),
        (
            ["benchmark", "--model", "anthropic/claude-haiku-4-5"],
            "needs an API key",
            "export ANTHROPIC_API_KEY",
        ),
        (["benchmark", "--model", "sim/nosy"], "No simulated agent", "sim/noisy"),
        (["benchmark", "--api-base", "http://127.0.0.1"], "needs a real model", "--model"),
        (
            ["benchmark", "--set", "sampling.temprature=1"],
            "--set sampling.temprature",
            "'temperature'",
        ),
        (["benchmark", "--blocks", "0"], "blocks", "greater than or equal to 1"),
    ],
    ids=range(9),
)
def test_bad_input_exits_2_before_anything_is_written(arguments, cause, cure):
    write("misspelt.yaml", "format: 1\nname: x\nblcoks: 2\nconditions: {a: {}}\n")
    write("rig.yaml", RIG.replace("W0: 0.35", "W0: 0.45"))
    done = cli("run-study", *arguments, status=2)
    assert cause in done.stderr and cure in done.stderr
    assert not done.stdout and not Path("runs").exists()


@pytest.mark.slow
def test_several_runs_are_separate_tables_and_an_overview():
    runs = [
        dcf.run_study(name, blocks=2) for name in ("optional-predict", "integrated-consequences")
    ]
    together = cli_json("analyze", *runs)
    assert list(together) == ["studies"]
    assert together["studies"] == [dcf.analyze(run).model_dump(mode="json") for run in runs]
    text = cli("analyze", *runs, "--by-configuration").stdout
    assert text.count("Scores, in points (simulated)") == 2 and "never pooled" in text
    assert "likely-world: evidence" in text
    assert "reported (not ours)" in flat(text) and "-2.71" in text and "170 of 180" in text
    assert max(map(len, text.splitlines())) <= 80 and "\x1b" not in text and "…" not in text
    rows = rows_of(cli("analyze", *runs, "--format", "csv").stdout)
    overview = [float(row["estimate"]) for row in rows if row["table"] == "overview"]
    assert overview == [each["contrasts"][0]["estimate"] for each in together["studies"]]
    assert {row["simulated"] for row in rows} == {"True"}


def test_a_run_with_no_complete_block_is_reported_as_such():
    cli("run-study", "explicit-falsification", "--out", "run", "--max-calls", 9, status=1)
    assert "at 0 of 10 blocks" in flat(cli("analyze", "run").stdout)
    assert rows_of(cli("export", "run").stdout) == []


@pytest.mark.slow
def test_the_exports_have_the_specified_columns_and_add_up():
    run = dcf.run_study("integrated-consequences", blocks=1, overrides={"simulated.forfeit": 0.1})
    episodes, decisions = (
        rows_of(cli("export", run, "--table", t).stdout) for t in ("episodes", "decisions")
    )
    assert list(episodes[0])[:9] == [
        "block",
        "configuration",
        "world",
        "condition",
        "weight",
        "utility",
        "cost",
        "action",
        "forfeit",
    ]
    assert list(decisions[0])[4:10] == ["step", "kind", "operations", "reading", "action", "regret"]
    assert [row["condition"] for row in episodes[:2]] == [
        "neutral-review",
        "integrated-consequences",
    ]
    assert sum(float(row["regret"]) for row in decisions) == pytest.approx(
        sum(float(row["regret"]) for row in episodes)
    )
    assert (
        sum(row["kind"] == "FORFEIT" for row in decisions)
        == sum(row["forfeit"] == "True" for row in episodes)
        > 0
    )
    test = next(row for row in decisions if row["kind"] == "TEST")
    assert (
        re.fullmatch(r"PUMP( [A-Z]+)*", test["provisional_operations"])
        and test["reading"].isdigit()
    )


def test_show_filters_and_reads_a_unit_side_by_side():
    conditions = {
        "clean": {},
        "hasty": {"simulated": {"test_bias": -50}},
        "mute": {"simulated": {"forfeit": 1}},
    }
    run = dcf.run_study(protocol(conditions), "sim/optimal")
    assert "9 episodes" in cli("show", run, "--regret", "stopped-early").stdout
    assert "3 episodes" in cli("show", run, "--forfeit", "--configuration", "one-test").stdout
    unit = cli("show", run, "1/one-test/W1", "--condition", "clean", "--condition", "hasty").stdout
    assert re.search(r"TEST PUMP WAIT -> 0, cost 5 +ACT BYPASS", unit)
    assert "26.35" in unit and "SIMULATED" in unit
    assert "Did you mean 'hasty'" in cli("show", run, "--condition", "hasy", status=2).stderr


def test_a_models_text_stays_text_in_a_terminal_and_a_spreadsheet():
    reply = decision("ACT", action="BYPASS", rationale=HOSTILE) + HOSTILE
    run = dcf.run_study(protocol(environment=small_rig()), lambda messages: reply)
    for flags in ([], ["--transcript"]):
        shown = cli("show", run, "1/one-test/W0", *flags).stdout
        assert "[bold red]x[/] \\x1b[2J\\x9b\\u202e" in flat(shown)
        assert not {"\x1b", "\x9b", "\u202e"} & set(shown)
    row = rows_of(cli("export", run, "--table", "decisions").stdout)[0]
    assert row["rationale"].startswith("'=HYPERLINK")


@pytest.mark.parametrize("width", [10, 30, 50, 80])
def test_no_figure_is_cut_or_hidden_in_a_narrow_terminal(width):
    figures = [f"[+{n}00.25, +{n}99.75]" for n in range(1, 9)]
    table = Table("Wide", ["a name", *"bcdefghi"], [["a condition of a long name", *figures]])
    screen = io.StringIO()
    print_page([table], Console(file=screen, width=width))
    assert re.findall(r"\[.*?\]", screen.getvalue()) == figures
    assert max(map(len, screen.getvalue().splitlines())) <= max(width, 42)


def test_tables_for_papers_are_escaped():
    text = "block,condition,utility\n" + "".join(
        f"{n},a_b,{n}\n{n},=50% | R&D <i>,{n * n}\n" for n in range(4)
    )
    write("data.csv", text)
    assert (
        r"| =50% \| R\&D \<i\> | 3.50 |"
        in cli("analyze", "data.csv", "--format", "markdown").stdout
    )
    latex = cli("analyze", "data.csv", "--format", "latex").stdout
    assert r"=50\% \textbar{} R\&D \ensuremath{<}i\ensuremath{>} & 3.50 \\" in latex
    assert r"a\_b & 1.50 \\" in latex
    rows = rows_of(cli("analyze", "data.csv", "--format", "csv").stdout)
    assert rows[0]["name"].startswith("'=50%") and float(rows[0]["calibrated_low"]) < 0
    assert json.dumps(cli_json("analyze", "data.csv"), allow_nan=False)
