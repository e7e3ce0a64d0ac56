"""The data behind the transcript viewer."""

import base64
import gzip
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from dcf.analysis.results import Study
from dcf.files.digest import compact_json
from dcf.files.text import harmless
from dcf.report.page_parts import points, words
from dcf.report.transcript import transcript
from dcf.store.folder import Run
from dcf.tasks.machine.report.episodes import EpisodeView, StepView, classes_of, episode_views


class _Texts(dict[str, int]):
    """Each distinct text once. Episodes refer to it by number."""

    def __missing__(self, text: str) -> int:
        return self.setdefault(text, len(self))


def viewer_data(runs: Sequence[Run], results: Sequence[Study]) -> str:
    """Gzipped JSON in base64: small, and with no character that could end its element."""
    texts = _Texts()
    studies = []
    for run, result in zip(runs, results, strict=False):
        episodes = episode_views(run, only_counted=True)
        groups = (list(group) for _, group in groupby(episodes, lambda e: e.trajectory.slot.unit))
        units = [
            {
                "id": group[0].trajectory.slot.unit,
                "title": texts[group[0].title],
                "configuration": group[0].configuration,
                "episodes": [_episode(episode, run, texts) for episode in group],
            }
            for group in groups
        ]
        studies.append(
            {
                "simulated": run.manifest.simulated,
                "conditions": list(run.manifest.protocol.conditions),
                "configurations": list(
                    dict.fromkeys(filter(None, (e.configuration for e in episodes)))
                ),
                "graded": getattr(run.manifest.protocol.setup, "task", None) is None,
                "classes": classes_of(run),
                "figures": list(_figures(result)),
                "units": units,
            }
        )
    data = compact_json({"studies": studies, "texts": [harmless(text) for text in texts]})
    return base64.b64encode(gzip.compress(data.encode(), 6, mtime=0)).decode()


def _figures(study: Study) -> Iterator[tuple[str, str, str, str]]:
    """For a condition, a configuration and a class of regret, the figure that they explain."""
    for name, condition in study.conditions.items():
        for configuration, found in {"": condition.diagnostics, **condition.configurations}.items():
            if found:
                score = f"the score is {points(found.score)}, of an optimal {points(found.optimal)}"
                yield name, configuration, "", score
                for regret, lost in found.regret.items():
                    yield name, configuration, regret, f"{words(regret)} cost {points(lost)}"


def _episode(episode: EpisodeView, run: Run, texts: _Texts) -> dict[str, Any]:
    trajectory = episode.trajectory
    return {
        "condition": trajectory.condition,
        "utility": trajectory.utility,
        "forfeit": episode.forfeit,
        "regret": episode.regret,
        "regrets": episode.regrets,
        "classes": episode.classes,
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
    note = None if step.note is None else texts[step.note]
    return {
        "move": texts[step.move],
        "lines": [texts[line] for line in step.lines],
        "note": note,
        "lost": step.lost,
    }
