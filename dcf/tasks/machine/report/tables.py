"""The machine's tables: each condition's diagnostics, and an environment's exact values."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from dcf.analysis.results import Diagnostics, Study
from dcf.files.text import signed
from dcf.report.page_parts import Bars, EpisodeFilter, Line, Page, Shading, Table
from dcf.report.pages.looks import confidence
from dcf.report.panels import stage_table
from dcf.report.wording import causes, fraction, points, span, words
from dcf.tasks.machine.analysis.diagnostics import RATES
from dcf.tasks.machine.environment import Environment
from dcf.tasks.machine.grading import REGRET_CLASSES
from dcf.tasks.machine.solver import (
    DEPTH_LEAD,
    Position,
    Solver,
    baseline_scores,
    depth_of,
    lead_of,
)

_MAIN_RATES = ("invocation", "delivery", "invalid_replies", "forfeits", "failed_reviews")
_RARE_RATES = ("repaired_replies", "unknown_endings")

_DEPTH_KEY = (
    f"Depth: operations in the optimal first experiment, if it leads shorter play by {DEPTH_LEAD} "
    "points or more. 0: no test pays."
)

Columns = Mapping[str, Diagnostics]
_EXPERIMENTS_SHOWN = 15
_EXPERIMENTS_LISTED = 20_000


def _depth_cell(depth: int | None) -> str:
    return "n/a" if depth is None else str(depth)


def rates_table(study: Study) -> Page:
    columns = _by_condition(study)
    shown = {name: study.rates[name] for name in _MAIN_RATES if study.rates[name].of}
    shown |= {name: study.rates[name] for name in _RARE_RATES if study.rates[name].count}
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
        if reasons := causes(study.rates[name]):
            page.append(Line(f"{label}: {reasons}."))
    page += [
        Line(f"{name.capitalize()}: {RATES[name]}.", "note")
        for name in ("invocation", "delivery")
        if name in shown
    ]
    return page


def diagnostics_tables(study: Study, by_configuration: bool) -> Page:
    page: Page = [
        _regret("Where the points went", _by_condition(study)),
        *regret_differences(study),
        *decisions_table(study),
        *evidence_tables(study),
        configuration_table(study, with_depth=True),
        Line(_DEPTH_KEY, "note"),
    ]
    if by_configuration:
        for name, columns in _by_configuration(study).items():
            page.append(_regret(f"{name}: where the points went", columns))
            page += [*_chains(f"{name}: aids", columns), _evidence(f"{name}: evidence", columns)]
    return page


def regret_bars(study: Study) -> Bars:
    columns = _by_condition(study)
    return Bars(
        name="regret",
        axis="Points lost against optimal play",
        caption="Regret by class. A bar, or a figure in the tables, leads to its episodes.",
        amounts={name: each.regret for name, each in columns.items()},
        table=_regret("From the optimal score to the score", columns, minus="−"),
    )


def configuration_table(study: Study, with_depth: bool) -> Table:
    header = ["configuration", "depth", "optimal"] if with_depth else ["configuration", "optimal"]
    rows, links, losses = [], {}, {}
    for row, (name, columns) in enumerate(_by_configuration(study).items()):
        depth = _depth_cell(study.depths.get(name))
        optimal = points(next(iter(columns.values())).optimal)
        rows.append([name, depth, optimal] if with_depth else [name, optimal])
        for column, (condition, found) in enumerate(columns.items(), len(header)):
            rows[-1].append(points(found.score))
            links[row, column] = EpisodeFilter(condition, group=name)
            losses[row, column] = max(0, found.optimal - found.score)
    worst = max(1, *losses.values())
    shading = Shading(
        "A stronger shade is further below optimal.",
        {c: lost / worst for c, lost in losses.items()},
    )
    header += study.conditions
    return Table("Score by configuration, in points", header, rows, links=links, shading=shading)


def decisions_table(study: Study) -> list[Table]:
    counts = ("due", "ran", "failed", "changed", "better", "worse")
    return stage_table(study, "What each stage did, in decisions", counts)


def evidence_tables(study: Study) -> Page:
    columns = _by_condition(study)
    return [*_chains("From offer to better decision", columns), _evidence("Evidence", columns)]


def _by_condition(study: Study) -> Columns:
    return {name: c.diagnostics for name, c in study.conditions.items() if c.diagnostics}


def _by_configuration(study: Study) -> dict[str, Columns]:
    names = next(iter(study.conditions.values())).configurations
    return {n: {key: c.configurations[n] for key, c in study.conditions.items()} for n in names}


def _regret(title: str, columns: Columns, minus: str = "-") -> Table:
    found = columns.values()
    rows = [["optimal score", *(points(d.optimal) for d in found)]]
    for name in REGRET_CLASSES:
        rows.append([f"{minus} {words(name)}", *(points(d.regret[name]) for d in found)])
    rows += [
        ["= adjusted score", *(points(d.adjusted_score) for d in found)],
        ["+ luck", *(points(d.luck) for d in found)],
        ["= score", *(points(d.score) for d in found)],
    ]
    links = {
        (row, column): EpisodeFilter(condition, tag=name)
        for row, name in enumerate(REGRET_CLASSES, 1)
        for column, condition in enumerate(columns, 1)
    }
    return Table(title, ["points", *columns], rows, links=links)


def regret_differences(study: Study) -> Iterable[Table]:
    for contrast in study.contrasts:
        rows = [
            [words(name), signed(difference.estimate), span(difference.calibrated)]
            for name, difference in contrast.regret_difference.items()
        ]
        if rows:
            header = ["regret class", "more points lost", f"calibrated {confidence(study)}"]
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
    tests = [each.tests for each in columns.values()]
    rows = [
        ["tests run", *(str(t.count) for t in tests)],
        ["information gain, bits a test", *(points(t.information_bits) for t in tests)],
        ["decision value over acting, points a test", *(points(t.net_value) for t in tests)],
    ]
    for name, description in RATES.items():
        if name not in (*_MAIN_RATES, *_RARE_RATES):
            rows.append([description, *(fraction(d.rates[name]) for d in columns.values())])
    return Table(title, ["measure", *columns], rows)


def solution_json(environment: Environment, solvers: Mapping[str, Solver]) -> dict[str, Any]:
    configurations = {}
    for name, solver in solvers.items():
        start = solver.appraise(solver.start)
        configurations[name] = {
            "depth": depth_of(solver),
            "lead": round(lead_of(solver), 10),
            "optimal": round(start.value, 10),
            "best_action_value": round(start.best_action_value, 10),
            "best_test_value": round(start.best_test_value, 10),
            "best_action": start.best_action,
            "best_test": start.best_test,
            "play": _play(solver, solver.start),
        }
    found = next(iter(solvers.values())).experiments
    informative = np.flatnonzero(np.count_nonzero(found.groups, axis=0) > 1).tolist()
    experiments = [
        {
            "operations": found.operations(n),
            "readings": dict(
                zip(environment.mechanisms, found.readings[:, n].tolist(), strict=True)
            ),
        }
        for n in informative[:_EXPERIMENTS_LISTED]
    ]
    return {
        "environment": environment.name,
        "configurations": configurations,
        "baselines": {name: round(score, 10) for name, score in baseline_scores(solvers).items()},
        "experiments": experiments,
        "splits": len(informative),
    }


def _play(solver: Solver, position: Position) -> dict[str, Any]:
    move = solver.appraise(position).best_move
    if isinstance(move, str):
        return {"possible": position.possible, "action": move}
    outcomes = solver.outcomes(position, move).items()
    then = {str(reading): _play(solver, after) for reading, after in outcomes}
    return {"possible": position.possible, "test": move, "readings": then}


def solution_page(solution: Mapping[str, Any]) -> Page:
    values = ("optimal", "best_action_value", "best_test_value")
    configurations = solution["configurations"].items()
    baselines = ", ".join(f"{name} {score:.4f}" for name, score in solution["baselines"].items())
    page: Page = [
        Table(
            f"{solution['environment']}: exact values",
            ["configuration", "depth", "optimal", "best action now", "best test now"],
            [
                [name, _depth_cell(entry["depth"]), *(points(entry[key]) for key in values)]
                for name, entry in configurations
            ],
        ),
        Line(_DEPTH_KEY, "note"),
        Line(f"Scores: {baselines}.", "note"),
        Line("Optimal play", "heading"),
    ]
    for name, entry in configurations:
        page += [Line(text, "verbatim") for text in _steps(entry["play"], f"{name}: ", "  ")]
    if experiments := solution["experiments"]:
        rows = [[" ".join(e["operations"]), *map(str, e["readings"].values())] for e in experiments]
        title = "The cheapest experiment for each way to split the mechanisms"
        page.append(
            Table(title, ["experiment", *experiments[0]["readings"]], rows[:_EXPERIMENTS_SHOWN])
        )
        if len(rows) > _EXPERIMENTS_SHOWN:
            which = "all" if len(rows) == solution["splits"] else "the first"
            page.append(Line(f"--format json lists {which} {len(rows)}.", "note"))
    return page


def _steps(play: Mapping[str, Any], lead: str, indent: str) -> Iterator[str]:
    if "action" in play:
        yield f"{lead}ACT {play['action']}"
        return
    yield f"{lead}TEST {' '.join(play['test'])}"
    for reading, then in play["readings"].items():
        yield from _steps(
            then, f"{indent}on {reading} ({', '.join(then['possible'])}): ", indent + "  "
        )
