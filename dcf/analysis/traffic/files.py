"""Whether the files that conditions add reached the model, and where their effect was lost."""

import json
import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from dcf.analysis.inference.sample import Sample
from dcf.analysis.results import ContrastResult, FileChain, FileRates, Interval, Link, Rate
from dcf.analysis.traffic.chains import link_of, share_link
from dcf.analysis.traffic.parting import PairedUnits
from dcf.apis import APIS
from dcf.episode.records import Trajectory
from dcf.files.text import texts_in
from dcf.notices import Notice
from dcf.store.folder import Run
from dcf.workspace.marks import AddedText, is_instruction
from dcf.workspace.variants import is_under

_NARROW = 0.25
"""An interval shows little effect if half its width is under this share of the scores' range."""


@dataclass(frozen=True)
class _Heard:
    """The text that an episode's model was sent."""

    opening: str
    """What it was sent before any tool's result, without the task's own prompt."""
    whole: str

    @classmethod
    def of(cls, episode: Trajectory, run: Run) -> "_Heard":
        opening: dict[str, None] = {}
        whole: dict[str, None] = {}
        prompts, has_called = [], False
        for call in (run.journal.calls[place] for place in episode.calls):
            is_counted = call.model not in run.manifest.protocol.uncounted_models
            if call.reply.agent:
                prompts.append(run.journal.request(call.place)["messages"][-1]["content"].strip())
            elif call.is_a_models and is_counted and not call.refusal:
                whole |= dict.fromkeys(texts_in(run.journal.request(call.place)))
                opening = opening if has_called else dict(whole)
                has_called = has_called or bool(APIS[call.api].calls(call))
        before = "\n".join(opening)
        return cls(before.replace(prompts[0], "") if prompts else before, "\n".join(whole))

    def has(self, marks: Sequence[str]) -> bool:
        """Whether half of the marks came. One line may be a search's hit, or stand elsewhere."""
        came = sum(m in self.whole or json.dumps(m)[1:-1] in self.whole for m in marks)
        return 0 < came >= len(marks) / 2

    def lists(self, skill: AddedText) -> bool:
        came = sum(mark in self.opening for mark in skill.description)
        return 0 < came >= len(skill.description) / 2


@dataclass(frozen=True)
class _Reach:
    """The units in which one file got so far, under one condition."""

    listed: list[str] | None
    delivered: list[str]
    is_measured: bool


class RunFiles:
    def __init__(self, run: Run, episodes: Mapping[str, Sequence[Trajectory]]) -> None:
        self._run, self._episodes = run, episodes
        self._added: Mapping[str, Mapping[str, AddedText]] = run.manifest.materials.added()
        self._reach: dict[str, dict[str, _Reach]] = {}
        self._leaks: dict[str, dict[tuple[str, str], int]] = {}
        self._openings: dict[str, list[set[str]]] = {name: [] for name in episodes}
        if self._added:
            for name in episodes:
                self._examine(name)
            for name in episodes.keys() & self._added:
                self._list_by_name(name)

    def under(self, name: str) -> dict[str, FileRates]:
        """Each path's rates. A condition that does not add it is searched for the others' text."""
        total = len(self._episodes[name])
        return {
            path: FileRates(
                delivered=Rate(count=len(reach.delivered), of=total),
                listed=None if reach.listed is None else Rate(count=len(reach.listed), of=total),
            )
            for path, reach in self._reach.get(name, {}).items()
            if reach.listed is not None or path in self._measured
        }

    def outcomes(self, episodes: Sequence[Trajectory]) -> dict[str, list[float]]:
        """Whether each file reached the model in each episode, and each skill was listed."""
        outcomes = {}
        for path, link in product(self._paths, ("listed", "delivered")):
            units = {name: getattr(own[path], link) for name, own in self._reach.items()}
            if None not in units.values() and (link == "listed" or path in self._measured):
                reached = {(name, unit) for name, own in units.items() for unit in own}
                slots = ((each.condition, each.slot.unit) for each in episodes)
                outcomes[f"{link}:{path}"] = [float(slot in reached) for slot in slots]
        return outcomes

    def idle(self) -> Iterator[tuple[str, Notice]]:
        """A blocker for each condition that got another's text, or never got its own."""
        for name in self._reach:
            if leaks := self._leaks[name]:
                (owner, path), count = next(iter(leaks.items()))
                text = (
                    f"The text that {owner} adds as {path} reached the model in {count:,} episodes "
                    f"of {name}, which is therefore no control. Find the copy with `dcf show`, and "
                    "list it under `remove_files`."
                )
                yield name, Notice("file-leaked", "blocker", text)
            if self._episodes[name] and (unheard := self._unheard(name)):
                text = (
                    f"The text of {', '.join(unheard)} never reached the model under {name}, so "
                    "this condition does not test it."
                )
                yield name, Notice("file-undelivered", "blocker", text)

    def chains(self, contrasts: Sequence[ContrastResult], units: PairedUnits) -> list[FileChain]:
        """A chain for each skill or instruction file that a contrast adds, or changes."""
        pairs = [
            each.by_weight[::-1]
            for each in contrasts
            if len(each.weights) == 2 and not each.at_equal
        ]
        controls: dict[tuple[str, str], list[str]] = {}
        for name, control in pairs:
            own = self._added.get(name, {})
            for path in (each for each in own if is_instruction(each, own)):
                is_first = path == next(each for each in own if own[each] == own[path])
                if is_first and own[path].unlike[control]:
                    controls.setdefault((name, path), []).append(control)
        return [
            self._chain(name, path, others, units, len(controls))
            for (name, path), others in controls.items()
        ]

    @cached_property
    def _paths(self) -> list[str]:
        return list(dict.fromkeys(path for own in self._added.values() for path in own))

    @cached_property
    def _measured(self) -> set[str]:
        return {path for own in self._added.values() for path in own if own[path].marks}

    def _list_by_name(self, name: str) -> None:
        """An agent may list a bare name. One that also comes without the skill is just a word."""
        for path, text in self._added[name].items():
            if (listed := self._reach[name][path].listed) is None:
                continue
            lacking = (each for each in self._openings if path not in self._added.get(each, {}))
            usual = set().union(*(lines for each in lacking for lines in self._openings[each]))
            word = re.escape(text.skill or "")
            names_it = re.compile(rf"^\W*{word}\W*(?:[:(]|$)|>{word}<|/{word}/SKILL\.md").search
            known = set(listed)
            for episode, lines in zip(self._episodes[name], self._openings[name], strict=True):
                if episode.slot.unit not in known and any(map(names_it, lines - usual)):
                    listed.append(episode.slot.unit)

    def _examine(self, name: str) -> None:
        own = self._added.get(name, {})
        others = {
            (o, p): t for o, texts in self._added.items() if o != name for p, t in texts.items()
        }
        self._leaks[name], self._reach[name] = {}, {}
        removed = self._run.manifest.protocol.conditions[name].remove_files
        has_none = not any(text.skill for text in own.values())
        versions = {
            path: [own[path]] if path in own else [t for (_, p), t in others.items() if p == path]
            for path in self._paths
        }
        for path, texts in versions.items():
            self._reach[name][path] = _Reach(
                [] if texts[0].skill else None, [], bool(texts[0].marks)
            )
        for episode in self._episodes[name]:
            heard, unit = _Heard.of(episode, self._run), episode.slot.unit
            self._openings[name].append(set(map(sys.intern, heard.opening.splitlines())))
            for path, texts in versions.items():
                reach = self._reach[name][path]
                if reach.listed is not None and any(map(heard.lists, texts)):
                    reach.listed.append(unit)
                if any(heard.has(text.marks) for text in texts):
                    reach.delivered.append(unit)
            for (owner, path), text in others.items():
                is_told = is_instruction(path, self._added[owner]) and heard.has(text.unlike[name])
                is_barred = text.skill and has_none and is_under(path, removed)
                if is_told or (is_barred and heard.lists(text)):
                    self._leaks[name][owner, path] = self._leaks[name].get((owner, path), 0) + 1

    def _unheard(self, name: str) -> list[str]:
        """The entries of `add_files` of which nothing reached the model."""
        own, reach = self._added.get(name, {}), self._reach[name]
        # A server's settings are not read by the model. They show in what it is first told.
        always = set.intersection(*self._openings[name])
        opens_otherwise = any(always - set().union(*each) for each in self._openings.values())
        unheard = []
        for entry in self._run.manifest.protocol.conditions[name].add_files:
            paths = [
                p for p in own if (entry == "." or is_under(p, [entry])) and reach[p].is_measured
            ]
            prose = [path for path in paths if is_instruction(path, own)]
            is_exempt = not prose and (opens_otherwise or any(is_instruction(p, own) for p in own))
            if paths and not (is_exempt or any(reach[p].delivered for p in prose or paths)):
                unheard.append(entry)
        return unheard

    def _chain(
        self, name: str, path: str, controls: Sequence[str], units: PairedUnits, ways: int
    ) -> FileChain:
        # A twin lists the same skill with another body, so the two run as one until that loads.
        twins = [each for each in controls if path in self._added.get(each, {})]
        control, reach = (twins or controls)[0], self._reach[name][path]
        weights, alpha = {name: 1.0, control: -1.0}, units.sample.alpha
        is_shared = twins and units.run.manifest.protocol.share
        among: Collection[str] = units.splits(weights) if is_shared else units.episodes
        effect = units.effect(among, weights) if among else None
        gains = units.differences(among, weights)
        differed = [unit for unit in gains if gains[unit]]
        chain = FileChain(
            path=path,
            skill=self._added[name][path].skill,
            condition=name,
            control=control,
            listed=None
            if reach.listed is None
            else share_link(reach.listed, units.episodes, units),
            delivered=share_link(reach.delivered, units.episodes, units),
            score=link_of(differed, gains, effect.estimate(alpha) if effect else None),
        )
        interval = effect.interval(alpha / ways) if effect else None
        failed, statement = diagnosis(chain, interval, units.sample)
        return chain.model_copy(update={"failed_link": failed, "statement": statement})


def diagnosis(
    chain: FileChain, interval: Interval | None, sample: Sample
) -> tuple[str | None, str]:
    """The link at which most is lost, if the data show one, and a sentence that says so.

    `interval` is that of the effect on the score, allowing for the study's other chains.
    """
    low, high = interval or (0, 0)
    lowest, highest = (sample.items and sample.items.score_range) or (0, 1)
    listed, delivered, score, name = chain.listed, chain.delivered, chain.score, chain.name
    reach = f"{chain.delivery} in {delivered.count:,} of {delivered.of:,} episodes"
    where = " where the two parted" if score.of < delivered.of else ""
    figures = sample.units.effect(score.estimate or 0, score.calibrated)
    effect = f"{figures} against {chain.control}{where}"
    # Harm comes first, since mending an earlier link would only add to it.
    if high < 0 and delivered.count:
        return "score", f"Most is lost at the score: {reach}, and does harm ({effect})."
    helps = f", though it helps ({effect})" if low > 0 and delivered.count else ""
    if listed and _is_rare(listed) and _is_rare(delivered):
        count = f"{listed.count:,} of {listed.of:,} episodes"
        return "listed", f"Most is lost at the listing: {name} was listed in {count}{helps}."
    if _is_rare(delivered):
        link = "loading" if chain.skill else "delivery"
        never = f"{name} was never loaded" if chain.skill else f"{name} never reached the model"
        return "delivered", f"Most is lost at {link}: {reach if delivered.count else never}{helps}."
    if low > 0:
        return None, f"The chain holds: {reach}, and helps ({effect})."
    if 0 < (high - low) / 2 < _NARROW * (highest - lowest):
        return "score", (
            f"Most is lost at the score: {reach}, but no effect was detected, though a small one "
            f"is possible ({effect})."
        )
    return None, (
        f"The data cannot tell where most is lost: {reach}, and its effect against "
        f"{chain.control} is open."
    )


def _is_rare(link: Link) -> bool:
    return not link.count or bool(link.calibrated and link.calibrated[1] < 0.5)
