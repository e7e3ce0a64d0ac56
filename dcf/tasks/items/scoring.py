"""Scoring an episode's main score and its outcomes, and comparing the answers of a unit."""

import math
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean

from dcf.episode.calls import Work
from dcf.episode.conversation import Proposal
from dcf.episode.messages import Reply, Request
from dcf.episode.records import SCORE, Slot, Trajectory
from dcf.episode.settings import Sampling
from dcf.episode.stage import side_by_side
from dcf.episode.task import EpisodeScoring, Played
from dcf.episode.user_code import MEND, CodeFailed
from dcf.protocol.metrics import OF_TRAFFIC, PREFERENCE, Outcome, is_built_in
from dcf.protocol.schema import Protocol, preferred_pairs
from dcf.scorers import scorer_of
from dcf.scorers.base import Item, Scorer, Scoring
from dcf.scorers.judge import ModelScorer
from dcf.scorers.preference import PreferenceScorer
from dcf.tasks.items.script import Answer, ItemScript, found_by, with_diff
from dcf.tasks.items.settings import ItemSet, settings_of
from dcf.tasks.items.trajectory import ItemTrajectory


def as_seen_by(scorer: Scorer, item: Item, task: ItemSet) -> Item:
    """The item with an outcome's own target, and with the task's among its fields."""
    if not scorer.settings.name:
        return item
    fields = item.fields | ({task.target: item.target} if task.target else {})
    return item.model_copy(
        update={"fields": fields, "target": fields.get(scorer.settings.target or "")}
    )


class ItemScorers:
    def __init__(
        self, protocol: Protocol, items: Mapping[str, Item], script: Callable[[Slot], ItemScript]
    ) -> None:
        self._protocol, self._items, self._script = protocol, items, script
        self._task = task = settings_of(protocol)
        self._outcomes = protocol.setup.outcomes()
        self.main = scorer_of(task)
        self.others = {each.name: scorer_of(each) for each in task.other_scorers()}
        """The scorers of the outcomes, and of the preference."""
        self._sampling = Sampling(
            max_tokens=max(each.sampling.max_tokens for each in protocol.conditions.values())
        )

    @property
    def judges(self) -> dict[str, ModelScorer]:
        """The scorers that are models, by their metric."""
        every = ({} if self._task.scorer == PREFERENCE else {SCORE: self.main}) | self.others
        return {name: each for name, each in every.items() if isinstance(each, ModelScorer)}

    def judged(self, episode: ItemTrajectory, metric: str) -> str | None:
        """The text that a metric's judge was shown, or None if there was none."""
        if metric == SCORE:
            return episode.answer
        if self._task.workspace or not episode.reply:
            return episode.reply
        return self.others[metric].read(episode.reply, self._items[episode.item]).answer

    def outcome(self, episode: ItemTrajectory, name: str) -> float:
        """An episode's value of an outcome. With no answer to score, it is the worst."""
        if name in episode.scores:
            return episode.scores[name]
        outcome = self._outcomes.get(name, Outcome())
        is_unanswered = episode.answer is None or episode.unanswered
        if name not in episode.unanswered and (name in self.others or not is_unanswered):
            return math.nan  # The code that was asked did not return it.
        if outcome.range:
            return outcome.range[outcome.lower_is_better]
        return math.nan if outcome.lower_is_better else 0

    def unanswered(self, answer: Answer, item: Item) -> tuple[str, ...]:
        """The outcomes whose scorers find no answer to score."""
        return tuple(
            name
            for name, scorer in self.others.items()
            if answer.is_broken_off
            or not found_by(scorer, answer.reply, answer.change, item).answer
        )

    def whole_reply(self, answer: Answer) -> str | None:
        """What an episode keeps for the judges of its outcomes and its preference."""
        if answer.is_broken_off or not self.judges.keys() - {SCORE}:
            return None
        return with_diff(answer.reply, answer.change) if answer.change else answer.reply or None

    async def main_scores(self, proposal: Proposal, scoring: EpisodeScoring) -> dict[str, float]:
        """The main score, and any others that its scorer returns with it."""
        given: Answer = proposal.decision
        if given.answer is None:
            return {SCORE: self._task.range[0]}
        if scoring.scored and self._keeps_score(scoring.scored[-1][0], given):
            return scoring.scored[-1][1]
        return await self.main.scores(self._scoring(self.main, proposal, given.answer, scoring))

    async def final_scores(self, final: Proposal, scoring: EpisodeScoring) -> dict[str, float]:
        given, item = final.decision, self._items[final.conversation.view.id]
        scores = dict(await self.main_scores(final, scoring))
        unanswered = self.unanswered(given, item)
        is_complete = given.answer is not None and not unanswered
        for name, scorer in self.others.items():
            if name not in (*unanswered, PREFERENCE):
                found = str(found_by(scorer, given.reply, given.change, item).answer)
                own = await scorer.scores(self._scoring(scorer, final, found, scoring))
                own = {name if key == SCORE else key: value for key, value in own.items()}
                if twice := own.keys() & scores:
                    raise CodeFailed(f"Two scorers each gave '{min(twice)}'. {MEND}")
                scores |= own
        # A rehearsal runs no code, and so cannot know what that returns.
        self._check_returned(scores, item, is_complete and not scoring.source.is_rehearsal)
        return scores

    async def compared(self, played: Sequence[Played]) -> list[Trajectory]:
        by_name = {each.trajectory.condition: each for each in played}
        pairs = preferred_pairs(self._protocol)
        found = await side_by_side(self._choices(by_name[a], by_name[b]) for a, b in pairs)
        preferences: dict[str, dict[str, tuple[int, ...]]] = {name: {} for name in by_name}
        for (one, other), choices in zip(pairs, found, strict=True):
            preferences[one][other] = choices
            preferences[other][one] = tuple(-choice for choice in choices)
        return [self._with(by_name[name], own) for name, own in preferences.items()]

    def _with(self, played: Played, preferences: dict[str, tuple[int, ...]]) -> Trajectory:
        # The comparisons' calls are sorted, since they were made side by side.
        own = played.trajectory.scoring
        calls = (*own, *sorted(set(played.scoring.places).difference(own)))
        episode = played.trajectory.model_copy(
            update={"preferences": preferences, "scoring": calls}
        )
        assert isinstance(episode, ItemTrajectory)
        if self._task.scorer != PREFERENCE:
            return episode
        win_rate = (1 + fmean(map(episode.preference, preferences))) / 2
        return episode.scored(episode.scores | {SCORE: win_rate}, (), calls)

    async def _choices(self, one: Played, other: Played) -> tuple[int, ...]:
        """The judge's choice in each order, or a single one where no judge is needed."""
        scorer, episodes = self.others[PREFERENCE], (one.trajectory, other.trajectory)
        assert isinstance(scorer, PreferenceScorer)
        own, its = (self.judged(e, PREFERENCE) for e in episodes if isinstance(e, ItemTrajectory))
        if not (own and its):
            return (bool(own) - bool(its),)
        if not any(each.scoring.source.settled(own != its) for each in (one, other)):
            return (0,)
        return await scorer.compare(self._scoring(scorer, one.final, own, one.scoring), its)

    def _keeps_score(self, before: Answer, after: Answer) -> bool:
        if before.answer is None or after.answer is None or before.change != after.change:
            return False
        return before is after or self.main.keeps_score(before.answer, after.answer)

    def _check_returned(self, scores: Mapping[str, float], item: Item, is_complete: bool) -> None:
        """Stop at once if the outcomes that a user's code returns are not those of the protocol."""
        declared = self._task.outcomes
        for name in scores.keys() - {SCORE}:
            ends = declared[name].range if name in declared else None
            if is_built_in(name.casefold()) or (ends and not ends[0] <= scores[name] <= ends[1]):
                why = f"outside its range, {list(ends)}" if ends else "a name of dcf's own"
                raise CodeFailed(
                    f"On item '{item.id}', '{name}' is {scores[name]:g}, {why}. {MEND}"
                )
        for metric in (each.metric for each in self._protocol.contrasts):
            is_known = metric in scores or is_built_in(metric) or OF_TRAFFIC.fullmatch(metric)
            if is_complete and not is_known:
                raise CodeFailed(
                    f"A contrast measures '{metric}', and on item '{item.id}' the scorers gave "
                    f"only {', '.join(scores)}. {MEND}"
                )

    def _scoring(
        self, scorer: Scorer, proposal: Proposal, answer: str, scoring: EpisodeScoring
    ) -> Scoring:
        view, slot, name = proposal.conversation.view, scoring.slot, scorer.settings.name
        script, item = self._script(slot), self._items[view.id]

        async def call(key: str, content: Request | Work) -> tuple[Reply, bool]:
            return await scoring.call(slot.case[0], f"{name}={key}" if name else key, content)

        target = {self._task.target: item.target} if self._task.target else {}
        return Scoring(
            item=as_seen_by(scorer, item, self._task),
            reply=proposal.decision.reply,
            answer=answer,
            unit=slot.unit,
            occasion=f"{slot.block}.{slot.condition}.{len(scoring.scored) + 1}",
            call=call,
            variables={"id": view.id} | script.variables(view, None) | target,
            say=lambda template, **own: script.say(template, view, **own),
            sampling=self._sampling,
            change=proposal.decision.change,
            checker=scoring.source.checker,
        )
