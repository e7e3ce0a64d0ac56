"""A stage and a scorer of one's own, each in one file under own_code/."""

import json
import re
from pathlib import Path

import pytest
from helpers import ROOT, protocol, write

import dcf
from dcf.protocol.code import SourceFile

OWN = ROOT / "tests/own_code"
DESIGN = {
    "conditions": {"direct": {}, "careful": {"stages": [{"recheck": {"nudge": "Are you sure?"}}]}},
    "contrasts": ["careful - direct"],
    "extensions": {"recheck": f"{OWN}/recheck.py:Recheck"},
    "fork": True,
}


def hasty():
    """A model that is one off on odd numbers until it is asked again, and on 2 the first time."""
    slips = [2]

    def model(messages):
        number = int(re.search(r"\d+", messages[0]["content"])[0])
        if messages[-1]["content"] == "Are you sure?":
            return str(2 * number)
        is_off = number % 2 or (number in slips and slips.pop())
        return str(2 * number + bool(is_off))

    return model


def test_the_stage_and_the_scorer_serve_a_study():
    write("numbers.jsonl", "\n".join(json.dumps({"n": n, "twice": 2 * n}) for n in range(1, 5)))
    task = {"items": "numbers.jsonl", "prompt": "Double {{ n }}.", "target": "twice"}
    file = protocol(**DESIGN, task=task | {"scorer": f"{OWN}/closeness.py:closeness"})
    study = dcf.analyze(dcf.run_study(file, hasty(), allow_code=True))
    assert study.contrasts[0].differences == (0.5, 0.5, 0.5, 0)
    assert study.conditions["careful"].stages["recheck"].mended == 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_file_has_one_hash_however_it_was_saved(encoding, line_end):
    Path("mine.py").write_text("# é\nword = 'café'\n", encoding, newline=line_end)
    source = SourceFile("mine.py:word")
    assert (source.code.sha256[:16], source.load(allowed=True)) == ("4ca8b5de3afe22d0", "café")


def test_a_file_opens_as_powershell_saves_it_and_no_code_page_is_guessed():
    Path("mine.py").write_text("word = 'café'\n", "utf-16")
    assert SourceFile("mine.py:word").load(allowed=True) == "café"
    Path("mine.py").write_text("word = 'café'\n", "cp1252")
    with pytest.raises(dcf.InputError, match="Save the file as UTF-8"):
        SourceFile("mine.py:word")
