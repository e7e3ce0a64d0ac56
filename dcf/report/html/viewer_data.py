"""The data behind the transcript viewer."""

import base64
import gzip
from collections.abc import Iterator, Sequence
from dataclasses import asdict, astuple
from io import BytesIO, TextIOWrapper
from itertools import groupby
from typing import Any

from dcf.analysis.results import Study
from dcf.files.digest import compact_json
from dcf.files.text import harmless
from dcf.report.episode_view import EpisodeView, StepView
from dcf.report.panels import panels_of
from dcf.report.transcript import transcript
from dcf.store.folder import Run


class _Texts(dict[str, int]):
    """Each distinct text once. Episodes refer to it by number."""

    def __missing__(self, text: str) -> int:
        return self.setdefault(text, len(self))


def viewer_data(runs: Sequence[Run], results: Sequence[Study]) -> str:
    """Gzipped JSON in base64: small, and with no character that could end its element."""
    texts, packed = _Texts(), BytesIO()
    # Written piece by piece, since a large study's episodes would not fit as one value.
    with TextIOWrapper(gzip.GzipFile(None, "wb", 6, packed, 0), "utf-8") as out:
        out.write('{"studies":[')
        for number, (run, result) in enumerate(zip(runs, results, strict=False)):
            out.write("," * bool(number))
            out.writelines(_study(run, result, texts))
        out.write(f'],"texts":{compact_json([harmless(text) for text in texts])}}}')
    return base64.b64encode(packed.getvalue()).decode()


def _study(run: Run, result: Study, texts: _Texts) -> Iterator[str]:
    panels = panels_of(run.manifest)
    groups: dict[str | None, None] = {}
    yield '{"units":['
    by_unit = groupby(panels.episodes(run, only_counted=True), lambda e: e.trajectory.slot.unit)
    for number, (unit, (first, *others)) in enumerate(by_unit):
        groups[first.group] = None
        title, episodes = texts[first.title], [_episode(e, run, texts) for e in (first, *others)]
        entry = {"id": unit, "title": title, "group": first.group, "episodes": episodes}
        yield "," * bool(number) + compact_json(entry)
    rest = {
        "simulated": run.manifest.simulated,
        "conditions": list(run.manifest.protocol.conditions),
        "words": asdict(panels.episode_words),
        "groups": list(filter(None, groups)),
        "tags": panels.tags(run.manifest.protocol),
        "figures": [[*astuple(of), text] for of, text in panels.figures(result).items()],
    }
    yield f"],{compact_json(rest)[1:]}"


def _episode(episode: EpisodeView, run: Run, texts: _Texts) -> dict[str, Any]:
    trajectory = episode.trajectory
    return {
        "condition": trajectory.condition,
        "utility": trajectory.utility,
        "forfeit": episode.forfeit,
        "loss": episode.loss,
        "losses": episode.losses,
        "tags": episode.tags,
        "steps": [_step(step, texts) for step in episode.steps],
        "ending": texts[episode.ending],
        "messages": [[role, texts[text], scope] for role, text, scope in _messages(run, episode)],
    }


def _messages(run: Run, episode: EpisodeView) -> Iterator[tuple[str, str, str]]:
    """Who speaks, what, and the scope of search that covers it."""
    for exchange in transcript(run, episode.trajectory):
        yield "call", exchange.title, ""
        for place, (role, text) in enumerate(exchange.turns):
            yield role, text, "replies" if place in exchange.replies else "prompts"


def _step(step: StepView, texts: _Texts) -> dict[str, Any]:
    return {
        "move": texts[step.move],
        "lines": [[texts[line.text], line.style] for line in step.lines],
        "listings": [[texts[each.title], texts[each.text]] for each in step.listings],
    }
