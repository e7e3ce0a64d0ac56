"""Scoring within a study: whose score it is, and what the analysis says of it."""

import json
import shlex
from pathlib import Path

import pytest
from helpers import cli, flat, protocol, run_on, small_rig, study, write
from loopback import DIRECT, Say

import dcf
from dcf.run.stored.verify import verify_run
from dcf.scorers import math_worker

TASK = {"items": "items.jsonl", "prompt": "{{ question }}", "target": "answer", "scorer": "number"}
TWO = {"plain": {}, "told": {"instruction": "Doubt it."}}
REVIEWED = {"direct": {}, "critique": {"review": True}}


def items(targets, conditions=None, settings=None, fields=None, **task):
    rows = ({"question": f"Q{n}", "answer": t, **(fields or {})} for n, t in enumerate(targets))
    write("items.jsonl", "\n".join(map(json.dumps, rows)))
    return protocol(conditions, task=TASK | task, **settings or {})


def is_told(seen):
    return "Doubt" in str(seen.body)


def test_a_difference_in_reading_is_named_with_the_command_that_lists_it(server):
    server.script = lambda seen: Say("It makes 7 from 3." if is_told(seen) else "Answer: 7")
    result = dcf.analyze(run_on(server, DIRECT, items([7] * 12, TWO)))
    assert [dict(c.readings) for c in result.conditions.values()] == [
        {"stated": 12, "guessed": 0, "missing": 0},
        {"stated": 0, "guessed": 12, "missing": 0},
    ]
    (doubt,) = [text for text in result.contrasts[0].caveats if "were read" in text]
    assert doubt in result.warnings
    listed = flat(cli(*shlex.split(doubt.partition(": dcf ")[2])).stdout)
    assert "12 episodes" in listed and "guessed: 3 0 It makes 7 from 3." in listed


def test_guesses_that_both_conditions_share_raise_no_doubt(server):
    server.script = lambda seen: Say(
        "From 3 it makes 8." if is_told(seen) else "From 3 it makes 7."
    )
    result = dcf.analyze(run_on(server, DIRECT, items([7] * 12, TWO)))
    assert (result.contrasts[0].verdict, result.warnings) == ("worse", ())


def test_equal_replies_never_share_a_users_score(server):
    def script(seen):
        Path("work").write_text(str(is_told(seen) or bool(seen.replies_so_far)))
        return Say("Done.")

    server.script = script
    write("score.py", "def score(reply):\n    return open('work').read() == 'True'")
    file = items([1] * 6, TWO | {"checked": {"review": True}}, scorer="score.py:score")
    result = dcf.analyze(run_on(server, DIRECT, file, allow_code=True))
    assert [c.score for c in result.conditions.values()] == [0, 1, 1]
    assert result.conditions["checked"].stages["review"].mended == 6


@pytest.mark.parametrize("file", ["score.py", "limits.py"])
def test_a_mended_scorer_scores_every_episode(server, file):
    server.script = lambda seen: Say("7")
    write("limits.py", "FACTOR = 0.5")
    write(
        "score.py",
        "def score(reply):\n    return 0.5 * eval(open('limits.py').read()[9:])\nimport limits",
    )
    own = items([7] * 6, scorer="score.py:score")
    with pytest.raises(dcf.RunStopped):
        run_on(server, DIRECT, own, allow_code=True, max_calls=4)
    Path(file).write_text(Path(file).read_text().replace("0.5", "1.0"))
    with pytest.raises(dcf.InputError, match="--allow-deviations"):
        run_on(server, DIRECT, own, allow_code=True)
    run_on(server, DIRECT, own, allow_code=True, allow_deviations=True)
    assert (set(dcf.episodes("run").utility), len(server.seen)) == ({0.5}, 6)
    assert verify_run(Path("run"), allow_code=True).episodes == 6


@pytest.mark.parametrize(("second", "rejudged"), [("I checked. Answer: 7", 0), ("Still 7.", 10)])
def test_a_judges_noise_is_kept_out_of_an_unchanged_answer_or_named(server, second, rejudged):
    def script(seen):
        if "to grade" in str(seen.body):
            return Say(f"Score: {int(second not in str(seen.body))}")
        return Say(second if seen.replies_so_far else "Answer: 7")

    server.script = script
    result = dcf.analyze(
        run_on(server, DIRECT, items([7] * 10, REVIEWED, {"fork": True}, scorer="judge"))
    )
    assert result.conditions["critique"].stages["review"].spoiled == rejudged
    assert any("judge's noise" in text for text in result.warnings) == bool(rejudged)


def test_letters_and_digits_may_be_keys_in_one_file(server):
    replies = ["The answer is C, by step 2.", "Answer: 2\nA is no option here."]
    server.script = lambda seen: Say(replies[seen.turns[0]["content"] in ("Q1", "Q4")])
    result = dcf.analyze(run_on(server, DIRECT, items(["C", "2", "A", "B", 4], scorer="choice")))
    assert result.conditions["only"].score == 2 / 5


@pytest.mark.parametrize(
    "when", ["answer != gold", "gold != answer", "item.gold != decision.answer"]
)
def test_an_expression_compares_answers_as_the_scorer_does(server, when):
    server.script = lambda seen: Say("276000" if "Q0" in str(seen.body) else "276")
    file = items([1, 1], {"only": {"review": {"when": when}}}, fields={"gold": "276,000"})
    assert dcf.analyze(run_on(server, DIRECT, file)).conditions["only"].stages["review"].ran == 1


@pytest.mark.parametrize(
    "command", [["run-study"], ["run-study", "--dry-run"], ["validate"], ["sweep"]]
)
def test_a_target_that_cannot_be_read_is_refused_with_its_line(command):
    assert "items.jsonl:2: in the target" in cli(*command, items([1, "12:30"]), status=2).stderr
    assert "items.jsonl:1: in the target" in cli(*command, items(["12:30"]), status=2).stderr
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"targets": ["A", "B", "A, C"], "scorer": "choice"}, "items.jsonl:3: in the target"),
        ({"targets": ["any of these"], "scorer": "math"}, "no expression"),
        ({"conditions": {"a": {"review": {"when": "answer != item.answer"}}}}, "out of reach"),
        ({"conditions": {"a": {"review": {"when": "item.get('answer')"}}}}, "out of reach"),
        ({"conditions": {"a": {"review": {"when": "item.levl > 1"}}}}, "no field 'levl'"),
        ({"fields": {"question": None}}, "the field 'question' is null"),
    ],
)
def test_what_would_bend_a_score_is_refused(given, message):
    assert message in cli("run-study", items(**{"targets": [1]} | given), status=2).stderr


def test_a_csv_cell_that_looks_like_a_list_gets_a_message():
    write("items.csv", "question,answer\nWhere?,\"['Paris', 'City of Paris']\"\n")
    file = protocol(task=TASK | {"items": "items.csv", "scorer": "exact"})
    assert "items.csv:2: in the target" in cli("run-study", file, status=2).stderr


@pytest.mark.slow
def test_math_is_journalled_and_has_a_time_limit_off_the_main_thread(server, monkeypatch):
    monkeypatch.setattr(math_worker, "TIME_LIMIT", 1.5)
    replies = {"Q0": r"\boxed{\frac{1}{\sqrt2}}", "Q1": r"\boxed{(9^{9^{9}}+1)!}"}
    server.script = lambda seen: Say(replies[seen.turns[0]["content"]])
    result = dcf.analyze(run_on(server, DIRECT, items([r"\sqrt{2}/2", "3"], scorer="math")))
    assert result.conditions["only"].score == 0.5
    assert any("1 answers took too long" in text for text in result.warnings)
    assert verify_run(Path("run")).episodes == 2


@pytest.mark.parametrize(("first_line", "mends"), [("pass", True), ("draft.decision.kind", False)])
def test_a_users_stage_runs_after_an_invalid_draft(first_line, mends):
    write(
        "again.py",
        f"async def again(context, draft):\n    {first_line}\n"
        "    return draft if draft.decision else await context.decide(role='sample')",
    )
    file = protocol(
        {"direct": {}, "own": {"stages": ["again"]}},
        environment=small_rig(),
        blocks=8,
        fork=True,
        defaults={"simulated": {"forfeit": 0.4, "test_bias": -99}},
        extensions={"again": "again.py:again"},
    )
    result = study(file, allow_code=True)
    direct, own = (c.diagnostics.rates["forfeits"].count for c in result.conditions.values())
    assert result.conditions["own"].stages["again"].due == 24
    assert own < direct if mends else own == direct > 0


@pytest.mark.parametrize(
    ("when", "value", "ran"),
    [("v", "False", 0), ("v", "TRUE", 1), ("v == false", "false", 1), ("v|string == '3'", "3", 1)],
)
def test_an_expression_reads_a_field_as_it_was_meant(when, value, ran):
    file = items([1], {"only": {"review": {"when": when}}}, fields={"v": value})
    assert dcf.analyze(dcf.run_study(file)).conditions["only"].stages["review"].ran == ran


@pytest.mark.parametrize("pick", ["**Best Candidate:** {}", "So Candidate {} is the best."])
def test_best_of_takes_a_pick_in_other_words(server, pick):
    def script(seen):
        if "Candidate 1" in (text := seen.turns[-1]["content"]):
            return Say(pick.format(1 if text.index("It is 2") < text.index("It is 1") else 2))
        return Say(f"It is {seen.number}.")

    server.script = script
    file = items([2], {"only": {"stages": [{"best_of": 2}]}})
    assert dcf.analyze(run_on(server, DIRECT, file)).conditions["only"].score == 1
