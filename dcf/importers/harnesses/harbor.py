"""The trials in one of Harbor's job folders."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from dcf.episode.messages import Json
from dcf.errors import InputError
from dcf.files.table import MAX_TABLE_BYTES
from dcf.files.text import read_text
from dcf.importers.sheet import Origin, Results
from dcf.notices import Notice

_RESULT = "result.json"
_AGENTS_OWN_FAILURES = (
    "AgentTimeoutError", "NonZeroAgentExitCodeError", "AgentSafetyRefusalError",
    "ContextWindowExceededError", "ContextLengthExceededError", "OutputTokenExceededError",
    "OutputLengthExceededError", "ContentPolicyViolationError",
)  # fmt: skip


def is_job(folder: Path) -> bool:
    return folder.is_dir() and any(folder.glob(f"*/{_RESULT}"))


def read_job(folder: Path) -> Results:
    trials = [_read(path) for path in sorted(folder.glob(f"*/{_RESULT}"))]
    if not all("task_name" in trial for trial in trials):
        raise InputError(f"{folder} holds more than Harbor's trials. Give one job's folder.")
    names = dict.fromkeys(name for trial in trials for name in _rewards(trial)) or ["reward"]
    rows, passes = [], Counter[tuple[str, str]]()
    for trial, system in zip(trials, _systems(folder, trials), strict=True):
        task = trial["task_name"]
        passes[system, task] += 1
        labels = {"id": task, "system": system, "pass": passes[system, task]}
        labels["doc_hash"] = trial.get("task_checksum")
        rows.append(labels | _scores(trial, names) | dict(_spend(trial)))
    return rows, Origin(is_one_run=True, notices=tuple(_unfinished(folder, len(trials))))


def _read(path: Path) -> Json:
    try:
        return dict(json.loads(read_text(path, MAX_TABLE_BYTES)))
    except ValueError as error:
        raise InputError(f"{path}: this is not valid JSON: {error}.") from None


def _systems(folder: Path, trials: Sequence[Json]) -> list[str]:
    """A job's one agent goes by its folder, since two jobs may differ only in a skill."""
    settings = [json.dumps(each.get("config", {}).get("agent"), sort_keys=True) for each in trials]
    agents = list(zip(map(_agent_name, trials), settings, strict=True))
    distinct = sorted(set(agents))
    if len(distinct) == 1:
        return [folder.resolve().name] * len(trials)
    if len(distinct) == len(dict(distinct)):
        return [name for name, _ in agents]
    return [f"{agent[0]} #{distinct.index(agent) + 1}" for agent in agents]


def _agent_name(trial: Json) -> str:
    agent = trial.get("agent_info") or {}
    return f"{agent.get('name')} {(agent.get('model_info') or {}).get('name', '')}".strip()


def _rewards(trial: Json) -> Json:
    return (trial.get("verifier_result") or {}).get("rewards") or {}


def _scores(trial: Json, names: Iterable[str]) -> Json:
    rewards = _rewards(trial)
    parts = [trial, *(trial.get("step_results") or ())]
    errors = [info["exception_type"] for part in parts if (info := part.get("exception_info"))]
    is_own_doing = set(errors) <= set(_AGENTS_OWN_FAILURES)
    if errors and is_own_doing and not rewards:
        rewards = dict.fromkeys(names, 0)
    elif not (rewards and trial.get("reward_valid", is_own_doing)):  # Older files do not say.
        return {"error": ", ".join(errors) or "it has no reward"}
    named = {f"score_{name}": value for name, value in rewards.items()}
    return named | ({"score": rewards["reward"]} if "reward" in rewards else {})


def _spend(trial: Json) -> Iterator[tuple[str, Any]]:
    parts = [trial] if trial.get("agent_result") else trial.get("step_results") or ()
    usages = [part["agent_result"] for part in parts if part.get("agent_result")]
    for column, fields in (
        ("tokens", ("n_input_tokens", "n_output_tokens")),
        ("usd", ("cost_usd",)),
    ):
        amounts = [usage.get(field) for usage in usages for field in fields]
        if amounts and None not in amounts:
            yield column, sum(amounts)


def _unfinished(folder: Path, ended: int) -> Iterator[Notice]:
    totals = _read(folder / _RESULT) if (folder / _RESULT).exists() else {}
    if ended < (planned := totals.get("n_total_trials", 0)):
        text = (
            f"Only {ended:,} of the {planned:,} trials of {folder.resolve().name} have a result, "
            "and the quicker ones may not be typical. Let the job finish."
        )
        yield Notice("job-unfinished", "blocker", text)
