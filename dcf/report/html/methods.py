"""A methods paragraph, written from what the run stored."""

from collections.abc import Iterator

from dcf.analysis.results import FRESH_ENVIRONMENTS, Study
from dcf.analysis.spend import SPENDS
from dcf.report.page import fraction, words
from dcf.store.manifest import Manifest


def methods_paragraph(study: Study, manifest: Manifest) -> str:
    protocol, first = manifest.protocol, manifest.sittings[0]
    environment = manifest.environment(1)
    fresh = study.environment == FRESH_ENVIRONMENTS
    setting = (
        "a freshly generated environment in each block"
        if fresh
        else f"the {study.environment} environment"
    )
    players = ", ".join(manifest.routes)
    served = (
        f" (served as {', '.join(study.served_models)})"
        if study.served_models and not study.simulated
        else ""
    )
    sentences = [
        f"We ran the protocol {study.protocol}, version {study.version} (hash "
        f"{manifest.protocol_hash[:12]}, seed {protocol.seed}), with dcf {first.versions['dcf']} "
        f"on {players}{served}, starting on {first.started[:10]}.",
        *(
            ["The results are simulated: they come from a scripted agent."]
            if study.simulated
            else []
        ),
        f"It used {setting}, with {len(environment.mechanisms)} hidden mechanisms and "
        f"{len(environment.configurations)} configurations.",
        f"In each of {study.blocks} complete block{'s' * (study.blocks != 1)}, of "
        f"{protocol.blocks} planned, every configuration and mechanism was played in random "
        f"order under {', '.join(protocol.conditions)}, for {study.trajectories} episodes.",
        *(
            f"The conditions {' and '.join(group)} shared each first decision."
            for group in protocol.fork_groups()
        ),
        "The score is net utility, weighted by the prior and averaged over configurations.",
        f"Provider faults ({study.faults}) were retried and not scored.",
    ]
    if study.conditions:
        sentences.append(
            f"Episodes with no valid reply ({fraction(study.rates['forfeits'])}) got the lowest "
            "payoff less their costs, and were kept."
        )
    if study.contrasts:
        contrast = study.contrasts[0]
        role = "prespecified primary" if contrast.status == "primary" else "exploratory"
        sentences += [
            f"The {role} contrast was {contrast.name}, on the {words(contrast.metric)}.",
            "Verdicts rest on a 95% Student's t interval over the paired block differences. "
            f"Equivalence within ±{protocol.margin:g} points needed two one-sided tests at 5%, and "
            "a 99% interval widened for one unseen forfeit to lie within that margin.",
        ]
    sentences += _spend_sentences(study)
    if study.deviations:
        sentences.append(f"Deviations from the protocol: {'. '.join(study.deviations)}.")
    return " ".join([*sentences, *study.warnings])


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
            "closely bracketed the compared condition's, and the interval a jackknife over blocks."
        )
