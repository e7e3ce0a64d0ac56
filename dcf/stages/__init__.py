"""The built-in stages. Each uses only what a user's own stage can."""

from collections.abc import Callable
from functools import partial
from typing import Any

from dcf.episode.seams import Stage
from dcf.protocol.stages import StageEntry
from dcf.stages.best_of import best_of
from dcf.stages.debate import debate
from dcf.stages.plan import plan
from dcf.stages.review import review
from dcf.stages.vote import vote

_STAGES: dict[str, Callable[..., Any]] = {
    stage.__name__: stage for stage in (review, vote, best_of, debate, plan)
}


def built_in(entry: StageEntry) -> Stage:
    return partial(_STAGES[entry.kind], entry.settings)
