"""A study's results as a page."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dcf.analysis.results import FRESH_ENVIRONMENTS, ContrastResult, Inference, Study
from dcf.files.numbers import signed
from dcf.report.diagnostics_page import diagnostics_tables, rates_table
from dcf.report.page import Line, Page, Plot, Table, bill, points, span, whole, words

SIMULATED = "SIMULATED: these results come from a simulated agent, not a language model."


def verdict_cell(inference: Inference) -> str:
    if inference.intervals.calibrated is None:
        return "no verdict"
    return f"{inference.verdict} (fragile)" if inference.fragile else inference.verdict


def verdict_sentence(contrast: ContrastResult) -> str:
    """The statement, naming the two conditions where a verdict sets one above the other."""
    if len(contrast.weights) != 2 or contrast.verdict not in ("better", "worse"):
        return contrast.statement
    baseline, treated = sorted(contrast.weights, key=contrast.weights.__getitem__)
    return f"{treated} is {contrast.verdict} than {baseline}.{contrast.statement.partition('.')[2]}"


def model_label(study: Study) -> str:
    label = study.model or ""
    return f"{label} (simulated)".strip() if study.simulated else label


def studies_page(studies: Sequence[Study], details: bool = False) -> Page:
    page = [part for study in studies for part in study_page(study, details)]
    return [*page, _overview(studies)] if len(studies) > 1 else page


def study_page(study: Study, details: bool = False) -> Page:
    page: Page = list(heading(study))
    if study.conditions:
        page += score_table(study)
        page += contrast_tables(study)
        page += rates_table(study)
        page += diagnostics_tables(study, details)
    page += footing(study)
    if study.simulated:
        # A table may be copied out on its own, so each carries the label.
        return [
            replace(p, title=f"{p.title} (simulated)") if isinstance(p, Table) else p for p in page
        ]
    return page


def heading(study: Study) -> Iterator[Line]:
    name = f"{study.protocol} v{study.version} on {study.model}" if study.protocol else study.source
    yield Line(name, "title")
    if study.simulated:
        yield Line(SIMULATED, "warning")
    if study.question:
        yield Line(study.question)
    size = f"{study.blocks} block{'' if study.blocks == 1 else 's'}, {study.trajectories}"
    if study.protocol_hash:
        yield Line(f"{size} trajectories, protocol hash {study.protocol_hash[:12]}", "note")
    else:
        yield Line(f"{size} rows", "note")
    yield from cautions(study)


def cautions(study: Study) -> Iterator[Line]:
    yield from (Line(f"Deviation: {text}.", "warning") for text in study.deviations)
    yield from (Line(f"Warning: {text}", "warning") for text in study.warnings)


def score_table(study: Study) -> Page:
    header = ["condition", "score"]
    if study.protocol:
        header += ["adjusted", "calls", "tokens", "cost"]
    rows = []
    for name, condition in study.conditions.items():
        label = name if condition.model == study.model else f"{name}\n({condition.model})"
        rows.append([label, points(condition.score)])
        if usage := condition.usage:
            known = usage.input_tokens is not None and usage.output_tokens is not None
            tokens = (usage.input_tokens or 0) + (usage.output_tokens or 0) if known else None
            rows[-1] += [points(condition.adjusted_score), whole(usage.calls), whole(tokens)]
            rows[-1].append(bill(usage))
    page: Page = [Table("Scores", header, rows)]
    if study.baselines:
        baselines = ", ".join(f"{name} {points(score)}" for name, score in study.baselines.items())
        page.append(Line(f"Baselines: {baselines}.", "note"))
    return page


def contrast_tables(study: Study) -> Page:
    page: Page = []
    for contrast in study.contrasts:
        page += [_contrast_table(contrast), Line(verdict_sentence(contrast))]
        page += [Line(text, "warning") for text in contrast.caveats]
        page.append(Line(_tests(contrast), "note"))
        if contrast.name.replace(" ", "") != (direction := _direction(contrast)).replace(" ", ""):
            page.append(Line(f"Direction: {direction}.", "note"))
        if free := contrast.without_forfeits:
            page.append(
                Line(
                    f"Exploratory, without the {free.units_dropped} unit(s) that had a forfeit: "
                    f"{signed(free.estimate)}, calibrated {span(free.calibrated)}."
                )
            )
    drawn = [
        (c.name, c.estimate, c.intervals.calibrated)
        for c in study.contrasts
        if c.intervals.calibrated
    ]
    if drawn:
        page.append(Plot(drawn, study.margin))
        if study.environment:
            fresh = study.environment == FRESH_ENVIRONMENTS
            scope = "and the drawing of environments" if fresh else f"on {study.environment} alone"
            page.append(
                Line(f"Intervals are 95%, and cover the model's randomness {scope}.", "note")
            )
    return page


def _contrast_table(contrast: ContrastResult) -> Table:
    """Metrics go across, so that a reported figure has a column of its own."""
    shown = [each for each in (contrast, contrast.other_score) if each]
    header = [
        "",
        words(contrast.metric),
        *(f"{words(each.metric)} (exploratory)" for each in shown[1:]),
    ]
    rows = [
        ["estimate", *(signed(each.estimate) for each in shown)],
        ["percentile 95%", *(span(each.intervals.percentile) for each in shown)],
        ["calibrated 95%", *(span(each.intervals.calibrated) for each in shown)],
        ["verdict", *map(verdict_cell, shown)],
    ]
    if reported := contrast.reported:
        header.append("reported (not ours)")
        low, high = reported.interval
        figures = [
            _as_reported(reported.estimate),
            f"[{_as_reported(low)}, {_as_reported(high)}]",
            "",
            "",
        ]
        rows = [[*row, figure] for row, figure in zip(rows, figures, strict=True)]
    return Table(f"{contrast.status.capitalize()} contrast: {contrast.name}", header, rows)


def _as_reported(value: float) -> str:
    return f"{value:+.2f}" if round(value, 2) == value else f"{value:+g}"


def _tests(contrast: ContrastResult) -> str:
    parts = [f"Guarded 95%: {span(contrast.intervals.guarded)}."]
    if contrast.p_value is not None:
        holm = "" if contrast.p_holm is None else f" (Holm {contrast.p_holm:.3g})"
        parts.append(f"Sign-flip p = {contrast.p_value:.3g}{holm}.")
        if (blocks := len(contrast.differences)) < 6:
            parts.append(f"With {blocks} blocks it cannot be below {2 / 2**blocks:.3g}.")
    return " ".join(parts)


def _direction(contrast: ContrastResult) -> str:
    terms = sorted(contrast.weights.items(), key=lambda term: term[1] < 0)
    text = " ".join(
        f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):g}×'}{name}"
        for name, weight in terms
    )
    return text.removeprefix("+ ")


def footing(study: Study) -> Iterator[Line]:
    if study.spent:
        served = f" Served: {', '.join(study.served_models)}." if study.served_models else ""
        yield Line("The run", "heading")
        yield Line(
            f"{study.source}: {whole(study.spent.calls)} calls, cost {bill(study.spent)}, "
            f"{study.faults} provider faults (never scored).{served}"
        )
    if any(contrast.reported for contrast in study.contrasts):
        yield Line(
            "Reported figures are the original work's, from another model and environment: "
            "signs and rates compare, sizes do not.",
            "note",
        )
    yield from (Line(note, "note") for note in study.notes)


def _overview(studies: Sequence[Study]) -> Table:
    rows = []
    for study in studies:
        name = "\n".join(filter(None, [study.protocol or study.source, model_label(study)]))
        figures = ["n/a"] * 3
        if study.contrasts:
            first = study.contrasts[0]
            flags: list[str] = [first.status] if first.status == "exploratory" else []
            flags += ["with cautions"] if study.deviations or study.warnings else []
            name += f"\n{first.name}"
            verdict = "\n".join([verdict_cell(first), *flags])
            figures = [signed(first.estimate), span(first.intervals.calibrated), verdict]
        rows.append([name, str(study.blocks), *figures])
    header = ["study", "blocks", "estimate", "calibrated 95%", "verdict"]
    return Table("Overview: one row a study, never pooled", header, rows)
