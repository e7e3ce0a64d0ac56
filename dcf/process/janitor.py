"""A process that outlasts dcf just long enough to end its agents and remove its folders.

It reads each process group as it starts and again as it ends, until dcf closes the pipe or dies.
"""

import contextlib
import os
import shutil
import signal
import stat
import sys
from pathlib import Path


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


def _serve(root: Path) -> None:
    groups: set[int] = set()
    for line in sys.stdin:
        groups ^= {int(line)}
    for group in groups:
        with contextlib.suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    with contextlib.suppress(OSError):
        # A resumed run takes the same name again.
        remove(root.rename(root.with_name(f"{root.name}-{os.getpid()}")))


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
