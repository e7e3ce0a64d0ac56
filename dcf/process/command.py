"""A command of the user's: its templates, its program, and the files that it names."""

import hashlib
import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from itertools import islice
from modulefinder import ModuleFinder
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from dcf.errors import InputError
from dcf.files.digest import CACHES, stamp
from dcf.secrets import looks_like_a_key

_TEMPLATE = re.compile(r"\{\{ *(?:prompt|item\.([^{}]+?)) *\}\}")
_VARIABLE = re.compile(r"\$\{?[A-Z_][A-Z0-9_]*\}?")


class Filled(str):
    """An argument that held a template. It is never taken for a file's name."""


def fields_named(command: Sequence[str]) -> Iterator[str]:
    return (name for word in command for name in _TEMPLATE.findall(word) if name)


def filled(command: Sequence[str], prompt: str, fields: Mapping[str, Any]) -> list[str]:
    def value(template: re.Match[str]) -> str:
        found = fields[template[1]] if template[1] else prompt
        text = found if isinstance(found, str) else json.dumps(found, ensure_ascii=False)
        return text.replace("\0", "\ufffd")  # No argument can hold a null byte.

    return [Filled(_TEMPLATE.sub(value, w)) if _TEMPLATE.search(w) else w for w in command]


def _words(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return shlex.split(_TEMPLATE.sub(lambda template: template[0].replace(" ", ""), value))


def _without_keys(command: tuple[str, ...]) -> tuple[str, ...]:
    # This also runs on a stored command, so it must not depend on which keys are known.
    words = (word for word in command if not os.path.exists(word))  # noqa: PTH110
    if any(looks_like_a_key(_VARIABLE.sub("", word)) for word in words):
        raise ValueError("the command is stored, and this one seems to hold a key. Use `env`.")
    return command


Command = Annotated[
    tuple[str, ...], Field(min_length=1), BeforeValidator(_words), AfterValidator(_without_keys)
]
Arguments = Annotated[tuple[str, ...], BeforeValidator(_words), AfterValidator(_without_keys)]


def located(words: Sequence[str], study: Path, trees: Sequence[Container[str]] = ()) -> list[str]:
    """The command with the full path of its program, and of each file that no tree holds.

    With no trees the command runs in the protocol's folder, where its arguments need no change.
    """

    def is_in_a_tree(name: str) -> bool:
        return any(os.path.normpath(name) in tree for tree in trees)

    def argument(word: str) -> str:
        flag, equals, name = word.rpartition("=")
        is_beside = trees and not isinstance(word, Filled) and os.path.isfile(study / name)  # noqa: PTH113
        return f"{flag}{equals}{study / name}" if is_beside and not is_in_a_tree(name) else word

    program, *rest = words
    # A relative path that leads nowhere yet is of a program that the agent is to write.
    is_missing = trees and not (Path(program).is_absolute() or (study / program).exists())
    is_local = "/" in program and (is_in_a_tree(program) or is_missing)
    return [program if is_local else _program(program, study), *map(argument, rest)]


def _program(name: str, study: Path) -> str:
    """Find a program on PATH, or else beside dcf's own Python, so that `python` is always found."""
    path = os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])
    found = shutil.which(str(study.absolute() / name) if "/" in name else name, path=path)
    if found is None:
        raise InputError(f"The program '{name}' was not found, or may not be run.")
    return str(Path(found).absolute())


MAX_FILES = 2000
_PASSED_OVER = {*CACHES, "node_modules", ".git", ".venv", ".tox", ".DS_Store"}


def code_files(command: Sequence[str], patterns: Sequence[str], folder: Path) -> list[Path]:
    """The files that the command names beside the protocol, and those that are listed."""
    paths = [*_named(command, folder), *islice(_listed(patterns, folder), MAX_FILES + 1)]
    if len(set(paths)) > MAX_FILES:
        raise InputError(f"The agent's files are past the limit of {MAX_FILES:,}. List fewer.")
    return paths


def digests_of(paths: Iterable[Path], folder: Path) -> dict[str, str]:
    """The SHA-256 of each file, by its path from the folder."""
    digests = {}
    for path in paths:
        name = path.relative_to(folder).as_posix() if path.is_relative_to(folder) else path.name
        with path.open("rb") as file:
            digests[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return dict(sorted(digests.items()))


def unhashed_scripts(command: Sequence[str], hashed: Sequence[Path], folder: Path) -> list[str]:
    """Files beside the protocol that stand inside an argument, as in `sh -c "python run.py"`."""
    inner = (
        name for word in command if " " in word for name in re.findall(r"[\w./-]{1,255}", word)
    )
    names = dict.fromkeys(name.removeprefix("DCF_STUDY/") for name in inner)
    return [n for n in names if n[0] != "/" and (folder / n).is_file() and folder / n not in hashed]


def module_files(names: Sequence[str], folder: Path) -> list[Path]:
    modules = (folder / name.replace(".", "/") for name in names)
    paths = (p for m in modules for p in (m.with_suffix(".py"), *sorted(m.rglob("*.py"))))
    return list(filter(Path.is_file, paths))


def _named(command: Sequence[str], folder: Path) -> Iterator[Path]:
    for before, word in zip(("", *command), command, strict=False):
        if len(word) > 255 or "\0" in word:
            continue
        path = folder / word.rpartition("=")[2]
        # An interpreter is no part of the agent, and differs from machine to machine.
        is_interpreter = (
            not before and (path.is_symlink() or Path(word).is_absolute()) and command[1:]
        )
        if before == "-m":
            yield from module_files([word], folder)
        elif path.is_file() and not is_interpreter:
            yield path


def _listed(patterns: Sequence[str], folder: Path) -> Iterator[Path]:
    for pattern in patterns:
        is_pattern = any(mark in pattern for mark in "*?[") and not Path(pattern).is_absolute()
        found = [
            p for p in (folder.glob(pattern) if is_pattern else [folder / pattern]) if p.exists()
        ]
        if not found:
            raise InputError(f"{folder / pattern}, under the agent's `files`, does not exist.")
        for top in found:
            for path in top.rglob("*") if top.is_dir() else [top]:
                if path.is_file() and _PASSED_OVER.isdisjoint(path.relative_to(top).parts):
                    yield path


class _Finder(ModuleFinder):
    """A ModuleFinder that also takes a folder with no __init__.py, and `from . import` anywhere."""

    def import_module(self, partname: str, fqname: str, parent: Any) -> Any:
        folders = (parent.__path__ or []) if parent else self.path
        spec = PathFinder.find_spec(partname, folders)
        if not spec or spec.loader:
            return super().import_module(partname, fqname, parent)
        module = self.add_module(fqname)
        vars(module)["__path__"] = [str(Path(folder, partname)) for folder in folders]
        return module

    def determine_parent(self, caller: Any, level: int = -1) -> Any:
        with suppress(ImportError):
            return super().determine_parent(caller, level)
        return caller


def with_imports(code: Sequence[Path]) -> list[Path]:
    """The files, and the modules that those in Python import from their own folders."""
    scripts = (path for path in code if path.suffix == ".py")
    return [*code, *(each for path in scripts for each in _imported(path, stamp(path.stat())))]


@cache
def _imported(script: Path, version: object) -> list[Path]:
    return list(neighbours_imported(script).values())


def neighbours_imported(script: Path) -> dict[str, Path]:
    finder = _Finder([str(script.parent)])
    with suppress(SyntaxError, ValueError):  # Running the file reports those.
        finder.run_script(str(script))
    files = {name: vars(module)["__file__"] for name, module in sorted(finder.modules.items())}
    return {
        n: Path(file) for n, file in files.items() if n != "__main__" and str(file).endswith(".py")
    }
