"""What the user says about a file of results, and the column names that need no saying."""

from collections.abc import Sequence
from dataclasses import dataclass

ITEM_NAMES = (
    "block", "item", "id", "item_id", "doc_id", "sample_id", "task_id", "question_id", "instance_id"
)  # fmt: skip
CONDITION_NAMES = ("condition", "model", "system", "solver")
SCORE_NAMES = ("utility", "score", "correct", "passed", "acc", "accuracy", "exact_match")
PASS_NAMES = (
    "epoch", "pass", "repeat", "trial", "seed", "rep", "replicate", "repetition", "run_id", "run"
)  # fmt: skip
"""The later a name stands, the likelier it is to mark a whole run."""
TOKEN_NAMES = (
    ("tokens",),
    ("total_tokens",),
    ("input_tokens", "output_tokens"),
    ("prompt_tokens", "completion_tokens"),
)
COST_NAMES = ("usd", "cost_usd", "total_cost", "cost")


@dataclass(frozen=True)
class Layout:
    """The flags for files, by the same names. A column left as None is looked for by name."""

    block_column: str | None = None
    condition_column: str | None = None
    utility_column: str | None = None
    weight_column: str | None = None
    decimal: str | None = None
    margin: float | None = None
    tokens_column: str | None = None
    cost_column: str | None = None
    cluster_column: str | None = None
    key_column: Sequence[str] = ()
    where: Sequence[str] = ()
    wide: Sequence[str] = ()
    score_range: str | None = None
    lower_is_better: bool = False
    drop_missing: bool = False
    calls_column: str | None = None
