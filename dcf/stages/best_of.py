"""best_of: a judge sees the distinct samples in a seeded random order, and picks."""

import re

from dcf.episode.context import Context
from dcf.episode.conversation import Proposal
from dcf.protocol.stages import BestOf
from dcf.stages.vote import samples

_PICKS = (
    re.compile(r"(?<!second )\bbest\W*:\W*(?:candidate\W*)?(\d{1,3})(?!\.?\d)", re.I),
    re.compile(r"(?:\A|(?<!second )best is)\W*(?:candidate\W*)?(\d{1,3})\W*\Z", re.I),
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
    verdict = await context.ask(
        messages, role="judge", model=settings.judge, about=candidates, whole=True
    )
    picks = [int(number) for number in _PICKS[0].findall(verdict) or _PICKS[1].findall(verdict)]
    return candidates[picks[-1] - 1] if picks and 1 <= picks[-1] <= len(candidates) else None
