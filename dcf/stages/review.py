"""review: the decision is provisional, and the answer to the review is executed."""

from typing import ClassVar

from dcf.episode.conversation import Proposal
from dcf.episode.settings import Sampling
from dcf.episode.stage import Context, Rounds, Stage
from dcf.files.spec import Names

_REVIEW = """\
{% for text in shown %}
{{ text }}

{% endfor %}
{{ instruction or "Review your answer." }} You may keep it or change it. Give your final \
answer in full, in the same format.
"""
_REVIEWER_SYSTEM = """\
You review someone's answer to a task. Say briefly whether you would keep or change it, \
and why. They decide.
"""
_REVIEWER_REQUEST = """\
The task:
{% if system %}
{{ system }}

{% endif %}
{{ task.prompt }}

Their answer:
{{ task.reply }}
"""
_ADVICE = """\
A reviewer, who knows only what you know, advises:
{{ advice }}
"""


class Review(Stage):
    """The decision is first provisional, and the answer to the review is executed."""

    instruction: str = ""
    """What the model is asked to do with its provisional decision."""
    aids: Names = ()
    """What the review shows: one of the task's own aids, or an extension."""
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

    wording: ClassVar = {
        "review": _REVIEW,
        "reviewer_system": _REVIEWER_SYSTEM,
        "reviewer_request": _REVIEWER_REQUEST,
        "advice": _ADVICE,
    }
    needs_a_decision: ClassVar = True

    @property
    def templates(self) -> set[str]:
        return set(self.wording) if self.reviewer else {"review"}

    async def __call__(self, context: Context, draft: Proposal) -> Proposal | None:
        proposal = draft
        for _ in range(self.rounds):
            if self.when and not context.holds(self.when, proposal):
                break
            shown = {name: await context.aid(name, proposal) for name in self.aids}
            if self.reviewer:
                shown["advice"] = await self._advice(context, proposal)
            note = context.say(
                "review",
                proposal,
                shown=[text for text in shown.values() if text],
                instruction=context.fill(self.instruction, proposal),
            )
            answer = await context.decide(
                note, role="review", model=self.model, after=proposal, shown=shown
            )
            if answer is None:
                return None if proposal is draft else proposal
            if answer == proposal:
                return answer
            proposal = answer
        return proposal

    async def _advice(self, context: Context, proposal: Proposal) -> str:
        text = await context.ask_as(
            "reviewer", proposal, model=self.reviewer, sampling=self.reviewer_sampling
        )
        return text and context.say("advice", proposal, advice=text)
