"""A stage and a scorer of one's own, each in one file under own_code/."""

import json
import re

from helpers import ROOT, protocol, write

import dcf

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
