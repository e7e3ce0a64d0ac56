"""The files that a condition adds to its workspaces, or removes from them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Self

from dcf.files.digest import listing

SKILL = "SKILL.md"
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
            if not source.exists():
                raise ValueError(f"{source} does not exist.")
            inside = [each for each in listing(source) if not is_under(each, [".git"])]
            found = (
                {f"{name}/{n}": source / n for n in inside} if source.is_dir() else {name: source}
            )
            files = {
                n.removeprefix("./"): path.resolve() for n, path in found.items() if path.is_file()
            }
            if not 0 < len(files) <= _MOST_FILES:
                raise ValueError(f"{source} must hold from 1 to {_MOST_FILES:,} files.")
            added |= files
        # A skill is replaced whole, so that nothing is left of another version.
        skills = (str(PurePosixPath(name).parent) for name in added if name.endswith(f"/{SKILL}"))
        return cls(added, tuple(dict.fromkeys([*remove, *skills])))

    @property
    def paths(self) -> list[str]:
        return [*self.removed, *(name for name in self.added if not is_under(name, self.removed))]


def is_under(name: str, paths: Collection[str]) -> bool:
    return any(name == path or name.startswith(f"{path}/") for path in paths)
