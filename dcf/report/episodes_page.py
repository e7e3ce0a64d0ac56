"""Episodes for reading: a list of them, and one unit's conditions side by side."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from dcf.episode.records import Effect
from dcf.files.numbers import plain_number
from dcf.report.page import Line, Page, Table, points, words
from dcf.report.study_page import SIMULATED
from dcf.report.transcript import transcript
from dcf.store.folder import Run
from dcf.tasks.machine.grading import Episode, Grade
from dcf.tasks.machine.trajectory import Step


def _labels(run: Run) -> Page:
    page: Page = [Line(f"{run.manifest.protocol.name} on {run.manifest.model}", "title")]
    page += [Line(SIMULATED, "warning")] if run.manifest.simulated else []
    return page + [Line(f"Deviation: {d.text}.", "warning") for d in run.manifest.deviations]


def list_page(run: Run, episodes: Sequence[Episode]) -> Page:
    rows = []
    for episode in episodes:
        trajectory = episode.trajectory
        classes = dict.fromkeys(words(name) for grade in episode.grades for name in grade.regrets)
        regret = points(sum(grade.regret for grade in episode.grades))
        rows.append(
            [
                trajectory.slot.unit,
                trajectory.condition,
                points(trajectory.utility),
                regret,
                ", ".join(classes),
            ]
        )
    header = ["unit", "condition", "utility", "regret", "class"]
    page = [*_labels(run), Table(f"{len(rows)} episodes", header, rows, text_columns=(0, 1, 4))]
    if rows:
        page.append(Line(f"Read one with: dcf show {run.folder} {rows[0][0]}", "verbatim"))
    return page


def unit_page(run: Run, episodes: Sequence[Episode]) -> Page:
    columns = [[_cell(episode, *entry) for entry in episode.timeline()] for episode in episodes]
    rows = [
        [str(number), *(f"{cell}\n" for cell in cells)]
        for number, cells in enumerate(zip_longest(*columns, fillvalue=""), 1)
    ]
    rows.append(["end", *(ending(episode) for episode in episodes)])
    slot = episodes[0].trajectory
    title = f"Block {slot.block}, {slot.configuration}; the active mechanism is {slot.world}"
    header = ["", *(episode.trajectory.condition for episode in episodes)]
    return [*_labels(run), Table(title, header, rows, text_columns=tuple(range(len(header))))]


def _cell(episode: Episode, step: Step | None, grade: Grade | None) -> str:
    return "\n".join(
        [
            *stage_lines(episode, grade),
            *said(step),
            *([f"Solver: {solver_note(grade)}"] if grade else []),
        ]
    )


def stage_lines(episode: Episode, grade: Grade | None) -> Iterator[str]:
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
            what = "failed" if stage.failed else change if stage.ran else "not needed"
            yield f"Stage {stage.name}: {what}"


def said(step: Step | None) -> Iterator[str]:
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


def solver_note(grade: Grade) -> str:
    possible = f"{', '.join(grade.position.possible)} possible"
    if not grade.regrets:
        return f"{possible}; optimal, worth {points(grade.value)}."
    move = grade.appraisal.best_move
    best = f"ACT {move}" if isinstance(move, str) else f"TEST {' '.join(move)}"
    regrets = " and ".join(f"{words(name)} {points(lost)}" for name, lost in grade.regrets.items())
    return f"{possible}; {regrets}. Best: {best}, worth {points(grade.appraisal.value)}."


def ending(episode: Episode) -> str:
    trajectory = episode.trajectory
    payoff, cost, utility = map(
        plain_number, (trajectory.payoff, trajectory.cost, trajectory.utility)
    )
    causes = ", ".join(words(reply.cause) for reply in trajectory.invalid)
    return f"utility {payoff} - {cost} = {utility}" + (
        f"\nInvalid replies: {causes}" if causes else ""
    )


def transcript_page(run: Run, episodes: Sequence[Episode]) -> Page:
    page = _labels(run)
    for episode in episodes:
        page.append(Line(str(episode.trajectory.slot), "heading"))
        for exchange in transcript(run, episode.trajectory):
            page.append(Line(f"--- {exchange.title}"))
            for role, text in exchange.turns:
                page += [Line(f"[{role}]", "note"), Line(text, "verbatim")]
    return page
