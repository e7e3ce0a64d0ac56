"""A study's figures of where the points went, and of score against spend."""

from collections.abc import Callable
from itertools import cycle
from typing import Any

from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from dcf.analysis.results import Study
from dcf.analysis.units import COST_WORDS
from dcf.report.figures.style import (
    LINE,
    NARROW,
    THEMED,
    Drawing,
    Frame,
    canvas,
    count_lines_downwards,
    figure_style,
    fitted,
    series_style,
    write_line,
)
from dcf.report.page_parts import Bars, EpisodeFilter
from dcf.report.pages.looks import confidence
from dcf.report.pages.spend import spends_shown, starred
from dcf.report.pages.study_labels import study_label
from dcf.report.wording import in_unit, points, words

# Okabe and Ito's colours, with hatching for grey print.
_BAR_STYLES = (
    ("#e69f00", ""),
    ("#56b4e9", "////"),
    ("#f0e442", "...."),
    ("#0072b2", ""),
    ("#cc79a7", "xxxx"),
)


@figure_style()
def stacked_bars(study: Study, bars: Bars, link: Callable[[EpisodeFilter], str]) -> Drawing:
    tags = dict.fromkeys(tag for amounts in bars.amounts.values() for tag in amounts)
    styles: dict[str, dict[str, Any]] = {
        tag: {"fc": colour, "hatch": hatch, "ec": "#333333", "lw": 0.5}
        for tag, (colour, hatch) in zip(tags, cycle(_BAR_STYLES))
    }
    totals = {name: sum(amounts.values()) for name, amounts in bars.amounts.items()}
    labels = {name: fitted(f"{name}: {points(total)}") for name, total in totals.items()}
    lines = sum(len(label) + 2 for label in labels.values())
    figure = canvas([Frame(study_label(study), LINE * lines, foot=1.15)])
    axes, y = figure.axes[0], 0.0
    for name, label in labels.items():
        write_line(axes, y + len(label) / 2, "\n".join(label))
        left, y = 0.0, y + len(label) + 2
        for tag, amount in bars.amounts[name].items():
            if amount:
                (bar,) = axes.barh(y - 1.2, amount, 1.3, left, **styles[tag])
                bar.set_url(link(EpisodeFilter(name, tag=tag)))
                left += amount
    count_lines_downwards(axes, lines)
    axes.set(xlim=(0, 1.05 * max(1, *totals.values())), xlabel=bars.axis)
    axes.xaxis.set(major_locator=MaxNLocator(5), major_formatter=StrMethodFormatter("{x:g}"))
    keys = [Patch(label=words(tag), **style) for tag, style in styles.items()]
    figure.legend(handles=keys, loc="lower left", ncols=2, columnspacing=0.8, handlelength=1.4)
    return Drawing(figure, bars.caption)


def spend_axis(study: Study) -> str | None:
    """The spend to plot: one that every condition has, and that a contrast matched if any did."""
    conditions = study.conditions.values()
    known = [spend for spend in spends_shown(study) if all(c.spend[spend] for c in conditions)]
    if len(conditions) < 2 or not known:
        return None
    return next((c.at_equal for c in study.contrasts if c.at_equal in known), known[0])


@figure_style()
def score_against_spend(study: Study, spend: str) -> Drawing:
    means = {name: mean for name, each in study.conditions.items() if (mean := each.spend[spend])}
    votes = [(means[n].estimate, c.score) for n, c in study.conditions.items() if c.vote_size]
    has_line = len({each.vote_size for each in study.conditions.values() if each.vote_size}) > 1
    labels = [fitted(starred(name, each), NARROW - 0.6) for name, each in study.conditions.items()]
    if has_line:
        labels.append(["resampling"])
    foot = 0.6 + 1.2 * LINE * sum(map(len, labels))
    figure = canvas([Frame(study_label(study), 2.6, foot, sides=(0.22, 0.96))])
    axes, keys = figure.axes[0], []
    for number, (name, condition) in enumerate(study.conditions.items()):
        x, y, style = means[name].estimate, condition.score, series_style(number)
        if condition.interval:
            axes.plot([x, x], condition.interval, color=style["color"], lw=1, alpha=0.6)
        if interval := means[name].calibrated:
            axes.plot(interval, [y, y], color=style["color"], lw=1, alpha=0.6)
        keys += axes.plot(x, y, ms=6, lw=0, zorder=3, **style)
    if has_line:
        keys += axes.plot(*zip(*sorted(votes), strict=True), "--", color=THEMED["muted"])
    figure.legend(keys, ["\n".join(label) for label in labels], loc="lower left")
    axis = f"{COST_WORDS[spend].capitalize()} an episode"
    if study.repriced and spend == "usd":
        axis += ", repriced"
    axes.set(xlabel=axis, ylabel="Score" + in_unit(study), xmargin=0.1, ymargin=0.1)
    ticks = StrMethodFormatter("${x:g}" if spend == "usd" else "{x:,.0f}")
    axes.xaxis.set(major_locator=MaxNLocator(3), major_formatter=ticks)
    axes.yaxis.set_major_locator(MaxNLocator(6))
    if study.pass_fail:
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    text = f"Score against spend, with each condition's own {confidence(study)} intervals. "
    if has_line:
        text += (
            "The dashed line joins the plain condition and its pure votes: what resampling buys. "
        )
    text += "Verdicts rest on paired differences, not on whether these bars overlap."
    return Drawing(figure, text)
