"""Finding the program and the files that a command names."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from dcf.episode.arguments import Filled
from dcf.episode.workspace import Tree
from dcf.errors import InputError


def located(words: Sequence[str], study: Path, trees: Sequence[Tree] = ()) -> list[str]:
    """With the program's full path, and that of each file which none of the `trees` has.

    With no trees the command runs in the protocol's folder, where its arguments need no change.
    """

    def is_in_a_tree(name: str) -> bool:
        return any(os.path.normpath(name) in tree.entries for tree in trees)

    def argument(word: str) -> str:
        flag, equals, name = word.rpartition("=")
        is_beside = trees and not isinstance(word, Filled) and os.path.isfile(study / name)  # noqa: PTH113
        return f"{flag}{equals}{study / name}" if is_beside and not is_in_a_tree(name) else word

    program, *rest = words
    is_local = "/" in program and is_in_a_tree(program)
    return [program if is_local else _program(program, study), *map(argument, rest)]


def _program(name: str, study: Path) -> str:
    """On PATH, or else beside dcf's own Python, so that `python` is always found."""
    path = os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])
    found = shutil.which(str(study.absolute() / name) if "/" in name else name, path=path)
    if found is None:
        raise InputError(f"The program '{name}' was not found, or may not be run.")
    return str(Path(found).absolute())
