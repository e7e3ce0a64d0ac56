"""After a reply to a request that differed in noise, the episode goes on as the model saw it.

Later requests carry the text that the model saw, so that its signatures and caches hold. Where a
reply repeats a value from that text, such as a path, the agent gets its own value back.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from difflib import SequenceMatcher
from typing import Any

from dcf.agents.volatile import Volatile
from dcf.episode.messages import Json
from dcf.files.text import texts_in, with_texts
from dcf.secrets import Vault

_LONG = 6
"""A value of this length does not stand in a text by chance, even inside a word."""
_SHAPES = (r"(?s).+", r"[\w.:/-]*\w", r"[\w-]+", rf"\w{{{_LONG},}}", r"\d[\d.:/-]+\d")
"""The parts of a volatile value that a reply may repeat: all, a path, a word, or its figures."""
_SHORTEST = 3
_WORD = re.compile(r"[\w-]+(?:[.:/][\w-]+)*")
_LIKE_AN_ID = re.compile(r"\d|\btmp|[a-z][A-Z].*[a-z][A-Z]|\A[a-f]{6,}\Z|[\w-]{20}")
_MEASURE = re.compile(r"\d+\.\d{1,5}[a-z]{0,2}|\d+m?s")
_MOST_WORDS_ALIGNED = 5000
_STRUCTURE = ("type", "role", "name", "model")

_Spot = tuple[str, int]
"""A field of a request and, if that is a list, the position in it."""


class Takeover:
    """What one run of an agent has taken over."""

    def __init__(self, volatile: Volatile, vault: Vault) -> None:
        self._volatile = volatile
        self._vault = vault
        self._texts: dict[_Spot, dict[str, str]] = {}
        """By where they stand, the agent's texts, each with the one that the model saw."""
        self._said: dict[str, str] = {}
        """The texts of replies as the agent got them, each with the model's own."""
        self._own_values: dict[str, str] = {}
        self._seen_values: dict[str, str] = {}

    def for_the_model(self, body: Json) -> Json:
        if not self._texts:
            return body
        replaced = _replacing(self._seen_values)

        def seen(spot: _Spot, part: Any) -> Any:
            known = self._texts.get(spot, {})

            def text(own: str) -> str:
                if own in known or own in self._said:
                    return known.get(own) or self._said.get(own, "")
                # Some agents keep a whole conversation in one text, which grows.
                start = max((k for k in known if own.startswith(k + "\n")), key=len, default="")
                return known.get(start, "") + replaced(own[len(start) :])

            return with_texts(part, text)

        return {
            field: [seen((field, number), part) for number, part in enumerate(value)]
            if isinstance(value, list)
            else seen((field, 0), value)
            for field, value in body.items()
        }

    def for_the_agent(self, response: Json) -> Json:
        replaced = _replacing(self._own_values)

        def text(said: str) -> str:
            own = replaced(said)
            if own != said:
                self._said[own] = said
            return own

        restored: Json = self._vault.restored(response)
        return with_texts(restored, text) if self._own_values else restored

    def learn(self, own: Json, stored: Json) -> None:
        """Take over the texts in which a request differs from the stored one that was answered."""
        theirs = dict(_parts(stored))
        for spot, part in _parts(own):
            if spot not in theirs or part == theirs[spot] or _form(part) != _form(theirs[spot]):
                continue
            for mine, kept in zip(texts_in(part), texts_in(theirs[spot]), strict=True):
                if mine != kept and self._vault.hidden(mine) != kept:
                    seen = self._vault.restored(kept)
                    if self._texts.setdefault(spot, {}).get(mine) != seen:
                        self._texts[spot][mine] = seen
                        self._learn_values(mine, seen)

    def _learn_values(self, own: str, seen: str) -> None:
        first, second = self._volatile.mask(own), self._volatile.mask(seen)
        pairs = list(_differing_ids(first.text, second.text))
        if len(first.names) == len(second.names):
            for mine, theirs in zip(first.names, second.names, strict=True):
                pairs += _differing_parts(mine, theirs)
        for mine, theirs in pairs:
            if len(theirs) >= _LONG or not re.search(_as_pattern(theirs), own):
                self._own_values[theirs] = mine
            if len(mine) >= _LONG:
                self._seen_values[mine] = theirs


def _parts(body: Json) -> Iterator[tuple[_Spot, Any]]:
    for field, value in body.items():
        if field not in _STRUCTURE:
            for number, part in enumerate(value if isinstance(value, list) else [value]):
                yield (field, number), part


def _form(value: Any) -> Any:
    """A value without its free texts. Only parts of one form can be compared text by text."""
    if isinstance(value, dict):
        return [(key, each if key in _STRUCTURE else _form(each)) for key, each in value.items()]
    if isinstance(value, list):
        return list(map(_form, value))
    return isinstance(value, str)


def _differing_parts(own: str, seen: str) -> Iterator[tuple[str, str]]:
    for shape in _SHAPES:
        if re.split(shape, own) == re.split(shape, seen):
            for mine, theirs in zip(re.findall(shape, own), re.findall(shape, seen), strict=True):
                if mine != theirs and len(theirs) >= _SHORTEST:
                    yield mine, theirs


def words_in(text: str) -> list[str]:
    """The text's words. A path, an address or a time is one word."""
    return _WORD.findall(text)


def is_like_an_id(word: str) -> bool:
    return len(word) > _SHORTEST and bool(_LIKE_AN_ID.search(word)) and not _MEASURE.fullmatch(word)


def _differing_ids(own: str, seen: str) -> Iterator[tuple[str, str]]:
    """The ids that no pattern names, which stand in the same place in both texts."""
    mine, theirs = words_in(own), words_in(seen)
    pairs = list(zip(mine, theirs, strict=False)) if len(mine) == len(theirs) else []
    if not pairs and len(mine) + len(theirs) <= _MOST_WORDS_ALIGNED:
        for _, start, end, other, other_end in SequenceMatcher(None, mine, theirs).get_opcodes():
            if end - start == other_end - other:
                pairs += zip(mine[start:end], theirs[other:other_end], strict=True)
    in_both = set(mine) & set(theirs)
    for pair in dict.fromkeys(pairs):
        if in_both.isdisjoint(pair) and any(map(is_like_an_id, pair)):
            yield from (parts for parts in _differing_parts(*pair) if len(parts[1]) > _SHORTEST)


def _replacing(values: Mapping[str, str]) -> Callable[[str], str]:
    if not values:
        return str
    pattern = re.compile("|".join(map(_as_pattern, sorted(values, key=len, reverse=True))))
    return lambda text: pattern.sub(lambda found: values[found[0]], text)


def _as_pattern(value: str) -> str:
    text = re.escape(value)
    if len(value) >= _LONG:
        return rf"{text}(?!\d)" if value[-1].isdigit() else text
    return rf"(?:(?<![\w.])|(?<=\\[nt])){text}(?!\w|\.\d)"
