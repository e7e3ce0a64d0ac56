"""Taking replies from earlier runs, in place of paying for them again."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from dcf.episode.calls import Call
from dcf.errors import InputError
from dcf.notices import tell
from dcf.run.design import design_of, played_on_other_units
from dcf.run.old_run import OldRun, obstacle
from dcf.run.routes import Routes
from dcf.store.blobs import pack, unpack
from dcf.store.folder import MANIFEST, check_is_run, read_manifest, runs_in
from dcf.store.manifest import Manifest
from dcf.store.records import CallRecord


class Reuse:
    """Where several old runs hold a reply, the one that was named first gives it."""

    def __init__(
        self, paths: Sequence[Path], folder: Path, manifest: Manifest, routes: Routes
    ) -> None:
        """`manifest` and `routes` are those of the new run, which is played in `folder`."""
        self.runs: list[OldRun] = []
        self.warnings: list[str] = []
        self._routes = routes
        for path in dict.fromkeys(paths):
            try:
                self._open(path, folder, manifest)
            except InputError as error:
                raise type(error)(f"--reuse {path}: {error}") from None
        self._seen = [each for run in self.runs for each in run.seen]
        names = played_on_other_units(self._seen, design_of(manifest)) if self._seen else ()
        if len(names) > 1:
            self.warnings.append(
                f"these conditions were already played on other units or with other looks: "
                f"{', '.join(names)}. A contrast among them that reuses replies meets no --require."
            )

    def find(self, call: Call) -> tuple[OldRun, CallRecord] | None:
        route = self._routes.found.get(call.model)
        found = ((run, run.reply_to(call, route)) for run in self.runs if route)
        return next(((run, record) for run, record in found if record), None)

    def copy(
        self, call: Call, sitting: int, cleaned: Callable[[Any], Any]
    ) -> tuple[CallRecord, dict[str, str]] | None:
        """A record for the new run's journal, and the parts that it refers to."""
        if not (found := self.find(call)):
            return None
        (run, old), blobs = found, dict[str, str]()
        is_moved = old.place != call.place
        request = call.content.as_json() if is_moved else unpack(old.request, run.blobs)
        changes = {
            "request": pack(request, blobs),
            # The old run may have been made before a key was known to be one.
            "sent": old.sent and pack(cleaned(unpack(old.sent, run.blobs)), blobs),
            "reply": old.reply.model_validate(cleaned(old.reply.model_dump())),
        }
        record = run.copy(old, call, self._routes.found[call.model], sitting)
        return record.model_copy(update=changes), blobs

    def recorded_in(self, manifest: Manifest) -> Manifest:
        """What was seen stays on record, whatever a later sitting is given."""
        seen = list(manifest.seen_runs)
        for each in self._seen:
            seen += [each] * (each not in seen)
        return manifest.model_copy(update={"seen_runs": tuple(seen)}).sealed()

    def announce(self, manifest: Manifest) -> None:
        """Before the first call, since a user who expects to pay little may want to stop."""
        for warning in self.warnings:
            tell(f"Warning: {warning}")
        if manifest.seen_runs and not (self.runs or self.warnings):
            tell(
                "Warning: this run began with --reuse. Without it, every call that is left is "
                "paid for."
            )

    def _open(self, path: Path, folder: Path, manifest: Manifest) -> None:
        obstacles = {
            old: obstacle(read_manifest(old / MANIFEST), manifest)
            for old in _folders(path, folder.resolve())
        }
        usable = [old for old, why in obstacles.items() if not why]
        self.runs += [OldRun(old, manifest.protocol) for old in usable]
        if not usable:
            alone = next(iter(obstacles.values())) if len(obstacles) == 1 else None
            why = alone or "none of its runs has this run's seed, model and server"
            self.warnings.append(f"{folder} takes nothing from {path}, since {why}.")


def _folders(path: Path, new: Path) -> Iterator[Path]:
    """A run's own folder, or those of a sweep's runs."""
    within = [] if (path / MANIFEST).exists() else runs_in(path)
    for old in [each for each in within if each.resolve() != new] if within else [path]:
        check_is_run(old)
        if new.is_relative_to(old.resolve()):
            raise InputError(
                f"a run that is reused is never changed, and this run would be written to {old}. "
                "Give another --out."
            )
        yield old
