"""What a condition is told in a sample episode, and how that differs between two conditions."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import NamedTuple

from dcf.episode.calls import SCORING, Call
from dcf.episode.messages import PLACEHOLDER, Request
from dcf.report.page_parts import Line
from dcf.run.planning.rehearsal import sample_episode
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

    def closest(self, turns: Sequence["_Turn"]) -> "_Turn":
        """The one that shares most of its text, or an empty one if none shares any."""

        def shared(other: _Turn) -> int:
            return sum(map(len, {*self.lines} & {*other.lines})) * (other.heading == self.heading)

        return max([_Turn(self.heading), *turns], key=shared)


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

    def text(self, marked: bool) -> str:
        return "\n".join(
            line
            for turn in self.turns
            for line in (f"[{turn.heading}]", *(self._marked(turn) if marked else turn.lines))
        )

    def changes_from(self, baseline: "SamplePrompts") -> Iterator[Line]:
        was = [turn for turn in baseline.turns if turn not in self.turns]
        now = [turn for turn in self.turns if turn not in baseline.turns]
        pairs = [(turn.closest(was), turn) for turn in now]
        paired = {old for old, _ in pairs}
        pairs = [(turn, turn.closest(now)) for turn in was if turn not in paired] + pairs
        # A change to a turn that comes at every decision is shown once.
        changes = dict.fromkeys(tuple(self._changes(baseline, *pair)) for pair in pairs)
        return (line for lines in changes for line in lines)

    def _changes(self, baseline: "SamplePrompts", old: _Turn, new: _Turn) -> list[Line]:
        removed, added = baseline._telling(old, new, self), self._telling(new, old, baseline)
        lines: list[Line] = []
        for kind, a, b, c, d in SequenceMatcher(None, old.lines, new.lines, False).get_opcodes():
            if kind != "equal":
                lines += (Line(f"- {text}", "removed") for text in removed[a:b] if text.strip())
                lines += (Line(f"+ {text}", "added") for text in added[c:d] if text.strip())
        is_apart = bool(lines) and new.heading not in _ACTORS_ROLES
        return [Line(f"[{new.heading}]", "verbatim")] * is_apart + lines

    def _telling(self, turn: _Turn, counterpart: _Turn, other: "SamplePrompts") -> list[str]:
        """The marked lines, with a blank for any that the other condition could be sent as well.

        A judge, for one, sees the same candidates in another order under each condition.
        """
        turns = (*other.turns, *other.other_turns) if counterpart.lines else ()
        theirs = {line for each in turns for line in each.lines}
        return [
            "" if marked != line and line in theirs else marked
            for line, marked in zip(turn.lines, self._marked(turn), strict=True)
        ]

    def _marked(self, turn: _Turn) -> list[str]:
        """A line is made up unless other replies leave it in its place."""
        fixed = {place for each in self.other_turns for own in _places(each) for place in own}
        return [
            f"{line} {_MARK}" if line.strip() and (PLACEHOLDER in line or not own & fixed) else line
            for line, own in zip(turn.lines, _places(turn), strict=True)
        ]


def _places(turn: _Turn) -> list[set[tuple[str, int, str]]]:
    """Each line with its number from either end, since a reply may change how many there are."""
    return [
        {(turn.heading, number - end, line) for end in (0, len(turn.lines))}
        for number, line in enumerate(turn.lines)
    ]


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
