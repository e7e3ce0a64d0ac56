"""Decision-Conditioned Falsification. The names in `__all__` are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dcf.errors import DcfError, InputError, RunStopped
from dcf.version import __version__

if TYPE_CHECKING:
    from dcf.agent.extensions import Aid, Tool
    from dcf.agent.trajectory import Decision
    from dcf.agent.view import View
    from dcf.api import analyze, decisions, episodes, run_study, run_study_async

__all__ = [
    "Aid",
    "DcfError",
    "Decision",
    "InputError",
    "RunStopped",
    "Tool",
    "View",
    "__version__",
    "analyze",
    "decisions",
    "episodes",
    "run_study",
    "run_study_async",
]

_HOMES = {
    "Aid": "dcf.agent.extensions",
    "Tool": "dcf.agent.extensions",
    "Decision": "dcf.agent.trajectory",
    "View": "dcf.agent.view",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `dcf --help` loads none of the heavy libraries.
    if name not in __all__:
        raise AttributeError(f"module 'dcf' has no attribute '{name}'")
    return getattr(import_module(_HOMES.get(name, "dcf.api")), name)
