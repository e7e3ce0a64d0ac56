"""What a condition is told in a sample episode, and how that differs between two conditions."""

import difflib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from dcf.episode.calls import SCORING, Call
from dcf.episode.messages import PLACEHOLDER, Request
from dcf.report.page_parts import Line
from dcf.run.rehearsal import sample_episode
from dcf.store.manifest import Manifest

_MARK = "[made up]"
MADE_UP_NOTE = (
    "Prompts are shown for one sample episode, with made-up replies that are the same for every "
    f"condition. A line marked {_MARK} depends on those replies, so real episodes differ there."
)
_ACTORS_ROLES = ("system", "user", "tool")


class _Turn(NamedTuple):
    heading: str
    lines: tuple[str, ...] = ()


@dataclass(frozen=True)
class SamplePrompts:
    turns: list[_Turn]
    other_turns: list[_Turn]
    """The same episode with other replies, which shows the lines that depend on them."""
    samples: int
    """The most times that one request for a decision is sent."""

    @classmethod
    def of(cls, manifest: Manifest, condition: str) -> "SamplePrompts":
        calls, others = (sample_episode(manifest, condition, variant) for variant in (0, 1))
        sent = Counter(tuple(_turns_of(request)) for request in _decisions(calls))
        return cls(_turns(calls), _turns(others), max(sent.values()))

    @property
    def text(self) -> str:
        return "\n".join(
            line
            for turn in self.turns
            for line in (f"[{turn.heading}]", *map(self._marked, turn.lines))
        )

    def changes_from(self, baseline: "SamplePrompts") -> Iterator[Line]:
        """Lines that are added or removed, apart from any that only other replies would change."""
        was, now = baseline._lacking_in(self), self._lacking_in(baseline)
        for heading in was | now:
            old, new = was.get(heading, []), now.get(heading, [])
            hunks = [
                (*baseline._own(old[a:b], self, "removed"), *self._own(new[c:d], baseline, "added"))
                for kind, a, b, c, d in difflib.SequenceMatcher(None, old, new, False).get_opcodes()
                if kind != "equal"
            ]
            if any(hunks) and heading not in _ACTORS_ROLES:
                yield Line(f"[{heading}]", "verbatim")
            # A change to a turn that comes at every decision is shown once.
            yield from (line for hunk in dict.fromkeys(hunks) for line in hunk)

    def _lacking_in(self, other: "SamplePrompts") -> dict[str, list[str]]:
        """The lines of the turns that the other is not sent, by their heading."""
        lines: dict[str, list[str]] = {}
        for turn in dict.fromkeys(self.turns):
            if turn not in other.turns:
                lines.setdefault(turn.heading, []).extend(filter(str.strip, turn.lines))
        return lines

    def _own(
        self, lines: list[str], other: "SamplePrompts", style: Literal["added", "removed"]
    ) -> list[Line]:
        # A judge sees the same candidates in another order under each condition.
        return [
            Line(f"{'+' if style == 'added' else '-'} {self._marked(line)}", style)
            for line in lines
            if _has(self.other_turns, line) or not _has(other.other_turns, line)
        ]

    def _marked(self, line: str) -> str:
        is_fixed = PLACEHOLDER not in line and _has(self.other_turns, line)
        return line if is_fixed else f"{line} {_MARK}"


def _has(turns: list[_Turn], line: str) -> bool:
    return any(line in turn.lines for turn in turns)


def _requests(calls: list[Call]) -> Iterator[tuple[str, Request]]:
    for call in calls:
        request = getattr(call.content, "request", call.content)
        if isinstance(request, Request) and not request.relayed:
            yield call.role, request


def _decisions(calls: list[Call]) -> list[Request]:
    return [r for role, r in _requests(calls) if r.invalidity and role != SCORING]


def _turns(calls: list[Call]) -> list[_Turn]:
    """The actor's conversation, and then each distinct message to another role."""
    acting = max(_decisions(calls), key=lambda request: len(request.messages))
    apart = (
        turn
        for role, request in _requests(calls)
        if not request.invalidity or role == SCORING
        for turn in _turns_of(request, f", to the {role}")
    )
    return [*_turns_of(acting), *dict.fromkeys(apart)]


def _turns_of(request: Request, addressee: str = "") -> Iterator[_Turn]:
    for message in request.messages:
        if message.role == "assistant":
            yield _Turn("the model's decision")
        else:
            yield _Turn(message.role + addressee, tuple(message.content.split("\n")))
