"""A process that outlasts dcf just long enough to end its agents and remove its folders.

It reads each process group and each common room as it starts and again as it ends, until dcf closes
the pipe or dies.
"""

import contextlib
import os
import shutil
import signal
import stat
import sys
from pathlib import Path

if sys.platform != "win32":
    import fcntl


def open_up(top: Path) -> None:
    """Restore the rights to read and remove files, which an agent may have taken away."""
    top.chmod(stat.S_IRWXU)
    for folder, folders, files in os.walk(top):
        for name in (*folders, *files):
            if not (path := Path(folder, name)).is_symlink():
                needed = stat.S_IRWXU if name in folders else stat.S_IRUSR
                path.chmod(path.stat().st_mode | needed)


def remove(top: Path) -> None:
    shutil.rmtree(top, ignore_errors=True)
    if top.is_dir() and not top.is_symlink():
        with contextlib.suppress(OSError):
            open_up(top)
        shutil.rmtree(top, ignore_errors=True)


def claim(room: Path) -> contextlib.ExitStack | None:
    """Make the folder and lock it until the result is closed, or give None if it is in use."""
    with contextlib.ExitStack() as held:
        try:
            room.mkdir(mode=0o700, exist_ok=sys.platform != "win32")
            if sys.platform != "win32":
                handle = os.open(room, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
                held.callback(os.close, handle)
                if os.fstat(handle).st_uid != os.getuid():
                    raise PermissionError(f"{room} belongs to another user")
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if not os.path.samestat(os.fstat(handle), room.lstat()):
                    return None  # Its last holder has just removed it.
        except (BlockingIOError, FileNotFoundError):
            return None
        except FileExistsError:
            if room.is_dir() or not room.exists():
                return None
            raise
        return held.pop_all()


def _serve(root: Path) -> None:
    names: set[str] = set()
    for line in sys.stdin:
        names ^= {line.strip()}
    for name in sorted(names):  # Groups come first.
        with contextlib.suppress(OSError):
            if name.isdigit():
                os.killpg(int(name), signal.SIGKILL)
            elif sys.platform == "win32" or claim(root.with_name(name)):
                remove(root.with_name(name))
    with contextlib.suppress(OSError):
        # A resumed run takes the same name again.
        remove(root.rename(root.with_name(f"{root.name}-{os.getpid()}")))


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
