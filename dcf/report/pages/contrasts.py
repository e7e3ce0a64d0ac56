"""A study's contrasts: each one's figures, verdict and tests."""

from collections.abc import Iterator

from dcf.analysis.inference.verdicts import CLAIMS
from dcf.analysis.results import ContrastResult, Inference, Study
from dcf.analysis.units import COST_WORDS, Units
from dcf.files.text import signed
from dcf.protocol.metrics import COSTS, SCORES
from dcf.report.page_parts import Cell, Destination, ItemsOf, Line, Page, Table
from dcf.report.pages.looks import confidence
from dcf.report.pages.outcomes import judge_lines
from dcf.report.pages.spend import extra_spend_table, parting_lines
from dcf.report.pages.study_labels import truth_of
from dcf.report.panels import Panels
from dcf.report.wording import as_reported, figures_of, listed, span, unit_of, words


def verdict_cell(inference: Inference) -> str:
    if inference.intervals.calibrated is None and inference.verdict == "inconclusive":
        return "no verdict"
    return inference.verdict


def verdict_sentences(
    contrast: ContrastResult, study: Study, with_units: bool = False
) -> list[str]:
    """The statement, naming the two conditions where a verdict sets one above the other."""
    first, *grounds = (with_units and contrast.sentences_with_units) or contrast.sentences
    verdict, metric, mixture = contrast.verdict, contrast.metric, contrast.mixture
    if verdict not in ("better", "worse") or not (mixture or len(contrast.weights) == 2):
        return [first, *grounds]
    claim = CLAIMS[study.scope]
    if metric == "net_score":
        claim += ", net of cost"
    elif metric not in (*SCORES, *COSTS):
        claim = f" in {metric}{claim}"
    claim += contrast.aside
    baseline, *_, treated = contrast.by_weight
    if mixture:
        rivals = [name for name, share in mixture.shares.items() if share]
        rival = f"a mixture of {listed(rivals)}" if rivals[1:] else rivals[0]
        level = "" if mixture.is_cheaper else f" at equal {COST_WORDS[mixture.at_equal]}"
        first = f"{mixture.compared} is {verdict} than {rival}{level}{claim}."
    elif metric in COSTS:
        spent = f"{'fewer' if verdict == 'better' else 'more'} {COST_WORDS[metric]}"
        first = f"{treated} spends {spent} than {baseline}{claim}, which is {verdict}."
    else:
        first = f"{treated} is {verdict} than {baseline}{claim}."
    return [first, *grounds]


def verdict_lines(contrast: ContrastResult, study: Study, with_units: bool = False) -> list[Line]:
    statement = " ".join(verdict_sentences(contrast, study, with_units))
    return [Line(statement), *lines_under_a_verdict(contrast, study)]


def lines_under_a_verdict(contrast: ContrastResult, study: Study) -> list[Line]:
    caveats = (Line(text, "warning") for text in (*truth_of(contrast), *contrast.caveats))
    return [*judge_lines(contrast), *parting_lines(contrast, study), *caveats]


def contrast_title(contrast: ContrastResult) -> str:
    return f"{contrast.status.capitalize()} contrast: {contrast.name}"


def net_score_sentence(study: Study) -> str:
    return f"The net score is the score less {study.points_per_usd:g} points a dollar."


def in_points(study: Study) -> list[ContrastResult]:
    """The contrasts that can share an axis."""
    drawn = [c for c in study.contrasts if not c.units.is_cost and c.estimate is not None]
    return [each for each in drawn if each.units is drawn[0].units]


def is_reported(study: Study) -> bool:
    """Whether the study reproduces published figures, whose intervals came from a bootstrap."""
    return any(contrast.reported for contrast in study.contrasts)


def contrast_tables(study: Study, panels: Panels) -> Page:
    page: Page = []
    for contrast in study.contrasts:
        page += [
            _contrast_table(contrast, study),
            *verdict_lines(contrast, study, with_units=True),
        ]
        page += _contrast_notes(study, contrast)
        page += extra_spend_table(study, contrast)
    if any(contrast.intervals.calibrated for contrast in in_points(study)):
        page += panels.interval_notes(study)
    return page


def _contrast_notes(study: Study, contrast: ContrastResult) -> Iterator[Line]:
    if contrast.estimate is None:
        return
    if tests := _tests(contrast):
        yield Line(tests, "note")
    weights = direction(contrast)
    if not contrast.mixture and contrast.name.replace(" ", "") != weights.replace(" ", ""):
        yield Line(f"Direction: {weights}.", "note")
    if contrast.metric == "net_score":
        yield Line(net_score_sentence(study), "note")
    if free := contrast.without_forfeits:
        yield Line(
            f"Exploratory, without the {free.units_dropped} unit(s) that had a forfeit: "
            f"{signed(free.estimate)} points, calibrated {span(free.calibrated)}."
        )


def _contrast_table(contrast: ContrastResult, study: Study) -> Table:
    """A contrast's figures, with a column for each metric and one for a reported figure."""
    units, level = contrast.units, confidence(study)
    shown = [each for each in (contrast, contrast.other_score) if each]
    header = [
        "" if units.is_cost or units is Units.PERCENT else f"in {unit_of(study, units)}",
        words(contrast.metric) + (" an episode" if units.is_cost else ""),
        *(f"{words(each.metric)} (exploratory)" for each in shown[1:]),
    ]
    estimates, spans = zip(*(figures_of(each) for each in shown), strict=True)
    percentiles = [units.span(each.intervals.percentile) for each in shown]
    if reported := contrast.reported:
        header.append("reported (not ours)")
        estimate, interval = as_reported(reported)
        estimates += (estimate,)
        percentiles.append(interval)
    rows = [["estimate", *estimates]]
    if contrast.wins is None and is_reported(study):
        rows.append([f"percentile {level}", *percentiles])
    rows.append([f"calibrated {level}", *spans])
    links: dict[Cell, Destination] = {}
    for outcome, count in (("won", contrast.wins), ("lost", contrast.losses)):
        if count:
            links[len(rows), 1] = ItemsOf(contrast.name, outcome)
        if count is not None:
            rows.append([f"items {outcome}", f"{count:,}"])
    if left := contrast.at_equal_length:
        figures = (
            "cannot tell" if left.estimate is None else units.effect(left.estimate, left.calibrated)
        )
        rows.append(["at equal length", figures])
    if contrast.require:
        rows.append(["required", contrast.require])
    rows.append(["verdict", *map(verdict_cell, shown)])
    rows = [row + [""] * (len(header) - len(row)) for row in rows]
    return Table(contrast_title(contrast), header, rows, links=links)


def _tests(contrast: ContrastResult) -> str:
    parts = []
    if contrast.lower_is_better:
        parts.append("Lower is better.")
    if contrast.p_value is not None:
        parts.append(f"p = {contrast.p_value:.3g}.")
        if contrast.family > 1:
            parts.append(f"It and the interval allow for a family of {contrast.family} contrasts.")
    return " ".join(parts)


def direction(contrast: ContrastResult) -> str:
    """The weights as an expression, with what is added first."""
    added, subtracted = [], []
    for name, weight in contrast.weights.items():
        term = name if abs(weight) == 1 else f"{abs(weight):g}×{name}"
        if weight < 0:
            subtracted.append(f"- {term}")
        else:
            added.append(term)
    return " ".join([" + ".join(added), *subtracted]).strip()
