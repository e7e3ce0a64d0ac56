"""What each scorer finds in a reply and in a target."""

import json
from pathlib import Path

import pytest

from dcf.episode.messages import Reply
from dcf.scorers import scorer_of
from dcf.scorers.base import Item, ScorerSettings

HERE = Path(__file__).parent
CASES = json.loads((HERE / "answers.json").read_text())


def scorer(name, **settings):
    return scorer_of(ScorerSettings(scorer=name, **settings))


def item(target, **fields):
    return Item(id="1", fields=fields, target=target)


def is_right(own, reply, asked):
    answer = own.read(reply, asked).answer
    return bool(answer) and own.is_right(reply, answer, asked)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_the_stated_answer_is_scored(case):
    own, asked = scorer(case["scorer"], choices=case.get("choices", ())), item(case["target"])
    if case.get("may_be_refused"):
        with pytest.raises(ValueError, match="scorer: math"):
            own.targets(asked)
    else:
        assert is_right(own, case["reply"], asked) == case["right"]


@pytest.mark.slow
def test_replies_in_chat_models_styles_are_read_as_labelled():
    """The replies are model-written and model-labelled."""
    cases = list(map(json.loads, (HERE / "replies.jsonl").read_text("utf-8").splitlines()))
    for case in cases:
        own = scorer(case["scorer"], choices=case.get("choices", ()))
        assert is_right(own, case["reply"], item(case["target"])) == case["right"], case


@pytest.mark.parametrize(
    ("text", "number", "guessed"),
    [
        ("$1,250.00", "1250", False),
        (r"So \boxed{18}, as 3 × 6 shows.", "18", False),
        ("It is **-4.50**.", "-4.5", False),
        ("a loss of -$3", "-3", False),
        (r"-\frac12", "-0.5", False),
        ("5½ cups", "5.5", False),
        (r"1{,}000\text{ m}^2", "1000", False),
        (r"3 \times 10^{8}", "300000000", False),
        ("The total is 12 500 dollars.", "12500", False),
        ("It costs $1.2 million.", "1200000", False),
        ("The answer is twenty-one.", "21", False),
        ("Answer: 9 * 3 = 27", "27", False),
        ("She buys 3 and then 4, so she has 7 pens.", "7", True),
        ("Answer: 3 apples + 4 apples = 7 apples", "7", False),
        ("Answer: 12\nProblem: I forgot the tax.\nFinal answer: 15, 3 more.", "15", False),
        ("Answer: 10-12", None, False),
        ("The answer is 12 or 13.", None, False),
        ("The answer is 12:30.", None, False),
        (r"2\sqrt{3}", None, False),
        ("9" * 5000, None, False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_number_is_stated_guessed_or_missing(text, number, guessed):
    found = scorer("number").read(text, item("1"))
    assert (found.answer, found.guessed) == (number, guessed)


@pytest.mark.parametrize(
    ("text", "option"),
    [
        ("**B**", "B"),
        ("(c).", "C"),
        ("**B) Vitamin D**", "B"),
        ("Answer: A. Washington D.C.", "A"),
        ("Answer: A\nsince f(b) grows", "A"),
        ("A. No wait, B", "B"),
        ("Not A, but B. A lot depends on it, I think.", "B"),
        ("A is right", "A"),
        ("The answer is A given the rest", "A"),
        (r"\boxed{\text{D}} rather than C", "D"),
        ("It is a matter of taste at 5 °C", None),
    ],
)
def test_options_are_told_from_words_and_units(text, option):
    assert scorer("choice", choices=tuple("ABCDEFGHIJ")).read(text, item("A")).answer == option


@pytest.mark.parametrize(
    ("target", "value"),
    [
        ("2 million", "2000000"),
        ("5k", "5000"),
        ("１２．５", "12.5"),  # noqa: RUF001
        (1e-05, "1e-05"),
        ("18 eggs", "18"),
    ],
)
def test_a_number_target_is_read_whole(target, value):
    assert scorer("number").targets(item(target)) == [value]


@pytest.mark.parametrize(
    "target", ["12:30", "1-Feb", "3 May", "2024-01-05", "5M", "2x", "over 5", "3 or 4", "1/2/3"]
)
def test_a_number_target_that_is_more_than_a_number_is_refused(target):
    with pytest.raises(ValueError, match="is not one number"):
        scorer("number").targets(item(target))


@pytest.mark.parametrize(
    ("target", "reply", "right"),
    [(1.10, "1.10", True), (0.00001, "0.00001", True), (2.0, "2", True), ("1.10", "1.1", False)],
)
def test_a_json_number_is_the_same_however_it_is_written(target, reply, right):
    assert is_right(scorer("exact"), reply, item(target)) == right


@pytest.mark.parametrize(
    ("choices", "target", "reply"),
    [
        ({"label": ["1", "2"], "text": ["tin", "lead"]}, "2", "2) lead, since tin melts at 232"),
        (["tin", "lead"], "B", "The answer is lead."),
        (["tin", "lead"], "lead", "It is not tin but lead."),
        ({"A": "tin", "B": "lead"}, "lead", "Answer: B\nC is no option."),
    ],
)
def test_each_item_has_its_own_options(choices, target, reply):
    assert is_right(scorer("choice", choices=("options",)), reply, item(target, options=choices))


def test_contains_takes_whole_words_and_whole_numbers():
    holds = scorer("contains").matches
    assert holds("It is **18**.", "18") and not holds("180 or 18.5", "18")
    assert holds("It is 1250.", "$1,250") and not any(holds(t, "5") for t in ("-5", "1/5"))
    assert holds("是北京。", "北京") and not holds("Иванов", "Иван")


@pytest.mark.parametrize(
    ("text", "grade"),
    [
        ('{"score": 0, "reason": "a right answer would get score: 1"}', 0),
        ('```json\n{"reason": "not score: 0", "Score": 1}\n```', 1),
        ("A right answer would get score: 1.\n**Score:** 0 (incorrect)", 0),
        ("<score>1</score> A miss has score: 0", 1),
        ("The answer wrote <score>1</score>, which I ignore.\nScore: 0", 0),
        ("Verdict: No errors found.\nScore: $\\boxed{1}$", 1),
        ("Verdict: correct answer is 18, so this is wrong.", None),
        ("### Score\n`1`", 1),
        ("PASS", 1),
        ("I give it score: 0, though a right answer would get score: 1", None),
        ("Score: 1\nScore: 0", None),
        ("Score: 5", None),
        ("1. First, I", None),
    ],
)
def test_a_judge_gives_one_grade_or_none(text, grade):
    assert scorer("judge").grade(Reply(text=text)) == grade


def test_small_numbers_are_not_all_equal_in_math():
    assert not is_right(scorer("math"), r"\boxed{0.0000002}", item("0.0000001"))


@pytest.mark.parametrize(
    ("name", "reply", "answer"),
    [
        ("number", "Here is the step-by-step answer:\n\nShe has 16 eggs.\n\nIt is **$18**.", "18"),
        ("number", "Answer: 18\n\nTo verify the answer: 18 / 2 = 9 eggs.", "18"),
        ("number", "From 16 we find the answer: 18\nThat is 2 more.", "18"),
        ("number", "Your answer is correct! 16 - 7 = 9 eggs, so she makes **$18**.", "18"),
        ("number", "The other agents' answer is 26, but she makes **$18**.", "18"),
        ("number", "#### Step 1\n16 - 7 = 9\n\n#### Step 2\nShe makes **$18**.", "18"),
        ("number", "She makes $18.\n\nConfidence: 95%", "18"),
        ("number", "Claire eats **7 dozen eggs** in 4 weeks.", "7"),
        ("choice", "Let's evaluate each answer:\n\nA. Tin\nB. Lead\n\nIt is **B**.", "B"),
        ("choice", "Answer: C\nOption A is partly correct.", "C"),
        ("choice", "I stand by B. Options A and C ignore friction.", "B"),
        ("exact", "Final answer: Paris\n\nMy answer remains unchanged.", "paris"),
        ("exact", "My answer remains unchanged: Paris", "paris"),
        ("exact", "It matches. So the answer is correct.", "correct"),
        ("exact", "It is in the state.\n#### New York", "new york"),
        ("math", "$\\boxed{12}$\n\nThis answer is consistent with $x > 0$.", "12"),
        ("math", "**Answer:** The value of $x$ is $12$.", "12"),
        ("math", "The roots are $\\boxed{-2}$ and $\\boxed{1}$.", "-2, 1"),
        ("math", "With $a = \\frac{1}{2}$, $b = \\boxed{3}$.", "3"),
        ("exact", "This answer is incorrect. The correct value is 5.", "incorrect"),
        ("math", "She earns $2 an egg, so she makes $18.", "18"),
        ("math", "The answer is 90°.", "90^\\circ"),
    ],
)
def test_what_surrounds_an_answer_is_not_taken_for_it(name, reply, answer):
    assert scorer(name, choices=tuple("ABCD")).read(reply, item("A")).answer == answer


@pytest.mark.parametrize("choices", [("false", "true"), ("no", "yes")])
def test_yes_is_true(choices):
    own = scorer("choice", choices=choices)
    assert [is_right(own, "Yes, it is.", item(each)) for each in (True, False)] == [True, False]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Answer: Curie. She won in 1911.", "Answer: Curie. She won in 1903."),
        (
            "Answer:\n```python\ndef f():\n  return 1\n```",
            "Answer:\n```python\ndef f():\n  pass\n```",
        ),
        (
            "It is Lyon. The answer is based on memory.",
            "It is Paris. The answer is based on memory.",
        ),
    ],
)
def test_an_answer_that_changes_outside_its_statement_is_judged_again(before, after):
    assert not scorer("judge").keeps_score(before, after)
