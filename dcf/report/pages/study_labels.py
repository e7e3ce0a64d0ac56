"""What a study is called, alone or among others, and how large it is."""

from collections.abc import Sequence
from pathlib import Path

from dcf.analysis.results import Study
from dcf.report.wording import counted


def model_label(study: Study, separator: str = " ") -> str:
    label = study.model or ""
    return f"{label}{separator}(simulated)".strip() if study.simulated else label


def study_label(study: Study) -> str:
    if study.protocol:
        return f"{study.protocol} on {model_label(study)}"
    return f"{study.source} {model_label(study)}".strip()


def sample_size(study: Study, joint: str = ", ") -> str:
    if study.items is None:
        return counted(study.blocks, "block")
    clusters = f" in {counted(study.clusters, 'cluster')}" if study.clusters else ""
    passes = counted(study.blocks, "pass") if study.blocks else "part of one pass"
    return f"{counted(study.items, 'item')}{clusters}{joint}{passes}"


def with_short_sources(studies: Sequence[Study], folders: Sequence[Path]) -> list[Study]:
    """`folders` are those of the first studies. The others come from files.

    A report is sent to others, so it keeps only as much of a path as tells it from the rest.
    """
    sources = [[folder] for folder in folders]
    sources += [list(map(Path, study.source.split(", "))) for study in studies[len(folders) :]]
    everywhere = {path.resolve() for paths in sources for path in paths}
    return [
        study.model_copy(update={"source": ", ".join(_ending(p, everywhere) for p in paths)})
        for study, paths in zip(studies, sources, strict=True)
    ]


def _ending(path: Path, everywhere: set[Path]) -> str:
    parts, length = path.resolve().parts, 1
    while sum(other.parts[-length:] == parts[-length:] for other in everywhere) > 1:
        length += 1
    return Path(*parts[-length:]).as_posix()


def distinct_labels(studies: Sequence[Study]) -> list[str]:
    plain = list(map(study_label, studies))
    labels = [
        f"{label}, in {study.source}" if study.protocol and plain.count(label) > 1 else label
        for study, label in zip(studies, plain, strict=True)
    ]
    return [f"{n}. {label}" for n, label in enumerate(labels, 1)] if len(labels) > 1 else labels
