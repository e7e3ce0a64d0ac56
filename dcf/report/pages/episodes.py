"""Episodes for reading: a list of them, and one unit's conditions side by side."""

from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest

from dcf.report.page_parts import EpisodeView, Line, Page, Table
from dcf.report.pages.spend import unit_parting_lines
from dcf.report.pages.study_labels import deviation_lines, simulated_lines
from dcf.report.panels import run_panels
from dcf.report.transcript import transcript
from dcf.report.wording import points, words
from dcf.store.folder import Run


def _heading(run: Run) -> Page:
    manifest = run.manifest
    return [
        Line(f"{manifest.protocol.name} on {manifest.model}", "title"),
        *simulated_lines(manifest.simulated),
        *deviation_lines(each.text for each in manifest.deviations),
    ]


def list_page(run: Run, episodes: Sequence[EpisodeView], flags: Collection[str]) -> Page:
    panels = run_panels(run.manifest)
    if table := panels.episode_list(run, episodes, flags):
        return [*_heading(run), table]
    names = panels.episode_words
    rows = []
    for episode in episodes:
        trajectory = episode.trajectory
        row = [trajectory.slot.unit, trajectory.condition, points(trajectory.utility)]
        if names.loss:
            row.append(points(episode.loss))
        rows.append([*row, ", ".join(map(words, episode.tags))])
    header = ["unit", "condition", *filter(None, (names.score, names.loss, names.tags))]
    page = [*_heading(run), Table(f"{len(rows)} episodes", header, rows, (0, 1, len(header) - 1))]
    if rows:
        page.append(Line(f"Read one with: dcf show {run.folder} {rows[0][0]}", "verbatim"))
    return page


def unit_page(run: Run, episodes: Sequence[EpisodeView]) -> Page:
    columns = [
        ["\n".join(line.text for line in step.lines) for step in episode.steps]
        for episode in episodes
    ]
    rows = [
        [str(number), *(f"{cell}\n" for cell in cells)]
        for number, cells in enumerate(zip_longest(*columns, fillvalue=""), 1)
    ]
    rows.append(["end", *(episode.ending for episode in episodes)])
    header = ["", *(episode.trajectory.condition for episode in episodes)]
    page = _heading(run)
    if question := episodes[0].question:
        page.append(Line(question, "verbatim"))
    page.append(Table(episodes[0].title, header, rows, tuple(range(len(header)))))
    page += unit_parting_lines(run, [episode.trajectory for episode in episodes])
    for episode in episodes:
        page += _listings(episode)
    return page


def _listings(episode: EpisodeView) -> Iterator[Line]:
    """An episode's diffs and outputs, which a table's cells would wrap."""
    for number, step in enumerate(episode.steps, 1):
        for listing in step.listings:
            yield Line(f"{episode.trajectory.condition}, step {number}: {listing.title}", "heading")
            yield Line(listing.text, "verbatim")


def transcript_page(run: Run, episodes: Sequence[EpisodeView]) -> Page:
    page = _heading(run)
    for episode in episodes:
        page.append(Line(str(episode.trajectory.slot), "heading"))
        for exchange in transcript(run, episode.trajectory):
            page.append(Line(f"--- {exchange.title}"))
            for turn in exchange.turns:
                page += [Line(f"[{turn.label}]", "note"), Line(turn.text, "verbatim")]
    return page
