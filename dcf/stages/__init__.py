"""The built-in stages, one file each. A default or a wording there is part of the format."""

import itertools
import json
from collections.abc import Iterable
from typing import Annotated, Any, Self, get_args

from pydantic import BeforeValidator, model_validator

from dcf.episode.extensions import OwnStage
from dcf.episode.stage import Stage
from dcf.files.spec import Spec
from dcf.stages.best_of import BestOf
from dcf.stages.debate import Debate
from dcf.stages.plan import Planning
from dcf.stages.review import Review
from dcf.stages.vote import Vote

MAX_STAGES = 8


def _switch(value: Any) -> Any:
    word = str(value).casefold() if isinstance(value, str | bool) else ""
    if word in ("true", "yes", "on"):
        return {}
    return None if word in ("false", "no", "off", "none") else value


Switch = BeforeValidator(_switch)


class StageEntry(Spec):
    """One stage: its name, alone or with its settings."""

    review: Annotated[Review | None, Switch] = None
    vote: Vote | None = None
    best_of: BestOf | None = None
    debate: Debate | None = None
    plan: Annotated[Planning | None, Switch] = None
    own: OwnStage | None = None

    @model_validator(mode="before")
    @classmethod
    def _named(cls, data: Any) -> Any:
        data = {data: None} if isinstance(data, str) else data
        if not isinstance(data, dict) or len(data) != 1:
            return data
        ((name, settings),) = data.items()
        if name in cls.model_fields:
            return {name: {} if settings is None else settings}
        given = {"calls": settings} if isinstance(settings, str | int) else settings or {}
        if not isinstance(given, dict):
            return {"own": given}
        ours = {key: value for key, value in given.items() if key in ("calls", "models")}
        theirs = {key: given[key] for key in sorted(given.keys() - ours.keys())}
        return {"own": {"name": name, **ours, "settings": json.loads(json.dumps(theirs))}}

    @model_validator(mode="after")
    def _just_one(self) -> Self:
        if sum(stage is not None for _, stage in self) != 1:
            raise ValueError("give one stage here, as in [{vote: 3}, {review: {rounds: 2}}].")
        return self

    @property
    def name(self) -> str:
        return self.own.name if self.own else next(name for name, stage in self if stage)

    @property
    def stage(self) -> Stage:
        stage: Stage = next(stage for _, stage in self if stage)
        return stage


STAGES: dict[str, type[Stage]] = {
    name: get_args(field.annotation)[0]
    for name, field in StageEntry.model_fields.items()
    if name != "own"
}
STAGE_WORDING = {name: text for stage in STAGES.values() for name, text in stage.wording.items()}


def numbered(names: Iterable[str]) -> list[str]:
    """The names made distinct, so that a second vote is vote-2."""
    found: list[str] = []
    for name in names:
        candidates = (f"{name}-{n}" if n > 1 else name for n in itertools.count(1))
        found.append(next(each for each in candidates if each not in found))
    return found
