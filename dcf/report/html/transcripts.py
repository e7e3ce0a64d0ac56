"""The data behind the transcript viewer."""

import base64
import gzip
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from dcf.analysis.grades import graded, in_complete_blocks
from dcf.files.digest import compact_json
from dcf.files.text import harmless
from dcf.report.episodes_page import ending, said, solver_note, stage_lines
from dcf.report.transcript import transcript
from dcf.store.folder import Run
from dcf.tasks.machine.grading import Episode, Grade
from dcf.tasks.machine.trajectory import Step


class _Texts(dict[str, int]):
    """Each distinct text once. Episodes refer to it by number."""

    def __missing__(self, text: str) -> int:
        return self.setdefault(text, len(self))


def viewer_data(runs: Sequence[Run]) -> str:
    """Gzipped JSON in base64: small, and with no character that could end its element."""
    texts = _Texts()
    studies = []
    for run in runs:
        episodes = in_complete_blocks(graded(run), run.manifest)
        units = [
            {"id": unit, "episodes": [_episode(episode, run, texts) for episode in group]}
            for unit, group in groupby(episodes, key=lambda episode: episode.trajectory.slot.unit)
        ]
        studies.append(
            {
                "simulated": run.manifest.simulated,
                "conditions": list(run.manifest.protocol.conditions),
                "configurations": list(run.manifest.environment(1).configurations),
                "units": units,
            }
        )
    data = compact_json({"studies": studies, "texts": [harmless(text) for text in texts]})
    return base64.b64encode(gzip.compress(data.encode(), 6, mtime=0)).decode()


def _episode(episode: Episode, run: Run, texts: _Texts) -> dict[str, Any]:
    trajectory = episode.trajectory
    return {
        "condition": trajectory.condition,
        "utility": trajectory.utility,
        "forfeit": trajectory.forfeit,
        "regret": sum(grade.regret for grade in episode.grades),
        "classes": list(dict.fromkeys(name for grade in episode.grades for name in grade.regrets)),
        "steps": [_step(episode, step, grade, texts) for step, grade in episode.timeline()],
        "ending": texts[ending(episode)],
        "messages": [
            [role, texts[text]]
            for exchange in transcript(run, trajectory)
            for role, text in [("call", exchange.title), *exchange.turns]
        ],
    }


def _step(
    episode: Episode, step: Step | None, grade: Grade | None, texts: _Texts
) -> dict[str, Any]:
    return {
        "move": str(step.decision) if step else "FORFEIT",
        "lines": [texts[line] for line in (*stage_lines(episode, grade), *said(step))],
        "note": texts[solver_note(grade)] if grade else None,
        "lost": bool(grade and grade.regrets),
    }
