"""The items of a file of results, with each system's score."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dcf.analysis.results import ContrastResult, Study
from dcf.analysis.sample import Sample
from dcf.analysis.spend import SPENDS
from dcf.importers.pairing import Pairs
from dcf.stats.intervals import Values

_QUESTION_NAMES = ("question", "prompt", "input", "doc.question")


@dataclass(frozen=True)
class ItemScores:
    """Every sequence has an entry for each item, or for each block in a file of blocks."""

    pairs: Pairs
    sample: Sample
    """With a row for each item, whatever the clusters."""

    @property
    def ids(self) -> list[str]:
        return list(self.pairs.frame["item"].unique())

    def questions(self) -> list[str] | None:
        """As the first file that has such a column words them."""
        for number, rows in enumerate(self.pairs.files):
            sheet, frame = rows.sheet, self.pairs.frame
            for name in _QUESTION_NAMES:
                if sheet.header.count(name) == 1 and name != rows.key:
                    lines = frame[frame["file"] == number].groupby("item")["line"].first()
                    return list(sheet.column(name).loc[lines[self.ids]])
        return None

    def repeats(self, condition: str) -> list[Values]:
        """The scores of the rows that an item's score is the mean of."""
        own = self.pairs.frame[self.pairs.frame["condition"] == condition]
        items = pd.Index(self.ids).get_indexer(pd.Index(own["item"]))
        scores = own["score"].to_numpy(float)[np.argsort(items, kind="stable")]
        return np.split(scores, np.bincount(items).cumsum()[:-1])

    def differences(self, contrast: ContrastResult) -> Values:
        weights = contrast.mixture.weights if contrast.mixture else contrast.weights
        return self.sample.differences(contrast.metric, weights)

    def outcomes(self, contrast: ContrastResult, study: Study) -> Values:
        """1 for an item that was won, -1 for one that was lost, and 0 for a tie."""
        sign = -1 if study.lower_is_better or contrast.metric in SPENDS else 1
        return sign * np.sign(self.differences(contrast))
