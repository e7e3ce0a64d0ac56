"""choice: the option that the reply states is the target."""

import re
import string
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

from dcf.errors import suggestion
from dcf.scorers.base import Item, Scorer
from dcf.scorers.reading.endings import is_unfinished
from dcf.scorers.reading.letters import is_offered, letters_in
from dcf.scorers.reading.mentions import Grammar, Mention, is_denied, read_mentions
from dcf.scorers.reading.numerals import numbers_in
from dcf.scorers.reading.spelling import as_whole_words, normal, plain
from dcf.scorers.reading.statements import Found, by_precedence, statements

_MOST_OPTIONS = 100
_FEWEST_LETTERS = 8
_FIELD = re.compile(r"(?:\{\{ *)?(?:item\.)?([\w .]+?)(?: *\}\})?")
_AFTER_A_DETERMINER = re.compile(
    r" (?!(?:is|and|or|because|since|as|but|it|s?he|the[yr]?e?|that|this|we|you)\b)[a-z0-9]"
)
_ENDORSEMENT = re.compile(
    r"(?:[*$)]{0,4}(?: \([^()\n]{1,60}\)|,[^,\n.]{1,60},)?|[*]{0,2}[.):][^\n.]{1,60}?)"
    r" (?:is|seems|must be) (?:(?!part|only)\w+ly |indeed |therefore |still )?"
    r"(?:(?:correct|right)\b(?! (?:in|for|only|if|that|about|but|when)\b)"
    r"|the (?:\w+ ){0,2}(?:answer|option|choice|one)\b(?<!wrong answer)(?<!wrong one))"
    r"(?<!incorrect answer)"
    r"|\*{0,2}(?=[.):])[^\n]{0,120}?(?:[✓✔✅]|[-—:().→*] ?\*{0,2}[Cc]orrect(?! [a-z]|\w))"
)
_GRAMMAR = partial(
    Grammar,
    opener=re.compile(r"[*$\"]{0,3}(?:[.!:,;)。]| [-—] |[ \t]*(?:\n|\Z))"),
    endorsement=_ENDORSEMENT,
)
_OPPOSITES = re.compile(r"(\w+) (?:in|un|im|non-?)\1|true false|false true")
_TRUTHS = {"yes": "true", "no": "false"}

Options = Mapping[str, str]
"""Each option, with its text where that is known."""


class ChoiceScorer(Scorer):
    is_comparable = True
    own_settings = ("choices",)

    def find(self, text: str, item: Item) -> Found:
        options, text = self._options(item), normal(text)
        grammar = _grammar(tuple(options))
        found = read_mentions(text, grammar)
        if found.answer and not found.guessed:
            return found
        return _by_its_text(text, options) or _opposite(text, options, grammar) or found

    def read_target(self, target: Any, item: Item) -> str:
        options = self._options(item)
        spellings = {plain(text): option for option, text in options.items() if text}
        spellings |= {_TRUTHS[_bare(o)]: o for o in options if _bare(o) in _TRUTHS}
        spellings |= {_bare(option): option for option in options}
        labelled = re.fullmatch(r"\(?(\w)[.):] (?![A-Z]\b[.)]?\Z).+", str(target).strip())
        for spelling in (_bare(target), plain(str(target)), labelled and _bare(labelled[1])):
            if spelling in spellings:
                return spellings[spelling]
        raise ValueError(
            f"{target!r:.60} is not one option. {suggestion(str(target), options)} "
            "Where any of several is right, give a list, in JSON Lines"
        )

    def made_up_answer(self, item: Item, number: int) -> str:
        options = list(self._options(item))
        return options[number % len(options)]

    def _options(self, item: Item) -> Options:
        listed, target = self.settings.choices, _label(_listed(item.target)[0])
        if len(listed) == 1 and (own := _field(item, listed[0])) is not None:
            return _own_options(own, target)
        if all(len(option) == 1 for option in listed):
            # Some data sets letter the options of most items, and number those of the rest.
            listed = tuple(o for o in listed if o.isdigit() == _bare(target).isdigit()) or listed
        return dict.fromkeys((o.upper() if len(o) == 1 else o for o in listed), "")


def usual_choices(targets: Sequence[Any]) -> tuple[str, ...]:
    """The default options: letters, or else the distinct targets. The hash covers them."""
    given = (_label(each) for target in targets for each in _listed(target))
    distinct = sorted({each.casefold().strip("().*") for each in given} - {""})
    letters = [each.upper() for each in distinct if each in set(string.ascii_lowercase)]
    if len(letters) > len(distinct) / 2:
        count = max(_FEWEST_LETTERS, string.ascii_uppercase.index(letters[-1]) + 1)
        has_digits = set(distinct) & set("123456789")
        return (*string.ascii_uppercase[:count], *("123456789" if has_digits else ""))
    if not 0 < len(distinct) <= _MOST_OPTIONS:
        raise ValueError("its targets are no set of options. List them as `task.choices`.")
    return tuple(distinct)


def places_as_letters(targets: Sequence[Any]) -> list[Any]:
    """The targets with 0 to 3 as A to D, as in MMLU. Only a 0 shows where the count starts."""
    letters = {str(place): letter for place, letter in enumerate(string.ascii_uppercase)}
    given = list(map(_label, targets))
    are_places = "0" in given and set(given) <= letters.keys()
    return [letters[each] for each in given] if are_places else list(targets)


def _listed(target: Any) -> list[Any]:
    return target if isinstance(target, list) and target else [target]


def _label(value: Any) -> str:
    is_whole = isinstance(value, float) and value.is_integer()
    return "" if value is None else " ".join(str(int(value) if is_whole else value).split())


def _bare(value: Any) -> str:
    return plain(_label(value)).strip("().*").replace("_", " ")


def _field(item: Item, reference: str) -> Any:
    """The value of a field, given its name or a path such as choices.label."""
    named = _FIELD.fullmatch(reference)
    value: Any = item.fields
    for key in (named[1] if named else "").split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _own_options(given: Any, target: str) -> Options:
    if isinstance(given, str):
        given = [part.strip("[]'\" ") for part in re.split("[,;|]", given)]
    if isinstance(given, list) and all(isinstance(each, dict) for each in given):
        given = {each.get("label"): each.get("text") for each in given}
    if isinstance(given, dict) and isinstance(given.get("label"), list):
        given = dict(zip(given["label"], given.get("text") or given["label"], strict=False))
    if isinstance(given, list):
        letters = list(string.ascii_uppercase[: len(given)])
        is_lettered = _bare(target).upper() in letters and target not in map(_label, given)
        given = dict(zip(letters if is_lettered else given, given, strict=False))
    if not isinstance(given, dict) or len(given) < 2 or not all(map(_label, given)):
        raise ValueError("the field under `choices` holds no list of options")
    return {_label(option): _label(text) for option, text in given.items()}


@lru_cache(maxsize=256)
def _grammar(options: tuple[str, ...]) -> Grammar:
    if all(len(option) == 1 and option in string.ascii_letters for option in options):
        letters = partial(letters_in, {option.upper(): option for option in options})
        return _GRAMMAR(letters, is_offered=partial(is_offered, _ENDORSEMENT), has_texts=True)
    if all(option.isdecimal() for option in options):
        return _GRAMMAR(partial(_numbers, options))
    named = {_bare(option) or option: option for option in sorted(options, key=len, reverse=True)}
    if named.keys() == set(_TRUTHS.values()):
        named |= {word: named[truth] for word, truth in _TRUTHS.items()}
    pattern = "|".join(f"({as_whole_words(name)})".replace(r"\ ", "[ _]") for name in named)
    return _GRAMMAR(partial(_words, re.compile(pattern, re.I), list(named.values())))


def _numbers(options: Sequence[str], text: str) -> list[Mention]:
    # Here "2) Oxygen" names an option, and is no step in a list, and 4/5 is 4.
    unlisted = re.sub(r"(?<=\d)[.)](?= )", ":", text)
    unlisted = re.sub(rf"(?<=\d)(?:/| out of ){options[-1]}\b", lambda m: " " * len(m[0]), unlisted)
    return [each for each in numbers_in(unlisted) if each.value in options]


def _words(pattern: re.Pattern[str], options: Sequence[str], text: str) -> list[Mention]:
    return [
        Mention(*match.span(), options[(match.lastindex or 1) - 1])
        for match in pattern.finditer(text)
        if match[0].lower() != "no" or not _AFTER_A_DETERMINER.match(text, match.end())
    ]


def _by_its_text(text: str, options: Options) -> Found | None:
    """The option whose text the reply states in place of its letter."""
    stated = [text[each.start : each.end] for each in by_precedence(statements(text))[:1]]
    said = plain((stated or [text])[0])
    named = [option for option, own in options.items() if own and plain(own) == said]
    return Found(named[0]) if len(named) == 1 else None


def _opposite(text: str, options: Options, grammar: Grammar) -> Found | None:
    """The other of two opposite options, where the reply denies one, as in "not valid"."""
    names = sorted(options, key=len)
    if _OPPOSITES.fullmatch(" ".join(names).lower()):
        mentions = grammar.mentions(text)
        if not mentions or is_unfinished(text[mentions[-1].end :]):
            return None
        if len({m.value for m in mentions}) == 1 and all(is_denied(text, m) for m in mentions):
            return Found(next(name for name in names if name != mentions[0].value), guessed=True)
    return None
