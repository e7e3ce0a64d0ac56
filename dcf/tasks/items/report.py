"""What reports say of a run on items: its design, its tables and its episodes."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import ClassVar

from dcf.analysis.results import Readings, Study
from dcf.episode.records import Effect
from dcf.episode.thinking import separate
from dcf.files.text import plain_number
from dcf.protocol.metrics import PREFERENCE
from dcf.protocol.schema import Protocol
from dcf.report.page_parts import (
    EpisodeFilter,
    EpisodeView,
    EpisodeWords,
    Line,
    Listing,
    Page,
    Sections,
    StepView,
    Table,
    why_idle,
)
from dcf.report.pages.conditions import named
from dcf.report.pages.looks import confidence
from dcf.report.pages.study_labels import sample_size
from dcf.report.pages.traffic import traffic_table
from dcf.report.panels import RunPanels, stage_table
from dcf.report.wording import causes, counted, fraction, in_unit, whole
from dcf.scorers import scorer_of
from dcf.store.folder import Run
from dcf.store.manifest import Manifest
from dcf.tasks.items.analysis import changes_in, checks_in, counted_episodes, item_episodes
from dcf.tasks.items.settings import settings_of
from dcf.tasks.items.task import ItemTask, items_of
from dcf.tasks.items.trajectory import ItemTrajectory, case_of
from dcf.workspace.values import FolderChange

_OUTCOMES = ("kept", "mended", "spoiled")
_ENDING_SHOWN = 160


class ItemPanels(RunPanels):
    glossary: ClassVar = {
        "kept, mended, spoiled": "A stage left an answer's score as it was, raised it, or "
        "lowered it.",
        "scorer, target": "The scorer is the rule that scores an answer, usually against the "
        "target, which is the right answer.",
        "stated, guessed, missing": "The reply gave its answer plainly, or the last possible "
        "answer in it was taken, or it held none.",
        "check": "The command that scores what an agent left in its folder.",
    }
    episode_words: ClassVar = EpisodeWords(forfeit_filter="No answer")
    lengths: ClassVar = {
        "shortest": "least: short, and no stage is needed twice",
        "typical": "is of the usual length",
        "longest": "most: every stage, round and token",
    }

    def planned_size(self, manifest: Manifest) -> str:
        return f"{manifest.units:,} items × {counted(manifest.protocol.blocks, 'pass')}"

    def design_sentences(self, study: Study, manifest: Manifest) -> Iterator[str]:
        protocol, task = manifest.protocol, settings_of(manifest.protocol)
        seed = task.seed_or(protocol.seed)
        drawn = (
            f"a random sample of {manifest.units:,} (seed {seed})"
            if task.sample == manifest.units
            else "all those"
        )
        yield f"The items were {drawn} in {task.items} (hash of the items {task.sha256[:12]})."
        if task.cluster:
            yield f"They were clustered by {task.cluster}."
        planned = f" of {protocol.blocks} planned" if study.unfinished else ""
        yield (
            f"We played {sample_size(study, ' over ')}{planned}, in random order under "
            f"{named(protocol.conditions)}, for {counted(study.trajectories, 'episode')}."
        )
        low, high = task.range
        if task.scorer == PREFERENCE:
            yield "An answer's score is its share of the wins in the comparisons that it was in."
        else:
            yield f"Answers were scored from {low:g} to {high:g} by the scorer “{task.scorer}”."
        if task.rubric:
            yield f"Its rubric was “{task.rubric}”."
        for name, each in task.outcomes.items():
            by = f"the scorer “{each.scorer}”" if each.scorer else "the same code"
            rubric = f", with the rubric “{each.rubric}”" if each.rubric else ""
            yield f"The outcome {name} came from {by}{rubric}."
        if task.preference:
            rubric = f", by the rubric “{task.preference.rubric}”" if task.preference.rubric else ""
            yield (
                f"A judge compared each pair of unequal answers in both orders{rubric}. A pair "
                "counted as a tie unless one answer won in both."
            )
        if task.check:
            boxed = "in a sandbox" if task.sandbox else "with no sandbox"
            yield (
                f"Agents worked on a fresh copy of each item's folder, {boxed}, "
                f"and the check was: {shlex.join(task.check.command)}."
            )
        for metric, judge in items_of(manifest).scorers.judges.items():
            whose = "The judge" if metric == "score" else f"The judge of {metric}"
            yield f"{whose} was {judge.model_or(manifest.model)}."
        if study.judging:
            yield "No judge saw a condition's name, and its spend is counted in none."
        if (missing := study.rates.get("no_answer")) and missing.count:
            count = fraction(missing)
            yield f"Episodes with no answer ({count}) got the lowest score, and were kept."

    def tables(self, study: Study, details: bool = False) -> Page:
        return [*_stages(study), *_readings(study), *_rates(study), *_subgroups(study)]

    def sections(self, study: Study) -> Sections:
        return {"Where the points went": [*self.tables(study), *traffic_table(study)]}

    def episodes(self, run: Run, only_counted: bool = False) -> Iterator[EpisodeView]:
        task = items_of(run.manifest)
        chosen = counted_episodes(run) if only_counted else item_episodes(run)
        for name, episodes in groupby(chosen, lambda each: each.item):
            question, target = task.view_of(task.items[name]).prompt, task.items[name].target
            yield from (_view(each, question, target, task, run) for each in episodes)

    def tags(self, protocol: Protocol) -> list[str]:
        stages = [name for each in protocol.conditions.values() for name in each.named_stages]
        return [_outcome_tag(name, each) for name in dict.fromkeys(stages) for each in _OUTCOMES]

    def filters(self, manifest: Manifest) -> dict[str, Collection[str]]:
        return {"--outcome": _OUTCOMES, "--reading": list(Readings.model_fields)}

    def units_by_item(self, run: Run) -> Iterable[list[str]]:
        units: dict[str, dict[str, None]] = defaultdict(dict)
        for each in counted_episodes(run):
            units[each.item][each.slot.unit] = None
        return map(list, units.values())

    def unit_named(self, manifest: Manifest, name: str, block: int) -> str:
        return f"{block}/{case_of(name)[0]}" if name in items_of(manifest).items else name

    def episode_list(
        self, run: Run, episodes: Sequence[EpisodeView], flags: Collection[str]
    ) -> Table | None:
        return _replies_table(run, episodes) if "--reading" in flags else None


def _outcome_tag(stage: str, outcome: str) -> str:
    return f"{stage} {outcome}"


def _stages(study: Study) -> Page:
    if any(stage.kept is None for c in study.conditions.values() for stage in c.stages.values()):
        return [
            *stage_table(study, "What each stage did to the answers", ("changed", "ran", "failed"))
        ]
    stages = [(name, stage) for name, each in study.conditions.items() for stage in each.stages]
    links = {
        (row, column): EpisodeFilter(condition, tag=_outcome_tag(stage, outcome))
        for row, (condition, stage) in enumerate(stages)
        for column, outcome in enumerate(_OUTCOMES, 1)
    }
    tables = stage_table(study, "What each stage did to the answers", (*_OUTCOMES, "ran", "failed"))
    return [replace(table, links=links) for table in tables]


def _readings(study: Study) -> Page:
    counts = {name: c.readings for name, c in study.conditions.items() if c.readings}
    if not any(each.guessed or each.missing for each in counts.values()):
        return []
    rows = [[name, *(whole(count) for _, count in each)] for name, each in counts.items()]
    return [Table("How the answers were read", ["condition", *Readings.model_fields], rows)]


def _rates(study: Study) -> Page:
    page: Page = []
    if (missing := study.rates.get("no_answer")) and missing.count:
        counts = ", ".join(f"{name} {count}" for name, count in missing.reasons.items())
        page.append(Line(f"No answer, and so the lowest score: {fraction(missing)} ({counts})."))
    if (invalid := study.rates.get("invalid_replies")) and invalid.count:
        page.append(Line(f"Invalid replies: {fraction(invalid)} ({causes(invalid)})."))
    return page


def _subgroups(study: Study) -> Page:
    """The first contrast, within each value of each of the items' fields that it was split by."""
    if not study.contrasts:
        return []
    contrast, units = study.contrasts[0], study.units
    page: Page = []
    for name, groups in contrast.by_field.items():
        rows = [
            [value, whole(each.items), units.difference(each.estimate), units.span(each.calibrated)]
            for value, each in groups.items()
        ]
        header = [name, "items", "estimate" + in_unit(study), f"calibrated {confidence(study)}"]
        page.append(Table(f"By {name}, exploratory: {contrast.name}", header, rows))
    return page


def _view(
    trajectory: ItemTrajectory, question: str, target: object, task: ItemTask, run: Run
) -> EpisodeView:
    title = f"Pass {trajectory.block}, item {trajectory.item}"
    if target is not None and not changes_in(trajectory, run):
        title += f"; the target is {target!s:.200}"
    ending = f"score {plain_number(trajectory.utility)}"
    if trajectory.guessed:
        ending += ", by a guessed answer"
    for name, value in trajectory.scores.items():
        ending += "" if name == "score" else f"; {name} {plain_number(value)}"
    for other in trajectory.preferences:
        ending += f"; {('ties with', 'beats', 'loses to')[trajectory.preference(other)]} {other}"
    outcomes = {stage.name: trajectory.outcome(stage) for stage in trajectory.stages}
    return EpisodeView(
        trajectory,
        title=title,
        steps=list(_steps(trajectory, task, run)),
        ending=ending,
        tags=[_outcome_tag(*each) for each in outcomes.items()],
        question=question,
        forfeit=trajectory.answer is None,
        filters={"--outcome": outcomes.values(), "--reading": [trajectory.reading]},
    )


def _steps(trajectory: ItemTrajectory, task: ItemTask, run: Run) -> Iterator[StepView]:
    """The draft, and then each stage's turn."""
    stages, scores = trajectory.stages, trajectory.scores_in_turn

    def change_of(effect: Effect | None) -> FolderChange | None:
        """What an agent left in its workspace, in the first reply that has this effect."""
        for place in trajectory.calls:
            reply = run.journal.calls[place].reply
            change = reply.agent and reply.agent.change
            if change and effect is not None and task.effect_of(trajectory.slot, reply) == effect:
                return change
        return None

    def step(
        label: str, answer: Effect | None, score: float | None, change: FolderChange | None
    ) -> StepView:
        move = "no answer" if answer is None else str(answer)
        lines = [Line(f"{label}: {move:.300}")]
        if score is not None:
            lines.append(Line(f"Score {plain_number(score)}"))
        return StepView(move, lines, list(_listings(change, trajectory, run)) if change else [])

    if stages:
        yield step("Draft", stages[0].before, scores[0], change_of(stages[0].before))
    else:
        first = next(iter(changes_in(trajectory, run)), None)
        yield step("Answer", trajectory.answer, scores[0], first)
    for stage, score in zip(stages, scores[1:], strict=True):
        label = f"Stage {stage.name} ({why_idle(stage) or trajectory.outcome(stage)})"
        yield step(label, stage.after, score, change_of(stage.after) if stage.changed else None)


def _listings(change: FolderChange, trajectory: ItemTrajectory, run: Run) -> Iterator[Listing]:
    if change.diff:
        yield Listing("the change to the folder", change.diff.rstrip(), is_diff=True)
    if check := checks_in(trajectory, run).get(change.summary):
        ending = "ran out of time" if check.status is None else f"exited with {check.status}"
        if check.failed_tests:
            yield Listing("why the check is a fail", check.failed_tests)
        if check.credit is not None:
            ending += f" and wrote the score {check.credit.strip():.20}"
        yield Listing(f"the check {ending}", check.output or "(no output)")


def _replies_table(run: Run, episodes: Sequence[EpisodeView]) -> Table:
    """Each answer, beside the end of the last reply that gives it."""
    task, rows = items_of(run.manifest), []
    scorer = scorer_of(task.settings)
    for episode in episodes:
        trajectory = episode.trajectory
        assert isinstance(trajectory, ItemTrajectory)
        item, texts = task.items[trajectory.item], [*reversed(_replies(trajectory, run)), ""]
        giving = (text for text in texts if scorer.read(text, item).answer == trajectory.answer)
        ending = " ".join(next(giving, texts[0])[-_ENDING_SHOWN:].split())
        answer = f"{trajectory.reading}: {episode.steps[-1].move:.60}"
        score = plain_number(trajectory.utility)
        rows.append([trajectory.slot.unit, trajectory.condition, answer, score, ending])
    header = ["unit", "condition", "answer", "score", "the reply ends"]
    return Table(f"{len(rows)} episodes", header, rows, (0, 1, 2, 4))


def _replies(trajectory: ItemTrajectory, run: Run) -> list[str]:
    """The whole replies that were asked for an answer."""
    asked = (p for n, p in enumerate(trajectory.calls, 1) if n not in trajectory.free_text)
    replies = (run.journal.calls[place].reply for place in asked)
    return [separate(reply.text).answer for reply in replies if reply.finish == "stop"]
