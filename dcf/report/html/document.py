"""Putting the HTML report together."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from dcf.analysis.results import Comparison, Study
from dcf.files.text import harmless
from dcf.report.figures.effects import effects_figure, forest
from dcf.report.figures.study import score_against_spend, stacked_bars
from dcf.report.figures.style import Drawing, inline_svg
from dcf.report.html.data import item_data, viewer_data
from dcf.report.page_parts import Bars, EpisodeFilter, Line, Table, UnitList
from dcf.report.pages import captions, cautions, contrasts
from dcf.report.pages.across_runs import (
    Effects,
    effect_tables,
    effects,
    rankings,
    with_distinct_models,
)
from dcf.report.pages.cautions import Footnotes
from dcf.report.pages.design import condition_differences
from dcf.report.pages.deviations import own_deviations, shared_deviations
from dcf.report.pages.glossary import glossary
from dcf.report.pages.headline import caution_marks, headline
from dcf.report.pages.looks import intervals_of, look_sentences, looks_page
from dcf.report.pages.methods import methods_paragraph
from dcf.report.pages.prompts import MADE_UP_NOTE, SamplePrompts
from dcf.report.pages.savings import parting_lines, reuse_lines, sharing_page
from dcf.report.pages.study import bill_lines, labelled, note_lines, score_table
from dcf.report.pages.study_labels import (
    distinct_labels,
    sample_size,
    with_short_sources,
)
from dcf.report.pages.tool_chains import chain_headlines, chain_tables, intervention_table
from dcf.report.panels import panels_of
from dcf.report.wording import CODE
from dcf.store.folder import Run
from dcf.store.manifest import Manifest

if TYPE_CHECKING:  # It loads pandas, which a report on runs does not need.
    from dcf.analysis.file_findings import ItemScores

_ASSETS = Path(__file__).parent / "assets"
_SCRIPTS = ("episodes.js", "list.js", "text.js", "unit.js", "navigation.js")
"""They are joined, in this order, into one module."""
_FOR_THE_TEMPLATE = (
    Bars, Line, Table, captions.forest_caption, captions.spend_caption, caution_marks,
    cautions.simulated_lines, cautions.warning_lines, contrasts.contrast_tables,
    contrasts.contrast_title, contrasts.verdict_with_units, condition_differences, SamplePrompts,
    bill_lines, note_lines, intervals_of, item_data, labelled, methods_paragraph, sample_size,
    look_sentences, looks_page, parting_lines, reuse_lines, score_table, sharing_page,
    chain_headlines,
)  # fmt: skip


@dataclass
class _Section:
    """One study's part of the report. A run has a manifest, and a file has its items."""

    index: int
    study: Study
    label: str
    deviations: list[str]
    """Those that no other study shares."""
    manifest: Manifest | None
    items: "ItemScores | None"

    def __post_init__(self) -> None:
        self.panels, self.headline = panels_of(self.manifest), headline(self.study)
        self.pages = self.panels.sections(self.study) if self.study.conditions else {}
        chains = [*intervention_table(self.study), *chain_tables(self.study)]
        self.pages = {"From a tool to the score": chains, **self.pages}
        self.unit_lists: dict[UnitList, int] = {}
        """Those that have been linked to so far, each with its number."""
        self.figures = dict(self._figures())

    def _figures(self) -> Iterator[tuple[str, Drawing]]:
        if spend := captions.spend_axis(self.study):
            yield "spend", score_against_spend(self.study, spend)
        if contrasts.in_points(self.study):
            yield "forest", forest(self.study)
        for part in (part for page in self.pages.values() for part in page):
            if isinstance(part, Bars):
                yield part.name, stacked_bars(self.study, part, self.link)

    def file_name(self, figure: str) -> str:
        return f"{self.index + 1}-{self.study.protocol or 'results'}-{figure}"

    def link(self, to: EpisodeFilter | UnitList | None = None) -> str:
        if isinstance(to, UnitList):
            number = self.unit_lists.setdefault(to, len(self.unit_lists))
            return "#episodes?" + urlencode({"study": self.index, "list": number})
        to = to or EpisodeFilter("")
        given = {"condition": to.condition, "configuration": to.group, "regret": to.tag}
        given["traffic"] = to.traffic
        return "#episodes?" + urlencode(
            {"study": self.index} | {k: v for k, v in given.items() if v}
        )


class _SideBySide:
    """The effects of one design's runs. The figure and the tables have the same footnotes."""

    def __init__(self, number: int, shown: Effects) -> None:
        self.name, self.design, notes = f"effects-{number}", shown.design, Footnotes()
        self.studies = [result.study for result in shown.groups[0].results]
        self.drawing = effects_figure(shown, notes)
        self.tables = effect_tables(shown, notes)


class Report:
    def __init__(
        self,
        runs: Sequence[Run],
        comparison: Comparison,
        files: Sequence[tuple[Study, "ItemScores"]],
    ) -> None:
        """`comparison` holds the studies of the runs."""
        self._runs = runs
        studies = [*comparison.studies, *(study for study, _ in files)]
        self._studies = with_short_sources(studies, [run.folder for run in runs])
        origins = [*((run.manifest, None) for run in runs), *((None, items) for _, items in files)]
        self._deviations = every = [each.deviations if each else () for each, _ in origins]
        labels = distinct_labels(self._studies)
        self._sections = [
            _Section(n, study, labels[n], own_deviations(every[n], every), *origins[n])
            for n, study in enumerate(self._studies)
        ]
        of_runs = {"studies": self._studies[: len(runs)]}
        self._comparison = with_distinct_models(comparison.model_copy(update=of_runs))
        self._effects = [_SideBySide(*each) for each in enumerate(effects(self._comparison), 1)]
        self.figures = {each.name: each.drawing for each in self._effects} | {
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
        templates.filters["prose"] = _prose
        scripts = ["\n".join(map(_asset, _SCRIPTS))] if self._runs else []
        scripts += [_asset("file_items.js")] if len(self._studies) > len(self._runs) else []
        return templates.get_template("report.html").render(
            sections=self._sections,
            leaderboards=list(rankings(self._comparison, [run.manifest for run in self._runs])),
            effects=self._effects,
            svg=lambda name: inline_svg(self.figures[name].figure, name),
            shared_deviations=shared_deviations(self._deviations),
            glossary=glossary([(each.study, each.panels) for each in self._sections]),
            simulated_label=cautions.SIMULATED,
            made_up_note=MADE_UP_NOTE,
            data=viewer_data(self._runs, self._studies) if self._runs else None,
            scripts={_hash(script): script for script in scripts},
            style=_asset("report.css") + _asset("pages.css"),
        )


def _prose(text: str) -> Markup:
    """The text, with what it has between backticks set as code."""
    return Markup(CODE.sub(r"<code>\1</code>", str(escape(harmless(text)))))


def _hash(script: str) -> str:
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")
