"""Episodes for reading: a list of them, and one unit's conditions side by side."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from dcf.analysis.grades import Episode, Grade
from dcf.episode.messages import Reply
from dcf.episode.thinking import separate
from dcf.files.numbers import plain_number
from dcf.report.page import Line, Page, Table, points, words
from dcf.report.study_page import SIMULATED
from dcf.store.folder import Run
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
    columns = [[_cell(*entry) for entry in episode.timeline()] for episode in episodes]
    rows = [
        [str(number), *(f"{cell}\n" for cell in cells)]
        for number, cells in enumerate(zip_longest(*columns, fillvalue=""), 1)
    ]
    rows.append(["end", *(ending(episode) for episode in episodes)])
    slot = episodes[0].trajectory.slot
    title = f"Block {slot.block}, {slot.configuration}; the active mechanism is {slot.world}"
    header = ["", *(episode.trajectory.condition for episode in episodes)]
    return [*_labels(run), Table(title, header, rows, text_columns=tuple(range(len(header))))]


def _cell(step: Step | None, grade: Grade | None) -> str:
    return "\n".join([*said(step), *([f"Solver: {solver_note(grade)}"] if grade else [])])


def said(step: Step | None) -> Iterator[str]:
    if step is None:
        yield "FORFEIT"
        return
    decision = step.decision
    if review := step.review:
        kept = "kept" if decision.move == review.provisional.move else "changed"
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


def transcript(run: Run, episode: Episode) -> list[tuple[str, str]]:
    """Each message's role and text, with every reply as it came and its thinking before it."""
    messages: list[tuple[str, str]] = []
    heard = 0
    for place in episode.trajectory.calls:
        turns = run.journal.request(place).get("messages", ())
        if len(turns) > heard:
            messages += [(turn["role"], turn["content"]) for turn in turns[heard:]]
            messages += _spoken(run.journal.calls[place].reply)
            heard = len(turns) + 1
    return messages


def _spoken(reply: Reply) -> Iterator[tuple[str, str]]:
    parts = separate(reply.text)
    if thinking := "\n".join(filter(None, [reply.thinking, parts.thinking])):
        yield "thinking", thinking
    calls = (f"{call.name} {call.arguments}" for call in reply.tool_calls)
    yield "assistant", "\n".join(filter(None, [parts.answer, *calls]))


def transcript_page(run: Run, episodes: Sequence[Episode]) -> Page:
    page = _labels(run)
    for episode in episodes:
        page.append(Line(str(episode.trajectory.slot), "heading"))
        for role, text in transcript(run, episode):
            page += [Line(f"[{role}]", "note"), Line(text, "verbatim")]
    return page
