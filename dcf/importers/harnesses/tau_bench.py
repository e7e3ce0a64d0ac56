"""The results of tau-bench and of tau2-bench."""

import re
from collections.abc import Iterable

from dcf.episode.messages import Json
from dcf.importers.layout import SCORE_NAMES
from dcf.importers.sheet import Origin, Results

_OUT_OF_CONTEXT = re.compile(r"context.?(window|length)", re.I)


def is_trial(first: Json) -> bool:
    has_own_score = any(name.lower().startswith((*SCORE_NAMES, "error")) for name in first)
    is_alike = {"task_id", "trial", "reward"} <= first.keys()
    return is_alike and isinstance(first.get("info", {}), dict) and not has_own_score


def read_trials(trials: Iterable[Json]) -> Results:
    rows = []
    for trial in trials:
        # tau-bench gives any exception a reward of 0, even a provider's.
        error = (trial.get("info") or {}).get("error")
        is_fault = error is not None and not _OUT_OF_CONTEXT.search(error)
        fault = f"tau-bench caught: {error}" if is_fault else None
        rows.append(trial | {"score": trial.get("reward"), "error": fault})
    return rows, Origin()


def holds_simulations(first: Json) -> bool:
    return isinstance(first.get("simulations") or first.get("simulation_index"), list)


def read_simulations(results: Json) -> Results:
    info = results.get("info") or {}
    labels = {
        "model": (info.get("agent_info") or {}).get("llm"),
        # Every domain numbers its tasks from 0.
        "doc_hash": (info.get("environment_info") or {}).get("domain_name"),
    }
    rows = []
    # Where each simulation has a file of its own, the index holds its result.
    for each in results.get("simulations") or results["simulation_index"]:
        is_fault = each.get("termination_reason") == "infrastructure_error"
        row = {
            "id": each["task_id"],
            "trial": each.get("trial") or 0,
            "score": (each.get("reward_info") or each).get("reward"),
            "error": "infrastructure_error" if is_fault else None,
            "usd": each.get("agent_cost"),
        }
        rows.append(row | {name: label for name, label in labels.items() if label})
    return rows, Origin()
