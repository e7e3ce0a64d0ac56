"""All that a report says of a run because of its kind of task."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pkgutil import resolve_name
from typing import ClassVar

from dcf.analysis.inference.sample import in_order, of_complete_blocks
from dcf.analysis.results import Study
from dcf.analysis.units import Units
from dcf.episode.records import StageRun, Trajectory
from dcf.episode.task import Length
from dcf.files.numbers import plain_number
from dcf.protocol.schema import Protocol
from dcf.report.page_parts import (
    EpisodeFilter,
    EpisodeView,
    EpisodeWords,
    Line,
    Page,
    Sections,
    StepView,
    Table,
    idle,
    stage_names,
)
from dcf.report.pages.activity import stage_table, traffic_table
from dcf.report.pages.cautions import cautions_once
from dcf.report.pages.study_labels import model_label, sample_size
from dcf.report.wording import bill, counted, level_span, listed
from dcf.store.folder import Run
from dcf.store.manifest import Manifest


class Panels:
    """As it stands, this is the plain report of any kind. A kind overrides what it knows better."""

    glossary: ClassVar[Mapping[str, str]] = {}
    episode_words: ClassVar = EpisodeWords()
    lengths: ClassVar[Mapping[Length, str]] = {
        "shortest": "least: short, and no stage is needed twice",
        "typical": "is of the usual length",
        "longest": "most: every stage, round and token",
    }
    """The rows of a dry run's forecast, under "if every episode"."""
    has_details: ClassVar = False
    """Whether `--by-configuration` adds to its tables."""

    def planned_size(self, manifest: Manifest) -> str:
        return f"{manifest.protocol.blocks} blocks × {manifest.units} units"

    def design_sentences(self, study: Study, manifest: Manifest) -> Iterator[str]:
        """For the methods paragraph: what was played, and how it was scored."""
        protocol = manifest.protocol
        planned = f" of {protocol.blocks} planned" * (study.items is None or study.unfinished)
        yield (
            f"We played {sample_size(study, ' over ')}{planned}, in random "
            f"order under {listed(protocol.conditions)}, "
            f"for {counted(study.trajectories, 'episode')}."
        )

    def tables(self, study: Study, details: bool = False) -> Page:
        """What `dcf analyze` prints after the contrasts."""
        return [*stage_table(study, "What each stage did", ("due", "ran", "failed", "changed"))]

    def sections(self, study: Study) -> Sections:
        """What the HTML report shows before the contrasts."""
        return {"Where the points went": [*self.tables(study), *traffic_table(study)]}

    def interval_notes(self, study: Study) -> Page:
        return []

    def explanations(self, study: Study) -> Page:
        """What the HTML report shows after the contrasts."""
        return []

    def leaderboard(self, studies: Sequence[Study]) -> Page:
        """`studies` are finished runs of one design and task, with one condition."""
        if len(studies) < 2:
            return []
        units = Units.of(studies[0].items is not None, all(each.pass_fail for each in studies))
        scored = [(study, each) for study in studies for each in study.conditions.values()]
        rows = [
            [
                model_label(study),
                units.level(condition.score),
                level_span(condition.interval, units) if condition.interval else "none",
                bill(study.as_if_paid),
            ]
            for study, condition in sorted(scored, key=lambda each: -each[1].score)
        ]
        unit = "" if units is Units.PERCENT else ", in score units"
        header = ["model", f"score{unit}", "calibrated 95%", "cost"]
        return [Table("Leaderboard", header, rows), *cautions_once(studies)]

    def episodes(self, run: Run, only_counted: bool = False) -> Iterator[EpisodeView]:
        """The finished episodes, or those that the analysis counts, unit by unit."""
        return map(_plain_view, of_complete_blocks(run) if only_counted else in_order(run))

    def tags(self, protocol: Protocol) -> list[str]:
        """All that an episode can have."""
        return [f"{name} changed" for name in stage_names(protocol)]

    def figures(self, study: Study) -> dict[EpisodeFilter, str]:
        """The figure that each list of episodes explains, in words."""
        return {}

    def filters(self, manifest: Manifest) -> dict[str, Collection[str]]:
        """Its own flags of `dcf show`, each with the values that it takes."""
        return {}

    def unit_named(self, manifest: Manifest, name: str, block: int) -> str:
        """The unit that a user means by a name."""
        return name

    def episode_list(
        self, run: Run, episodes: Sequence[EpisodeView], flags: Collection[str]
    ) -> Table | None:
        """A list that suits these flags better than the usual one."""
        return None


def panels_of(manifest: Manifest | None) -> Panels:
    """Results from a file have no manifest."""
    return resolve_name(manifest.protocol.kind.panels)() if manifest else Panels()


def _plain_view(trajectory: Trajectory) -> EpisodeView:
    def step(stage: StageRun) -> StepView:
        change = f"{stage.before} -> {stage.after}" if stage.changed else f"kept {stage.after}"
        return StepView(str(stage.after), [Line(f"Stage {stage.name}: {idle(stage) or change}")])

    return EpisodeView(
        trajectory,
        f"Block {trajectory.block}, {', '.join(trajectory.case)}",
        list(map(step, trajectory.stages)),
        f"score {plain_number(trajectory.utility)}",
        list(dict.fromkeys(f"{each.name} changed" for each in trajectory.stages if each.changed)),
    )
