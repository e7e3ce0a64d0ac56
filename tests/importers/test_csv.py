"""Results from elsewhere."""

from pathlib import Path

import pytest
from helpers import command, command_json, flat, write

import dcf

CLEAN = """\
block,condition,utility
1,base,10.5
1,new,12.25
2,base,-3.5
2,new,1.5
3,base,1200.5
3,new,1200.0
"""
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAME = {
    "semicolons and decimal commas": EUROPEAN.encode(),
    "thousands": EUROPEAN.replace("1200", "1.200").encode(),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "quoted decimal commas": "\n".join(
        '"' + row.replace(";", '","') + '"' for row in EUROPEAN.split()
    ).encode(),
    "byte-order mark": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "case and spaces": CLEAN.replace("block,condition", "Block, CONDITION ")
    .replace("2,new", "2, NEW")
    .encode(),
    "blank rows": CLEAN.replace("\n2,base", "\n\n,,\n2,base").encode(),
    "title": f"Résultats, juin\n\n{CLEAN}".encode("cp1252"),
    "separator line": f"sep=;\n{EUROPEAN}".encode(),
    "minus sign": CLEAN.replace("-", "−").encode(),
}


@pytest.mark.parametrize("variant", SAME)
def test_a_file_reads_the_same_however_it_is_saved(variant):
    Path("data.csv").write_bytes(SAME[variant])
    (contrast,) = dcf.analyze("data.csv").contrasts
    assert (contrast.name, contrast.differences) == ("new - base", (1.75, 5, -0.5))
    assert contrast.status == "exploratory"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("2,new,1.5\n", ""), "row 4: block '2' has no row for 'new'"),
        (CLEAN.replace("-3.5", "n/a"), "row 4: utility 'n/a' is not a number"),
        (CLEAN.replace("-3.5", "nan"), "row 4: utility 'nan' is not a number"),
        (CLEAN.replace("-3.5", ""), "row 4: utility '' is not a number"),
        (CLEAN.replace("-3.5", "-3,5"), "row 4: it has more cells"),
        (EUROPEAN.replace("-3,5", "-3.5"), "row 4: .* does not use the decimal mark ','"),
        ("block;condition;utility\n1;a;1,250\n1;b;2\n", "row 2: .* could be 1250 or 1.25"),
        (
            CLEAN.replace("utility", "scoer"),
            "Did you mean 'scoer'. Name it with --score-column",
        ),
        (CLEAN + "Total,,2421\n", "row 8: condition is empty"),
        (CLEAN.replace("2,new", "2,nwe"), "Only row 5 has 'nwe'"),
        ("block,condition,utility,weight\n1,a,1,-1\n1,b,1,1\n", "row 2: weight is below 0"),
        ("", "no column is named"),
    ],
    ids=range(12),
)
def test_a_bad_or_ambiguous_file_gets_a_message_with_the_row(text, message):
    with pytest.raises(dcf.InputError, match=message):
        dcf.analyze(write("data.csv", text))


@pytest.mark.slow
def test_other_names_weights_and_a_chosen_contrast():
    text = "day;arm;gain;n\n1;x;1,000;3\n1;x;5;1\n1;y;0;1\n2;y;1;1\n2;x;4;2\n"
    flags = ["--block-column", "day", "--condition-column", "arm", "--utility-column", "gain"]
    flags += ["--weight-column", "n", "--decimal", ",", "--contrast", "x - y", "--margin", 1]
    (result,) = command_json("analyze", write("data.csv", text), *flags)["studies"]
    assert result["contrasts"][0]["differences"] == [2, 3]
    assert "different numbers of rows" in result["warnings"][0]


@pytest.mark.slow
def test_the_episodes_export_gives_the_runs_own_estimate():
    folder = dcf.run_study("explicit-falsification", blocks=4)
    exported = command("export", folder, "--table", "episodes").stdout
    own, read = dcf.analyze(folder).contrasts[0], dcf.analyze(write("e.csv", exported)).contrasts[0]
    assert (read.name, read.p_value) == (own.name, own.p_value)
    assert read.estimate == pytest.approx(own.estimate, abs=1e-12)
    assert read.intervals.percentile == pytest.approx(own.intervals.percentile, abs=1e-12)
    text = flat(command("analyze", "e.csv").stdout)
    assert "SIMULATED" in text and "explicit-falsification - structured-planner" in text
    other = command("export", dcf.run_study("explicit-falsification", blocks=1, out="other")).stdout
    with pytest.raises(dcf.InputError, match="never pooled"):
        dcf.analyze(write("both.csv", exported + other))
