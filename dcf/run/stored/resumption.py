"""Whether a command may go on with a stored run, and what that changes in its manifest."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from dcf.episode.templates import TemplateFailed
from dcf.errors import InputError
from dcf.protocol.deviations import Change, Deviation, changes_between, differences, shown
from dcf.run.planning.plan import Plan
from dcf.run.stored.reuse import obstacle
from dcf.run.stored.verify import replay_whole
from dcf.store.folder import Run
from dcf.store.lines import Damaged
from dcf.store.manifest import Manifest


def resumed_manifest(run: Run, plan: Plan) -> Manifest:
    stored, asked = run.manifest, plan.manifest
    if not run.journal.calls:
        # Nothing was answered yet, as after a misspelt model, so nothing can mix.
        return plan.manifest
    asked = asked.model_copy(update={"ended_at_look": stored.ended_at_look})
    deviations = list(stored.deviations)
    refused: list[Change] = []
    new_code: list[Change] = []
    new_templates: list[Change] = []
    for change in changes_between(stored.protocol, asked.protocol):
        path, was, now = change.path, shown(change.was), shown(change.now)
        if path == "blocks" and stored.protocol.looks > 1:
            refused.append(Change("blocks, which a run with looks cannot change", was, now))
        elif path == "blocks" and change.now > change.was:
            deviations = [each for each in deviations if each.setting != path]
            deviations += [each for each in asked.deviations if each.setting == path]
            text = f"the run was extended from {was} to {now} blocks after it had begun"
            deviations.append(Deviation(kind="extended", text=text))
        elif path.endswith("sampling.num_ctx") and _context_only_grew(stored, asked):
            text = f"{path} was raised from {was} to {now} during the run"
            deviations.append(Deviation(kind="override", text=text))
        elif path.startswith("extensions.") and path.endswith(".sha256"):
            new_code.append(replace(change, path=f"the source of {path.split('.')[1]}"))
        elif path.startswith(stored.protocol.setup.of_the_scorer):
            continue  # The scorer's code is compared below.
        elif path.startswith("agent_files."):
            new_code.append(replace(change, path=f"the agent's file {path.partition('.')[2]}"))
        elif path.startswith("prompts.") or path.endswith("instruction"):
            new_templates.append(Change(path, was, now))
        else:
            refused.append(Change(path, was, now))
    if new_templates and not refused and _stopped_by_a_template(run):
        _check_same_requests(run, asked)
        hashes = stored.protocol_hash, asked.protocol_hash
        new_code += [
            Change(f"the protocol hash (a mended {c.path})", *hashes) for c in new_templates
        ]
    else:
        refused += new_templates
    if stored.model != asked.model:
        refused.append(Change("model", stored.model, asked.model))
    for name in stored.routes.keys() & asked.routes.keys():
        before, after = stored.routes[name].code, asked.routes[name].code
        if before and after and before != after:
            new_code.append(Change(f"the source of {name}", before.sha256, after.sha256))
        if stored.routes[name].stand_in != asked.routes[name].stand_in:
            was, now = (m.routes[name].stand_in or "itself" for m in (stored, asked))
            refused.append(Change(f"who plays {name}", was, now))
        servers = [manifest.routes[name].server or "the provider's" for manifest in (stored, asked)]
        # An unfinished run may follow its server to a new port. A finished one has nothing to send.
        if servers[0] != servers[1] and len(run.trajectories) == asked.episodes:
            refused.append(Change(f"the server of {name}", servers[0], servers[1]))
    was_scorer, now_scorer = _scorer_code(stored), _scorer_code(asked)
    rescored = [c for c in differences(was_scorer, now_scorer) if c.was and c.now]
    new_code += [c for c in rescored if all(c.now != other.now for other in new_code)]
    if not refused and stored.protocol.fork_groups() != asked.protocol.fork_groups():
        refused.append(Change("num_ctx", "the same throughout a fork", "different within it"))
    materials = asked.materials
    try:
        materials = materials if refused else materials.continuing(stored.materials)
    except ValueError as what:
        refused.append(Change(str(what), "one thing", "another"))
    new_code = [Change(c.path, *(str(v or "unset")[:12] for v in (c.was, c.now))) for c in new_code]
    # Mending code that crashed must not strand the replies that were paid for.
    mendable = not refused and len(run.trajectories) < stored.episodes
    if mendable and plan.allow_deviations:
        done = f"after {len(run.trajectories)} episodes"
        deviations += [
            Deviation(
                kind="code", text=f"{c.path} changed from {c.was} to {c.now} {done}", setting=None
            )
            for c in new_code
        ]
    elif refused := refused + new_code:
        lines = [f"  {c.path}: {c.was} in the run, {c.now} now" for c in refused]
        raise InputError(
            "\n".join(
                [
                    f"{run.folder} holds a different run:",
                    *lines,
                    "Resume it with its own settings, or start a new run with another --out.",
                    *_offer_of_reuse(run, asked),
                    *(["To go on with mended code, pass --allow-deviations."] if mendable else []),
                ]
            )
        )
    deviations += [d for d in asked.deviations if d.kind == "route" and d not in deviations]
    changes = {
        "materials": materials,
        "seen_runs": stored.seen_runs,
        "reading_rules": stored.reading_rules,
        "scorer_revision": stored.scorer_revision + bool(rescored),
        "deviations": tuple(deviations),
        "notes": tuple(dict.fromkeys((*stored.notes, *asked.notes))),
        # A model that only a user's code names is not known until that code calls it again.
        "sittings": (
            *stored.sittings,
            *asked.with_sitting(routes=stored.routes | asked.routes).sittings,
        ),
    }
    return asked.model_copy(update=changes).sealed()


def _offer_of_reuse(run: Run, asked: Manifest) -> list[str]:
    flag = f"--reuse {shlex.quote(str(run.folder))}"
    offer = f"Add {flag} to the new run, and it pays only for the calls that differ."
    return [] if obstacle(run.manifest, asked) else [offer]


def _scorer_code(manifest: Manifest) -> dict[str, str]:
    route = manifest.routes.get(manifest.materials.scoring_model(manifest.protocol) or "")
    judge = {"the judge": route.code.sha256} if route and route.code else {}
    return manifest.materials.scorer_code(manifest.protocol) | judge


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
