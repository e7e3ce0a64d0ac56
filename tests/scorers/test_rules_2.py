"""Reading rules 2, which stored runs still depend on."""

import pytest

from dcf.episode.messages import Reply
from dcf.scorers import scorer_of
from dcf.scorers.base import ScorerSettings
from dcf.scorers.reading.rules_2 import contains, is_same, last_number, last_option, plain


def grade_of(text, ends):
    return scorer_of(ScorerSettings(scorer="judge", range=ends), 2).grade(Reply(text=text))


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("$1,250.00", "1250"),
        (r"So \boxed{18}, as 3 × 6 shows.", "18"),
        ("It is **-4.50**.", "-4.5"),
        ("pages 10-12", "12"),
        ("a loss of -$3", "-3"),
        (r"\frac{3}{4}", "0.75"),
        ("2 1/2 cups", "2.5"),
        (r"1{,}000\text{ m}^2", "1000"),
        ("1, 2,3", "3"),
        ("50% of H2O", "50"),
        ("1e3", "1000"),
        (r"\boxed{2\frac{1}{2}}", "2.5"),
        (r"-\frac12", "-0.5"),
        ("It is –5", "-5"),
        (r"3 \times 10^{8}", "300000000"),
        ("The total is 12 500 dollars.", "12500"),
        ("3/1,000", "0.003"),
        (r"2\sqrt{3}", None),
        ("__import__('os')", None),
        ("9" * 5000, None),
    ],
)
def test_numbers_are_read_as_people_write_them(text, number):
    assert last_number(text) == number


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
def test_the_last_option_named_is_the_choice(text, option):
    assert last_option(text, "ABCDEFGHIJ") == option


def test_words_are_read_as_people_write_them():
    assert (
        last_option("Not negative, but Not Sure.", ["sure", "not sure", "negative"]) == "not sure"
    )
    assert {plain(t) for t in ("**Paris**.", "The answer is “paris”", r"\boxed{Paris}")} == {
        "paris"
    }
    assert is_same("$1,250.00", "1250") and not is_same("1.10", "1.1")
    assert contains("It is **18**.", "18") and not contains("180 or 18.5", "18")
    assert contains("It is 1250.", "$1,250") and not any(contains(t, "5") for t in ("-5", "1/5"))
    assert contains("是北京。", "北京") and not contains("Иванов", "Иван")
    assert grade_of("1.\nFormat score: 1\nScore: 0 (incorrect)", (0, 1)) == 0
    grades = ["Score: 3\nOn reflection, **Score:** 7/10", "PASS", '{"score": 2, "why": "x"}']
    assert [grade_of(text, (0, 10)) for text in grades] == [7, 10, 2]
    assert {grade_of(text, (0, 1)) for text in ("Score: 5", "No idea", "1. First, I")} == {None}
