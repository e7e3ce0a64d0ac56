"""plan: a planner writes free text, and the actor drafts with it in view."""

from dcf.episode.calls import DRAFT
from dcf.episode.context import Context
from dcf.episode.conversation import Proposal
from dcf.protocol.stages import Planning


async def plan(settings: Planning, context: Context, draft: Proposal) -> Proposal | None:
    request = context.say("planner_request", instruction=context.fill(settings.instruction))
    messages = [
        {"role": "system", "content": context.say("planner_system")},
        {"role": "user", "content": request},
    ]
    text = await context.ask(messages, role="planner", model=settings.model)
    if not text:
        return None
    note = context.say("plan", plan=text)
    return await context.decide(note, role=DRAFT, shown={"plan": note})
