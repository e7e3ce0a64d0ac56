"""best_of: a judge sees the distinct samples in a seeded random order, and picks."""

import re

from dcf.episode.context import Context
from dcf.episode.conversation import Proposal
from dcf.protocol.stages import BestOf
from dcf.stages.vote import samples

_PICKS = (
    re.compile(r"\bbest\W*(?:is\W*)?(?:candidate\W*)?(\d{1,3})(?!\.?\d)", re.I),
    re.compile(r"\A\W*(?:candidate\W*)?(\d{1,3})\W*\Z", re.I),
)


async def best_of(settings: BestOf, context: Context, draft: Proposal) -> Proposal | None:
    drawn = await samples(context, draft, settings.n, settings.model)
    # Judges favour a position, so the draft must not always have the same one.
    candidates = sorted(dict.fromkeys(filter(None, drawn)), key=lambda _: context.random.random())
    if len(candidates) < 2:
        return next(iter(candidates), None)
    request = context.say(
        "judge_request",
        candidates=[context.say("proposal", candidate) for candidate in candidates],
        instruction=context.fill(settings.instruction),
    )
    messages = [
        {"role": "system", "content": context.say("judge_system")},
        {"role": "user", "content": request},
    ]
    verdict = await context.ask(messages, role="judge", model=settings.judge, about=candidates)
    picks = [int(number) for pattern in _PICKS for number in pattern.findall(verdict)]
    return candidates[picks[-1] - 1] if picks and 1 <= picks[-1] <= len(candidates) else None
