"""Python files that a protocol or a flag names: hashed without running, run only on request."""

import pkgutil
import sys
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from dcf.episode.user_code import describe
from dcf.errors import InputError, suggestion
from dcf.files.digest import text_digest
from dcf.files.spec import Spec
from dcf.files.text import read_bytes, read_text
from dcf.process.command import neighbours_imported

MAX_SOURCE_BYTES = 2 * 1024 * 1024
PYTHON_PREFIX = "python:"

_folders: set[Path] = set()
"""The folders from which the user's code has been loaded."""


class Code(Spec):
    """Python code that a run depends on."""

    reference: str
    sha256: str


class SourceFile:
    """The code that `file.py:name` names. The text that is hashed is the text that runs."""

    def __init__(self, reference: str, folder: Path = Path()) -> None:
        path, _, self._attribute = reference.rpartition(":")
        if not path.endswith(".py"):
            raise InputError(f"'{reference}' does not name code. Write it as file.py:name.")
        self.path = folder / path.replace("\\", "/")
        self._text = read_text(self.path, MAX_SOURCE_BYTES)
        self.code = Code(
            reference=f"{self.path.name}:{self._attribute}", sha256=text_digest(self._text)
        )

    def imports(self) -> dict[str, str]:
        """The SHA-256 of each module that the file imports from its folder, directly or not."""
        return {
            name: text_digest(decode_source(read_bytes(path, MAX_SOURCE_BYTES)))
            for name, path in neighbours_imported(self.path).items()
        }

    def load(self, allowed: bool) -> Any:
        if not allowed:
            raise InputError(
                f"This run would execute the Python code in {self.path}. "
                "Read it, and pass --allow-code if you trust it."
            )
        path = self.path.resolve()
        name = f"dcf_user_{text_digest(f'{path.as_uri()} {self.code.sha256}')[:16]}"
        if name not in sys.modules:
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = str(path)
            _admit_neighbours(path.parent)
            try:
                exec(compile(self._text, self.path, "exec"), vars(module))
            except Exception as error:
                del sys.modules[name]
                raise InputError(f"{self.path} failed to load: {describe(error)}") from None
        public = {key: value for key, value in vars(sys.modules[name]).items() if key[0] != "_"}
        if self._attribute not in public:
            hint = suggestion(self._attribute, public)
            raise InputError(f"{self.path} defines no '{self._attribute}'. {hint}")
        return public[self._attribute]


def _admit_neighbours(folder: Path) -> None:
    """Let a file import its neighbours, as a script may, and not another file's namesakes."""
    others = _folders - {folder}
    for neighbour in pkgutil.iter_modules([str(folder)]):
        file = Path(getattr(sys.modules.get(neighbour.name), "__file__", None) or "/")
        home = file.parent.parent if file.stem == "__init__" else file.parent
        if home in others:
            for name in [n for n in sys.modules if n.partition(".")[0] == neighbour.name]:
                del sys.modules[name]
    ours = [entry for entry in sys.path if Path(entry) in others]
    rest = [entry for entry in sys.path if entry not in ours]
    sys.path[:] = dict.fromkeys([*rest, str(folder), *ours])
    _folders.add(folder)
