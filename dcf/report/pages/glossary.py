"""The key to a report's terms."""

from collections.abc import Sequence

from dcf.analysis.results import Study
from dcf.report.panels import Panels

_GENERAL = {
    "condition": "One way of running the agent. The conditions of a study play the same units.",
    "contrast": "A paired difference between conditions. The primary one is fixed before the run.",
    "calibrated 95%": "The interval that a verdict rests on.",
    "better, worse": "The data show a difference, in that direction.",
    "fragile": "Better or worse, but the more cautious guarded interval includes 0.",
    "equivalent": "The data show that any difference lies within the margin.",
    "inconclusive": "The data show neither a difference nor equivalence.",
    "margin": "The largest difference that counts as none.",
    "exploratory": "Not planned as a test, so a lead and not a finding.",
    "score only": "The study has one condition, and so nothing to contrast.",
}
_OF_RUNS = {
    "unit, episode": "A unit is one case, and an episode is one condition's play of it.",
    "deviation": "A way in which the run departed from its protocol.",
    "parting": "The first step at which conditions that had played alike do something different.",
}
_OF_ITEMS = {
    "pass": "One play of every item under every condition.",
    "pp": "Percentage points.",
}


_OF_LOOKS = {
    "look": "A planned test after a group of units, which may end the study. Its calibrated "
    "interval is at a level above 95%, so that those of all the looks hold together at 95%.",
}


def glossary(studies: Sequence[tuple[Study, Panels]]) -> dict[str, str]:
    terms = _GENERAL | (_OF_RUNS if any(study.protocol for study, _ in studies) else {})
    for study, panels in sorted(studies, key=lambda each: each[0].items is None):
        terms |= ({} if study.items is None else _OF_ITEMS) | dict(panels.glossary)
    return terms | (_OF_LOOKS if any(study.looks for study, _ in studies) else {})
