"""A sweep's folder: the runs in it, and what they have spent together."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from dcf.errors import InputError
from dcf.run.caps import Caps, Spent
from dcf.run.plan import Plan
from dcf.run.resumption import resumed_manifest
from dcf.run.reuse import Reuse
from dcf.store.folder import MANIFEST, read_run, runs_in


def check_resumable(out: Path, plans: Mapping[Path, Plan]) -> None:
    if (out / MANIFEST).exists() or out.is_file():
        raise InputError(f"{out} is a run or a file. Give the sweep its own folder as --out.")
    for folder, plan in plans.items():
        plan.check_may_run_in(folder)
        Reuse(plan.reuse, folder, plan.manifest, plan.routes)  # It refuses a damaged run.
        if (folder / MANIFEST).exists():
            resumed_manifest(read_run(folder), plan)


class Account:
    """Counts every run in the folder against the caps, named in this command or not."""

    def __init__(self, out: Path, caps: Caps) -> None:
        self._is_capped = caps.max_calls is not None or caps.max_cost is not None
        self._spent: dict[Path, Spent] = {}
        for folder in runs_in(out):
            self.update(folder)
        for folder, spent in self._spent.items():
            if caps.max_cost is not None and spent.unbounded:
                raise InputError(
                    f"--max-cost covers every run in {out}, and calls of {folder.name} had no "
                    "price. Use --max-calls."
                )

    def update(self, folder: Path) -> None:
        if self._is_capped and (folder / MANIFEST).exists():
            self._spent[folder] = Spent.of(read_run(folder).journal)

    def beside(self, *folders: Path) -> Spent:
        return sum((s for folder, s in self._spent.items() if folder not in folders), Spent())


@contextmanager
def held_for_sweep(out: Path) -> Iterator[None]:
    """Two sweeps at once would each spend the whole cap."""
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another sweep is writing to {out}. Wait for it, or give another --out."
        ) from None
    with lock:
        yield
