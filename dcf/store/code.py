"""The user's small code files, kept in a run so that it can be played again. None is run here."""

from pathlib import Path

from pydantic import ValidationError

from dcf.files.spec import Frozen
from dcf.store.lines import Damaged, replace_file

CODE = "code.json"


class CodeFile(Frozen):
    text: str
    is_executable: bool = False


class StoredCode(Frozen):
    """A run's code. Every path is as a protocol would name it, from its own folder."""

    files: dict[str, CodeFile] = {}
    left_out: dict[str, str] = {}
    """The files that are not kept, each with the reason."""
    extensions: dict[str, str] = {}
    """The path of each extension's file."""


def write_code(folder: Path, code: StoredCode) -> None:
    if code != StoredCode():
        replace_file(folder / CODE, code.model_dump_json(indent=1, exclude_defaults=True) + "\n")
    else:
        (folder / CODE).unlink(missing_ok=True)


def read_code(folder: Path) -> StoredCode:
    """The code that a run keeps, which is empty if the run has no such file."""
    path = folder / CODE
    try:
        return StoredCode.model_validate_json(path.read_bytes()) if path.exists() else StoredCode()
    except ValidationError:
        raise Damaged(f"{path} is damaged. Restore it from a copy, or delete it.") from None
