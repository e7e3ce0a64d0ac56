"""A run folder: reading one, holding one for writing, and the code that it keeps."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from dcf.episode.messages import READING_RULES
from dcf.episode.records import Slot, Trajectory
from dcf.errors import InputError
from dcf.files.digest import text_digest
from dcf.files.spec import Frozen
from dcf.store import migrate
from dcf.store.journal import Journal, read_journal
from dcf.store.lines import Damaged, replace_file, whole_lines
from dcf.store.manifest import RUN_FORMAT, Manifest

MANIFEST = "manifest.json"
JOURNAL = "journal.jsonl"
TRAJECTORIES = "trajectories.jsonl"
REBUILD = f"Delete {TRAJECTORIES} and resume the run, which rebuilds it from the journal."
_LOCK = ".lock"
CODE = "code.json"
PROOFS = "proofs.jsonl"


@dataclass(frozen=True, eq=False)
class Run:
    folder: Path
    manifest: Manifest
    journal: Journal
    trajectories: tuple[Trajectory, ...]
    orphans: tuple[Trajectory, ...] = ()
    """Trajectories whose last calls the journal has lost, as after a power cut."""


def runs_in(folder: Path) -> list[Path]:
    return sorted(manifest.parent for manifest in folder.glob(f"*/{MANIFEST}"))


def check_is_run(folder: Path) -> None:
    if not (folder / MANIFEST).is_file():
        if not folder.exists():
            raise InputError(f"{folder} does not exist. Check the path.")
        raise InputError(
            f"{folder} holds no {MANIFEST}. Give the folder that `dcf run-study` wrote."
        )
    check_journal_is_there(folder)


def check_journal_is_there(folder: Path) -> None:
    """Refuse a run whose journal is missing, since every reply would be paid for again."""

    def holds_any(path: Path) -> bool:
        return path.is_file() and path.stat().st_size > 0

    packed = sorted(set(folder.glob(f"{JOURNAL}*")) - {folder / JOURNAL})
    if not holds_any(folder / JOURNAL) and (packed or holds_any(folder / TRAJECTORIES)):
        cure = f"Unpack or rename {packed[0].name}" if packed else "Restore it from a copy"
        raise Damaged(
            f"{folder / JOURNAL}, which holds the run's replies, is missing or empty. "
            f"{cure}, or start a new run with another --out."
        )


def read_run(folder: Path) -> Run:
    """A run as it is stored. Its digests are checked, and nothing is replayed."""
    check_is_run(folder)
    try:
        # In this order, a run that is still being written always reads as consistent.
        text, manifest = (folder / MANIFEST).read_bytes(), read_manifest(folder / MANIFEST)
        lines = list(whole_lines(folder / TRAJECTORIES))
        journal = read_journal(folder / JOURNAL)
        if (folder / MANIFEST).read_bytes() != text:
            manifest = read_manifest(folder / MANIFEST)
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read ({error.strerror}).") from None
    whole: list[Trajectory] = []
    orphans: list[Trajectory] = []
    for trajectory in _trajectories(lines, folder / TRAJECTORIES, manifest, journal):
        is_whole = all(place in journal.calls for place in trajectory.places)
        (whole if is_whole else orphans).append(trajectory)
    return Run(folder, manifest, journal, tuple(whole), tuple(orphans))


def read_manifest(path: Path) -> Manifest:
    try:
        data = json.loads(path.read_bytes())
        if data["format"] > RUN_FORMAT:
            raise InputError(
                f"{path} has run format {data['format']}, and this release reads formats up to "
                f"{RUN_FORMAT}. Upgrade dcf."
            )
        manifest = Manifest.model_validate(migrate.manifest(data))
        if manifest.reading_rules > READING_RULES:
            raise InputError(
                f"{path} has reading rules that are newer than this release. Upgrade dcf."
            )
        sealed = manifest.sealed()
    except (ValueError, LookupError, TypeError):
        raise Damaged(f"{path} is damaged. Restore it from a copy.") from None
    if sealed.protocol_hash != manifest.protocol_hash:
        raise Damaged(f"{path}: the stored protocol does not match its hash.")
    if sealed.run_hash != manifest.run_hash:
        raise Damaged(f"{path}: the model, code, environments or deviations do not match run_hash.")
    if damage := manifest.materials.damage(manifest.protocol, thorough=False):
        raise Damaged(f"{path}: {damage}")
    return manifest


def _trajectories(
    lines: Iterable[tuple[int, bytes]], path: Path, manifest: Manifest, journal: Journal
) -> list[Trajectory]:
    kind, rules = manifest.task().trajectory_type, manifest.reading_rules
    trajectories: dict[Slot, Trajectory] = {}
    for number, text in lines:
        try:
            line = json.loads(text)
            is_sound = migrate.has_no_digest(rules, line) or line.pop("check", None) == _digest(
                line
            )
            line = migrate.trajectory(line, rules, journal.calls, journal.moved)
            trajectory = kind.model_validate(line)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Damaged(f"{path}:{number}: this is no trajectory. {REBUILD}") from None
        if not is_sound:
            raise Damaged(
                f"{path}:{number}: episode {trajectory.slot} is not as it was played. {REBUILD}"
            )
        if trajectory.slot in trajectories:
            raise Damaged(f"{path}:{number}: episode {trajectory.slot} is there twice. {REBUILD}")
        trajectories[trajectory.slot] = trajectory
    return list(trajectories.values())


def _digest(line: Any) -> str:
    return text_digest(to_json(line).decode())[:12]


def write_manifest(folder: Path, manifest: Manifest) -> None:
    replace_file(folder / MANIFEST, manifest.model_dump_json(indent=1) + "\n")


def write_trajectories(folder: Path, trajectories: Iterable[Trajectory]) -> None:
    replace_file(folder / TRAJECTORIES, "".join(map(trajectory_line, trajectories)))


def trajectory_line(trajectory: Trajectory) -> str:
    fields = trajectory.model_dump_json(exclude_defaults=True)
    return f'{fields[:-1]},"check":"{text_digest(fields)[:12]}"}}\n'


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other writers out. The system frees the lock if we are killed."""
    from filelock import FileLock, Timeout

    if (folder / MANIFEST).is_file():
        check_journal_is_there(folder)
    lock = FileLock(folder / _LOCK, thread_local=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        names = {path.name for path in folder.iterdir() if not path.name.startswith(".")}
        if MANIFEST not in names and names - {f"{MANIFEST}.new"}:
            raise InputError(f"{folder} holds other files and no run. Give a new folder as --out.")
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another process is writing to {folder}. Wait for it, or give another --out."
        ) from None
    except OSError as error:
        raise InputError(
            f"{folder} cannot be used as a run folder ({error.strerror}). Give another --out."
        ) from None
    try:
        yield
    finally:
        lock.release()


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
