"""JSON Schemas for editors. They admit the same shorthands as the loader."""

from typing import Any

from dcf.files.spec import Spec
from dcf.interventions import INTERVENTIONS
from dcf.stages import STAGES

_HAVE_SHORTHANDS = {
    *("EnvironmentSource", "ContrastEntry", "Condition", "StageEntry", "InterventionEntry"),
    *("OutcomeSettings", "PreferenceSettings"),
    *(each.__name__ for each in STAGES.values()),
    *(each.__name__ for each in INTERVENTIONS.values()),
}
"""The types for which a word may stand."""
_BOUNDS = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum"}


def json_schema(file: type[Spec]) -> dict[str, Any]:
    schema = _lenient(file.model_json_schema())
    counted = [stage.__name__ for stage in STAGES.values() if stage.shorthand]
    for name, definition in schema["$defs"].items():
        if name in _HAVE_SHORTHANDS:
            definition["type"] += ["string", "boolean"]
        if name in counted:
            definition["type"].append("integer")
        if name in ("StageEntry", "InterventionEntry"):
            definition["additionalProperties"] = True  # A user's own goes by its name.
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _lenient(node: Any) -> Any:
    """The schema, widened to admit quoted numbers, blanks, and lists without brackets."""
    if isinstance(node, list):
        return [_lenient(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: value if key == "default" else _lenient(value) for key, value in node.items()}
    for bound, keyword in _BOUNDS.items():
        if bound in node:
            node[keyword] = node.pop(bound)
    match node.get("type"):
        case "number" | "integer" as number:
            node["type"] = [number, "string"]
        case "string" if "enum" not in node:
            node["type"] = ["string", "number"]
        case "object":
            node["type"] = ["object", "null"]
        case "array" if "items" in node:
            labels = {key: node.pop(key) for key in ("title", "description") if key in node}
            return {**labels, "anyOf": [node, node["items"]]}
    return node
