"""Rates and diagnostics as tables, with one column for each condition."""

from collections.abc import Callable, Iterable, Mapping

from dcf.analysis.results import Diagnostics, Study
from dcf.files.numbers import signed
from dcf.report.page import Line, Page, Table, dollars, fraction, points, span, whole, words
from dcf.tasks.machine.analysis.rates import RATES
from dcf.tasks.machine.depth import DEPTH_LEAD
from dcf.tasks.machine.grading import REGRET_CLASSES

_HEADLINE = ("invocation", "delivery", "invalid_replies", "forfeits", "failed_reviews")
_IF_ANY = ("repaired_replies", "unknown_endings")

DEPTH_KEY = (
    f"Depth: operations in the optimal first experiment, if it leads shorter play by {DEPTH_LEAD} "
    "points or more. 0: no test pays."
)

Columns = Mapping[str, Diagnostics]


def depth_cell(depth: int | None) -> str:
    return "n/a" if depth is None else str(depth)


def rates_table(study: Study) -> Page:
    columns = _by_condition(study)
    shown = {name: study.rates[name] for name in _HEADLINE if columns and study.rates[name].of}
    shown |= {name: study.rates[name] for name in _IF_ANY if columns and study.rates[name].count}
    if not shown:
        return []
    header = ["rate", "all", *columns]
    rows = [
        [words(name), fraction(rate), *(fraction(each.rates[name]) for each in columns.values())]
        for name, rate in shown.items()
    ]
    if study.reported_rates:
        header.append("reported (not ours)")
        for row, name in zip(rows, shown, strict=True):
            reported = study.reported_rates.get(name)
            row.append(f"{reported.count} of {reported.of}" if reported else "")
    page: Page = [Table("Rates", header, rows)]
    for name, label in (("delivery", "Not delivered"), ("invalid_replies", "Invalid replies")):
        if reasons := study.rates[name].reasons:
            page.append(
                Line(f"{label}: {', '.join(f'{words(why)} {n}' for why, n in reasons.items())}.")
            )
    page += [
        Line(f"{name.capitalize()}: {RATES[name]}.", "note")
        for name in _HEADLINE[:2]
        if name in shown
    ]
    return page


def diagnostics_tables(study: Study, by_configuration: bool) -> Page:
    columns = _by_condition(study)
    if not columns:
        return []
    page: Page = [_regret("Where the points went", columns), *regret_differences(study)]
    page += [*stage_table(study), *evidence_tables(study)]
    names = next(iter(study.conditions.values())).configurations
    grid = {n: {key: c.configurations[n] for key, c in study.conditions.items()} for n in names}
    rows = [
        [
            name,
            depth_cell(study.depths.get(name)),
            points(next(iter(row.values())).optimal),
            *(points(d.score) for d in row.values()),
        ]
        for name, row in grid.items()
    ]
    page.append(
        Table("Score by configuration", ["configuration", "depth", "optimal", *columns], rows)
    )
    page.append(Line(DEPTH_KEY, "note"))
    for name, row in grid.items() if by_configuration else ():
        page += [_regret(f"{name}: where the points went", row), *_chains(f"{name}: aids", row)]
        page.append(_evidence(f"{name}: evidence", row))
    return page


def stage_table(study: Study) -> Page:
    rows = [
        [
            f"{condition}: {name}",
            *map(whole, (c.due, c.ran, c.failed, c.changed, c.better, c.worse, c.calls, c.tokens)),
            dollars(c.usd),
        ]
        for condition, result in study.conditions.items()
        for name, c in result.stages.items()
    ]
    header = [
        "stage",
        "due",
        "ran",
        "failed",
        "changed",
        "better",
        "worse",
        "calls",
        "tokens",
        "cost",
    ]
    return [Table("What each stage did, in decisions", header, rows)] if rows else []


def evidence_tables(study: Study) -> Page:
    columns = _by_condition(study)
    return [*_chains("From offer to better decision", columns), _evidence("Evidence", columns)]


def _by_condition(study: Study) -> Columns:
    return {name: c.diagnostics for name, c in study.conditions.items() if c.diagnostics}


def _row(label: str, columns: Columns, cell: Callable[[Diagnostics], str]) -> list[str]:
    return [label, *map(cell, columns.values())]


def _regret(title: str, columns: Columns) -> Table:
    rows = [
        _row("optimal score", columns, lambda d: points(d.optimal)),
        *(
            [f"- {words(name)}", *(points(d.regret[name]) for d in columns.values())]
            for name in REGRET_CLASSES
        ),
        _row("= adjusted score", columns, lambda d: points(d.adjusted_score)),
        _row("+ luck", columns, lambda d: points(d.luck)),
        _row("= score", columns, lambda d: points(d.score)),
    ]
    return Table(title, ["points", *columns], rows)


def regret_differences(study: Study) -> Iterable[Table]:
    for contrast in study.contrasts:
        rows = [
            [words(name), signed(difference.estimate), span(difference.calibrated)]
            for name, difference in contrast.regret_difference.items()
        ]
        if rows:
            header = ["regret class", "more points lost", "calibrated 95%"]
            yield Table(f"Why, exploratory: {contrast.name}", header, rows)


def _chains(title: str, columns: Columns) -> list[Table]:
    rows = [
        [
            f"{condition}: {words(aid)} ({chain.counted_in})",
            *map(str, (chain.offered, chain.reached, chain.changed, chain.better, chain.worse)),
        ]
        for condition, diagnostics in columns.items()
        for aid, chain in diagnostics.chains.items()
    ]
    header = ["aid", "offered", "delivered or used", "decision changed", "better", "worse"]
    return [Table(title, header, rows)] if rows else []


def _evidence(title: str, columns: Columns) -> Table:
    rows = [
        _row("tests run", columns, lambda d: str(d.tests.count)),
        _row("information gain, bits a test", columns, lambda d: points(d.tests.information_bits)),
        _row(
            "decision value over acting, points a test",
            columns,
            lambda d: points(d.tests.net_value),
        ),
    ]
    for name, description in RATES.items():
        if name not in (*_HEADLINE, *_IF_ANY):
            rows.append([description, *(fraction(d.rates[name]) for d in columns.values())])
    return Table(title, ["measure", *columns], rows)
