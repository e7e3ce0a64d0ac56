"""Reading rules 2, which took the last number or option. Old runs need them: never change it."""

import re
import unicodedata
from collections.abc import Sequence
from fractions import Fraction

_BOXED = re.compile(r"\\(?:boxed|fbox)\s*\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}")
_LATEX_TEXT = re.compile(r"\\(?:text|textbf|mathrm|mathbf)\s*\{([^{}]*)\}")
_REWRITES = (
    (r"\\[dt]?frac\s*(?:\{\s*(-?\d+)\s*\}|(\d))\s*(?:\{\s*(\d+)\s*\}|(\d))", r" \1\2/\3\4"),
    (r"(?<=-) (?=\d+/)", ""),
    (r"(?<=\d)(?:\{,\}|,\\!|\\,|[\xa0\u2009\u202f'])(?=\d{3}(?!\d))", ","),
    (r"(?<![\d.,/])(\d{1,3}) (\d{3})(?: (\d{3}))?(?: (\d{3}))?(?![\d,/-]|\w)", r"\1\2\3\4"),
    (r"(?<=\d)\s*(?:\\times|\\cdot|[×x*])\s*10\^\{?(-?\d{1,3})\}?", r"e\1"),
)
_PLAIN_SIGNS = str.maketrans("−–０１２３４５６７８９", "--0123456789")  # noqa: RUF001
_WHOLE = r"\d{1,3}(?:,\d{3})+(?!\d)|\d+"
_NUMBER = re.compile(
    r"(?P<sign>(?<![0-9A-Za-z)%])-(?:\\?[$€£¥])?|(?<![0-9A-Za-z^])(?<!\^\{))"
    r"(?:(?P<whole>\d{1,9}) +(?=\d{1,2}/\d{1,2}(?!\d)))?"
    rf"(?P<digits>(?:{_WHOLE})(?:\.\d+)?|(?<![.\w])\.\d+)"
    rf"(?:(?P<exponent>[eE][-+]?\d{{1,3}})(?!\d)|/(?!0)(?P<under>{_WHOLE})(?![\d/]))?",
    re.ASCII,
)
_ROOT_BEFORE = re.compile(r"(?:sqrt|√)[\s{(]*\Z|\\[dt]?frac\{.*\}\{\Z")
_SYMBOL_AFTER = re.compile(r"\s*(?:\^(?!\{?\\circ)|\\pi\b|π|\\sqrt|√)")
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
    r"(?:\A\W*|(?<!\w)\(|(?i:answer|option|choice)(?: is)?\W+)([a-z])(?:[.)*]+(?!\w)|\W*\Z)"
)
# An option's own text, as in "B) Vitamin D", names no other option.
_LABEL = re.compile(
    r"(?<!\w)([A-Z][.):]\**) (?!.*\b(?i:actually|wait|no|not|but|rather|or|so|is)\b)"
    r"(?:[A-Za-z][\w.]* ?){1,4}(?=\**$)",
    re.M,
)
_MAX_DIGITS = 200


def _focus(text: str) -> str:
    """What is boxed, if anything is."""
    boxed = _BOXED.findall(text) if "\\" in text else ()
    return _LATEX_TEXT.sub(r"\1", boxed[-1] if boxed else text)


def last_number(text: str) -> str | None:
    """In one spelling for each value: $1,250.00 is 1250. A root or a power is no such number."""
    return next(reversed(_numbers(_focus(text))), None)


def _numbers(text: str) -> list[str | None]:
    text = text.translate(_PLAIN_SIGNS)
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return [_value(match, text) for match in _NUMBER.finditer(text)]


def _value(match: re.Match[str], text: str) -> str | None:
    before = text[max(0, match.start() - 30) : match.start()]
    if (
        len(match[0]) > _MAX_DIGITS
        or _ROOT_BEFORE.search(before)
        or _SYMBOL_AFTER.match(text, match.end())
    ):
        return None
    value = Fraction(match["digits"].replace(",", "") + (match["exponent"] or ""))
    value = value / int((match["under"] or "1").replace(",", "")) + int(match["whole"] or 0)
    value = -value if match["sign"] else value
    return str(value) if value.denominator == 1 or abs(value) > 1e100 else f"{float(value):.12g}"


def last_option(text: str, options: Sequence[str]) -> str | None:
    text = _focus(text)
    if not all(len(option) == 1 and option.isalpha() for option in options):
        by_plain = {
            plain(option).replace("_", " "): option
            for option in sorted(options, key=len, reverse=True)
        }
        named = re.findall(
            "|".join(map(_as_whole_words, by_plain)), _unmarked(text).replace("_", " ")
        )
        return by_plain[named[-1]] if named else None
    text = _LABEL.sub(r"\1", text)
    letters = {option.upper(): option for option in options}
    found = [
        (match.start(), match[0])
        for match in re.finditer(
            r"(?<![0-9A-Za-z°'-])(?<![A-Z]\.)[A-Z](?![0-9A-Za-z+#]|[.-][A-Za-z])", text
        )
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


def as_amount(text: str) -> str:
    """$1,250 as 1250, and any other text as it is."""
    return (last_number(text) or text) if _AMOUNT.fullmatch(text) else text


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
    if re.fullmatch(r"-?[$€£¥]?[\d,./]*\d", wanted := plain(target)) and len(_numbers(wanted)) == 1:
        return last_number(wanted) in _numbers(text)
    return bool(re.search(_as_whole_words(wanted), _unmarked(text)))


def _unmarked(text: str) -> str:
    text = re.sub(r"\*\*|`", "", unicodedata.normalize("NFKC", text))
    return " ".join(text.split()).casefold().replace("’", "'")  # noqa: RUF001


def _as_whole_words(text: str) -> str:
    """Scripts without case, such as Chinese, have no spaces between words."""
    before, after = (edge.isdigit() or edge.islower() for edge in (text[:1], text[-1:]))
    return r"(?<!\w)" * before + re.escape(text) + r"(?!\w)" * after
