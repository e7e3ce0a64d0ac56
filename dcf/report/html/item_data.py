"""The data behind the list of a file's items."""

import base64
import gzip
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any

from dcf.analysis.results import Study
from dcf.files.digest import compact_json
from dcf.files.text import harmless
from dcf.report.wording import words

if TYPE_CHECKING:  # It loads pandas, which a report on runs does not need.
    from dcf.analysis.item_scores import ItemScores

_LONGEST_QUESTION, _MOST_REPEATS = 300, 10


def item_data(items: "ItemScores", study: Study) -> str:
    """Gzipped JSON in base64: small, and with no character that could end its element."""
    labels = {"item" if study.items else "block": items.ids, "cluster": items.pairs.clusters}
    if questions := items.questions():
        labels["question"] = [
            text if len(text) <= _LONGEST_QUESTION else f"{text[:_LONGEST_QUESTION]}…"
            for text in questions
        ]
    data: dict[str, Any] = {
        "labels": [_column(name, texts) for name, texts in labels.items() if texts],
        "scores": [_column(name, _scores(items, name)) for name in study.conditions],
        "contrasts": [
            {
                "name": harmless(contrast.name),
                "heading": f"difference in {words(contrast.metric)}",
                "differences": [float(f"{each:.4g}") for each in items.differences(contrast)],
                "outcomes": items.outcomes(contrast, study).astype(int).tolist(),
            }
            for contrast in study.contrasts
            if contrast.estimate is not None
        ],
    }
    return base64.b64encode(gzip.compress(compact_json(data).encode(), 6, mtime=0)).decode()


def _column(heading: str, cells: Iterable[str]) -> dict[str, Any]:
    return {"heading": harmless(heading), "cells": list(map(harmless, cells))}


def _scores(items: "ItemScores", condition: str) -> list[str]:
    shown = cache(lambda score: f"{score + 0.0:.{6 if abs(score) < 1000 else 15}g}")
    means = list(map(shown, items.sample.of("score", condition).tolist()))
    if items.pairs.passes == 1:
        return means
    return [
        f"{mean} ({len(rows)} rows)"
        if len(rows) > _MOST_REPEATS
        else f"{mean} ({', '.join(map(shown, rows.tolist()))})"
        for mean, rows in zip(means, items.repeats(condition), strict=True)
    ]
