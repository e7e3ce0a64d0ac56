"""Putting the report together."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.figure import Figure

from dcf.analysis.repricing import read_prices
from dcf.analysis.results import Study
from dcf.analysis.study import analyze_run
from dcf.files.text import harmless
from dcf.report import diagnostics_page, study_page
from dcf.report.html.figures import forest, inline_svg, regret_bars, score_against_spend, spend_axis
from dcf.report.html.methods import methods_paragraph
from dcf.report.html.transcripts import viewer_data
from dcf.report.leaderboard import leaderboard_page
from dcf.report.page import Page, dollars, points, span, whole, words
from dcf.report.preview import condition_differences, conversation
from dcf.store.folder import Run
from dcf.tasks.machine.grading import REGRET_CLASSES

_ASSETS = Path(__file__).parent / "assets"


def _link(study: int, **filters: str) -> str:
    return "#episodes?" + urlencode({"study": study, **filters})


class Report:
    def __init__(self, runs: Sequence[Run], price: Sequence[str] = ()) -> None:
        prices = read_prices(price, (run.manifest for run in runs))
        self._runs = runs
        # A report is sent to others, so it names each run's folder and not its whole path.
        self._studies = [
            analyze_run(run, (), prices).model_copy(update={"source": run.folder.name})
            for run in runs
        ]
        self.figures: dict[str, Figure] = {}
        for index, study in enumerate(self._studies):
            if spend := spend_axis(study):
                self.figures[_figure_name(index, study, "spend")] = score_against_spend(
                    study, spend
                )
            if study_page.in_points(study):
                self.figures[_figure_name(index, study, "forest")] = forest(study)
            if study.conditions:
                self.figures[_figure_name(index, study, "regret")] = regret_bars(
                    study, partial(_link, index)
                )

    def html(self) -> str:
        templates = Environment(
            loader=FileSystemLoader(_ASSETS),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            finalize=lambda value: harmless(value) if type(value) is str else value,
        )
        templates.filters.update(
            sentence=study_page.verdict_sentence,
            points=points,
            words=words,
            dollars=dollars,
            whole=whole,
            span=span,
        )
        script, style = (
            (_ASSETS / name).read_text(encoding="utf-8") for name in ("viewer.js", "report.css")
        )
        return templates.get_template("report.html").render(
            sections=[self._section(index) for index in range(len(self._runs))],
            leaderboards=list(self._leaderboards()),
            regret_classes=REGRET_CLASSES,
            simulated_label=study_page.SIMULATED,
            data=viewer_data(self._runs),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            style=style,
        )

    def _section(self, index: int) -> dict[str, Any]:
        study, manifest = self._studies[index], self._runs[index].manifest
        names = {kind: _figure_name(index, study, kind) for kind in ("forest", "regret", "spend")}
        first = next(iter(manifest.protocol.conditions))
        return {
            "index": index,
            "study": study,
            "manifest": manifest,
            "label": f"{study.protocol} on {study_page.model_label(study)}",
            "link": partial(_link, index),
            "svg": {
                kind: inline_svg(self.figures[n], n)
                for kind, n in names.items()
                if n in self.figures
            },
            "contrasts": study_page.contrast_tables(study),
            "scores": study_page.score_table(study),
            "footing": list(study_page.footing(study)),
            "rates": diagnostics_page.rates_table(study),
            "stages": diagnostics_page.stage_table(study),
            "why": list(diagnostics_page.regret_differences(study)),
            "evidence": diagnostics_page.evidence_tables(study),
            "differences": condition_differences(manifest),
            "prompt": (first, conversation(manifest, first)),
            "methods": methods_paragraph(study, manifest),
        }

    def _leaderboards(self) -> Iterator[Page]:
        """Only finished runs of the very same single-condition protocol are ranked together."""
        groups: dict[str | None, list[Study]] = defaultdict(list)
        for study in self._studies:
            if len(study.conditions) == 1 and study.blocks == study.planned_blocks:
                groups[study.protocol_hash].append(study)
        return (leaderboard_page(studies, {}) for studies in groups.values())


def _figure_name(index: int, study: Study, kind: str) -> str:
    return f"{index + 1}-{study.protocol}-{kind}"
