"""Plain text as LaTeX that pdflatex can set with no package."""

import re
import unicodedata

from pylatexenc.latexencode import unicode_to_latex

from dcf.report.wording import RAISED_DIGITS

_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # A bracket or star that opens a row would be read as an argument of the \\ before it.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "×": r"$\times$",
    "±": r"$\pm$",
    "−": "$-$",
}
# Latin, Greek, punctuation, arrows and operators, less those whose macros need a package.
_SETTABLE = re.compile("[\xa1-\u017f\u0391-\u03c9\u2010-\u2030€™←-↕⇐-⇔∀-⊥]")
_NEED_A_PACKAGE = (
    "«»ÐÞðþĄąĐđĘęĮįŉŊŋŲų‑‚„∁∄∅∎∔∖∟∡∢∤∦∬∭∯∰∱∴∵∻∽∾≆≊≋≌≎≏≑≒≓≖≗≙≛≜≦≧≨≩≬≮≯≰≱≲≳≴≵≶≷≸≹≾≿⊀⊁⊈⊉⊊⊋⊏⊐⊚⊛⊝⊞⊟⊠⊡"  # noqa: RUF001
)
_MARKS = re.compile(f"([{RAISED_DIGITS}]+(?: [{RAISED_DIGITS}]+)*)")
_LOWER = str.maketrans(f"{RAISED_DIGITS} ", "0123456789,")
_BREAK = "\0"
_LONGEST_WORD = 24


def latex_text(line: str) -> str:
    """A character that the standard fonts lack is written as its code point."""
    line = re.sub(rf"\S{{{_LONGEST_WORD},}}", _breakable, unicodedata.normalize("NFC", line))
    escaped = "".join(
        rf"\textsuperscript{{{part.translate(_LOWER)}}}" if n % 2 else "".join(map(_escaped, part))
        for n, part in enumerate(_MARKS.split(line))
    )
    escaped = re.sub(r"(?<![\w\0-])-(?=[\d ])", "$-$", escaped).replace("--", "-{}-")
    return escaped.replace(_BREAK, r"\hspace{0pt}")


def _breakable(word: re.Match[str]) -> str:
    return _BREAK.join(re.findall(r"[^/_.=]{1,20}[/_.=]?|.", word[0]))


def _escaped(character: str) -> str:
    if character.isascii() or character in _ESCAPES:
        return _ESCAPES.get(character, character)
    if _SETTABLE.match(character) and character not in _NEED_A_PACKAGE:
        macro: str = unicode_to_latex(character, unknown_char_warning=False)
        if macro.isascii():
            return macro
    return f"{{[}}U+{ord(character):04X}{{]}}{_BREAK}"
