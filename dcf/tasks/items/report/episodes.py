"""An episode on an item, for reading."""

from collections.abc import Iterator, Sequence

from dcf.episode.records import Effect
from dcf.files.numbers import plain_number
from dcf.report.episode_view import EpisodeView, StepView, idle
from dcf.report.page_parts import Line, Table
from dcf.store.folder import Run
from dcf.tasks.items.analysis.episodes import ItemEpisode
from dcf.tasks.items.analysis.readings import final_replies
from dcf.tasks.items.report.tables import outcome_tag

_ENDING_SHOWN = 160


def item_view(episode: ItemEpisode, target: object) -> EpisodeView:
    trajectory = episode.trajectory
    aim = "" if target is None else f"; the target is {target!s:.200}"
    outcomes = {stage.name: episode.outcome(stage) for stage in trajectory.stages}
    return EpisodeView(
        trajectory,
        f"Pass {trajectory.block}, item {trajectory.item}{aim}",
        list(_steps(episode)),
        f"score {plain_number(trajectory.utility)}" + ", by a guessed answer" * trajectory.guessed,
        [outcome_tag(*each) for each in outcomes.items()],
        forfeit=trajectory.answer is None,
        filters={"--outcome": outcomes.values(), "--reading": [trajectory.reading]},
    )


def _steps(episode: ItemEpisode) -> Iterator[StepView]:
    trajectory = episode.trajectory
    stages, scores = trajectory.stages, (*trajectory.scores, trajectory.utility)
    yield _step("Draft", stages[0].before if stages else trajectory.answer, scores[0])
    for stage, score in zip(stages, scores[1:], strict=True):
        what = idle(stage) or episode.outcome(stage)
        yield _step(f"Stage {stage.name} ({what})", stage.after, score)


def _step(label: str, answer: Effect | None, score: float) -> StepView:
    """The draft, or one stage's turn. Text that must keep its lines goes in its `listings`."""
    move = "no answer" if answer is None else str(answer)
    return StepView(move, [Line(f"{label}: {move:.300}"), Line(f"Score {plain_number(score)}")])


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
