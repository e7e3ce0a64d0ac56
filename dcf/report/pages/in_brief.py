"""The first lines of a study of files: whether they help, what they cost, and if they were read."""

from collections.abc import Iterator

from dcf.analysis.inference.verdicts import CLAIMS
from dcf.analysis.results import ContrastResult, Study
from dcf.analysis.units import quantity
from dcf.report.page_parts import Line
from dcf.report.pages.looks import confidence
from dcf.report.wording import figures_of, fraction, listed

_ANSWERS = {
    "better": "helps",
    "worse": "does harm",
    "equivalent": "makes no difference that matters",
    "inconclusive": "is not shown to help or to harm",
}
_CHAINS_SHOWN = 3


def in_brief(study: Study) -> list[Line]:
    is_plain = (c for c in study.contrasts if c.metric == "score" and not c.at_equal)
    contrast = next((each for each in is_plain if len(each.weights) == 2), None)
    if not (contrast and any(each.files for each in study.conditions.values())):
        return []
    control, name = contrast.by_weight
    chains = [each for each in study.file_chains if each.condition == name]
    subject = chains[0].name if len(chains) == 1 else name
    estimate, interval = figures_of(contrast)
    answer = f"There is no verdict on {subject}"
    if contrast.intervals.calibrated:
        answer = f"{subject} {_ANSWERS[contrast.verdict]}{CLAIMS[study.scope]}"
        answer += f": {estimate} for {contrast.name}, {confidence(study)} interval {interval}"
        answer += contrast.aside
    if study.gate_blockers:
        answer += ". But the study has a fault, which a warning names"
    costs = f"{listed(_costs(contrast, study))}, with the change from {control} in brackets"
    lines = [Line(f"{answer}."), Line(f"An episode takes {costs}.")]
    for chain in chains[:_CHAINS_SHOWN]:
        rates = {key: each.files[chain.path].delivered for key, each in study.conditions.items()}
        counts = f"{fraction(rates[name])} episodes under {name}, and {fraction(rates[control])}"
        lines += [Line(f"{chain.delivery} in {counts} under {control}."), Line(chain.statement)]
    return lines


def _costs(contrast: ContrastResult, study: Study) -> Iterator[str]:
    """The spend and the time of the added condition, each beside its control's."""
    names = contrast.by_weight[::-1]
    sides = [study.conditions[name] for name in names]
    for spend, unknown in (("tokens", "tokens"), ("usd", "dollars")):
        own, other = (side.spend.get(spend) for side in sides)
        if own and other:
            more = quantity(own.estimate - other.estimate, spend, sign=True)
            yield f"{quantity(own.estimate, spend)} ({more})"
        else:
            yield f"unknown {unknown}"
    seconds, usual = (side.outcomes.get("seconds") for side in sides)
    if seconds and usual:
        yield f"{seconds.estimate:,.1f} s ({seconds.estimate - usual.estimate:+,.1f} s)"
