"""The two small classes from which users build their own tools and review aids."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

from dcf.files.spec import Frozen
from dcf.tasks.machine.trajectory import Decision
from dcf.tasks.machine.view import View

Argument = Literal["operations", "hypothesis", "action", "query"]


class Aid(ABC):
    """Text that a review shows beside the provisional decision."""

    @abstractmethod
    def show(self, view: View, provisional: Decision) -> str:
        """The text to show, or "" for none."""


class Tool(ABC):
    """Something free that the model may ask for instead of testing or acting."""

    description: ClassVar[str]
    """What the model is told about the tool."""
    needs: ClassVar[tuple[Argument, ...]] = ()
    """The fields that a use must give. Free text is `query`, found in `decision.other`."""

    @abstractmethod
    def use(self, view: View, decision: Decision) -> str:
        """The tool's answer."""


class ToolCard(Frozen):
    """What the loop must know of a tool. A run stores it, so a replay needs no code."""

    description: str
    needs: tuple[Argument, ...] = ()


@dataclass(frozen=True)
class Consultation:
    """The loop asks for an extension's text as it asks for a reply, and both are journalled."""

    extension: str
    view: View
    decision: Decision
