"""Putting the HTML report together."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.figure import Figure

from dcf.analysis.results import Study
from dcf.files.text import harmless
from dcf.report.figures.study import forest, score_against_spend, stacked_bars
from dcf.report.figures.style import inline_svg
from dcf.report.html.viewer_data import viewer_data
from dcf.report.page_parts import Bars, EpisodeFilter, Line, Page, Table, UnitList
from dcf.report.pages import captions, cautions, contrasts, design
from dcf.report.pages.deviations import own_deviations, shared_deviations
from dcf.report.pages.glossary import glossary
from dcf.report.pages.headline import caution_marks, headline
from dcf.report.pages.looks import intervals_of, look_sentences
from dcf.report.pages.methods import methods_paragraph
from dcf.report.pages.study import footing, labelled, score_table
from dcf.report.pages.study_labels import (
    distinct_labels,
    sample_size,
    with_distinct_models,
    with_short_sources,
)
from dcf.report.panels import panels_of
from dcf.store.folder import Run
from dcf.store.manifest import Manifest

_ASSETS = Path(__file__).parent / "assets"
_SCRIPTS = ("episodes.js", "list.js", "unit.js", "navigation.js")
"""They are joined, in this order, into one module."""
_FOR_THE_TEMPLATE = (
    Bars, Line, Table, captions.forest_caption, captions.spend_caption, caution_marks,
    cautions.simulated_lines, cautions.warning_lines, contrasts.contrast_tables,
    contrasts.contrast_title, contrasts.verdict_sentence, design.condition_differences,
    design.conversation, footing, intervals_of, labelled, methods_paragraph, sample_size,
    look_sentences, score_table,
)  # fmt: skip


class _Section:
    """One study's part of the report. Results from a file have no manifest."""

    def __init__(
        self, index: int, study: Study, manifest: Manifest | None, label: str, deviations: list[str]
    ) -> None:
        self.index, self.study, self.manifest, self.label = index, study, manifest, label
        self.deviations = deviations
        """Those that no other study shares."""
        self.panels, self.headline = panels_of(manifest), headline(study)
        self.pages = self.panels.sections(study) if study.conditions else {}
        self.unit_lists: dict[UnitList, int] = {}
        """Those that have been linked to so far, each with its number."""
        self.figures = dict(self._figures())

    def _figures(self) -> Iterator[tuple[str, Figure]]:
        if spend := captions.spend_axis(self.study):
            yield "spend", score_against_spend(self.study, spend)
        if contrasts.in_points(self.study):
            yield "forest", forest(self.study)
        for part in (part for page in self.pages.values() for part in page):
            if isinstance(part, Bars):
                yield part.name, stacked_bars(self.study, part, self.link)

    def file_name(self, figure: str) -> str:
        return f"{self.index + 1}-{self.study.protocol or 'results'}-{figure}"

    def svg(self, figure: str) -> str:
        return inline_svg(self.figures[figure], self.file_name(figure))

    def link(self, to: EpisodeFilter | UnitList | None = None) -> str:
        if isinstance(to, UnitList):
            number = self.unit_lists.setdefault(to, len(self.unit_lists))
            return "#episodes?" + urlencode({"study": self.index, "list": number})
        given = (
            {"condition": to.condition, "configuration": to.group, "regret": to.tag} if to else {}
        )
        return "#episodes?" + urlencode(
            {"study": self.index} | {k: v for k, v in given.items() if v}
        )


class Report:
    def __init__(self, runs: Sequence[Run], studies: Sequence[Study]) -> None:
        """The first studies are those of the runs, and any others come from files."""
        self._runs = runs
        self._studies = with_short_sources(studies, [run.folder for run in runs])
        manifests = [*(run.manifest for run in runs), *[None] * (len(studies) - len(runs))]
        self._deviations = every = [each.deviations if each else () for each in manifests]
        labels = distinct_labels(self._studies)
        self._sections = [
            _Section(n, study, manifests[n], labels[n], own_deviations(every[n], every))
            for n, study in enumerate(self._studies)
        ]
        self.figures = {
            section.file_name(name): figure
            for section in self._sections
            for name, figure in section.figures.items()
        }

    def html(self) -> str:
        templates = Environment(
            loader=FileSystemLoader(_ASSETS),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            finalize=lambda value: harmless(value) if type(value) is str else value,
        )
        templates.tests["a"] = isinstance
        templates.globals.update({each.__name__: each for each in _FOR_THE_TEMPLATE})
        script = "\n".join(map(_asset, _SCRIPTS))
        return templates.get_template("report.html").render(
            sections=self._sections,
            leaderboards=list(filter(None, self._leaderboards())),
            shared_deviations=shared_deviations(self._deviations),
            glossary=glossary([(each.study, each.panels) for each in self._sections]),
            simulated_label=cautions.SIMULATED,
            data=viewer_data(self._runs, self._studies) if self._runs else None,
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            style=_asset("report.css"),
        )

    def _leaderboards(self) -> Iterator[Page]:
        """Only finished runs of the very same single-condition protocol are ranked together."""
        groups: dict[str | None, list[_Section]] = defaultdict(list)
        for section in self._sections:
            study = section.study
            if len(study.conditions) == 1 and study.blocks == study.planned_blocks:
                groups[study.protocol_hash].append(section)
        for group in groups.values():
            # Shared deviations stand once, above the leaderboard.
            studies = [
                s.study.model_copy(update={"deviations": tuple(s.deviations)}) for s in group
            ]
            yield group[0].panels.leaderboard(with_distinct_models(studies))


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")
