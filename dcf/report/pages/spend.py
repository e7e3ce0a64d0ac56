"""What a study spent and what its gains cost, what sharing and reuse saved, and where it parted."""

from collections.abc import Iterator, Sequence

from dcf.analysis.results import ConditionResult, ContrastResult, Study
from dcf.analysis.traffic.parting import first_difference
from dcf.analysis.units import Units, amount, quantity
from dcf.episode.records import Trajectory
from dcf.protocol.metrics import SPENDS
from dcf.protocol.schema import Protocol
from dcf.report.page_parts import Line, Page, Table
from dcf.report.pages.looks import confidence
from dcf.report.pages.traffic import action_sentences
from dcf.report.wording import bill, counted, listed, unit_after, whole
from dcf.store.folder import Run
from dcf.store.split import split_of


def spends_shown(study: Study) -> list[str]:
    """The kinds of spend in which some condition is known to have spent anything."""
    means = [condition.spend for condition in study.conditions.values()]
    return [s for s in SPENDS if any((mean := own.get(s)) and mean.estimate for own in means)]


def spend_table(study: Study) -> Page:
    if not spends_shown(study):
        return []
    rows = [[name, *(_mean(c, spend) for spend in SPENDS)] for name, c in study.conditions.items()]
    return [Table("Spend an episode, weighted as the score is", ["condition", *SPENDS], rows)]


def _mean(condition: ConditionResult, spend: str) -> str:
    mean = condition.spend[spend]
    return starred(amount(mean.estimate, spend) if mean else "unknown", condition)


def starred(text: str, condition: ConditionResult) -> str:
    """The text, with a star if a user's code in the condition could have spent more."""
    return f"{text}*" if condition.own_code else text


def extra_spend_table(study: Study, contrast: ContrastResult) -> Page:
    spends = spends_shown(study)
    if not spends or not contrast.extra_spend:
        return []
    header = ["spend", "extra an episode", f"calibrated {confidence(study)}"]
    is_cheaper = contrast.mixture and contrast.mixture.is_cheaper
    rows = []
    for spend in SPENDS:
        extra = contrast.extra_spend[spend]
        if extra is None:
            rows.append([spend, "unknown", ""])
        elif spend in spends and (spend != contrast.at_equal or is_cheaper):
            figures = Units(spend).difference(extra.estimate), Units(spend).span(extra.calibrated)
            rows.append([spend, *figures])
    page: Page = [Table(f"Extra spend: {contrast.name}", header, rows)] if rows else []
    return [*page, *break_even_lines(study, contrast)]


def break_even_lines(study: Study, contrast: ContrastResult) -> list[Line]:
    """What a difference in score must be worth to pay, where one has been shown."""
    is_shown = contrast.verdict in ("better", "worse")
    if not (is_shown and contrast.break_even and spends_shown(study)):
        return []
    spend = "tokens" if contrast.extra_spend["tokens"] else "calls"
    if (usd := contrast.extra_spend["usd"]) and round(usd.estimate, 9):
        spend = "usd"
    extra, gain = contrast.extra_spend[spend], contrast.estimate
    if extra is None or gain is None:
        return []
    gain, cost = round(-gain if study.lower_is_better else gain, 9), round(extra.estimate, 9)
    unit = "one more right answer" if study.pass_fail and not study.lower_is_better else "a point"
    if cost and (worth := contrast.break_even[spend]):
        finding = f"it pays if {unit} is worth more than {quantity(worth, spend)}"
    elif gain < 0 and cost < 0:
        finding = f"it pays if {unit} is worth less than {quantity(cost / gain, spend)}"
    elif gain > 0 or cost < 0:
        finding = "none, as it scores no less and spends no more"
    else:
        finding = "none, as it scores no more and spends no less"
    return [Line(f"Break-even: {finding}.")]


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


def sharing_sentences(protocol: Protocol) -> Iterator[str]:
    for group in protocol.fork_groups():
        yield f"The conditions {listed(group)} shared the draft of each unit's first decision."
    if protocol.share:
        yield (
            "Within a unit, conditions got the same replies for as long as they made the same "
            "requests, and a shared call counts in the spend of each."
        )


def sharing_page(study: Study, protocol: Protocol) -> Page:
    """What the conditions shared, and where each contrast's conditions parted."""
    page: Page = [*map(Line, sharing_sentences(protocol)), *saving_lines(study)]
    rows = []
    for contrast in study.contrasts:
        if parting := contrast.parting:
            counts = f"{parting.parted:,} of {parting.units:,}", f"{parting.at_first_call:,}"
            rows.append([contrast.name, *counts, str(parting.median_call or "n/a")])
    header = ["contrast", "units that parted", "at the first call", "median call of parting"]
    return [*page, Table("Where the conditions parted", header, rows)] if rows else page


def saving_lines(study: Study) -> list[Line]:
    if not study.saved:
        return []
    return [Line(f"Sharing saved {counted(study.saved.calls, 'call')} ({bill(study.saved)}).")]


def parting_lines(contrast: ContrastResult, study: Study) -> Iterator[Line]:
    if not (parting := contrast.parting):
        return
    if not parting.parted:
        where = "They made the same calls, so the change never reached the model."
    elif parting.at_first_call == parting.units:
        where = (
            "All parted at the first call, as a change to the first prompts, the tools, the "
            "model or its settings makes them. Sharing then saves only later calls that are alike."
        )
    else:
        where = f"The median one parted at call {parting.median_call}."
    yield Line(f"The conditions parted in {parting.parted:,} of {parting.units:,} units. {where}")
    if (effect := parting.effect) and parting.parted < parting.units:
        figure = study.units.effect(effect.estimate, effect.calibrated)
        yield Line(f"Among those, the difference is {figure}{unit_after(study)}.")
    yield from map(Line, action_sentences(parting.next_action))


def unit_parting_lines(run: Run, episodes: Sequence[Trajectory]) -> Iterator[Line]:
    if not run.manifest.protocol.share:
        return
    first, *others = episodes
    for other in others:
        pair = f"{first.condition} and {other.condition}"
        if split := split_of([first, other], run.journal.calls):
            shared = counted(split.in_common, "call")
            yield Line(f"{pair} share {shared}; then {first_difference(split, run)}.")
        else:
            yield Line(f"{pair} share every call.")


def own_cache_sentences(study: Study) -> Iterator[str]:
    usages = study.conditions.values()
    cached = (usage.cached_tokens for each in usages for usage in each.usage_by_model.values())
    if any(cached) or (study.as_if_paid and study.as_if_paid.cached_tokens):
        yield (
            "In a condition's spend, each episode is priced as if only its own earlier calls had "
            "warmed the provider's cache."
        )


def reuse_lines(study: Study) -> list[Line]:
    if not (study.spent and study.spent.reused_calls):
        return []
    text = (
        f"Reused from earlier runs: {counted(study.spent.reused_calls, 'more call')}. They count "
        f"in the conditions' spend, and with them the cost is {bill(study.as_if_paid)}."
    )
    return [Line(text)]
