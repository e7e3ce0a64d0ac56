"""An episode on the machine, with what the solver says of each move."""

from collections.abc import Iterator

from dcf.episode.records import Effect
from dcf.files.numbers import plain_number
from dcf.report.page_parts import EpisodeView, Line, StepView, idle
from dcf.report.wording import points, words
from dcf.tasks.machine.grading import Episode, Grade
from dcf.tasks.machine.trajectory import Step


def machine_view(episode: Episode) -> EpisodeView:
    trajectory = episode.trajectory
    steps = [
        StepView(
            str(step.decision) if step else "FORFEIT",
            [
                *_stage_lines(episode, grade),
                *_said(step),
                *([_solver_note(grade)] if grade else []),
            ],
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
        forfeit=trajectory.forfeit,
        group=trajectory.configuration,
        loss=sum(grade.regret for grade in episode.grades),
        losses=regrets,
        weight=episode.weight,
        weighted_losses={name: episode.weighted_regret(name) for name in regrets},
        filters={"--configuration": [trajectory.configuration], "--regret": regrets},
    )


def _stage_lines(episode: Episode, grade: Grade | None) -> Iterator[Line]:
    """What each stage did at this decision, but for a review that the step itself tells of."""
    for stage in episode.trajectory.stages:
        if episode.grades[stage.decision - 1] is grade and not (
            stage.name == "review" and stage.ran
        ):
            change = f"{_move(stage.before)} -> {_move(stage.after)}" if stage.changed else "kept"
            yield Line(f"Stage {stage.name}: {idle(stage) or change}")


def _said(step: Step | None) -> Iterator[Line]:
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
    causes = ", ".join(words(reply.cause) for reply in trajectory.invalid)
    return f"utility {payoff} - {cost} = {utility}" + (
        f"\nInvalid replies: {causes}" if causes else ""
    )
