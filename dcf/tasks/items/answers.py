"""Answers as people write them. Replay reads replies again, so a change needs new reading rules."""

import re
import unicodedata
from collections.abc import Sequence
from fractions import Fraction

_BOXED = re.compile(r"\\(?:boxed|fbox)\s*\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}")
_LATEX_TEXT = re.compile(r"\\(?:text|textbf|mathrm|mathbf)\s*\{([^{}]*)\}")
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\s*\{\s*(-?\d+)\s*\}\s*\{\s*(\d+)\s*\}")
_GROUP_MARK = re.compile(r"(?<=\d)(?:\{,\}|,\\!|\\,|[\xa0\u2009\u202f'])(?=\d{3}(?!\d))")
_NUMBER = re.compile(
    r"(?P<sign>(?<![0-9A-Za-z)%])-(?:\\?[$€£¥])?|(?<![0-9A-Za-z^])(?<!\^\{))"
    r"(?:(?P<whole>\d{1,9}) (?=\d/\d(?!\d)))?"
    r"(?P<digits>(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![.\w])\.\d+)"
    r"(?:(?P<exponent>[eE][-+]?\d{1,3})(?!\d)|/(?P<under>[1-9]\d{0,8})(?![\d/]))?",
    re.ASCII,
)
_AMOUNT = re.compile(r"-?(?:[$€£¥] ?\d[\d,]*|\d{1,3}(?:,\d{3})+)(?:\.\d+)?")
_WRAPPED = re.compile(
    r"(\*\*|\*|`{1,3}|\$\$|\$|\"|')(.+)\1|“(.+)”|\\\((.+)\\\)|\\\[(.+)\\\]"
    r"|<(?:answer|response)>(.+)</(?:answer|response)>",
    re.S,
)
_LEAD_IN = re.compile(
    r"\A(?:\*\*)?(?:the )?(?:final |correct )?answer(?: is:?|(?:\*\*)?:)(?:\*\*)? ", re.I
)
# "A" and "I" are words too, unless what follows could only follow an option.
_AS_A_WORD = re.compile(r"(?:'\w| (?!(?:is|and|or|because|since|as|was|seems|fits|but)\b)[a-z0-9])")
_LOWER_LETTER = re.compile(
    r"(?:\A\W*|\(|(?i:answer|option|choice)(?: is)?\W+)([a-z])(?:[.)*]+(?!\w)|\W*\Z)"
)
_MAX_DIGITS = 200


def _focus(text: str) -> str:
    """What is boxed, if anything is."""
    boxed = _BOXED.findall(text) if "\\" in text else ()
    return _LATEX_TEXT.sub(r"\1", boxed[-1] if boxed else text)


def last_number(text: str) -> str | None:
    """In one spelling for each value: $1,250.00 is 1250."""
    text = _LATEX_FRACTION.sub(r"\1/\2", _focus(text)).replace("−", "-")
    if re.fullmatch(r"\W*\d{1,3}( \d{3})+(\.\d+)?\W*", text):
        text = text.replace(" ", "")
    matches = list(_NUMBER.finditer(_GROUP_MARK.sub(",", text)))
    if not matches or len((match := matches[-1])["digits"]) > _MAX_DIGITS:
        return None
    value = Fraction(match["digits"].replace(",", "") + (match["exponent"] or ""))
    value = value / int(match["under"] or 1) + int(match["whole"] or 0)
    value = -value if match["sign"] else value
    return str(value) if value.denominator == 1 or abs(value) > 1e100 else f"{float(value):.12g}"


def last_option(text: str, options: Sequence[str]) -> str | None:
    text = _focus(text)
    if not all(len(option) == 1 and option.isalpha() for option in options):
        by_plain = {plain(option): option for option in sorted(options, key=len, reverse=True)}
        named = re.findall("|".join(map(_as_whole_words, by_plain)), _unmarked(text))
        return by_plain[named[-1]] if named else None
    letters = {option.upper(): option for option in options}
    found = [
        (match.start(), match[0])
        for match in re.finditer(r"(?<![0-9A-Za-z°'-])[A-Z](?![0-9A-Za-z+#]|[.-][A-Za-z])", text)
        if not _is_a_word(text, match)
    ]
    found += [(match.start(1), match[1].upper()) for match in _LOWER_LETTER.finditer(text)]
    return next((letters[letter] for _, letter in sorted(found)[::-1] if letter in letters), None)


def _is_a_word(text: str, letter: re.Match[str]) -> bool:
    before = text[max(0, letter.start() - 40) : letter.start()].rstrip(' *"')
    opens_a_sentence = before[-1:] in ("", ".", "!", "?", "\n")
    could_be = letter[0] == "I" or (letter[0] == "A" and opens_a_sentence)
    return could_be and bool(_AS_A_WORD.match(text, letter.end()))


def plain(text: str) -> str:
    """Without case, emphasis, quotation marks, "The answer is" and a final full stop."""
    text = " ".join(unicodedata.normalize("NFKC", _focus(text)).split())
    for _ in range(6):
        text = _LEAD_IN.sub("", text)
        text = text.removesuffix(".").strip() or text
        if wrapped := _WRAPPED.fullmatch(text):
            text = wrapped[wrapped.lastindex or 0].strip()
    return text.casefold().replace("’", "'")  # noqa: RUF001


def is_same(answer: str, target: str) -> bool:
    """Both are `plain`. An amount is the same however it is written, but 1.10 is not 1.1."""
    is_amount = _AMOUNT.fullmatch(answer) or _AMOUNT.fullmatch(target)
    are_numbers = all(re.fullmatch(r"[-$€£¥ \d,.]+", text) for text in (answer, target))
    return (
        last_number(answer) == last_number(target)
        if is_amount and are_numbers
        else answer == target
    )


def contains(text: str, target: str) -> bool:
    """As whole words or a whole number: 180 does not hold 18."""
    wanted, said = (
        re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", t) for t in (plain(target), _unmarked(text))
    )
    return bool(re.search(_as_whole_words(wanted), said))


def _unmarked(text: str) -> str:
    text = re.sub(r"\*\*|`", "", unicodedata.normalize("NFKC", text))
    return " ".join(text.split()).casefold().replace("’", "'")  # noqa: RUF001


def _as_whole_words(text: str) -> str:
    def edge(character: str, letter: str, digit: str) -> str:
        return (
            ""
            if not (character.isascii() and character.isalnum())
            else digit
            if character.isdigit()
            else letter
        )

    before = edge(text[:1], "(?<![a-z0-9])", r"(?<![a-z0-9])(?<!\d\.)")
    return before + re.escape(text) + edge(text[-1:], "(?![a-z0-9])", r"(?!\d|\.\d*[1-9])")
