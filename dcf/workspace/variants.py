"""The files that a condition adds to its workspaces, or removes from them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Self

from dcf.files.digest import listing

SKILL = "SKILL.md"
PROSE = (".md", ".mdc", ".txt", ".rst")
_MOST_FILES = 2000


@dataclass(frozen=True)
class Variant:
    added: Mapping[str, Path] = field(default_factory=dict)
    """The source of each file, by its path in the workspace."""
    removed: tuple[str, ...] = ()
    """Files or folders, which go before any is added."""

    @classmethod
    def of(cls, add: Mapping[str, Path], remove: Sequence[str]) -> Self:
        """Raises ValueError for a source that cannot be added."""
        added: dict[str, Path] = {}
        for name, source in add.items():
            found = islice(_files(name, source), _MOST_FILES + 1)
            files = {each.removeprefix("./"): path for each, path in found}
            if not 0 < len(files) <= _MOST_FILES:
                raise ValueError(f"{source} must hold from 1 to {_MOST_FILES:,} files.")
            added |= files
        # A skill is replaced whole, so that nothing is left of another version.
        skills = (str(PurePosixPath(name).parent) for name in added if name.endswith(f"/{SKILL}"))
        return cls(added, tuple(dict.fromkeys([*remove, *skills])))

    @property
    def paths(self) -> list[str]:
        return [*self.removed, *(name for name in self.added if not is_under(name, self.removed))]


def _files(name: str, source: Path, above: Collection[Path] = ()) -> Iterator[tuple[str, Path]]:
    """Each file's path and source. A link stands for what it leads to."""
    if not source.exists():
        raise ValueError(f"{source} does not exist.")
    if source.is_file():
        yield name, source.resolve()
    elif source.resolve() in above:
        raise ValueError(f"{source} links to a folder that holds it.")
    elif source.is_dir():
        for each in listing(source):
            path = source / each
            if not is_under(each, [".git"]) and (path.is_file() or path.is_symlink()):
                yield from _files(f"{name}/{each}", path, [*above, source.resolve()])


def is_under(name: str, paths: Collection[str]) -> bool:
    return any(name == path or name.startswith(f"{path}/") for path in paths)
