"""best_of: a judge sees the distinct samples in a seeded random order, and picks."""

import re
from typing import ClassVar

from dcf.episode.conversation import Proposal
from dcf.episode.stage import Context, Models, Samples, Stage
from dcf.stages.vote import samples

_PICKS = (
    re.compile(r"(?<!second )\bbest\W*:\W*(?:candidate\W*)?(\d{1,3})(?!\.?\d)", re.I),
    re.compile(r"(?:\A|(?<!second )best is)\W*(?:candidate\W*)?(\d{1,3})\W*\Z", re.I),
    re.compile(r"(?<!second )\bbest candidate(?:\W*:| is)\W*(?:candidate\W*)?(\d{1,3})\b", re.I),
    re.compile(r"\bcandidate\W*(\d{1,3})\W*is (?:the )?best\b", re.I),
)
_JUDGE_SYSTEM = "You judge answers to a task."
_JUDGE_REQUEST = """\
The task:
{% if system %}
{{ system }}

{% endif %}
{{ task.prompt }}
{% for text in candidates %}

Candidate {{ loop.index }}:
{{ text }}
{% endfor %}

{{ instruction or "Pick the candidate that is likeliest to be right." }} End your reply \
with "Best: " and the candidate's number.
"""


class BestOf(Stage):
    """A judge picks among the distinct samples."""

    n: Samples
    """Samples, the draft included."""
    judge: str = "self"
    """The model that picks. `self` means the actor's own."""
    instruction: str = ""
    """What the judge is asked to look for."""
    model: Models = ()
    """Models that take the further samples in turn."""

    wording: ClassVar = {"judge_system": _JUDGE_SYSTEM, "judge_request": _JUDGE_REQUEST}
    shorthand: ClassVar = "n"

    @property
    def templates(self) -> set[str]:
        return {"proposal", *self.wording}

    async def __call__(self, context: Context, draft: Proposal) -> Proposal | None:
        drawn = await samples(context, draft, self.n, self.model)
        # Judges favour a position, so the draft must not always have the same one.
        candidates = sorted(
            dict.fromkeys(filter(None, drawn)), key=lambda _: context.random.random()
        )
        if len(candidates) < 2:
            return next(iter(candidates), None)
        variables = {
            "candidates": [context.say("proposal", candidate) for candidate in candidates],
            "instruction": context.fill(self.instruction),
        }
        verdict = await context.ask_as(
            "judge", variables=variables, model=self.judge, about=candidates, whole=True
        )
        for pattern in _PICKS:
            if picks := pattern.findall(verdict):
                number = int(picks[-1])
                return candidates[number - 1] if 1 <= number <= len(candidates) else None
        return None
