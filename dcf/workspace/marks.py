"""Stretches of an added file, by which its text is known in a request however it is wrapped."""

import re
import textwrap
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from dcf.files.spec import Frozen
from dcf.secrets import may_hold_a_key
from dcf.workspace.sites import Sites
from dcf.workspace.variants import PROSE, SKILL, Variant, is_under

_BYTES_READ = 64 * 1024
_MARKS, _LONGEST = 6, 60
_LEAST_LENGTHS = (20, 6)
"""Short stretches may stand in other text by chance, so they serve only for want of others."""
FRONT_MATTER = re.compile(r"\A\s*---\s*\n(.*?)\n---[^\n]*", re.S)
_DROPPED = re.compile(r"<!--.*?-->|!`[^`]*`|\$\{?\w+\}?|(?<!\S)@\S+", re.S)
"""What agents drop or expand: comments, inline commands, variables and imports."""
_PLAIN = re.compile(r"""\w[^"'\\\t$`<>&\r\n]*""")
"""Text that is the same when it is quoted as JSON or XML."""


class AddedText(Frozen):
    marks: tuple[str, ...]
    """Early stretches of the text, without any front matter."""
    unlike: dict[str, tuple[str, ...]] = {}
    """For each other condition, the stretches that are in none of its own files."""
    skill: str | None = None
    """The name under which a skill is listed."""
    description: tuple[str, ...] = ()


def added_texts(sites: Sites) -> dict[str, dict[str, AddedText]]:
    """By condition and path, the marks of each text file that is added."""
    texts = {
        name: {path: text for path, source in variant.added.items() if (text := _text(source))}
        for name, variant in sites.variants.items()
    }
    paths = {path for own in texts.values() for path in own}
    held = {
        name: "\n".join([*texts[name].values(), *_kept(sites, variant, paths)])
        for name, variant in sites.variants.items()
    }
    every = [part for own in texts.values() for text in own.values() for part in _parts(text)]
    sought = {each for part in every for each in _stretches(part)}
    starts = {site.start.sha256: site.start for site in sites.by_item.values() if sought}
    common = "\n".join({start.prose(sought, sites.varied) for start in starts.values()})
    return {
        name: {
            path: _added(path, text, {n: held[n] for n in held if n != name}, common)
            for path, text in own.items()
        }
        for name, own in texts.items()
        if own
    }


def is_instruction(path: str, paths: Collection[str]) -> bool:
    """Whether a file is a skill's own or other prose, and not what a skill or a tool may use."""
    file = PurePosixPath(path)
    in_a_skill = any(f"{folder}/{SKILL}" in paths for folder in file.parents)
    is_prose = file.suffix in PROSE or file.name.endswith("rules")
    return file.name == SKILL or (is_prose and not in_a_skill)


def _text(source: Path) -> str | None:
    with source.open("rb") as file:
        data = file.read(_BYTES_READ)
    return None if b"\0" in data else data.decode("utf-8-sig", errors="replace")


def _kept(sites: Sites, variant: Variant, paths: Iterable[str]) -> set[str]:
    """What the tasks themselves hold at those of the paths that the variant leaves alone."""
    left = [path for path in paths if not is_under(path, variant.paths)]
    starts = (site.start for site in sites.by_item.values())
    return {start.content(path).decode(errors="replace") for start in starts for path in left}


def _parts(text: str) -> tuple[str, str]:
    """The body and the description. That is wrapped, since several skills may begin alike."""
    front = found[1] if (found := FRONT_MATTER.match(text)) else ""
    described = re.search(r"^description:(.*(?:\n[ \t]+.*)*)", front, re.M)
    lines = described[1].splitlines() if described else []
    description = "\n".join(textwrap.fill(line, _LONGEST) for line in lines)
    return _DROPPED.sub("\n", FRONT_MATTER.sub("", text)), description


def _added(path: str, text: str, others: dict[str, str], common: str) -> AddedText:
    front = found[1] if (found := FRONT_MATTER.match(text)) else ""
    (body, description), skill = _parts(text), None
    if path.rpartition("/")[2] == SKILL:
        named = re.search(r"""^name:[ "']*([^\s"']+)""", front, re.M)
        skill = named[1] if named else PurePosixPath(path).parent.name
    return AddedText(
        marks=_marks(body, front, common),
        unlike={name: _marks(body, f"{front}\n{held}", common) for name, held in others.items()},
        skill=skill,
        description=_marks(description, "", common) if skill else (),
    )


def _stretches(text: str) -> list[str]:
    found = dict.fromkeys(each[:_LONGEST].rstrip() for each in _PLAIN.findall(text))
    return [each for each in found if len(each) >= _LEAST_LENGTHS[-1]]


def _marks(text: str, absent_from: str, common: str) -> tuple[str, ...]:
    """Stretches in the tasks' `common` text serve only if all are: that is a copy, and a leak."""
    usable = [
        each for each in _stretches(text) if not (each in absent_from or may_hold_a_key(each))
    ]
    for least in _LEAST_LENGTHS:
        if marks := [each for each in usable if len(each) >= least]:
            return tuple([each for each in marks if each not in common] or marks)[:_MARKS]
    return ()
