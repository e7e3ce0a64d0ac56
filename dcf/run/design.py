"""A run's design as digests, to compare it with the runs that it reuses."""

from dcf.files.digest import digest
from dcf.store.folder import Run
from dcf.store.manifest import Manifest
from dcf.store.seen import Design, SeenRun


def run_id(manifest: Manifest) -> str:
    """Two runs of one protocol differ in it."""
    return digest([manifest.run_hash, manifest.sittings[0].started])[:12]


def condition_digests(manifest: Manifest) -> dict[str, str]:
    """Two conditions with one digest play alike, whatever their names."""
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
    }
    code = {
        f"its code ({name})": sha256
        for name, sha256 in manifest.materials.scorer_code(protocol).items()
    }
    # The looks and their groups decide which units are played, as the plan's size does.
    looks = [protocol.looks, task.sampled_cases()] if protocol.looks else []
    return Design(
        conditions=condition_digests(manifest),
        units=digest([protocol.blocks, task.questions(), *looks])[:16],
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
        was_extended=any(deviation.kind == "extended" for deviation in manifest.deviations),
        was_rescored=manifest.scorer_revision > 0,
    )
    return *manifest.seen_runs, own
