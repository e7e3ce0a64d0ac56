"""vote: the draft and more samples of the same request. The commonest decision wins."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import ClassVar

from dcf.episode.conversation import Proposal
from dcf.episode.stage import Context, Models, Samples, Stage, side_by_side


class Vote(Stage):
    """The draft and more samples of the same request. The commonest decision wins."""

    n: Samples
    """Samples, the draft included."""
    model: Models = ()
    """Models that take the further samples in turn."""

    shorthand: ClassVar = "n"
    compares_answers: ClassVar = True

    @property
    def plain_samples(self) -> int | None:
        return None if self.model else self.n

    async def __call__(self, context: Context, draft: Proposal) -> Proposal | None:
        return plurality(await samples(context, draft, self.n, self.model))


async def samples(
    context: Context, draft: Proposal, count: int, models: Sequence[str], role: str = "sample"
) -> list[Proposal | None]:
    """The draft and the further samples, with None for an invalid one."""
    further = await side_by_side(
        context.branch(role, is_beside_the_last=index > 1).decide(
            role=role, model=model_of(index, models)
        )
        for index in range(1, count)
    )
    return [None if draft.effect is None else draft, *further]


def model_of(index: int, models: Sequence[str]) -> str | None:
    """The model of a sample, or None for the actor's own, which always makes the draft."""
    return models[(index - 1) % len(models)] if index and models else None


def plurality(proposals: Iterable[Proposal | None]) -> Proposal | None:
    """The commonest proposal. An invalid sample abstains, and ties go to the earliest."""
    votes = Counter(filter(None, proposals))
    return max(votes, key=votes.__getitem__, default=None)
