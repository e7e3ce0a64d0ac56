"""Finding the files that a protocol's conditions add to their workspaces."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from dcf.files.document import Document
from dcf.files.spec import Problem, refusal
from dcf.protocol.file import ProtocolFile
from dcf.protocol.presets import presets
from dcf.workspace.sites import Sites
from dcf.workspace.variants import SKILL, Variant


def variants_of(file: ProtocolFile, document: Document) -> dict[str, Variant]:
    """The variant of every condition, or none if all have the same files."""
    conditions, variants = file.resolved_conditions(), {}
    if not any(each.add_files or each.remove_files for each in conditions.values()):
        return {}
    for name, condition in conditions.items():
        sources = {
            path: document.folder(file.written_at(name, "add_files", path))
            / Path(source.replace("\\", "/")).expanduser()
            for path, source in condition.add_files.items()
        }
        try:
            if "." in condition.remove_files:
                raise ValueError("`remove_files` would take out the whole workspace.")
            variants[name] = Variant.of(sources, condition.remove_files)
        except (ValueError, OSError) as error:
            raise refusal(document, [Problem(("conditions", name), str(error))]) from None
    return variants


def unread_files(file: ProtocolFile, sites: Sites) -> Iterator[str]:
    """A warning for each skill that lies where the condition's agent does not look."""
    for name, condition in file.resolved_conditions().items():
        if not (name in sites.variants and condition.agent and condition.agent.preset):
            continue
        preset = presets()[condition.agent.preset]
        for path in map(PurePosixPath, sites.variants[name].added):
            if path.name == SKILL and str(path.parent.parent) not in preset.skills:
                places = " or ".join(f"{each}/NAME/{SKILL}" for each in preset.skills)
                looks = f"looks for {places}" if places else "looks for no skills"
                yield f"Under {name}, {path} will not be listed: {condition.agent.preset} {looks}."
