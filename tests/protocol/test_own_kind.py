"""A stage, a scorer and a kind of task of one's own, each in one file under own_kind/."""

import base64
import csv
import gzip
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import cli, flat, protocol, write
from own_kind import doubling

import dcf
from dcf.protocol import kinds
from dcf.report.episode_view import Listing
from dcf.report.kind import ReportedKind
from dcf.report.panels import Panels

OWN = Path(doubling.__file__).parent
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


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setattr(kinds, "REGISTERED", [*kinds.REGISTERED, "own_kind.doubling:DOUBLING"])
    file = protocol(**DESIGN, doubling=4, blocks=3)
    return dcf.run_study(file, hasty(), out="run", allow_code=True, concurrency=1)


def viewer_data():
    packed = re.search(r'octet-stream">(.*?)<', Path("report.html").read_text(encoding="utf-8"))
    return json.loads(gzip.decompress(base64.b64decode(packed[1])))


def test_a_kind_of_ones_own_is_run_and_analysed(run):
    assert "verified 24 of 24 episodes" in cli("verify", run).stdout
    study = dcf.analyze(run)
    assert study.conditions["direct"].score == pytest.approx(17 / 24)
    assert study.conditions["careful"].score == 1
    assert study.conditions["careful"].spend["calls"].estimate == 2
    (contrast,) = study.contrasts
    assert contrast.differences == (3 / 8, 1 / 4, 1 / 4)
    # The standard error is 1/24, and Student's t for three blocks is 4.3027.
    ends = (7 - 4.3027) / 24, (7 + 4.3027) / 24
    assert contrast.intervals.calibrated == pytest.approx(ends, abs=1e-5)
    text = flat(cli("analyze", run).stdout)
    assert "careful is better than direct. The data rule out differences below +0.11" in text
    assert "careful: recheck 12 12 0 7 12" in text


def test_it_is_previewed_shown_and_exported(run):
    assert "3 blocks × 4 units × 2 conditions = 24" in cli("validate", "trial.yaml").stdout
    listed = flat(cli("show", run).stdout)
    assert "24 episodes" in listed
    assert "2/3 direct 0.50 2/3 careful 1.00 recheck changed" in listed
    assert "Stage recheck: 7 -> 6 end score 0.5 score 1" in flat(cli("show", run, "2/3").stdout)
    assert "Are you sure? [assistant] 6" in flat(cli("show", run, "2/3", "--transcript").stdout)
    assert "are for items" in cli("show", run, "--outcome", "kept", status=2).stderr
    exported = write("run.csv", cli("export", run).stdout)
    rows = list(csv.DictReader(Path(exported).read_text().splitlines()))
    assert (len(rows), sum(float(row["utility"]) for row in rows)) == (24, 20.5)
    assert dcf.analyze(exported).contrasts[0].differences == (3 / 8, 1 / 4, 1 / 4)


def test_it_has_a_plain_report(run):
    cli("report", run)
    html = Path("report.html").read_text(encoding="utf-8")
    assert "+0.29 [+0.11, +0.47]" in html
    assert "We played 3 blocks of 3 planned, in random order under direct and careful" in html
    (shown,) = viewer_data()["studies"]
    episodes = [episode for unit in shown["units"] for episode in unit["episodes"]]
    assert (len(episodes), sum("recheck changed" in each["tags"] for each in episodes)) == (24, 7)


WORKING = "  3\n+ 3\n---\n  6"


class ShowsItsWorking(Panels):
    def episodes(self, run, only_counted=False):
        listings = [Listing("Working", WORKING)]
        return [
            replace(episode, steps=[replace(step, listings=listings) for step in episode.steps])
            for episode in super().episodes(run, only_counted)
        ]


class WithWorking(doubling.Doubling, ReportedKind):
    def panels(self):
        return ShowsItsWorking()


def test_its_own_panels_reach_the_terminal_and_the_report_alike(run, monkeypatch):
    monkeypatch.setattr(doubling, "DOUBLING", WithWorking())
    assert f"careful, step 1: Working\n{WORKING}\n" in cli("show", run, "1/3").stdout
    cli("report", run)
    data = viewer_data()
    (step,) = data["studies"][0]["units"][0]["episodes"][1]["steps"]
    assert [data["texts"][n] for n in step["listings"][0][:2]] == ["Working", WORKING]


def test_the_stage_and_the_scorer_also_serve_items():
    write("numbers.jsonl", "\n".join(json.dumps({"n": n, "twice": 2 * n}) for n in range(1, 5)))
    task = {"items": "numbers.jsonl", "prompt": "Double {{ n }}.", "target": "twice"}
    file = protocol(**DESIGN, task=task | {"scorer": f"{OWN}/closeness.py:closeness"})
    study = dcf.analyze(dcf.run_study(file, hasty(), allow_code=True))
    assert study.contrasts[0].differences == (0.5, 0.5, 0.5, 0)
    assert study.conditions["careful"].stages["recheck"].mended == 3
