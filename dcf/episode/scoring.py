"""Scoring, which is a step apart from play. Its calls are no part of an episode's spend."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from dcf.episode.calls import SCORING, Call, Source, Work
from dcf.episode.messages import Reply, Request
from dcf.episode.place import Place
from dcf.episode.records import Slot


@dataclass(frozen=True)
class Scores:
    by_name: dict[str, float]
    before_stages: tuple[float, ...] = ()
    """The main score of the proposal that each stage was given, where the task measures that."""


@dataclass
class EpisodeScoring:
    """What a task has at hand to score one episode."""

    slot: Slot
    source: Source
    placed: Callable[[Place, Request | Work, str], Call]
    scorer_revision: int
    scored: list[tuple[Any, float]] = field(default_factory=list)
    """Each decision that has been scored so far, with its score."""
    places: list[Place] = field(default_factory=list)

    async def call(self, item: str, key: str, content: Request | Work) -> tuple[Reply, bool]:
        """The reply, which all episodes with this item and key share, and whether it is new."""
        place = Place.of_scoring(item, key, self.scorer_revision)
        call = self.placed(place, content, SCORING)
        is_new = not self.source.has(call)
        if place not in self.places:
            self.places.append(place)
        return await self.source.answer(call), is_new
