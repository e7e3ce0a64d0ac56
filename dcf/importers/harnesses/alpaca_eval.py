"""AlpacaEval's annotations, in which a judge compared a model's answers with a baseline's."""

from collections.abc import Iterable

from dcf.importers.harnesses.outcomes import Fields, Outcomes
from dcf.protocol.metrics import PREFERENCE, length_of, preference_over


def is_annotation(first: Fields) -> bool:
    return {"instruction", "output_1", "output_2", "preference"} <= first.keys()


def read_annotations(annotations: Iterable[Fields]) -> Outcomes:
    """Two rows an instruction. Each side's score is its share of the win."""
    rows, baseline, model = [], "", ""
    for each in annotations:
        baseline, model = (each.get(f"generator_{n}") or f"output_{n}" for n in (1, 2))
        if baseline == model:
            baseline += " (baseline)"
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
    return Outcomes(rows, columns=columns, baseline=baseline, score_range=(0, 1))
