"""The names and the order of an episode's calls, as `dcf show` and the report give them."""

import random
import re

import pytest
from helpers import cli, protocol, small_rig
from loopback import decision

import dcf
from dcf.report.transcript import speakers
from dcf.store.folder import read_run


def titles(run, condition):
    shown = cli("show", run, "1/one-test/W0", "--condition", condition, "--transcript").stdout
    return re.findall(r"--- Call \d+: (.*?)(?:, (?:after|the same|in a conv).*)?\n", shown)


@pytest.mark.parametrize("share", [False, True])
def test_each_speaker_is_named_with_its_round(share):
    def contrary(messages):
        return decision("ACT", action=["BYPASS", "PULSE"][len(messages) // 2 % 2])

    conditions = {
        "debate": {"stages": [{"debate": {"agents": 3, "rounds": 2}}]},
        "vote": {"stages": [{"vote": 3}]},
        "review": {"review": {"reviewer": "self", "rounds": 2}},
    }
    run = dcf.run_study(protocol(conditions, environment=small_rig(), share=share), contrary)
    occasions = ("draft", "round 1", "round 2")
    assert titles(run, "debate") == [f"debater {n}, {at}" for at in occasions for n in (1, 2, 3)]
    assert titles(run, "vote") == ["draft", "sample 2 of 3", "sample 3 of 3"]
    reviews = [f"{role}, round {n}" for n in (1, 2) for role in ("reviewer", "review")]
    assert titles(run, "review") == ["draft", *reviews]


def test_retries_tools_and_debaters_that_sit_out_shift_no_name():
    """Without `share`, the calls of one answer have one branch in their places."""
    dice = random.Random(1)
    replies = [
        *["No JSON."] * 2,
        decision("PREDICT", operations=["PUMP"], hypothesis="W0"),
        decision("ACT", action="BYPASS"),
        decision("ACT", action="PULSE"),
    ]
    condition = {"stages": [{"debate": {"agents": 3, "rounds": 2}}], "tools": ["predict"]}
    file = protocol({"debate": condition}, environment=small_rig(), blocks=4)
    run = read_run(dcf.run_study(file, lambda messages: dice.choice(replies), concurrency=1))
    sizes = set()
    for episode in run.trajectories:
        named = speakers(run, episode)
        for stage in episode.stages:
            pairs = {(place.rpartition(".")[0], named[place]) for place in stage.calls}
            assert len(pairs) == len(dict(pairs)) == len({speaker for _, speaker in pairs})
            assert all((":debater" in at) == (who.occasion == "draft") for at, who in pairs)
            sizes.add(len(pairs))
    assert sizes >= {6, 8} and any(len(each.steps) > 1 for each in run.trajectories)
