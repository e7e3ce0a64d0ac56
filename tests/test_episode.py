"""The loop's rules, with replies given by hand."""

import asyncio
import json

import pytest
from helpers import protocol
from loopback import decision

from dcf.episode.calls import Source
from dcf.episode.messages import Reply
from dcf.episode.records import Slot
from dcf.protocol.loader import load_protocol
from dcf.run.plan import draft_manifest
from dcf.run.stored import driver_of

ACT = decision("ACT", action="BYPASS")
TEST = decision("TEST", operations=["PUMP", "WAIT"])
PREDICT = decision("PREDICT", operations=["PUMP", "WAIT"], hypothesis="W1")


def played(*replies, world="W0", **condition):
    """The trajectory, and the requests that led to it. The episode must use every reply."""
    manifest = draft_manifest(load_protocol(protocol({"only": condition})), "m", {}, 1)
    left = [Reply(text=reply) if isinstance(reply, str) else reply for reply in replies]
    requests = []

    class ByHand(Source):
        async def answer(self, call):
            requests.append(call.content)
            return left.pop(0)

    slot = Slot(1, ("one-test", world), "only")
    trajectory = asyncio.run(driver_of(manifest).play(slot, ByHand()))
    assert not left
    return trajectory, requests


def last_words(request):
    return request.messages[-1].content


@pytest.mark.parametrize(
    "text",
    [
        f"```json\n{ACT}\n```",
        f"I think {{this}} is right: {ACT} Thanks!",
        f"<think>Maybe {TEST}?</think>{ACT}",
        f"Maybe {TEST}?</think>{ACT}",
        f"I skip the <thinking> step. {ACT}",
        f"{ACT}</think>",
        '{"Kind": "act", "ACTION": " bypass "}',
        '{"kind": "ACT", "action": "BYPASS", "operations": ["FLY"], "hypothesis": 7, "x": []}',
        f"{ACT}\nOnce more: " + decision("act", action="bypass", rationale="Other words."),
        f'{{"decision": {ACT}}}',
        '{"kind": "ACT", "action": "BYPASS", "rationale": "two\nlines, }",}',
        decision("ACT", action="BYPASS", rationale="<think> " + "long " * 50_000),
        decision("ACT", action="BYPASS", rationale=f"Not {TEST} \ud800"),
        Reply(text=ACT + "\n\t " * 40, finish="cut_off"),
    ],
    ids=range(14),
)
def test_replies_are_read_as_a_fair_person_would(text):
    trajectory, _ = played(text)
    assert (trajectory.action, trajectory.utility, trajectory.invalid) == ("BYPASS", 25, ())
    assert json.loads(trajectory.model_dump_json())["action"] == "BYPASS"


@pytest.mark.parametrize(
    ("reply", "cause", "told"),
    [
        ("BYPASS, please", "malformed", "no valid JSON"),
        (f"<think>{ACT}", "malformed", "no valid JSON"),
        ('{"a":' * 100_000, "malformed", "no valid JSON"),
        (f'{{"kind": "TEST", "then": {ACT}, oops}}', "malformed", "no valid JSON"),
        (f'{{"kind": "TEST", "then": {ACT}', "malformed", "no valid JSON"),
        (ACT + TEST, "malformed", "disagree"),
        ('{"kind": "ACT", "action": "PULSE", "action": "BYPASS"}', "malformed", "disagree"),
        (decision("TEST", operations=[]), "malformed", '"operations" is missing'),
        (decision("ACT"), "malformed", '"action" is missing'),
        (" \n", "empty", "empty"),
        (Reply(finish="refused"), "refused", "refusal"),
        (Reply(text=ACT, finish="cut_off"), "cut_off", "cut off"),
        (decision("ACT", action="FLEE"), "illegal", "FULL_LOAD, TOP_UP"),
        (decision("TEST", operations=["PUMP", "KICK"]), "illegal", "PUMP, WAIT, VENT"),
        (PREDICT, "illegal", "TEST, ACT."),
        (decision("TEST", operations=["PUMP"] * 7), "over_budget", "at most 6"),
    ],
    ids=range(16),
)
def test_an_invalid_reply_is_explained_and_asked_again(reply, cause, told):
    trajectory, requests = played(reply, ACT)
    assert [invalid.cause for invalid in trajectory.invalid] == [cause]
    assert told in last_words(requests[1])
    assert trajectory.utility == 25


def test_a_forfeit_gets_the_lowest_payoff_less_what_was_spent():
    trajectory, _ = played("?", TEST, "?", "?")
    assert (trajectory.forfeit, trajectory.payoff, trajectory.utility) == (True, -40, -45)


def test_each_experiment_starts_afresh_until_the_budget_ends():
    pump = decision("TEST", operations="pump, pump")
    trajectory, requests = played(pump, pump, TEST, TEST, ACT, world="W1")
    assert [step.reading for step in trajectory.steps] == [2, 2, 0, None]
    assert "must now ACT" in last_words(requests[3])
    assert [invalid.cause for invalid in trajectory.invalid] == ["over_budget"]
    assert trajectory.utility == 25 - 15


def test_predict_is_free_capped_and_the_same_in_every_world():
    runs = [played(*[PREDICT] * 7, ACT, tools=["predict"], world=world) for world in ("W0", "W1")]
    (trajectory, requests), (_, other_requests) = runs
    assert [r.as_json() for r in requests] == [r.as_json() for r in other_requests]
    assert "If W1 were active, PUMP WAIT would give pressure = 0" in last_words(requests[1])
    assert [invalid.cause for invalid in trajectory.invalid] == ["over_budget"]
    assert trajectory.cost == 0


def test_predict_is_mentioned_only_where_it_is_offered():
    assert "PREDICT" not in json.dumps(played(ACT)[1][0].as_json())
    assert "PREDICT" in played(ACT, tools=["predict"])[1][0].schema["properties"]["kind"]["enum"]


def test_the_answer_to_a_review_is_what_is_executed():
    pulse = decision("ACT", action="PULSE")
    aids = ["projection", "posterior", "expected_payoffs"]
    trajectory, requests = played(ACT, TEST, pulse, pulse, review={"aids": aids})
    assert [str(step.review.provisional) for step in trajectory.steps] == [
        "ACT BYPASS",
        "ACT PULSE",
    ]
    assert trajectory.utility == 58 - 5
    shown = last_words(requests[3])
    assert "- W0: 53\n- W1: -40\n- W2: 51" in shown
    assert "- W0: 0.538\n- W2: 0.462" in shown
    assert "- PULSE: 57.08" in shown


def test_a_failed_review_executes_the_provisional_decision():
    trajectory, requests = played(TEST, "?", "?", ACT, "?", "?", review=True)
    assert [step.review.failed for step in trajectory.steps] == [True, True]
    assert (trajectory.forfeit, trajectory.utility) == (False, 20)
    assert "provisional decision was carried out" in last_words(requests[3])


def test_a_reviewer_only_advises():
    advice = decision("ACT", action="PULSE")
    trajectory, requests = played(ACT, advice, ACT, review={"reviewer": "sim/robust"})
    assert [request.model for request in requests] == [None, "sim/robust", None]
    assert advice in last_words(requests[2])
    assert trajectory.action == "BYPASS"


def test_a_bare_condition_asks_for_the_essential_fields_alone():
    _, (request,) = played(ACT, fields=["kind", "operations", "action"])
    assert list(request.schema["properties"]) == ["kind", "operations", "action"]
    assert "hypothesis" not in request.messages[0].content


def test_the_rules_are_rendered_from_the_machines_own_data():
    _, (request,) = played(ACT)
    assert (
        "W2\n- PUMP: if heat is 0 or 1, pressure rises by 1 and heat rises by 1; otherwise nothing "
        "changes\n- WAIT: heat becomes 0\n- VENT: pressure becomes 0\n"
    ) in request.messages[0].content
