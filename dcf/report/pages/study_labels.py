"""What a study is called, how large it is, and what qualifies its results."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from dcf.analysis.results import ComparedRun, ContrastResult, Study
from dcf.protocol.deviations import Deviation
from dcf.report.page_parts import Line
from dcf.report.pages.looks import look_sentences
from dcf.report.wording import counted, listed, raised

_PHRASES = {
    "blocks": "the number of blocks was {}",
    "seed": "the seed was {}",
    "margin": "the margin was {}",
    "environment": "the environment was {}",
    "sampling.temperature": "the temperature was {}",
    "sampling.max_tokens": "replies were capped at {} tokens",
    "reply_limits.rationale_length": "rationales were capped at {} characters",
}
_SWITCHES = {("reply_limits.legal_moves_only", "true"): "only legal moves could be written"}
_VALUES = {"true": "on", "false": "off"}
SIMULATED = "SIMULATED: these results come from a simulated agent, not a language model."


def model_label(study: Study, separator: str = " ") -> str:
    label = study.model or ""
    return f"{label}{separator}(simulated)".strip() if study.simulated else label


def study_title(study: Study) -> str:
    return f"{study.protocol} v{study.version} on {study.model}" if study.protocol else study.source


def study_label(study: Study) -> str:
    if study.protocol:
        return f"{study.protocol} on {model_label(study)}"
    return f"{study.source} {model_label(study)}".strip()


def setting_of(run: ComparedRun) -> str:
    """The values that a sweep varied for this run."""
    return ", ".join(f"{key} = {value}" for key, value in run.varied.items())


def run_label(study: Study, run: ComparedRun) -> str:
    """What tells a run from the others of its design."""
    return f"{model_label(study)} {setting_of(run)}".strip()


def sample_size(study: Study, joint: str = ", ") -> str:
    if study.items is None:
        return counted(study.blocks, "block")
    clusters = f" in {counted(study.clusters, 'cluster')}" if study.clusters else ""
    passes = counted(study.blocks, "pass") if study.blocks else "part of one pass"
    return f"{counted(study.items, 'item')}{clusters}{joint}{passes}"


def with_short_sources(studies: Sequence[Study]) -> list[Study]:
    """The studies, each named by only as much of its paths as tells them from the others'.

    A report is sent to other people, who need not see the author's folders.
    """
    sources = [study.files or [Path(study.source)] for study in studies]
    everywhere = {path.resolve() for paths in sources for path in paths}
    shortened = []
    for study, paths in zip(studies, sources, strict=True):
        names = [_ending(path, everywhere) for path in paths]
        files = tuple(map(Path, names)) if study.files else ()
        shortened.append(study.model_copy(update={"source": ", ".join(names), "files": files}))
    return shortened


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


def deviation_in_words(deviation: Deviation) -> str:
    if deviation.setting == "seed" and not deviation.values:
        return "the seed was derived from that of the sweep"
    if not (deviation.setting and deviation.values):
        return deviation.text
    path, (was, now) = deviation.setting, deviation.values
    if switch := _SWITCHES.get((path, now)):
        return switch
    if path in _PHRASES and now != "unset":
        change = _PHRASES[path].format(now)
    else:
        change = f"{path} was {_VALUES.get(now, now)}"
    return f"{change} (protocol: {'not set' if was == 'unset' else _VALUES.get(was, was)})"


def grouped_deviations(studies: Sequence[Sequence[Deviation]]) -> dict[tuple[int, ...], list[str]]:
    """The studies' deviations in words, grouped by the numbers of the studies that have them."""
    texts = [{each.text for each in deviations} for deviations in studies]
    distinct = {each.text: each for deviations in studies for each in deviations}
    groups = defaultdict(list)
    for text, deviation in distinct.items():
        numbers = tuple(number for number, own in enumerate(texts, 1) if text in own)
        groups[numbers].append(deviation_in_words(deviation))
    return groups


def shared_deviations(groups: Mapping[tuple[int, ...], list[str]], total: int) -> Iterator[str]:
    """A sentence for each set of studies that deviate alike, out of `total` studies."""
    for numbers, texts in groups.items():
        if len(numbers) > 1:
            whose = f"Studies {listed(map(str, numbers))} deviate"
            if len(numbers) == total:
                whose = "Every study deviates"
            yield f"{whose} from the protocol: {'; '.join(texts)}."


def simulated_lines(is_simulated: bool) -> list[Line]:
    return [Line(SIMULATED, "warning")] if is_simulated else []


def deviation_sentence(text: str) -> str:
    return f"Deviation: {text}."


def deviation_lines(deviations: Iterable[str]) -> list[Line]:
    return [Line(deviation_sentence(text), "warning") for text in deviations]


def warning_lines(study: Study) -> list[Line]:
    return [Line(f"Warning: {text}", "warning") for text in study.other_warnings]


def needs_its_statement(contrast: ContrastResult) -> bool:
    """Whether the figures alone would puzzle a reader, or mislead one."""
    return bool(
        contrast.at_equal
        or contrast.on_these_tasks
        or contrast.aside
        or not contrast.intervals.calibrated
    )


def truth_of(contrast: ContrastResult) -> Iterator[str]:
    if contrast.true_effect == 0:
        yield "The true effect is zero: the simulated agent ignores what these conditions change."


def caveats_of(study: Study, contrast: ContrastResult | None) -> Iterator[str]:
    if study.simulated:
        yield "Simulated: from a simulated agent, not a language model."
    yield from look_sentences(study)
    if study.scope == "these":
        yield "The claim is about these tasks, and not about new ones like them."
    if contrast:
        yield from truth_of(contrast)
        if needs_its_statement(contrast):
            yield contrast.statement
        if contrast.family > 1 and contrast.intervals.calibrated:
            yield f"The interval allows for a family of {contrast.family} contrasts."
        yield from contrast.caveats
    yield from study.warnings


class Footnotes:
    """Caveats as numbered notes, which a table or a figure carries with it."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def marks(self, texts: Iterable[str]) -> str:
        numbers = {self._numbers.setdefault(text, len(self._numbers) + 1) for text in texts}
        return raised(" ".join(map(str, sorted(numbers))))

    def lines(self) -> list[str]:
        return [f"{raised(str(n))} {text}" for text, n in self._numbers.items()]
