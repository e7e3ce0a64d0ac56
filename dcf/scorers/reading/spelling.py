"""One spelling for text that differs only in how it is typeset."""

import re
import unicodedata

_SIGNS = str.maketrans("−–‐‑’⁄", "----'/")  # noqa: RUF001
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_RAISED = re.compile("[⁰¹²³⁴-⁹⁻]+")
_VULGAR = re.compile("(?=[¼-¾⅐-⅞])")
_LATEX_TEXT = re.compile(r"\\(?:text|textbf|textit|mathrm|mathbf|mbox) ?\{([^{}]{0,200}+)\}")
_WRAPPED = re.compile(
    r"(\*\*|\*|`{1,3}|\$\$|\$|\"|')(.+)\1|“(.+)”|\\\((.+)\\\)|\\\[(.+)\\\]|\\boxed\{(.+)\}"
    r"|<response>(.+)</response>",
    re.S,
)


def normal(text: str) -> str:
    """The text with plain digits, dashes and spaces, and without LaTeX's font commands."""
    if not text.isascii():
        text = _INVISIBLE.sub("", text)
        # Normalising alone would turn 5½ into 51/2, and 10² into 102.
        text = _VULGAR.sub(" ", _RAISED.sub(r"^\g<0>", text))
        text = unicodedata.normalize("NFKC", text).translate(_SIGNS)
    return _LATEX_TEXT.sub(r"\1", text.replace("\r\n", "\n"))


def plain(text: str) -> str:
    """The normal text without case, emphasis, quotation marks and a final full stop."""
    text = " ".join(normal(text).split())
    for _ in range(6):
        text = text.removesuffix(".").removesuffix("。").strip() or text
        if wrapped := _WRAPPED.fullmatch(text):
            text = wrapped[wrapped.lastindex or 0].strip()
    return text.casefold()


def as_whole_words(text: str) -> str:
    """A pattern that matches the text, but not inside a longer word."""
    before = r"(?<![^\W_])" if _is_set_off_by_spaces(text[0]) else ""
    after = r"(?![^\W_])" if _is_set_off_by_spaces(text[-1]) else ""
    return before + re.escape(text) + after


def _is_set_off_by_spaces(character: str) -> bool:
    # Scripts without case, such as Chinese, have no spaces between words.
    return character.isdigit() or character.lower() != character.upper()
