"""The built-in interventions. Their defaults are part of the protocol's format."""

from typing import Annotated, Any, Self, get_args

from pydantic import model_validator

from dcf.episode.agent import (
    AgentRequest,
    Intervention,
    OwnIntervention,
    Text,
    ToolIntervention,
)
from dcf.files.spec import Spec, shorthand

MAX_INTERVENTIONS = 32
_ONE_EACH = (
    "give one intervention in each entry, as in [{remove_tool: search}, {instruct: Be brief.}]. "
    "Put a text that holds a comma or a colon in quotation marks."
)


class Instruct(Intervention):
    """Adds a paragraph to the system prompt of every request."""

    text: Text

    def __call__(self, request: AgentRequest) -> None:
        request.instruct(self.text)


class RemoveTool(ToolIntervention):
    """Takes the tool off the list that the model sees."""

    def __call__(self, request: AgentRequest) -> None:
        request.remove_tool(self.tool)


class RequireTool(ToolIntervention):
    """Makes the model call the tool, in the first request that offers it."""

    def __call__(self, request: AgentRequest) -> None:
        if self.tool not in request.offered_before:
            request.require_tool(self.tool)


class WithholdResult(ToolIntervention):
    """The tool runs, but the model reads a neutral text in place of its result."""

    text: Text = "The call was made. Its result is not shown, so go on without it."

    def __call__(self, request: AgentRequest) -> None:
        request.rewrite_results(self.tool, lambda _: self.text)


class InterventionEntry(Spec):
    """One intervention: its name, with its tool, its text or its settings."""

    instruct: Annotated[Instruct | None, shorthand("text")] = None
    remove_tool: Annotated[RemoveTool | None, shorthand("tool")] = None
    require_tool: Annotated[RequireTool | None, shorthand("tool")] = None
    withhold_result: Annotated[WithholdResult | None, shorthand("tool")] = None
    own: OwnIntervention | None = None

    @model_validator(mode="before")
    @classmethod
    def _named(cls, data: Any) -> Any:
        if isinstance(data, str):
            data = {data: None}
        if not isinstance(data, dict) or data.keys() == cls.model_fields.keys():
            return data
        if len(data) != 1:
            raise ValueError(_ONE_EACH)
        ((name, given),) = data.items()
        if name in cls.model_fields and isinstance(given, list):
            raise ValueError(f"{name} takes one value. Write an entry for each of these.")
        if given is None:
            given = {}
        if name in cls.model_fields:
            return {name: given}
        # Any other value is most likely meant for a misspelt built-in, which is reported later.
        settings = given if isinstance(given, dict) else {"value": given}
        return {"own": {"name": name, "settings": dict(sorted(settings.items()))}}

    @model_validator(mode="after")
    def _just_one(self) -> Self:
        if sum(each is not None for _, each in self) != 1:
            raise ValueError(_ONE_EACH)
        return self

    @property
    def name(self) -> str:
        return self.own.name if self.own else next(name for name, each in self if each)

    @property
    def intervention(self) -> Intervention | OwnIntervention:
        intervention: Intervention | OwnIntervention = next(each for _, each in self if each)
        return intervention

    @property
    def tool(self) -> str | None:
        chosen = self.intervention
        return chosen.tool if isinstance(chosen, ToolIntervention) else None

    @property
    def label(self) -> str:
        """The name under which the analysis lists it, such as `remove_tool:search`."""
        return f"{self.name}:{self.tool}" if self.tool else self.name


INTERVENTIONS: dict[str, type[Intervention]] = {
    name: get_args(field.annotation)[0]
    for name, field in InterventionEntry.model_fields.items()
    if name != "own"
}
