"""The text in a request that differs from run to run, and so is left out of comparisons."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from dcf.files.text import with_texts
from dcf.process.scratch import ROOM

# In a default pattern, only the named group is volatile. The agent gets its own `name` back where
# a reply repeats one. A `measure` is too likely to stand in a reply by chance.
_UUID = r"(?P<name>\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b)"
_LINE = r"(?:^|\n|\\n)"  # A tool's output may be quoted as JSON.
_TEST_RUNNERS = (
    r"(?:\d (?:passed|failed|skipped|errors?|warnings?|deselected|xfailed|xpassed|subtests passed)"
    r"|no tests ran) in (?P<measure>\d+\.\d+s(?: \(\d+:\d\d:\d\d\))?)",  # pytest
    r"(?P<measure>=+) (?:\d+ \w+, )*\d+ [\w ]+ in \0 ",  # Its padding follows the time's length.
    r" in \0 (?P<measure>=+)",
    r"Ran \d+ tests? in (?P<measure>\d+\.\d+s)",  # unittest
    rf"{_LINE}Time: {{8}}(?P<measure>[\d.]+ m?s(?:, estimated \d+ s)?)",  # Jest
    # Vitest
    r"Start at  (?P<measure>\d\d:\d\d:\d\d(?:\s|\\n)+Duration  [\d.]+m?s(?: \([^)\n]*\))?)",
    r"\d passing \((?P<measure>\d+m?s)\)",  # Mocha
    r"[#\u2139] duration_ms (?P<measure>[\d.]+)",  # Node
    rf"{_LINE}(?:ok  |FAIL)(?:\t|\\t)[\w./-]+(?:\t|\\t)(?P<measure>\d+\.\d+s)",  # Go
    r"filtered out; finished in (?P<measure>\d+\.\d+s)",  # Cargo
    r"Skipped: \d+, Time elapsed: (?P<measure>[\d.]+ s)",  # Maven
)
_CODING_AGENTS = (
    r"Chunk ID: (?P<measure>\w+)\nWall time: ",  # Codex
    r'"chunk_id\\*":\\*"(?P<measure>\w+)\\*",\\*"wall_time_seconds',
    r"\nWall time:? (?P<measure>[\d.]+) seconds\n",
    r'"wall_time_seconds\\*":(?P<measure>[\d.e-]+),\\*"(?:exit_code|session_id)',
    r"<current_date>(?P<name>[\d-]+)</current_date>",
    r"Today's date is (?P<name>\d{4}-\d\d-\d\d)\.",  # Claude Code
    r"\nRecent commits:\n(?P<name>[0-9a-f]{7,40}) ",
    r"/tool-results/(?P<name>\w+)\.",
    r"\n  Today's date: (?P<name>\w{3} \w{3} \d\d \d{4})\n",  # OpenCode
    r"/opencode/tool-output/(?P<name>\w+)",
)
_DEFAULTS = (*_TEST_RUNNERS, *_CODING_AGENTS, f"(?P<name>{ROOM})", _UUID)


@dataclass(frozen=True)
class Masked:
    text: str
    names: tuple[str, ...]
    """The volatile values that a reply may repeat."""
    uuids: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Volatile:
    patterns: tuple[str, ...]
    spared: tuple[str, ...] = ()
    """The texts of the task and the condition. A value that stands in one is no noise."""

    @classmethod
    def of(cls, setting: Sequence[str] | Literal[False]) -> "Volatile":
        """The patterns of an agent's `volatile`, and the default ones."""
        return cls(() if setting is False else (*setting, *_DEFAULTS))

    def sparing(self, texts: Iterable[str]) -> "Volatile":
        return Volatile(self.patterns, (*self.spared, *texts))

    def masked(self, value: Any) -> Any:
        """A JSON value without its volatile text."""
        return with_texts(value, lambda text: self.mask(text).text)

    def compared(self, value: Any) -> Any:
        """All that counts when requests are compared, which includes which UUIDs are the same."""
        uuids: list[str] = []

        def mask(text: str) -> str:
            masked = self.mask(text)
            uuids.extend(masked.uuids)
            return masked.text

        value = with_texts(value, mask)
        numbers: dict[str, int] = {}
        return [value, [numbers.setdefault(u, len(numbers)) for u in uuids]] if uuids else value

    def mask(self, text: str) -> Masked:
        return _mask(self, text)


def _value(match: re.Match[str]) -> str:
    return match[match.lastgroup or 0] if match.re.pattern in _DEFAULTS else match[0]


@lru_cache(maxsize=8192)  # Each request repeats the texts of the one before.
def _mask(volatile: Volatile, text: str) -> Masked:
    names: list[str] = []
    uuids: list[str] = []

    def blank(match: re.Match[str]) -> str:
        value = _value(match)
        # A short value may stand in those texts by chance, unless its surroundings do too.
        sought = match[0] if match.lastgroup == "measure" else value
        if not value or any(sought in text for text in volatile.spared):
            return match[0]
        if match.re.pattern not in _DEFAULTS:
            names.append(value)
            return "\0"
        if match.lastgroup == "name":
            names.append(value)
        if match.re.pattern == _UUID:
            uuids.append(value)
        start, end = match.span(match.lastgroup or 0)
        return f"{match.string[match.start() : start]}\0{match.string[end : match.end()]}"

    for pattern in volatile.patterns:
        text = re.sub(pattern, blank, text)
    return Masked(text, tuple(names), tuple(uuids))
