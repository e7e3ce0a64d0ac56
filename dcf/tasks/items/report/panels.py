"""What is particular to items, in each report."""

import shlex
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import ClassVar

from dcf.analysis.results import Readings, Study
from dcf.protocol.schema import Protocol
from dcf.report import wording
from dcf.report.page_parts import EpisodeView, EpisodeWords, Page, Table, stage_names
from dcf.report.panels import Panels
from dcf.store.folder import Run
from dcf.store.manifest import Manifest
from dcf.tasks.items.analysis.episodes import counted, item_episodes
from dcf.tasks.items.report.episodes import item_view, readings_table
from dcf.tasks.items.report.tables import OUTCOMES, item_tables, outcome_tag
from dcf.tasks.items.settings import settings_of
from dcf.tasks.items.task import case_of, items_of


class ItemPanels(Panels):
    glossary: ClassVar = {
        "kept, mended, spoiled": "A stage left an answer's score as it was, raised it, or "
        "lowered it.",
        "scorer, target": "The scorer is the rule that scores an answer, usually against the "
        "target, which is the right answer.",
        "stated, guessed, missing": "The reply gave its answer plainly, or the last possible "
        "answer in it was taken, or it held none.",
        "check": "The command that scores what an agent left in its folder.",
    }
    episode_words: ClassVar = EpisodeWords(forfeit_filter="No answer")

    def planned_size(self, manifest: Manifest) -> str:
        return f"{manifest.units:,} items × {wording.counted(manifest.protocol.blocks, 'pass')}"

    def design_sentences(self, study: Study, manifest: Manifest) -> Iterator[str]:
        protocol, task = manifest.protocol, settings_of(manifest.protocol)
        seed = protocol.seed if task.seed is None else task.seed
        drawn = (
            f"a random sample of {manifest.units:,} (seed {seed})"
            if task.sample == manifest.units
            else "all those"
        )
        yield f"The items were {drawn} in {task.items} (hash of the items {task.sha256[:12]})."
        if task.cluster:
            yield f"They were clustered by {task.cluster}."
        yield from super().design_sentences(study, manifest)
        low, high = task.range
        yield f"Answers were scored from {low:g} to {high:g} by the scorer “{task.scorer}”."
        if task.check:
            boxed = "in a sandbox" if task.sandbox else "with no sandbox"
            yield (
                f"Agents worked on a fresh copy of each item's folder, {boxed}, "
                f"and the check was: {shlex.join(task.check.command)}."
            )
        if study.judging:
            judge = manifest.model if task.judge in (None, "self") else task.judge
            yield f"The judge was {judge}. It saw no condition, and its spend is counted in none."
        if (missing := study.rates.get("no_answer")) and missing.count:
            count = wording.fraction(missing)
            yield f"Episodes with no answer ({count}) got the lowest score, and were kept."

    def tables(self, study: Study, details: bool = False) -> Page:
        return item_tables(study)

    def episodes(self, run: Run, only_counted: bool = False) -> Iterator[EpisodeView]:
        answered = item_episodes(run)
        task = items_of(run.manifest)
        items = {item.id: item for item in task.items}
        chosen = counted(answered, run) if only_counted else answered
        for name, episodes in groupby(chosen, lambda each: each.trajectory.item):
            question, target = task.view_of(items[name]).prompt, items[name].target
            yield from (item_view(each, question, target, run) for each in episodes)

    def tags(self, protocol: Protocol) -> list[str]:
        return [outcome_tag(name, each) for name in stage_names(protocol) for each in OUTCOMES]

    def filters(self, manifest: Manifest) -> dict[str, Collection[str]]:
        return {"--outcome": OUTCOMES, "--reading": list(Readings.model_fields)}

    def unit_named(self, manifest: Manifest, name: str, block: int) -> str:
        is_id = any(item.id == name for item in items_of(manifest).items)
        return f"{block}/{case_of(name)[0]}" if is_id else name

    def episode_list(
        self, run: Run, episodes: Sequence[EpisodeView], flags: Collection[str]
    ) -> Table | None:
        return readings_table(run, episodes) if "--reading" in flags else None
