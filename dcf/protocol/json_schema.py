"""JSON Schemas for editors. They admit the same shorthands as the loader."""

from typing import Any

from dcf.files.spec import Spec
from dcf.interventions import INTERVENTIONS
from dcf.stages import STAGES

_SHORTHAND_AS_TEXT = (
    "EnvironmentSource",
    "ContrastEntry",
    "Condition",
    "StageEntry",
    "InterventionEntry",
)


def json_schema(file: type[Spec]) -> dict[str, Any]:
    schema = file.model_json_schema()
    schema = _lenient(schema)
    for name in schema["$defs"].keys() & {
        *_SHORTHAND_AS_TEXT,
        *(s.__name__ for s in STAGES.values()),
        *(kind.__name__ for kind in INTERVENTIONS.values()),
    }:
        schema["$defs"][name]["type"] += ["string", "boolean"]
    if "StageEntry" in schema["$defs"]:
        for name in ("StageEntry", "InterventionEntry"):
            schema["$defs"][name]["additionalProperties"] = True  # A user's own goes by its name.
        for name in (stage.__name__ for stage in STAGES.values() if stage.shorthand):
            schema["$defs"][name]["type"].append("integer")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _lenient(node: Any) -> Any:
    if isinstance(node, list):
        return [_lenient(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: _lenient(value) for key, value in node.items() if key != "default"} | {
        key: value for key, value in node.items() if key == "default"
    }
    for bound, keyword in (("ge", "minimum"), ("le", "maximum"), ("gt", "exclusiveMinimum")):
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
