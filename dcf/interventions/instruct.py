"""An instruction."""

from dcf.episode.intervention import AgentRequest, Intervention, Text


class Instruct(Intervention):
    """Adds a paragraph to the system prompt of every request."""

    text: Text

    def __call__(self, request: AgentRequest) -> None:
        request.instruct(self.text)
