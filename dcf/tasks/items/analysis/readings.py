"""How a run's answers were read and scored, and when that could bend its result."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from dcf.analysis.results import ContrastResult, Readings
from dcf.episode.records import Trajectory
from dcf.episode.thinking import separate
from dcf.notices import Notice
from dcf.scorers import scorer_of
from dcf.store.folder import Run
from dcf.tasks.items.analysis.episodes import items_of
from dcf.tasks.items.settings import settings_of
from dcf.tasks.items.task import ItemTrajectory


def readings_of(trajectories: Sequence[ItemTrajectory]) -> Readings | None:
    """How the final answers were found, or None if the run does not say which were guessed."""
    if any(each.guessed is None for each in trajectories):
        return None
    counts = Counter(each.reading for each in trajectories)
    return Readings(stated=counts["stated"], guessed=counts["guessed"], missing=counts["missing"])


def final_replies(run: Run, trajectories: Sequence[Trajectory]) -> Iterator[str]:
    """The last reply that gives each episode's answer."""
    task, items = settings_of(run.manifest.protocol), items_of(run)
    scorer = scorer_of(task)
    for each in trajectories:
        assert isinstance(each, ItemTrajectory)
        texts = [*reversed(_replies(each, run)), ""]
        giving = (t for t in texts if scorer.read(t, items[each.item]).answer == each.answer)
        yield next(giving, texts[0])


def reading_warnings(
    result: ContrastResult, trajectories: Sequence[ItemTrajectory], run: Run
) -> list[Notice]:
    """A warning, if the conditions differ in unclear answers by enough to change the verdict."""
    task, interval = settings_of(run.manifest.protocol), result.intervals.calibrated
    if not (interval and result.metric in ("score", "net_score")):
        return []
    low, high = task.range
    episodes = len(trajectories) / len(run.manifest.protocol.conditions)
    unclear = [t for t in trajectories if t.condition in result.weights and _is_unclear(t)]
    gap = abs(sum(result.weights[t.condition] for t in unclear)) * (high - low)
    # Read otherwise, each could have had the lowest score or the highest.
    moves = [
        sorted(result.weights[t.condition] * (end - t.utility) for end in task.range)
        for t in unclear
    ]
    down, up = (min(gap, abs(sum(move[side] for move in moves))) / episodes for side in (0, 1))

    def finding(shift: float) -> tuple[bool, ...]:
        lower, upper = (end + shift for end in interval)
        margin = run.manifest.protocol.margin or 0
        return lower > 0, upper < 0, -margin < lower and upper < margin

    if finding(-down) == finding(0) == finding(up):
        return []
    counts = Counter(t.condition for t in unclear)
    tally = ", ".join(f"{counts[name]} under {name}" for name in result.weights)
    text = (
        f"How answers were read could explain the verdict on {result.name}. The answers that were "
        f"guessed or missing number {tally}. List them with: "
        f"dcf show {shlex.quote(str(run.folder))} --reading guessed --reading missing"
    )
    return [Notice("unclear-answers", "warning", text)]


def scoring_warnings(trajectories: Sequence[ItemTrajectory], run: Run) -> Iterator[Notice]:
    task = settings_of(run.manifest.protocol)
    if task.scorer == "judge" and any(len({*t.stage_scores, t.utility}) > 1 for t in trajectories):
        text = (
            "The counts of mended and spoiled answers include the judge's noise, since an answer "
            "that a stage rewords may be judged again. With an `answer` pattern, only what it "
            "captures is judged, and equal answers keep their score."
        )
        yield Notice("judge-noise", "warning", text)
    places = {place for each in trajectories for place in each.scoring}
    if late := sum(run.journal.calls[place].reply.timed_out for place in places):
        text = f"{late} answers took too long to compare with their targets, and count as wrong."
        yield Notice("scoring-timed-out", "warning", text)


def _is_unclear(trajectory: ItemTrajectory) -> bool:
    # A reply that was cut off, or an agent that failed, is no matter of reading.
    causes = {reply.cause for reply in trajectory.invalid}
    return bool(trajectory.guessed) or (trajectory.answer is None and "no_answer" in causes)


def _replies(trajectory: ItemTrajectory, run: Run) -> list[str]:
    """The whole replies that were asked for an answer."""
    asked = (p for n, p in enumerate(trajectory.calls, 1) if n not in trajectory.free_text)
    replies = (run.journal.calls[place].reply for place in asked)
    return [separate(reply.text).answer for reply in replies if reply.finish == "stop"]
