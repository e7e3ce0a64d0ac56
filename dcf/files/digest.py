"""Hashes of values and of folders, which are the same on every machine."""

import hashlib
import json
import os
import stat
from pathlib import Path
from typing import Any

compact_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
Listing = dict[str, os.stat_result]
"""Each entry's status by its path from the top, with a folder before what it holds."""


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def digest(value: Any) -> str:
    """The SHA-256 of a JSON value. The order of keys counts."""
    return text_digest(compact_json(value))


def derived_seed(*place: str | int) -> int:
    """A seed for one place in a run. It has 31 bits, which every provider accepts."""
    return int(digest(place)[:8], 16) >> 1


def listing(top: Path) -> Listing:
    """Files, folders and links, without Python's caches. A single file lists as itself."""
    if not top.is_dir():
        return {top.name: top.stat()}
    found: Listing = {}
    pending = [""]
    while pending:
        folder = pending.pop()
        with os.scandir(top / folder) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                status = os.lstat(entry.path)  # On Windows, the entry's own status differs.
                kind = stat.S_IFMT(status.st_mode)
                if kind in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK) and entry.name not in CACHES:
                    found[folder + entry.name] = status
                    if kind == stat.S_IFDIR:
                        pending.append(f"{folder}{entry.name}/")
    return found


def stamp(status: os.stat_result) -> tuple[int, ...]:
    """A value that changes whenever a file or a link does. A folder's own times say nothing."""
    if stat.S_ISDIR(status.st_mode):
        return ()
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def tree_digest(top: Path, entries: Listing) -> str:
    """The hash of a folder's content, without git's own files, which change though none does."""
    folder = top if top.is_dir() else top.parent
    parts = []
    for name, status in sorted(entries.items()):
        if name.partition("/")[0] == ".git" or stat.S_ISDIR(status.st_mode):
            continue
        if stat.S_ISLNK(status.st_mode):
            parts.append([name, os.fspath((folder / name).readlink())])
        else:
            with (folder / name).open("rb") as file:
                parts.append([name, hashlib.file_digest(file, "sha256").hexdigest()])
    return digest(parts)
