"""A methods paragraph, written from what the run stored."""

from collections.abc import Iterator

from dcf.analysis.results import FRESH_ENVIRONMENTS, Study
from dcf.analysis.spend import SPENDS
from dcf.analysis.units import units_of
from dcf.report.page import fraction, words
from dcf.report.study_page import sample_size
from dcf.store.manifest import Manifest
from dcf.tasks.machine.task import machine_of
from dcf.version import __version__


def methods_paragraph(study: Study, manifest: Manifest | None) -> str:
    """`manifest` is None for results from a file."""
    sentences = list(_run_sentences(study, manifest) if manifest else _file_sentences(study))
    if study.contrasts:
        contrast = study.contrasts[0]
        role = "prespecified primary" if contrast.status == "primary" else "exploratory"
        sentences.append(
            f"The {role} contrast was {contrast.name}, on the {words(contrast.metric)}."
        )
        task = getattr(manifest.protocol.setup, "task", None) if manifest else None
        is_padded = bool(task or study.score_range)
        sentences += _over_blocks(study) if study.items is None else _over_items(study, is_padded)
    sentences += _spend_sentences(study)
    if study.deviations:
        sentences.append(f"Deviations from the protocol: {'. '.join(study.deviations)}.")
    return " ".join([*sentences, *study.warnings])


def _file_sentences(study: Study) -> Iterator[str]:
    yield (
        f"We analysed the paired results in {study.source} with dcf {__version__}: "
        f"{sample_size(study)}, under {', '.join(study.conditions)}."
    )
    if study.simulated:
        yield "The results are simulated."
    if study.lower_is_better:
        yield "A lower score is better."


def _run_sentences(study: Study, manifest: Manifest) -> Iterator[str]:
    protocol, first = manifest.protocol, manifest.sittings[0]
    is_served = study.served_models and not study.simulated
    served = f" (served as {', '.join(study.served_models)})" if is_served else ""
    yield (
        f"We ran the protocol {study.protocol}, version {study.version} (hash "
        f"{manifest.protocol_hash[:12]}, seed {protocol.seed}), with dcf {first.versions['dcf']} "
        f"on {', '.join(manifest.routes)}{served}, starting on {first.started[:10]}."
    )
    if study.simulated:
        yield "The results are simulated: they come from a scripted agent."
    yield from (
        _item_design(study, manifest)
        if getattr(protocol.setup, "task", None)
        else _machine_design(study, manifest)
    )
    for group in protocol.fork_groups():
        yield f"The conditions {' and '.join(group)} shared each first decision."
    yield f"Provider faults ({study.faults}) were retried and not scored."


def _machine_design(study: Study, manifest: Manifest) -> Iterator[str]:
    protocol, environment = manifest.protocol, machine_of(manifest).environment(1)
    setting = (
        "a freshly generated environment in each block"
        if study.environment == FRESH_ENVIRONMENTS
        else f"the {study.environment} environment"
    )
    yield (
        f"It used {setting}, with {len(environment.mechanisms)} hidden mechanisms and "
        f"{len(environment.configurations)} configurations."
    )
    yield (
        f"In each of {study.blocks} complete block{'s' * (study.blocks != 1)}, of "
        f"{protocol.blocks} planned, every configuration and mechanism was played in random "
        f"order under {', '.join(protocol.conditions)}, for {study.trajectories} episodes."
    )
    yield "The score is net utility, weighted by the prior and averaged over configurations."
    if study.conditions:
        yield (
            f"Episodes with no valid reply ({fraction(study.rates['forfeits'])}) got the lowest "
            "payoff less their costs, and were kept."
        )


def _item_design(study: Study, manifest: Manifest) -> Iterator[str]:
    protocol, task = manifest.protocol, getattr(manifest.protocol.setup, "task", None)
    assert task
    yield (
        f"We played {sample_size(study)} of {protocol.blocks} planned, in random order under "
        f"{', '.join(protocol.conditions)}, for {study.trajectories} episodes."
    )
    yield f"The scorer was {task.scorer}, from {task.range[0]:g} to {task.range[1]:g}."
    if study.judging:
        yield "The judge saw no condition, and its spend is counted in none."
    if missing := study.rates.get("no_answer"):
        yield f"Episodes with no answer ({fraction(missing)}) got the lowest score, and were kept."


def _over_blocks(study: Study) -> Iterator[str]:
    yield "Verdicts rest on a 95% Student's t interval over the paired block differences."
    if study.margin and study.rare_loss:
        yield (
            f"Equivalence within ±{study.margin:g} points needed two one-sided tests at 5%, and "
            "a 99% interval widened for one unseen forfeit to lie within that margin."
        )
    elif study.margin:
        yield f"Equivalence within ±{study.margin:g} needed two one-sided tests at 5%."


def _over_items(study: Study, is_padded: bool) -> Iterator[str]:
    unit = "cluster" if study.clusters else "item"
    values = "a jackknife over clusters" if study.clusters else "the items' paired differences"
    padding = f", with two imagined {unit}s added, one won and one lost by the score's whole range"
    yield "Repeats were averaged within an item, and the estimate is the mean over items."
    yield f"Verdicts rest on a 95% Student's t interval from {values}{padding * is_padded}."
    is_mcnemar = study.pass_fail and study.blocks <= 1 and not study.clusters
    test = "McNemar's exact test" if is_mcnemar else f"the sign-flip test over {unit}s"
    yield f"Better and worse also needed p < 0.05, two-sided, by {test}."
    if study.margin:
        yield f"Equivalence needed the interval within {units_of(study).margin(study.margin)}."


def _spend_sentences(study: Study) -> Iterator[str]:
    metrics = {contrast.metric for contrast in study.contrasts}
    is_matched = any(contrast.at_equal for contrast in study.contrasts)
    if is_matched or metrics & {*SPENDS, "net_score"}:
        yield (
            "An episode's spend is that of all its answered calls, shared ones included, averaged "
            "with the score's weights."
        )
    if metrics & {*SPENDS}:
        yield (
            "Contrasts in spend had no margin, and one that was the same in every block was judged "
            "by the sign-flip test."
        )
    if "net_score" in metrics:
        yield f"The net score is the score less {study.points_per_usd:g} points a dollar."
    if is_matched:
        yield (
            "At equal spend, the rival was the mixture of the two controls whose mean spends most "
            "closely bracketed the compared condition's, and the interval a jackknife."
        )
