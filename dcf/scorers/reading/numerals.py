"""The numbers in a text, each in one spelling: $1,250.00 is 1250."""

import re
from fractions import Fraction

from dcf.scorers.reading.mentions import Mention
from dcf.scorers.reading.spelling import normal

_MAX_DIGITS = 200
_REWRITES = (
    (r"\\[dt]?frac ?(?:\{ ?(-?\d+) ?\}|(\d)) ?(?:\{ ?(\d+) ?\}|(\d))", r" \1\2/\3\4"),
    (r"(?<=-) (?=\d{1,40}/)", ""),
    (r"(?<=\d)(?:\{,\}|,\\!|\\,|')(?=\d{3}(?!\d))", ","),
    (r"(?<=\d)\{,\}(?=\d)", ","),
    (r"(?<=\d) ?(?:\\times|\\cdot|[×x*·]) ?10\^[{(]?(-?\d{1,3})[})]?", r"e\1"),
    (r"\^\{?\\circ\}?", "°"),
    (r"\\(?=[$%])|\\left|\\right", ""),
    (r"\\[,;! ]|\\q?quad", " "),
    (r"<<[^<>\n]{1,200}+>>", ""),  # The calculator's notes in GSM8K.
    (r"(?<![\d.,/])(\d{1,3}) (\d{3})(?: (\d{3}))?(?: (\d{3}))?(?![\d/-]|\w)", r"\1\2\3\4"),
    (r"(?i)\b(?:negative|minus) (?=\d)(?<!\d minus )", "-"),
)
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_SCALES |= {"trillion": 10**12, "万": 10**4, "亿": 10**8}
_SHORT_SCALES = {"k": 10**3, "m": 10**6, "b": 10**9, "bn": 10**9}
_WHOLE = r"\d{1,3}(?:,\d{2}){0,9}(?:,\d{3}){1,70}(?!\d)|\d++"
_NUMBER = re.compile(
    r"(?P<sign>(?<![0-9A-Za-z)%}-])-)?(?P<money>[$€£¥₹])?(?<![0-9A-Za-z_])"
    r"(?:(?P<whole>\d{1,9}) {1,2}(?=\d{1,2}/\d{1,2}(?!\d)))?"
    r"(?:(?<![\d,(\[])(?P<comma>(?:\d{1,3}(?:\.\d{3}){1,9}|\d{1,9}),\d{1,2})(?![\d)\]]|,\d)"
    rf"|(?P<digits>(?:{_WHOLE})(?:\.\d++)?|(?<![.\w])\.\d++))"
    rf"(?:(?P<exponent>[eE][-+]?\d{{1,3}})(?!\d)|/(?!0)(?P<under>{_WHOLE})(?!\.?\d))?"
    rf"(?: ?(?P<scale>(?i:{'|'.join(_SCALES)}))(?![a-z])|(?P<short>bn|[kKMB])(?![A-Za-z]))?",
    re.ASCII,
)
_OPERATOR = r"(?:[+×÷^·/]|(?<!\*)\*(?!\*)|\\times|\\cdot|\\div|\\pm|±)"
_SYMBOL = r"(?:\\(?:pi|sqrt|[dt]?frac|ln|log|sin|cos|tan)|[π√]|\b(?:sqrt|pi)\b)"
_FORMULA_BEFORE = re.compile(
    rf"(?:[\w)}}%] ?{_OPERATOR}(?<![A-Za-z] \*) ?|(?:[\d)}}%]|\b[a-z]) ?- ?|\d ?x ?"
    rf"|{_SYMBOL}[ {{(]{{0,3}}"
    r"|\}\{|[_^]\{|\d[:.]|\w [<>≤≥] ?|[: ][<>≤≥]|\\[lg]eq? ?|[(\[] ?-?[\d./]{1,20}, ?)\Z"
)
_FORMULA_AFTER = re.compile(
    rf"%? ?(?:{_OPERATOR} ?[\d(\\{{$]|[-x] ?[$(]?\d|[-+] ?[a-z]\b|{_SYMBOL})|\^|[xyzi]\b|[:./]\d"
    r"|\(\d|!(?=[$}])|, ?-?[\d./]{1,20}[)\]]| ?[ap]\.?m\b"
    r"| (?:hours?|minutes?|feet|ft|pounds?|years?)(?: and)? \d{1,2} (?:min|sec|inch|oun|month)"
)
_RANGE = re.compile(r" to \W?\d")
_NO_QUANTITY = re.compile(
    r"(?:(?i:\b(?:step|part|case|method|equation|round|agent|line) #?)|[A-Za-z]{2}\^\{?|\b[ms]\^\{?"
    r"|[A-Za-z]{2}-|(?im:^\W{0,4}confidence(?: level| score)?[*:]{1,3} ))\Z"
)
_LIST_MARK = re.compile(r"^[#* \t]{0,9}(\d{1,2})[.)]\*{0,2} +\S", re.M)

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: n for n, word in enumerate(_SMALL.split())}
_WORDS |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_UNIT, _SCALE = f"(?:{'|'.join(_WORDS)})\\b", "(?:hundred|thousand|million|billion)\\b"
_IN_WORDS = re.compile(
    rf"\b(?<!no )(?<!the )(?<!this )(?<!which )(?<!each )(?!one of)(?P<sign>(?:negative|minus) )?"
    rf"{_UNIT}(?:[ -]{_UNIT}| {_SCALE}(?: and {_UNIT})?){{0,12}}"
    r"(?P<part>[ -](?:half|thirds?|quarters?|fourths?|fifths?|point|and a half)\b)?",
    re.I,
)


def with_plain_numbers(text: str) -> str:
    text = normal(text)
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return text


def all_values(text: str) -> list[str | None]:
    """The value of every number in the text, even inside a formula."""
    return [_value(match) for match in _NUMBER.finditer(with_plain_numbers(text))]


def sole_value(text: str) -> str | None:
    """The value, if the text is one number and nothing else."""
    match = _NUMBER.fullmatch(with_plain_numbers(text).strip())
    return _value(match) if match else None


def numbers_in(text: str) -> list[Mention]:
    """The numbers in a text with plain numbers. Words count if stated, or if there is no digit."""
    marks = list(_LIST_MARK.finditer(text))
    listed = {mark.start(1) for mark in marks if len(marks) > 1 or mark[1] == "1"}
    mentions = []
    for match in _NUMBER.finditer(text):
        start, end = match.span()
        before = text[max(0, start - 30) : start]
        if start in listed or _NO_QUANTITY.search(before):
            continue
        is_a_range = _RANGE.match(text, end) and "from" not in before[-8:]
        is_part = _FORMULA_BEFORE.search(before) or _FORMULA_AFTER.match(text, end) or is_a_range
        is_part = is_part or (re.search(r"\d to \Z", before) and "from" not in before)
        mentions.append(Mention(start, end, None if is_part else _value(match)))
    in_words = [
        Mention(*match.span(), _of_words(match))
        for match in _IN_WORDS.finditer(text)
        if not mentions
        or re.search(r"(?:\bis|:|\*\*) ?\Z", text[max(0, match.start() - 5) : match.start()])
    ]
    return sorted([*mentions, *in_words], key=lambda each: each.start)


def _value(match: re.Match[str]) -> str | None:
    short = match["short"] or ""
    if len(match[0]) > _MAX_DIGITS:
        return None
    digits = (match["digits"] or "").replace(",", "")
    digits = digits or match["comma"].replace(".", "").replace(",", ".")
    value = Fraction(digits + (match["exponent"] or ""))
    value = value / int((match["under"] or "1").replace(",", "")) + int(match["whole"] or 0)
    value *= _SCALES.get((match["scale"] or "").lower(), 1)
    # Without a currency, 300K is a temperature and 2M a concentration.
    if short and (match["money"] or short.islower()):
        value *= _SHORT_SCALES[short.lower()]
    return _spelt(-value if match["sign"] else value)


def _of_words(match: re.Match[str]) -> str | None:
    total = current = 0
    for word in re.findall(r"\w+", match[0].lower()):
        current += _WORDS.get(word, 0)
        current *= _SCALES.get(word, 1)
        if _SCALES.get(word, 0) >= 1000:
            total, current = total + current, 0
    return None if match["part"] else str((total + current) * (-1 if match["sign"] else 1))


def _spelt(value: Fraction) -> str:
    return str(value) if value.denominator == 1 or abs(value) > 1e100 else f"{float(value):.15g}"
