"""Whether a command may go on with a stored run, and what that changes in the run.

Resuming reuses the run's own journal. If its code or the reading rules have changed, every episode
is played again from the stored replies, so that no result mixes the old with the new.
"""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from dcf.episode.messages import READING_RULES
from dcf.episode.place import Place
from dcf.episode.templates import TemplateFailed
from dcf.errors import InputError
from dcf.notices import tell
from dcf.protocol.deviations import Change, Deviation, changes_between, differences, shown
from dcf.run.driver import Driver, schedule
from dcf.run.planning.plan import Plan
from dcf.run.stored.replay import Stored, replay
from dcf.run.stored.reuse import obstacle
from dcf.store.folder import Run
from dcf.store.lines import Damaged
from dcf.store.manifest import Manifest
from dcf.store.migrate import as_it_began
from dcf.store.records import CallRecord, Replay

_DEFAULTS_OF_THE_RULES = ("task.sandbox", "agent.calls")
"""The settings that a run takes on with today's rules."""


@dataclass(frozen=True)
class Resumption:
    manifest: Manifest
    replay: Replay | None = None
    """The journal's next line, if every episode is to be played again."""
    checks_again: bool = False


@dataclass
class _Changes:
    """How a command differs from the run that it would resume, by what may be done about it."""

    deviations: list[Deviation]
    """The run's deviations, with those that need no permission."""
    refused: list[Change] = field(default_factory=list)
    code: list[Change] = field(default_factory=list)
    """Changes to code. They need --allow-deviations, and so do those to `templates`."""
    templates: list[Change] = field(default_factory=list)


def resumption(run: Run, plan: Plan) -> Resumption:
    """Raises InputError if the plan is for another run than the stored one."""
    if not run.journal.all_calls():
        # Nothing was answered yet, as after a misspelt model, so nothing can mix.
        if plan.mistakes:
            raise InputError("\n".join(plan.mistakes))
        return Resumption(plan.manifest)
    stored = run.manifest
    protocol = as_it_began(plan.manifest.protocol, stored.protocol)
    if protocol is not plan.manifest.protocol:
        tell(f"{run.folder} keeps the machines of hard-benchmark's version 1.")
    as_stored = {"ended_at_look": stored.ended_at_look, "protocol": protocol}
    asked = plan.manifest.model_copy(update=as_stored)
    changes = _Changes(list(stored.deviations))
    _compare_protocols(stored, asked, changes)
    _compare_templates(run, asked, changes)
    _compare_models(run, asked, changes)
    rescored = [
        c for c in differences(_scorer_code(stored), _scorer_code(asked)) if c.was and c.now
    ]
    changes.code += [c for c in rescored if all(c.now != other.now for other in changes.code)]
    materials = asked.materials
    if not changes.refused:
        try:
            materials = materials.continuing(stored.materials)
        except ValueError as what:
            changes.refused.append(Change(str(what), "one thing", "another"))
    mended = [
        Change(c.path, str(c.was or "unset")[:12], str(c.now or "unset")[:12])
        for c in (*changes.templates, *changes.code)
    ]
    # Mending code that crashed must not strand the replies that were paid for.
    is_mendable = not changes.refused and len(run.trajectories) < stored.episodes
    if changes.refused or (mended and not (is_mendable and plan.allow_deviations)):
        raise _refusal(run, asked, [*changes.refused, *mended], is_mendable)

    has_new_rules = stored.reading_rules != READING_RULES
    if has_new_rules:
        mended.append(Change("the reading rules", stored.reading_rules, READING_RULES))
    deviations, done = changes.deviations, f"after {len(run.trajectories)} episodes"
    for change in mended:
        text = f"{change.path} changed from {change.was} to {change.now} {done}"
        deviations.append(Deviation(kind="code", text=text))
    # What a check depends on, such as an installed package, cannot all be hashed.
    checks_again = plan.allow_deviations and any(c.reply.check for c in run.journal.calls.values())
    if checks_again and not rescored:
        deviations.append(Deviation(kind="code", text=f"every attempt was checked again {done}"))
    known = [d for d in asked.deviations if d.kind == "route"]
    for text in plan.mistakes:
        known.append(Deviation(kind="code", text=f"a new run would be refused: {text}"))
    deviations += [each for each in known if each not in deviations]
    # A model that only a user's code names is not known until that code calls it again.
    latest = asked.with_latest_start(routes=stored.routes | asked.routes).sittings
    kept = {
        "materials": materials,
        "seen_runs": stored.seen_runs,
        "scorer_revision": stored.scorer_revision + bool(rescored or checks_again),
        "deviations": tuple(deviations),
        "notes": tuple(dict.fromkeys((*stored.notes, *asked.notes))),
        "sittings": (*stored.sittings, *latest),
    }
    manifest = asked.model_copy(update=kept).sealed()
    if not (changes.code or has_new_rules or checks_again):
        return Resumption(manifest)
    return Resumption(manifest, Replay(outdated=_outdated(run, asked)), checks_again)


def _compare_protocols(stored: Manifest, asked: Manifest, changes: _Changes) -> None:
    for change in changes_between(stored.protocol, asked.protocol):
        path, was, now = change.path, shown(change.was), shown(change.now)
        if path == "blocks" and stored.protocol.looks > 1:
            changes.refused.append(Change("blocks, which a run with looks cannot change", was, now))
        elif path == "blocks" and change.now > change.was:
            text = f"the run was extended from {was} to {now} blocks after it had begun"
            changes.deviations = [
                *(each for each in changes.deviations if each.setting != path),
                *(each for each in asked.deviations if each.setting == path),
                Deviation(kind="extended", text=text),
            ]
        elif path.endswith("sampling.num_ctx") and _context_only_grew(stored, asked):
            text = f"{path} was raised from {was} to {now} during the run"
            changes.deviations.append(Deviation(kind="override", text=text))
        elif path.endswith(_DEFAULTS_OF_THE_RULES) and stored.reading_rules != READING_RULES:
            text = f"{path} changed from {was} to {now} during the run"
            changes.deviations.append(Deviation(kind="override", text=text))
        elif path.startswith("extensions.") and path.endswith(".sha256"):
            changes.code.append(replace(change, path=f"the source of {path.split('.')[1]}"))
        elif path.startswith(stored.protocol.setup.of_the_scorer):
            continue  # The scorer's code is compared as a whole.
        elif path.startswith("agent_files."):
            changes.code.append(replace(change, path=f"the agent's file {path.partition('.')[2]}"))
        elif path.startswith("prompts.") or path.endswith("instruction"):
            changes.templates.append(Change(path, was, now))
        else:
            changes.refused.append(Change(path, was, now))
    if not changes.refused and stored.protocol.fork_groups() != asked.protocol.fork_groups():
        changes.refused.append(
            Change("num_ctx", "the same throughout a fork", "different within it")
        )


def _compare_templates(run: Run, asked: Manifest, changes: _Changes) -> None:
    """A template may be mended if it stopped the run, and if every request so far is unchanged."""
    if not changes.templates:
        return
    if changes.refused or not _stopped_by_a_template(run):
        changes.refused += changes.templates
        changes.templates = []
        return
    protocol = asked.protocol.model_copy(update={"blocks": run.manifest.protocol.blocks})
    try:
        _replay(run, run.manifest.model_copy(update={"protocol": protocol}))
    except Damaged as mismatch:
        raise InputError(
            f"The mended template changes a prompt that was already answered. {mismatch} "
            "Mend only the case that failed, or start a new run with another --out."
        ) from None
    hashes = run.manifest.protocol_hash, asked.protocol_hash
    changes.templates = [
        Change(f"the protocol hash (a mended {each.path})", *hashes) for each in changes.templates
    ]


def _compare_models(run: Run, asked: Manifest, changes: _Changes) -> None:
    stored = run.manifest
    if stored.model != asked.model:
        changes.refused.append(Change("model", stored.model, asked.model))
    for name in stored.routes.keys() & asked.routes.keys():
        was, now = stored.routes[name], asked.routes[name]
        if was.code and now.code and was.code != now.code:
            if ".py:" in was.code.reference or stored.sittings[-1].callable_is_comparable:
                hashes = was.code.sha256, now.code.sha256
                changes.code.append(Change(f"the source of {name}", *hashes))
            else:
                text = f"{name} could not be compared with the one that began the run"
                changes.deviations.append(Deviation(kind="code", text=text))
        if was.stand_in != now.stand_in:
            players = was.stand_in or "itself", now.stand_in or "itself"
            changes.refused.append(Change(f"who plays {name}", *players))
        # An unfinished run may follow its server to a new port. A finished one has nothing to send.
        if was.server != now.server and len(run.trajectories) == asked.episodes:
            servers = was.server or "the provider's", now.server or "the provider's"
            changes.refused.append(Change(f"the server of {name}", *servers))


def _outdated(run: Run, asked: Manifest) -> tuple[Place, ...]:
    """The results of code that must run again, and of the code that called it."""
    calls = run.journal.calls
    changed = [place for place, call in calls.items() if _is_outdated(call, run.manifest, asked)]
    callers = (holder for place in changed for holder in place.holders if holder in calls)
    return tuple(dict.fromkeys([*changed, *callers]))


def _is_outdated(call: CallRecord, stored: Manifest, asked: Manifest) -> bool:
    """Whether the result is that of changed code. Unchanged code may not ask the same twice."""
    if call.is_a_models or call.reply.response:
        return False
    was, now = stored.protocol, asked.protocol
    if not call.reply.agent:
        name = call.model.removeprefix("extension:")
        has_changed = was.extensions.get(name) != now.extensions.get(name)
        return has_changed or stored.reading_rules != READING_RULES
    for name, condition in was.conditions.items():
        if not (condition.agent and condition.agent.label == call.model):
            continue
        own = [each.name for each in condition.intervene if each.name in was.extensions]
        if was.agent_files.get(name) != now.agent_files.get(name) or any(
            was.extensions[each] != now.extensions[each] for each in own
        ):
            return True
    return False


def _refusal(run: Run, asked: Manifest, changes: list[Change], is_mendable: bool) -> InputError:
    lines = [
        f"{run.folder} holds a different run:",
        *(f"  {c.path}: {c.was} in the run, {c.now} now" for c in changes),
        "Resume it with its own settings, or start a new run with another --out.",
    ]
    if not obstacle(run.manifest, asked):
        flag = f"--reuse {shlex.quote(str(run.folder))}"
        lines.append(f"Add {flag} to the new run, and it pays only for the calls that differ.")
    if is_mendable:
        lines.append(
            "To go on with mended code, pass --allow-deviations. That code then runs again in "
            "every episode, and pays for any request that it has not made before."
        )
    return InputError("\n".join(lines))


def _scorer_code(manifest: Manifest) -> dict[str, str]:
    code = manifest.materials.scorer_code(manifest.protocol)
    for name, model in manifest.materials.scoring_models(manifest.protocol).items():
        if (route := manifest.routes.get(model or "")) and route.code:
            code[name] = route.code.sha256
    return code


def _replay(run: Run, manifest: Manifest) -> None:
    in_use = {place for episode in run.trajectories for place in episode.places}
    source = Stored(run.journal.calls, run.journal.replaceable - in_use)
    replay(Driver(manifest), schedule(manifest), source)


def _stopped_by_a_template(run: Run) -> bool:
    try:
        _replay(run, run.manifest)
    except (TemplateFailed, Damaged) as error:
        return isinstance(error, TemplateFailed)
    return False


def _context_only_grew(stored: Manifest, asked: Manifest) -> bool:
    def contexts(manifest: Manifest) -> Iterator[int]:
        for condition in manifest.protocol.conditions.values():
            yield condition.sampling.context
            yield from (review.reviewer_sampling.context for review in condition.reviews)

    return all(was <= now for was, now in zip(contexts(stored), contexts(asked), strict=False))
