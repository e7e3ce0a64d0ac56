"""The adjusted score keeps the plain one's expectation, by enumeration through the real driver."""

import asyncio
from collections import defaultdict
from pathlib import Path

import pytest
from helpers import protocol, small_rig, write
from loopback import decision

from dcf.episode.calls import Source
from dcf.episode.messages import Reply
from dcf.protocol.loader import load_protocol
from dcf.run.driver import Driver, schedule
from dcf.run.planning.plan import draft_manifest
from dcf.tasks.machine.grading import Episode, grade_episode
from dcf.tasks.machine.solver import solve
from dcf.tasks.machine.task import machine_of

TESTS = [decision("TEST", operations=["PUMP", "WAIT"]), decision("TEST", operations=["PUMP"] * 3)]
ACTS = [decision("ACT", action=name) for name in ("PULSE", "TOP_UP", "FULL_LOAD")]
PREDICT = decision("PREDICT", operations=["PUMP"], hypothesis="W2")


def chances(request):
    """Replies that depend on everything that the agent has seen."""
    key = sum(map(ord, "".join(message.content for message in request.messages[1:])))
    if not request.invalidity:
        # The order in which a judge sees candidates is seeded, so it must pick by content.
        listed = [str(candidate) for candidate in request.situation.about]
        picks = [f"Best: {listed.index(pick(listed)) + 1}" for pick in (min, max) if listed]
        return list(zip(picks or ["Test.", ""], (0.7, 0.3), strict=True))
    first = TESTS[key % 2] if request.situation.view.experiments_left else ACTS[key % 3]
    second = [*ACTS, "nonsense", *[PREDICT] * len(request.situation.tools)]
    return [(first, 0.6), (second[key // 3 % len(second)], 0.4)]


class Undecided(Exception):
    pass


class Chosen(Source):
    def __init__(self, replies):
        self.replies = replies

    async def answer(self, call):
        if call.place not in self.replies:
            raise Undecided(call)
        return Reply(text=self.replies[call.place])


@pytest.mark.parametrize(
    "condition",
    [
        {"tools": ["predict"], "review": {"aids": ["projection"]}},
        {"stages": [{"review": {"rounds": 2, "when": "kind == 'TEST' or tests"}}]},
        {"stages": [{"vote": 3}]},
        {"stages": [{"best_of": 2}]},
        {"stages": [{"debate": {"agents": 2}}]},
        {"stages": ["plan", "review"]},
    ],
    ids=str,
)
@pytest.mark.slow
def test_the_adjusted_and_plain_scores_have_the_same_expectation(condition):
    rig = write("short.yaml", Path(small_rig()).read_text().replace("episode: 3", "episode: 1"))
    file = protocol({"only": condition}, environment=rig, budgets={"retries": 0, "tool_uses": 1})
    manifest = draft_manifest(load_protocol(file), "m", {}, 1)
    driver, solver = Driver(manifest), solve(machine_of(manifest).environment(1))["one-test"]
    totals = defaultdict(float)

    async def enumerate_paths():
        paths = [(slot, {}, 1.0) for slot in schedule(manifest)]
        while paths:
            slot, replies, chance = paths.pop()
            try:
                trajectory = await driver.play(slot, Chosen(replies))
            except Undecided as undecided:
                (call,) = undecided.args
                for text, share in chances(call.content):
                    paths.append((slot, replies | {call.place: text}, chance * share))
                continue
            graded = Episode(trajectory, solver, grade_episode(solver, trajectory), 1)
            plain, adjusted = map(graded.contribution, ("score", "adjusted_score"))
            totals["plain"] += chance * plain
            totals["adjusted"] += chance * adjusted
            totals["chance"] += chance
            totals["changed"] += any(stage.changed for stage in trajectory.stages)
            totals["differ"] += abs(plain - adjusted) > 1

    asyncio.run(enumerate_paths())
    assert totals["chance"] == pytest.approx(3)
    assert totals["changed"] and totals["differ"]
    assert totals["adjusted"] == pytest.approx(totals["plain"], abs=1e-9)
