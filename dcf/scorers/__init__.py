"""The scorers, one file each. A scorer finds the answer in a reply, and scores it."""

from dcf.files.spec import Frozen
from dcf.scorers.base import Scorer, ScorerSettings
from dcf.scorers.check import CheckScorer
from dcf.scorers.choice import ChoiceScorer
from dcf.scorers.exact import ContainsScorer, ExactScorer
from dcf.scorers.function import FunctionScorer
from dcf.scorers.judge import JudgeScorer
from dcf.scorers.math import MathScorer
from dcf.scorers.number import NumberScorer
from dcf.scorers.preference import PreferenceScorer

SCORERS: dict[str, type[Scorer]] = {
    "exact": ExactScorer,
    "contains": ContainsScorer,
    "choice": ChoiceScorer,
    "number": NumberScorer,
    "math": MathScorer,
    "judge": JudgeScorer,
    "check": CheckScorer,
    "preference": PreferenceScorer,
}


def scorer_of(task: Frozen) -> Scorer:
    settings = ScorerSettings.model_validate(task, from_attributes=True)
    return SCORERS.get(settings.scorer, FunctionScorer)(settings)
