"""What reports say of a run on items: its design, its tables and its episodes."""

import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import ClassVar

from dcf.analysis.results import Readings, Study
from dcf.analysis.units import units_of
from dcf.episode.records import Effect
from dcf.files.text import plain_number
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
from dcf.report.pages.looks import confidence
from dcf.report.pages.study_labels import sample_size
from dcf.report.pages.traffic import traffic_table
from dcf.report.panels import RunPanels, stage_table
from dcf.report.wording import causes, counted, fraction, in_unit, listed, whole
from dcf.store.folder import Run
from dcf.store.manifest import Manifest
from dcf.tasks.items.analysis import (
    ItemEpisode,
    change_of,
    changes_in,
    checks_in,
    final_replies,
    item_episodes,
)
from dcf.tasks.items.analysis import counted as counted_episodes
from dcf.tasks.items.settings import settings_of
from dcf.tasks.items.task import ItemTrajectory, case_of, items_of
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
        seed = protocol.seed if task.seed is None else task.seed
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
            f"{listed(protocol.conditions)}, for {counted(study.trajectories, 'episode')}."
        )
        low, high = task.range
        yield f"Answers were scored from {low:g} to {high:g} by the scorer “{task.scorer}”."
        if task.check:
            boxed = "in a sandbox" if task.sandbox else "with no sandbox"
            yield (
                f"Agents worked on a fresh copy of each item's folder, {boxed}, "
                f"and the check was: {shlex.join(task.check.command)}."
            )
        if study.judging:
            judge = manifest.model if task.judge in (None, "self") else task.judge
            yield f"The judge was {judge}. It saw no condition, and its spend is counted in none."
        if (missing := study.rates.get("no_answer")) and missing.count:
            count = fraction(missing)
            yield f"Episodes with no answer ({count}) got the lowest score, and were kept."

    def tables(self, study: Study, details: bool = False) -> Page:
        return [*_stages(study), *_readings(study), *_rates(study), *_subgroups(study)]

    def sections(self, study: Study) -> Sections:
        return {"Where the points went": [*self.tables(study), *traffic_table(study)]}

    def episodes(self, run: Run, only_counted: bool = False) -> Iterator[EpisodeView]:
        answered = item_episodes(run)
        task = items_of(run.manifest)
        items = {item.id: item for item in task.items}
        chosen = counted_episodes(answered, run) if only_counted else answered
        for name, episodes in groupby(chosen, lambda each: each.trajectory.item):
            question, target = task.view_of(items[name]).prompt, items[name].target
            yield from (_view(each, question, target, run) for each in episodes)

    def tags(self, protocol: Protocol) -> list[str]:
        stages = [name for each in protocol.conditions.values() for name in each.named_stages]
        return [_outcome_tag(name, each) for name in dict.fromkeys(stages) for each in _OUTCOMES]

    def filters(self, manifest: Manifest) -> dict[str, Collection[str]]:
        return {"--outcome": _OUTCOMES, "--reading": list(Readings.model_fields)}

    def unit_named(self, manifest: Manifest, name: str, block: int) -> str:
        is_id = any(item.id == name for item in items_of(manifest).items)
        return f"{block}/{case_of(name)[0]}" if is_id else name

    def episode_list(
        self, run: Run, episodes: Sequence[EpisodeView], flags: Collection[str]
    ) -> Table | None:
        return _replies_table(run, episodes) if "--reading" in flags else None


def _outcome_tag(stage: str, outcome: str) -> str:
    return f"{stage} {outcome}"


def _stages(study: Study) -> Page:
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
    contrast, units = study.contrasts[0], units_of(study)
    page: Page = []
    for name, groups in contrast.by_field.items():
        rows = [
            [value, whole(each.items), units.difference(each.estimate), units.span(each.calibrated)]
            for value, each in groups.items()
        ]
        header = [name, "items", "estimate" + in_unit(study), f"calibrated {confidence(study)}"]
        page.append(Table(f"By {name}, exploratory: {contrast.name}", header, rows))
    return page


def _view(episode: ItemEpisode, question: str, target: object, run: Run) -> EpisodeView:
    trajectory = episode.trajectory
    title = f"Pass {trajectory.block}, item {trajectory.item}"
    if target is not None and not changes_in(trajectory, run):
        title += f"; the target is {target!s:.200}"
    ending = f"score {plain_number(trajectory.utility)}"
    if trajectory.guessed:
        ending += ", by a guessed answer"
    outcomes = {stage.name: episode.outcome(stage) for stage in trajectory.stages}
    return EpisodeView(
        trajectory,
        title=title,
        steps=list(_steps(episode, run)),
        ending=ending,
        tags=[_outcome_tag(*each) for each in outcomes.items()],
        question=question,
        forfeit=trajectory.answer is None,
        filters={"--outcome": outcomes.values(), "--reading": [trajectory.reading]},
    )


def _steps(episode: ItemEpisode, run: Run) -> Iterator[StepView]:
    trajectory = episode.trajectory
    stages, scores = trajectory.stages, (*trajectory.stage_scores, trajectory.utility)
    changes = changes_in(trajectory, run)
    draft = stages[0].before if stages else trajectory.answer
    first = change_of(draft, changes) if stages else next(iter(changes), None)
    yield _step(
        "Draft" if stages else "Answer", draft, scores[0], _listings(first, trajectory, run)
    )
    for stage, score in zip(stages, scores[1:], strict=True):
        what = why_idle(stage) or episode.outcome(stage)
        work = _listings(
            change_of(stage.after, changes) if stage.changed else None, trajectory, run
        )
        yield _step(f"Stage {stage.name} ({what})", stage.after, score, work)


def _step(label: str, answer: Effect | None, score: float, work: Iterable[Listing]) -> StepView:
    """The draft, or one stage's turn."""
    move = "no answer" if answer is None else str(answer)
    lines = [Line(f"{label}: {move:.300}"), Line(f"Score {plain_number(score)}")]
    return StepView(move, lines, list(work))


def _listings(
    change: FolderChange | None, trajectory: ItemTrajectory, run: Run
) -> Iterator[Listing]:
    if change and change.diff:
        yield Listing("the change to the folder", change.diff.rstrip(), is_diff=True)
    if change and (check := checks_in(trajectory, run).get(change.summary)):
        ending = "ran out of time" if check.status is None else f"exited with {check.status}"
        if check.credit is not None:
            ending += f" and wrote the score {check.credit.strip():.20}"
        yield Listing(f"the check {ending}", check.output or "(no output)")


def _replies_table(run: Run, episodes: Sequence[EpisodeView]) -> Table:
    """Each answer, beside the end of the reply that it was read from."""
    replies = final_replies(run, [episode.trajectory for episode in episodes])
    rows = [
        [
            episode.trajectory.slot.unit,
            episode.trajectory.condition,
            f"{', '.join(episode.filters['--reading'])}: {episode.steps[-1].move:.60}",
            plain_number(episode.trajectory.utility),
            " ".join(reply[-_ENDING_SHOWN:].split()),
        ]
        for episode, reply in zip(episodes, replies, strict=True)
    ]
    header = ["unit", "condition", "answer", "score", "the reply ends"]
    return Table(f"{len(rows)} episodes", header, rows, (0, 1, 2, 4))
