"""An episode on an item, for reading."""

from collections.abc import Iterable, Iterator, Sequence

from dcf.episode.records import Effect
from dcf.files.numbers import plain_number
from dcf.report.page_parts import EpisodeView, Line, Listing, StepView, Table, idle
from dcf.store.folder import Run
from dcf.tasks.items.analysis.episodes import ItemEpisode, change_of, changes_in, checks_in
from dcf.tasks.items.analysis.readings import final_replies
from dcf.tasks.items.report.tables import outcome_tag
from dcf.tasks.items.task import ItemTrajectory
from dcf.workspace.values import FolderChange

_ENDING_SHOWN = 160


def item_view(episode: ItemEpisode, question: str, target: object, run: Run) -> EpisodeView:
    trajectory = episode.trajectory
    aim = (
        "" if target is None or changes_in(trajectory, run) else f"; the target is {target!s:.200}"
    )
    outcomes = {stage.name: episode.outcome(stage) for stage in trajectory.stages}
    return EpisodeView(
        trajectory,
        f"Pass {trajectory.block}, item {trajectory.item}{aim}",
        list(_steps(episode, run)),
        f"score {plain_number(trajectory.utility)}"
        + (", by a guessed answer" if trajectory.guessed else ""),
        [outcome_tag(*each) for each in outcomes.items()],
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
    yield _step("Draft" if stages else "Answer", draft, scores[0], _work(first, trajectory, run))
    for stage, score in zip(stages, scores[1:], strict=True):
        what = idle(stage) or episode.outcome(stage)
        work = _work(change_of(stage.after, changes) if stage.changed else None, trajectory, run)
        yield _step(f"Stage {stage.name} ({what})", stage.after, score, work)


def _step(label: str, answer: Effect | None, score: float, work: Iterable[Listing]) -> StepView:
    """The draft, or one stage's turn."""
    move = "no answer" if answer is None else str(answer)
    lines = [Line(f"{label}: {move:.300}"), Line(f"Score {plain_number(score)}")]
    return StepView(move, lines, list(work))


def _work(change: FolderChange | None, trajectory: ItemTrajectory, run: Run) -> Iterator[Listing]:
    if change and change.diff:
        yield Listing("the change to the folder", change.diff.rstrip(), is_diff=True)
    if change and (check := checks_in(trajectory, run).get(change.summary)):
        ending = "ran out of time" if check.status is None else f"exited with {check.status}"
        ending += "" if check.credit is None else f" and wrote the score {check.credit.strip():.20}"
        yield Listing(f"the check {ending}", check.output or "(no output)")


def readings_table(run: Run, episodes: Sequence[EpisodeView]) -> Table:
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
