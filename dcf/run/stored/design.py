"""A run's design as digests, to compare it with the runs that it reuses."""

from collections.abc import Sequence

from dcf.files.digest import digest
from dcf.store.folder import Run
from dcf.store.manifest import Design, Manifest, SeenRun


def run_id(manifest: Manifest) -> str:
    """An id that tells two runs of one protocol apart."""
    return digest([manifest.run_hash, manifest.sittings[0].started])[:12]


def condition_digests(manifest: Manifest) -> dict[str, str]:
    """A digest of each condition. Two with one digest play alike, whatever their names."""
    protocol = manifest.protocol
    return {
        name: digest(
            [
                condition.model_dump(mode="json", exclude_defaults=True, exclude={"watch"}),
                condition.model or manifest.model,
                protocol.agent_files.get(name),
                [
                    c.sha256
                    for n, c in protocol.extensions.items()
                    if n in condition.extension_names
                ],
            ]
        )[:16]
        for name, condition in protocol.conditions.items()
    }


def design_of(manifest: Manifest) -> Design:
    protocol, task = manifest.protocol, manifest.task()
    scorer = {
        "its settings": task.scoring_rules(),
        "the rules by which dcf reads replies": manifest.reading_rules,
        "how spend is counted": [sorted(protocol.uncounted_models), protocol.points_per_usd],
    }
    code = {
        f"its code ({name})": sha256
        for name, sha256 in manifest.materials.scorer_code(protocol).items()
    }
    # Under looks their order decides which units are played. Otherwise it is just the file's.
    sampled = [sorted(cases) for cases in task.sampled_cases()]
    if protocol.looks == 1:
        sampled.sort()
    return Design(
        conditions=condition_digests(manifest),
        units=digest([protocol.blocks, task.questions(), protocol.looks, sampled])[:16],
        scorer={part: digest(value)[:16] for part, value in (scorer | code).items()},
        targets=digest(task.targets())[:16],
        margin=protocol.margin,
        primary=protocol.contrasts[0] if protocol.contrasts else None,
    )


def seen_in(run: Run) -> tuple[SeenRun, ...]:
    """The run itself, after those that it reused."""
    manifest, design = run.manifest, design_of(run.manifest)
    played = {trajectory.condition for trajectory in run.trajectories}
    conditions = {name: each for name, each in design.conditions.items() if name in played}
    own = SeenRun(
        design=design.model_copy(update={"conditions": conditions}),
        was_extended=manifest.was_extended,
        was_rescored=manifest.scorer_revision > 0,
    )
    return *manifest.seen_runs, own


def played_in(runs: Sequence[SeenRun], now: Design) -> tuple[str, ...]:
    """The conditions that the runs played, under the same name or with the same settings."""
    known = {key for each in runs for pair in each.design.conditions.items() for key in pair}
    return tuple(name for name, settings in now.conditions.items() if {name, settings} & known)


def played_on_other_units(runs: Sequence[SeenRun], now: Design) -> tuple[str, ...]:
    return played_in([r for r in runs if r.design.units != now.units or r.was_extended], now)
