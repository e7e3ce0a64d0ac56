"""The runs of a sweep: their varied settings, seeds and folders, and what they spend together."""

import itertools
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dcf.errors import InputError
from dcf.files.digest import derived_seed, digest
from dcf.files.document import parse_value
from dcf.files.text import check_typed
from dcf.protocol.deviations import Deviation
from dcf.protocol.loader import LoadedProtocol
from dcf.run.caps import Caps, Spent
from dcf.run.planning.plan import Plan
from dcf.run.stored.resumption import resumption
from dcf.run.stored.reuse import Reuse
from dcf.store.folder import MANIFEST, read_run, runs_in
from dcf.store.manifest import Variation

_LONGEST_NAME = 80


def parse_variations(assignments: Sequence[str], fixed: Collection[str]) -> list[dict[str, Any]]:
    """Every combination of the values. `fixed` are the keys that other flags set."""
    values: dict[str, list[Any]] = {}
    for assignment in assignments:
        check_typed(assignment, "--vary")
        key, _, text = (part.strip() for part in assignment.partition("="))
        listed = parse_value(f"[{text}]", f"--vary {key}")
        if not key or not listed:
            raise InputError(f"--vary {assignment}: write it like sampling.temperature=0,0.5,1.")
        if key == "seed":
            raise InputError("--vary seed: each run has its own already. For more, raise --blocks.")
        if key in values or key in fixed:
            raise InputError(f"--vary {key}: another flag sets it too. Keep one.")
        values[key] = listed
    return [dict(zip(values, each, strict=True)) for each in itertools.product(*values.values())]


def as_texts(varied: Mapping[str, Any]) -> dict[str, str]:
    return {
        key: str(value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for key, value in sorted(varied.items())
    }


def variation_of(
    base: LoadedProtocol, loaded: LoadedProtocol, varied: dict[str, str]
) -> Variation | None:
    if not varied:
        return None
    caused = tuple(each.text for each in loaded.deviations if each not in base.deviations)
    return Variation(values=varied, design=base.protocol.design_hash, deviations=caused)


def reseeded(loaded: LoadedProtocol, model: str, varied: Mapping[str, str]) -> LoadedProtocol:
    """The protocol with a seed for this run alone. Its items and environments stay the same."""
    protocol, shared = loaded.protocol, loaded.protocol.seed
    place = itertools.chain(*varied.items())
    seed = derived_seed(shared, "sweep", protocol.name, protocol.version, model, *place)
    deviations = [
        Deviation(kind="override", text=f"the sweep's {d.text}") if d.setting == "seed" else d
        for d in loaded.deviations
    ]
    text = f"seed is {seed}, derived for this run from the sweep's {shared}"
    return replace(
        loaded,
        protocol=protocol.model_copy(
            update={"seed": seed, "setup": protocol.setup.drawn_by(shared)}
        ),
        deviations=(*deviations, Deviation(kind="override", text=text, setting="seed")),
    )


def folders_of(plans: Sequence[Plan], out: Path) -> dict[Path, Plan]:
    names = [_folder_name(plan, out) for plan in plans]
    folded = [name.casefold() for name in names]
    for name in names:
        if folded.count(name.casefold()) > 1:
            raise InputError(
                f"Two runs would share {out / name}. Give each protocol a `name` of its own, "
                "and sweep models whose names differ only in punctuation into separate folders."
            )
    return {out / name: plan for name, plan in zip(names, plans, strict=True)}


def _folder_name(plan: Plan, out: Path) -> str:
    varied = plan.manifest.varied
    ending = "".join(f"_{key}={value}" for key, value in varied.items())
    safe = re.sub(r"[^\w.=-]+", "-", ending).rstrip(".")
    if safe != ending or len(safe) > _LONGEST_NAME:
        safe = f"{safe[:_LONGEST_NAME]}-{digest(varied)[:8]}"
    return plan.default_folder(out, safe).name


def check_resumable(out: Path, plans: Mapping[Path, Plan]) -> None:
    if (out / MANIFEST).exists() or out.is_file():
        raise InputError(f"{out} is a run or a file. Give the sweep its own folder as --out.")
    for folder, plan in plans.items():
        plan.check_may_run_in(folder)
        Reuse(plan.reuse, folder, plan.manifest, plan.routes)  # It refuses a damaged run.
        if (folder / MANIFEST).exists():
            resumption(read_run(folder), plan)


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
    """Keep a second sweep out of the folder, since each would spend the whole cap."""
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another sweep is writing to {out}. Wait for it, or give another --out."
        ) from None
    with lock:
        yield
