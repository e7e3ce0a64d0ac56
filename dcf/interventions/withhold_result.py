"""A result that is not delivered."""

from dcf.episode.intervention import AgentRequest, Text, ToolIntervention


class WithholdResult(ToolIntervention):
    """The tool runs, but the model reads a neutral text in place of its result."""

    text: Text = "The call was made. Its result is not shown, so go on without it."

    def __call__(self, request: AgentRequest) -> None:
        request.rewrite_results(self.tool, lambda _: self.text)
