"""Spend as tables: each condition's, and what a contrast's gain costs."""

from dcf.analysis.results import ContrastResult, Estimate, Study
from dcf.analysis.spend import SPENDS, amount, quantity
from dcf.report.page_parts import Line, Page, Table
from dcf.report.pages.looks import confidence
from dcf.report.wording import bill, difference, difference_span, whole


def spends_shown(study: Study) -> list[str]:
    """Those in which some condition is known to have spent anything."""
    means = [condition.spend for condition in study.conditions.values()]
    return [s for s in SPENDS if any((mean := own.get(s)) and mean.estimate for own in means)]


def spend_table(study: Study) -> Page:
    if not spends_shown(study):
        return []
    rows = [
        [name, *(_mean(c.spend[spend], spend) + "*" * bool(c.own_code) for spend in SPENDS)]
        for name, c in study.conditions.items()
    ]
    return [Table("Spend an episode, weighted as the score is", ["condition", *SPENDS], rows)]


def _mean(mean: Estimate | None, spend: str) -> str:
    return amount(mean.estimate, spend) if mean else "unknown"


def extra_spend_table(study: Study, contrast: ContrastResult) -> Page:
    spends = spends_shown(study)
    if not spends or not contrast.extra_spend:
        return []
    header = ["spend", "extra an episode", f"calibrated {confidence(study)}"]
    rows, is_cheaper = [], contrast.mixture and contrast.mixture.is_cheaper
    for spend in SPENDS:
        extra = contrast.extra_spend[spend]
        if extra is None:
            rows.append([spend, "unknown", ""])
        elif spend in spends and (spend != contrast.at_equal or is_cheaper):
            figures = difference(extra.estimate, spend), difference_span(extra.calibrated, spend)
            rows.append([spend, *figures])
    page: Page = [Table(f"Extra spend: {contrast.name}", header, rows)] if rows else []
    if contrast.break_even and (text := _break_even(study, contrast)):
        page.append(Line(text))
    if coded := [name for name in contrast.weights if study.conditions[name].own_code]:
        text = f"This leaves out any model calls that code in {', '.join(coded)} made outside dcf."
        page.append(Line(text, "warning"))
    return page


def _break_even(study: Study, contrast: ContrastResult) -> str | None:
    usd, tokens = contrast.extra_spend["usd"], contrast.extra_spend["tokens"]
    spend = "usd" if usd and round(usd.estimate, 9) else "tokens" if tokens else "calls"
    extra, gain = contrast.extra_spend[spend], contrast.estimate
    is_shown = contrast.verdict in ("better", "worse") and contrast.survives_holm
    if extra is None or gain is None or not is_shown:
        return None
    gain, cost = round(-gain if study.lower_is_better else gain, 9), round(extra.estimate, 9)
    unit = "one more right answer" if study.pass_fail and not study.lower_is_better else "a point"
    if worth := contrast.break_even[spend] if cost else None:
        finding = f"it pays if {unit} is worth more than {quantity(worth, spend)}"
    elif gain < 0 and cost < 0:
        finding = f"it pays if {unit} is worth less than {quantity(cost / gain, spend)}"
    elif gain > 0 or cost < 0:
        finding = "none, as it scores no less and spends no more"
    else:
        finding = "none, as it scores no more and spends no less"
    return f"Break-even: {finding}."


def model_spend_table(study: Study) -> Page:
    if all(len(each.usage_by_model) < 2 for each in study.conditions.values()):
        return []
    rows = []
    for name, condition in study.conditions.items():
        for model, usage in condition.usage_by_model.items():
            label = f"{model} (uncounted)" if model in study.uncounted_models else model
            rows.append([name, label, whole(usage.calls), whole(usage.tokens), bill(usage)])
    header = ["condition", "model", "calls", "tokens", "cost"]
    return [Table("Spend by model, over all episodes", header, rows, text_columns=(0, 1))]
