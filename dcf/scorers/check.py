"""check: a command, run on a copy of what the agent left, gives the score."""

from contextlib import suppress

from dcf.episode.calls import Work
from dcf.episode.messages import Json, Reply
from dcf.episode.templates import render
from dcf.episode.user_code import MEND, CodeFailed
from dcf.files.digest import digest
from dcf.files.text import parse_number, plain_number
from dcf.process.command import filled
from dcf.scorers.base import Item, Scorer, Scoring
from dcf.workspace.checking import CheckJob
from dcf.workspace.values import CheckResult, FolderChange


class CheckScorer(Scorer):
    own_settings = ("check",)

    @property
    def needs_target(self) -> bool:
        return False

    def targets(self, item: Item) -> list[str]:
        return ["" if item.target is None else str(item.target).strip()]

    async def score(self, scoring: Scoring) -> float:
        change = scoring.change or FolderChange()

        async def run(*_: object) -> Reply:
            assert scoring.checker
            job = self.job(scoring.item, scoring.unit, scoring.variables)
            result = await scoring.checker.check(job, change, scoring.reply)
            self.score_of(result, scoring.item)  # One that gives no score is not journalled.
            return Reply(check=result)

        # Within a unit, equal work is checked once, so a flaky check cannot tell it apart.
        key = digest([scoring.unit, change.summary, scoring.reply])[:16]
        reply, _ = await scoring.call(key, Work(None, {"change": change.summary}, run))
        return self.score_of(reply.check, scoring.item) if reply.check else self.settings.range[0]

    def job(self, item: Item, unit: str, variables: Json) -> CheckJob:
        check, target = self.settings.check, self.settings.target
        assert check
        fields = {"id": item.id} | item.fields | ({target: item.target} if target else {})
        return CheckJob(
            item=item.id,
            unit=unit,
            command=filled(check.command, str(variables["prompt"]), fields),
            keep=[render(pattern, "task.scorer.keep", variables) for pattern in check.keep],
            timeout=check.timeout,
            env=check.env,
            score_of=lambda result: self.score_of(result, item),
            lowest=self.settings.range[0],
            highest=self.settings.range[1],
        )

    def score_of(self, result: CheckResult, item: Item) -> float:
        low, high = self.settings.range
        if result.status is None or result.credit is None:
            return high if result.has_passed else low
        with suppress(ValueError):
            if low <= (credit := parse_number(result.credit)) <= high:
                return credit
        raise CodeFailed(
            f"On item '{item.id}', the check wrote {result.credit!r} to $DCF_SCORE, which takes a "
            f"number from {plain_number(low)} to {plain_number(high)}. {MEND}"
        )
