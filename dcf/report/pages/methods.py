"""A methods paragraph, written from what the run stored."""

import json
from collections import defaultdict
from collections.abc import Iterator

from dcf.analysis.inference.uncertainty import unseen_unit
from dcf.analysis.results import Study
from dcf.episode.settings import Sampling
from dcf.protocol.metrics import COSTS, OF_PASSES, SPENDS
from dcf.protocol.schema import Protocol
from dcf.report.pages.conditions import (
    Features,
    condition_sentences,
    contrast_in_words,
    features_by_name,
)
from dcf.report.pages.contrasts import is_reported, net_score_sentence
from dcf.report.pages.looks import confidence, look_methods
from dcf.report.pages.spend import own_cache_sentences, sharing_sentences
from dcf.report.pages.study_labels import deviation_in_words, sample_size
from dcf.report.panels import run_panels
from dcf.report.wording import counted, fraction, listed, unit_after, words
from dcf.store.manifest import Manifest
from dcf.version import __version__


def methods_paragraph(study: Study, manifest: Manifest | None) -> str:
    """The methods of a run, or of results from a file, which have no manifest."""
    sentences = list(_run_sentences(study, manifest) if manifest else _file_sentences(study))
    sentences += look_methods(study)
    if study.contrasts:
        sentences += _contrast_sentences(study, features_by_name(manifest) if manifest else {})
        sentences += _interval_sentences(study)
    sentences += _spend_sentences(study)
    sentences += _judge_sentences(study)
    sentences += _limits(study)
    if manifest and manifest.deviations:
        changes = "; ".join(map(deviation_in_words, manifest.deviations))
        sentences.append(f"The run deviated from its protocol as follows: {changes}.")
    return " ".join(sentences)


def _limits(study: Study) -> Iterator[str]:
    """The facts behind a study's warnings. The warnings themselves give advice."""
    if study.unfinished:
        yield "The run was unfinished when it was analysed."
    if study.left_out and study.protocol:
        yield f"We left out {counted(study.left_out, 'episode')} of the unfinished part."
    if study.dropped:
        dropped = counted(len(study.dropped), "item" if study.items else "block")
        yield f"We dropped {dropped} from every condition, for want of a result under some."
    yield from (n.text for n in study.notices if n.code in ("passes-dropped", "missing-counted"))
    if (invalid := study.rates.get("invalid_replies")) and invalid.count:
        yield f"Of {invalid.of:,} replies, {invalid.count:,} could not be used."
    if seen := [contrast.name for contrast in study.contrasts if contrast.seen_before]:
        yield f"The units or looks were changed after a result had been seen for {listed(seen)}."
    if any(notice.code == "scope-narrowed" for notice in study.notices):
        yield "The scope was narrowed to these tasks after the run."
    if study.repriced:
        yield "Costs were worked out from the stored tokens, at prices chosen after the run."


def _file_sentences(study: Study) -> Iterator[str]:
    yield (
        f"We analysed the paired results in {listed(map(str, study.files))} with dcf "
        f"{__version__}: {sample_size(study, ' over ')}, under {listed(study.conditions)}."
    )
    if study.simulated:
        yield "The results are simulated."
    if study.reducer:
        yield f"Each item's epochs were reduced to one score by the log's reducer, {study.reducer}."
    if study.lower_is_better:
        yield "A lower score is better."


def _run_sentences(study: Study, manifest: Manifest) -> Iterator[str]:
    protocol, first = manifest.protocol, manifest.sittings[0]
    is_served = study.served_models and not study.simulated
    served = f" (served as {listed(dict.fromkeys(study.served_models))})" if is_served else ""
    yield (
        f"We ran the protocol {study.protocol}, version {study.version} (hash "
        f"{manifest.protocol_hash[:12]}, seed {protocol.seed}), with dcf {first.versions['dcf']} "
        f"on {listed(manifest.routes)}{served}, starting on {first.started[:10]}."
    )
    if study.simulated:
        yield "The results are simulated: they come from a scripted agent."
    yield from run_panels(manifest).design_sentences(study, manifest)
    yield from condition_sentences(features_by_name(manifest))
    yield from _sampling_sentences(protocol)
    yield from sharing_sentences(protocol)
    yield from own_cache_sentences(study)
    yield from _chain_sentences(study, protocol)
    if study.spent and study.as_if_paid and study.spent.reused_calls:
        yield (
            f"Of the {study.as_if_paid.calls:,} replies, {study.spent.reused_calls:,} were taken "
            "from earlier runs that had made the same requests, so the order of play holds only "
            "for the others."
        )
    if study.faults:
        yield f"Calls that failed at the provider ({study.faults:,}) were retried and not scored."


def _chain_sentences(study: Study, protocol: Protocol) -> Iterator[str]:
    if study.file_chains:
        yield "A file counted as delivered if half of its early lines were in a request."
    if protocol.probe:
        yield (
            "Where two conditions parted, each side's request was sampled once more, and that "
            "sample was not executed. The change in the next action is the share of pairs of "
            "actions that disagreed across the conditions, less the share within one."
        )
    if any(chain.withheld_in for chain in study.tool_chains):
        yield "A tool's effect on the score was also estimated among the units that parted."


def _sampling_sentences(protocol: Protocol) -> Iterator[str]:
    groups: dict[str, list[str]] = {}
    for name, condition in protocol.conditions.items():
        settings = "chosen by the agent" if condition.agent else _settings(condition.sampling)
        groups.setdefault(settings, []).append(name)
        for review in condition.reviews:
            if review.reviewer:
                whose = f"{name}'s reviewer ({review.reviewer})"
                groups.setdefault(_settings(review.reviewer_sampling), []).append(whose)
    for settings, names in groups.items():
        under = f" for {listed(names)}" if len(groups) > 1 else ""
        yield f"The sampling settings{under} were {settings}."


def _settings(sampling: Sampling) -> str:
    settings = [f"a limit of {sampling.max_tokens:,} tokens a reply"]
    for name, value in sampling.model_dump(exclude_none=True, exclude={"max_tokens"}).items():
        settings.append(f"{words(name)} {value if isinstance(value, str) else json.dumps(value)}")
    if sampling.temperature is None:
        settings.append("the provider's default temperature")
    return listed(settings)


def _contrast_sentences(study: Study, features: Features) -> Iterator[str]:
    for status in ("primary", "secondary", "exploratory"):
        if family := [c for c in study.contrasts if c.status == status]:
            role = status if status == "exploratory" else f"prespecified {status}"
            names = listed(contrast_in_words(each, features) for each in family)
            if len(family) == 1:
                yield f"The {role} contrast was {names}."
            else:
                yield f"The {role} contrasts were {names}."
                yield "Their intervals and p-values had Bonferroni's adjustment."


def _interval_sentences(study: Study) -> Iterator[str]:
    values = "the paired differences of blocks"
    if study.items is not None:
        if study.blocks > 1 and not study.reducer:
            yield "Repeats were averaged within an item."
        yield "The estimate is the mean over items."
        values = "a jackknife over clusters" if study.clusters else "the items' paired differences"
    if matched := [each for each in study.contrasts if each.at_equal]:
        jackknife = "jackknife values that allow for the rival's spend being estimated"
        is_all = len(matched) == len(study.contrasts)
        values = jackknife if is_all else f"{values} (at equal spend, from {jackknife})"
    worst = "forfeit" if study.rare_loss else f"{_unseen(study)} won or lost by the whole range"
    yield (
        f"Verdicts rest on a {confidence(study)} Student's t interval from {values}, widened for "
        f"their skew and for one unseen {worst}."
    )
    if study.scope:
        tasks = "new tasks like these" if study.scope == "new" else "the tasks that were played"
        yield f"They are claims about {tasks}."
    if any(contrast.runs for contrast in study.contrasts):
        where = ", where that was seen" if study.scope == "these" else ""
        yield f"Intervals in score also allowed for variance between whole runs{where}."
    yield "The p-value is two-sided, and is the error rate at which the interval reaches zero."
    margins = defaultdict(list)
    for each in study.contrasts:
        if each.effective_margin:
            unit = "" if each.units.is_cost else unit_after(study, each.units)
            margins[each.units.margin(each.effective_margin) + unit].append(each)
    for margin, own in margins.items():
        whose = (
            f", for {listed(c.name for c in own)}" if any(c.margin for c in study.contrasts) else ""
        )
        yield f"Equivalence needed the interval to lie within {margin}{whose}."
    if is_reported(study):
        yield "To compare with the reported figures, we also give a paired percentile bootstrap."


def _unseen(study: Study) -> str:
    if study.items is None:
        return "block" if study.scope == "new" else "episode"
    return unseen_unit(study.scope, "cluster" if study.clusters else "item", study.blocks)


def _judge_sentences(study: Study) -> Iterator[str]:
    if any(OF_PASSES.fullmatch(each.metric) for each in study.contrasts):
        yield (
            "pass^k is the chance that all of k passes get the highest score, and pass@k that any "
            "does. Each was estimated without bias for every item."
        )
    if any(each.at_equal_length for each in study.contrasts):
        yield (
            "The effect at equal length is the intercept of a regression of the paired differences "
            "on terms in the answers' lengths that change sign when the answers change places."
        )
    for metric, each in study.labels.items():
        yield (
            f"Answers in {each.units:,} units, drawn at random, were labelled for {metric} with "
            f"the conditions hidden. The judge agreed with {fraction(each.agreement)} labels, and "
            "its effect was corrected by prediction-powered inference."
        )


def _spend_sentences(study: Study) -> Iterator[str]:
    metrics = {contrast.metric for contrast in study.contrasts}
    is_matched = any(contrast.at_equal for contrast in study.contrasts)
    if is_matched or metrics & {*SPENDS, "net_score"}:
        yield (
            "An episode's spend is that of all its answered calls, shared ones included, averaged "
            "with the score's weights."
        )
    if "seconds" in metrics:
        yield "An episode's time left out queues and retries, and counted calls side by side once."
    if metrics & {*COSTS}:
        yield (
            f"Contrasts in {'spend' if metrics & {*SPENDS} else 'time'} allowed for one "
            f"unseen {_unseen(study)} of ten times the mean. The typical ratio is that of the "
            "geometric means."
        )
    if "net_score" in metrics:
        yield net_score_sentence(study)
    if is_matched:
        yield (
            "At equal spend, the rival was the best-scoring of the controls that spent no more and "
            "of the mixtures of two that spent as much. A gain had to hold against every such "
            "rival, and a loss had Bonferroni's adjustment for those that could have been the best."
        )
