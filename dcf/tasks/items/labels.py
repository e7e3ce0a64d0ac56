"""A blinded random sample of answers for a person to label, and reading their labels back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, combinations
from pathlib import Path
from statistics import fmean

import numpy as np

from dcf.analysis.results import Agreement, Rate
from dcf.analysis.task_analysis import NO_JUDGE, Export
from dcf.errors import InputError, suggestion
from dcf.files.digest import digest
from dcf.importers.formats import read_results
from dcf.importers.layout import Layout
from dcf.importers.rows import SCORE_WORDS
from dcf.importers.sheet import Sheet, number_columns
from dcf.protocol.metrics import PREFERENCE, labels_of, preference_over
from dcf.protocol.schema import preferred_pairs
from dcf.scorers.preference import PICKS
from dcf.stats.intervals import Values
from dcf.store.folder import Run
from dcf.tasks.items.scoring import as_seen_by
from dcf.tasks.items.task import items_of
from dcf.tasks.items.trajectory import ItemTrajectory

FEWEST = 10
Unit = dict[str, ItemTrajectory]
"""A unit's episodes, by condition."""


@dataclass(frozen=True)
class _Question:
    """One row of the sheet: an answer to score, or two to compare. It names no condition."""

    id: str
    texts: tuple[str, ...]


class LabelSheet:
    """The rows for one judged metric. Units come in an order that follows from the seed."""

    def __init__(self, run: Run, episodes: Sequence[ItemTrajectory], metric: str) -> None:
        self.metric, self._task = metric, items_of(run.manifest)
        self._judge, self._protocol = self._task.scorers.judges[metric], run.manifest.protocol
        units: dict[str, Unit] = {}
        for each in episodes:
            units.setdefault(each.slot.unit, {})[each.condition] = each
        self._units = list(units.values())
        keys = [digest(["labels", self._protocol.seed, name]) for name in units]
        self._order = sorted(range(len(keys)), key=keys.__getitem__)
        self._sides: Sequence[tuple[str, ...]] = [(name,) for name in self._protocol.conditions]
        if metric == PREFERENCE:
            self._sides = preferred_pairs(self._protocol)
        self.ids = {each.id for unit in self._units for each in self._questions(unit)}

    def to_fill(self, size: int) -> Export:
        rows = []
        answers = ["answer_1", "answer_2"] if self.metric == PREFERENCE else ["answer"]
        for unit in (self._units[number] for number in self._order[:size]):
            episode = next(iter(unit.values()))
            item = self._task.items[episode.item]
            view = self._task.view_of(item)
            seen = as_seen_by(self._judge, item, self._task.settings)
            variables = {"id": item.id} | self._task.script(episode.slot).variables(view, None)
            about = {
                "question": view.prompt,
                "reference": None if seen.target is None else str(seen.target),
                "rubric": self._judge.rubric(seen, variables | dict(seen.fields)),
                "scale": self._scale,
            }
            for each in self._questions(unit):
                rows.append({"id": each.id, **about, **dict(zip(answers, each.texts, strict=True))})
        return Export(rows, ["id", "question", "reference", "rubric", *answers, "scale", "label"])

    def read(self, sheet: Sheet, passes: int) -> tuple[dict[str, Values], Agreement]:
        """The labels as pass × item × condition, and how they agree with the judge."""
        given, conditions = self._given(sheet), list(self._protocol.conditions)
        drawn, cells, pairs = self._drawn(sheet, given), {}, {}
        for sides in self._sides:
            for side in sides:
                name = preference_over(side) if self.metric == PREFERENCE else self.metric
                cells[labels_of(name)] = np.full((len(self._units), len(conditions)), np.nan)
        for number in drawn:
            for sides in self._sides:
                unit, columns = self._units[number], list(map(conditions.index, sides))
                label = judged = self._by_the_judge(unit, sides)
                if question := self._question(unit, sides):
                    is_turned = question.texts[0] != self._text(unit[sides[0]])
                    label = -given[question.id] if is_turned else given[question.id]
                    pairs[question.id] = label, judged
                if len(sides) == 1:
                    cells[labels_of(self.metric)][number, columns[0]] = label
                else:
                    cells[labels_of(preference_over(sides[1]))][number, columns[0]] = label
                    cells[labels_of(preference_over(sides[0]))][number, columns[1]] = -label
        gaps = [abs(label - judged) for label, judged in pairs.values()]
        agreement = Agreement(
            units=len(drawn),
            agreement=Rate(count=sum(gap < 1e-9 for gap in gaps), of=len(gaps)),
            mean_gap=fmean(gaps),
        )
        return {
            n: each.reshape(passes, -1, len(conditions)) for n, each in cells.items()
        }, agreement

    @property
    def _scale(self) -> str:
        low, high = self._judge.settings.range
        return "1, 2 or tie" if self.metric == PREFERENCE else f"from {low:g} to {high:g}"

    def _text(self, episode: ItemTrajectory) -> str | None:
        return self._task.scorers.judged(episode, self.metric)

    def _by_the_judge(self, unit: Unit, sides: tuple[str, ...]) -> float:
        if len(sides) == 2:
            return unit[sides[0]].preference(sides[1])
        return self._task.scorers.outcome(unit[sides[0]], self.metric)

    def _question(self, unit: Unit, sides: tuple[str, ...]) -> _Question | None:
        """None where no judge was needed either: an answer is missing, or the two are equal."""
        name, texts = unit[sides[0]].slot.unit, {self._text(unit[side]) or "" for side in sides}
        if "" in texts or len(texts) < len(sides):
            return None
        shown = tuple(sorted(texts, key=lambda text: digest([name, text])))
        # The letter keeps a spreadsheet from taking the id for a number.
        return _Question(f"x{digest([name, self.metric, shown])[:12]}", shown)

    def _questions(self, unit: Unit) -> list[_Question]:
        every = self._sides
        if self.metric == PREFERENCE:
            # If only a control's answer came in several rows, that would give it away.
            every = list(combinations(dict.fromkeys(chain(*every)), 2))
        asked = filter(None, (self._question(unit, sides) for sides in every))
        return sorted(set(asked), key=lambda each: each.id)

    def _given(self, sheet: Sheet) -> dict[str, float]:
        """Each label by the id of its row."""
        low, high = self._judge.settings.range
        words = {word: low + share * (high - low) for word, share in SCORE_WORDS.items()}
        if self.metric == PREFERENCE:
            picks = {**PICKS, "0": 0, "=": 0, "1.0": 1, "2.0": -1, "": np.nan}
            values = [picks.get(text.casefold(), np.inf) for text in sheet.column("label")]
            low, high = -1, 1
        else:
            values = list(number_columns(sheet, {"label": words | {"": np.nan}}, None)[0])
        given: dict[str, float] = {}
        for line, name, value in zip(sheet.cells.index, _ids(sheet), values, strict=True):
            if np.isnan(value):
                continue
            if name not in self.ids:
                message = f"'{name:.40}' is no answer of this run that dcf drew for {self.metric}."
                raise sheet.error(line, f"{message} {_DRAW}")
            if not low <= value <= high:
                typed = sheet.column("label")[line]
                raise sheet.error(line, f"a label is {self._scale}, not '{typed}'.")
            if given.setdefault(name, value) != value:
                raise sheet.error(line, f"{name} has two labels. Remove one.")
        return given

    def _drawn(self, sheet: Sheet, given: dict[str, float]) -> list[int]:
        """The units that count. Only the first so many of the draw are a random sample."""
        asked = [[each.id for each in self._questions(self._units[n])] for n in self._order]
        last = max((n for n, ids in enumerate(asked) if given.keys() & ids), default=0)
        if gaps := [name for ids in asked[:last] for name in ids if name not in given]:
            raise InputError(
                f"{sheet.path}: the labels are no random sample, since rows were passed over, and "
                f"the choice may go with the answers. Label these {len(gaps):,} too: "
                f"{', '.join(gaps[:10])}{', ...' if gaps[10:] else ''}. {_DRAW}"
            )
        whole = next(
            (n for n, ids in enumerate(asked) if given.keys() < {*given, *ids}), len(asked)
        )
        if whole < FEWEST or not any(asked[:whole]):
            raise InputError(
                f"{sheet.path} has labels for {whole if given else 0} whole units, and a "
                f"correction needs {FEWEST}. Fill in the column `label`, from the top."
            )
        return self._order[:whole]


_DRAW = "Draw rows with `dcf export RUN --table labels`, and label them from the top."


def _ids(sheet: Sheet) -> list[str]:
    return [text.casefold() for text in sheet.column("id")]


def judged_metric(run: Run, asked: str | None) -> str:
    """The metric to label: the one asked for, or else the first that a contrast has."""
    judged = list(items_of(run.manifest).scorers.judges)
    if not judged:
        raise InputError(NO_JUDGE)
    if asked and asked not in judged:
        raise InputError(f"No judge scored '{asked}'. {suggestion(asked, judged)}")
    planned = (each.metric for each in run.manifest.protocol.contrasts if each.metric in judged)
    return asked or next(planned, judged[0])


def read_labels(
    paths: Sequence[Path], run: Run, episodes: Sequence[ItemTrajectory]
) -> Iterator[tuple[str, dict[str, Values], Agreement]]:
    """Each file's metric, which its ids tell, with its labels and their agreement."""
    judged = dict.fromkeys([judged_metric(run, None), *items_of(run.manifest).scorers.judges])
    sheets = [LabelSheet(run, episodes, metric) for metric in judged]
    seen = set()
    for path in paths:
        sheet = read_results(path, Layout(block_column="id", utility_column="label"))
        if not (sheet.has("id") and sheet.has("label")):
            raise InputError(f"{path} needs the columns `id` and `label`. {_DRAW}")
        own = max(sheets, key=lambda each: len(each.ids.intersection(_ids(sheet))))
        if own.metric in seen:
            raise InputError(f"Two files have labels for {own.metric}. Put their rows in one.")
        seen.add(own.metric)
        yield own.metric, *own.read(sheet, len({each.block for each in episodes}))
