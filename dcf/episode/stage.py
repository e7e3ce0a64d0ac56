"""What every stage is."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import Field, model_validator

from dcf.episode.context import Context
from dcf.episode.conversation import Proposal
from dcf.files.spec import Integer, OneOrMany, Spec

Samples = Annotated[Integer, Field(ge=1, le=101)]
Rounds = Annotated[Integer, Field(ge=1, le=10)]
Models = Annotated[tuple[str, ...], OneOrMany]


class Stage(Spec):
    """How one decision is reached, from any number of model calls. Its fields are its settings.

    class Second(dcf.Stage):
        model: str | None = None
        wording = {"doubt": "Someone doubts this. Answer again."}

        async def __call__(self, context, draft):
            return await context.decide(context.say("doubt"), role="review", model=self.model)
    """

    wording: ClassVar[Mapping[str, str]] = {}
    """Its default templates. A kind of task, or a protocol, may word a built-in one otherwise."""
    shorthand: ClassVar[str | None] = None
    """The setting that a bare number gives, as in `vote: 3`."""
    needs_a_decision: ClassVar[bool] = False
    """Whether it is passed over after a draft that holds none."""
    replaces_draft: ClassVar[bool] = False
    compares_answers: ClassVar[bool] = False

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, data: Any) -> Any:
        return cls.in_full(data)

    @classmethod
    def in_full(cls, data: Any) -> Any:
        return {cls.shorthand: data} if cls.shorthand and isinstance(data, str | int) else data

    async def __call__(self, context: Context, draft: Proposal) -> Proposal | None:
        """The proposal to go on with. None is a failure, which leaves the draft."""
        raise NotImplementedError

    @property
    def templates(self) -> set[str]:
        """Those that it uses with these settings, and that the protocol's hash covers."""
        return set(self.wording)

    @property
    def plain_samples(self) -> int | None:
        """How many samples it takes, if all that it does is to vote among the actor's own."""
        return None
