"""The `schema` command, and the schemas that `init` writes for editors."""

from enum import StrEnum
from typing import Annotated, Any

import typer


class FileKind(StrEnum):
    protocol = "protocol"
    environment = "environment"


def schema(kind: Annotated[FileKind, typer.Argument(help="Which file's schema.")]) -> None:
    """Print the JSON Schema of a protocol or environment file, for editors."""
    from dcf.cli.output import emit_json

    emit_json(schema_of(kind))


def schema_of(kind: FileKind) -> dict[str, Any]:
    from dcf.protocol.file import file_schema
    from dcf.protocol.json_schema import json_schema
    from dcf.protocol.schema import kinds

    files = {each.key: each.own_file for each in kinds()}
    return json_schema(files.get(kind) or file_schema())
