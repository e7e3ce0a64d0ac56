"""Paired results from elsewhere, in a CSV file."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dcf.analysis.contrasts import asked_contrasts, each_against_first
from dcf.analysis.inference import Terms, infer
from dcf.analysis.intervals import t_interval
from dcf.analysis.results import ConditionResult, ContrastResult, Study
from dcf.errors import InputError
from dcf.files.sheet import Sheet, number_columns, read_sheet
from dcf.protocol.schema import MAX_BLOCKS, MAX_CONDITIONS

Cells = dict[tuple[str, str], list[tuple[float, float]]]
"""Each block and condition's utilities, with their weights."""


@dataclass(frozen=True)
class Layout:
    block: str = "block"
    condition: str = "condition"
    utility: str = "utility"
    weight: str | None = None
    """By default the column `weight`, if there is one; `none` for equal weights."""
    decimal: str | None = None


def analyze_table(
    path: Path, layout: Layout, contrasts: Sequence[str] = (), margin: float | None = None
) -> Study:
    table, weight = _read(path, layout)
    blocks = _labels(table, layout.block, MAX_BLOCKS)
    conditions = _labels(table, layout.condition, MAX_CONDITIONS)
    cells = _cells(table, layout, weight, blocks, conditions)
    block_names, names = list(dict.fromkeys(blocks)), list(dict.fromkeys(conditions))
    scores = {n: np.array([_mean(cells[block, n]) for block in block_names]) for n in names}
    results = []
    for contrast in asked_contrasts(contrasts, names) or each_against_first(names):
        differences = np.sum([scores[name] * w for name, w in contrast.weights.items()], axis=0)
        inference = dict(infer(differences, "score", Terms(margin), None))
        results.append(
            ContrastResult(
                **inference, name=contrast.name, weights=contrast.weights, status="exploratory"
            )
        )
    weighting = f"weighted by '{weight}'" if weight else "with equal weights"
    return Study(
        source=str(path),
        simulated=bool(_values(table, "simulated") & {"true", "1", "yes", "wahr", "vrai"}),
        blocks=len(block_names),
        trajectories=len(table.rows),
        margin=margin,
        conditions={
            name: ConditionResult(score=float(values.mean()), interval=t_interval(values))
            for name, values in scores.items()
        },
        contrasts=tuple(results),
        warnings=tuple(_unevenness(cells, block_names, names)),
        notes=(
            f"Rows within a block and condition are averaged, {weighting}.",
            "A file has no guarded interval, and does not show what was prespecified.",
        ),
    )


def _read(path: Path, layout: Layout) -> tuple[Sheet, str | None]:
    if layout.decimal not in (None, ".", ","):
        raise InputError("--decimal takes . or ,")
    weight = None if layout.weight == "none" else layout.weight
    required = {
        getattr(layout, role): f"--{role}-column" for role in ("block", "condition", "utility")
    }
    table = read_sheet(path, required | ({weight: "--weight-column"} if weight else {}))
    if len(_values(table, "run_hash")) > 1:
        raise InputError(f"{path} holds several runs, and runs are never pooled. Give a file each.")
    return table, "weight" if layout.weight is None and table.has("weight") else weight


def _values(table: Sheet, column: str) -> set[str]:
    return {text.casefold() for _, text in table.column(column)} if table.has(column) else set()


def _labels(table: Sheet, column: str, limit: int) -> list[str]:
    """Each row's label, spelt as where it first appears."""
    spellings: dict[str, str] = {}
    labels = []
    for line, text in table.column(column):
        if not text:
            raise table.error(line, f"{column} is empty. Fill it in, or remove the row.")
        labels.append(spellings.setdefault(text.casefold(), text))
        if len(spellings) > limit:
            raise table.error(line, f"{column} is past the limit of {limit:,} different values.")
    return labels


def _cells(
    table: Sheet, layout: Layout, weight: str | None, blocks: list[str], conditions: list[str]
) -> Cells:
    columns = number_columns(table, [layout.utility, *filter(None, [weight])], layout.decimal)
    weights = columns[1] if weight else [1.0] * len(blocks)
    lines = [line for line, _ in table.rows]
    cells: Cells = defaultdict(list)
    first_line: dict[str, int] = {}
    for line, block, name, utility, share in zip(
        lines, blocks, conditions, columns[0], weights, strict=True
    ):
        if share < 0:
            raise table.error(line, f"{weight} is below 0.")
        cells[block, name].append((utility, share))
        first_line.setdefault(block, line)
    sizes = {name: conditions.count(name) for name in dict.fromkeys(conditions)}
    rarest = min(sizes, key=sizes.__getitem__)
    for block, line in first_line.items():
        for name in sorted(sizes, key=sizes.__getitem__):
            if not any(share for _, share in cells[block, name]):
                hint = ""
                if sizes[rarest] == 1 < len(first_line):
                    hint = f" Only row {lines[conditions.index(rarest)]} has '{rarest}'."
                row = "row of weight above 0" if cells[block, name] else "row"
                raise table.error(
                    line,
                    f"{layout.block} '{block}' has no {row} for '{name}'. "
                    f"Add the partner, or remove the block.{hint}",
                )
    return cells


def _mean(rows: list[tuple[float, float]]) -> float:
    return math.fsum(value * share for value, share in rows) / math.fsum(share for _, share in rows)


def _unevenness(cells: Cells, blocks: list[str], names: list[str]) -> Iterator[str]:
    uneven = [block for block in blocks if len({len(cells[block, name]) for name in names}) > 1]
    if uneven:
        yield (
            f"In {len(uneven)} block(s), first '{uneven[0]}', the conditions have different "
            "numbers of rows. If failed episodes were dropped, the estimate may be biased."
        )
