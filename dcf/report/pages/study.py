"""A study's results as a page."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dcf.analysis.results import Study
from dcf.report.page_parts import Line, Page, Table
from dcf.report.pages.contrasts import contrast_tables, is_reported, verdict_cell
from dcf.report.pages.in_brief import in_brief
from dcf.report.pages.looks import confidence, look_lines, shared_confidence
from dcf.report.pages.outcomes import agreement_lines, outcome_table
from dcf.report.pages.reported import NOT_OURS
from dcf.report.pages.spend import (
    model_spend_table,
    own_cache_sentences,
    reuse_lines,
    saving_lines,
    spend_table,
    starred,
)
from dcf.report.pages.study_labels import (
    deviation_lines,
    model_label,
    sample_size,
    simulated_lines,
    study_title,
    warning_lines,
)
from dcf.report.pages.traffic import chain_tables, traffic_table
from dcf.report.panels import Panels
from dcf.report.wording import bill, counted, figures_of, in_unit, level_span, points, whole

_MOST_PASSES_SHOWN = 8


def studies_page(studies: Sequence[Study], panels: Sequence[Panels], details: bool = False) -> Page:
    page: Page = []
    for study, own_panels in zip(studies, panels, strict=True):
        page += _study_page(study, own_panels, details)
    return [*page, *overview(studies)]


def _study_page(study: Study, panels: Panels, details: bool) -> Page:
    page: Page = list(_heading(study))
    if study.conditions:
        page += [*score_table(study), *contrast_tables(study, panels), *traffic_table(study)]
        page += [*chain_tables(study), *panels.tables(study, details)]
    if study.spent:
        page.append(Line("The run", "heading"))
    page += [*bill_lines(study), *reuse_lines(study), *saving_lines(study), *note_lines(study)]
    return [labelled(part, study) if isinstance(part, Table) else part for part in page]


def labelled(table: Table, study: Study) -> Table:
    """The table, titled as simulated if it is so, since it may be copied out on its own."""
    return replace(table, title=f"{table.title} (simulated)") if study.simulated else table


def _heading(study: Study) -> Iterator[Line]:
    yield Line(study_title(study), "title")
    yield from simulated_lines(study.simulated)
    if study.question:
        yield Line(study.question)
    yield from in_brief(study)
    if study.protocol_hash:
        size = f"{sample_size(study)}, {study.trajectories} trajectories"
        yield Line(f"{size}, protocol hash {study.protocol_hash[:12]}", "note")
    else:
        yield Line(f"{sample_size(study)}, {study.trajectories} rows", "note")
    yield from look_lines(study)
    yield from deviation_lines(study.deviations)
    yield from warning_lines(study)


def score_table(study: Study) -> Page:
    units = study.units
    is_adjusted = any(c.adjusted_score is not None for c in study.conditions.values())
    has_intervals = study.items is not None or bool(study.protocol and not is_adjusted)
    rows = []
    for name, condition in study.conditions.items():
        label = name if condition.model == study.model else f"{name}\n({condition.model})"
        row = {"condition": label, "score": units.level(condition.score)}
        if has_intervals:
            row[f"calibrated {confidence(study)}"] = level_span(condition.interval, units)
        if is_adjusted:
            row["adjusted"] = points(condition.adjusted_score)
        if usage := condition.usage:
            row |= {"calls": whole(usage.calls), "tokens": whole(usage.tokens)}
            row["cost"] = starred(bill(usage), condition)
        rows.append(row)
    page: Page = [Table.of("Scores" + in_unit(study), rows)]
    page += pass_lines(study)
    if study.baselines:
        baselines = ", ".join(f"{name} {points(score)}" for name, score in study.baselines.items())
        page.append(Line(f"Baselines: {baselines}.", "note"))
    page += [*outcome_table(study), *agreement_lines(study), *spend_table(study)]
    page += model_spend_table(study)
    for who, usage in (("The judge", study.judging), ("The probes", study.probing)):
        if usage:
            size = f"{counted(usage.calls, 'call')}, {whole(usage.tokens)} tokens"
            page.append(Line(f"{who}, in no condition's spend: {size}, cost {bill(usage)}."))
    if any(condition.own_code for condition in study.conditions.values()):
        text = "* A user's code ran here. Model calls that it made outside dcf are not counted."
        page.append(Line(text, "warning"))
    if study.reducer:
        text = f"An item's epochs are reduced by {study.reducer}. Its spend is that of one epoch."
        page.append(Line(text, "note"))
    page += [Line(text, "note") for text in own_cache_sentences(study)]
    if study.repriced:
        page.append(Line("Costs are repriced from the stored tokens.", "note"))
    return page


def pass_lines(study: Study) -> Iterator[Line]:
    for name, condition in study.conditions.items():
        if len(condition.pass_k) > 1:
            shown = list(condition.pass_k.items())[:_MOST_PASSES_SHOWN]
            rates = ", ".join(f"pass^{k} {study.units.level(rate)}" for k, rate in shown)
            yield Line(f"All of k passes succeed under {name}: {rates}.")


def bill_lines(study: Study) -> list[Line]:
    if not study.spent:
        return []
    text = (
        f"{study.source}: {whole(study.spent.calls)} calls, cost {bill(study.spent)}, "
        f"{study.faults} provider faults (never scored)."
    )
    if study.served_models:
        text += f" Served: {', '.join(dict.fromkeys(study.served_models))}."
    return [Line(text)]


def note_lines(study: Study) -> Iterator[Line]:
    if is_reported(study):
        yield Line(NOT_OURS, "note")
    yield from (Line(note, "note") for note in study.notes)


def overview(studies: Sequence[Study]) -> Page:
    if len(studies) < 2:
        return []
    rows, level = [], shared_confidence(studies)
    for study in studies:
        name = "\n".join(filter(None, [study.protocol or study.source, model_label(study)]))
        figures = ["n/a"] * 3
        if study.contrasts:
            first = study.contrasts[0]
            verdict = [verdict_cell(first)]
            if first.status == "exploratory":
                verdict.append("exploratory")
            if study.deviations or study.warnings:
                verdict.append("with cautions")
            if first.mixture:
                verdict.append("at equal spend")
            name += f"\n{first.name}"
            estimate, interval = figures_of(first)
            if not level:
                interval += f"\nat {confidence(study)}"
            figures = [estimate, interval, "\n".join(verdict)]
        count = f"{study.blocks}" if study.items is None else counted(study.items, "item")
        rows.append([name, count, *figures])
    size = "blocks" if all(study.items is None for study in studies) else "blocks or items"
    header = ["study", size, "estimate", f"calibrated {level or 'interval'}", "verdict"]
    return [Table("Overview: one row a study, never pooled", header, rows)]
