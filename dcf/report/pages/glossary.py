"""The key to a report's terms."""

from collections.abc import Sequence

from dcf.analysis.results import Study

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
    "kept, mended, spoiled": "A stage left an answer's score as it was, raised it, or lowered it.",
}
_OF_MACHINES = {
    "block": "One play of every configuration and mechanism under every condition.",
    "mechanism": "One of the hidden ways in which the machine may work.",
    "configuration": "A setting of the priors, payoffs and costs, and of the tests allowed.",
    "utility": "An episode's payoff less the cost of its tests.",
    "score": "Utility, weighted by the prior and averaged over configurations.",
    "regret": "The expected points that a decision loses against optimal play.",
    "unneeded test": "Regret from testing where acting was optimal.",
    "wrong test": "Regret from a test, where another test was better.",
    "stopped early": "Regret from acting where a test was better.",
    "wrong action": "Regret from not taking the best action for what was known.",
    "forfeit": "An episode with no valid reply. It gets the lowest payoff, less its costs.",
    "adjusted score": "The optimal score less all regret.",
    "luck": "The score less the adjusted score.",
}


def terms_of(studies: Sequence[Study]) -> dict[str, str]:
    terms = dict(_GENERAL)
    if any(study.protocol for study in studies):
        terms |= _OF_RUNS
    if any(study.items is not None for study in studies):
        terms |= _OF_ITEMS
    if any(study.protocol and study.items is None for study in studies):
        terms |= _OF_MACHINES
    return terms
