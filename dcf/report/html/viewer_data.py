"""The data behind the transcript viewer."""

import base64
import gzip
from collections.abc import Iterator, Sequence
from dataclasses import asdict, astuple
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
    texts = _Texts()
    studies = []
    for run, result in zip(runs, results, strict=False):
        panels = panels_of(run.manifest)
        episodes = panels.episodes(run, only_counted=True)
        by_unit = (list(sides) for _, sides in groupby(episodes, lambda e: e.trajectory.slot.unit))
        units = [
            {
                "id": sides[0].trajectory.slot.unit,
                "title": texts[sides[0].title],
                "group": sides[0].group,
                "episodes": [_episode(episode, run, texts) for episode in sides],
            }
            for sides in by_unit
        ]
        studies.append(
            {
                "simulated": run.manifest.simulated,
                "conditions": list(run.manifest.protocol.conditions),
                "words": asdict(panels.episode_words),
                "groups": list(dict.fromkeys(each.group for each in episodes if each.group)),
                "tags": panels.tags(run.manifest.protocol),
                "figures": [[*astuple(of), text] for of, text in panels.figures(result).items()],
                "units": units,
            }
        )
    data = compact_json({"studies": studies, "texts": [harmless(text) for text in texts]})
    return base64.b64encode(gzip.compress(data.encode(), 6, mtime=0)).decode()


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
