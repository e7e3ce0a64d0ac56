"""A stage of one's own."""

import dcf


class Recheck(dcf.Stage):
    """The model is asked to look again."""

    nudge: str = "Look again."

    async def __call__(self, context, draft):
        return await context.decide(self.nudge, role="recheck")
