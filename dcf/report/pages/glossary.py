"""The key to a report's terms, with each group of terms that some study needs."""

from collections.abc import Iterator, Mapping, Sequence

from dcf.analysis.results import Study
from dcf.report.panels import Panels

_GENERAL = {
    "condition": "One way of running the agent, or one system in a file of results. All the "
    "conditions of a study face the same cases.",
    "contrast": "A paired difference between conditions.",
    "primary, secondary": "Contrasts that were fixed before the run. The primary one answers the "
    "study's question.",
    "exploratory": "Not planned as a test, so a lead and not a finding.",
    "estimate": "The mean difference that was measured.",
    "calibrated interval": "The interval that a verdict rests on. Simulations have checked how "
    "often it holds the true value.",
    "better, worse": "The data show a difference, in that direction.",
    "equivalent": "The data show that any difference lies within the margin.",
    "inconclusive": "The data show neither a difference nor equivalence.",
    "no verdict": "The data give no interval, so they cannot be judged.",
    "margin": "The largest difference that counts as none.",
    "p": "The error rate at which the interval would just reach zero.",
    "family": "Contrasts whose intervals are widened so that they all hold together.",
    "Bonferroni": "The adjustment that divides the error rate among several intervals.",
    "caveat, warning": "Something that qualifies one verdict, or the whole study.",
    "ceiling, floor": "The task is too easy, or too hard, for an effect to show.",
    "score only": "The study has one condition, and so nothing to contrast.",
}
_OF_RUNS = {
    "protocol": "The file that fixed the study's design. Its hash changes if the design does.",
    "deviation": "A way in which the run departed from its protocol.",
    "seed": "The number from which a run's random draws follow.",
    "unit, episode": "A unit is one case, and an episode is one condition's play of it.",
    "draft, stage": "A draft is the model's first answer. A stage, such as a review or a vote, "
    "then works on it.",
    "parting": "The first step at which conditions that had played alike do something different.",
    "invalid reply": "A reply that could not be used, through the model's own doing.",
    "provider fault": "A call that failed through the provider's doing. It is tried again.",
    "served": "The name by which the provider identified the model that answered.",
    "fork": "Conditions with the same first request get one shared first decision.",
}
_OF_BLOCKS = {
    "block": "One play of every unit under every condition. Intervals rest on how blocks vary.",
}
_OF_ITEMS = {
    "item": "One question or task.",
    "pass": "One play of every item under every condition.",
    "pp": "Percentage points.",
    "won, lost": "The items on which a contrast is in favour of the condition that it tests, and "
    "those on which it is against.",
    "new tasks, these tasks": "The scope of a verdict: further tasks like those that were played, "
    "or just those.",
}
_OF_REPORTS = {
    "percentile interval": "A bootstrap interval over blocks. It is too narrow with few blocks."
}
_OF_SCORES = {"score units": "The units in which a single result is scored."}
_OF_CLUSTERS = {"cluster": "A group of related items. Intervals count it as one observation."}
_OF_JACKKNIVES = {
    "jackknife": "An interval found by leaving out each block, item or cluster in turn."
}
_OF_SPEND = {
    "spend": "What an episode takes, in tokens, calls or US dollars (usd).",
    "break-even": "What a gain must be worth to pay for its extra spend.",
}
_OF_EQUAL_SPEND = {
    "at equal spend": "The condition is compared with the best that its spend buys among the "
    "controls, which are the conditions named for that purpose.",
    "rival, mixture": "The rival is that best: one control, or a mixture that sends each episode "
    "to one of two at random.",
    "bracket": "The range of spend between the two controls of a mixture.",
}
_OF_VOTES = {"resampling": "Asking the same question several times, and taking a vote."}
_OF_NET_SCORES = {"net score": "The score less the cost, at the protocol's points for a dollar."}
_OF_STAGES = {
    "due, ran, failed, changed": "The decisions that came to a stage, those on which it made a "
    "call, those on which it gave no valid result, and those that it altered."
}
_OF_TRAFFIC = {
    "invocation": "The episodes in which a tool was used (invoked), of those that offered it.",
    "delivery": "The episodes in which a text that was meant for the model reached it.",
}
_OF_INTERVENTIONS = {
    "intervention": "A change to an agent's requests on their way to the model. It applied in an "
    "episode if it changed a request that the model answered.",
    "chain, link": "The steps by which a tool can help: it is offered, it is invoked, its result "
    "is delivered, the next action changes, and the score changes.",
    "twin": "A condition that differs from another only in withholding one tool's results.",
}
_OF_PROBES = {
    "probe": "One more sample of a request at which two conditions part. It is never executed, "
    "and shows how much actions differ by chance.",
    "next action": "The tools that the model calls where two conditions part, or else its answer.",
}
_OF_JUDGES = {
    "judge": "A model that scores answers, or picks among them.",
    "at equal length": "The effect that is left when the answers' lengths are allowed for.",
}
_OF_OUTCOMES = {
    "outcome": "A further measure of an episode, beside its score.",
    "pass^k, pass@k": "The chance that all of k passes of an item succeed, and that any does.",
}
_OF_PREFERENCES = {
    "preference": "The share of pairs of answers that a condition wins, less the share it loses."
}
_OF_LABELS = {"label": "A grade that was given to a sampled answer, to check the judge's."}
_OF_LOOKS = {
    "look": "A planned test after a group of units, which may end the study. Its calibrated "
    "interval is at a level above 95%, so that those of all the looks hold together at 95%.",
}
_OF_SHARING = {
    "sharing": "Conditions get the same replies until their requests differ. A shared call is "
    "paid for once, and counts in the spend of each."
}
_OF_REUSE = {"reused call": "Its reply was taken from an earlier run that made the same request."}
_OF_REDUCERS = {
    "epoch, reducer": "An epoch is one of Inspect AI's repeats of an item. The reducer makes one "
    "score of them."
}
_OF_SIMULATIONS = {"simulated": "From a scripted stand-in, and not a language model."}
_OF_COMPARISONS = {
    "design": "Runs have one design if they differ only in model, seed, size or a varied setting.",
    "test across runs": "Whether an effect differs between any two runs of one design.",
    "pooled": "Averaged over runs. No figure here is.",
}


def glossary(studies: Sequence[Study], panels: Sequence[Panels]) -> dict[str, str]:
    terms = _GENERAL | (_OF_COMPARISONS if len(studies) > 1 else {})
    for study in studies:
        for group in _groups(study):
            terms |= group
    for each in panels:
        terms |= each.glossary
    return dict(sorted(terms.items(), key=lambda entry: entry[0].casefold()))


def _groups(study: Study) -> Iterator[Mapping[str, str]]:
    conditions, contrasts = study.conditions.values(), study.contrasts
    is_matched = any(contrast.at_equal for contrast in contrasts)
    needs = (
        (_OF_RUNS, study.protocol),
        (_OF_BLOCKS, study.items is None),
        (_OF_ITEMS, study.items is not None),
        (_OF_REPORTS, any(contrast.reported for contrast in contrasts)),
        (_OF_SCORES, not (study.pass_fail or study.rare_loss)),
        (_OF_CLUSTERS, study.clusters),
        (_OF_JACKKNIVES, study.clusters or is_matched),
        (_OF_SPEND, any(each.spend for each in conditions)),
        (_OF_EQUAL_SPEND, is_matched),
        (_OF_VOTES, any(each.vote_size for each in conditions)),
        (_OF_NET_SCORES, study.points_per_usd),
        (_OF_STAGES, any(each.stages for each in conditions)),
        (_OF_TRAFFIC, any(each.traffic for each in conditions)),
        (_OF_INTERVENTIONS, any(each.interventions for each in conditions)),
        (_OF_PROBES, study.probing),
        (_OF_JUDGES, study.judging or any(each.at_equal_length for each in contrasts)),
        (_OF_OUTCOMES, study.outcome_units),
        (_OF_PREFERENCES, any(each.preference for each in contrasts)),
        (_OF_LABELS, study.labels),
        (_OF_LOOKS, study.looks),
        (_OF_SHARING, study.saved),
        (_OF_REUSE, study.spent and study.spent.reused_calls),
        (_OF_REDUCERS, study.reducer),
        (_OF_SIMULATIONS, study.simulated),
    )
    return (group for group, is_needed in needs if is_needed)
