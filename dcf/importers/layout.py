"""What the user says about a file of results, and the column names that need no saying."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, get_args

from dcf.errors import InputError
from dcf.options import Flag, Scope

ITEM_NAMES = (
    "block", "item", "id", "item_id", "doc_id", "sample_id", "task_id", "question_id", "instance_id"
)  # fmt: skip
CONDITION_NAMES = ("condition", "model", "system", "solver")
SCORE_NAMES = ("utility", "score", "correct", "passed", "acc", "accuracy", "exact_match")
PASS_NAMES = (
    "epoch", "pass", "repeat", "trial", "seed", "rep", "replicate", "repetition", "run_id", "run"
)  # fmt: skip
"""The names of a column of passes. The later ones are likelier to mark a whole run."""
TOKEN_NAMES = (
    ("tokens",),
    ("total_tokens",),
    ("input_tokens", "output_tokens"),
    ("prompt_tokens", "completion_tokens"),
)
COST_NAMES = ("usd", "cost_usd", "total_cost", "cost")
_TAKEN = {
    *ITEM_NAMES, *CONDITION_NAMES, *SCORE_NAMES, *PASS_NAMES, *COST_NAMES, *chain(*TOKEN_NAMES),
    "weight", "error", "cluster", "answer", "invalid_replies", "price_usd", "simulated", "run_hash",
    "unfinished", "analysis", "item_number", "cluster_number", "world", "case", "doc_hash",
}  # fmt: skip


def outcome_column(name: str) -> str:
    """An outcome's column in an export. It has the outcome's name, unless that means another."""
    return f"outcome:{name}" if name.casefold() in _TAKEN else name


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The options for files of results. A column left as None is looked for by name."""

    block_column: Annotated[
        str | None,
        Flag("The column of items or blocks.", spellings=("--block-column", "--item-column")),
    ] = None
    condition_column: Annotated[str | None, Flag("The column that names the condition.")] = None
    utility_column: Annotated[
        str | None, Flag("The column of results.", spellings=("--utility-column", "--score-column"))
    ] = None
    weight_column: Annotated[str | None, Flag("The column of weights, or none.")] = None
    tokens_column: Annotated[str | None, Flag("The column of tokens, A+B, or none.")] = None
    cost_column: Annotated[str | None, Flag("The column of US dollars, or none.")] = None
    calls_column: Annotated[str | None, Flag("The column of model calls, or none.")] = None
    seconds_column: Annotated[str | None, Flag("The column of an episode's time.")] = None
    length_column: Annotated[
        str | None, Flag("The characters of the answer that a judge scored.")
    ] = None
    outcome_column: Annotated[
        Sequence[str], Flag("A further score. Add :lower if less is better.", "NAME")
    ] = ()
    cluster_column: Annotated[str | None, Flag("The column that groups items, or none.")] = None
    key_column: Annotated[
        Sequence[str], Flag("Another column that tells items apart.", "NAME")
    ] = ()
    where: Annotated[Sequence[str], Flag("Keep only these rows of a file.", "COLUMN=VALUE")] = ()
    wide: Annotated[Sequence[str], Flag("The columns that are each a system.", "A,B")] = ()
    score_range: Annotated[
        str | None, Flag("A file's possible scores.", "LOW,HIGH", ("--range",))
    ] = None
    lower_is_better: Annotated[bool, Flag("For a file of errors, times and the like.")] = False
    drop_missing: Annotated[bool, Flag("Leave out the results that are missing.")] = False
    missing_as: Annotated[float | None, Flag("Count a missing result as this score.", "SCORE")] = (
        None
    )
    decimal: Annotated[str | None, Flag("A file's decimal mark, where it is ambiguous.")] = None
    margin: Annotated[float | None, Flag("The margin, in the score's units.")] = None
    scope: Annotated[Scope | None, Flag("What verdicts are about: new tasks, or these.")] = None

    def __post_init__(self) -> None:
        if self.missing_as is not None and self.drop_missing:
            raise InputError("Give --missing-as or --drop-missing, and not both.")
        if self.scope not in (None, *get_args(Scope)):
            raise InputError(f"--scope takes new or these, not '{self.scope}'.")
        if not math.isfinite(self.missing_as or 0):
            raise InputError("--missing-as takes a score, such as 0.")
        if self.margin is not None and not self.margin > 0:
            raise InputError(f"--margin must be above 0, not {self.margin:g}.")
