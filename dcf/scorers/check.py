"""check: a command, run on a copy of what the agent left, gives the score."""

import json

from dcf.episode.calls import Work
from dcf.episode.messages import Json, Reply
from dcf.episode.records import SCORE
from dcf.episode.templates import render
from dcf.episode.user_code import MEND, CodeFailed
from dcf.files.digest import digest
from dcf.files.text import parse_number, plain_number
from dcf.process.command import filled
from dcf.scorers.base import Item, Scorer, Scoring, returned_scores
from dcf.workspace.checking import CheckJob
from dcf.workspace.values import CheckResult, FolderChange


class CheckScorer(Scorer):
    own_settings = ("check",)

    @property
    def needs_target(self) -> bool:
        return False

    def targets(self, item: Item) -> list[str]:
        return ["" if item.target is None else str(item.target).strip()]

    async def scores(self, scoring: Scoring) -> dict[str, float]:
        change, name = scoring.change or FolderChange(), self.settings.name

        async def run(*_: object) -> Reply:
            assert scoring.checker
            job = self.job(scoring.item, scoring.unit, scoring.variables)
            check = scoring.checker.measure if name else scoring.checker.check
            result = await check(job, change, scoring.reply)
            self.scores_of(result, scoring.item)  # One that gives no score is not journalled.
            return Reply(check=result)

        # Within a unit, equal work is checked once, so a flaky check cannot tell it apart.
        key = digest([scoring.unit, change.summary, scoring.reply])[:16]
        given = {"change": change.summary} | ({"outcome": name} if name else {})
        reply, _ = await scoring.call(key, Work(None, given, run))
        return self.scores_of(reply.check or CheckResult(status=None), scoring.item)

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
            score_of=lambda result: self.scores_of(result, item)[SCORE],
            lowest=self.settings.range[0],
            highest=self.settings.range[1],
        )

    def scores_of(self, result: CheckResult, item: Item) -> dict[str, float]:
        low, high = self.settings.range
        by_status = {SCORE: high if result.has_passed else low}
        if result.status is None or result.credit is None:
            return by_status
        try:
            if not result.credit.startswith("{"):
                return returned_scores(parse_number(result.credit), self.settings)
            named = json.loads(result.credit)
            return returned_scores(
                named if self.settings.name else by_status | named, self.settings
            )
        except ValueError:
            raise CodeFailed(
                f"On item '{item.id}', the check wrote {result.credit!r:.200} to $DCF_SCORE, which "
                f"takes a number from {plain_number(low)} to {plain_number(high)}, or a JSON "
                f"object of numbers by name. {MEND}"
            ) from None
