"""dcf schema"""

from enum import StrEnum
from typing import Annotated

import typer


class FileKind(StrEnum):
    protocol = "protocol"
    environment = "environment"


def schema(kind: Annotated[FileKind, typer.Argument(help="Which file's schema.")]) -> None:
    """Print the JSON Schema of a protocol or environment file, for editors."""
    from dcf.cli.output import emit_json
    from dcf.protocol.json_schema import json_schema

    emit_json(json_schema("protocol" if kind is FileKind.protocol else "environment"))
