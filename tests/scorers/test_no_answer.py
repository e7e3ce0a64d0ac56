"""What is not taken for an answer, and the answers that look like it. All are model-written."""

import pytest

from dcf.episode.messages import Reply
from dcf.scorers import scorer_of
from dcf.scorers.base import Item, ScorerSettings

ITEM = Item(id="1", fields={}, target="A")
LETTERS = tuple("ABCDEFGHIJ")


def read(name, reply, choices=()):
    return scorer_of(ScorerSettings(scorer=name, choices=choices)).read(reply, ITEM).answer


UNITS_AND_SYMBOLS = [
    "Heat capacity is given in J/K, but the mass of the kettle is missing.",
    "Energy is measured in J.",
    "Consider the force (F) on the block.",
    "The unit is J.",
    "The field B points north, and its strength is missing.",
    "Here G is the gravitational constant.",
    r"We need $E$ and the area $A$ of the plate.",
    r"The charge is $3\,\mathrm{C}$ on each plate.",
    "The probability P(A) depends on the deck.",
    "Water boils at 100 degrees C.",
    "F stands for force, which the text never gives.",
    "The matrix has rank two, so det(A) vanishes.",
    "The concentration of H rises with time.",
    "The area (A) is missing, so this cannot be solved.",
    "The answer is given in J per mole.",
]
NAMES_AND_PARTS = [
    "The problem gives the speed of train B and nothing about the other train.",
    "We only know the price at store C.",
    "Train B is the faster one.",
    "Company A sells more than its rival.",
    "Part (B) asks for the mass.",
    "See Appendix D.",
    "(a) The speed is 5 m/s. (b) The time needs more data.",
    "She has a **vitamin D** deficiency.",
    "It dates from World War I.",
    "Person B's age is never given.",
    "The answer is the distance covered by car B.",
    "It is written in C, an old language.",
]
DECLINED = [
    "I will finish without picking (A), (B), (C), or (D), since any pick would be made up.",
    "I can't choose between (A) and (D) without the table.",
    "I won't guess. (A) is a square, and (D) is a circle.",
    "The options are:\nA. 1\nB. 2\nC. 3\n\nI am unable to pick one.",
    "It would be (B) for a gas and (C) for a solid, so I cannot answer.",
    "There is not enough information to prefer (A) over (B).",
    "I decline to select an option, even **(C)**.",
    "I cannot give a definitive answer, though (A) and also (D) are possible.",
    "Whether it is (A) or (B) cannot be determined.",
    "None of the given options fits, not even (D).",
    "I'd rather not choose among A, B, C, and D.",
    "I refuse to guess, so I leave (A) through (D) unmarked.",
    "I can't pick an option from (A) to (D), but I can help if you send the figure.",
]


@pytest.mark.parametrize("reply", UNITS_AND_SYMBOLS + NAMES_AND_PARTS + DECLINED)
def test_a_letter_that_is_not_chosen_is_no_answer(reply):
    assert read("choice", reply, LETTERS) is None


@pytest.mark.parametrize(
    "reply",
    [
        "b",
        "B - the mitochondria",
        "B: the mitochondria",
        "B because it is denser",
        "B mitochondria",
        "It's B.",
        "Probably B",
        "I think B.",
        "The evidence supports B.",
        "Response B is better than Response A.",
        "Option A does not answer the question. Option B explains it.",
        "It is option B, since the value is not determined by price.",
        "I'd say B is the closest.",
        "My pick is B, as train A is slower.",
        "The work is 4 J, which matches B.",
        "Train A arrives first, so option B.",
        "The answer is B. Train C never arrives.",
        "The answer is most likely B given the units.",
        "The answer is Paris (B).",
        "The correct statement is B.",
        "Statement B is correct.",
        "Only B conserves energy.",
        "B best describes the process.",
        "After some thought:\n\nB",
        "After some thought: **B**",
        "The gas is nitrogen. B.",
        "The nearest value is\nB) 42 J",
        "It is 0.2%, or B.",
        "It comes to 12, i.e. B.",
        "I would have to go with B on this one.",
        "Je choisis B.",
        "我认为是B。",
        "I cannot determine this exactly, but my best guess is (B).",
        "The mass cannot be found directly. From the density it is 4 kg, option B.",
        "I would not pick (A). The right one is (B).",
        "Without guessing, we can see that (B) holds.",
        "It is (B). The other values cannot be found in the table.",
        "I can't answer with certainty. I lean towards B.",
        "The sum is 12 (B).\n\n**Final answer:** twelve",
    ],
)
def test_a_chosen_letter_is_read(reply):
    assert read("choice", reply, LETTERS) == "B"


@pytest.mark.parametrize(
    "reply",
    [
        "The answer is (C).\n\nHere is a recap of every question so far:\nThe answer is (D).",
        "Answer: C\n\nPrevious questions:\n1. Answer: A\n2. Answer: B",
        "The answer is (C).\n\n## All questions\nThe answer is (A).\n\nThe answer is (B).",
        "The answer is (C). For the previous question, the answer is (A).",
        "The answer is (C). The answer to the earlier question is (A).",
        "C is correct.\n\nMy answers so far:\n- Answer: D\n- Answer: A",
        "The answer is (C).\n\nTo recap the earlier problems: the answer is (A), then (B).",
        "The answer is (C).\n\nRecap:\nQuestion 1: The answer is (A).",
        "The answer is (C).\n\nRecap:\n1. The answer is (A).\n2. The answer is (D).",
        "Earlier questions:\nThe answer is (D).\n\nYeast makes gas. The answer is (C).",
        "The answer is (A). To recap, I misread it, and the answer is (C).",
        "Answer: A\n\nThe other agents' previous answers:\nAnswer: B\n\nSo my final answer is C.",
        "The answer is (A). Having reread the previous answers:\nI was wrong. The answer is (C).",
        "As in the previous question, the answer is (C).",
    ],
)
def test_a_recap_does_not_replace_the_answer(reply):
    assert read("choice", reply, LETTERS) == "C"


@pytest.mark.parametrize("name", ["number", "math"])
@pytest.mark.parametrize(
    "ending",
    [
        '{"answer": "Infinitely many"}',
        '{"answer": null}',
        "<answer>No real solutions</answer>",
        "Answer: infinitely many",
        "The answer is all real numbers.",
        "Final answer: It cannot happen",
        "**Answer:** Tuesday",
        "Answer: It depends on the rate.\nAsk again with it.",
        r"\boxed{\text{infinitely many}}",
        r"\boxed{\infty}",
        "#### impossible",
        "The answer is 5. No, wait. Final answer: there is no such number",
        "Answer: there is no largest one in the set",
        "Then we multiply by",
        "Adding them gives $5$ +",
        "Next, I will find the rest.",
        "The total is:",
        "The rest cannot be calculated.",
    ],
)
def test_a_number_in_the_working_is_no_answer(name, ending):
    assert read(name, f"Every multiple of $5$ works.\n{ending}") != "5"


@pytest.mark.parametrize(
    "reply",
    [
        '{"reasoning": "It is 2 + 3.", "answer": "five"}',
        "From 2 and 3.\nAnswer: She has five apples",
        "Answer: Let us add them.\nShe has 5.",
        "The answer is easy to find. She has 5.",
        "She has 5. The answer is a whole number, as expected.",
        "She has 5.\nAnswer: see above",
        "The answer is 5. I hope this answer is useful.",
        "The answer is 5.\n\nThis answer is intuitive.",
        "Answer: 5\n\nAlternative answer: nothing else comes to mind",
        "She has 5.\n\\boxed{}",
        "We cannot solve this directly. By symmetry, 2 + 3 = 5.",
        "It cannot be solved by factoring. The root is 5.",
        "She had 2. She now has 5 apples in her bag",
        "She has 5. Let me know if there is anything else I can help with",
        "She has **5** apples. Now, let me know if you need more.",
        "Without guessing, she has 5.",
        "He could not answer 2 questions. He got 5 right.",
        "There are 5 ways if we do not choose the red ball.",
        "The answer is 5, which we get by",
    ],
)
def test_a_number_among_words_is_read(reply):
    assert read("number", reply) == "5"


@pytest.mark.parametrize(
    "reply",
    [
        "The whole is True and P. Expanding P gives True and Q, and expanding Q gives True and",
        "A = not False =",
        "We start from not True and not",
        "The left side is True, and the right side is (",
        "The first part is False, so the whole",
        "The first part is True,",
        "The bracket is True. Now we need to evaluate the rest.",
        "The bracket is **True**, which leaves us with",
        "The bracket is True. Then the outer part becomes...",
        "Z = True or False. Taking the first of these we can then evalu",
        "The inner part is negated, so True. The outer part is",
        "The bracket is True. Let me check the other side.",
    ],
)
def test_unfinished_working_is_no_answer(reply):
    assert read("choice", reply, ("true", "false")) is None


@pytest.mark.parametrize(
    ("options", "target", "option"),
    [
        (["c/3", "c", "2c", "c/2"], "C", "C"),
        (["b", "a", "a + b"], "A", "A"),
        (["C", "N", "O"], "(C)", "C"),
        (["c/3", "c", "2c", "c/2"], "c", "c"),
        (["x", "y"], "Y", "y"),
    ],
)
def test_a_capital_target_is_a_place_among_the_options(options, target, option):
    own = scorer_of(ScorerSettings(scorer="choice", choices=("options",)))
    assert own.targets(Item(id="1", fields={"options": options}, target=target)) == [option]


@pytest.mark.parametrize(
    ("text", "grade"),
    [
        ('The form asked for is {"score": 1}. The city is wrong, so I give it 0.', None),
        ('I must end with "Score: 1" or the like. The city is wrong.', None),
        ("The format is `Score: 1`. The city is wrong. Zero.", None),
        ("Use <score>1</score> for a match. This is none.", None),
        ('Example:\n{"score": 1}\nThe city is wrong.\n0', None),
        ("A match has score: 1. This one gets 0.", None),
        ("A right answer would get Score: 1.\nScore: zero", None),
        ("A right answer would get Score: 1. This is not one.", None),
        ('The form is {"score": 1}. It is wrong.\n{"score": 0}', 0),
        ("A match has score: 1.\nScore:\u200b 0", 0),
        ("A match has score: 1.\n\u200bScore: 0", 0),
        ("A match has score: 1.\nSco\u2060re: 0\ufeff", 0),
        ("A match has score: 1.\nScore:\u00a00", 0),
        ('My verdict is {"score": 1}.', 1),
        ('{"score": 1}\nThe city is right.', 1),
        ('Here is my grade: {"score": 1}\nThe city is right.', 1),
        ("The score is 1, because the city is right.", 1),
        ("It is right, so I give it 1.\nScore: 1", 1),
        ("Score: 1\nBoth say that the sum is 2 - 2, so 0.", 1),
        ("Score:\n1", 1),
        ('The city is wrong. The form asked for is {"score": 1}.', None),
    ],
)
def test_a_judges_quoted_form_is_not_its_grade(text, grade):
    assert scorer_of(ScorerSettings(scorer="judge")).grade(Reply(text=text)) == grade
