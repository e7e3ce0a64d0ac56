"""A study's results as a page."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dcf.analysis.results import FRESH_ENVIRONMENTS, ContrastResult, Inference, Study, Usage
from dcf.analysis.spend import SPEND_WORDS, SPENDS
from dcf.analysis.units import Units, units_of
from dcf.files.numbers import signed
from dcf.report.diagnostics_page import diagnostics_tables, rates_table
from dcf.report.items_page import item_tables
from dcf.report.model_spend_page import model_spend_table
from dcf.report.page import Line, Page, Plot, Table, bill, counted, points, span, whole, words
from dcf.report.spend_page import difference, difference_span, extra_spend_table, spend_table
from dcf.report.traffic_page import traffic_table

SIMULATED = "SIMULATED: these results come from a simulated agent, not a language model."
_RARE_LOSSES = (
    "Where losses are rare and large, the calibrated interval covers less often than 95%, and the "
    "guarded one is the safer guide."
)


def verdict_cell(inference: Inference) -> str:
    if inference.intervals.calibrated is None and inference.verdict == "inconclusive":
        return "no verdict"
    return f"{inference.verdict} (fragile)" if inference.fragile else inference.verdict


def verdict_sentence(contrast: ContrastResult) -> str:
    """The statement, naming the two conditions where a verdict sets one above the other."""
    if contrast.verdict not in ("better", "worse"):
        return contrast.statement
    if contrast.mixture:
        rest = contrast.statement.partition(" ")[2]
        return f"{contrast.mixture.compared} is {contrast.verdict} {rest}"
    rest = contrast.statement.partition(".")[2]
    if len(contrast.weights) != 2:
        return contrast.statement
    baseline, treated = sorted(contrast.weights, key=contrast.weights.__getitem__)
    if contrast.metric in SPENDS:
        spent = (
            f"{'fewer' if contrast.verdict == 'better' else 'more'} {SPEND_WORDS[contrast.metric]}"
        )
        return f"{treated} spends {spent} than {baseline}, which is {contrast.verdict}.{rest}"
    net = ", net of cost" if contrast.metric == "net_score" else ""
    return f"{treated} is {contrast.verdict} than {baseline}{net}.{rest}"


def in_points(study: Study) -> list[ContrastResult]:
    """The contrasts that can share an axis."""
    return [c for c in study.contrasts if c.metric not in SPENDS and c.estimate is not None]


def model_label(study: Study) -> str:
    label = study.model or ""
    return f"{label} (simulated)".strip() if study.simulated else label


def study_label(study: Study) -> str:
    if study.protocol:
        return f"{study.protocol} on {model_label(study)}"
    return f"{study.source} {model_label(study)}".strip()


def studies_page(studies: Sequence[Study], details: bool = False) -> Page:
    page = [part for study in studies for part in study_page(study, details)]
    return [*page, _overview(studies)] if len(studies) > 1 else page


def study_page(study: Study, details: bool = False) -> Page:
    page: Page = list(heading(study))
    if study.conditions:
        page += score_table(study)
        page += contrast_tables(study)
        page += traffic_table(study)
        if study.items is None:
            page += [*rates_table(study), *diagnostics_tables(study, details)]
        else:
            page += item_tables(study)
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
    if study.protocol_hash:
        size = f"{sample_size(study)}, {study.trajectories} trajectories"
        yield Line(f"{size}, protocol hash {study.protocol_hash[:12]}", "note")
    else:
        yield Line(f"{sample_size(study)}, {study.trajectories} rows", "note")
    yield from cautions(study)


def sample_size(study: Study) -> str:
    if study.items is None:
        return f"{study.blocks} block{'s' * (study.blocks != 1)}"
    clusters = f" in {counted(study.clusters, 'cluster')}" if study.clusters else ""
    passes = counted(study.blocks, "pass") if study.blocks else "part of one pass"
    return f"{counted(study.items, 'item')}{clusters}, {passes}"


def cautions(study: Study) -> Iterator[Line]:
    yield from (Line(f"Deviation: {text}.", "warning") for text in study.deviations)
    yield from (Line(f"Warning: {text}", "warning") for text in study.other_warnings)


def score_table(study: Study) -> Page:
    units, has_items = units_of(study), study.items is not None
    header = ["condition", "score", *["calibrated 95%"] * has_items]
    if study.protocol:
        header += [*["adjusted"] * (not has_items), "calls", "tokens", "cost"]
    rows = []
    for name, condition in study.conditions.items():
        label = name if condition.model == study.model else f"{name}\n({condition.model})"
        rows.append([label, units.level(condition.score)])
        if has_items:
            ends = condition.interval
            rows[-1].append(f"[{', '.join(map(units.level, ends))}]" if ends else "none")
        elif study.protocol:
            rows[-1].append(points(condition.adjusted_score))
        if usage := condition.usage:
            rows[-1] += [whole(usage.calls), whole(_tokens(usage))]
            rows[-1].append(bill(usage) + "*" * bool(condition.own_code))
    page: Page = [Table("Scores", header, rows)]
    if study.baselines:
        baselines = ", ".join(f"{name} {points(score)}" for name, score in study.baselines.items())
        page.append(Line(f"Baselines: {baselines}.", "note"))
    page += spend_table(study)
    page += model_spend_table(study)
    if judging := study.judging:
        spent = f"{counted(judging.calls, 'call')}, {whole(_tokens(judging))} tokens"
        page.append(Line(f"The judge, in no condition's spend: {spent}, cost {bill(judging)}."))
    if any(condition.own_code for condition in study.conditions.values()):
        text = "* A user's code ran here. Model calls that it made outside dcf are not counted."
        page.append(Line(text, "warning"))
    if study.reducer:
        text = f"An item's epochs are reduced by {study.reducer}. Its spend is that of one epoch."
        page.append(Line(text, "note"))
    if study.repriced:
        page.append(Line("Costs are repriced from the stored tokens.", "note"))
    return page


def _tokens(usage: Usage) -> int | None:
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    return usage.input_tokens + usage.output_tokens


def contrast_tables(study: Study) -> Page:
    page: Page = []
    for contrast in study.contrasts:
        page += [_contrast_table(contrast, units_of(study)), Line(verdict_sentence(contrast))]
        page += [Line(text, "warning") for text in contrast.caveats]
        page += _contrast_notes(study, contrast)
        page += extra_spend_table(study, contrast)
    drawn = [
        (c.name, c.estimate, c.intervals.calibrated)
        for c in in_points(study)
        if c.intervals.calibrated and c.estimate is not None
    ]
    if drawn:
        page.append(Plot(drawn, study.margin, study.pass_fail))
        if study.environment:
            fresh = study.environment == FRESH_ENVIRONMENTS
            scope = "and the drawing of environments" if fresh else f"on {study.environment} alone"
            page.append(
                Line(f"Intervals are 95%, and cover the model's randomness {scope}.", "note")
            )
        if study.rare_loss:
            page.append(Line(_RARE_LOSSES, "note"))
    return page


def _contrast_notes(study: Study, contrast: ContrastResult) -> Iterator[Line]:
    if contrast.estimate is None:
        return
    if tests := _tests(study, contrast):
        yield Line(tests, "note")
    direction = _direction(contrast)
    if not contrast.mixture and contrast.name.replace(" ", "") != direction.replace(" ", ""):
        yield Line(f"Direction: {direction}.", "note")
    if contrast.metric == "net_score":
        rate = f"{study.points_per_usd:g}"
        yield Line(f"The net score is the score less {rate} points a dollar.", "note")
    if free := contrast.without_forfeits:
        yield Line(
            f"Exploratory, without the {free.units_dropped} unit(s) that had a forfeit: "
            f"{signed(free.estimate)}, calibrated {span(free.calibrated)}."
        )


def _contrast_table(contrast: ContrastResult, units: Units) -> Table:
    """Metrics go across, so that a reported figure has a column of its own."""
    shown = [each for each in (contrast, contrast.other_score) if each]
    header = [
        "",
        words(contrast.metric) + " an episode" * (contrast.metric in SPENDS),
        *(f"{words(each.metric)} (exploratory)" for each in shown[1:]),
    ]
    rows = [
        ["estimate", *(difference(each.estimate, each.metric, units) for each in shown)],
        [
            "percentile 95%",
            *(difference_span(each.intervals.percentile, each.metric, units) for each in shown),
        ],
        [
            "calibrated 95%",
            *(difference_span(each.intervals.calibrated, each.metric, units) for each in shown),
        ],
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
    if contrast.at_equal:
        rows[1:3] = [["jackknife 95%", *rows[2][1:]]]
    elif contrast.wins is not None:
        del rows[1]
    if contrast.wins is not None:
        counts = f"{contrast.wins:,} / {contrast.losses:,}"
        rows.insert(-1, ["items won / lost", counts, *[""] * (len(header) - 2)])
    return Table(f"{contrast.status.capitalize()} contrast: {contrast.name}", header, rows)


def _as_reported(value: float) -> str:
    return f"{value:+.2f}" if round(value, 2) == value else f"{value:+g}"


def _tests(study: Study, contrast: ContrastResult) -> str:
    guarded = f"Guarded 95%: {span(contrast.intervals.guarded)}."
    is_spend, is_of_blocks = contrast.metric in SPENDS, study.items is None
    parts = ["Lower is better."] if is_spend or study.lower_is_better else []
    parts += [guarded] if is_of_blocks and not is_spend else []
    if contrast.p_value is not None:
        test = "Jackknife t" if contrast.at_equal and is_of_blocks else "Sign-flip"
        test += " and whole-run" * bool(contrast.runs)
        holm = "" if contrast.p_holm is None else f" (Holm {contrast.p_holm:.3g})"
        parts.append(f"{test} p = {contrast.p_value:.3g}{holm}.")
        if (blocks := len(contrast.differences)) < 6 and is_of_blocks and not contrast.at_equal:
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
            flags += ["at equal spend"] if first.mixture else []
            name += f"\n{first.name}"
            verdict = "\n".join([verdict_cell(first), *flags])
            figures = [
                difference(first.estimate, first.metric, units_of(study)),
                difference_span(first.intervals.calibrated, first.metric, units_of(study)),
                verdict,
            ]
        rows.append(
            [
                name,
                f"{study.blocks}" if study.items is None else counted(study.items, "item"),
                *figures,
            ]
        )
    size = "blocks" if all(study.items is None for study in studies) else "blocks or items"
    header = ["study", size, "estimate", "calibrated 95%", "verdict"]
    return Table("Overview: one row a study, never pooled", header, rows)
