"""AlpacaEval's annotations, in which a judge compared a model's answers with a baseline's."""

from collections.abc import Sequence
from pathlib import Path

from dcf.episode.messages import Json
from dcf.errors import InputError
from dcf.importers.sheet import Origin, Results
from dcf.protocol.metrics import PREFERENCE, length_of, preference_over


def is_annotation(first: Json) -> bool:
    return {"instruction", "output_1", "output_2", "preference"} <= first.keys()


def _sides(annotation: Json) -> tuple[str, str]:
    baseline, model = (annotation.get(f"generator_{n}") or f"output_{n}" for n in (1, 2))
    return f"{baseline} (baseline)" if baseline == model else baseline, model


def read_annotations(path: Path, annotations: Sequence[Json]) -> Results:
    """Two rows an instruction. Each side's score is its share of the win."""
    rows, pairs = [], {_sides(each): None for each in annotations}
    if len(pairs) > 1:
        named = "; ".join(" and ".join(pair) for pair in list(pairs)[:2])
        raise InputError(f"{path} compares several pairs ({named}). Give each a file of its own.")
    ((baseline, model),) = pairs
    for each in annotations:
        # It runs from 1 to 2, and older files write a draw as 0.
        preference = 1.5 if each["preference"] == 0 else each["preference"]
        is_judged = isinstance(preference, int | float) and 1 <= preference <= 2
        for name, other, output, sign in ((baseline, model, 1, -1), (model, baseline, 2, 1)):
            lead = sign * (2 * preference - 3) if is_judged else None
            length = len(each[f"output_{output}"] or "")
            rows.append(
                {
                    "id": each["instruction"],
                    "condition": name,
                    "score": None if lead is None else (1 + lead) / 2,
                    "error": None if is_judged else "the judge gave no preference",
                    preference_over(other): lead,
                    length_of("score"): length,
                    length_of(PREFERENCE): length,
                }
            )
    columns = (*map(preference_over, (baseline, model)), *map(length_of, ("score", PREFERENCE)))
    return rows, Origin(columns=columns, baseline=baseline, score_range=(0, 1))
