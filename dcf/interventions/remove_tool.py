"""A tool that is not offered."""

from dcf.episode.intervention import AgentRequest, ToolIntervention


class RemoveTool(ToolIntervention):
    """Takes the tool off the list that the model sees."""

    def __call__(self, request: AgentRequest) -> None:
        request.remove_tool(self.tool)
