"""How a kind of task adds to reports. A run imports this module, so it imports nothing heavy."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dcf.report.panels import Panels


class HasPanels(ABC):
    """A kind of task inherits this to say more than the plain `Panels` do."""

    @abstractmethod
    def panels(self) -> "Panels": ...
