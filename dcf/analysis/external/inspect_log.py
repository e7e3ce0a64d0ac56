"""The samples of an Inspect AI log, through Inspect's own reader."""

from collections.abc import Iterator
from itertools import dropwhile, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcf.errors import InputError

if TYPE_CHECKING:
    from inspect_ai.log import EvalLog, EvalSample


def inspect_rows(path: Path) -> Iterator[dict[str, Any]]:
    log = _read(path)
    labels = {"model": log.eval.model, "solver": log.eval.solver, "task": log.eval.task}
    # After a requeue a sample appears twice, and the last one counts.
    samples = {(sample.id, sample.epoch): sample for sample in log.samples or ()}
    planned = product(
        log.eval.dataset.sample_ids or (), range(1, (log.eval.config.epochs or 1) + 1)
    )
    for key in dict.fromkeys([*samples, *planned]):
        row = {"id": key[0], "epoch": key[1], **labels}
        sample = samples.get(key)
        yield row | (dict(_cells(sample)) if sample else {"error": "it was never run"})


def _read(path: Path) -> "EvalLog":
    try:
        from inspect_ai.log import read_eval_log
    except ImportError:
        raise InputError(
            f"{path} is an Inspect AI log. To read it: "
            "pip install 'decision-conditioned-falsification[inspect]'"
        ) from None
    try:
        return read_eval_log(path)
    except Exception as error:
        raise InputError(f"{path}: Inspect AI cannot read this log ({error!s:.200}).") from None


def _cells(sample: "EvalSample") -> Iterator[tuple[str, Any]]:
    yield "error", sample.error and (sample.error.message or "unnamed error")
    yield "doc_hash", str(sample.target)
    for scorer, score in (sample.scores or {}).items():
        if isinstance(score.value, dict):
            yield from ((f"score_{scorer}_{key}", value) for key, value in score.value.items())
        else:
            yield f"score_{scorer}", score.value
    for key, value in (sample.metadata or {}).items():
        if isinstance(value, str | int | float):
            yield f"metadata.{key}", value
    yield from _spend(sample)


def _spend(sample: "EvalSample") -> Iterator[tuple[str, float]]:
    """Cached tokens count. What a grader took is among the model's usage, and is taken out."""
    scoring = dropwhile(lambda e: e.event != "span_begin" or e.type != "scorers", sample.events)
    graders = [e.output.usage for e in scoring if e.event == "model" and e.cache != "read"]
    parts = [(1, usage) for usage in sample.model_usage.values()]
    parts += [(-1, usage) for usage in graders if usage]
    if sample.model_usage:
        yield "tokens", sum(sign * usage.total_tokens for sign, usage in parts)
        if all(usage.total_cost is not None for _, usage in parts):
            yield "usd", max(0, sum(sign * (usage.total_cost or 0) for sign, usage in parts))
