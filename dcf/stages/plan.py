"""plan: a planner writes free text, and the actor drafts with it in view."""

from typing import ClassVar

from dcf.episode.calls import DRAFT
from dcf.episode.conversation import Proposal
from dcf.episode.stage import Context, Stage

_PLANNER_SYSTEM = "You plan how to do a task. Someone else will do it."
_PLANNER_REQUEST = """\
The task:
{% if system %}
{{ system }}

{% endif %}
{{ task.prompt }}

{{ instruction or "Write a brief plan, and do not give the answer." }}
"""
_PLAN = """\
A planner, who knows only what you know, wrote:
{{ plan }}
"""


class Planning(Stage):
    """A planner writes free text, and the actor decides with it in view."""

    instruction: str = ""
    """What the planner is asked for."""
    model: str | None = None
    """The planner; by default the actor's own model."""

    wording: ClassVar = {
        "planner_system": _PLANNER_SYSTEM,
        "planner_request": _PLANNER_REQUEST,
        "plan": _PLAN,
    }
    replaces_draft: ClassVar = True

    async def __call__(self, context: Context, draft: Proposal) -> Proposal | None:
        variables = {"instruction": context.fill(self.instruction)}
        text = await context.ask_as("planner", variables=variables, model=self.model)
        if not text:
            return None
        note = context.say("plan", plan=text)
        return await context.decide(note, role=DRAFT, shown={"plan": note})
