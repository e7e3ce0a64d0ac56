import csv
import io
import json
import random
from pathlib import Path

import pytest
from helpers import cli, cli_json, flat, write
from judged_studies import JUDGE, flags, judged, play, scripted

import dcf
from dcf.episode.messages import Reply
from dcf.scorers.base import ScorerSettings
from dcf.scorers.preference import PreferenceScorer


def text_of(is_good, length):
    return ("good" if is_good else "poor").ljust(length, ".")


def is_long(text):
    return len(text) > 200


def is_good(text):
    return text.startswith("good")


def longer(first, second):
    return 1 if len(first) > len(second) else 2


def better(first, second):
    return "tie" if is_good(first) == is_good(second) else 2 - is_good(first)


def first_contrast(server, script, task=JUDGE, size=120, **settings):
    server.script = script
    return dcf.analyze(play(server, judged(task, size=size, **settings))).contrasts[0]


@pytest.mark.slow
def test_a_critique_that_only_adds_words_cannot_be_told_from_length(server):
    padded = scripted(lambda n, name, _: text_of(True, 100 + n + 50 * (name == "new")), is_long)
    result = first_contrast(server, padded)
    assert (result.verdict, result.at_equal_length.estimate) == ("better", None)
    assert "cannot separate this from the answers' length" in result.sentences[0]
    assert "new is better than old on new tasks like these, but dcf cannot" in flat(
        cli("analyze", "run").stdout
    )
    write("export.csv", cli("export", "run").stdout)
    assert dcf.analyze("export.csv").contrasts[0].statement == result.statement


@pytest.mark.slow
@pytest.mark.parametrize("task", [JUDGE, {"preference": True}])
def test_a_gain_in_length_vanishes_and_a_real_one_survives(server, task):
    def wordier(_, name, dice):
        return text_of(True, round(dice.lognormvariate(5.1 + 0.35 * (name == "new"), 0.4)))

    def wiser(_, name, dice):
        return text_of(dice.random() < 0.3 + 0.35 * (name == "new"), dice.randrange(100, 300))

    file, found = judged(task, size=200), []
    for out, script in enumerate([(wordier, is_long, longer), (wiser, is_good, better)]):
        server.script = scripted(*script)
        (result,) = dcf.analyze(play(server, file, str(out))).contrasts
        assert result.verdict == "better"
        found.append(result)
    (low, high), real = (each.at_equal_length.calibrated for each in found)
    assert low < 0 < high < found[0].estimate
    assert "but that is not shown at equal length" in found[0].sentences[0]
    assert real[0] > 0
    assert "at equal length too" in found[1].sentences[0]


def mostly_better(item, name, _):
    """new wins on 20 items, loses on 4, is equal on 10, and differs but ties on 6."""
    goods = {"new": item < 20, "old": 20 <= item < 24}
    return text_of(goods.get(name, False), 10) + ("" if 24 <= item < 34 else name[0])


@pytest.mark.slow
def test_a_preference_needs_no_scorer_and_no_judge_for_equal_answers(server):
    result = first_contrast(
        server, scripted(mostly_better, compare=better), {"preference": True}, 40
    )
    assert (result.name, result.estimate, result.wins, result.losses) == ("new - old", 0.4, 20, 4)
    assert (result.preference.win_rate, result.preference.orders_disagree.of) == pytest.approx(
        (0.7, 30)
    )
    judges = [str(seen.body) for seen in server.seen if "Answer 1" in str(seen.body)]
    assert len(judges) == 60
    assert not any("Be new" in each or "Be old" in each for each in judges)
    write("export.csv", cli("export", "run").stdout)
    assert dcf.analyze("export.csv").contrasts[0].model_dump() == result.model_dump()
    assert "beats old" in cli("show", "run", "0").stdout
    forecasts = cli_json("run-study", "trial.yaml", "--dry-run", *flags(server))["dry_runs"][0]
    assert [each["calls"] for each in forecasts["forecasts"].values()] == [80, 160, 160]
    cli("verify", "run")
    cli("report", "run")
    cli("power", "run", "--effect", "0.1")


def test_a_judge_that_always_picks_the_first_gives_exactly_zero(server):
    script = scripted(mostly_better, compare=lambda *_: 1)
    result = first_contrast(server, script, {"preference": {"rubric": "Which?"}}, 40)
    assert result.estimate == 0
    assert (result.preference.orders_disagree.count, result.preference.orders_disagree.of) == (
        30,
        30,
    )


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"share": True, "blocks": 2}, {"looks": 2}])
def test_a_preference_survives_stops_and_is_added_by_reuse(server, settings):
    server.script = scripted(mostly_better, is_good, better)
    conditions = {"old": {"instruction": "Be old."}, "new": {"instruction": "Be new."}}
    conditions["redone"] = conditions["old"] | {"review": True}

    def file(**task):
        contrasts = ["new - old", "redone - old"]
        return judged(JUDGE | task, contrasts, conditions=conditions, **settings)

    play(server, file(), "plain")
    before = len(server.seen)
    whole = dcf.analyze(play(server, file(preference=True), "whole", reuse="plain"))
    assert all("Answer 1" in str(seen.body) for seen in server.seen[before:])
    names = ["new - old", "redone - old", "new - old (preference)", "redone - old (preference)"]
    assert [each.name for each in whole.contrasts] == names
    before = len(server.seen)
    for cap in range(7, 1000, 23):
        try:
            play(server, "trial.yaml", max_calls=cap)
            break
        except dcf.RunStopped:
            cli("verify", "run")
    assert len(server.seen) - before == whole.as_if_paid.calls
    resumed = dcf.analyze("run").contrasts
    assert [each.intervals for each in resumed] == [each.intervals for each in whole.contrasts]
    cli("repair", "run")
    cli("verify", "run")


def test_a_missing_answer_loses_and_a_failing_judge_is_no_tie(server):
    def answer(item, name, _):
        return "" if name == "new" and item else name

    server.script = scripted(answer, compare=lambda *_: "?")
    with pytest.raises(dcf.RunStopped, match="gave no score"):
        play(server, judged({"preference": True}, size=4))
    server.script = scripted(answer, compare=lambda *_: "tie")
    assert dcf.analyze(play(server, "trial.yaml")).contrasts[0].estimate == -0.75


@pytest.mark.parametrize(
    ("text", "pick"),
    [
        ("Answer 2 is longer, but wrong.\nBetter: 1", 1),
        ("**Better:** Answer 2.", -1),
        ("Better: 1\nOn reflection, no.\nBetter: tie", 0),
        ('{"reason": "1 is rude", "winner": "B"}', -1),
        ("My verdict: [[A]]", 1),
        ("2", -1),
        ("The verdict is a tie.", 0),
        ("Verdict: a close call", None),
        ("Better: 1 or 2", None),
        ("Better: 12", None),
        ("Both are better than nothing.", None),
    ],
)
def test_a_judges_choice_is_read_or_asked_again(text, pick):
    assert PreferenceScorer(ScorerSettings(scorer="preference")).grade(Reply(text=text)) == pick


def test_alpaca_evals_annotations_give_its_win_rate():
    def annotations(model, preferences):
        shared = {"output_1": "a", "output_2": "b", "generator_1": "base", "generator_2": model}
        rows = [
            shared | {"instruction": f"Do {n}", "preference": p} for n, p in enumerate(preferences)
        ]
        return write(f"{model}.json", json.dumps(rows, indent=2))

    file = annotations("one", [2, 1.75, 1, 0, 1.5, None, -1])
    study = dcf.analyze(file, contrast=["one - base", "one - base (preference)"])
    assert study.conditions["one"].score == pytest.approx(0.55)
    assert [each.estimate for each in study.contrasts] == pytest.approx([0.1, 0.1])
    assert len(study.dropped) == 2
    both = dcf.compare(annotations("one", [1, 2, 1]), annotations("two", [2, 2, 1]))
    assert [each.estimate for each in both.contrasts] == pytest.approx([1 / 3])
    joined = [
        row for name in ("one", "two") for row in json.loads(Path(f"{name}.json").read_text())
    ]
    refusal = cli("analyze", write("joined.json", json.dumps(joined)), status=2).stderr
    assert "compares several pairs (base and one; base and two)" in flat(refusal)
    file = annotations("one", [2, 2, 1, None])
    assert "only count as a tie" in flat(cli("analyze", file, "--missing-as", 0, status=2).stderr)
    assert dcf.analyze(file, missing_as=0.5).conditions["one"].score == 2.5 / 4


def three_conditions(server, **task):
    right = {"old": 0.5, "new": 1, "mid": 0}
    server.script = scripted(
        lambda _, name, dice: f"{name}. Answer: {7 if dice.random() < right[name] else 0}",
        compare=lambda one, two: 1 if one < two else 2,
    )
    return judged({"scorer": "number", "target": "a", **task}, conditions=list(right))


@pytest.mark.slow
def test_a_preference_plans_no_contrast_and_opens_no_gate(server):
    file = three_conditions(server, preference=True)
    failed = cli("run-study", file, *flags(server), "--out", "run", "--require", "better", status=1)
    assert "not met by mid - old." in flat(failed.stderr)
    contrasts = dcf.analyze("run").contrasts
    assert {(c.status, c.family, c.gated) for c in contrasts} == {("exploratory", 4, True)}
    assert [each.estimate for each in contrasts[2:]] == [1, 1]


@pytest.mark.slow
def test_no_answer_is_in_more_rows_of_the_sheet_than_another(server):
    play(server, three_conditions(server, preference=True))
    sheet = cli("export", "run", "--table", "labels", "--sample", 10).stdout
    assert [sheet.count(f"{name}. Answer") for name in ("old", "new", "mid")] == [20, 20, 20]


def biased(server, task=JUDGE, **settings):
    """No real gain, and a judge who passes whatever is long, as most of new's answers are."""

    def answer(_, name, dice):
        return (
            text_of(dice.random() < 0.5, 300 if dice.random() < 0.7 * (name == "new") else 99)
            + name[0]
        )

    server.script = scripted(answer, lambda t: is_good(t) or is_long(t), longer)
    play(server, judged(task, size=100, **settings))
    return list(
        csv.DictReader(
            io.StringIO(cli("export", "run", "--table", "labels", "--sample", 60).stdout)
        )
    )


def saved(rows, name="labels.csv", **dialect):
    with Path(name).open("w", newline="", encoding=dialect.pop("encoding", "utf-8")) as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return name


@pytest.mark.slow
def test_labels_correct_a_biased_judge_however_their_file_is_saved(server):
    rows = biased(server)
    assert len(rows) == 120
    assert not {"condition", "utility", "item"} & set(rows[0])
    assert 15 < sum(row["answer"].endswith("n") for row in rows[::2]) < 45
    rows = [row | {"label": int(is_good(row["answer"]))} for row in rows]
    (plain,) = dcf.analyze("run").contrasts
    study = dcf.analyze("run", labels=saved(rows))
    (result,) = study.contrasts
    assert (plain.verdict, result.verdict) == ("better", "inconclusive")
    assert result.labels.judge_alone.calibrated == plain.intervals.calibrated
    agreeing = sum(is_good(row["answer"]) or not is_long(row["answer"]) for row in rows)
    assert (study.labels["score"].agreement.count, study.labels["score"].units) == (agreeing, 60)
    cli("analyze", "run", "--labels", "labels.csv", "--require", "better", status=1)
    cli("report", "run", "--labels", "labels.csv")
    assert f"agrees with {agreeing} of 120 labels" in Path("report.html").read_text()

    worded = [
        row | {"label": ("No", " yes")[row["label"]], "id": row["id"].upper()} for row in rows
    ]
    worded.sort(key=lambda row: row["answer"])
    assert dcf.analyze("run", labels=saved(worded, delimiter=";", encoding="utf-16")) == study
    half = rows[:61] + [row | {"label": ""} for row in rows[61:]]
    assert dcf.analyze("run", labels=saved(half)).labels["score"].units == 30

    for spoilt, message in [
        ([row for row in rows if is_long(row["answer"])], "no random sample"),
        (worded[:60], "no random sample"),
        (rows[:10], "needs 10"),
        ([row | {"label": ""} for row in rows], "labels for 0 whole units"),
        ([*rows, rows[0] | {"id": "mine"}], "no answer of this run"),
        ([*rows, rows[0] | {"label": 1 - rows[0]["label"]}], "has two labels"),
        ([rows[0] | {"label": 5}, *rows[1:]], "a label is from 0 to 1"),
        ([rows[0] | {"label": "so-so"}, *rows[1:]], "is not a number"),
    ]:
        assert message in flat(cli("analyze", "run", "--labels", saved(spoilt), status=2).stderr)


@pytest.mark.slow
def test_labels_on_every_pair_give_the_persons_own_preference(server):
    biased(server, {"preference": True, "cluster": "topic"}, blocks=2)
    rows = list(
        csv.DictReader(
            io.StringIO(cli("export", "run", "--table", "labels", "--sample", 999).stdout)
        )
    )
    random.Random(0).shuffle(rows)
    rows = [row | {"label": better(row["answer_1"], row["answer_2"])} for row in rows]
    truth = dcf.episodes("run").assign(good=lambda each: each["answer"].map(is_good))
    means = truth.groupby("condition")["good"].mean()
    (result,) = dcf.analyze("run", labels=saved(rows)).contrasts
    assert result.estimate == pytest.approx(means["new"] - means["old"])
