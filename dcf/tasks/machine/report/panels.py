"""What reports say of a run on the machine: its design, its sections and its episodes."""

from collections.abc import Collection, Iterator
from typing import ClassVar

from dcf.analysis.results import FRESH_ENVIRONMENTS, Study
from dcf.episode.records import Effect
from dcf.files.text import plain_number
from dcf.protocol.schema import Protocol
from dcf.report.page_parts import (
    EpisodeFilter,
    EpisodeView,
    EpisodeWords,
    Line,
    Page,
    Sections,
    StepView,
    why_idle,
)
from dcf.report.pages.conditions import named
from dcf.report.pages.looks import confidence
from dcf.report.pages.traffic import traffic_table
from dcf.report.panels import RunPanels
from dcf.report.wording import counted, fraction, points, words
from dcf.store.folder import Run
from dcf.store.manifest import Manifest
from dcf.tasks.machine.analysis.episodes import graded, in_complete_blocks
from dcf.tasks.machine.grading import REGRET_CLASSES, Episode, Grade
from dcf.tasks.machine.report import tables
from dcf.tasks.machine.settings import setup_of
from dcf.tasks.machine.task import machine_of
from dcf.tasks.machine.trajectory import Step
from dcf.tasks.machine.wide_generator import SHORT, TRIES

_GLOSSARY = {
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
    "points": "The units of payoffs and costs, and so of the score.",
    "environment": "A machine, with its configurations.",
    "prior": "The stated chance that a mechanism is the active one.",
    "test, reading": "A test is a paid experiment on the machine, and the reading is its result.",
    "optimal": "The best play that is possible without knowing the mechanism.",
    "baseline": "The exact score of a fixed way of playing.",
    "never-test": "The baseline that takes the best action for the prior, with no test.",
    "robust": "The baseline that takes the action whose worst payoff is highest, with no test.",
    "depth, lead": "The depth is the length of the optimal experiment. The lead is how many "
    "points better it is than all shorter play.",
    "aid": "Information that a review shows, or a tool that the model may use.",
    "invocation": "The episodes in which a tool was used (invoked), of those that offered it.",
    "delivery": "The episodes in which a text that was meant for the model reached it.",
    "information gain": "How much a test's reading tells of the mechanism, in bits.",
    "decision value": "The expected points of a decision, if optimal play follows it.",
    "first review value": "The decision value of an episode's first decision, after its review.",
    "hypothesis, falsified": "The hypothesis is the mechanism that the model thinks likeliest. "
    "A reading that rules it out falsifies it.",
    "plan left": "The model named an action when it tested, and another at its next decision.",
    "reported": "A figure of the published study that this one follows.",
}


class MachinePanels(RunPanels):
    glossary = _GLOSSARY
    episode_words: ClassVar = EpisodeWords(
        score="utility",
        loss="regret",
        tags="class",
        tag_filter="Regret",
        group_filter="Configuration",
        forfeit_filter="Forfeits",
        score_share="A row's share is its utility times its mechanism's prior, divided by the "
        "number of blocks and of configurations that the figure covers.",
        loss_share="A decision's regret is multiplied by the mean prior of the mechanisms that "
        "were still possible. A row's share is the sum of that over its decisions, divided by the "
        "number of blocks and of configurations that the figure covers.",
    )
    lengths: ClassVar = {
        "shortest": "least: acts at once",
        "typical": "one test, then acts",
        "longest": "most: every budget, retry and token",
    }
    has_details: ClassVar = True

    def planned_size(self, manifest: Manifest) -> str:
        return f"{manifest.protocol.blocks} blocks × {manifest.units} units"

    def design_sentences(self, study: Study, manifest: Manifest) -> Iterator[str]:
        protocol, environment = manifest.protocol, machine_of(manifest).environment(1)
        setting = (
            "a freshly generated environment in each block"
            if study.environment == FRESH_ENVIRONMENTS
            else f"the {study.environment} environment"
        )
        yield (
            f"The task used {setting}, with {len(environment.mechanisms)} hidden mechanisms and "
            f"{counted(len(environment.configurations), 'configuration')}."
        )
        if (generator := setup_of(protocol).generator) and generator.lead:
            yield (
                f"In each, the optimal experiment had {generator.depth} operations, and beat all "
                f"shorter play by at least {counted(generator.lead, 'point')}."
            )
        elif generator and generator.search_lead:
            yield (
                f"In each, optimal play led by at least {generator.search_lead} points both all "
                f"play of up to {SHORT} operations and the best of {TRIES:,} random experiments."
            )
        elif generator and generator.depth:
            yield f"The environments were generated for a depth of {generator.depth}."
        yield (
            f"We played {counted(study.blocks, 'complete block')} of {protocol.blocks} planned. A "
            "block held every configuration and mechanism, in random order, under "
            f"{named(protocol.conditions)}. That made {counted(study.trajectories, 'episode')}."
        )
        yield "The score is net utility, weighted by the prior and averaged over configurations."
        if study.conditions and study.rates["forfeits"].count:
            yield (
                f"Episodes with no valid reply ({fraction(study.rates['forfeits'])}) got the "
                "lowest payoff less their costs, and were kept."
            )

    def tables(self, study: Study, details: bool = False) -> Page:
        return [*tables.rates_table(study), *tables.diagnostics_tables(study, details)]

    def sections(self, study: Study) -> Sections:
        return {
            "Where the points went": [
                tables.regret_bars(study),
                tables.configuration_table(study, with_depth=False),
                *tables.regret_differences(study),
            ],
            "From evidence to action": [
                *tables.decisions_table(study),
                *traffic_table(study),
                *tables.evidence_tables(study),
                *tables.rates_table(study),
            ],
        }

    def interval_notes(self, study: Study) -> Page:
        is_fresh = study.environment == FRESH_ENVIRONMENTS
        scope = "and the drawing of environments" if is_fresh else f"on {study.environment} alone"
        text = f"Intervals are {confidence(study)}, and cover the model's randomness {scope}."
        return [Line(text, "note")]

    def episodes(self, run: Run, only_counted: bool = False) -> Iterator[EpisodeView]:
        return map(_view, in_complete_blocks(run) if only_counted else graded(run))

    def tags(self, protocol: Protocol) -> list[str]:
        return list(REGRET_CLASSES)

    def figures(self, study: Study) -> dict[EpisodeFilter, str]:
        texts = {}
        for name, condition in study.conditions.items():
            for group, found in {"": condition.diagnostics, **condition.configurations}.items():
                assert found
                score, optimal = points(found.score), points(found.optimal)
                texts[EpisodeFilter(name, group)] = f"the score is {score}, of an optimal {optimal}"
                for tag, lost in found.regret.items():
                    texts[EpisodeFilter(name, group, tag)] = f"{words(tag)} cost {points(lost)}"
        return texts

    def filters(self, manifest: Manifest) -> dict[str, Collection[str]]:
        configurations = machine_of(manifest).environment(1).configurations
        return {"--configuration": configurations, "--regret": REGRET_CLASSES}


def _view(episode: Episode) -> EpisodeView:
    trajectory = episode.trajectory
    steps = []
    for step, grade in episode.timeline():
        lines = [*_stage_lines(episode, grade), *_decision_lines(step)]
        if grade:
            lines.append(_solver_note(grade))
        steps.append(StepView(str(step.decision) if step else "FORFEIT", lines))
    regrets: dict[str, float] = {}
    for grade in episode.grades:
        for name, lost in grade.regrets.items():
            regrets[name] = regrets.get(name, 0.0) + lost
    return EpisodeView(
        trajectory,
        title=f"Block {trajectory.block}, {trajectory.configuration}; "
        f"the active mechanism is {trajectory.world}",
        steps=steps,
        ending=_ending(episode),
        tags=list(regrets),
        forfeit=trajectory.forfeit,
        group=trajectory.configuration,
        loss=episode.regret,
        losses=regrets,
        weight=episode.weight,
        weighted_losses={name: episode.weighted_regret(name) for name in regrets},
        filters={"--configuration": [trajectory.configuration], "--regret": regrets},
    )


def _stage_lines(episode: Episode, grade: Grade | None) -> Iterator[Line]:
    """What each stage did at this decision, except a review, which the step itself shows."""
    for stage in episode.trajectory.stages:
        is_in_the_step = stage.name == "review" and stage.ran
        if episode.grades[stage.decision - 1] is grade and not is_in_the_step:
            change = f"{_move(stage.before)} -> {_move(stage.after)}" if stage.changed else "kept"
            yield Line(f"Stage {stage.name}: {why_idle(stage) or change}")


def _decision_lines(step: Step | None) -> Iterator[Line]:
    if step is None:
        yield Line("FORFEIT", "heading")
        return
    decision = step.decision
    if review := step.review:
        kept = "kept" if (review.answer or decision).move == review.provisional.move else "changed"
        what = "review failed" if review.failed else kept
        yield Line(f"Provisional: {review.provisional} ({what})")
    result = "" if step.reading is None else f" -> {step.reading}, cost {plain_number(step.cost)}"
    yield Line(f"{decision}{result}", "heading")
    if step.result is not None:
        yield Line(f"Answer: {step.result}")
    stated = {
        "hypothesis": decision.hypothesis,
        "expected": decision.expected_reading,
        "plan": None if decision.move == decision.action else decision.action,
        **decision.other,
    }
    if claims := [f"{name} {value}" for name, value in stated.items() if value is not None]:
        yield Line(f"Stated: {', '.join(claims)}")
    if decision.rationale:
        yield Line(f'"{decision.rationale}"')


def _move(effect: Effect | None) -> str:
    if effect is None:
        return "no valid decision"
    return f"ACT {effect}" if isinstance(effect, str) else " ".join(("TEST", *effect))


def _solver_note(grade: Grade) -> Line:
    possible = f"Solver: {', '.join(grade.position.possible)} possible"
    if not grade.regrets:
        return Line(f"{possible}; optimal, worth {points(grade.value)}.", "note")
    regrets = " and ".join(f"{words(name)} {points(lost)}" for name, lost in grade.regrets.items())
    best = f"{_move(grade.appraisal.best_move)}, worth {points(grade.appraisal.value)}"
    return Line(f"{possible}; {regrets}. Best: {best}.", "warning")


def _ending(episode: Episode) -> str:
    trajectory = episode.trajectory
    payoff, cost, utility = map(
        plain_number, (trajectory.payoff, trajectory.cost, trajectory.utility)
    )
    text = f"utility {payoff} - {cost} = {utility}"
    if causes := ", ".join(words(reply.cause) for reply in trajectory.invalid):
        text += f"\nInvalid replies: {causes}"
    return text
