"""The data behind the report's episode viewer and its list of a file's items.

Each is gzipped JSON in base64, which is small and has no character that could end its element.
"""

import base64
import gzip
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import cache
from io import BytesIO, TextIOWrapper
from itertools import groupby
from typing import TYPE_CHECKING, Any

from dcf.analysis.results import Study
from dcf.files.digest import compact_json
from dcf.files.text import harmless
from dcf.report.page_parts import EpisodeView, StepView
from dcf.report.pages.traffic import traffic_labels
from dcf.report.panels import run_panels
from dcf.report.transcript import Exchange, transcript
from dcf.report.wording import words
from dcf.store.folder import Run

if TYPE_CHECKING:
    from dcf.analysis.file_findings import ItemScores

MOST_CHARACTERS = 30_000_000
"""The most text in one report. With more, it would be slow to open and to search."""
_SHORTEST_CUT = 200
_ROOM_FOR_RESULTS = 10
"""Replies, diffs and checks may be this many times as long as prompts and tool results."""
_LONGEST_QUESTION = 300
_MOST_REPEATS = 10


def item_data(items: "ItemScores", study: Study) -> str:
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
                "outcomes": contrast.signs or [0] * len(items.ids),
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
    means = list(map(shown, items.sample.rows.of("score", condition).tolist()))
    if items.pairs.passes == 1:
        return means
    return [
        f"{mean} ({len(rows)} rows)"
        if len(rows) > _MOST_REPEATS
        else f"{mean} ({', '.join(map(shown, rows.tolist()))})"
        for mean, rows in zip(means, items.repeats(condition), strict=True)
    ]


class _Texts(dict[str, int]):
    """Each distinct text once. Episodes refer to it by number."""

    def __init__(self) -> None:
        self.prompts: set[str] = set()

    def __missing__(self, text: str) -> int:
        return self.setdefault(text, len(self))

    def limits(self) -> list[int]:
        """How much of each text is kept, so that all of them fit."""
        sizes = [(len(text), 1 if text in self.prompts else _ROOM_FOR_RESULTS) for text in self]

        def kept(limit: int) -> list[int]:
            return [min(size, limit * room) for size, room in sizes]

        if sum(size for size, _ in sizes) <= MOST_CHARACTERS:
            return [size for size, _ in sizes]
        fitting = bisect_right(range(max(sizes)[0]), MOST_CHARACTERS, key=lambda n: sum(kept(n)))
        return kept(max(_SHORTEST_CUT, fitting - 1))


def viewer_data(runs: Sequence[Run], results: Sequence[Study]) -> str:
    texts, packed = _Texts(), BytesIO()
    # Written piece by piece, since a large study's episodes would not fit as one value.
    with TextIOWrapper(
        gzip.GzipFile(mode="wb", compresslevel=4, fileobj=packed, mtime=0), "utf-8"
    ) as out:
        out.write('{"studies":[')
        for number, (run, result) in enumerate(zip(runs, results, strict=False)):
            if number:
                out.write(",")
            out.writelines(_study(run, result, texts))
        limits = list(zip(texts, texts.limits(), strict=True))
        shown = [harmless(_shortened(text, limit)) for text, limit in limits]
        gaps = {texts[text]: limit // 2 for text, limit in limits if len(text) > limit}
        out.write(f'],"gaps":{compact_json(gaps)},"texts":{compact_json(shown)}}}')
    return base64.b64encode(packed.getvalue()).decode()


def _shortened(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    gap = f"\n[… {len(text) - limit:,} characters are left out of this report …]\n"
    return text[: limit // 2] + gap + text[-(limit // 2) :]


def _study(run: Run, result: Study, texts: _Texts) -> Iterator[str]:
    """A study's JSON, in pieces."""
    panels, protocol = run_panels(run.manifest), run.manifest.protocol
    looks = run.manifest.groups() if protocol.looks > 1 else []
    yield '{"units":['
    by_unit = groupby(panels.episodes(run, only_counted=True), lambda e: e.trajectory.slot.unit)
    for number, (unit, (first, *others)) in enumerate(by_unit):
        exchanges: dict[tuple[object, ...], int] = {}
        texts.prompts.add(first.question)
        entry = {
            "id": unit,
            "case": unit.partition("/")[2],
            "title": texts[first.title],
            "question": texts[first.question],
            "group": first.group,
            "look": next((n for n, g in enumerate(looks, 1) if first.trajectory.slot in g), None),
            "episodes": [_episode(each, run, texts, exchanges) for each in (first, *others)],
            "exchanges": [{"isCall": bool(call), "turns": turns} for call, turns in exchanges],
        }
        if number:
            yield ","
        yield compact_json(entry)
    rest = {
        "source": harmless(result.source),
        "simulated": run.manifest.simulated,
        "conditions": list(protocol.conditions),
        "contrasts": [dict(contrast.weights) for contrast in result.contrasts],
        "share": protocol.share,
        "hasAgents": any(each.agent for each in protocol.conditions.values()),
        "leftOut": result.left_out,
        "words": asdict(panels.episode_words),
        "tags": panels.tags(protocol),
        "figures": [asdict(of) | {"text": text} for of, text in panels.figures(result).items()],
    }
    yield f"],{compact_json(rest)[1:]}"


def _episode(
    episode: EpisodeView, run: Run, texts: _Texts, exchanges: dict[tuple[object, ...], int]
) -> dict[str, Any]:
    """An episode's data. `exchanges` numbers those of its unit, so equal ones are stored once."""
    trajectory = episode.trajectory
    history = [
        (texts[each.title], exchanges.setdefault(_exchange(each, run, texts), len(exchanges)))
        for each in transcript(run, trajectory)
    ]
    return {
        "condition": trajectory.condition,
        "utility": trajectory.utility,
        "forfeit": episode.forfeit,
        "loss": episode.loss,
        "losses": episode.losses,
        "weight": episode.weight,
        "weightedLosses": episode.weighted_losses,
        "tags": episode.tags,
        "traffic": traffic_labels(trajectory, run),
        "steps": [_step(step, texts) for step in episode.steps],
        "ending": texts[episode.ending],
        "history": history,
    }


def _exchange(exchange: Exchange, run: Run, texts: _Texts) -> tuple[object, ...]:
    """An exchange as a key, which is equal in two conditions if they made the same call."""
    call, is_shared = exchange.call, run.manifest.protocol.share
    texts.prompts.update(turn.text for turn in exchange.turns if not turn.is_reply)
    return (
        call and (call.place if is_shared else (call.model, call.request)),
        tuple((texts[label], texts[text], is_reply) for label, text, is_reply in exchange.turns),
    )


def _step(step: StepView, texts: _Texts) -> dict[str, Any]:
    return {
        "move": texts[step.move],
        "lines": [[texts[line.text], line.style] for line in step.lines],
        "listings": [[texts[each.title], texts[each.text], each.is_diff] for each in step.listings],
    }
