"""Whether a command may go on with a stored run, and what that changes in its manifest."""

from collections.abc import Iterator
from dataclasses import replace

from dcf.errors import InputError
from dcf.protocol.overrides import Deviation, describe_changes
from dcf.protocol.templates import TemplateFailed
from dcf.run.plan import Plan
from dcf.run.verify import replay_whole
from dcf.store.folder import Run
from dcf.store.lines import Damaged
from dcf.store.manifest import Manifest


def resumed_manifest(run: Run, plan: Plan) -> Manifest:
    stored, asked = run.manifest, _hashed_as_before(plan, run.manifest)
    if not run.journal.calls:
        # Nothing was answered yet, as after a misspelt model, so nothing can mix.
        return plan.manifest
    deviations = list(stored.deviations)
    refused, new_code, new_templates = [], [], []
    for path, was, now in describe_changes(stored.protocol, asked.protocol):
        if path == "blocks" and int(now) > int(was):
            deviations = [d for d in deviations if not d.text.startswith("blocks is ")]
            deviations += [d for d in asked.deviations if d.text.startswith("blocks is ")]
            text = f"the run was extended from {was} to {now} blocks after it had begun"
            deviations.append(Deviation(kind="extended", text=text))
        elif path.endswith("sampling.num_ctx") and _context_only_grew(stored, asked):
            text = f"{path} was raised from {was} to {now} during the run"
            deviations.append(Deviation(kind="override", text=text))
        elif path.startswith("extensions.") and path.endswith(".sha256"):
            new_code.append((f"the source of {path.split('.')[1]}", was[1:13], now[1:13]))
        elif path.startswith("agent_files."):
            file = path.removeprefix("agent_files.")
            new_code.append((f"the agent's file {file}", was.strip('"')[:12], now.strip('"')[:12]))
        elif path.startswith("prompts.") or path.endswith("instruction"):
            new_templates.append((path, was, now))
        else:
            refused.append((path, was, now))
    if new_templates and not refused and _stopped_by_a_template(run):
        _check_same_requests(run, asked)
        hashes = stored.protocol_hash[:12], asked.protocol_hash[:12]
        new_code += [
            (f"the protocol hash (a mended {path})", *hashes) for path, *_ in new_templates
        ]
    else:
        refused += new_templates
    if stored.model != asked.model:
        refused.append(("model", stored.model, asked.model))
    for name in stored.routes.keys() & asked.routes.keys():
        before, after = stored.routes[name].code, asked.routes[name].code
        if before and after and before != after:
            new_code.append((f"the source of {name}", before.sha256[:12], after.sha256[:12]))
        if stored.routes[name].stand_in != asked.routes[name].stand_in:
            was, now = (m.routes[name].stand_in or "itself" for m in (stored, asked))
            refused.append((f"who plays {name}", was, now))
        servers = [manifest.routes[name].server or "the provider's" for manifest in (stored, asked)]
        # An unfinished run may follow its server to a new port. A finished one has nothing to send.
        if servers[0] != servers[1] and len(run.trajectories) == asked.episodes:
            refused.append((f"the server of {name}", servers[0], servers[1]))
    if not refused and stored.protocol.fork_groups() != asked.protocol.fork_groups():
        refused.append(("num_ctx", "the same throughout a fork", "different within it"))
    if not refused and stored.cards != asked.cards:
        refused.append(("a tool's description", "one text", "another"))
    # Mending code that crashed must not strand the replies that were paid for.
    mendable = not refused and len(run.trajectories) < stored.episodes
    if mendable and plan.allow_deviations:
        done = f"after {len(run.trajectories)} episodes"
        deviations += [
            Deviation(kind="code", text=f"{what} changed from {was} to {now} {done}")
            for what, was, now in new_code
        ]
    elif refused := refused + new_code:
        lines = [f"  {path}: {was} in the run, {now} now" for path, was, now in refused]
        raise InputError(
            "\n".join(
                [
                    f"{run.folder} holds a different run:",
                    *lines,
                    "Resume it with its own settings, or start a new run with another --out.",
                    *(["To go on with mended code, pass --allow-deviations."] if mendable else []),
                ]
            )
        )
    deviations += [d for d in asked.deviations if d.kind == "route" and d not in deviations]
    changes = {
        "environments": (*stored.environments, *asked.environments[len(stored.environments) :]),
        "reading_rules": stored.reading_rules,
        "deviations": tuple(deviations),
        "notes": tuple(dict.fromkeys((*stored.notes, *asked.notes))),
        # A model that only a user's code names is not known until that code calls it again.
        "sittings": (
            *stored.sittings,
            *asked.with_sitting(routes=stored.routes | asked.routes).sittings,
        ),
    }
    return asked.model_copy(update=changes).sealed()


def _hashed_as_before(plan: Plan, stored: Manifest) -> Manifest:
    """A run keeps the way of hashing a callable that it began under."""
    routes = dict(plan.manifest.routes)
    for name in routes.keys() & stored.routes.keys():
        if (code := stored.routes[name].code) and code.sha256 in plan.former_digests:
            routes[name] = routes[name].model_copy(update={"code": code})
    return plan.manifest.with_sitting(routes=routes)


def _stopped_by_a_template(run: Run) -> bool:
    try:
        replay_whole(replace(run, orphans=()))
    except TemplateFailed:
        return True
    return False


def _check_same_requests(run: Run, asked: Manifest) -> None:
    """With every request so far unchanged, the run is one of the mended protocol throughout."""
    protocol = asked.protocol.model_copy(update={"blocks": run.manifest.protocol.blocks})
    mended = run.manifest.model_copy(update={"protocol": protocol})
    try:
        replay_whole(replace(run, manifest=mended, orphans=()))
    except Damaged as mismatch:
        raise InputError(
            f"The mended template changes a prompt that was already answered. {mismatch} "
            "Mend only the case that failed, or start a new run with another --out."
        ) from None


def _context_only_grew(stored: Manifest, asked: Manifest) -> bool:
    def contexts(manifest: Manifest) -> Iterator[int]:
        for condition in manifest.protocol.conditions.values():
            yield condition.sampling.context
            yield from (review.reviewer_sampling.context for review in condition.reviews)

    return all(was <= now for was, now in zip(contexts(stored), contexts(asked), strict=False))
