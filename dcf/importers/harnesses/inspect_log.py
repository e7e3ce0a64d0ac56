"""The samples of an Inspect AI log, through Inspect's own reader."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import dropwhile, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcf.errors import InputError
from dcf.files.table import tidy
from dcf.importers.sheet import Origin, Sheet, sheet_of_objects
from dcf.notices import Notice

if TYPE_CHECKING:
    from inspect_ai.log import EvalLog, EvalSample


def read_inspect_log(path: Path) -> Sheet:
    """A sheet with a row for each sample and epoch."""
    log = _read(path)
    reducer = next(iter(log.eval.config.epochs_reducer or ()), "mean")
    reduced = {} if reducer == "mean" else _reduced_scores(log)
    notices = []
    if reducer != "mean" and not reduced:
        text = (
            f"{path.name} names the epoch reducer {reducer} but holds no reduced scores, so its "
            "epochs are averaged instead. Give the log of a finished evaluation."
        )
        notices.append(Notice("reducer-unused", "warning", text))
    origin = Origin(
        solver=tidy(log.eval.solver or ""),
        task=tidy(log.eval.task),
        is_one_run=True,
        is_simulated=log.eval.model.startswith("mockllm/"),
        reducer=reducer if reduced else "mean",
        notices=tuple(notices),
    )
    return replace(
        sheet_of_objects(path, enumerate(_rows(log, reduced), 1), "sample"), origin=origin
    )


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


def _reduced_scores(log: "EvalLog") -> dict[Any, dict[str, Any]]:
    """The score that the log's first reducer made of the epochs, by sample and scorer."""
    scores: dict[Any, dict[str, Any]] = {}
    for reduction in log.reductions or ():
        for sample in reduction.samples:
            scores.setdefault(sample.sample_id, {}).setdefault(reduction.scorer, sample.value)
    return scores


def _rows(log: "EvalLog", reduced: Mapping[Any, Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
    labels = {"model": log.eval.model, "solver": log.eval.solver, "task": log.eval.task}
    # After a requeue a sample appears twice, and the last one counts.
    samples = {(sample.id, sample.epoch): sample for sample in log.samples or ()}
    epochs = range(1, (log.eval.config.epochs or 1) + 1)
    planned = product(log.eval.dataset.sample_ids or (), epochs)
    for item, epoch in dict.fromkeys([*samples, *planned]):
        row = {"id": item, "epoch": epoch, **labels}
        if sample := samples.get((item, epoch)):
            yield row | dict(_cells(sample, reduced.get(item, {})))
        else:
            yield row | {"error": "it was never run"}


def _cells(sample: "EvalSample", reduced: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    yield "error", sample.error and (sample.error.message or "unnamed error")
    yield "doc_hash", str(sample.target)
    for scorer, score in (sample.scores or {}).items():
        # Every epoch gets the reduced score, which averaging then leaves as it is.
        scored = reduced.get(scorer, score.value)
        if isinstance(scored, dict):
            yield from ((f"score_{scorer}_{key}", value) for key, value in scored.items())
        else:
            yield f"score_{scorer}", scored
    for key, value in (sample.metadata or {}).items():
        if isinstance(value, str | int | float):
            yield f"metadata.{key}", value
    yield "seconds", sample.working_time
    yield from _spend(sample)


def _spend(sample: "EvalSample") -> Iterator[tuple[str, float]]:
    """A sample's tokens and dollars, with cached tokens, and without what a grader took."""
    scoring = dropwhile(lambda e: e.event != "span_begin" or e.type != "scorers", sample.events)
    graders = [e.output.usage for e in scoring if e.event == "model" and e.cache != "read"]
    parts = [(1, usage) for usage in sample.model_usage.values()]
    parts += [(-1, usage) for usage in graders if usage]
    if sample.model_usage:
        yield "tokens", sum(sign * usage.total_tokens for sign, usage in parts)
        if all(usage.total_cost is not None for _, usage in parts):
            yield "usd", max(0, sum(sign * (usage.total_cost or 0) for sign, usage in parts))
