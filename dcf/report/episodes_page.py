"""Episodes for reading: a list of them, and one unit's conditions side by side."""

from collections.abc import Sequence
from itertools import zip_longest

from dcf.files.numbers import plain_number
from dcf.report.episode_views import EpisodeView, StepView
from dcf.report.page import Line, Page, Table, points, words
from dcf.report.study_page import SIMULATED
from dcf.report.transcript import transcript
from dcf.store.folder import Run
from dcf.tasks.items.analysis.readings import final_replies

_ENDING_SHOWN = 160


def _labels(run: Run) -> Page:
    page: Page = [Line(f"{run.manifest.protocol.name} on {run.manifest.model}", "title")]
    page += [Line(SIMULATED, "warning")] if run.manifest.simulated else []
    return page + [Line(f"Deviation: {d.text}.", "warning") for d in run.manifest.deviations]


def list_page(run: Run, episodes: Sequence[EpisodeView]) -> Page:
    is_graded = getattr(run.manifest.protocol.setup, "task", None) is None
    rows = [
        [
            episode.trajectory.slot.unit,
            episode.trajectory.condition,
            points(episode.trajectory.utility),
            *([points(episode.regret)] if is_graded else []),
            ", ".join(map(words, episode.classes)),
        ]
        for episode in episodes
    ]
    header = [
        "unit",
        "condition",
        *(["utility", "regret", "class"] if is_graded else ["score", "stages"]),
    ]
    page = [*_labels(run), Table(f"{len(rows)} episodes", header, rows, (0, 1, len(header) - 1))]
    if rows:
        page.append(Line(f"Read one with: dcf show {run.folder} {rows[0][0]}", "verbatim"))
    return page


def readings_page(run: Run, episodes: Sequence[EpisodeView]) -> Page:
    """Each answer, beside the end of the reply that it was read from."""
    replies = final_replies(run, [episode.trajectory for episode in episodes])
    rows = [
        [
            episode.trajectory.slot.unit,
            episode.trajectory.condition,
            f"{episode.reading}: {episode.steps[-1].move:.60}",
            plain_number(episode.trajectory.utility),
            " ".join(reply[-_ENDING_SHOWN:].split()),
        ]
        for episode, reply in zip(episodes, replies, strict=True)
    ]
    header = ["unit", "condition", "answer", "score", "the reply ends"]
    return [*_labels(run), Table(f"{len(rows)} episodes", header, rows, (0, 1, 2, 4))]


def unit_page(run: Run, episodes: Sequence[EpisodeView]) -> Page:
    columns = [list(map(_cell, episode.steps)) for episode in episodes]
    rows = [
        [str(number), *(f"{cell}\n" for cell in cells)]
        for number, cells in enumerate(zip_longest(*columns, fillvalue=""), 1)
    ]
    rows.append(["end", *(episode.ending for episode in episodes)])
    header = ["", *(episode.trajectory.condition for episode in episodes)]
    return [*_labels(run), Table(episodes[0].title, header, rows, tuple(range(len(header))))]


def _cell(step: StepView) -> str:
    return "\n".join([*step.lines, *([f"Solver: {step.note}"] if step.note else [])])


def transcript_page(run: Run, episodes: Sequence[EpisodeView]) -> Page:
    page = _labels(run)
    for episode in episodes:
        page.append(Line(str(episode.trajectory.slot), "heading"))
        for exchange in transcript(run, episode.trajectory):
            page.append(Line(f"--- {exchange.title}"))
            for role, text in exchange.turns:
                page += [Line(f"[{role}]", "note"), Line(text, "verbatim")]
    return page
