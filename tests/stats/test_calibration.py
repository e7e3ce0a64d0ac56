"""The calibration's own arithmetic, its hardest cells, and its published tables."""

import itertools
from collections import Counter
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "analysis/calibration")
    return import_module


def test_the_chances_of_a_vote_are_exact(script):
    single, expected = {"a": 0.4, "b": 0.3, "c": 0.2, "d": 0.1}, Counter()
    for votes in itertools.product(single, repeat=4):
        expected[max(votes, key=votes.count)] += np.prod([single[vote] for vote in votes])
    assert script("rig").vote_chances(single, 4) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("interval", "truth", "covers", "is_false"),
    [((1, 3), 0, 0, 1), ((-1, 1), 0, 1, 0), ((-1.9, 5), -2, 0, 1), ((-5, -1), -0.5, 0, 0)],
)
def test_a_false_claim_is_counted(script, interval, truth, covers, is_false):
    assert list(script("cells").outcome([interval], [truth], 2)[:2]) == [covers, is_false]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("maker", "name"),
    [
        ("on_blocks.agent_cells", "noise 0.6, 0.2% forfeits; 10 blocks; score"),
        ("on_blocks.voting_cells", "resampler, noise 3; 10 blocks"),
        ("on_blocks.sweep_cells", "rare forfeits, a gap of 0; 10, 10, 10 blocks"),
        ("on_items.hard_cells", "0.04 collapse to 0; 40 items"),
        ("on_items.passing_cells", "rare gains; 20 items; 4 passes, fork"),
        ("on_items.family_cells", "12 variants, one gains 0; 200 items"),
        ("on_items.run_cells", "own shifts of 0.06; 2 runs"),
        ("on_spend.bill_cells", "0.03 run away; 50 items"),
    ],
)
def test_the_interval_holds_where_simpler_ones_fail(script, maker, name):
    module, function = maker.split(".")
    cell = next(each for each in getattr(script(module), function)() if each.name == name)
    figures = script("cells").measure(cell, 1000)
    assert figures.coverage >= 93 and figures.false <= 5


def test_every_published_cell_and_plan_meets_its_target_within_simulation_error():
    cells, plans = (pd.read_csv(ROOT / f"analysis/tables/{n}.csv") for n in ("cells", "plans"))
    assert len(cells) > 1000
    assert cells["coverage"].min() >= 93 and cells["false"].max() <= 5 + 3 * 0.49
    assert plans["reached"].min() >= 80 - 3 * 0.9


@pytest.mark.slow
def test_labels_correct_a_biased_judge_and_gain_from_a_good_one(script):
    cells, labelled = script("cells"), script("on_judges").labelled

    def width(judge, **settings):
        cell = labelled(judge, 0.2, 100, (1000, 1, 1), **settings)
        ends = np.array([cells.intervals_of(cell, each, False)[0] for each in cell.studies(200)])
        return np.diff(ends).mean()

    assert cells.measure(labelled("a biased judge", 0, 100, (150, 1, 1)), 1000).coverage >= 93
    assert width("a good judge") < 0.7 * width("a good judge", is_alone=True)
