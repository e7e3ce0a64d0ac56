"""Putting the HTML report together."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from dcf.analysis.results import Comparison, Study
from dcf.files.text import harmless
from dcf.report.figures.effects import forest, forest_of_runs
from dcf.report.figures.study import score_against_spend, spend_axis, stacked_bars
from dcf.report.figures.style import Drawing, inline_svg
from dcf.report.html.data import item_data, viewer_data
from dcf.report.page_parts import (
    Bars,
    Destination,
    EpisodeFilter,
    ItemsOf,
    Line,
    Page,
    Table,
    UnitList,
)
from dcf.report.pages import contrasts, design, looks, spend, study_labels, summary, traffic
from dcf.report.pages.comparison import (
    ContrastGroup,
    comparison_table,
    groups_of,
    with_distinct_models,
)
from dcf.report.pages.glossary import glossary
from dcf.report.pages.in_brief import in_brief
from dcf.report.pages.leaderboard import leaderboards
from dcf.report.pages.methods import methods_paragraph
from dcf.report.pages.reported import reported_page
from dcf.report.pages.study import bill_lines, labelled, note_lines, score_table
from dcf.report.panels import panels_of, run_panels
from dcf.report.wording import CODE
from dcf.store.folder import Run

if TYPE_CHECKING:  # That module loads pandas, which a report on runs does not need.
    from dcf.analysis.file_findings import ItemScores

_ASSETS = Path(__file__).parent / "assets"
_VIEWER_SCRIPTS = ("episodes.js", "list.js", "text.js", "unit.js", "navigation.js")
"""The parts of the episode viewer's one module, in order."""
_FOR_THE_TEMPLATE = (
    Bars, Line, Table, bill_lines, study_labels.simulated_lines, study_labels.warning_lines,
    contrasts.contrast_tables, contrasts.contrast_title, contrasts.verdict_sentences,
    design.condition_differences, design.SamplePrompts, item_data, labelled, looks.intervals_of,
    looks.look_sentences, looks.looks_page, methods_paragraph, note_lines, ItemsOf,
    study_labels.sample_size, spend.reuse_lines, spend.sharing_page, score_table,
    summary.caution_marks, traffic.chain_headlines, in_brief, contrasts.lines_under_a_verdict,
)  # fmt: skip


@dataclass
class _Section:
    """One study's part of the report. It is of a run, or of a file and its items."""

    index: int
    study: Study
    label: str
    deviations: list[str]
    """The deviations that no other study shares."""
    run: Run | None
    items: "ItemScores | None"

    def __post_init__(self) -> None:
        self.manifest = self.run.manifest if self.run else None
        self.panels = panels_of(self.manifest)
        self.headline = summary.headline(self.study)
        self.pages = {}
        if self.study.conditions:
            chains = traffic.chain_tables(self.study)
            title = f"From a {'file' if self.study.file_chains else 'tool'} to the score"
            self.pages = {title: chains, **self.panels.sections(self.study)}
        self.unit_lists: dict[UnitList, int] = {}
        """The lists that have been linked to so far, each with its number."""
        self.figures = dict(self._figures())

    def _figures(self) -> Iterator[tuple[str, Drawing]]:
        if axis := spend_axis(self.study):
            yield "spend", score_against_spend(self.study, axis)
        if contrasts.in_points(self.study):
            yield "forest", forest(self.study)
        for page in self.pages.values():
            for part in page:
                if isinstance(part, Bars):
                    yield part.name, stacked_bars(self.study, part, self.link)

    def file_name(self, figure: str) -> str:
        return f"{self.index + 1}-{self.study.protocol or 'results'}-{figure}"

    def link(self, to: Destination | None = None) -> str:
        query = {"study": str(self.index)}
        if isinstance(to, ItemsOf):
            if not self.run:
                chosen = {
                    f"contrast-{self.index}": to.contrast,
                    f"outcome-{self.index}": to.outcome,
                }
                return f"#items-{self.index}?{urlencode(chosen)}"
            to = self._units_of(to, self.run)
        if isinstance(to, UnitList):
            query["list"] = str(self.unit_lists.setdefault(to, len(self.unit_lists)))
        elif isinstance(to, EpisodeFilter):
            query |= {"condition": to.condition, "configuration": to.group}
            query |= {"regret": to.tag, "traffic": to.traffic}
        return "#episodes?" + urlencode({key: value for key, value in query.items() if value})

    def _units_of(self, items: ItemsOf, run: Run) -> UnitList:
        contrast = next(each for each in self.study.contrasts if each.name == items.contrast)
        sign = 1 if items.outcome == "won" else -1
        units = zip(run_panels(run.manifest).units_by_item(run), contrast.signs, strict=True)
        return UnitList(
            f"These items were {items.outcome} in {contrast.name}.",
            tuple(unit for own, each in units if each == sign for unit in own),
            contrast.by_weight[::-1],
            counts_items=True,
        )


class _SideBySide:
    """The figure and table of one design's effects in several runs, with the same footnotes."""

    def __init__(self, number: int, groups: Sequence[ContrastGroup]) -> None:
        self.name = f"effects-{number}"
        self.design = groups[0].design
        notes, studies = study_labels.Footnotes(), [result.study for result in groups[0].results]
        self.drawing = forest_of_runs(groups, notes)
        self.page: Page = [comparison_table(groups, studies, notes)]
        for group in groups:
            if group.test and group.test.p_value is not None:
                self.page.append(Line(f"{group.name}: {group.test.statement}"))


def _side_by_side(comparison: Comparison) -> list[_SideBySide]:
    """A figure for each design and unit, since only contrasts of one unit can share an axis."""
    axes: dict[tuple[str, str], list[ContrastGroup]] = defaultdict(list)
    for group in groups_of(comparison):
        if group.contrast and len(group.results) > 1:
            axes[group.design, group.unit].append(group)
    return [_SideBySide(number, groups) for number, groups in enumerate(axes.values(), 1)]


class Report:
    def __init__(
        self,
        runs: Sequence[Run],
        comparison: Comparison,
        files: Sequence[tuple[Study, "ItemScores"]],
    ) -> None:
        """`comparison` holds the studies of the runs."""
        self._runs = runs
        self._studies = study_labels.with_short_sources(
            [*comparison.studies, *(study for study, _ in files)]
        )
        origins = [*((run, None) for run in runs), *((None, items) for _, items in files)]
        self._deviations = study_labels.grouped_deviations(
            [run.manifest.deviations for run in runs]
        )
        labels = study_labels.distinct_labels(self._studies)
        self._sections = [
            _Section(
                index=n,
                study=self._studies[n],
                label=labels[n],
                deviations=self._deviations.get((n + 1,), []),
                run=run,
                items=items,
            )
            for n, (run, items) in enumerate(origins)
        ]
        self._comparison = Comparison(
            studies=tuple(with_distinct_models(self._studies[: len(runs)], comparison.runs)),
            runs=comparison.runs,
            heterogeneity=comparison.heterogeneity,
        )
        self._effects = _side_by_side(self._comparison)
        self.figures = {each.name: each.drawing for each in self._effects}
        for section in self._sections:
            self.figures |= {section.file_name(n): each for n, each in section.figures.items()}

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
        scripts = []
        if self._runs:
            scripts.append("\n".join(map(_asset, _VIEWER_SCRIPTS)))
        if any(section.items for section in self._sections):
            scripts.append(_asset("file_items.js"))
        return templates.get_template("report.html").render(
            sections=self._sections,
            leaderboards=leaderboards(self._comparison, [run.manifest for run in self._runs]),
            effects=self._effects,
            reported=reported_page(self._comparison.studies) if len(self._runs) > 1 else [],
            svg=lambda name: inline_svg(self.figures[name].figure, name),
            shared_deviations=study_labels.shared_deviations(self._deviations, len(self._studies)),
            glossary=glossary(self._studies, [each.panels for each in self._sections]),
            simulated_label=study_labels.SIMULATED,
            made_up_note=design.MADE_UP_NOTE,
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
