"""Append-only JSON Lines files that survive a kill or a full disk."""

import contextlib
import json
import os
import shlex
import time
from collections.abc import Iterator
from pathlib import Path

from dcf.errors import InputError, RunStopped


class Damaged(InputError):
    """A run folder's file is not as dcf wrote it."""


def repair_advice(folder: Path) -> str:
    return (
        f"Restore the file from a copy, or run `dcf repair {shlex.quote(str(folder))}`, which sets "
        "the damage aside and keeps the other replies."
    )


def whole_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Each line with its number. A torn last line was never used, and is passed over."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.strip() and (line.endswith(b"\n") or _is_json(line)):
                yield number, line


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except ValueError:
        return False
    return True


def replace_file(path: Path, text: str) -> None:
    """Write a whole file, so that a crash leaves either the old one or the new."""
    draft = path.with_name(f"{path.name}.new")
    try:
        with draft.open("w", encoding="utf-8", newline="\n") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise cannot_write(path, error) from None


def cannot_write(path: Path, error: OSError) -> RunStopped:
    return RunStopped(f"{path} cannot be written ({error.strerror}). Free some space.")


class Appender:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._synced = 0.0
        try:
            self._file = path.open("a+b", buffering=0)
        except OSError as error:
            raise cannot_write(path, error) from None
        self._size = self._file.seek(0, os.SEEK_END)
        self._mend_last_line()

    def append(self, text: str, durable: bool = False) -> None:
        """Hand the lines to the system before returning, or leave the file as it was."""
        data = text.encode()
        try:
            written = 0
            while written < len(data):
                written += self._file.write(data[written:])
        except OSError as error:
            with contextlib.suppress(OSError):
                self._file.truncate(self._size)
            raise cannot_write(self._path, error) from None
        self._size += len(data)
        # Syncing guards only against a power cut, so once a second is enough.
        if durable and time.monotonic() - self._synced >= 1:
            self._sync()

    def close(self) -> None:
        self._sync()
        self._file.close()

    def _sync(self) -> None:
        with contextlib.suppress(OSError):
            os.fsync(self._file.fileno())
        self._synced = time.monotonic()

    def _mend_last_line(self) -> None:
        self._file.seek(max(0, self._size - 1))
        if self._file.read(1) in (b"", b"\n"):
            return
        self._file.seek(0)
        tail = self._file.readall().rpartition(b"\n")[2]
        if _is_json(tail):
            self.append("\n")
        else:
            self._size = self._file.truncate(self._size - len(tail))
