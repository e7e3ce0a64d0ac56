"""What reports ask of a kind of task. Every command imports this, so it imports little."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dcf.report.panels import Panels


class ReportedKind(ABC):
    """A kind of task inherits this to say more than the plain `Panels` do."""

    @abstractmethod
    def panels(self) -> "Panels": ...
