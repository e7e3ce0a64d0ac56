"""The samples of an Inspect AI log, through Inspect's own reader."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import dropwhile, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcf.errors import InputError
from dcf.files.sheet import Sheet, sheet_of_records

if TYPE_CHECKING:
    from inspect_ai.log import EvalLog, EvalSample


class InspectLog(Sheet):
    """A row for each sample and epoch."""

    def label(self, name: str) -> str:
        """One of the columns that hold for the whole log, such as its model, solver or task."""
        return self.column(name).iloc[0]


def read_inspect_log(path: Path) -> InspectLog:
    sheet = sheet_of_records(path, enumerate(_rows(path), 1), "sample")
    return InspectLog(path, sheet.delimiter, sheet.spellings, sheet.cells, place=sheet.place)


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    log = _read(path)
    labels = {"model": log.eval.model, "solver": log.eval.solver, "task": log.eval.task}
    reducer = next(iter(log.eval.config.epochs_reducer or ()), "mean")
    reduced = _reduced_scores(log) if reducer != "mean" else {}
    labels |= {"reducer": reducer if reduced else "mean", "logs_reducer": reducer}
    # After a requeue a sample appears twice, and the last one counts.
    samples = {(sample.id, sample.epoch): sample for sample in log.samples or ()}
    planned = product(
        log.eval.dataset.sample_ids or (), range(1, (log.eval.config.epochs or 1) + 1)
    )
    for key in dict.fromkeys([*samples, *planned]):
        row = {"id": key[0], "epoch": key[1], **labels}
        sample = samples.get(key)
        cells = (
            _cells(sample, reduced.get(key[0], {})) if sample else [("error", "it was never run")]
        )
        yield row | dict(cells)


def _reduced_scores(log: "EvalLog") -> dict[Any, dict[str, Any]]:
    """By sample and scorer, what the log's first reducer made of the epochs."""
    scores: dict[Any, dict[str, Any]] = {}
    for reduction in log.reductions or ():
        for sample in reduction.samples:
            scores.setdefault(sample.sample_id, {}).setdefault(reduction.scorer, sample.value)
    return scores


def epoch_reducer(logs: Sequence[InspectLog]) -> str | None:
    """What made one score of an item's epochs, unless it was always the mean."""
    reducers = dict.fromkeys(log.label("reducer") for log in logs)
    return " and ".join(reducers) if reducers.keys() - {"mean"} else None


def reducer_warnings(logs: Sequence[InspectLog]) -> Iterator[str]:
    for log in logs:
        if (named := log.label("logs_reducer")) != log.label("reducer"):
            yield (
                f"{log.path.name} names the epoch reducer {named} but holds no reduced scores, so "
                "its epochs are averaged instead. Give the log of a finished evaluation."
            )
    if len(reducers := dict.fromkeys(log.label("reducer") for log in logs)) > 1:
        yield (
            f"The logs reduce their epochs differently ({', '.join(reducers)}), so their scores "
            "do not measure the same thing."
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
