"""The two small classes from which users build their own tools and review aids.

To make metered calls, a method is async and takes one more argument, named `context`.
On the machine, a method is given a `dcf.View` and a `dcf.Decision`.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal

from dcf.files.spec import Frozen

DEFAULT_BUDGET = 16
Argument = Literal["operations", "hypothesis", "action", "query"]


class Aid(ABC):
    """Text that a review shows beside the provisional decision."""

    calls: ClassVar[int] = DEFAULT_BUDGET
    """The most model calls that it makes through `context`, each time."""

    @abstractmethod
    def show(self, view: Any, provisional: Any) -> str:
        """The text to show, or "" for none."""


class Tool(ABC):
    """Something free that the model may ask for instead of testing or acting."""

    description: ClassVar[str]
    """What the model is told about the tool."""
    needs: ClassVar[tuple[Argument, ...]] = ()
    """The fields that a use must give. Free text is `query`, found in `decision.other`."""
    calls: ClassVar[int] = DEFAULT_BUDGET
    """The most model calls that it makes through `context`, each time."""

    @abstractmethod
    def use(self, view: Any, decision: Any) -> str:
        """The tool's answer."""


class ToolCard(Frozen):
    """What the loop must know of a tool. A run stores it, so a replay needs no code."""

    description: str
    needs: tuple[Argument, ...] = ()
