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
from dcf.run.driver import Driver
from dcf.run.planning.plan import draft_manifest

ACT = decision("ACT", action="BYPASS")
TEST = decision("TEST", operations=["PUMP", "WAIT"])
PREDICT = decision("PREDICT", operations=["PUMP", "WAIT"], hypothesis="W1")


def played(*replies, world="W0", **condition):
    """The trajectory, and the requests that led to it. The episode must use every reply."""
    file = protocol({"only": condition}, prompts={"field_confidence": "from 0 to 1"})
    manifest = draft_manifest(load_protocol(file), "m", {}, 1)
    left = [Reply(text=reply) if isinstance(reply, str) else reply for reply in replies]
    requests = []

    class ByHand(Source):
        async def answer(self, call):
            requests.append(call.content)
            return left.pop(0)

    slot = Slot(1, ("one-test", world), "only")
    trajectory = asyncio.run(Driver(manifest).play(slot, ByHand()))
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
@pytest.mark.slow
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


PULSE, TOP_UP = (decision("ACT", action=name) for name in ("PULSE", "TOP_UP"))


@pytest.mark.parametrize(
    ("replies", "action"),
    [
        ([ACT, PULSE, decision("act", action="pulse", rationale="Other words.")], "PULSE"),
        ([ACT, PULSE, TOP_UP], "BYPASS"),
        ([ACT, "?", "?", PULSE], "BYPASS"),
        (["?", "?", "?", "?", PULSE], "PULSE"),
        (["?"] * 6, None),
    ],
)
def test_a_vote_counts_effects_lets_the_invalid_abstain_and_favours_the_earliest(replies, action):
    trajectory, requests = played(*replies, stages=[{"vote": 3}])
    assert trajectory.action == action
    assert sum(request.messages == requests[0].messages for request in requests) == 3


def test_the_conversation_goes_on_with_the_sample_that_won():
    trajectory, requests = played(ACT, TEST, TEST, ACT, ACT, ACT, stages=[{"vote": 3}])
    assert [message.content for message in requests[3].messages[2:3]] == [TEST]
    assert trajectory.roles == ("draft", "sample", "sample") * 2
    assert [place.split("only/")[1] for place in trajectory.calls[:4]] == [
        "1",
        "2:sample.1",
        "3:sample.1",
        "4",
    ]


@pytest.mark.parametrize(
    ("verdict", "pick"), [("Best: 1? No. **Best:** candidate 2", 2), ("1.", 1)]
)
def test_a_judge_picks_among_the_distinct_samples(verdict, pick):
    trajectory, requests = played(ACT, PULSE, ACT, verdict, stages=[{"best_of": 3}])
    assert f"Candidate {pick}: ACT {trajectory.action}" in last_words(requests[3])
    assert "Candidate 3" not in last_words(requests[3])


def test_a_judge_is_spared_agreement_and_its_failure_leaves_the_draft():
    assert len(played(ACT, ACT, stages=[{"best_of": 2}])[1]) == 2
    trajectory, _ = played(ACT, PULSE, "Best: 7", stages=[{"best_of": 2}])
    assert (trajectory.action, trajectory.stages[0].failed) == ("BYPASS", True)


def test_debaters_see_the_others_latest_and_a_vote_ends_it():
    rounds = [ACT, PULSE, TOP_UP], [ACT, PULSE, PULSE], [TOP_UP, PULSE, PULSE]
    stage = {"debate": {"agents": 3, "rounds": 2, "model": "other"}}
    trajectory, requests = played(*(reply for each in rounds for reply in each), stages=[stage])
    assert trajectory.action == "PULSE"
    assert "Operator 1: ACT BYPASS\n\nOperator 2: ACT TOP_UP" in last_words(requests[4])
    assert "Operator 1: ACT PULSE\n\nOperator 2: ACT PULSE" in last_words(requests[6])
    assert [request.model for request in requests] == [None, "other", "other"] * 3


def test_the_plan_is_in_view_of_the_draft_and_of_its_samples():
    trajectory, requests = played(
        "<think>Hm.</think>Bypass.", ACT, ACT, stages=["plan", {"vote": 2}]
    )
    assert trajectory.roles == ("planner", "draft", "sample")
    assert last_words(requests[1]).endswith("wrote:\nBypass.")
    assert requests[1].messages == requests[2].messages
    failed, requests = played("", ACT, stages=["plan"])
    assert failed.stages[0].failed and "planner" not in last_words(requests[1])


def test_review_rounds_end_when_one_keeps_the_decision():
    assert played(ACT, PULSE, PULSE, review={"rounds": 5})[0].action == "PULSE"
    assert played(ACT, PULSE, TOP_UP, review={"rounds": 2})[0].action == "TOP_UP"


@pytest.mark.parametrize(
    ("stated", "calls"), [(0.9, 1), ("85%", 1), ("0.5", 2), (None, 2), ("low", 2)]
)
def test_a_review_is_paid_for_only_when_its_expression_may_hold(stated, calls):
    trajectory, _ = played(
        *[decision("ACT", action="BYPASS", confidence=stated)] * calls,
        fields=["confidence", "kind", "operations", "action"],
        stages=[{"review": {"when": "confidence < 0.7"}}],
    )
    assert trajectory.stages[0].ran == (calls == 2)


def test_a_judges_cut_off_or_passing_remark_picks_nothing():
    cut_off = Reply(text="Best: 2. But wait", finish="cut_off")
    assert played(ACT, PULSE, cut_off, stages=[{"best_of": 2}])[0].stages[0].failed
    trajectory, requests = played(
        ACT, PULSE, "Best: 1\nThe second best is 2.", stages=[{"best_of": 2}]
    )
    assert f"Candidate 1: ACT {trajectory.action}" in last_words(requests[2])
