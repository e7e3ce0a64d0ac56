"""promptfoo's output, as JSON or as JSON Lines."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence

from dcf.episode.messages import Json
from dcf.importers.sheet import Origin, Results

_ERROR = 2
"""The `failureReason` of a call that failed. A failed assertion has 1, and fills `error` too."""


def is_output(first: Json) -> bool:
    return is_row(first) or (isinstance(inner := first.get("results"), dict) and "results" in inner)


def is_row(fields: Json) -> bool:
    return {"testIdx", "promptIdx", "success"} <= fields.keys()


def read_output(objects: Iterable[Json]) -> Results:
    results = [
        row for each in objects for row in ([each] if is_row(each) else each["results"]["results"])
    ]
    results.sort(key=lambda row: (row["promptIdx"], row["testIdx"]))
    systems = _systems(results)
    # Each repeat of a test has a `testIdx` of its own, and is still the same item.
    tests = _tests(results)
    items = {test: number for number, test in enumerate(dict.fromkeys(tests.values()))}
    rows, passes = [], Counter[tuple[int, int]]()
    for result in results:
        item, column = items[tests[result["testIdx"]]], result["promptIdx"]
        passes[item, column] += 1
        response = result.get("response") or {}
        row = {
            "item": item,
            "pass": passes[item, column],
            "doc_hash": tests[result["testIdx"]],
            "utility": int(result["success"]),
            "error": (result.get("error") or "error") if _is_fault(result) else None,
            "tokens": (response.get("tokenUsage") or {}).get("total") or None,
            "seconds": None
            if response.get("cached")
            else (result.get("latencyMs") or 0) / 1000 or None,
            # promptfoo writes 0 for an unknown price, and may for a reply from its cache.
            "usd": None if response.get("cached") else result.get("cost") or None,
        }
        rows.append(result | row | ({"condition": systems[column]} if len(systems) > 1 else {}))
    return rows, Origin(is_one_run=True)


def _is_fault(result: Json) -> bool:
    return result.get("failureReason") == _ERROR


def _tests(results: Sequence[Json]) -> dict[int, str]:
    """What each `testIdx` asks, without the variables that promptfoo adds as it runs."""
    cases = [row.get("testCase") or {} for row in results]
    added = {(case.get("options") or {}).get("storeOutputAs") for case in cases} | {"sessionId"}
    tests: dict[int, str] = {}
    for row, case in zip(results, cases, strict=True):
        variables = case.get("vars") or row.get("vars") or {}
        given = {k: v for k, v in variables.items() if k not in added and not k.startswith("_")}
        parts = [given, *map(case.get, ("assert", "description", "options"))]
        test = json.dumps(parts if any(parts) else row["testIdx"], sort_keys=True)
        tests.setdefault(row["testIdx"], test)
    return dict(sorted(tests.items()))


def _systems(results: Sequence[Json]) -> dict[int, str]:
    """Each column's name: the first of its provider, its prompt and both that tells them apart."""
    columns = {row["promptIdx"]: row for row in results}
    providers, prompts = [], []
    for row in columns.values():
        provider = row.get("provider") or {}
        providers.append(provider.get("label") or provider.get("id") or "")
        prompts.append(((row.get("prompt") or {}).get("label") or "")[:40])
    both = [f"{provider}: {prompt}" for provider, prompt in zip(providers, prompts, strict=True)]
    for names in (providers, prompts, both):
        if all(names) and len(set(names)) == len(columns):
            return dict(zip(columns, names, strict=True))
    return {column: f"prompt {column}" for column in columns}
