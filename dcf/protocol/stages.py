"""The settings of each stage. As in `schema`, a default here is part of format 1."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from dcf.files.spec import Integer, Name, Names, OneOrMany, Spec
from dcf.protocol.sampling import Sampling

BUILT_IN_STAGES = ("review", "vote", "best_of", "debate", "plan")
MAX_STAGES = 8
DEFAULT_BUDGET = 16

Samples = Annotated[Integer, Field(ge=1, le=101)]
Rounds = Annotated[Integer, Field(ge=1, le=10)]
Models = Annotated[tuple[str, ...], OneOrMany]


class Review(Spec):
    """The decision is first provisional, and the answer to the review is executed."""

    instruction: str = ""
    """What the model is asked to do with its provisional decision."""
    aids: Names = ()
    """What the review shows: projection, posterior, expected_payoffs, or an extension."""
    reviewer: str | None = None
    """A model that advises before the actor answers. `self` means the actor's own model."""
    reviewer_sampling: Sampling = Sampling()
    """`self` starts from the actor's settings, and another model from its `max_tokens`."""
    rounds: Rounds = 1
    """The most reviews of one decision. They end when one keeps it."""
    when: str | None = None
    """An expression over the draft and the public view. If it is false, nothing is paid for."""
    model: str | None = None
    """A model that answers the review in the actor's place."""


class Vote(Spec):
    """The draft and more samples of the same request. The commonest decision wins."""

    n: Samples
    """Samples, the draft included."""
    model: Models = ()
    """Models that take the further samples in turn."""


class BestOf(Spec):
    """A judge picks among the distinct samples."""

    n: Samples
    """Samples, the draft included."""
    judge: str = "self"
    """The model that picks. `self` means the actor's own."""
    instruction: str = ""
    """What the judge is asked to look for."""
    model: Models = ()
    """Models that take the further samples in turn."""


class Debate(Spec):
    """Each agent drafts, then sees the others' latest and answers again. A vote ends it."""

    agents: Annotated[Integer, Field(ge=2, le=16)] = 3
    rounds: Rounds = 1
    instruction: str = ""
    """What each agent is asked to do with the others' decisions."""
    model: Models = ()
    """Models that play the agents after the first, in turn."""


class Planning(Spec):
    """A planner writes free text, and the actor decides with it in view."""

    instruction: str = ""
    """What the planner is asked for."""
    model: str | None = None
    """The planner; by default the actor's own model."""


class OwnStage(Spec):
    """An async function, named under `extensions`."""

    name: Name
    calls: Annotated[Integer, Field(ge=0, le=1000)] = DEFAULT_BUDGET
    """Its budget of model calls for one decision. Past that, it fails."""
    models: Models = ()
    """Other models that it calls, so that they are checked and priced before the run."""


def _number_is(key: str) -> BeforeValidator:
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str | int) else value)


def _switch(value: Any) -> Any:
    word = str(value).casefold() if isinstance(value, str | bool) else ""
    if word in ("true", "yes", "on"):
        return {}
    return None if word in ("false", "no", "off", "none") else value


Switch = BeforeValidator(_switch)
StageSettings = Review | Vote | BestOf | Debate | Planning | OwnStage


class StageEntry(Spec):
    """One stage: its name, alone or with its settings."""

    review: Annotated[Review | None, Switch] = None
    vote: Annotated[Vote | None, _number_is("n")] = None
    best_of: Annotated[BestOf | None, _number_is("n")] = None
    debate: Annotated[Debate | None, _number_is("agents")] = None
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
        return {"own": {"name": name, **given} if isinstance(given, dict) else given}

    @model_validator(mode="after")
    def _just_one(self) -> "StageEntry":
        if sum(settings is not None for _, settings in self) != 1:
            raise ValueError("give one stage here, as in [{vote: 3}, {review: {rounds: 2}}].")
        return self

    @property
    def kind(self) -> str:
        built_in = (kind for kind in BUILT_IN_STAGES if getattr(self, kind))
        return self.own.name if self.own else next(built_in)

    @property
    def settings(self) -> StageSettings:
        settings: StageSettings = self.own or getattr(self, self.kind)
        return settings
