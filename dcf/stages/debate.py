"""debate: each agent drafts, then sees the others' latest and answers again. A vote ends it."""

from dcf.episode.context import Context, side_by_side
from dcf.episode.conversation import Proposal
from dcf.protocol.stages import Debate
from dcf.stages.vote import model_of, plurality, samples


async def debate(settings: Debate, context: Context, draft: Proposal) -> Proposal | None:
    drafts = await samples(context, draft, settings.agents, settings.model, role="debater")
    # An agent with no valid draft sits out.
    latest = {agent: proposal for agent, proposal in enumerate(drafts) if proposal}

    async def answer(branch: Context, agent: int) -> Proposal:
        own = latest[agent]
        others = [proposal for other, proposal in latest.items() if other != agent]
        note = context.say(
            "debate",
            own,
            others=[context.say("proposal", proposal) for proposal in others],
            instruction=context.fill(settings.instruction, own),
        )
        model = model_of(agent, settings.model)
        return (
            await branch.decide(note, role="debater", model=model, after=own, about=others) or own
        )

    for _ in range(settings.rounds if len(latest) > 1 else 0):
        answers = await side_by_side(answer(context.branch("round"), agent) for agent in latest)
        latest = dict(zip(latest, answers, strict=True))
    return plurality(latest.values())
