"""A provider's prompt cache, played again for one episode."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from dcf.analysis.own_cache.prompts import Prompt
from dcf.episode.messages import Json
from dcf.models.base import Tokens

_USUAL_MINIMUM = 1024
_BLOCK_SIZES = (128, 64, 1)


@dataclass(frozen=True)
class CacheRules:
    """How one model caches."""

    keeps_only_marks: bool
    """It keeps a prefix only at a mark, and reports the write. Others keep every prefix."""
    minimum: int
    block_size: int

    @classmethod
    def of(cls, listing: Json, calls: Sequence[Tokens], takes_marks: bool) -> Self:
        """The listed rules, amended by what the server's counts show of it."""
        reads = [call.cached_tokens for call in calls if call.cached_tokens]
        written = [_marked_tokens(call) for call in calls if call.cache_write_tokens]
        listed_minimum = int(listing.get("prompt_cache_min_tokens", _USUAL_MINIMUM))
        return cls(
            keeps_only_marks=takes_marks or bool(written),
            minimum=min([listed_minimum, *reads, *written]),
            block_size=next(size for size in _BLOCK_SIZES if not any(n % size for n in reads)),
        )


class CacheUse(NamedTuple):
    """A call's tokens that are read from the cache, and written to it."""

    read: int = 0
    written: int = 0
    long_lived: int = 0
    """How many of the first tokens are kept for longer than usual, and so cost more to write."""

    @property
    def counts(self) -> dict[str, int]:
        """The use, as the fields of a call's record."""
        return {"cached_tokens": self.read, "cache_write_tokens": self.written}


class _Prefix(NamedTuple):
    characters: int
    tokens: int


_EMPTY = _Prefix(0, 0)


class Cache:
    """A cache that starts empty, and never misses or expires."""

    def __init__(self, rules: CacheRules) -> None:
        self._rules = rules
        self._texts: list[str] = []
        """The prompts so far, sorted, so that the one most like a new one is its neighbour."""
        self._prefixes: list[list[_Prefix]] = []
        """The prefixes of each text that are kept, the shortest first."""

    def use(self, prompt: Prompt, real: Tokens) -> CacheUse:
        whole = _Prefix(len(prompt.text), real.input_tokens or 0)
        shared, earlier = self._closest(prompt.text)
        kept = [prefix for prefix in earlier if prefix.characters <= shared]
        if self._rules.keeps_only_marks:
            return self._use_marks(prompt, real, kept, whole)
        self._keep(prompt.text, [*kept, whole])
        read = min(_tokens_up_to(shared, earlier), whole.tokens)
        read -= read % self._rules.block_size
        return CacheUse(read if read >= self._rules.minimum else 0)

    def _use_marks(
        self, prompt: Prompt, real: Tokens, kept: list[_Prefix], whole: _Prefix
    ) -> CacheUse:
        # Where the request has no mark, the server may have added one.
        end = prompt.marks[-1].end if prompt.marks else whole.characters
        marked = _marked_tokens(real)
        if real.cache_write_tokens is None and prompt.marks:
            marked = _tokens_up_to(end, [*kept, whole])
        if marked < self._rules.minimum:
            return CacheUse()
        read = min(marked, max(prefix.tokens for prefix in kept if prefix.characters <= end))
        known = sorted([*kept, _Prefix(end, marked)])
        at_marks = {mark: _tokens_up_to(mark.end, known) for mark in prompt.marks}
        new = [_Prefix(mark.end, n) for mark, n in at_marks.items() if n >= self._rules.minimum]
        self._keep(prompt.text, [*known, *new])
        long_lived = max((n for mark, n in at_marks.items() if mark.is_long_lived), default=0)
        return CacheUse(read, marked - read, min(long_lived, marked))

    def _closest(self, text: str) -> tuple[int, list[_Prefix]]:
        """The most characters that an earlier prompt shares with the text, and its prefixes."""
        place = bisect_left(self._texts, text)
        neighbours = range(len(self._texts))[max(0, place - 1) : place + 1]
        shared = [(_shared_length(self._texts[n], text), self._prefixes[n]) for n in neighbours]
        return max(shared, key=lambda pair: pair[0], default=(0, [_EMPTY]))

    def _keep(self, text: str, prefixes: list[_Prefix]) -> None:
        start = end = bisect_left(self._texts, text)
        # A prompt replaces the one that it continues, so a conversation is held only once.
        if self._texts[end : end + 1] == [text]:
            end += 1
        elif start and text.startswith(self._texts[start - 1]):
            start -= 1
        self._texts[start:end] = [text]
        self._prefixes[start:end] = [sorted(dict.fromkeys(prefixes))]


def _marked_tokens(call: Tokens) -> int:
    """The tokens up to the last mark. Their sum is the same whether they were read or written."""
    return (call.cached_tokens or 0) + (call.cache_write_tokens or 0)


def _shared_length(earlier: str, text: str) -> int:
    if text.startswith(earlier):
        return len(earlier)
    return bisect_left(
        range(len(earlier)), True, key=lambda n: not text.startswith(earlier[: n + 1])
    )


def _tokens_up_to(characters: int, known: Sequence[_Prefix]) -> int:
    """The tokens in a prefix, interpolated between the known prefixes on either side of it."""
    place = bisect_left(known, (characters, 0))
    if place == len(known):
        return known[-1].tokens
    before, after = known[place - 1], known[place]
    if after.characters == characters:
        return after.tokens
    share = (characters - before.characters) / (after.characters - before.characters)
    return round(before.tokens + share * (after.tokens - before.tokens))
