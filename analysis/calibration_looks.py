"""Measure verdicts and intervals with looks, with sharing and with both, on simulated studies.

    python analysis/calibration_looks.py [--studies 2000] [--only TABLE] [--write]

Studies are judged on arrays, at dcf's own error rates for each look. The first few of every cell
are also judged by dcf's analysis, which must agree. --write saves to analysis/tables.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from calibration import (
    MARGIN,
    RARE_LOSS,
    UNITS,
    agent,
    as_csv,
    covers,
    paths,
    percent,
    write_tables,
)
from scipy.special import stdtrit

from dcf.analysis.inference import verdicts
from dcf.analysis.inference.contrasts import Rules, contrast_result
from dcf.analysis.inference.sample import Sample, item_sample
from dcf.analysis.inference.uncertainty import parting_caveats
from dcf.analysis.inference.verdicts import with_holm
from dcf.analysis.results import ContrastResult, Parting
from dcf.analysis.source import is_settled
from dcf.episode.settings import Simulated
from dcf.protocol.schema import Contrast
from dcf.stats import resampling
from dcf.stats.intervals import ErrorRates, Values, differ_rarely, most_if_rare, rates_at_looks
from dcf.stats.power import PaddedDesign
from dcf.stats.resampling import cluster_values

# Fewer draws save time, and still reach the smallest error rate of five looks.
resampling.SIGN_FLIPS, resampling.MOST_EXACT = 2000, 12
verdicts.percentile_interval = lambda *_: None  # No verdict rests on it, and it is slow.

CONTRAST = Contrast(name="new - old", weights={"old": -1, "new": 1})
CROSS_CHECKED = 5


@dataclass(frozen=True)
class Judged:
    """A value for each study."""

    estimate: Values
    low: Values
    high: Values
    guarded_half: Values
    differs: Values
    within_margin: Values
    ends: Values
    is_doubted: Values
    """Whether equivalence gets the caveat that an exact bound does not back it."""
    size: Values

    def covers(self, truth: float) -> Values:
        return (self.low <= truth) & (truth <= self.high)

    def covers_guarded(self, truth: float) -> Values:
        return abs(self.estimate - truth) <= self.guarded_half

    def is_false(self, truth: float, margin: float | None) -> Values:
        """Better or worse against the truth, or equivalent where the truth is at the margin."""
        is_outside = margin is not None and abs(truth) >= margin - 1e-9
        wrong_way = self.differs & (self.estimate * round(truth, 9) <= 0)
        return wrong_way | (self.within_margin & is_outside)


Judge = Callable[[Values, int, ErrorRates], Judged]
"""A function that judges the studies with these numbers, at a size."""


def sizes_of(size: int, looks: int) -> list[int]:
    return [size * look // looks for look in range(1, looks + 1)]


def at_last_look(judge: Judge, studies: int, size: int, looks: int) -> Judged:
    sizes, going, last = sizes_of(size, looks), np.arange(studies), None
    for count, rates in zip(sizes, rates_at_looks(sizes), strict=True):
        now = judge(going, count, rates)
        last = last or now
        for name, values in vars(now).items():
            getattr(last, name)[going] = values
        going = going[~now.ends]
        if not len(going):
            break
    return last


def by_dcf(
    sample_at: Callable[[int], Sample], size: int, looks: int, rules: Rules, contrast: Contrast
) -> tuple[ContrastResult, Sample]:
    sizes = sizes_of(size, looks)
    for count, rates in zip(sizes, rates_at_looks(sizes), strict=True):
        sample = replace(sample_at(count), rates=rates)
        if is_settled(result := contrast_result(sample, contrast, "primary", rules)):
            break
    return result, sample


def cross_check(
    judged: Judged, sample_at: Callable[[int, int], Sample], size: int, looks: int, rules: Rules
) -> None:
    for study in range(CROSS_CHECKED):
        result, _ = by_dcf(partial(sample_at, study), size, looks, rules, CONTRAST)
        ends = result.intervals.calibrated or (np.nan, np.nan)
        np.testing.assert_allclose(ends, (judged.low[study], judged.high[study]), atol=1e-9)
        assert (result.verdict in ("better", "worse")) == judged.differs[study]
        assert result.within_margin == judged.within_margin[study]


def paired(differences: Values) -> dict[str, Values]:
    return {"score": np.stack([np.maximum(0, -differences), np.maximum(0, differences)], axis=1)}


def item_studies(
    differences: Values, clusters: Values, looks: int, margin: float | None = None
) -> Judged:
    """Judge studies over items. `differences` is study × item.

    `clusters` numbers the items' clusters in order.
    """
    size = clusters[-1] + 1

    def judge(studies: Values, count: int, rates: ErrorRates) -> Judged:
        index = clusters[clusters < count]
        played = differences[studies, : len(index)]
        values = played if len(index) == count else cluster_values(played.T, index).T
        padded = np.hstack([values, np.tile([-1, 1], (len(studies), 1))])
        error = padded.std(axis=1, ddof=1) / np.sqrt(count + 2)
        half, centre = stdtrit(count + 1, 1 - rates.alpha / 2) * error, padded.mean(axis=1)
        low, high = np.maximum(-1, centre - half), np.minimum(1, centre + half)
        differs = low * high > 0
        for row in np.flatnonzero(differs):
            p_value = resampling.grouped_sign_flip_p(np.bincount(index, played[row]))
            differs[row] = p_value < rates.alpha
        within = np.maximum(-low, high) < (margin or 0)
        sizes = np.full(len(studies), count)
        most = np.maximum(*(most_if_rare(side * values, 1, rates.alpha) for side in (-1, 1)))
        doubted = within & (most >= (margin or 0))
        for row in np.flatnonzero(doubted):
            doubted[row] = differ_rarely(np.bincount(index, played[row]))
        return Judged(
            estimate=values.mean(axis=1),
            low=low,
            high=high,
            guarded_half=half,
            differs=differs,
            within_margin=within,
            ends=differs | within,
            is_doubted=doubted,
            size=sizes,
        )

    def sample_at(study: int, count: int) -> Sample:
        index = clusters[clusters < count]
        scores = paired(differences[study, : len(index)])
        return item_sample(["old", "new"], scores, (0, 1), None if len(index) == count else index)

    judged = at_last_look(judge, len(differences), size, looks)
    cross_check(judged, sample_at, size, looks, Rules(margin, None))
    return judged


def block_studies(differences: Values, looks: int) -> Judged:
    """Judge studies over blocks. `differences` is study × block."""

    def judge(studies: Values, count: int, rates: ErrorRates) -> Judged:
        played = differences[studies, :count]
        mean, error = played.mean(axis=1), played.std(axis=1, ddof=1) / np.sqrt(count)
        t, guard = stdtrit(count - 1, 1 - np.array([rates.alpha, rates.guard]) / 2)
        varies, guarded = error > 1e-9, np.hypot(error, RARE_LOSS / count)
        half = np.where(varies, t * error, np.nan)
        within = varies & (abs(mean) + guard * guarded < MARGIN)
        sizes = np.full(len(studies), count)
        ends = within | (varies & (abs(mean) > t * guarded))
        return Judged(
            estimate=mean,
            low=mean - half,
            high=mean + half,
            guarded_half=t * guarded,
            differs=abs(mean) > half,
            within_margin=within,
            ends=ends,
            is_doubted=np.zeros_like(ends),
            size=sizes,
        )

    def sample_at(study: int, count: int) -> Sample:
        return Sample(("old", "new"), paired(differences[study, :count]))

    studies, size = differences.shape
    judged = at_last_look(judge, studies, size, looks)
    cross_check(judged, sample_at, size, looks, Rules(MARGIN, RARE_LOSS))
    return judged


def won_and_lost(wins: Values, losses: Values, luck: Values) -> Values:
    return (luck < wins).astype(float) - (luck > 1 - losses)


def design_table(studies: int) -> str:
    """500 items. Beside those that the effect wins, 5% are won and 5% are lost by chance."""
    rows, items = [], np.arange(500)
    for seed, effect in enumerate((0, 0.05, 0.1, 0.19)):
        drawn = won_and_lost(
            0.05 + effect, 0.05, np.random.default_rng(seed).random((studies, 500))
        )
        fixed, looked = (item_studies(drawn, items, looks) for looks in (1, 5))
        sd = np.sqrt(0.1 + effect - effect**2)
        plan = PaddedDesign(sd, None, None, reach=1, step=1, looks=5)
        forecast = (each("detect", effect, 500) for each in (plan.power, plan.share_played))
        rows.append(
            [
                f"{100 * effect:g}",
                *map(percent, (fixed.differs, looked.differs, looked.covers(effect))),
                f"{looked.size.mean() / 500:.2f}",
                f"{round(100 * looked.estimate.mean(), 1) + 0.0:.1f}",
                "{:.1%} / {:.2f}".format(*forecast).replace("%", "") if effect else "",
            ]
        )
    header = ["True effect, pp", "Verdicts without looks, %", "With 5 looks, %", "Coverage, %"]
    return as_csv([*header, "Share played", "Mean estimate, pp", "`dcf power` says"], rows)


OF_PARTED = {
    # Of the units that part: the shares won and lost, and whether the margin is the true effect.
    "no effect": (0.2, 0.2, False),
    "gains": (0.4, 0.1, False),
    "losses only, at the margin": (0, 0.4, True),
}
SHARES = {"all": 1, "20%": 0.2, "5%": 0.05}


def sampled_table(studies: int, designs: list[tuple[int, int, tuple[int, ...]]]) -> str:
    """A design is a size, its looks, and the sizes that clusters take in turn."""
    rows = []
    for label, share in SHARES.items():
        for name, (wins, losses, is_at_margin) in OF_PARTED.items():
            truth, cells = share * (wins - losses), []
            margin = -truth if is_at_margin else None
            for size, looks, widths in designs:
                dice = np.random.default_rng([len(rows), size, looks])
                clusters = np.repeat(np.arange(size), np.resize(widths, size))
                # A cluster parts as a whole, and half of its items share their luck.
                parted, shared = dice.random((2, studies, size))[:, :, clusters]
                own, is_own = dice.random((2, studies, len(clusters)))
                luck = np.where(is_own < 0.5, own, shared)
                drawn = won_and_lost(wins, losses, luck) * (parted < share)
                judged = item_studies(drawn, clusters, looks, margin)
                figures = [judged.covers(truth), judged.is_false(truth, margin)]
                if is_at_margin:
                    figures.append(figures[1] & ~judged.is_doubted)
                cells.append(" / ".join(map(percent, figures)))
            rows.append([label, name, f"{truth:.3f}", *cells])
    labels = [with_looks(item_label(size, widths), looks) for size, looks, widths in designs]
    return as_csv(["Part", "Among those", "True effect", *labels], rows)


def item_label(size: int, widths: tuple[int, ...]) -> str:
    if len(widths) > 1:
        return f"{size} of {widths[0]} to {widths[-1]}"
    return f"{size} items" if widths == (1,) else f"{size} of {widths[0]}"


def with_looks(label: str, looks: int) -> str:
    return f"{label}, {looks} looks" if looks > 1 else label


BLOCK_DESIGNS = [(20, 1), (20, 2), (30, 1), (30, 3), (25, 5), (50, 1), (50, 2), (50, 5), (100, 5)]
MOST_BLOCKS = 100
FORFEITING = agent(3, forfeit=1)
MACHINE_CASES = {
    # The old and the new agent, and any true effect to which the new one's forfeits bring them.
    "no effect": (agent(3), agent(3), None),
    "gains": (agent(6), agent(3), None),
    "gains that forfeits cancel": (agent(6), agent(3), 0),
    "forfeits, at the margin": (agent(3), agent(3), -MARGIN),
    "the same, with little other noise": (agent(0.6), agent(0.6), -MARGIN),
}


def mean_score(planted: Simulated) -> float:
    return sum(odds @ values[:, 0] for odds, values in paths(planted))


@cache
def unit_scores(planted: Simulated, studies: int, side: int) -> Values:
    """Study × block × unit."""
    dice, shape = np.random.default_rng(side), (studies, MOST_BLOCKS)
    units = [values[dice.choice(len(odds), shape, p=odds), 0] for odds, values in paths(planted)]
    return np.stack(units, axis=2)


def machine_rows(studies: int) -> Iterator[list[str]]:
    parting, failing = np.random.default_rng(2).random((2, studies, MOST_BLOCKS, len(UNITS)))
    for label, share in SHARES.items():
        for name, (old, new, aim) in MACHINE_CASES.items():
            gain, loss = mean_score(new) - mean_score(old), mean_score(new) - mean_score(FORFEITING)
            forfeits = 0 if aim is None else (gain - aim / share) / loss
            truth, cells = share * (gain - forfeits * loss), []
            scores = [unit_scores(each, studies, 1) for each in (FORFEITING, new)]
            by_unit = np.where(failing < forfeits, *scores) - unit_scores(old, studies, 0)
            drawn = (by_unit * (parting < share)).sum(axis=2)
            parted = (parting < share).sum(axis=2).cumsum(axis=1)
            for size, looks in BLOCK_DESIGNS:
                judged = block_studies(drawn[:, :size], looks)
                warned = [
                    is_warned(int(counts[played - 1]), int(played))
                    for counts, played in zip(parted, judged.size, strict=True)
                ]
                covered = judged.covers(truth), judged.covers_guarded(truth)
                figures = map(percent, (*covered, judged.is_false(truth, MARGIN)))
                dagger = " †" if np.mean(warned) > 0.95 else ""
                cells.append(" / ".join(figures) + dagger)
            yield [label, name, f"{round(truth, 2) + 0.0:.2f}", *cells]


@cache
def is_warned(parted: int, blocks: int) -> bool:
    parting = Parting(units=blocks * len(UNITS), parted=parted, at_first_call=0, median_call=None)
    return any(parting_caveats(parting, is_guarded=True))


def machine_table(studies: int) -> str:
    labels = [with_looks(f"{size} blocks", looks) for size, looks in BLOCK_DESIGNS]
    return as_csv(["Part", "Among those", "True effect", *labels], list(machine_rows(studies)))


def other_contrasts_table(studies: int) -> str:
    """Every true effect is zero. These are judged by dcf's analysis throughout."""
    calls = {"old": 1, "vote-3": 3, "vote-5": 5, "new": 4}
    primaries = {
        "at equal spend, where three controls tie": Contrast(
            name="", weights={"new": 1}, at_equal="calls", against=("old", "vote-3", "vote-5")
        ),
        "net score, with a skewed cost": CONTRAST.model_copy(update={"metric": "net_score"}),
        "score": CONTRAST,
    }
    dice, rules, rows = np.random.default_rng(0), Rules(None, None), []

    def sample_at(scores: Values, costs: Values, count: int) -> Sample:
        metrics = {"score": scores, "calls": np.tile([*calls.values()], (len(scores), 1))}
        metrics |= {"usd": costs, "net_score": scores - costs}
        return item_sample(list(calls), {k: v[:count] for k, v in metrics.items()}, (0, 1))

    for name, primary in primaries.items():
        results, families = [], []
        for _ in range(studies):
            scores, costs = (dice.random((200, 4)) < 0.6).astype(float), np.zeros((200, 4))
            costs[:, 0], costs[:, 3] = 0.1, 0.1 * dice.lognormal(-0.5, 1, 200)
            result, sample = by_dcf(partial(sample_at, scores, costs), 200, 5, rules, primary)
            results.append(result)
            if primary is CONTRAST:
                families.append(any(c.survives_holm for c in secondaries(sample, rules)))
        covered = [covers(each.intervals.calibrated, 0) for each in results]
        rows.append([f"primary: {name}", percent(covered), percent(list(map(is_settled, results)))])
    rows.append(["any of two secondary ones, after Holm", "", percent(families)])
    return as_csv(["Contrast", "Coverage, %", "False verdicts, %"], rows)


def secondaries(sample: Sample, rules: Rules) -> tuple[ContrastResult, ...]:
    family = [Contrast(name=n, weights={n: -1, "new": 1}) for n in ("vote-3", "vote-5")]
    return with_holm([contrast_result(sample, each, "secondary", rules) for each in family])


def main() -> None:
    alone, five, unequal = (1,), (5,), (1, 2, 4, 8, 30)
    items = [(100, 1, alone), (220, 1, alone), (50, 5, alone), (500, 5, alone), (1000, 10, alone)]
    clusters = [(50, 1, five), (20, 2, five), (50, 5, five), (200, 5, five), (50, 5, unequal)]
    makers = {
        "looks": design_table,
        "looks-items": partial(sampled_table, designs=items),
        "looks-clusters": partial(sampled_table, designs=clusters),
        "looks-blocks": machine_table,
        "looks-contrasts": lambda studies: other_contrasts_table(studies // 2),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2000)
    parser.add_argument("--only", choices=makers, action="append")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    for name in options.only or makers:
        print(table := makers[name](options.studies), flush=True)
        if options.write:
            write_tables({name: table})


if __name__ == "__main__":
    main()
