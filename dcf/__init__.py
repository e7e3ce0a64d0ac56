"""Decision-Conditioned Falsification. The names in `__all__` are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dcf.errors import DcfError, InputError, RunStopped
from dcf.version import __version__

if TYPE_CHECKING:
    from dcf.api import analyze, compare, decisions, episodes, run_study, run_study_async
    from dcf.episode.agent import AgentRequest
    from dcf.episode.conversation import Proposal
    from dcf.episode.stage import Context, Stage, side_by_side
    from dcf.episode.user_code import Aid, Tool
    from dcf.scorers.function import Submission
    from dcf.tasks.machine.trajectory import Decision, View

__all__ = [
    "AgentRequest",
    "Aid",
    "Context",
    "DcfError",
    "Decision",
    "InputError",
    "Proposal",
    "RunStopped",
    "Stage",
    "Submission",
    "Tool",
    "View",
    "__version__",
    "analyze",
    "compare",
    "decisions",
    "episodes",
    "run_study",
    "run_study_async",
    "side_by_side",
]

_MODULES = {
    "AgentRequest": "dcf.episode.agent",
    "Context": "dcf.episode.stage",
    "side_by_side": "dcf.episode.stage",
    "Stage": "dcf.episode.stage",
    "Proposal": "dcf.episode.conversation",
    "Submission": "dcf.scorers.function",
    "Aid": "dcf.episode.user_code",
    "Tool": "dcf.episode.user_code",
    "Decision": "dcf.tasks.machine.trajectory",
    "View": "dcf.tasks.machine.trajectory",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `dcf --help` loads none of the heavy libraries.
    if name not in __all__:
        raise AttributeError(f"module 'dcf' has no attribute '{name}'")
    return getattr(import_module(_MODULES.get(name, "dcf.api")), name)
