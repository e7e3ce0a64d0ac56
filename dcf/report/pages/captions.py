"""What a study's figures show, and the captions that say so."""

from dcf.analysis.results import Study
from dcf.analysis.units import units_of
from dcf.report.pages.looks import confidence
from dcf.report.pages.spend import spends_shown
from dcf.report.wording import unit_after

_MOST_DOTS = 300


def has_dots(study: Study) -> bool:
    """Items' differences would pile up on a few values, and dwarf the interval."""
    return study.items is None and study.blocks <= _MOST_DOTS


def forest_caption(study: Study) -> str:
    text = f"Diamond and bar: the estimate and its calibrated {confidence(study)} interval."
    if has_dots(study):
        is_mixed = any(contrast.mixture for contrast in study.contrasts)
        text += (
            f" Dots: each block's difference{', or at equal spend its jackknife value' * is_mixed}."
        )
    if study.margin:
        margin = units_of(study).margin(study.margin) + unit_after(study)
        text += f" Band: the equivalence margin, {margin}."
    return text


def spend_axis(study: Study) -> str | None:
    """The spend to plot: one that every condition has, and that a contrast matched if any did."""
    conditions = study.conditions.values()
    known = [spend for spend in spends_shown(study) if all(c.spend[spend] for c in conditions)]
    matched = [c.at_equal for c in study.contrasts if c.at_equal in known]
    return next(iter([*matched, *known]), None) if len(conditions) > 1 else None


def resampling_line(study: Study) -> list[str]:
    """The plain condition and its pure votes, if they come in several sizes."""
    sizes = {name: each.vote_size for name, each in study.conditions.items() if each.vote_size}
    return list(sizes) if len(set(sizes.values())) > 1 else []


def spend_caption(study: Study) -> str:
    line = "The dashed line joins the plain condition and its pure votes: what resampling buys. "
    return (
        f"Score against spend, with each condition's own {confidence(study)} intervals. "
        f"{line if resampling_line(study) else ''}"
        "Verdicts rest on paired differences, not on whether these bars overlap."
    )
