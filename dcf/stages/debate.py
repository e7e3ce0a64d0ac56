"""debate: each agent drafts, then sees the others' latest and answers again. A vote ends it."""

from typing import Annotated, ClassVar

from pydantic import Field

from dcf.episode.conversation import Proposal
from dcf.episode.stage import Context, Models, Rounds, Stage, side_by_side
from dcf.files.spec import Integer
from dcf.stages.vote import model_of, plurality, samples

_DEBATE = """\
Others answered the same task as follows.
{% for text in others %}

Answer {{ loop.index }}:
{{ text }}
{% endfor %}

{{ instruction or "Weigh their answers against yours." }} You may keep it or change it. \
Give your answer in full, in the same format.
"""


class Debate(Stage):
    """Each agent drafts, then sees the others' latest and answers again. A vote ends it."""

    agents: Annotated[Integer, Field(ge=2, le=16)] = 3
    rounds: Rounds = 1
    instruction: str = ""
    """What each agent is asked to do with the others' decisions."""
    model: Models = ()
    """Models that play the agents after the first, in turn."""

    wording: ClassVar = {"debate": _DEBATE}
    shorthand: ClassVar = "agents"
    compares_answers: ClassVar = True

    @property
    def templates(self) -> set[str]:
        return {"proposal", *self.wording}

    async def __call__(self, context: Context, draft: Proposal) -> Proposal | None:
        drafts = await samples(context, draft, self.agents, self.model, role="debater")
        # An agent with no valid draft sits out.
        latest = {agent: proposal for agent, proposal in enumerate(drafts) if proposal}
        if len(latest) < 2:
            return plurality(latest.values())

        async def answer(branch: Context, agent: int) -> Proposal:
            own = latest[agent]
            others = [proposal for other, proposal in latest.items() if other != agent]
            note = context.say(
                "debate",
                own,
                others=[context.say("proposal", proposal) for proposal in others],
                instruction=context.fill(self.instruction, own),
            )
            model = model_of(agent, self.model)
            new = await branch.decide(note, role="debater", model=model, after=own, about=others)
            return new or own

        for _ in range(self.rounds):
            answers = await side_by_side(
                answer(context.branch("round", is_beside_the_last=number > 0), agent)
                for number, agent in enumerate(latest)
            )
            latest = dict(zip(latest, answers, strict=True))
        return plurality(latest.values())
