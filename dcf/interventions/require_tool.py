"""A tool that must be called."""

from dcf.episode.intervention import AgentRequest, ToolIntervention


class RequireTool(ToolIntervention):
    """Makes the model call the tool, in the first request that offers it."""

    def __call__(self, request: AgentRequest) -> None:
        if self.tool not in request.offered_before:
            request.require_tool(self.tool)
