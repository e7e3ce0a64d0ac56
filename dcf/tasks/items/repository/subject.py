"""The conditions that try a skill or an instruction file, and the files that they add."""

import filecmp
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from dcf.episode.messages import Json
from dcf.errors import InputError
from dcf.protocol.presets import Preset, presets
from dcf.workspace.marks import FRONT_MATTER
from dcf.workspace.variants import SKILL, Variant, is_under

_NEUTRAL_BODY = "\n\nThis skill has no further instructions. Carry on with the task as usual.\n"
_STAND_INS = ("AGENTS.md", "CLAUDE.md", "GEMINI.md")
"""Agents read one of these for want of another."""


@dataclass(frozen=True)
class Subject:
    conditions: Json = field(default_factory=lambda: {"plain": {}})
    contrasts: tuple[str, ...] = ()
    files: dict[str, Path | str] = field(default_factory=dict)
    """What to write beside the protocol: a copy of a file, or a text."""

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(self.conditions.get("without", {}).get("remove_files", ()))


def subject_of(
    given: Path, checkout: Path, preset: Preset | None, committed: Collection[str]
) -> Subject:
    """`committed` are the files of the recent commits, which the tasks' workspaces may hold."""
    path = _found(given, checkout)
    name, own = path.name, _inside(checkout, path)
    today = _copies(checkout, path)
    if path.is_dir():
        read = _skill_places(name, [preset] if preset else [])
        usual = _skill_places(name, presets().values())[0]
    else:
        read, usual = _file_places(name, own, preset), name
    places = [own] if own in read else read[:1] or today or [usual]
    added = dict.fromkeys(_with_real(checkout, places), f"variants/{name}")
    sources = {f"variants/{name}": path}
    # Without its other copies and earlier forms, the control would still have it.
    if path.is_dir():
        gone = (n for n in committed if n.endswith(f"/{SKILL}") and not (checkout / n).exists())
        others = [each.removesuffix(f"/{SKILL}") for each in gone]
    else:
        is_one = name in _STAND_INS or any(each in _STAND_INS for each in places)
        others = [n for n in _STAND_INS if is_one and (n in committed or (checkout / n).exists())]
        for each in re.findall(r"(?<!\S)@(?:\./)?(\w+\.md)", _text(path)):
            if each in others and each not in added:
                added[each], sources[f"variants/{each}"] = f"variants/{each}", checkout / each
    others = [each for each in _with_real(checkout, [*today, *sorted(others)]) if each not in added]
    also = {"remove_files": others} if others else {}
    conditions: Json = {"without": {"remove_files": [*added, *others]}}
    files: dict[str, Path | str] = {}
    if path.is_dir():
        front = FRONT_MATTER.match(_text(path / SKILL))
        if not (front and re.search("^description:", front[1], re.M)):
            raise InputError(f"{path / SKILL} has no front matter with a `description`. Add one.")
        twin = f"variants/{name}-listed"
        conditions["listed"] = {"add_files": dict.fromkeys(added, twin), **also}
        files[f"{twin}/{SKILL}"] = front[0].lstrip() + _NEUTRAL_BODY
    conditions["with"] = {"add_files": added, **also}
    try:
        files |= Variant.of(sources, ()).added
    except ValueError as error:
        raise InputError(f"--try: {error}") from None
    controls = [each for each in conditions if each != "with"]
    return Subject(conditions, tuple(f"with - {each}" for each in controls), files)


def _found(given: Path, checkout: Path) -> Path:
    path = given if given.exists() or not (checkout / given).exists() else checkout / given
    path = path.parent if path.name == SKILL else path
    path = path.absolute().parent.resolve() / path.name if path.name else path.resolve()
    if not (path.is_file() or (path / SKILL).is_file()):
        raise InputError(
            f"--try takes a skill's folder, with its {SKILL}, or a file. {given} is neither."
        )
    if checkout.is_relative_to(path.resolve()):
        raise InputError(f"--try: {given} holds the repository. Give the skill its own folder.")
    return path


def _text(file: Path) -> str:
    return file.read_text("utf-8-sig", errors="replace")


def _inside(checkout: Path, path: Path) -> str:
    return path.relative_to(checkout).as_posix() if path.is_relative_to(checkout) else ""


def _skill_places(name: str, agents: Iterable[Preset]) -> list[str]:
    return [f"{folder}/{name}" for each in agents for folder in each.skills]


def _file_places(name: str, own: str, preset: Preset | None) -> list[str]:
    """Where the agent would read the file, the likeliest first."""
    if not preset:
        return []
    read = [place for place in preset.instructions if "." in place[1:]]
    if own and (is_under(own, preset.instructions) or name in read):
        return [own]
    return sorted(read, key=name.__ne__)


def _copies(checkout: Path, path: Path) -> list[str]:
    """Every place at which the checkout has it."""
    if path.is_dir():
        # Another version would be listed under the same name.
        places = _skill_places(path.name, presets().values())
        found = [n for n in places if (checkout / n / SKILL).is_file()]
    else:
        usual = (checkout / place for each in presets().values() for place in each.instructions)
        same = (each for each in usual if each.is_file() and filecmp.cmp(each, path, shallow=False))
        found = [_inside(checkout, each) for each in same]
    own = (_inside(checkout, each) for each in (path, path.resolve()))
    return list(dict.fromkeys(filter(None, [*own, *found])))


def _with_real(checkout: Path, names: Collection[str]) -> list[str]:
    """The paths, and where they lead if a folder on the way is a link, as it may not always be."""
    real = (_inside(checkout, (checkout / n).parent.resolve() / Path(n).name) for n in names)
    return list(dict.fromkeys(filter(None, [*names, *real])))
