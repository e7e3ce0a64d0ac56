"""The parts of a report that depend on the kind of task."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pkgutil import resolve_name
from typing import ClassVar

from dcf.analysis.results import Study
from dcf.episode.task import Length
from dcf.protocol.schema import Protocol
from dcf.report.page_parts import EpisodeFilter, EpisodeView, EpisodeWords, Page, Sections, Table
from dcf.report.wording import dollars, whole
from dcf.store.folder import Run
from dcf.store.manifest import Manifest


class Panels:
    """What a kind of task adds to a study's results. A file of results adds nothing."""

    glossary: ClassVar[Mapping[str, str]] = {}
    has_details: ClassVar = False
    """Whether `--by-configuration` adds to the tables."""

    def tables(self, study: Study, details: bool = False) -> Page:
        """What `dcf analyze` prints after the contrasts."""
        return []

    def sections(self, study: Study) -> Sections:
        """What the HTML report shows before the contrasts."""
        return {}

    def interval_notes(self, study: Study) -> Page:
        return []


class RunPanels(Panels, ABC):
    """How a kind of task describes a run's design and its episodes."""

    episode_words: ClassVar[EpisodeWords]
    lengths: ClassVar[Mapping[Length, str]]
    """The rows of a dry run's forecast, under "if every episode"."""

    @abstractmethod
    def planned_size(self, manifest: Manifest) -> str: ...

    @abstractmethod
    def design_sentences(self, study: Study, manifest: Manifest) -> Iterator[str]:
        """The part of the methods paragraph that says what was played, and how it was scored."""

    @abstractmethod
    def episodes(self, run: Run, only_counted: bool = False) -> Iterator[EpisodeView]:
        """The finished episodes, or those that the analysis counts, unit by unit."""

    @abstractmethod
    def tags(self, protocol: Protocol) -> list[str]:
        """All the tags that an episode can have."""

    @abstractmethod
    def filters(self, manifest: Manifest) -> dict[str, Collection[str]]:
        """The kind's own flags of `dcf show`, each with the values that it takes."""

    def figures(self, study: Study) -> dict[EpisodeFilter, str]:
        """The figure that each list of episodes explains, in words."""
        return {}

    def units_by_item(self, run: Run) -> Iterable[list[str]]:
        """For each item of the analysis in turn, the names of its units."""
        return ()

    def unit_named(self, manifest: Manifest, name: str, block: int) -> str:
        """The unit that a user means by a name."""
        return name

    def episode_list(
        self, run: Run, episodes: Sequence[EpisodeView], flags: Collection[str]
    ) -> Table | None:
        """A list that suits these flags of `dcf show` better than the usual one."""
        return None


def run_panels(manifest: Manifest) -> RunPanels:
    panels: RunPanels = resolve_name(manifest.protocol.kind.panels)()
    return panels


def panels_of(manifest: Manifest | None) -> Panels:
    """The panels of a run, or of a file of results, which has no manifest."""
    return run_panels(manifest) if manifest else Panels()


def stage_table(study: Study, title: str, counts: Sequence[str]) -> list[Table]:
    """A row for each stage of each condition, with the fields named in `counts` and its spend."""
    columns = [*counts, "calls", "tokens"]
    rows = [
        [f"{condition}: {name}", *(whole(getattr(stage, c)) for c in columns), dollars(stage.usd)]
        for condition, result in study.conditions.items()
        for name, stage in result.stages.items()
    ]
    return [Table(title, ["stage", *columns, "cost"], rows)] if rows else []
