"""The conditions that try a skill or an instruction file, and the files that they add."""

import filecmp
import re
from dataclasses import dataclass, field
from pathlib import Path

from dcf.episode.messages import Json
from dcf.errors import InputError
from dcf.protocol.presets import Preset, presets
from dcf.workspace.marks import FRONT_MATTER
from dcf.workspace.variants import SKILL, Variant, is_under

_NEUTRAL_BODY = "\n\nThis skill has no further instructions. Carry on with the task as usual.\n"


@dataclass(frozen=True)
class Subject:
    conditions: Json = field(default_factory=lambda: {"plain": {}})
    contrasts: tuple[str, ...] = ()
    files: dict[str, Path | str] = field(default_factory=dict)
    """What to write beside the protocol: a copy of a file, or a text."""

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(self.conditions.get("without", {}).get("remove_files", ()))


def subject_of(given: Path, checkout: Path, preset: Preset | None) -> Subject:
    path = given if given.exists() or not (checkout / given).exists() else checkout / given
    path = path.parent if path.name == SKILL else path
    path = path.absolute().parent.resolve() / path.name if path.name else path.resolve()
    if not (path.is_file() or (path / SKILL).is_file()):
        raise InputError(
            f"--try takes a skill's folder, with its {SKILL}, or a file. {given} is neither."
        )
    is_skill, name = path.is_dir(), path.name
    own = path.relative_to(checkout).as_posix() if path.is_relative_to(checkout) else None
    every = [f"{folder}/{name}" for each in presets().values() for folder in each.skills]
    read = [f"{folder}/{name}" for folder in preset.skills] if preset else []
    if not is_skill:
        every = [place for each in presets().values() for place in each.instructions]
        read = [place for place in preset.instructions if "." in place[1:]] if preset else []
        is_read = own and preset and is_under(own, preset.instructions)
        read = (
            [own] if own and (is_read or Path(own).name in read) else sorted(read, key=name.__ne__)
        )
    place = own if own in read else next(iter(read), own or (every[0] if is_skill else name))
    assert place
    # Without its other copies, the control would still have it.
    copies = [each for each in every if _is_a_copy(checkout / each, path)]
    if path.resolve().is_relative_to(checkout):
        copies.append(path.resolve().relative_to(checkout).as_posix())
    place, *others = dict.fromkeys(_real(checkout, each) for each in (place, own or place, *copies))
    also = {"remove_files": others} if others else {}
    conditions: Json = {"without": {"remove_files": [place, *others]}}
    files: dict[str, Path | str] = {}
    if is_skill:
        front = FRONT_MATTER.match((path / SKILL).read_text("utf-8-sig", errors="replace"))
        if not (front and re.search("^description:", front[1], re.M)):
            raise InputError(f"{path / SKILL} has no front matter with a `description`. Add one.")
        conditions["listed"] = {"add_files": {place: f"variants/{name}-listed"}, **also}
        files[f"variants/{name}-listed/{SKILL}"] = front[0].lstrip() + _NEUTRAL_BODY
    conditions["with"] = {"add_files": {place: f"variants/{name}"}, **also}
    try:
        files |= Variant.of({f"variants/{name}": path}, ()).added
    except ValueError as error:
        raise InputError(f"--try: {error}") from None
    controls = [each for each in conditions if each != "with"]
    return Subject(conditions, tuple(f"with - {each}" for each in controls), files)


def _is_a_copy(other: Path, path: Path) -> bool:
    if path.is_dir():
        return (other / SKILL).is_file()  # Another version would be listed under the same name.
    return other.is_file() and filecmp.cmp(other, path, shallow=False)


def _real(checkout: Path, name: str) -> str:
    """The path as git has it, where a folder on the way is a link."""
    real = (checkout / name).parent.resolve() / Path(name).name
    return real.relative_to(checkout).as_posix() if real.is_relative_to(checkout) else name
