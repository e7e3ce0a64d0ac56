"""From a reply to its answer, and from an answer to its score. Each scorer is one file."""

from dcf.episode.messages import READING_RULES
from dcf.files.spec import Frozen
from dcf.scorers.base import Scorer, ScorerSettings
from dcf.scorers.check import CheckScorer
from dcf.scorers.choice import ChoiceScorer
from dcf.scorers.contains import ContainsScorer
from dcf.scorers.exact import ExactScorer
from dcf.scorers.function import FunctionScorer
from dcf.scorers.judge import JudgeScorer
from dcf.scorers.math import MathScorer
from dcf.scorers.number import NumberScorer
from dcf.scorers.rules_2 import FunctionScorer2, JudgeScorer2, TextScorer2

SCORERS: dict[str, type[Scorer]] = {
    "exact": ExactScorer,
    "contains": ContainsScorer,
    "choice": ChoiceScorer,
    "number": NumberScorer,
    "math": MathScorer,
    "judge": JudgeScorer,
    "check": CheckScorer,
}


def scorer_of(task: Frozen, reading_rules: int = READING_RULES) -> Scorer:
    settings = ScorerSettings.model_validate(task, from_attributes=True)
    kind = SCORERS.get(settings.scorer, FunctionScorer)
    if reading_rules <= 2:
        kind = {JudgeScorer: JudgeScorer2, FunctionScorer: FunctionScorer2}.get(kind, TextScorer2)
    return kind(settings)
