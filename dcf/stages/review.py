"""review: the decision is provisional, and the answer to the review is executed."""

from dcf.episode.context import Context
from dcf.episode.conversation import Proposal
from dcf.protocol.stages import Review


async def review(settings: Review, context: Context, draft: Proposal) -> Proposal | None:
    proposal = draft
    for _ in range(settings.rounds):
        if settings.when and not context.holds(settings.when, proposal):
            break
        shown = {name: await context.aid(name, proposal) for name in settings.aids}
        if settings.reviewer:
            shown["advice"] = await _advice(settings, context, proposal)
        note = context.say(
            "review",
            proposal,
            shown=[text for text in shown.values() if text],
            instruction=context.fill(settings.instruction, proposal),
        )
        answer = await context.decide(
            note, role="review", model=settings.model, after=proposal, shown=shown
        )
        if answer is None:
            return None if proposal is draft else proposal
        if answer == proposal:
            return answer
        proposal = answer
    return proposal


async def _advice(settings: Review, context: Context, proposal: Proposal) -> str:
    messages = [
        {"role": "system", "content": context.say("reviewer_system", proposal)},
        {"role": "user", "content": context.say("reviewer_request", proposal)},
    ]
    text = await context.ask(
        messages, role="reviewer", model=settings.reviewer, sampling=settings.reviewer_sampling
    )
    return text and context.say("advice", proposal, advice=text)
