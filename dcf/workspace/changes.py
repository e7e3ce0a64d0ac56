"""Copying a folder, finding what an agent changed in it, and laying that change on a copy."""

import base64
import difflib
import filecmp
import os
import shutil
import stat
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from dcf.errors import RunStopped
from dcf.files.digest import Listing, digest, listing, stamp
from dcf.files.text import well_formed
from dcf.process import janitor
from dcf.secrets import Vault, scrubbed
from dcf.workspace.sites import Tree, is_gits
from dcf.workspace.values import GIT_INDEX, FileState, FolderChange
from dcf.workspace.variants import is_under

MAX_FILE_BYTES = 1024 * 1024
MAX_CHANGE_BYTES = 2 * MAX_FILE_BYTES
_BYTES_AN_ENTRY = 200
_LONGEST_DIFF = 100_000
_MOST_LINES_COMPARED = 20_000
_LARGEST_IDLE_INDEX = 64 * 1024
_INSTALLED = {".venv", "venv", "node_modules", "site-packages"}


def lay(tree: Tree, folder: Path, is_empty: bool = False) -> None:
    """Copy the tree into the folder, over whatever stands in its way.

    What is laid over other files gets a new time, so that nothing built before looks up to date.
    """
    for name, status in tree.entries.items():
        source, target = tree.source(name), f"{folder}/{name}"
        try:
            is_same = stamp(os.lstat(source)) == stamp(status)
        except FileNotFoundError:
            is_same = False
        if not is_same:
            raise RunStopped(f"{source} has changed during the run. Restore it, and resume.")
        if not is_empty:
            _clear(folder, name, keep_folder=stat.S_ISDIR(status.st_mode))
        if stat.S_ISREG(status.st_mode):
            shutil.copyfile(source, target)
            os.chmod(target, status.st_mode | stat.S_IWUSR)  # noqa: PTH101
            if is_empty:
                os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
        elif stat.S_ISDIR(status.st_mode):
            Path(target).mkdir(exist_ok=True)
        else:
            end = os.readlink(source)  # noqa: PTH115
            if Path(end).is_relative_to(tree.path):
                # A link into the original would let one episode change where the others start.
                end = os.path.relpath(end, Path(source).parent)
            Path(target).symlink_to(end)


def refresh(tree: Tree, folder: Path, was: Tree | None, copied: Listing) -> Listing:
    """Make a used copy of the tree that `was` a fresh one of this, and give its listing.

    `copied` is the listing that it had when it was fresh. Only what has since been touched, or
    differs between the trees, is copied.
    """
    kept: Listing = {}
    pending = [""]
    while was and pending:
        with os.scandir(folder / (above := pending.pop())) as entries:
            found = [(above + entry.name, os.lstat(entry.path)) for entry in entries]
        for name, status in found:
            is_folder, wanted = stat.S_ISDIR(status.st_mode), tree.entries.get(name)
            is_untouched = name in copied and copied[name].st_mode == status.st_mode
            if wanted and is_untouched and is_folder and stat.S_ISDIR(wanted.st_mode):
                kept[name] = status
                pending.append(f"{name}/")
            elif is_folder:
                janitor.remove(folder / name)
            elif (
                wanted
                and is_untouched
                and stamp(copied[name]) == stamp(status)
                and (was.source(name) == tree.source(name))
            ):
                kept[name] = status
            else:
                (folder / name).unlink()
    missing = {name: status for name, status in tree.entries.items() if name not in kept}
    lay(replace(tree, entries=missing), folder, is_empty=True)
    return kept | {name: os.lstat(f"{folder}/{name}") for name in missing}


def lay_over(files: Mapping[str, Path | None], folder: Path) -> None:
    """Copy each file from its source, or delete it if it has none."""
    for name, source in files.items():
        target = _clear(folder, name, add_parents=bool(source))
        if source:
            shutil.copy(source, target, follow_symlinks=False)


def changed_files(folder: Path, entries: Listing, start: Tree) -> dict[str, Path | None]:
    """Those of a folder's files that the untouched one lacks, or has in another state."""
    names = (name for name, status in entries.items() if not stat.S_ISDIR(status.st_mode))
    return {name: folder / name for name in names if not _is_as_it_was(folder, name, start)}


def put(folder: Path, name: str, state: FileState | Path) -> None:
    """Give a file its state, or copy it from a path if the run does not store it whole."""
    if isinstance(state, Path):
        if not state.is_file() or state.is_symlink():
            return put(folder, name, _state(state.parents[name.count("/")], name))
        shutil.copy2(state, _clear(folder, name))
        return None
    target = _clear(
        folder, name, keep_folder=state.kind == "folder", add_parents=state.kind != "deleted"
    )
    if state.kind == "folder":
        target.mkdir(exist_ok=True)
    elif state.kind == "link":
        target.symlink_to(state.content)
    elif state.kind != "deleted":
        data = state.content.encode() if state.kind == "text" else base64.b64decode(state.content)
        target.write_bytes(data)
        target.chmod(state.mode)
        os.utime(target, ns=(state.modified_ns,) * 2)


def change_in(
    folder: Path, start: Tree, copied: Listing, vault: Vault, unseen: Collection[str]
) -> tuple[FolderChange, list[str]]:
    """The change as it is stored, and the names of the files that it does not hold whole.

    What happened under the `unseen` paths is no part of it.
    """
    now = listing(folder)
    touched = (
        n for n, status in now.items() if n not in copied or stamp(copied[n]) != stamp(status)
    )
    changed = [name for name in touched if not _is_as_it_was(folder, name, start)]
    names = [*(name for name in start.entries if name not in now), *changed]
    names = [name for name in names if not is_under(name, unseen)]
    # Git rewrites its index even when it only looks, and that of a large repository fills a run.
    is_idle = list(filter(is_gits, names)) == [GIT_INDEX] and GIT_INDEX in now
    if is_idle and now[GIT_INDEX].st_size > _LARGEST_IDLE_INDEX:
        names.remove(GIT_INDEX)
    sizes = {
        n: _BYTES_AN_ENTRY + (now[n].st_size if n in now and stamp(now[n]) else 0) for n in names
    }
    files = {name: _state(folder, name) for name in sorted(_what_fits(sizes, start))}
    files = {name: state for name, state in files.items() if not _is_binary_with_a_key(state)}
    left_out = sorted(set(names) - files.keys())
    # The check must get each file as it is, even if it holds a key that cannot be restored.
    altered = [n for n, s in files.items() if vault.restored(vault.hidden(s.content)) != s.content]
    unstored = left_out + altered
    versions = [_version(name, now.get(name)) for name in unstored if name != GIT_INDEX]
    notes = [f"Not stored: {well_formed(name)}\n" for name in left_out[:10]]
    change = FolderChange(
        files=files,
        diff="".join([*notes, _diff(files, start)]),
        left_out=len(left_out),
        unstored=digest(versions) if versions else "",
    )
    return change, unstored


def _version(name: str, status: os.stat_result | None) -> list[str | int]:
    """What tells one state of a file from another, without its content."""
    if status is None or not stat.S_ISREG(status.st_mode):
        return [well_formed(name)]
    return [well_formed(name), status.st_size, status.st_mtime_ns]


def _is_binary_with_a_key(state: FileState) -> bool:
    text = base64.b64decode(state.content).decode("latin-1") if state.kind == "binary" else ""
    return scrubbed(text) != text


def _is_made_by_a_tool(name: str, start: Tree) -> bool:
    return is_gits(name) or not (name in start.entries or _INSTALLED.isdisjoint(name.split("/")))


def _clear(folder: Path, name: str, keep_folder: bool = False, add_parents: bool = True) -> Path:
    """Make room at the path. No link that an agent left is ever written through."""
    *parents, last = name.split("/")
    for part in parents:
        folder = folder / part
        if folder.is_symlink() or not folder.is_dir():
            if not add_parents:
                return folder
            folder.unlink(missing_ok=True)
            folder.mkdir()
    target = folder / last
    if target.is_symlink() or not target.is_dir():
        target.unlink(missing_ok=True)
    elif not keep_folder:
        shutil.rmtree(target)
    return target


def _is_as_it_was(folder: Path, name: str, start: Tree) -> bool:
    if (was := start.entries.get(name)) is None:
        return False
    path, original = folder / name, Path(start.source(name))
    status = path.lstat()
    if stat.S_IFMT(status.st_mode) != stat.S_IFMT(was.st_mode):
        return False
    if not stat.S_ISREG(status.st_mode):
        return not path.is_symlink() or path.readlink() == original.readlink()
    filecmp.clear_cache()
    has_its_mode = status.st_mode == was.st_mode | stat.S_IWUSR
    return has_its_mode and filecmp.cmp(path, original, shallow=False)


def _what_fits(sizes: dict[str, int], start: Tree) -> set[str]:
    """The files to store: the task's own first, then small new folders, and packages last."""
    weights: Counter[str] = Counter()
    for name, size in sizes.items():
        weights[name.partition("/")[0]] += size

    def rank(name: str) -> tuple[bool, bool, int, int]:
        weight = weights[name.partition("/")[0]]
        return _is_made_by_a_tool(name, start), name not in start.entries, weight, sizes[name]

    room, stored = MAX_CHANGE_BYTES, set()
    for name in sorted(sizes, key=rank):
        if sizes[name] <= min(room, MAX_FILE_BYTES) and well_formed(name) == name:
            room -= sizes[name]
            stored.add(name)
    return stored


def _state(folder: Path, name: str) -> FileState:
    path = folder / name
    # Under a folder that became a link, nothing is the folder's own any more.
    if path.parent.resolve() != folder.resolve().joinpath(*name.split("/")[:-1]):
        return FileState(kind="deleted")
    if path.is_symlink():
        return FileState(kind="link", content=os.readlink(path))  # noqa: PTH115
    if not path.is_file():
        return FileState(kind="folder" if path.is_dir() else "deleted")
    data, status = path.read_bytes(), path.stat()
    text = data.decode(errors="replace")
    is_text = text.encode() == data and "\0" not in text
    return FileState(
        kind="text" if is_text else "binary",
        content=text if is_text else base64.b64encode(data).decode(),
        mode=status.st_mode & 0o777 | stat.S_IRUSR,
        modified_ns=status.st_mtime_ns,
    )


def _diff(files: dict[str, FileState], start: Tree) -> str:
    """The files' diffs, shortest first, so that a lock file does not push the work past the cut."""
    shown = (name for name in files if not _is_made_by_a_tool(name, start))
    diffs = ("".join(f"{line}\n" for line in _file_diff(n, files[n], start)) for n in shown)
    text = "".join(sorted(diffs, key=len))
    return text if len(text) <= _LONGEST_DIFF else f"{text[:_LONGEST_DIFF]}\n(cut short)\n"


def _file_diff(name: str, now: FileState, start: Tree) -> Iterator[str]:
    was, source = FileState(kind="deleted"), Path(start.source(name))
    if name in start.entries:
        is_small = start.entries[name].st_size <= MAX_FILE_BYTES
        was = _state(source.parent, source.name) if is_small else FileState(kind="binary")
    kinds = {was.kind, now.kind} - {"deleted", "folder"}
    lines = [each.content.splitlines() for each in (was, now)]
    if kinds == {"text"} and lines[0] != lines[1] and sum(map(len, lines)) < _MOST_LINES_COMPARED:
        old, new = (
            "/dev/null" if s.kind == "deleted" else f"{side}/{name}"
            for s, side in ((was, "a"), (now, "b"))
        )
        yield from difflib.unified_diff(lines[0], lines[1], old, new, lineterm="")
    elif kinds and now.kind == "deleted":
        yield f"Deleted: {name}"
    elif kinds:
        verb = "Added" if was.kind == "deleted" else "Changed"
        yield f"{verb}: {name}" + (f" -> {now.content}" if now.kind == "link" else "")
