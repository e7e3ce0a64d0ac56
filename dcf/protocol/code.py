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
        self._text = _source_text(self.path)
        self.code = Code(
            reference=f"{self.path.name}:{self._attribute}", sha256=text_digest(self._text)
        )

    def imports(self) -> dict[str, str]:
        """The SHA-256 of each module that the file imports from its folder, directly or not."""
        return {
            name: text_digest(_source_text(path))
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


def _source_text(path: Path) -> str:
    """The file's text as Python reads it, with plain line ends and no byte-order mark."""
    try:
        if path.stat().st_size > MAX_SOURCE_BYTES:
            limit = f"{MAX_SOURCE_BYTES // 1024:,} KB"
            raise InputError(f"{path}: the file is past the limit of {limit}.")
        return decode_source(path.read_bytes())
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from None
    except (SyntaxError, UnicodeDecodeError):
        raise InputError(f"{path}: Python cannot decode this. Save it as UTF-8 text.") from None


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
