"""Where the points went on items: what each stage mended and spoiled, and in which items."""

from dcf.analysis.results import Readings, Study
from dcf.analysis.units import units_of
from dcf.report.page_parts import Line, Page, Table, dollars, fraction, whole, words

OUTCOMES = ("kept", "mended", "spoiled")


def item_tables(study: Study) -> Page:
    return [*_stages(study), *_readings(study), *_rates(study), *_subgroups(study)]


def _stages(study: Study) -> Page:
    chains = [
        (c, name, chain) for c, of in study.conditions.items() for name, chain in of.stages.items()
    ]
    rows = [
        [
            f"{condition}: {name}",
            *map(whole, (c.kept, c.mended, c.spoiled, c.ran, c.failed, c.calls, c.tokens)),
            dollars(c.usd),
        ]
        for condition, name, c in chains
    ]
    links = {
        (row, column): {"condition": condition, "regret": f"{name} {outcome}"}
        for row, (condition, name, _) in enumerate(chains)
        for column, outcome in enumerate(OUTCOMES, 1)
    }
    header = ["stage", *OUTCOMES, "ran", "failed", "calls", "tokens", "cost"]
    return [Table("What each stage did to the answers", header, rows, links=links)] if rows else []


def _readings(study: Study) -> Page:
    counts = {name: c.readings for name, c in study.conditions.items() if c.readings}
    if not any(each.guessed or each.missing for each in counts.values()):
        return []
    rows = [[name, *(whole(count) for _, count in each)] for name, each in counts.items()]
    return [Table("How the answers were read", ["condition", *Readings.model_fields], rows)]


def _rates(study: Study) -> Page:
    page: Page = []
    if (missing := study.rates.get("no_answer")) and missing.count:
        counts = ", ".join(f"{name} {count}" for name, count in missing.reasons.items())
        page.append(Line(f"No answer, and so the lowest score: {fraction(missing)} ({counts})."))
    if (invalid := study.rates.get("invalid_replies")) and invalid.count:
        causes = ", ".join(f"{words(why)} {count}" for why, count in invalid.reasons.items())
        page.append(Line(f"Invalid replies: {fraction(invalid)} ({causes})."))
    return page


def _subgroups(study: Study) -> Page:
    units = units_of(study)
    page: Page = []
    for contrast in study.contrasts[:1]:
        for name, groups in contrast.by_field.items():
            rows = [
                [
                    value,
                    whole(group.items),
                    units.difference(group.estimate),
                    units.span(group.calibrated),
                ]
                for value, group in groups.items()
            ]
            header = [name, "items", "estimate", "calibrated 95%"]
            page.append(Table(f"By {name}, exploratory: {contrast.name}", header, rows))
    return page
