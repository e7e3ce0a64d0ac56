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
from dcf.analysis.run_findings import analyze_run
from dcf.analysis.units import units_of
from dcf.files.text import harmless
from dcf.report import diagnostics_page, study_page
from dcf.report.html.deviations import own_deviations, shared_deviations
from dcf.report.html.figures import (
    forest,
    has_dots,
    inline_svg,
    regret_bars,
    score_against_spend,
    spend_axis,
)
from dcf.report.html.findings import caution_marks, finding
from dcf.report.html.methods import methods_paragraph
from dcf.report.html.names import distinct_labels, with_distinct_models, with_short_sources
from dcf.report.html.terms import terms_of
from dcf.report.html.transcripts import viewer_data
from dcf.report.items_page import item_tables
from dcf.report.leaderboard import leaderboard_page
from dcf.report.page import Page, dollars, points, span, whole, words
from dcf.report.preview import condition_differences, conversation
from dcf.report.traffic_page import traffic_table
from dcf.store.folder import Run
from dcf.tasks.machine.grading import REGRET_CLASSES

_ASSETS = Path(__file__).parent / "assets"
_SCRIPTS = ("episodes.js", "list.js", "unit.js", "navigation.js")
"""They are joined, in this order, into one module."""


def _link(study: int, **filters: str) -> str:
    return "#episodes?" + urlencode({"study": study, **filters})


class Report:
    def __init__(
        self, runs: Sequence[Run], price: Sequence[str] = (), of_files: Sequence[Study] = ()
    ) -> None:
        prices = read_prices(price, (run.manifest for run in runs))
        self._runs = runs
        studies = [*(analyze_run(run, (), prices) for run in runs), *of_files]
        self._studies = with_short_sources(studies, [run.folder for run in runs])
        self._labels = distinct_labels(self._studies)
        self.figures: dict[str, Figure] = {}
        for index, study in enumerate(self._studies):
            if spend := spend_axis(study):
                self.figures[_figure_name(index, study, "spend")] = score_against_spend(
                    study, spend
                )
            if study_page.in_points(study):
                self.figures[_figure_name(index, study, "forest")] = forest(study)
            if _is_graded(study):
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
        script = "\n".join(map(_asset, _SCRIPTS))
        return templates.get_template("report.html").render(
            sections=[self._section(index) for index in range(len(self._studies))],
            leaderboards=list(self._leaderboards()),
            shared_deviations=shared_deviations(self._studies),
            terms=terms_of(self._studies),
            regret_classes=REGRET_CLASSES,
            simulated_label=study_page.SIMULATED,
            data=viewer_data(self._runs, self._studies) if self._runs else None,
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            style=_asset("report.css"),
        )

    def _section(self, index: int) -> dict[str, Any]:
        study = self._studies[index]
        manifest = self._runs[index].manifest if index < len(self._runs) else None
        names = {kind: _figure_name(index, study, kind) for kind in ("forest", "regret", "spend")}
        deviations = own_deviations(study, self._studies)
        section = {
            "index": index,
            "study": study,
            "manifest": manifest,
            "label": self._labels[index],
            "finding": finding(study),
            "deviations": deviations,
            "marks": caution_marks(study, deviations),
            "size": study_page.sample_size(study),
            "is_graded": _is_graded(study),
            "has_dots": has_dots(study),
            "margin": study.margin and units_of(study).margin(study.margin),
            "link": partial(_link, index),
            "svg": {
                kind: inline_svg(self.figures[n], n)
                for kind, n in names.items()
                if n in self.figures
            },
            "contrasts": study_page.contrast_tables(study),
            "scores": study_page.score_table(study),
            "footing": list(study_page.footing(study)),
            "methods": methods_paragraph(study, manifest),
        }
        if manifest:
            first = next(iter(manifest.protocol.conditions))
            section["differences"] = condition_differences(manifest)
            section["prompt"] = (first, conversation(manifest, first))
        if not _is_graded(study):
            return section | {"answers": [*item_tables(study), *traffic_table(study)], "why": []}
        return section | {
            "rates": diagnostics_page.rates_table(study),
            "stages": [*diagnostics_page.stage_table(study), *traffic_table(study)],
            "why": list(diagnostics_page.regret_differences(study)),
            "evidence": diagnostics_page.evidence_tables(study),
        }

    def _leaderboards(self) -> Iterator[Page]:
        """Only finished runs of the very same single-condition protocol are ranked together."""
        groups: dict[str | None, list[Study]] = defaultdict(list)
        for study in self._studies:
            if _is_ranked(study):
                # Shared deviations stand once, above the leaderboard.
                own = tuple(own_deviations(study, self._studies))
                groups[study.protocol_hash].append(study.model_copy(update={"deviations": own}))
        return (leaderboard_page(with_distinct_models(group), {}) for group in groups.values())


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def _is_graded(study: Study) -> bool:
    return any(condition.diagnostics for condition in study.conditions.values())


def _is_ranked(study: Study) -> bool:
    return _is_graded(study) and len(study.conditions) == 1 and study.blocks == study.planned_blocks


def _figure_name(index: int, study: Study, kind: str) -> str:
    return f"{index + 1}-{study.protocol or 'results'}-{kind}"
