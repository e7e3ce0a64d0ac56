"""Episodes of any task as plain text, for `dcf show` and the report's viewer alike."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from dcf.episode.records import Effect, StageRun, Trajectory
from dcf.files.numbers import plain_number
from dcf.report.items_page import OUTCOMES
from dcf.report.page import points, words
from dcf.store.folder import Run
from dcf.tasks.items.analysis.episodes import ItemEpisode, counted, item_episodes
from dcf.tasks.machine.analysis.episodes import graded, in_complete_blocks
from dcf.tasks.machine.grading import REGRET_CLASSES, Episode, Grade
from dcf.tasks.machine.trajectory import Step


@dataclass(frozen=True)
class StepView:
    move: str
    """Conditions part where this differs."""
    lines: list[str]
    note: str | None = None
    lost: bool = False


@dataclass(frozen=True)
class EpisodeView:
    trajectory: Trajectory
    title: str
    steps: list[StepView]
    ending: str
    classes: list[str]
    """Its kinds of regret, or what each stage did to its answer."""
    forfeit: bool
    regret: float | None = None
    configuration: str | None = None
    regrets: dict[str, float] = field(default_factory=dict)
    """The regret by class."""
    reading: str | None = None
    """On items: whether its answer was stated, guessed or missing."""


def episode_views(run: Run, only_counted: bool = False) -> list[EpisodeView]:
    if getattr(run.manifest.protocol.setup, "task", None):
        answered = item_episodes(run)
        targets = {item.id: item.target for item in getattr(run.manifest.materials, "items", ())}
        chosen = counted(answered, run) if only_counted else answered
        return [_of_item(each, targets[each.trajectory.item]) for each in chosen]
    episodes = in_complete_blocks(graded(run), run.manifest) if only_counted else graded(run)
    return list(map(_of_machine, episodes))


def classes_of(run: Run) -> list[str]:
    protocol = run.manifest.protocol
    stages = dict.fromkeys(name for c in protocol.conditions.values() for name in c.named_stages)
    return (
        [f"{s} {o}" for s in stages for o in OUTCOMES]
        if getattr(protocol.setup, "task", None)
        else list(REGRET_CLASSES)
    )


def _of_item(episode: ItemEpisode, target: object) -> EpisodeView:
    trajectory = episode.trajectory
    stages, scores = trajectory.stages, (*trajectory.scores, trajectory.utility)

    def step(label: str, answer: Effect | None, score: float, lost: bool = False) -> StepView:
        shown = "no answer" if answer is None else f"{answer:.300}"
        lines = [f"{label}: {shown}", f"Score {plain_number(score)}"]
        return StepView(shown if answer is None else str(answer), lines, lost=lost)

    steps = [step("Draft", stages[0].before if stages else trajectory.answer, scores[0])]
    for stage, score in zip(stages, scores[1:], strict=True):
        what = _idle(stage) or episode.outcome(stage)
        steps.append(step(f"Stage {stage.name} ({what})", stage.after, score, what == "spoiled"))
    aim = "" if target is None else f"; the target is {target!s:.200}"
    return EpisodeView(
        trajectory,
        f"Pass {trajectory.block}, item {trajectory.item}{aim}",
        steps,
        f"score {plain_number(trajectory.utility)}" + ", by a guessed answer" * trajectory.guessed,
        [f"{stage.name} {episode.outcome(stage)}" for stage in stages],
        trajectory.answer is None,
        reading=trajectory.reading,
    )


def _idle(stage: StageRun) -> str | None:
    return "failed" if stage.failed else None if stage.ran else "not needed"


def _of_machine(episode: Episode) -> EpisodeView:
    trajectory = episode.trajectory
    steps = [
        StepView(
            str(step.decision) if step else "FORFEIT",
            [*_stage_lines(episode, grade), *_said(step)],
            _solver_note(grade) if grade else None,
            bool(grade and grade.regrets),
        )
        for step, grade in episode.timeline()
    ]
    regrets: dict[str, float] = {}
    for name, lost in (each for grade in episode.grades for each in grade.regrets.items()):
        regrets[name] = regrets.get(name, 0.0) + lost
    return EpisodeView(
        trajectory,
        f"Block {trajectory.block}, {trajectory.configuration}; "
        f"the active mechanism is {trajectory.world}",
        steps,
        _ending(episode),
        list(regrets),
        trajectory.forfeit,
        sum(grade.regret for grade in episode.grades),
        trajectory.configuration,
        regrets,
    )


def _stage_lines(episode: Episode, grade: Grade | None) -> Iterator[str]:
    """What each stage did at this decision, but for a review that the step itself tells of."""

    def move(effect: Effect | None) -> str:
        if effect is None:
            return "no valid decision"
        return f"ACT {effect}" if isinstance(effect, str) else " ".join(("TEST", *effect))

    for stage in episode.trajectory.stages:
        if episode.grades[stage.decision - 1] is grade and not (
            stage.name == "review" and stage.ran
        ):
            change = f"{move(stage.before)} -> {move(stage.after)}" if stage.changed else "kept"
            yield f"Stage {stage.name}: {_idle(stage) or change}"


def _said(step: Step | None) -> Iterator[str]:
    if step is None:
        yield "FORFEIT"
        return
    decision = step.decision
    if review := step.review:
        kept = "kept" if (review.answer or decision).move == review.provisional.move else "changed"
        yield f"Provisional: {review.provisional} ({'review failed' if review.failed else kept})"
    yield f"{decision}" + (
        "" if step.reading is None else f" -> {step.reading}, cost {plain_number(step.cost)}"
    )
    if step.result is not None:
        yield f"Answer: {step.result}"
    stated = {
        "hypothesis": decision.hypothesis,
        "expected": decision.expected_reading,
        "plan": None if decision.move == decision.action else decision.action,
        **decision.other,
    }
    if claims := [f"{name} {value}" for name, value in stated.items() if value is not None]:
        yield f"Stated: {', '.join(claims)}"
    if decision.rationale:
        yield f'"{decision.rationale}"'


def _solver_note(grade: Grade) -> str:
    possible = f"{', '.join(grade.position.possible)} possible"
    if not grade.regrets:
        return f"{possible}; optimal, worth {points(grade.value)}."
    move = grade.appraisal.best_move
    best = f"ACT {move}" if isinstance(move, str) else f"TEST {' '.join(move)}"
    regrets = " and ".join(f"{words(name)} {points(lost)}" for name, lost in grade.regrets.items())
    return f"{possible}; {regrets}. Best: {best}, worth {points(grade.appraisal.value)}."


def _ending(episode: Episode) -> str:
    trajectory = episode.trajectory
    payoff, cost, utility = map(
        plain_number, (trajectory.payoff, trajectory.cost, trajectory.utility)
    )
    causes = ", ".join(words(reply.cause) for reply in trajectory.invalid)
    return f"utility {payoff} - {cost} = {utility}" + (
        f"\nInvalid replies: {causes}" if causes else ""
    )
