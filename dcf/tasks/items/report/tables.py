"""Where the points went on items: what each stage mended and spoiled, and in which items."""

from dataclasses import replace

from dcf.analysis.results import Readings, Study
from dcf.analysis.units import units_of
from dcf.report.page_parts import EpisodeFilter, Line, Page, Table
from dcf.report.pages.activity import stage_table
from dcf.report.pages.looks import confidence
from dcf.report.wording import causes, fraction, in_unit, whole

OUTCOMES = ("kept", "mended", "spoiled")


def item_tables(study: Study) -> Page:
    return [*_stages(study), *_readings(study), *_rates(study), *_subgroups(study)]


def outcome_tag(stage: str, outcome: str) -> str:
    return f"{stage} {outcome}"


def _stages(study: Study) -> Page:
    stages = [(name, stage) for name, each in study.conditions.items() for stage in each.stages]
    links = {
        (row, column): EpisodeFilter(condition, tag=outcome_tag(stage, outcome))
        for row, (condition, stage) in enumerate(stages)
        for column, outcome in enumerate(OUTCOMES, 1)
    }
    tables = stage_table(study, "What each stage did to the answers", (*OUTCOMES, "ran", "failed"))
    return [replace(table, links=links) for table in tables]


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
        page.append(Line(f"Invalid replies: {fraction(invalid)} ({causes(invalid)})."))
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
            header = [name, "items", "estimate" + in_unit(study), f"calibrated {confidence(study)}"]
            page.append(Table(f"By {name}, exploratory: {contrast.name}", header, rows))
    return page
